//! The layer: what a span is, kept from its creation until it is entered.

use crate::callsites::Callsites;
use crate::entered::{self, Action};
use actprof_core::Bookkeeping;
use std::fmt::Debug;
use std::sync::Arc;
use tracing::Subscriber;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::{LookupSpan, SpanRef};

pub struct Spans(pub Arc<Callsites>);

/// The value of a span's unit field.
struct Unit(Arc<str>);

struct FindUnit {
    field: Field,
    value: Option<Unit>,
}

impl Visit for FindUnit {
    fn record_str(&mut self, field: &Field, value: &str) {
        if *field == self.field {
            self.value = Some(Unit(value.into()));
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if *field == self.field {
            self.value = Some(Unit(format!("{value:?}").into()));
        }
    }
}

impl Spans {
    fn keep_unit<'a, S: LookupSpan<'a>>(
        &self,
        span: Option<SpanRef<'a, S>>,
        record: impl FnOnce(&mut FindUnit),
    ) {
        let _bookkeeping = Bookkeeping::start();
        let Some(span) = span else { return };
        let Some(field) = self.0.unit_field(span.metadata()) else { return };
        let mut found = FindUnit { field, value: None };
        record(&mut found);
        if let Some(unit) = found.value {
            span.extensions_mut().replace(unit);
        }
    }

    fn action<'a, S: LookupSpan<'a>>(&self, span: SpanRef<'a, S>) -> Option<Action> {
        let hook = self.0.hook(span.metadata())?;
        let unit = span.scope().find_map(|span| Some(span.extensions().get::<Unit>()?.0.clone()));
        Some(Action { layer: self.key(), span: span.id(), hook, unit: unit.unwrap_or_default() })
    }

    /// Tells this layer's spans from those of another subscriber, whose ids may be the same.
    fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        self.keep_unit(context.span(id), |found| attributes.record(found));
    }

    fn on_record(&self, id: &Id, values: &Record, context: Context<S>) {
        self.keep_unit(context.span(id), |found| values.record(found));
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        // The spans of a handler's own code are not the compiler's work.
        if Bookkeeping::is_active() {
            return;
        }
        let _bookkeeping = Bookkeeping::start();
        if let Some(action) = context.span(id).and_then(|span| self.action(span)) {
            entered::begin(action);
        }
    }

    fn on_exit(&self, id: &Id, _: Context<S>) {
        let _bookkeeping = Bookkeeping::start();
        entered::end(self.key(), id, self.0.stack.sink());
    }
}
