//! The calls to the operating system.

use super::mappings::Mapping;
use super::pages::Pages;
use actprof_arena::monotonic_ns;
use std::fs::File;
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

/// Returns the signal that ended the child, where the host lets that be known.
pub fn reap(child: i32, kill: bool) -> Option<i32> {
    let mut status = 0;
    // SAFETY: the pointer is valid, and the child is ours.
    unsafe {
        if kill {
            libc::kill(child, libc::SIGKILL);
        }
        while libc::waitpid(child, &mut status, 0) < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
    }
    libc::WIFSIGNALED(status).then_some(libc::WTERMSIG(status))
}

pub fn is_readable_within(file: &impl AsRawFd, time: Duration) -> bool {
    let mut wanted = libc::pollfd { fd: file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let deadline = monotonic_ns() + time.as_nanos() as u64;
    loop {
        let left = Duration::from_nanos(deadline.saturating_sub(monotonic_ns()));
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
    let advice =
        if pages.is_written { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    // SAFETY: the kernel checks the range, and this advice changes no contents.
    unsafe { libc::madvise(pages.addresses.start as _, pages.addresses.len(), advice) };
}

fn protection(mapping: &Mapping) -> libc::c_int {
    let rights =
        [libc::PROT_READ, libc::PROT_WRITE, libc::PROT_EXEC].into_iter().zip(mapping.access);
    rights.filter(|&(_, letter)| letter != b'-').map(|(right, _)| right).sum()
}

fn mapped(address: *mut libc::c_void) -> io::Result<*mut libc::c_void> {
    if address == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(address) }
}

/// `file` and `offset` are the mapping's own.
pub fn map_privately(mapping: &Mapping, file: &File, offset: u64) -> io::Result<()> {
    let (start, length) = (mapping.addresses.start as _, mapping.addresses.len());
    let (rights, flags) =
        (protection(mapping), libc::MAP_PRIVATE | libc::MAP_FIXED | libc::MAP_NORESERVE);
    // SAFETY: the same contents take the mapping's place, and the child has one thread.
    mapped(unsafe { libc::mmap(start, length, rights, flags, file.as_raw_fd(), offset as _) })
        .map(drop)
}

/// `fill` copies the mapping's contents.
pub fn replace_with_copy(
    mapping: &Mapping,
    fill: impl FnOnce(&mut [u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (start, length) = (mapping.addresses.start as *mut libc::c_void, mapping.addresses.len());
    let (rights, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the copy is new memory of that length. Then the same contents take the mapping's
    // place, and the child has one thread.
    unsafe {
        let copy = mapped(libc::mmap(std::ptr::null_mut(), length, rights, flags, -1, 0))?;
        fill(std::slice::from_raw_parts_mut(copy.cast(), length))?;
        libc::mprotect(copy, length, protection(mapping));
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        mapped(libc::mremap(copy, length, length, flags, start)).map(drop)
    }
}
