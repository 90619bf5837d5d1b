//! The ways into a C++ compiler: the loader's, which is no part of the public ABI, and that of an MLIR
//! tool that links actprof in.

use super::{Text, c_string, claim, contain};
use crate::notes::LOSS;
use crate::whole::is_asked_for;
use actprof_attach::{Guide, Host, Loaded, Runtime};
use actprof_core::Bookkeeping;
use actprof_native::{FUNCTION, PHASE, PROCESS};
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

macro_rules! hosts {
    ($($host:ident),*) => {
        /// The compilers that actprof finds by their symbols.
        pub static HOSTS: &[&Host] = &[$(&$host::HOST),*];
        /// The same, as surveys and `actprof doctor` know them.
        pub static GUIDES: &[&Guide] = &[$(&$host::GUIDE),*];
    };
}

hosts!(actprof_mlir, actprof_llvm, actprof_gcc, actprof_xla);

static RUNTIME: Runtime =
    Runtime { stack: crate::stack, is_asked_for, claim: claim::claim, release: claim::release };

/// The loader's base for a file that `dlmopen` is about to load.
const OTHER_NAMESPACE: usize = usize::MAX;

/// `struct host_file` of the loader.
#[repr(C)]
struct HostFile {
    path: *const c_char,
    base: usize,
    survey: Text,
}

/// # Safety
/// As for [`actprof_attach::attach`].
unsafe fn attach(files: &[Loaded], is_compiler: bool) {
    // SAFETY: as required above.
    unsafe { actprof_attach::attach(&RUNTIME, HOSTS, files) };
    let has_selected = |file: &Loaded| {
        file.survey.unlisted_functions > 0
            || file.survey.functions.iter().any(|named| named.kind == FUNCTION)
    };
    let wants_phases = is_compiler && is_asked_for(PHASE);
    // Otherwise the process becomes a compiler with its first pass, if it has one.
    if wants_phases || is_compiler && is_asked_for(PROCESS) || files.iter().any(has_selected) {
        // SAFETY: as required above.
        unsafe { actprof_native::symbols::attach(crate::stack(), wants_phases, HOSTS, files) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn actprof_attach_files(
    files: *const HostFile,
    count: usize,
    is_compiler: bool,
    is_late: bool,
) {
    contain((), || {
        let _bookkeeping = Bookkeeping::start();
        let lose = |message: String| crate::stack().sink().note(LOSS, &message);
        let read = |file: &HostFile| {
            // SAFETY: the loader passes a C string and a text.
            let (path, survey) = unsafe { (CStr::from_ptr(file.path), file.survey.bytes()) };
            let path = PathBuf::from(OsStr::from_bytes(path.to_bytes()));
            if file.base == OTHER_NAMESPACE {
                lose(format!(
                    "dlmopen loads {} into a namespace of its own, where no handler reaches any compiler \
                     or function; load it with dlopen",
                    path.display()
                ));
                return None;
            }
            let survey = serde_json::from_slice(survey).inspect_err(|_| {
                lose(format!(
                    "{} could not be examined, so no handler reaches any compiler in it; `actprof \
                     doctor -- COMMAND` shows why",
                    path.display()
                ));
            });
            Some(Loaded { survey: survey.ok()?, base: file.base, path })
        };
        // SAFETY: the loader passes that many files.
        let files: Vec<_> =
            unsafe { std::slice::from_raw_parts(files, count) }.iter().filter_map(read).collect();
        if !is_late {
            // SAFETY: the loader calls before the files' code runs, with the survey of each.
            return unsafe { attach(&files, is_compiler) };
        }
        let is_missed = |file: &&Loaded| {
            file.is_unattached(HOSTS) || actprof_native::symbols::is_unwatched(file)
        };
        for file in files.iter().filter(is_missed) {
            lose(format!(
                "{} was loaded unnoticed, so no handler reached its work; link it with the C \
                 library's start files",
                file.path.display()
            ));
        }
    });
}

/// `actprof_symbol`
#[repr(C)]
struct CSymbol {
    name: *const c_char,
    address: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn actprof_attach_mlir(
    context: usize,
    version: *const c_char,
    symbols: *const CSymbol,
) -> c_int {
    contain(0, || {
        let _bookkeeping = Bookkeeping::start();
        // SAFETY: the header asks for a context, a C string, and symbols that end with a null name.
        unsafe {
            let all = (0..).map(|index| &*symbols.add(index)).take_while(|at| !at.name.is_null());
            let present = all.filter(|symbol| symbol.address != 0);
            let read = |at: &CSymbol| Some((CStr::from_ptr(at.name).to_str().ok()?, at.address));
            let (symbols, version) = (Vec::from_iter(present.filter_map(read)), c_string(version));
            actprof_mlir::attach_linked_in(
                &RUNTIME,
                &version.unwrap_or_default(),
                &symbols,
                context,
            )
            .into()
        }
    })
}
