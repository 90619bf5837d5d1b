//! What a plugin adds to one process's stack.

use actprof_core::select::{Only, Selection};
use actprof_core::{Handler, Metric, Sink};
use anyhow::Result;

/// Takes the handlers of one plugin, outermost first. If the plugin fails, none of them is used.
pub struct Handlers<'a> {
    selectors: &'a [&'a str],
    sink: &'a dyn Sink,
    added: Vec<Box<dyn Handler>>,
    declared: Vec<Metric<'static>>,
}

impl<'a> Handlers<'a> {
    /// Starts an empty list for a plugin with these selectors.
    pub fn new(selectors: &'a [&'a str], sink: &'a dyn Sink) -> Self {
        Self { selectors, sink, added: vec![], declared: vec![] }
    }

    /// Adds a handler that sees only the actions that the flag selects.
    pub fn add(&mut self, handler: impl Handler + 'static) -> Result<()> {
        self.add_unrestricted(Only::new(self.selection()?, handler));
        Ok(())
    }

    /// Adds a handler that chooses its actions by itself.
    pub fn add_unrestricted(&mut self, handler: impl Handler + 'static) {
        self.added.push(Box::new(handler));
    }

    /// Declares a metric that the [`Flag`](crate::Flag) could not list.
    pub fn declare(&mut self, metric: Metric<'static>) {
        self.declared.push(metric);
    }

    /// What the flag selects.
    pub fn selection(&self) -> Result<Selection> {
        Ok(Selection::parse(self.selectors.iter().copied())?)
    }

    /// Tells the user of a doubt about the results: the cause, then the fix.
    pub fn warn(&self, message: &str) {
        self.sink.warn(message);
    }

    /// As [`Self::warn`], where results are missing. The report is then not complete.
    pub fn lose(&self, message: &str) {
        self.sink.note("loss", message);
    }

    /// Records a fact that bears on comparing numbers, in the report's `environment`.
    pub fn describe(&self, key: &str, value: &str) {
        self.sink.note("environment", &format!("{key}={value}"));
    }

    /// The metrics that were declared so far.
    pub fn declared(&self) -> &[Metric<'static>] {
        &self.declared
    }

    /// The handlers and the declarations.
    pub fn into_parts(self) -> (Vec<Box<dyn Handler>>, Vec<Metric<'static>>) {
        (self.added, self.declared)
    }
}
