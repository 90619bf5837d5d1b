//! Deciding once for each callsite whether its spans matter.

use actprof_core::{Bookkeeping, Hook, Site, Skippable, Stack};
use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};
use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Metadata, subscriber::Interest};
use tracing_subscriber::layer::{Context, Filter};

pub struct Callsites {
    pub stack: Stack,
    unit_fields: &'static [&'static str],
    hooks: RwLock<HashMap<Identifier, Option<Arc<Hook>>>>,
}

impl Callsites {
    pub fn new(stack: &Stack, unit_fields: &'static [&'static str]) -> Self {
        Self { stack: stack.clone(), unit_fields, hooks: RwLock::default() }
    }

    /// The hook of a span's callsite, if any handler wants it.
    pub fn hook(&self, span: &Metadata) -> Option<Arc<Hook>> {
        let (hooks, key) = (&self.hooks, span.callsite());
        if let Some(known) = hooks.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return known.clone();
        }
        let site = Site::pass(span.name()).alias(format!("{}::{}", span.target(), span.name()));
        // The hook is made outside the lock, since a handler may use `tracing` itself.
        let hook = self.stack.hook(site.skippable(Skippable::No));
        let hook = hook.is_watched().then(|| Arc::new(hook));
        hooks.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(hook).clone()
    }

    pub fn unit_field(&self, span: &Metadata) -> Option<Field> {
        self.unit_fields.iter().find_map(|name| span.fields().field(name))
    }

    fn wants(&self, metadata: &Metadata) -> bool {
        let _bookkeeping = Bookkeeping::start();
        metadata.is_span()
            && !self.stack.is_empty()
            && (self.hook(metadata).is_some() || self.unit_field(metadata).is_some())
    }
}

/// Filters for this layer alone, so that a program's logging stays as it was.
pub struct Wanted(pub Arc<Callsites>);

impl<S> Filter<S> for Wanted {
    fn enabled(&self, metadata: &Metadata, _: &Context<S>) -> bool {
        self.0.wants(metadata)
    }

    fn callsite_enabled(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.0.wants(metadata) { Interest::always() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.stack.is_empty().then_some(LevelFilter::OFF)
    }
}
