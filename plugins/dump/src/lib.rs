//! Saves the IR before and after an action, with a script that reruns that action.
//!
//! It emits a folder for each of the compiler's own runs, with `before.EXT`, `rerun` and
//! `after.EXT`. The first two are written before the action starts, so they outlast a crash or a
//! hang. Cost: printing the IR twice, in a pause. Put it outside the handlers that measure.
#![forbid(unsafe_code)]

#[cfg(feature = "plugin")]
pub mod plugin;
mod store;

pub use store::Store;

use actprof_core::{
    Action, Handler, Interest, Ir, Moment, Outcome, PerAction, Scope, Site, Wishes,
};
use std::io;
use std::path::PathBuf;

/// The longest part of a folder's name that an action's name or unit gets.
const NAME_CHARACTERS: usize = 60;

/// Saves the IR before and after each action, with a script that runs the action again.
pub struct Dump {
    store: Store,
    folders: PerAction<Option<PathBuf>>,
}

/// The name of a run's folder, such as `cse-f3-2` for `cse@f3#2`.
fn folder_name(action: &Action) -> String {
    let plain = |text: &str| -> String {
        let is_plain =
            |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        let kept = text.trim_start_matches(['-', '.']).chars().take(NAME_CHARACTERS);
        kept.map(|character| if is_plain(character) { character } else { '_' }).collect()
    };
    let run = action.scope().and_then(Scope::run).unwrap_or_default();
    format!("{}-{}-{run}", plain(&action.site().name), plain(&action.unit().name))
}

fn script(extension: &str, commands: &str) -> String {
    format!(
        "#!/bin/sh\n# Runs one action on the IR beside this script, and prints the result.\n\
         # Set OPT to use another tool. Arguments are passed on to it.\n\
         input=$(dirname -- \"$0\")/before.{extension}\n{commands}"
    )
}

impl Dump {
    /// Saves to `store`.
    pub fn new(store: Store) -> Self {
        Self { store, folders: PerAction::default() }
    }

    fn save_input(&self, action: &Action, ir: &dyn Ir) -> Option<io::Result<PathBuf>> {
        let text = ir.text(Moment::Before)?;
        let rerun = ir.rerun().map(|commands| script(text.extension, &commands));
        let save = || {
            // Room for the result is taken now, so that no folder is left without one.
            self.store.reserve(2 * text.bytes.len())?;
            let folder = self.store.create(&folder_name(action))?;
            store::write(
                &folder.join("before").with_extension(text.extension),
                &text.bytes,
                false,
            )?;
            if let Some(rerun) = &rerun {
                store::write(&folder.join("rerun"), rerun.as_bytes(), true)?;
            }
            Ok(folder)
        };
        Some(save())
    }
}

fn kept<T>(action: &Action, saved: Option<io::Result<T>>) -> Option<T> {
    let reason = match saved {
        Some(Ok(value)) => return Some(value),
        Some(Err(error)) => format!("some IR was not saved: {error}"),
        None => format!(
            "the compiler shows no IR for some actions of the kind {}, so it was not saved; \
             docs/reference/inspecting.md says which have IR",
            action.site().kind
        ),
    };
    action.sink().warn(&format!("--dump: {reason}"));
    None
}

impl Handler for Dump {
    fn wishes(&self) -> Wishes {
        let mut wishes = Wishes::default();
        (wishes.ir, wishes.text) = (true, true);
        wishes
    }

    /// Asks for scopes, because a folder's name has the run's number.
    fn interest(&self, _: &Site) -> Interest {
        Interest::AskInScope
    }

    fn begin(&self, action: &Action) {
        let is_wanted = !action.is_extra() && !self.store.is_full();
        let save = || kept(action, action.with_ir(|ir| self.save_input(action, ir)));
        self.folders.push(is_wanted.then(save).flatten());
    }

    /// The IR that a failed action leaves may not be fit to print.
    fn end(&self, action: &Action, outcome: Outcome) {
        let Some(folder) = self.folders.pop().flatten().filter(|_| outcome == Outcome::Done) else {
            return;
        };
        let saved = action.with_ir(|ir| {
            let text = ir.text(Moment::After)?;
            Some(store::write(
                &folder.join("after").with_extension(text.extension),
                &text.bytes,
                false,
            ))
        });
        kept(action, saved);
    }
}
