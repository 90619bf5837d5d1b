//! Samples land on the right action, with the right frames.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod common;

use actprof_core::{Abilities, Action, Admission, Handler, Hook, Open, Outcome, Site};
use actprof_pprof::{MAX_FREQUENCY, SAMPLES, Sampler};
use common::{Rig, alpha, beta, count, deny_perf_events, expect_share, spin};
use std::hint::black_box;

#[test]
fn a_stack_is_the_actions_the_unit_and_the_frames_of_the_innermost_body() {
    let rig = Rig::new(999);
    let (pass, pattern) = (rig.pass("cse"), rig.stack.hook(Site::new("pattern", "Fold")));
    rig.until(100, || {
        pass.run("f3", || {
            alpha(17_000);
            pattern.run("f3", || beta(7000));
        });
    });
    let profile = rig.profile();
    let folded = profile.folded();
    expect_share(&folded, &["[pass] cse;[unit] f3;sampling::", "common::alpha "], 17.0 / 24.0);
    expect_share(
        &folded,
        &["[pass] cse;[pattern] Fold;[unit] f3;sampling::", "::beta "],
        7.0 / 24.0,
    );
    assert!(!folded.contains("actprof_") && !folded.contains("test::"), "{folded}");
    assert_eq!((profile.truncated(), profile.samples()), (0, rig.recorded()));
    // The actions, the unit, the closure unless it was inlined, and the function.
    let mut nested = folded.lines().filter(|line| line.contains("::beta "));
    assert!(nested.all(|line| line.split(';').count() <= 5), "{folded}");
    let of_pattern = rig.totals.row("pattern", "Fold", "f3").metrics[SAMPLES];
    assert_eq!(of_pattern as u64, count(&folded, &["[pattern]"]));
}

#[inline(never)]
fn before_pass(hook: &Hook) -> Option<Open<'static, &Hook>> {
    let Admission::Selected(mut open) = Open::admit(hook, "f", None) else { return None };
    open.begin(None);
    Some(open)
}

#[inline(never)]
fn pass_manager(hook: &Hook) {
    let mut open = before_pass(hook);
    alpha(17_000);
    spin(7000);
    open.iter_mut().for_each(|open| open.end(Outcome::Done));
}

#[test]
fn without_a_hint_a_stack_starts_at_the_function_that_opened_the_action() {
    let rig = Rig::new(999);
    let hook = rig.pass("gvn");
    rig.until(100, || pass_manager(&hook));
    let folded = rig.profile().folded();
    let root = "[pass] gvn;[unit] f;sampling::pass_manager";
    assert_eq!(count(&folded, &[root]), rig.recorded(), "{folded}");
    expect_share(&folded, &["pass_manager;sampling::common::alpha "], 17.0 / 24.0);
    expect_share(&folded, &["pass_manager "], 7.0 / 24.0);
}

#[test]
fn unselected_work_is_never_under_an_action_on_this_thread_or_another() {
    let rig = Rig::new(MAX_FREQUENCY);
    let hook = rig.pass("a");
    std::thread::scope(|scope| {
        let other = scope.spawn(|| {
            hook.run("other", || alpha(1));
            beta(200_000);
        });
        rig.until(300, || {
            hook.run("f", || alpha(50));
            beta(50);
        });
        while !other.is_finished() {
            hook.run("f", || alpha(1000));
        }
    });
    let folded = rig.profile().folded();
    expect_share(&folded, &["alpha"], 1.0);
    assert!(!folded.contains("beta"), "{folded}");
}

#[test]
fn the_samples_of_interleaved_short_actions_never_cross() {
    let rig = Rig::new(MAX_FREQUENCY);
    let (a, b) = (rig.pass("a"), rig.pass("b"));
    rig.until(300, || {
        for _ in 0..100 {
            a.run("f", || alpha(15));
            b.run("f", || beta(45));
        }
    });
    let folded = rig.profile().folded();
    let of = |parts| count(&folded, parts);
    expect_share(&folded, &["[pass] a", "alpha"], 0.25);
    expect_share(&folded, &["[pass] b", "beta"], 0.75);
    assert_eq!(of(&["[pass] a", "beta"]) + of(&["[pass] b", "alpha"]), 0);
}

