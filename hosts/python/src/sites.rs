//! The hooks of the actions that Python names.

use actprof_core::{Hook, Site, Skippable, Stack};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

static HOOKS: Mutex<BTreeMap<[&str; 2], &Hook>> = Mutex::new(BTreeMap::new());

/// The hook for a kind and name. `alias` is another spelling, or empty.
pub fn hook(stack: &Stack, kind: &str, name: &str, alias: &str) -> &'static Hook {
    let mut hooks = HOOKS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&hook) = hooks.get(&[kind, name]) {
        return hook;
    }
    // Whoever calls a Python function expects its result.
    let site = Site::new(kind, name).skippable(Skippable::No);
    let site = if alias.is_empty() { site } else { site.alias(alias) };
    let hook = &*Box::leak(Box::new(stack.hook(site)));
    hooks.insert([&hook.site().kind, &hook.site().name], hook);
    hook
}
