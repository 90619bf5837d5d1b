//! The order of events, and what happens when something goes wrong.
#![allow(clippy::unwrap_used)]

use actprof_core::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

type Events = Arc<Mutex<Vec<(ThreadId, String)>>>;

/// Logs `+label` and `-label`, with `!` for a failure and `'` for an extra attempt.
struct Logger(&'static str, Events);

impl Logger {
    fn log(&self, edge: &str, action: &Action) {
        let event = format!("{edge}{}{}", self.0, if action.is_extra() { "'" } else { "" });
        self.1.lock().unwrap().push((thread::current().id(), event));
    }
}

impl Handler for Logger {
    fn begin(&self, action: &Action) {
        self.log("+", action);
    }

    fn end(&self, action: &Action, outcome: Outcome) {
        self.log(if outcome == Outcome::Done { "-" } else { "!" }, action);
    }

    fn finish(&self, _: &dyn Sink) -> Result<(), Error> {
        Err(self.0.into())
    }
}

/// Skips the site `skipped`, and runs the site `repeated` three times.
struct Control;

impl Handler for Control {
    fn needs(&self) -> Abilities {
        Abilities { skip: true, repeat: true }
    }

    fn interest(&self, site: &Site) -> Interest {
        if site.name == "plain" { Interest::Never } else { Interest::Always }
    }

    fn allows(&self, action: &Action) -> bool {
        action.site().name != "skipped"
    }

    fn repeat(&self, _: &Action, attempt: &mut dyn FnMut() -> Outcome) {
        attempt();
        attempt();
    }
}

struct Fixture {
    stack: Stack,
    events: Events,
    totals: Arc<Totals>,
}

impl Fixture {
    fn new() -> Self {
        let (events, totals) = (Events::default(), Arc::new(Totals::default()));
        let builder = Stack::builder().with(Logger("a", events.clone())).with(Control);
        let stack = builder.with(Logger("b", events.clone())).sink(totals.clone()).build();
        Self { stack, events, totals }
    }

    fn hook(&self, name: &str) -> Hook {
        self.stack.hook(Site::pass(name))
    }

    fn log(&self) -> String {
        self.events
            .lock()
            .unwrap()
            .iter()
            .map(|(_, event)| event.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

#[test]
fn the_first_handler_is_outermost_for_closures_and_callbacks_alike() {
    let fixture = Fixture::new();
    let hook = Arc::new(fixture.hook("plain"));
    hook.run("f", || ());
    let Admission::Selected(mut open) = Open::admit(hook, "f", None) else {
        panic!("not selected")
    };
    open.begin(None);
    open.end(Outcome::Done);
    drop(open);
    assert_eq!(fixture.log(), "+a +b -b -a +a +b -b -a");
}

#[test]
fn a_skipped_action_opens_no_zone() {
    let fixture = Fixture::new();
    assert_eq!(fixture.hook("skipped").run("f", || 1), None);
    assert_eq!(
        (fixture.log().as_str(), fixture.totals.row("pass", "skipped", "f").skipped),
        ("", 1)
    );
}

#[test]
fn a_panic_closes_every_zone_as_failed() {
    let fixture = Fixture::new();
    let hook = fixture.hook("plain");
    assert!(
        catch_unwind(AssertUnwindSafe(|| hook.run("f", || hook.run("g", || panic!())))).is_err()
    );
    assert_eq!(fixture.log(), "+a +b +a +b !b !a !b !a");
}

#[test]
fn attempts_follow_the_original_run_and_a_failure_has_none() {
    for (result, log) in
        [(Ok(()), "+a +b -b -a +a' +b' -b' -a' +a' +b' -b' -a'"), (Err(()), "+a +b !b !a")]
    {
        let fixture = Fixture::new();
        assert_eq!(fixture.hook("repeated").run_on("f", &mut 0, |_| result), Some(result));
        assert_eq!(fixture.log(), log);
    }
}

#[test]
fn nested_runs_have_the_same_numbers_in_every_attempt_and_go_on_afterwards() {
    let fixture = Fixture::new();
    let (inner, mut runs) = (fixture.hook("plain"), vec![]);
    let mut run_inner = || runs.extend(inner.run("f", || Scope::current()?.run()).flatten());
    run_inner();
    fixture.hook("repeated").run_on("f", &mut (), |()| {
        run_inner();
        run_inner();
        Ok::<_, ()>(())
    });
    run_inner();
    assert_eq!(runs, [1, 2, 3, 2, 3, 2, 3, 4]);
}

#[test]
fn each_compilation_counts_its_own_runs_on_any_thread() {
    let hook = Fixture::new().hook("plain");
    let run_in = |scope: &Scope| {
        let run = || {
            let _entered = scope.enter();
            hook.run("f", || Scope::current()?.run()).flatten()
        };
        thread::scope(|threads| threads.spawn(run).join().unwrap())
    };
    let (first, second) = (Scope::compilation(), Scope::compilation());
    assert_eq!([&first, &second, &first].map(run_in), [Some(1), Some(1), Some(2)]);
}

#[test]
fn finish_reports_every_error_once() {
    let stack = Fixture::new().stack;
    assert_eq!(stack.finish().unwrap_err().to_string(), "b; a");
    assert!(stack.finish().is_ok());
}

#[test]
fn a_host_refuses_what_it_cannot_do() {
    let error = Fixture::new()
        .stack
        .check("this host", Abilities { skip: true, repeat: false })
        .unwrap_err();
    assert_eq!(error.to_string(), "this host cannot repeat actions: leave out --repeat");
}

#[derive(Clone, Debug)]
enum Program {
    Panic,
    Action(&'static str, Vec<Program>),
    Catch(Vec<Program>),
    Threads(Vec<Program>),
}

impl Program {
    fn run_all(programs: &[Self], fixture: Option<&Fixture>) -> usize {
        programs.iter().map(|program| program.run(fixture)).sum()
    }

    /// Returns how many bodies count towards the result, with a stack or without one.
    fn run(&self, fixture: Option<&Fixture>) -> usize {
        match self {
            Self::Panic => resume_unwind(Box::new(())),
            Self::Action(name, body) => {
                let body = |(): &mut ()| Ok::<_, ()>(1 + Self::run_all(body, fixture));
                let result = match fixture {
                    Some(fixture) => fixture.hook(name).run_on("f", &mut (), body),
                    None => (*name != "skipped").then(|| body(&mut ())),
                };
                result.map_or(0, Result::unwrap)
            }
            Self::Catch(body) => {
                catch_unwind(AssertUnwindSafe(|| Self::run_all(body, fixture))).unwrap_or(0)
            }
            Self::Threads(bodies) => thread::scope(|threads| {
                let mut workers = vec![];
                for body in bodies {
                    let scope = Scope::current();
                    workers.push(threads.spawn(move || {
                        let _entered = scope.as_ref().map(Scope::enter);
                        body.run(fixture)
                    }));
                }
                workers.into_iter().map(|worker| worker.join().unwrap_or(0)).sum()
            }),
        }
    }
}

fn programs() -> impl Strategy<Value = Program> {
    let name = || prop::sample::select(&["plain", "skipped", "repeated"][..]);
    let leaf = prop_oneof![1 => Just(Program::Panic), 5 => name().prop_map(|name| Program::Action(name, vec![]))];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        let body = || prop::collection::vec(inner.clone(), 0..4);
        prop_oneof![
            3 => (name(), body()).prop_map(|(name, body)| Program::Action(name, body)),
            1 => body().prop_map(Program::Catch),
            1 => body().prop_map(Program::Threads),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_mix_leaves_zones_balanced_and_the_result_unchanged(program in programs()) {
        let (fixture, program) = (Fixture::new(), Program::Catch(vec![program]));
        prop_assert_eq!(program.run(Some(&fixture)), program.run(None));
        prop_assert!(Scope::current().is_none() && !Bookkeeping::is_active());

        let mut open = HashMap::<_, Vec<String>>::new();
        for (thread, event) in fixture.events.lock().unwrap().iter() {
            let (open, (edge, label)) = (open.entry(*thread).or_default(), event.split_at(1));
            if edge == "+" {
                open.push(label.into());
            } else {
                prop_assert_eq!(open.pop(), Some(label.to_owned()));
            }
        }
        prop_assert!(open.values().all(Vec::is_empty));
    }
}
