//! The way into a Python interpreter, for the loader and for the `actprof` package. It is no part of
//! the public ABI.

use super::contain;
use crate::blocks::{self, Flags, NeedsLauncher};
use crate::{session, whole};
use actprof_core::Bookkeeping;
use actprof_native::{FUNCTION, PHASE};
use actprof_python::Runtime;
use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use std::sync::{Mutex, PoisonError};

static RUNTIME: Runtime = Runtime {
    stack: crate::stack,
    is_on: || session::is_recording() || blocks::any(),
    is_asked_for: whole::is_asked_for,
    serve: |request| {
        let failure = |error: anyhow::Error| json!({"error": format!("{error:#}"), "needs_launcher": error.is::<NeedsLauncher>()});
        serve(request).unwrap_or_else(failure).to_string()
    },
    leave: || session::leave_quickly(),
};

/// The caller holds the lock of a running interpreter.
#[unsafe(no_mangle)]
unsafe extern "C" fn actprof_python_start() {
    contain((), || {
        let _bookkeeping = Bookkeeping::start();
        // SAFETY: as required above.
        let is_installed = unsafe { actprof_python::install(&RUNTIME) };
        if !is_installed && whole::is_asked_for(actprof_python::FUNCTION) {
            let loss = "py: functions are not seen in this Python; use CPython 3.9 or later";
            crate::stack().sink().note(crate::notes::LOSS, loss);
        }
    });
}

/// A block takes three requests. Between `begin` and `attach`, Python sets its variables.
fn serve(request: &str) -> Result<Value> {
    let request: Value = serde_json::from_str(request).context("the flags are not valid text")?;
    let number = |key: &str| request[key].as_u64().map(|number| number as usize);
    if let Some(id) = number("attach") {
        attach(number("modules").unwrap_or(0));
        blocks::begin_whole(id);
        return Ok(json!({}));
    }
    if let Some(id) = number("end") {
        return blocks::end(id).map(|()| json!({}));
    }
    let words = serde_json::from_value(request["begin"].clone())?;
    let flags = Flags::parse(words, request["folder"].as_str().unwrap_or_default())?;
    let folder = std::path::absolute(flags.options.dir())?;
    let (id, variables) = blocks::begin(&flags)?;
    let variables =
        variables.iter().map(|(name, value)| ((*name).into(), value.to_string_lossy().into()));
    Ok(json!({
        "id": id,
        "folder": folder.to_string_lossy(),
        "variables": Map::from_iter(variables),
        "budgets": flags.budgets,
        "is_strict": flags.is_strict,
        "changes_output": flags.options.settings().flags.iter().any(|flag| flag.changes_output),
    }))
}

/// Has the loader hand over every loaded file, since the block may want phases or functions in them
/// that nothing wanted before. That is slow, so it is not done twice for the same selectors and
/// number of imported `modules`.
fn attach(modules: usize) {
    static DONE: Mutex<(usize, Vec<Vec<String>>)> = Mutex::new((0, vec![]));
    let selectors = [PHASE, FUNCTION].into_iter().flat_map(blocks::selectors_for).collect();
    let mut done = DONE.lock().unwrap_or_else(PoisonError::into_inner);
    if done.0 != modules {
        *done = (modules, vec![]);
    }
    if !done.1.contains(&selectors) {
        done.1.push(selectors);
        let _pause = crate::stack().pause();
        crate::sys::look_again();
    }
}
