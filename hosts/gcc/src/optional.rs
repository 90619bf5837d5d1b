//! Which passes GCC can do without. GCC itself does not say, and lets any be disabled.

use actprof_core::Skippable;

/// Optimisations that leave a correct compile, whichever of them are skipped.
const OPTIONAL: [(&str, &str); 3] = [
    (
        "tree-",
        "backprop bswap ccp cdce cddce ch ch_vect copyprop cselim cunroll cunrolli dce dom dse \
         einline esra ethread evrp fnsplit forwprop fre ifcombine iftoswitch isolate-paths ivcanon \
         ivopts ldist lim linterchange local-pure-const lsplit lversion mergephi modref nrv pcom \
         phiopt phiprop pre reassoc recip sccopy sccp sink slp slsr split-paths sra store-merging \
         strlen switchconv tailr thread threadfull tracer uncprop unrolljam unswitch vrp widening_mul",
    ),
    ("ipa-", "cp devirt icf modref pure-const sra static-var"),
    (
        "rtl-",
        "bbro ce1 ce2 ce3 cmpelim combine cprop cprop_hardreg csa cse1 cse2 cse_local dse1 dse2 \
         ext_dce fold_mem_offsets fwprop1 fwprop2 gcse2 hoist late_combine loop2_invariant \
         loop2_unroll peephole2 postreload pre ree rnreg rtl_dce sched1 sched2 store_motion ud_dce web",
    ),
];

/// GCC crashes or writes no code without these, though they change no property of the IR.
const REQUIRED: &str = "rtl-dfinish rtl-dfinit rtl-dwarf2 rtl-final rtl-ira \
    rtl-pro_and_epilogue rtl-reginfo rtl-reload rtl-shorten rtl-vregs";

/// `family` is a pass's name without the number of its instance. A structural pass provides or destroys
/// a property of the IR. Skipping a pass that holds others skips those too.
pub fn skippable(family: &str, is_structural: bool, holds_others: bool) -> Skippable {
    // A few names have two words, of which the second is the one that options use.
    let is_in = |list: &str, name: &str| {
        list.split(' ').any(|known| name.rsplit(' ').next() == Some(known))
    };
    let is_optional = OPTIONAL
        .iter()
        .any(|(prefix, list)| family.strip_prefix(prefix).is_some_and(|name| is_in(list, name)));
    match (is_optional, is_structural) {
        (true, false) if !holds_others => Skippable::Yes,
        (false, true) => Skippable::No,
        _ if is_in(REQUIRED, family) => Skippable::No,
        _ => Skippable::ByName,
    }
}

#[test]
fn a_wildcard_skips_only_known_optimisations() {
    let plain = |name| skippable(name, false, false);
    assert_eq!(["tree-fre", "rtl-rtl pre"].map(plain), [Skippable::Yes; 2]);
    assert_eq!(["rtl-fre", "tree-of-a-plugin"].map(plain), [Skippable::ByName; 2]);
    assert_eq!([plain("rtl-ira"), skippable("tree-ssa", true, false)], [Skippable::No; 2]);
}
