//! The functions that are a compiler's phases, and those of LLVM's time trace.

use crate::PHASE;

/// The kind, in a survey, of the time trace's functions. Their names tell them apart.
pub const TIME_TRACE: &str = "time-trace";
pub const BEGIN_WITH_TEXT: &str = "begin with text";
pub const BEGIN_WITH_CALLBACK: &str = "begin with callback";
pub const END: &str = "end";
pub const END_INNERMOST: &str = "end innermost";
pub const DELETE: &str = "delete";

/// By how their symbols start.
const CXX: &[(&str, &str, &str)] = &[
    ("_ZN4llvm22timeTraceProfilerBeginENS_9StringRefES0_", TIME_TRACE, BEGIN_WITH_TEXT),
    (
        "_ZN4llvm22timeTraceProfilerBeginENS_9StringRefENS_12function_ref",
        TIME_TRACE,
        BEGIN_WITH_CALLBACK,
    ),
    ("_ZN4llvm20timeTraceProfilerEndEPNS_", TIME_TRACE, END),
    ("_ZN4llvm20timeTraceProfilerEndEv", TIME_TRACE, END_INNERMOST),
    ("_ZN4mlir18parseAsmSourceFileE", PHASE, "mlir-parse"),
    ("_ZN4mlir16readBytecodeFileE", PHASE, "mlir-parse"),
    ("_ZN4mlir6verifyEPNS_9OperationE", PHASE, "mlir-verify"),
    ("_ZN4mlir9Operation5printERN4llvm11raw_ostreamERNS_8AsmStateE", PHASE, "mlir-print"),
    ("_ZN4mlir19writeBytecodeToFileE", PHASE, "mlir-print"),
    ("_Z19c_common_parse_filev", PHASE, "frontend"),
    ("_Z14gfc_parse_filev", PHASE, "frontend"),
    ("_Z23read_cgraph_and_symbolsjPPKc", PHASE, "frontend"),
];

/// rustc's, by their paths. Most answer a query, so they are called through a table and are never
/// inlined. A phase that a release has renamed counts for what is around it.
const RUSTC: &[(&str, &str)] = &[
    ("rustc_driver_impl::handle_options", "session"),
    ("rustc_session::session::build_session", "session"),
    ("rustc_driver_impl::print_crate_info", "session"),
    ("rustc_interface::passes::parse", "parse"),
    ("rustc_interface::passes::resolver_for_lowering_raw", "expand"),
    ("<rustc_resolve::Resolver>::resolve_crate", "resolve"),
    ("rustc_interface::passes::early_lint_checks", "lint"),
    ("rustc_lint::late::check_crate", "lint"),
    ("rustc_ast_lowering::lower_to_hir", "lower"),
    ("rustc_interface::passes::analysis", "analysis"),
    ("rustc_hir_analysis::check_crate", "type-check"),
    ("rustc_borrowck::mir_borrowck", "borrow-check"),
    ("rustc_mir_transform::mir_built", "mir-build"),
    ("rustc_mir_transform::optimized_mir", "mir-optimise"),
    ("rustc_monomorphize::partitioning::collect_and_partition_mono_items", "monomorphise"),
    ("rustc_metadata::rmeta::encoder::encode_metadata", "metadata"),
    ("rustc_codegen_llvm::base::compile_codegen_unit::module_codegen", "codegen"),
    ("rustc_codegen_llvm::back::write::llvm_optimize", "llvm-optimise"),
    ("rustc_codegen_llvm::back::write::write_output_file", "llvm-emit"),
    ("rustc_incremental::persist::fs::finalize_session_directory", "incremental"),
    ("rustc_codegen_llvm::back::lto::thin_lto", "thin-lto"),
    ("rustc_incremental::persist::load::setup_dep_graph", "incremental"),
    ("rustc_incremental::persist::save::save_dep_graph", "incremental"),
    ("rustc_codegen_ssa::back::link::link_binary", "link"),
];

/// The scopes of the time trace that divide a compile or a link into a few large parts.
const OUTER_SCOPES: &[&str] = &[
    "Frontend",
    "PerformPendingInstantiations",
    "Backend",
    "Optimizer",
    "CodeGenPasses",
    "Load input files",
    "Parse input files",
    "LTO",
    "markLive",
    "ICF",
    "Write output file",
];

/// Whether a recognised function is of no use unless its file has others.
pub fn is_helper(function: &actprof_attach::Named) -> bool {
    function.kind == TIME_TRACE && function.name == DELETE
}

pub fn is_outer_scope(name: &str) -> bool {
    OUTER_SCOPES.contains(&name)
}

/// The kind and name under which a survey keeps the function with this symbol. `path` demangles it,
/// which is slow.
pub fn recognise(
    symbol: &str,
    path: impl FnOnce() -> String,
) -> Option<(&'static str, &'static str)> {
    if symbol == "_ZdlPv" {
        return Some((TIME_TRACE, DELETE));
    }
    if symbol.starts_with("_Z") && !symbol.starts_with("_ZN") || symbol.starts_with("_ZN4") {
        return CXX
            .iter()
            .find(|known| symbol.starts_with(known.0))
            .map(|known| (known.1, known.2));
    }
    // Generic functions and closures are many and long, and are none of these.
    let is_plain =
        symbol.starts_with("_RNv") || symbol.starts_with("_ZN") && symbol.contains("17h");
    let has_last_name =
        |known: &(&str, &str)| known.0.rsplit(':').next().is_some_and(|last| symbol.contains(last));
    if !is_plain || !symbol.contains("rustc_") || !RUSTC.iter().any(has_last_name) {
        return None;
    }
    let path = path();
    RUSTC.iter().find(|known| known.0 == path).map(|known| (PHASE, known.1))
}
