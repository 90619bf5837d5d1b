//! The calls to the operating system.

use super::mappings::Mapping;
use actprof_arena::monotonic_ns;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::Relaxed};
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

pub fn leave(code: i32) -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { libc::_exit(code) }
}

pub fn die_with_parent() {
    // SAFETY: the call takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}

/// Keeps a child from cleaning up after the compiler: LLVM's signal handlers delete its output
/// file, and exit handlers flush its buffers a second time.
pub fn disown_process() {
    extern "C" fn leave_first() {
        leave(0)
    }
    use libc::{
        SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTERM, SIGTRAP,
    };
    die_with_parent();
    // SAFETY: these only change settings of this process, and get valid pointers.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::atexit(leave_first);
        for signal in
            [SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTERM, SIGTRAP]
        {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
}

/// The seccomp filter would only pretend to make the call `kill`.
pub fn kill(process: i32) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_tgkill, process, process, libc::SIGKILL) };
}

/// Returns how the child ended, where the host lets that be known.
pub fn reap(child: i32) -> ExitStatus {
    let mut status = 0;
    // SAFETY: the pointer is valid, and the child is ours.
    while unsafe { libc::waitpid(child, &mut status, libc::__WALL) } < 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    ExitStatus::from_raw(status)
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

pub fn seek(fd: RawFd, offset: u64) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::lseek(fd, offset as _, libc::SEEK_SET) };
}

pub fn populate(mapping: &Mapping) {
    let is_writable = mapping.access[1] == b'w';
    let advice = if is_writable { libc::MADV_POPULATE_WRITE } else { libc::MADV_POPULATE_READ };
    // SAFETY: the kernel checks the range, and this advice changes no contents.
    unsafe { libc::madvise(mapping.addresses.start as _, mapping.addresses.len(), advice) };
}

pub fn protection(mapping: &Mapping) -> libc::c_int {
    let rights =
        [libc::PROT_READ, libc::PROT_WRITE, libc::PROT_EXEC].into_iter().zip(mapping.access);
    rights.filter(|&(_, letter)| letter != b'-').map(|(right, _)| right).sum()
}

pub fn mapped(address: *mut libc::c_void) -> io::Result<*mut libc::c_void> {
    if address == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(address) }
}

pub fn map_shared(bytes: usize) -> io::Result<*mut u8> {
    let (rights, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses an address that nothing uses.
    mapped(unsafe { libc::mmap(std::ptr::null_mut(), bytes, rights, flags, -1, 0) })
        .map(<*mut _>::cast)
}

/// A number that this process shares with those that it forks.
pub struct SharedWord(AtomicPtr<AtomicI32>);

impl SharedWord {
    pub fn new() -> io::Result<Self> {
        Ok(Self(AtomicPtr::new(map_shared(size_of::<i32>())?.cast())))
    }
}

impl std::ops::Deref for SharedWord {
    type Target = AtomicI32;

    fn deref(&self) -> &AtomicI32 {
        // SAFETY: the mapping is zeroed and aligned, and lasts as long as the value.
        unsafe { &*self.0.load(Relaxed) }
    }
}

impl Drop for SharedWord {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.0.get_mut().cast(), size_of::<i32>()) };
    }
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
