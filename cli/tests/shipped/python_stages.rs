//! The stages of Triton, JAX and Numba. `ci/test-more-compilers` installs and runs these.

use crate::support::*;
use serde_json::Value;
use std::collections::BTreeMap;

fn job(arguments: &[&str]) -> Vec<String> {
    let script = repository("cli/tests/fixtures/python/compilers.py").display().to_string();
    let python = installed("more-compilers/bin/python");
    let start = ["env", "TRITON_ALWAYS_COMPILE=1", "TRITON_CACHE_DIR=triton", &python, &script];
    start.iter().chain(arguments).map(|&word| word.into()).collect()
}

/// The runs of the selected actions in each input.
fn runs_by_input(scratch: &Scratch, selector: &str) -> BTreeMap<String, u64> {
    let ran = scratch.actprof(&["report", "--by=input", "--format=json", "--select", selector]);
    let listing: Value = serde_json::from_str(&ran.expect(0).stdout).unwrap();
    let runs = |row: &Value| (row["name"].as_str().unwrap().into(), row["runs"].as_u64().unwrap());
    listing["rows"].as_array().unwrap().iter().map(runs).collect()
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn each_configuration_is_an_input_with_the_stages_that_tritons_listener_hears() {
    let scratch = Scratch::new();
    let heard = scratch.run(&["--strict"], &job(&["tune", "16"])).expect(0).stdout;
    let heard: BTreeMap<String, BTreeMap<String, u64>> = serde_json::from_str(&heard).unwrap();
    let once_each = BTreeMap::from_iter(heard.keys().map(|name| (name.clone(), 1)));
    for stage in heard.values().next().unwrap().keys() {
        assert_eq!(runs_by_input(&scratch, &format!("phase:{stage}@mm")), once_each, "{stage}");
    }
    assert!(runs_by_input(&scratch, "process:ptxas*").keys().eq(heard.keys()));
    assert_eq!(runs_by_input(&scratch, "nvptx-isel"), once_each);
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn the_stages_of_jax_and_numba_go_to_inputs_that_are_named_by_their_types() {
    let of_jax = ["layer(f32[16,16])", "layer(f32[16,16]) #2", "layer(f32[8,8])"];
    let of_numba = ["numba.<locals>.<lambda>(float64)", "numba.<locals>.<lambda>(int64)"];
    for (script, inputs, stages) in [
        ("jit", &of_jax[..], ["jax-trace", "jax-lower", "jax-compile"]),
        ("numba", &of_numba, ["numba-compile", "numba-type-inference", "numba-lower"]),
    ] {
        let scratch = Scratch::new();
        scratch.run(&["--strict"], &job(&[script])).expect(0);
        let once_each = BTreeMap::from_iter(inputs.iter().map(|&name| (name.into(), 1)));
        for stage in stages {
            assert_eq!(runs_by_input(&scratch, &format!("phase:{stage}")), once_each, "{stage}");
        }
    }
}

#[test]
#[ignore = "needs ci/test-more-compilers"]
fn a_block_around_a_second_compile_has_the_passes_of_one() {
    for compiler in ["triton", "jax"] {
        let (scratch, command) = (Scratch::new(), job(&["block", compiler]));
        Ran::of(with_package(scratch.command(&command[0]).args(&command[1..]))).expect(0);
        let (block, alone) =
            (scratch.report_in("block"), scratch.profile(&[], &job(&["once", compiler])));
        assert!(block.is_complete() && block.warnings().is_empty(), "{:?}", block.warnings());
        for pass in ["canonicalize", "instcombine", "sroa"] {
            assert!(block.count(pass, "runs") > 0, "{compiler} {pass}");
            assert_eq!(block.count(pass, "runs"), alone.count(pass, "runs"), "{compiler} {pass}");
        }
    }
}
