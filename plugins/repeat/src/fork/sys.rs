//! The calls to the operating system.

use super::pages::Pages;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

/// The child's id in the parent, and `None` in the child.
pub fn fork() -> io::Result<Option<i32>> {
    // SAFETY: the child may find locks held by threads that it does not have. It then sleeps and
    // is killed; it has its own memory, so it cannot corrupt the parent's.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        child => Ok(Some(child)),
    }
}

pub fn leave() -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { libc::_exit(0) }
}

/// Keeps a child from cleaning up after the compiler: LLVM's signal handlers delete its output
/// file, and exit handlers flush its buffers a second time.
pub fn disown_process() {
    extern "C" fn leave_first() {
        leave()
    }
    use libc::{
        SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTERM, SIGTRAP,
    };
    // SAFETY: these only change settings of this process, and get valid pointers.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::atexit(leave_first);
        for signal in
            [SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTERM, SIGTRAP]
        {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
}

pub fn reap(child: i32, kill: bool) {
    // SAFETY: the calls take no pointer but null, and the child is ours.
    unsafe {
        if kill {
            libc::kill(child, libc::SIGKILL);
        }
        while libc::waitpid(child, std::ptr::null_mut(), 0) < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
    }
}

pub fn is_readable_within(file: &impl AsRawFd, time: Duration) -> bool {
    let mut wanted = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let deadline = std::time::Instant::now() + time;
    loop {
        let left = deadline.saturating_duration_since(std::time::Instant::now());
        // SAFETY: the pointer is to one valid entry.
        match unsafe { libc::poll(&mut wanted, 1, left.as_millis() as i32) } {
            // A profiler's signal cut the wait short.
            -1 if !left.is_zero() => {}
            ready => return ready > 0,
        }
    }
}

/// Valgrind keeps its own descriptors above the limit that it shows to the program.
pub fn is_within_limit(fd: RawFd) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call only writes to `limit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) != 0
            || (fd as libc::rlim_t) < limit.rlim_cur
    }
}

pub fn offset_if_read_only(fd: RawFd) -> Option<u64> {
    // SAFETY: the calls take no pointer and change nothing.
    let (flags, offset) =
        unsafe { (libc::fcntl(fd, libc::F_GETFL), libc::lseek(fd, 0, libc::SEEK_CUR)) };
    u64::try_from(offset).ok().filter(|_| flags & libc::O_ACCMODE == libc::O_RDONLY)
}

pub fn replace(fd: RawFd, with: &impl AsRawFd) {
    // SAFETY: whoever owns `fd` still finds it open.
    unsafe { libc::dup2(with.as_raw_fd(), fd) };
}

pub fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn populate(pages: &Pages) {
    let advice = if pages.writable { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    // SAFETY: the kernel checks the range, and this advice changes no contents.
    unsafe { libc::madvise(pages.addresses.start as _, pages.addresses.len(), advice) };
}
