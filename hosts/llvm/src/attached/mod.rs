//! Attaching to a copy of LLVM through its symbols.

mod attributes;
mod class;
mod clues;
mod layout;
mod legacy;
mod machine;
mod manager;
mod managers;
mod optional;
mod preserved;
mod recomputed;
mod rerun;
mod running;
mod shown;
mod sites;
mod symbols;
mod walk;

use actprof_attach::cxx::StringLayout;
use actprof_attach::{Guide, Has, Host, Library, Mismatch, SiteCache, Want};
use actprof_core::{Bookkeeping, Stack};
use manager::RunManager;
use running::Level;
use std::sync::atomic::AtomicBool;
use std::sync::{Once, OnceLock};
use symbols::*;

/// LLVM, as [`actprof_attach::attach`] needs to know it.
pub static HOST: Host = Host {
    title: "LLVM",
    namespace: "_ZN4llvm",
    signature: "Function Pass Manager",
    version_prefix: "LLVM",
    wants: WANTS,
    is_core: |has| {
        (has(&NAME_OF_VALUE) || has(&STRINGS))
            && [&RUN_ON_MODULE, &RUN_ON_FUNCTION, &ADD_LEGACY_PASS].into_iter().any(has)
    },
    missing,
    current_unit: running::current_unit,
    attach,
};

/// What surveys and `actprof doctor` need to know of LLVM.
pub static GUIDE: Guide = Guide {
    host: &HOST,
    clues: clues::CLUES,
    // Tools such as llvm-ar have libLLVM too, but call none of these.
    compiler_imports: &[
        "_ZN4llvm11PassBuilder22registerModuleAnalyses",
        "_ZN4llvm6legacy11PassManager3run",
        "LLVMRunPasses",
        "LLVMTargetMachineEmitTo",
        "LLVMOrcCreateLLJIT",
    ],
    linker_imports: &["_ZN4llvm3lto3LTO3run"],
    features: &[
        ("the optimiser's passes", |has| has(&RUN_ON_MODULE)),
        ("the code generator's passes", |has| missing_of_legacy(has).is_none()),
        ("functions' names", |has| has(&NAME_OF_VALUE)),
        ("--skip in the code generator", |has| has(&SKIP_FUNCTION)),
        ("IR for --size and --dump", |has| has(&PRINT_MODULE) && has(&PRINT_FUNCTION)),
    ],
    caveat: without_phases,
};

/// The first version whose time trace is called while it is off.
const FIRST_WITH_PHASES: u32 = 20;

static SITES: SiteCache = SiteCache::new();

fn without_phases(version: &str) -> Option<String> {
    let major: u32 = version.split('.').next()?.parse().ok()?;
    (major < FIRST_WITH_PHASES).then(|| {
        format!(
            "LLVM {major} shows no phases, such as clang's Frontend, unless its own time trace is \
             on, so their work is in the row of the process; add -ftime-trace to see them"
        )
    })
}

fn missing_of_legacy(has: Has) -> Option<&'static Want> {
    let mut needed = vec![&ADD_LEGACY_PASS, &LEGACY_TABLE, &LEGACY_RUN_ON, &OF_FUNCTION_PASS];
    needed.extend((!has(&RUN_LEGACY_ON_FUNCTION) && !has(&STRINGS)).then_some(&RUN_LEGACY));
    needed.into_iter().find(|want| !has(want))
}

/// A linker leaves out a pass manager that the compiler does not use, but never a part of one. Where
/// the strings lead to one of the two managers only, that one is attached to, with a warning.
fn missing(has: Has) -> Option<&'static Want> {
    let of_legacy = missing_of_legacy(has);
    if has(&STRINGS) {
        return of_legacy.filter(|_| !has(&RUN_ON_MODULE));
    }
    let needed = [Some(&NAME_OF_VALUE), has(&FUNCTION_ADAPTOR).then_some(&RUN_ON_MODULE)];
    let uses_legacy = has(&ADD_LEGACY_PASS) || has(&RUN_LEGACY);
    needed.into_iter().flatten().find(|want| !has(want)).or(of_legacy.filter(|_| uses_legacy))
}

/// One copy of LLVM, and what has been learnt of it.
struct Llvm {
    library: &'static Library,
    stubs: walk::Stubs,
    legacy: legacy::Legacy,
    all_preserved: OnceLock<preserved::AllPreserved>,
    module_name: OnceLock<(usize, StringLayout)>,
    knows_cycles: AtomicBool,
    /// Whether a first name has shown `Value::getName` to be that function.
    knows_names: OnceLock<bool>,
    /// Set once a virtual table of the expected size was seen, for analyses and for passes.
    knows_tables: [OnceLock<()>; 2],
    introduced: Once,
}

impl Llvm {
    fn has(&self, want: &Want) -> bool {
        self.library.address(want).is_some()
    }

    fn is_found_by_strings(&self) -> bool {
        self.has(&STRINGS)
    }

    /// Says, once, which version this is and which passes its strings did not lead to.
    fn introduce(&self, stack: &Stack) {
        self.introduced.call_once(|| {
            let _bookkeeping = Bookkeeping::start();
            if let Some((minor, _)) =
                self.library.version().and_then(|version| version.rsplit_once('.'))
            {
                stack.sink().note("environment", &format!("llvm={minor}"));
            }
            if self.has(&RUN_ON_MODULE) {
                stack.sink().note(recomputed::TOPIC, "");
            }
            let has = |want: &Want| self.has(want);
            let unseen = if has(&FUNCTION_ADAPTOR) && !has(&RUN_ON_MODULE) {
                Some("optimiser")
            } else {
                missing_of_legacy(&has).map(|_| "code generator")
            };
            if let Some(part) = unseen.filter(|_| self.is_found_by_strings()) {
                stack.sink().note("loss", &format!(
                    "{} is stripped, and its strings do not lead to the passes of LLVM's {part}; use a \
                     build that keeps its symbol table, or --flamegraph 'process:*'",
                    self.library.path().display()
                ));
            }
        });
    }
}

fn attach(library: &'static Library) -> Result<(), Mismatch> {
    let llvm = &*Box::leak(Box::new(Llvm {
        library,
        stubs: Default::default(),
        legacy: Default::default(),
        all_preserved: OnceLock::new(),
        module_name: OnceLock::new(),
        knows_cycles: false.into(),
        knows_names: if library.address(&STRINGS).is_some() {
            OnceLock::new()
        } else {
            true.into()
        },
        knows_tables: Default::default(),
        introduced: Once::new(),
    }));
    // SAFETY: each value passes the arguments on, and reads only those that these functions have.
    unsafe {
        library.redirect(&RUN_ON_MODULE, RunManager { llvm, level: Level::Module })?;
        library.redirect(&RUN_ON_FUNCTION, RunManager { llvm, level: Level::Function })?;
        if missing_of_legacy(&|want| llvm.has(want)).is_some() {
            return Ok(());
        }
        optional::redirect(llvm);
        library.redirect(&ADD_LEGACY_PASS, legacy::AddPass(llvm))?;
        library.redirect(&RUN_LEGACY, legacy::RunOnModule(llvm))?;
        library.redirect(&RUN_LEGACY_ON_FUNCTION, legacy::RunOnFunction(llvm))
    }
}