#[test]
fn with_perf_events_denied_a_timer_takes_the_samples_and_the_summary_says_so() {
    let denied = std::thread::spawn(|| {
        deny_perf_events();
        let rig = Rig::new(MAX_FREQUENCY);
        rig.until(20, || _ = rig.pass("a").run("f", || alpha(20_000)));
        rig.profile()
    });
    let profile = denied.join().unwrap();
    assert!(profile.summary().contains("perf events are denied"), "{}", profile.summary());
    assert!(profile.rate().is_some() && profile.truncated() == 0);
}

#[test]
#[ignore = "needs perf events"]
fn short_actions_after_the_clock_has_stopped_get_samples() {
    let rig = Rig::new(MAX_FREQUENCY);
    let hook = rig.pass("a");
    rig.until(20, || {
        hook.run("f", || alpha(100));
        beta(3000);
    });
    assert!(!rig.profile().folded().contains("beta"));
}

struct Repeat;

impl Handler for Repeat {
    fn needs(&self) -> Abilities {
        Abilities { repeat: true, skip: false }
    }

    fn repeat(&self, action: &Action, attempt: &mut dyn FnMut() -> Outcome) {
        if action.site().name == "inner" {
            (0..10).for_each(|_| _ = attempt());
        }
    }
}

struct SlowToClone;

impl Clone for SlowToClone {
    fn clone(&self) -> Self {
        beta(1000);
        Self
    }
}

#[test]
fn cloning_for_repeats_is_in_no_stack_not_even_an_enclosing_action_s() {
    let rig = Rig::under(Repeat, 2000);
    let (outer, inner) = (rig.pass("outer"), rig.pass("inner"));
    let pass = |_: &mut SlowToClone| {
        alpha(1000);
        Ok::<_, ()>(())
    };
    rig.until(100, || _ = outer.run("f", || inner.run_on("f", &mut SlowToClone, pass)));
    let folded = rig.profile().folded();
    expect_share(&folded, &["[pass] inner", "alpha"], 1.0);
    assert!(!folded.contains("beta") && !folded.contains("Repeat"), "{folded}");
}

#[inline(never)]
fn recurse(depth: u32) {
    if depth == 0 {
        alpha(5000)
    } else {
        recurse(depth - 1)
    }
    black_box(depth);
}

#[test]
fn a_stack_past_the_depth_limit_keeps_its_inner_frames_and_is_marked() {
    let rig = Rig::new(200);
    rig.until(5, || _ = rig.pass("a").run("f", || recurse(3000)));
    let profile = rig.profile();
    assert!(count(&profile.folded(), &["[unit] f;[truncated];sampling::recurse", "alpha"]) > 0);
    assert!(profile.summary().contains("truncated"));
}

#[test]
fn a_rate_out_of_range_is_refused() {
    for frequency in [0, MAX_FREQUENCY + 1] {
        let error = Sampler::new(frequency).err().unwrap().to_string();
        assert!(error.contains("choose 1 to 5000"), "{error}");
    }
}

#[test]
fn a_second_sampler_on_a_busy_thread_warns_and_records_nothing() {
    let (outer, inner) = (Rig::new(999), Rig::new(999));
    outer.until(10, || _ = outer.pass("a").run("f", || inner.pass("b").run("f", || alpha(3000))));
    assert!(inner.totals.row("pass", "b", "f").metrics.is_empty());
    assert!(inner.totals.warnings()[0].contains("another sampler"));
    inner.until(10, || _ = inner.pass("b").run("f", || beta(3000)));
    assert_eq!(count(&outer.profile().folded(), &["beta"]), 0);
}
