//! What actprof calls Cranelift's passes.

use actprof_core::{Site, Skippable};
use cranelift_codegen::timing::Pass;

/// The passes that the driver dispatches itself.
pub const STAGES: [Pass; 5] = [
    Pass::compile,
    Pass::canonicalize_nans,
    Pass::unreachable_code,
    Pass::remove_constant_phis,
    Pass::egraph,
];

/// The passes that run inside the driver's stages, where only the profiler hook reaches.
pub const NESTED: [Pass; 10] = [
    Pass::verifier,
    Pass::flowgraph,
    Pass::domtree,
    Pass::loop_analysis,
    Pass::layout_renumber,
    Pass::vcode_lower,
    Pass::regalloc,
    Pass::regalloc_checker,
    Pass::vcode_emit,
    Pass::vcode_emit_finish,
];

/// A pass as the profiler hook sees it.
pub fn observed(pass: Pass) -> Site {
    let kind = match pass {
        Pass::compile | Pass::process_file => "pipeline",
        Pass::flowgraph | Pass::domtree | Pass::loop_analysis | Pass::layout_renumber => "analysis",
        _ => "pass",
    };
    Site::new(kind, format!("{pass:?}")).alias(pass.description()).skippable(Skippable::No)
}

/// The site of one of the [`STAGES`], which says whether the driver may skip it.
pub fn stage(pass: Pass) -> Site {
    observed(pass).skippable(match pass {
        Pass::egraph | Pass::remove_constant_phis => Skippable::Yes,
        // Leaving out this pass changes what the compiled program computes.
        Pass::canonicalize_nans => Skippable::ByName,
        // The passes after `unreachable_code` assume that every block is reachable.
        _ => Skippable::No,
    })
}

/// Lowering, register allocation and emission, which Cranelift offers only as one call.
pub fn backend() -> Site {
    Site::new("pipeline", "backend").skippable(Skippable::No)
}
