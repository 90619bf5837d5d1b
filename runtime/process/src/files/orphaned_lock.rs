//! Frees the lock on the list of files in a forked child.
//!
//! glibc resets its other locks after `fork`, but not the one that `dl_iterate_phdr` takes. If another
//! thread held it at that moment, the child would hang as soon as actprof asked for the list. If that
//! thread was asking on behalf of actprof, the child would hang in its own next `dlopen`.
//!
//! The lock has no public name. It is the recursive mutex in the dynamic linker's data whose count
//! rises when one visit of the list is made inside another.

use super::{File, find_map};
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::Relaxed};

/// How `pthread_mutex_t` starts.
#[repr(C)]
struct Mutex {
    state: AtomicI32,
    count: AtomicI32,
    owner: AtomicI32,
    users: AtomicI32,
}

/// `struct r_debug`.
#[repr(C)]
struct Rendezvous {
    _earlier_fields: [usize; 4],
    linker_bias: usize,
}

unsafe extern "C" {
    static _r_debug: Rendezvous;
}

static LOCK: AtomicPtr<Mutex> = AtomicPtr::new(std::ptr::null_mut());

// The first question may come after the fork, when it is too late to look for the lock.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = watch_forks;

extern "C" fn watch_forks() {
    // SAFETY: the dynamic linker fills the structure in before any constructor runs.
    let linker_bias = unsafe { _r_debug.linker_bias };
    if let Some(lock) = find_map(|file| (file.bias() == linker_bias).then(|| find_lock(file))?) {
        LOCK.store(std::ptr::from_ref(lock).cast_mut(), Relaxed);
        // SAFETY: the handler only stores to atomics, which a forked child may do.
        unsafe { libc::pthread_atfork(None, None, Some(free_lock)) };
    }
}

fn find_lock(linker: &File) -> Option<&'static Mutex> {
    // SAFETY: the call takes no pointer.
    let thread = unsafe { libc::syscall(libc::SYS_gettid) } as i32;
    let data = linker.segments(libc::PT_LOAD).filter(|segment| segment.flags & libc::PF_W != 0);
    let places = data.flat_map(|segment| {
        let (start, end) = (segment.addresses.start, segment.addresses.end);
        (start.next_multiple_of(8)..end - size_of::<Mutex>()).step_by(8)
    });
    // SAFETY: the dynamic linker's data is never unmapped, and any bytes make four numbers.
    places.map(|place| unsafe { &*(place as *const Mutex) }).find(|mutex| {
        mutex.owner.load(Relaxed) == thread
            && find_map(|_| Some(mutex.count.load(Relaxed)))
                == mutex.count.load(Relaxed).checked_add(1)
    })
}

extern "C" fn free_lock() {
    // SAFETY: it is null or the lock, which is never unmapped.
    let Some(lock) = (unsafe { LOCK.load(Relaxed).as_ref() }) else { return };
    // The child's one thread has a new id, so no thread of the child owns the lock.
    for word in [&lock.count, &lock.owner, &lock.users, &lock.state] {
        word.store(0, Relaxed);
    }
}
