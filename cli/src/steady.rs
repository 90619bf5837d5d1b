//! Keeps chance, the folder and the environment from moving a compiler's addresses.
//!
//! Compilers hash pointers, so an instruction count moves by some percent with the heap's layout.
//! Without address randomisation that layout repeats, but for the lengths of the strings that a
//! process is given.

use crate::attach::CACHE_VARIABLE;
use crate::layout::{self, Layout};
use actprof_runtime::WORK_VARIABLE;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Takes up the room that the arguments and the other variables leave at the top of the stack.
const PADDING_VARIABLE: &str = "ACTPROF_PADDING";
const PATH_STEP: usize = 512;
const STACK_STEP: usize = 32 << 10;

/// Python seeds its hashes by chance, and the compilers that it hosts share its heap.
const PYTHON_SEED_VARIABLE: &str = "PYTHONHASHSEED";

/// Where this is denied, the command starts all the same, and the plugin inside it says so.
#[allow(unsafe_code)]
fn fix_addresses(command: &mut Command) {
    const QUERY: libc::c_ulong = 0xffff_ffff;
    // SAFETY: between `fork` and `exec` it only makes two system calls.
    unsafe {
        command.pre_exec(|| {
            if let current @ 0.. = libc::personality(QUERY) {
                libc::personality((current | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong);
            }
            Ok(())
        })
    };
}

/// Another spelling of an absolute path, as long as that of any other.
pub fn padded(path: &Path) -> PathBuf {
    let length = path.as_os_str().len();
    let mut padded = OsString::from("/".repeat(length.next_multiple_of(PATH_STEP) - length));
    padded.push(path);
    padded.into()
}

/// Gives actprof's own paths, and the environment as a whole, fixed sizes, and the command
/// fixed addresses.
pub fn even_out(command: &mut Command, is_under_valgrind: bool, layout: Option<Layout>) {
    fix_addresses(command);
    let seed = layout.map_or(0, |layout| layout.0).to_string();
    command.envs(layout.map(|_| (layout::VARIABLE, &seed)));
    if std::env::var_os(PYTHON_SEED_VARIABLE).is_none() {
        command.env(PYTHON_SEED_VARIABLE, seed);
    }
    let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
    variables
        .extend(command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))));
    for name in [WORK_VARIABLE, CACHE_VARIABLE] {
        if let Some(path) = variables.get_mut(OsStr::new(name)) {
            *path = padded(Path::new(path)).into();
            command.env(name, path);
        }
    }
    variables.remove(OsStr::new(PADDING_VARIABLE));
    // Valgrind takes its own options off the command line.
    let words =
        command.get_args().skip_while(|word| is_under_valgrind && *word != "--").map(OsStr::len);
    let lengths = variables.iter().map(|(name, value)| name.len() + 1 + value.len()).chain(words);
    let size: usize = lengths.map(|length| length + 1 + size_of::<usize>()).sum();
    let padding = size.next_multiple_of(STACK_STEP) - size + layout.map_or(0, Layout::stack_bytes);
    command.env(PADDING_VARIABLE, "_".repeat(padding));
}
