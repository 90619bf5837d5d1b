//! Keeping a child away from what it could reach by name: files, programs, processes and sockets.
//!
//! A seccomp filter turns those system calls into `SIGSYS`, and the handler here answers them. A
//! file that is opened for writing becomes a copy in memory, and other changes to files succeed
//! without happening. What cannot be imitated ends the attempt. The calls of actprof's own handlers
//! go through. This prevents accidents, and is no defence against hostile code.

use super::{Report, report};
use actprof_core::Bookkeeping;
use actprof_process::signals::Borrowed;
use libc::{c_int, c_long, c_void, sock_filter};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const OPENS: [c_long; 3] = [libc::SYS_open, libc::SYS_openat, libc::SYS_creat];
#[rustfmt::skip]
const PRETENDED: &[c_long] = {
    use libc::*;
    &[
        SYS_truncate, SYS_unlink, SYS_unlinkat, SYS_rename, SYS_renameat, SYS_renameat2, SYS_mkdir,
        SYS_mkdirat, SYS_rmdir, SYS_link, SYS_linkat, SYS_symlink, SYS_symlinkat, SYS_mknod,
        SYS_mknodat, SYS_chmod, SYS_fchmod, SYS_fchmodat, SYS_fchmodat2, SYS_chown, SYS_fchown,
        SYS_lchown, SYS_fchownat, SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat, SYS_setxattr,
        SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_kill,
    ]
};
#[rustfmt::skip]
const FORBIDDEN: &[c_long] = {
    use libc::*;
    &[
        SYS_fork, SYS_vfork, SYS_execve, SYS_execveat, SYS_socket, SYS_shmat, SYS_msgsnd,
        SYS_msgrcv, SYS_semop, SYS_semtimedop, SYS_mq_open,
    ]
};
/// A filter cannot see their arguments, and their callers fall back on older calls.
const ABSENT: [c_long; 3] = [libc::SYS_clone3, libc::SYS_openat2, libc::SYS_io_uring_setup];

/// A sixth argument with which a call passes the filter. None of the calls above has one.
const PASS: u32 = 0xac79_0f17;
const WRITES: c_int = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;
const LARGEST_COPY: usize = 256 << 20;

static HAS_PRETENDED: AtomicBool = AtomicBool::new(false);

/// Whether the attempt has been told of a change that did not happen.
pub fn has_pretended() -> bool {
    HAS_PRETENDED.load(Relaxed)
}

fn filter() -> Vec<sock_filter> {
    const X86_64: u32 = 0xc000_003e;
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, k, jt, jf };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let (number, architecture, argument) = (load(0), load(4), |index: u32| load(16 + 8 * index));
    let unless = |test, value, skipped| step(libc::BPF_JMP | test, value, 0, skipped);
    let answer = |verdict| step(libc::BPF_RET, verdict, 0, 0);
    let (allow, trap) = (answer(libc::SECCOMP_RET_ALLOW), answer(libc::SECCOMP_RET_TRAP));
    let on = |call: c_long, verdict| [unless(libc::BPF_JEQ, call as u32, 1), verdict];
    let trap_unless = |call: c_long, index, flags: c_int| {
        let has_flag = unless(libc::BPF_JSET, flags as u32, 1);
        [unless(libc::BPF_JEQ, call as u32, 4), argument(index), has_flag, allow, trap]
    };

    let mut steps = vec![architecture, step(libc::BPF_JMP | libc::BPF_JEQ, X86_64, 1, 0), allow];
    steps.extend([argument(5), unless(libc::BPF_JEQ, PASS, 1), allow, number]);
    steps.extend(trap_unless(libc::SYS_openat, 2, actprof_arena::OPEN_MARK));
    // A sanitizer makes an untraced process to look at the threads.
    steps.extend(trap_unless(libc::SYS_clone, 0, libc::CLONE_THREAD | libc::CLONE_UNTRACED));
    steps.extend(
        [&OPENS, PRETENDED, FORBIDDEN].concat().into_iter().flat_map(|call| on(call, trap)),
    );
    let absent = answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    steps.extend(ABSENT.into_iter().flat_map(|call| on(call, absent)));
    steps.push(allow);
    steps
}

