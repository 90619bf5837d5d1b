//! The calls to the operating system.

use std::time::Duration;

/// The processor time used so far.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub process: Duration,
    pub thread: Duration,
    /// How often this thread has blocked.
    pub waits: i64,
}

impl Usage {
    #[cfg(target_os = "linux")]
    pub fn now() -> Self {
        // SAFETY: the structure is plain numbers, and the call only writes to it.
        let waits = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
            usage.ru_nvcsw
        };
        let [process, thread] = [libc::CLOCK_PROCESS_CPUTIME_ID, libc::CLOCK_THREAD_CPUTIME_ID]
            .map(actprof_arena::cpu_time);
        Self { process, thread, waits }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn now() -> Self {
        Self::default()
    }
}

/// Calls `function` when the process leaves through `exit` or returns from `main`.
pub fn at_exit(function: extern "C" fn()) {
    // SAFETY: the C library only stores the pointer, and this library is never unloaded.
    unsafe { libc::atexit(function) };
}

/// The C library's name and version.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn libc_version() -> Option<String> {
    // SAFETY: it returns a constant C string.
    let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
    Some(format!("glibc {}", version.to_string_lossy()))
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn libc_version() -> Option<String> {
    None
}

/// Has the loader, where it is preloaded, call `function` from `_exit`.
#[cfg(target_os = "linux")]
pub fn at_quick_exit(function: extern "C" fn()) {
    type Register = extern "C" fn(extern "C" fn());
    // SAFETY: the loader defines the symbol with this type, and null is `None`.
    let register: Option<Register> = unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"actprof_loader_on_exit".as_ptr());
        libc::dlerror();
        std::mem::transmute(address)
    };
    register.inspect(|register| register(function));
}

#[cfg(not(target_os = "linux"))]
pub fn at_quick_exit(_: extern "C" fn()) {}

/// Has the loader, where it is loaded, hand over every file of the process again.
#[cfg(all(target_os = "linux", feature = "capi"))]
pub fn look_again() {
    // SAFETY: the loader defines the symbol with this type, and null is `None`.
    let look: Option<extern "C" fn()> = unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"actprof_loader_look_again".as_ptr());
        libc::dlerror();
        std::mem::transmute(address)
    };
    look.inspect(|look| look());
}

/// The shared library that holds this code.
#[cfg(actprof_library)]
pub fn library_path() -> Option<std::path::PathBuf> {
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: the call only writes to `found`, whose file name then lives as long as the library.
    let name = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(library_path as *const libc::c_void, &mut found) != 0)
            .then(|| std::ffi::CStr::from_ptr(found.dli_fname))
    };
    std::fs::canonicalize(std::ffi::OsStr::from_bytes(name?.to_bytes())).ok()
}

/// Whether this is the thread that the process started with.
#[cfg(target_os = "linux")]
pub fn is_main_thread() -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
}

#[cfg(not(target_os = "linux"))]
pub fn is_main_thread() -> bool {
    std::thread::current().name() == Some("main")
}
