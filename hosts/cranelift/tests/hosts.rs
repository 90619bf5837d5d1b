//! The driver and the bridge on real compiles.
#![allow(clippy::unwrap_used)]

use actprof_core::{Abilities, Action, Handler, Outcome, Stack, StackBuilder, Totals};
use actprof_cranelift::codegen::ir::Function;
use actprof_cranelift::codegen::isa::{self, OwnedTargetIsa};
use actprof_cranelift::codegen::settings::{self, Configurable};
use actprof_cranelift::codegen::{Context, timing};
use actprof_cranelift::{Bridge, Driver, with_unit, workload};
use actprof_filter::{Only, Skip};
use std::sync::Arc;

struct Count;

impl Handler for Count {}

struct Twice;

impl Handler for Twice {
    fn needs(&self) -> Abilities {
        Abilities { skip: false, repeat: true }
    }

    fn repeat(&self, _: &Action, attempt: &mut dyn FnMut() -> Outcome) {
        assert_eq!(attempt(), Outcome::Done);
    }
}

/// The target with these settings, and with the verifier on as it is by default.
fn isa(settings: &[(&str, &str)]) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    settings.iter().for_each(|(name, value)| flags.set(name, value).unwrap());
    let builder = isa::lookup_by_name(std::env::consts::ARCH).unwrap();
    builder.finish(settings::Flags::new(flags)).unwrap()
}

fn function(index: u32) -> Function {
    workload::function(&*isa(&[]), 1, index)
}

fn stock(function: Function, isa: &OwnedTargetIsa) -> Vec<u8> {
    let mut context = Context::for_function(function);
    context.compile(&**isa, &mut Default::default()).unwrap().code_buffer().into()
}

fn driven(stack: &Stack, function: Function, isa: &OwnedTargetIsa) -> Vec<u8> {
    Driver::new(stack).compile(function, &**isa).unwrap().code_buffer().into()
}

fn with_totals(builder: StackBuilder) -> (Stack, Arc<Totals>) {
    let totals = Arc::new(Totals::default());
    (builder.sink(totals.clone()).build(), totals)
}

#[test]
fn with_no_handler_the_code_is_that_of_context_compile() {
    let stack = Stack::builder().build();
    for settings in [&[][..], &[("opt_level", "none")], &[("enable_nan_canonicalization", "true")]]
    {
        let isa = isa(settings);
        for index in 0..4 {
            assert_eq!(driven(&stack, function(index), &isa), stock(function(index), &isa));
        }
    }
}

#[test]
fn skipping_egraph_gives_the_code_of_no_optimisation() {
    let stack = Stack::builder().with(Skip::new("egraph".parse().unwrap())).build();
    let skipped = driven(&stack, function(0), &isa(&[]));
    assert_eq!(skipped, stock(function(0), &isa(&[("opt_level", "none")])));
    assert_ne!(skipped, stock(function(0), &isa(&[])));
}

#[test]
fn each_pass_is_one_run_on_its_function_even_where_a_bridge_is_installed() {
    let (stack, totals) = with_totals(Stack::builder().with(Count));
    let _installed = Bridge::new(&stack).unwrap().install();
    driven(&stack, function(0), &isa(&[]));
    for pass in ["unreachable_code", "remove_constant_phis", "egraph", "regalloc", "vcode_emit"] {
        assert_eq!(totals.row("pass", pass, "f0").runs, 1, "{pass}");
    }
    let sites = Driver::sites();
    for [kind, name, unit] in totals.rows().keys() {
        assert!(sites.iter().any(|site| site.kind == *kind && site.name == *name), "{name}");
        assert_eq!(unit, "f0");
    }
}

#[test]
fn the_hooks_passes_nest_in_the_drivers_stages() {
    let nested = "pipeline:compile/pipeline:backend/*".parse().unwrap();
    let (stack, totals) = with_totals(Stack::builder().with(Only::new(nested, Count)));
    driven(&stack, function(0), &isa(&[]));
    let names: Vec<_> = totals.rows().into_keys().map(|[_, name, _]| name).collect();
    assert_eq!(names, ["regalloc", "vcode_emit", "vcode_emit_finish", "vcode_lower"]);
}

#[test]
fn repeating_every_stage_changes_neither_the_code_nor_the_runs() {
    let isa = isa(&[("enable_nan_canonicalization", "true")]);
    let (once, plain) = with_totals(Stack::builder().with(Count));
    let (twice, repeated) = with_totals(Stack::builder().with(Twice));
    assert_eq!(driven(&twice, function(0), &isa), driven(&once, function(0), &isa));
    for (key, row) in plain.rows() {
        assert_eq!(repeated.rows()[&key].runs, row.runs, "{key:?}");
    }
    // The pass is repeated once by itself, and once more as part of the whole compile.
    assert_eq!(repeated.row("pass", "egraph", "f0").repeats, 2);
}

#[test]
fn the_bridge_sees_each_thread_that_it_is_installed_on() {
    let (stack, totals) = with_totals(Stack::builder().with(Count));
    let bridge = Bridge::new(&stack).unwrap();
    std::thread::scope(|threads| {
        for unit in ["one", "other"] {
            threads.spawn(|| {
                bridge.install_for_thread();
                with_unit(unit, || stock(function(0), &isa(&[])));
                stock(function(0), &isa(&[]));
            });
        }
        threads.spawn(|| stock(function(0), &isa(&[])));
    });
    let runs = ["one", "other", ""].map(|unit| totals.row("pass", "regalloc", unit).runs);
    assert_eq!(runs, [1, 1, 2]);
}

#[test]
fn cranelifts_own_timer_works_under_the_bridge_and_after_it() {
    let (stack, totals) = with_totals(Stack::builder().with(Count));
    let installed = Bridge::new(&stack).unwrap().install();
    let is_timed = || {
        stock(function(0), &isa(&[]));
        timing::take_current().to_string().contains("Register allocation")
    };
    assert!(is_timed());
    drop(installed);
    assert!(is_timed());
    assert_eq!(totals.row("pass", "regalloc", "").runs, 1);
}

#[test]
fn the_bridge_refuses_a_stack_that_skips() {
    let stack = Stack::builder().with(Skip::new("egraph".parse().unwrap())).build();
    assert!(Bridge::new(&stack).err().unwrap().to_string().contains("cannot skip"));
}

#[test]
fn the_workload_follows_its_seed_and_is_valid_and_varied() {
    let isa = isa(&[]);
    let text = |seed, index| workload::function(&*isa, seed, index).to_string();
    assert_eq!(text(1, 0), text(1, 0));
    assert_ne!(text(1, 0), text(2, 0));
    let functions: Vec<_> = (0..20).map(function).collect();
    for function in &functions {
        actprof_cranelift::codegen::verify_function(function, &*isa).unwrap();
    }
    let sizes = functions.iter().map(|function| function.dfg.num_insts());
    assert!(sizes.clone().max().unwrap() > 4 * sizes.min().unwrap());
    let all: String = functions.iter().map(Function::to_string).collect();
    for opcode in ["br_table", "brif", "call", "fdiv", "load", "store"] {
        assert!(all.contains(opcode), "{opcode}");
    }
}
