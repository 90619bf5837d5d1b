//! Decides which files have their blocks counted apart, which source lines need and which costs time.

use actprof_translate::WantsLines;

/// Nobody changes these to speed up a pass, so their lines are never read.
const C_LIBRARY: [&[u8]; 4] = [b"libc.so", b"libm.so", b"libpthread.so", b"ld-linux"];

fn is_c_library(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    C_LIBRARY.iter().any(|start| name.starts_with(start))
}

/// Where the user has named further places for debug files, any file may turn out to have one.
pub fn wanted() -> WantsLines {
    let value = |name| std::env::var_os(name).unwrap_or_default();
    if value("ACTPROF_SOURCE_LINES") == "0" {
        |_, _| false
    } else if value("ACTPROF_DEBUG_DIRS").is_empty() && value("DEBUGINFOD_URLS").is_empty() {
        |path, is_at_hand| is_at_hand && !is_c_library(path)
    } else {
        |path, _| !is_c_library(path)
    }
}
