//! The calls to Linux.

use crate::Event;
use actprof_arena::{Descriptor, ThreadName};
use std::ffi::CString;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::null_mut;
use std::time::Duration;

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Gives `to` in place of an error whose number is `from`.
fn rename_error(error: io::Error, from: libc::c_int, to: ErrorKind) -> io::Error {
    if error.raw_os_error() == Some(from) { to.into() } else { error }
}

/// Opens events on one PMU. Several become a group, whose members are on the processor at the same
/// times, and its leader comes after them.
pub fn open_counters(events: &[Event], pmu: Option<u32>) -> io::Result<Vec<Descriptor>> {
    let mut group = (events.len() > 1).then(perf_event::Group::new).transpose()?;
    let mut counters = vec![];
    for event in events {
        let mut builder = perf_event::Builder::new();
        builder.enabled(true).exclude_user(!event.user).exclude_kernel(!event.kernel);
        (builder.attrs_mut().type_, builder.attrs_mut().config) = event.encoding(pmu);
        let counter = group.iter_mut().fold(builder, perf_event::Builder::group).build();
        counters.push(adopt(
            counter.map_err(|e| rename_error(e, libc::ENODEV, ErrorKind::Unsupported))?,
        )?);
    }
    if let Some(mut group) = group {
        group.enable()?;
        counters.push(adopt(group)?);
    }
    Ok(counters)
}

fn adopt(event: impl IntoRawFd) -> io::Result<Descriptor> {
    // SAFETY: the event has just given up its descriptor.
    let event =
        Descriptor::identified_by(unsafe { File::from_raw_fd(event.into_raw_fd()) }, event_id);
    // Many threads with many events could leave the compiler unable to open its own files.
    let most = soft_limit(libc::RLIMIT_NOFILE as _) / 4 * 3;
    match event.get().map(File::as_raw_fd) {
        Some(fd) if fd as u64 <= most => Ok(event),
        _ => Err(io::Error::other("few file descriptors are left; raise `ulimit -n`")),
    }
}

/// All perf events have one inode, but each has an id.
fn event_id(file: &File) -> Option<u64> {
    let (request, mut id) = (libc::_IOR::<*mut u64>(b'$'.into(), 7), 0_u64);
    // SAFETY: the request writes one word, and other kinds of file refuse it.
    (unsafe { libc::ioctl(file.as_raw_fd(), request, &raw mut id) } == 0).then_some(id)
}

pub fn file_size_limit() -> u64 {
    soft_limit(libc::RLIMIT_FSIZE as _)
}

fn soft_limit(resource: u32) -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the pointer is valid.
    unsafe { libc::getrlimit64(resource as _, &mut limit) };
    limit.rlim_cur
}

pub fn set_thread_name(name: &ThreadName) {
    // SAFETY: the call reads at most 16 bytes.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// Maps the file as code for a moment, which is how a profiler learns its path. Where the file
/// system forbids that, the file is merely not found by itself.
pub fn show_to_profiler(file: &File) {
    let protection = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: the kernel picks an unused address, and the mapping is gone before anyone uses it.
    unsafe {
        let at = libc::mmap(null_mut(), 1, protection, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        if at != libc::MAP_FAILED {
            libc::munmap(at, 1);
        }
    }
}

pub fn make_fifo(path: &Path) -> io::Result<()> {
    let name = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the pointer is to a string that ends in a zero.
    checked(unsafe { libc::mkfifo(name.as_ptr(), 0o600) }).map(drop).map_err(|error| {
        let fix = "choose a folder on a file system that has them";
        io::Error::new(error.kind(), format!("cannot make a FIFO for perf ({error}); {fix}"))
    })
}

/// A FIFO that nobody reads is a broken pipe.
pub fn open_fifo(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
    let file = file.map_err(|error| rename_error(error, libc::ENXIO, ErrorKind::BrokenPipe))?;
    if !file.metadata()?.file_type().is_fifo() {
        return Err(io::Error::other(format!("{} is not a FIFO", path.display())));
    }
    Ok(file)
}

/// Writes to a pipe whose reader may be gone, whatever the host does about `SIGPIPE`.
pub fn write_without_sigpipe(mut pipe: &File, bytes: &[u8]) -> io::Result<()> {
    // SAFETY: a signal set is plain data, the pointers are valid, and the mask is put back.
    unsafe {
        let [mut sigpipe, mut mask, mut pending] = std::mem::zeroed::<[libc::sigset_t; 3]>();
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut mask);
        libc::sigpending(&mut pending);
        let written = pipe.write_all(bytes);
        // A SIGPIPE that was pending before the write is the host's own, and must stay pending.
        if written.is_err() && libc::sigismember(&pending, libc::SIGPIPE) == 0 {
            libc::sigtimedwait(&sigpipe, null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
        written
    }
}

/// Whether `replies` is ready within `limit`. A signal ends the wait early, and so does the end of
/// the reader of `commands`, with an error.
pub fn await_reply(commands: &File, replies: &File, limit: Duration) -> io::Result<bool> {
    let watch = |file: &File, events| libc::pollfd { fd: file.as_raw_fd(), events, revents: 0 };
    let mut files = [watch(replies, libc::POLLIN), watch(commands, 0)];
    let milliseconds = (limit.as_millis() + 1).try_into().unwrap_or(libc::c_int::MAX);
    // SAFETY: the pointer is to as many entries as are named.
    match checked(unsafe { libc::poll(files.as_mut_ptr(), 2, milliseconds) }) {
        Err(error) if error.kind() != ErrorKind::Interrupted => Err(error),
        _ if files[0].revents == 0 && files[1].revents != 0 => Err(ErrorKind::BrokenPipe.into()),
        _ => Ok(files[0].revents != 0),
    }
}

/// Keeps the terminal's signals from the program, and has it ended when this thread ends.
pub fn tie_to_this_thread(command: &mut Command) {
    let parent = std::process::id();
    let tie = move || {
        // SAFETY: the call touches no memory.
        checked(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) })?;
        let is_orphan = std::os::unix::process::parent_id() != parent;
        if is_orphan { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
    };
    // SAFETY: the closure makes two system calls and does not allocate.
    unsafe { command.process_group(0).pre_exec(tie) };
}
