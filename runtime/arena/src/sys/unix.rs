//! Files are opened for each use, because a host may close descriptors that it does not know.

use std::ffi::{CStr, c_int};
use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A flag that `open` ignores, by which a system-call filter knows an arena's own file.
pub const OPEN_MARK: c_int = libc::O_ASYNC;

pub fn count_forks() {
    extern "C" fn forked() {
        super::GENERATION.fetch_add(1, Relaxed);
    }
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler only touches an atomic, which is allowed in a forked child.
    ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forked)) });
}

fn limit(get: impl FnOnce(&mut libc::rlimit)) -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    get(&mut limit);
    limit.rlim_cur.try_into().unwrap_or(usize::MAX)
}

/// The bytes of address space that `ulimit -v` allows.
pub fn address_space_limit() -> usize {
    // SAFETY: the call only writes to the structure.
    limit(|limit| _ = unsafe { libc::getrlimit(libc::RLIMIT_AS, limit) })
}

/// Opens a file with [`OPEN_MARK`]. Unlike `File::open` it never allocates.
pub fn open_marked(path: &CStr, flags: c_int) -> io::Result<File> {
    // SAFETY: the path is terminated.
    match unsafe { libc::open(path.as_ptr(), flags | libc::O_CLOEXEC | OPEN_MARK) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nobody else owns it.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}

/// Opens a file for `work`, and leaves `errno` as it was.
fn with_file<T>(
    path: &CStr,
    flags: c_int,
    work: impl FnOnce(File) -> io::Result<T>,
) -> io::Result<T> {
    let errno = errno::errno();
    let result = open_marked(path, flags).and_then(work);
    errno::set_errno(errno);
    result
}

/// Appends zeros to a file that had `earlier_size` bytes until it has `size`. Async-signal-safe.
///
/// Written bytes have their disk space, whereas a store to a hole on a full disk is a `SIGBUS`.
/// Appending cannot overwrite what other threads have stored.
pub fn grow(path: &CStr, earlier_size: usize, size: usize) -> io::Result<()> {
    static ZEROS: [u8; 16384] = [0; _];
    // SAFETY: the call only writes to the structure.
    let limit = limit(|limit| _ = unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, limit) });
    with_file(path, libc::O_WRONLY | libc::O_APPEND, |mut file| {
        loop {
            match file.seek(SeekFrom::End(0))? as usize {
                length if length >= size => return Ok(()),
                // A file that was shortened stays short, or its reader could not tell.
                length if length < earlier_size => return Err(ErrorKind::UnexpectedEof.into()),
                // A write that starts at the limit raises SIGXFSZ. The margin is for racing threads.
                _ if size + 4 * ZEROS.len() > limit => {
                    return Err(io::Error::from_raw_os_error(libc::EFBIG));
                }
                _ => file.write_all(&ZEROS)?,
            }
        }
    })
}

/// Maps the first `bytes` of a file as shared memory. Async-signal-safe.
pub fn map(path: &CStr, bytes: usize) -> io::Result<*mut AtomicU64> {
    with_file(path, libc::O_RDWR, |file| {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses an address that nothing uses.
        match unsafe {
            libc::mmap(null_mut(), bytes, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            view => Ok(view.cast()),
        }
    })
}

/// The range must be a view that nothing refers to.
pub unsafe fn unmap(view: *mut AtomicU64, bytes: usize) {
    // SAFETY: the caller promises that nothing refers to the view.
    unsafe { libc::munmap(view.cast(), bytes) };
}

/// Takes pages out of the process's resident set. The range must lie in a view.
pub unsafe fn release(start: *mut AtomicU64, bytes: usize) {
    // SAFETY: a view starts on a page, and its next access reads the file's contents again.
    unsafe {
        let slack = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(start.byte_sub(slack).cast(), bytes + slack, libc::MADV_DONTNEED);
    }
}

/// Runs `write` so that a closed pipe or `ulimit -f` gives it an error, and the process no signal.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    const SIGNALS: [c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];
    // SAFETY: the sets are plain data, and the calls change only this thread's mask, which is put
    // back. `sigwait` is called only for a signal that is pending.
    unsafe {
        let set_of = |signals: &[c_int]| {
            let mut set = std::mem::zeroed();
            libc::sigemptyset(&mut set);
            signals.iter().for_each(|&signal| _ = libc::sigaddset(&mut set, signal));
            set
        };
        let (mut mask, mut pending) = (set_of(&[]), set_of(&[]));
        libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(&SIGNALS), &mut mask);
        let result = write();
        libc::sigpending(&mut pending);
        for signal in SIGNALS {
            if libc::sigismember(&pending, signal) == 1 && libc::sigismember(&mask, signal) == 0 {
                libc::sigwait(&set_of(&[signal]), &mut 0);
            }
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
        result
    }
}

/// Shows the working folder to `visit` without allocating, which would let the folder's name move
/// the compiler's heap.
pub fn with_working_dir(visit: impl FnOnce(&[u8])) {
    let mut buffer = [0_u8; 4096];
    // SAFETY: the call writes no more than the buffer's length.
    if !unsafe { libc::getcwd(buffer.as_mut_ptr().cast(), buffer.len()) }.is_null() {
        visit(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_bytes());
    }
}
