//! What handlers see of a program's spans.
#![allow(clippy::unwrap_used)]

use actprof_core::{Action, Handler, Outcome, Stack, Totals};
use actprof_filter::{Only, Skip};
use std::sync::{Arc, Mutex};
use tracing::{Subscriber, field, info_span, span};
use tracing_subscriber::layer::Context;
use tracing_subscriber::{Layer, Registry, prelude::*, registry};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn add(&self, event: String) {
        self.0.lock().unwrap().push(event);
    }

    fn text(&self) -> String {
        self.0.lock().unwrap().join(" ")
    }
}

impl Handler for Log {
    fn begin(&self, action: &Action) {
        let _own = info_span!("in_handler").entered();
        self.add(format!("+{}@{}", action.site().name, action.unit().name));
    }

    fn end(&self, action: &Action, outcome: Outcome) {
        let sign = if outcome == Outcome::Done { '-' } else { '!' };
        self.add(format!("{sign}{}", action.site().name));
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_new_span(&self, span: &span::Attributes, _: &span::Id, _: Context<S>) {
        self.add(span.metadata().name().into());
    }
}

fn logging(selector: &str) -> (Stack, Log, Arc<Totals>) {
    let (log, totals) = (Log::default(), Arc::new(Totals::default()));
    let handler = Only::new(selector.parse().unwrap(), log.clone());
    (Stack::builder().with(handler).sink(totals.clone()).build(), log, totals)
}

/// One at a time, because `tracing` pools the interest of all live subscribers.
fn under(layer: impl Layer<Registry> + Send + Sync, program: impl FnOnce()) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    tracing::subscriber::with_default(registry().with(layer), program);
}

fn seen(selector: &str, program: impl FnOnce()) -> (String, Vec<String>) {
    let (stack, log, totals) = logging(selector);
    under(actprof_tracing::layer(&stack).unwrap(), program);
    (log.text(), totals.warnings())
}

#[test]
fn a_span_takes_the_nearest_unit_even_from_one_that_is_not_selected() {
    let (log, warnings) = seen("cse", || {
        let cse = || info_span!("cse").in_scope(|| {});
        cse();
        let _function = info_span!("compile", function = "main").entered();
        info_span!("group").in_scope(cse);
        info_span!("cse", unit = %"shown").in_scope(|| {});
        info_span!("cse", func = field::Empty).record("func", 7).in_scope(|| {});
    });
    assert_eq!(log, "+cse@ -cse +cse@main -cse +cse@shown -cse +cse@7 -cse");
    assert!(warnings.is_empty());
}

#[test]
fn the_unit_can_come_from_another_field() {
    let (stack, log, _) = logging("*");
    let layer = actprof_tracing::layer_with_unit_fields(&stack, &["def_id"]).unwrap();
    under(layer, || info_span!("borrowck", unit = "no", def_id = "yes").in_scope(|| {}));
    assert_eq!(log.text(), "+borrowck@yes -borrowck");
}

#[test]
fn selectors_see_targets_nesting_and_runs() {
    let program = || {
        let inner = info_span!(target: "opt", "inner");
        inner.in_scope(|| {});
        info_span!("outer").in_scope(|| inner.in_scope(|| inner.in_scope(|| {})));
    };
    assert_eq!(seen("opt::inner", program).0.matches('+').count(), 3);
    assert_eq!(seen("outer/inner", program).0, "+inner@ +inner@ -inner -inner");
    assert_eq!(seen("inner#2", program).0, "+inner@ -inner");
}

#[test]
fn spans_that_exit_out_of_order_still_nest_and_the_user_is_told() {
    let (log, warnings) = seen("*", || {
        let (first, second) = (info_span!("first").entered(), info_span!("second").entered());
        drop(first);
        drop(second);
    });
    assert_eq!(log, "+first@ +second@ -second -first +second@ -second");
    assert!(warnings[0].contains("second outlived"));
}

#[test]
fn a_panic_fails_the_open_actions() {
    let (log, _) = seen("*", || {
        let pass = || info_span!("pass").in_scope(|| panic!("on purpose"));
        assert!(std::panic::catch_unwind(pass).is_err());
    });
    assert_eq!(log, "+pass@ !pass");
}

#[test]
fn a_span_entered_on_another_thread_keeps_its_parents_unit() {
    let (log, _) = seen("pass", || {
        let span = info_span!("compile", unit = "main").in_scope(|| info_span!("pass"));
        std::thread::spawn(move || span.in_scope(|| {})).join().unwrap();
    });
    assert_eq!(log, "+pass@main -pass");
}

#[test]
fn unwanted_spans_are_disabled_unless_another_layer_wants_them() {
    seen("cse", || assert!(info_span!("dce").is_disabled() && !info_span!("cse").is_disabled()));
    let (empty, other) = (Stack::builder().build(), Log::default());
    let layer = || actprof_tracing::layer(&empty).unwrap();
    under(layer(), || assert!(info_span!("cse", unit = "main").is_disabled()));
    under(layer().and_then(other.clone()), || drop(info_span!("dce")));
    assert_eq!(other.text(), "dce");
}

#[test]
fn a_stack_that_skips_is_refused() {
    let stack = Stack::builder().with(Skip::new("cse".parse().unwrap())).build();
    let refusal = actprof_tracing::layer::<Registry>(&stack).err().unwrap();
    assert!(refusal.to_string().contains("cannot skip"));
}
