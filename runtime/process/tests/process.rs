//! The list of files and the signal handlers of this very process. Each test has a signal of its own.
#![cfg(all(target_os = "linux", target_pointer_width = "64"))]
#![allow(unsafe_code, clippy::unwrap_used, clippy::undocumented_unsafe_blocks)]

use actprof_process::{files, signals};
use libc::{c_int, c_void, siginfo_t};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::channel;

/// The wait status of a forked child that exits with 0 if `work` returns true.
fn in_child(work: impl FnOnce() -> bool) -> c_int {
    let (child, mut status) = (unsafe { libc::fork() }, 0);
    if child == 0 {
        unsafe { libc::alarm(60) };
        unsafe { libc::_exit((!work()).into()) };
    }
    unsafe { libc::waitpid(child, &mut status, 0) };
    status
}

#[test]
fn the_files_agree_with_dladdr() {
    let address = libc::getpid as *const () as usize;
    let mut info: libc::Dl_info = unsafe { std::mem::zeroed() };
    assert_ne!(unsafe { libc::dladdr(address as _, &mut info) }, 0);
    let name = unsafe { std::ffi::CStr::from_ptr(info.dli_fname) }.to_bytes().to_vec();
    let found =
        files::find_map(|file| file.holds(address).then(|| (file.name().to_vec(), file.bias())));
    assert_eq!(found, Some((name, info.dli_fbase as usize)));
}

#[test]
fn a_child_can_list_and_load_files_though_another_thread_was_listing_them_at_the_fork() {
    let ((is_inside, has_entered), (may_leave, leaves)) = (channel(), channel::<()>());
    let lister = std::thread::spawn(move || {
        files::find_map(|_| Some((is_inside.send(()), leaves.recv())));
    });
    has_entered.recv().unwrap();
    let status = in_child(|| {
        let before = files::changes();
        unsafe { libc::dlclose(libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW)) };
        files::changes() == files::Changes { loads: before.loads + 1, unloads: before.unloads + 1 }
    });
    drop(may_leave);
    lister.join().unwrap();
    assert_eq!(status, 0);
}

unsafe fn take_queued(info: *mut siginfo_t, _: *mut c_void) -> bool {
    unsafe { (*info).si_code == libc::SI_QUEUE }
}

fn queue(signal: c_int) {
    let value = libc::sigval { sival_ptr: std::ptr::null_mut() };
    unsafe { libc::pthread_sigqueue(libc::pthread_self(), signal, value) };
}

#[test]
fn a_signal_that_is_claimed_and_amended_passes_each_filter_once_on_its_way_to_the_host() {
    static AMENDED: AtomicUsize = AtomicUsize::new(0);
    static HANDLED: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn host(_: c_int) {
        HANDLED.fetch_add(1, SeqCst);
    }
    let (signal, host) = (libc::SIGUSR1, host as *const () as usize);
    signals::claim(signal, take_queued);
    signals::amend(signal, |_, _| AMENDED.fetch_add(1, SeqCst) == usize::MAX);
    assert!(signals::is_first(signal) && !signals::is_handled_by_host(signal));

    unsafe { libc::signal(signal, host) };
    assert!(!signals::is_first(signal));
    signals::stay_first(signal);
    signals::stay_first(signal);
    queue(signal);
    unsafe { libc::raise(signal) };
    assert_eq!((AMENDED.load(SeqCst), HANDLED.load(SeqCst)), (1, 1));

    // A later handler may call the one before it with nothing but the signal's number.
    let stub = unsafe { libc::signal(signal, libc::SIG_IGN) };
    assert_eq!(signals::unwrapped(stub), host);
    let stub: extern "C" fn(c_int, usize, usize) = unsafe { std::mem::transmute(stub) };
    stub(signal, 8, 1 << 60);
    assert_eq!((AMENDED.load(SeqCst), HANDLED.load(SeqCst)), (1, 2));
}

#[test]
fn a_one_shot_handler_outlives_claimed_deliveries_and_then_the_default_action_holds() {
    extern "C" fn host(signal: c_int) {
        unsafe { libc::raise(signal) };
    }
    let run = |is_raised: bool| {
        in_child(|| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (host as *const () as _, libc::SA_RESETHAND);
            libc::sigaction(libc::SIGUSR2, &action, std::ptr::null_mut());
            signals::claim(libc::SIGUSR2, take_queued);
            (0..3).for_each(|_| queue(libc::SIGUSR2));
            !is_raised || libc::raise(libc::SIGUSR2) == 0
        })
    };
    assert_eq!((run(false), libc::WTERMSIG(run(true))), (0, libc::SIGUSR2));
}
