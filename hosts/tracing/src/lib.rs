//! A `tracing` layer that turns spans into actions.
//!
//! It must never know a particular handler: it only dispatches to a stack.
//!
//! Each time a span is entered is one run of the `pass` of its name, which `target::name` selects
//! too. The unit is the span's `unit`, `function` or `func` field, or else that of the nearest span
//! around it. Spans can be observed and, by `fork`, repeated. They cannot be skipped.
//!
//! Scope: the thread that enters the span. Cost: that of a span in `tracing_subscriber`'s registry.
//! A span that no handler wants and that names no unit stays disabled, unless another layer wants it.
//!
//! ```
//! use actprof_core::{Handler, Stack, Totals};
//! use std::sync::Arc;
//! use tracing_subscriber::prelude::*;
//!
//! struct Count;
//! impl Handler for Count {}
//!
//! let totals = Arc::new(Totals::default());
//! let stack = Stack::builder().with(Count).sink(totals.clone()).build();
//! tracing_subscriber::registry().with(actprof_tracing::layer(&stack)?).init();
//!
//! tracing::info_span!("cse", function = "main").in_scope(|| {});
//! assert_eq!(totals.row("pass", "cse", "main").runs, 1);
//! # Ok::<(), actprof_core::Error>(())
//! ```
#![forbid(unsafe_code)]

mod callsites;
mod entered;
mod spans;

use actprof_core::{Abilities, Error, Stack};
use callsites::{Callsites, Wanted};
use spans::Spans;
use std::sync::Arc;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

/// The fields that [`layer`] takes a unit from.
pub const UNIT_FIELDS: &[&str] = &["unit", "function", "func"];

/// Makes a layer that turns spans into actions of `stack`. It refuses a stack that skips.
pub fn layer<S>(stack: &Stack) -> Result<impl Layer<S> + use<S>, Error>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    layer_with_unit_fields(stack, UNIT_FIELDS)
}

/// As [`layer`], with the unit taken from the first of `fields` that a span has.
pub fn layer_with_unit_fields<S>(
    stack: &Stack,
    fields: &'static [&'static str],
) -> Result<impl Layer<S> + use<S>, Error>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    stack.check("a tracing layer", Abilities { skip: false, repeat: cfg!(unix) })?;
    let callsites = Arc::new(Callsites::new(stack, fields));
    Ok(Spans(callsites.clone()).with_filter(Wanted(callsites)))
}