/// Confines this process for good. Returns whether the kernel allowed that.
pub fn confine() -> bool {
    let mut steps = filter();
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // The forked child keeps its handler for SIGSYS until it exits.
    std::mem::forget(Borrowed::new(libc::SIGSYS, on_trap, libc::SA_NODEFER));
    // SAFETY: the filter is plain data that outlives the calls.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize);
        // Without the flag, older kernels slow a confined process down against speculation.
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
        libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) == 0
    }
}

/// The result as the kernel gives it. The arguments must be valid for the call.
unsafe fn call(number: c_long, [a, b, c, d, e]: [i64; 5]) -> i64 {
    // SAFETY: as required above.
    match unsafe { libc::syscall(number, a, b, c, d, e, u64::from(PASS)) } {
        -1 => -i64::from(errno::errno().0),
        result => result,
    }
}

extern "C" fn on_trap(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    use libc::{REG_R8, REG_R10, REG_RAX, REG_RDI, REG_RDX, REG_RSI};
    let errno = errno::errno();
    // SAFETY: the kernel passes the thread's registers, which hold the call and its arguments.
    unsafe {
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        let arguments =
            [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8].map(|at| registers[at as usize]);
        registers[REG_RAX as usize] = answer(registers[REG_RAX as usize], arguments);
    }
    errno::set_errno(errno);
}

/// The arguments must be valid for the call.
unsafe fn answer(number: c_long, arguments: [i64; 5]) -> i64 {
    let ([a, b, c, ..], here) = (arguments, i64::from(libc::AT_FDCWD));
    let is_own_signal = number == libc::SYS_kill && a as u32 == std::process::id();
    let is_plain = OPENS.contains(&number) || PRETENDED.contains(&number);
    // SAFETY: as required above.
    unsafe {
        match number {
            _ if is_own_signal || is_plain && Bookkeeping::is_active() => call(number, arguments),
            libc::SYS_open => open(here, a, b as c_int),
            libc::SYS_openat => open(a, b, c as c_int),
            libc::SYS_creat => open(here, a, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC),
            _ if is_plain => {
                HAS_PRETENDED.store(true, Relaxed);
                0
            }
            _ => report(Report::ReachedOut),
        }
    }
}

/// `path` must be the address of a C string.
unsafe fn open(dir: i64, path: i64, flags: c_int) -> i64 {
    // SAFETY: the path is as required, the status is plain data, and the descriptors are new.
    unsafe {
        let really_open = |flags: c_int| call(libc::SYS_openat, [dir, path, flags.into(), 0, 0]);
        let mut status: libc::stat = std::mem::zeroed();
        let found = call(libc::SYS_newfstatat, [dir, path, &raw mut status as i64, 0, 0]);
        let kind = status.st_mode & libc::S_IFMT;
        // Even reading a FIFO would take data that is meant for the compiler.
        if kind == libc::S_IFIFO {
            report(Report::ReachedOut);
        }
        if flags & WRITES == 0 {
            return really_open(flags);
        }
        if found < 0 && flags & libc::O_CREAT == 0 {
            return found;
        }
        HAS_PRETENDED.store(true, Relaxed);
        let copy = call(libc::SYS_memfd_create, [c"attempt".as_ptr() as i64, 0, 0, 0, 0]);
        if copy >= 0 && kind == libc::S_IFREG && flags & (libc::O_TRUNC | libc::O_WRONLY) == 0 {
            let original = really_open(libc::O_RDONLY) as c_int;
            libc::sendfile(copy as c_int, original, std::ptr::null_mut(), LARGEST_COPY);
            libc::close(original);
            libc::lseek(copy as c_int, 0, libc::SEEK_SET);
            libc::fcntl(copy as c_int, libc::F_SETFL, flags & libc::O_APPEND);
        }
        copy
    }
}
