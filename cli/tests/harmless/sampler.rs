//! The sampler uses none of the program's stack, and sends none of its signals to the program.

use crate::*;

fn sampled(scenario: &str) -> Report {
    let report = unchanged(
        &Scratch::new(),
        &["--flamegraph=fn:sampled", "--frequency=2000"],
        &awkward(scenario),
    );
    assert!(report.is_complete(), "{:?}", report.warnings());
    report
}

#[test]
fn samples_are_taken_on_stacks_with_no_room_for_a_signal() {
    for scenario in ["work_on_full_stack", "work_on_small_fiber", "work_in_handler"] {
        assert!(sampled(scenario).metric("sampled", "samples").unwrap() > 0, "{scenario}");
    }
}

#[test]
fn a_program_that_takes_the_signal_gets_only_its_own_and_is_still_sampled() {
    for scenario in ["take_signals", "reset_signals"] {
        let report = sampled(scenario);
        assert!(report.metric("sampled", "samples").unwrap() > 0, "{scenario}");
        assert!(!is_partial(&report, "sampled", "samples"), "{scenario}");
    }
}

#[test]
fn a_program_that_shuts_the_signal_out_gets_a_partial_row() {
    for scenario in ["block_signals", "ignore_by_system_call"] {
        let report = sampled(scenario);
        report.expect_warning("kept the sampler's signal from it");
        assert!(is_partial(&report, "sampled", "samples"), "{scenario}");
    }
}
