//! What an HLO pass is called, and whether it can be skipped.

use actprof_attach::{SiteCache, SiteKey};
use actprof_core::{Hook, Site, Skippable, Stack};

/// XLA does not say which passes a backend needs, and many lower an operation that nothing later
/// handles. These only optimise.
const OPTIONAL: &str = "algsimp constant_folding cse reshape-mover simplify-conditional \
    simplify-sorts simplify-while-loops transpose-folding while-loop-constant-sinking \
    while-loop-invariant-code-motion";

static SITES: SiteCache = SiteCache::new();

/// `--xla_disable_hlo_passes` reaches pipelines and their members, and `--skip` reaches the same.
pub fn hook(
    stack: &Stack,
    name: &[u8],
    is_pipeline: bool,
    is_member: bool,
) -> Option<&'static Hook> {
    let variant = u8::from(is_pipeline) << 1 | u8::from(is_member);
    SITES.hook(stack, SiteKey { variant, name, detail: &[] }, || {
        let name = String::from_utf8_lossy(name);
        let (kind, skippable) = match (is_pipeline, is_member) {
            (true, _) => ("pipeline", Skippable::ByName),
            (_, false) => ("pass", Skippable::No),
            _ if OPTIONAL.split(' ').any(|optional| optional == name) => ("pass", Skippable::Yes),
            _ => ("pass", Skippable::ByName),
        };
        // MLIR and LLVM run in the same compile, and also have passes named cse and dce.
        Site::new(kind, &*name).alias(format!("hlo-{name}")).skippable(skippable)
    })
}
