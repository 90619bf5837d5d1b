//! The phases and functions that a survey finds by their symbols.

mod function;
mod heap;
mod known;
mod moment;
mod sanitizers;
mod time_trace;

use crate::{FUNCTION, OUTER, PHASE};
use actprof_attach::patch::{Segments, is_surrounded, surround};
use actprof_attach::{Host, Loaded, Named};
use actprof_core::select::print_name;
use actprof_core::{Bookkeeping, Site, Skippable, Stack};
use std::collections::BTreeMap;

pub(crate) use function::{is_running, report_misses};
pub use known::{is_helper, recognise};
pub(crate) use moment::note_thread;

/// How many functions of one file `fn:` selectors may match.
pub const MAX_FUNCTIONS: usize = 500;
/// A note is cut to 4 KiB, and each function that is left alone is to be named in one.
const NAME_BYTES_IN_WARNING: usize = 2000;
const TWINS_IN_WARNING: usize = 3;

/// The site of a function, by its symbol and its name without parameters.
pub fn function_site(symbol: &str, name: &str) -> Site {
    let site = Site::new(FUNCTION, name).skippable(Skippable::No);
    if name == symbol { site } else { site.alias(symbol) }
}

/// Whether the file has selected functions that could be watched, and none of them is.
pub fn is_unwatched(file: &Loaded) -> bool {
    let selected = file.survey.functions.iter().filter(|named| named.kind == FUNCTION);
    let mut planned = selected.filter(|named| named.prologue.is_ok()).peekable();
    planned.peek().is_some()
        && !planned.any(|named| is_surrounded(file.base.wrapping_add(named.address as usize)))
}

/// Makes actions of the phases and functions in `files` that some handler wants. `hosts` know the
/// units of the passes that a function may be called in.
///
/// # Safety
/// Each survey must be of the file that is loaded at that base.
pub unsafe fn attach(
    stack: &'static Stack,
    wants_phases: bool,
    hosts: &'static [&'static Host],
    files: &[Loaded],
) {
    let _bookkeeping = Bookkeeping::start();
    let (_pause, segments) = (stack.pause(), Segments::now());
    for file in files {
        let of_kind = |kind| file.survey.functions.iter().filter(move |named| named.kind == kind);
        if let matches @ 1.. = file.survey.unlisted_functions {
            stack.sink().note("loss", &format!(
                "fn: selectors match {matches} functions in {}, and {MAX_FUNCTIONS} is the limit, so none of \
                 them is handled; use a narrower name",
                file.path.display()
            ));
        }
        let mut refused = BTreeMap::<String, Vec<&str>>::new();
        let phases = of_kind(PHASE).filter(|_| wants_phases);
        // A function that is selected by name is no longer a phase.
        for Named { kind, name, symbol, address, prologue } in of_kind(FUNCTION).chain(phases) {
            let phase = || Site::new(PHASE, name).alias(OUTER).skippable(Skippable::No);
            let hook =
                stack.hook(if kind == FUNCTION { function_site(symbol, name) } else { phase() });
            let entry = file.base.wrapping_add(*address as usize);
            if !hook.is_watched() || is_surrounded(entry) {
                continue;
            }
            let watch = |plan| {
                let watcher = function::Watcher::leak(stack, hook, hosts);
                // SAFETY: as required above.
                unsafe { surround(&segments, entry, plan, watcher) }
                    .map_err(|error| error.to_string())
            };
            match prologue.as_ref().map_err(String::clone).and_then(watch) {
                // The time of a phase that cannot be seen stays in what is around it.
                _ if kind != FUNCTION => {}
                Ok(()) => warn_of_twins(stack, file, name, *address),
                Err(reason) => refused.entry(reason).or_default().push(name),
            }
        }
        for (reason, mut names) in refused {
            names.sort_unstable();
            names.dedup();
            let mut bytes = 0;
            let fits = |before: &&str, name: &&str| {
                bytes += before.len() + 2;
                let fits = bytes + name.len() <= NAME_BYTES_IN_WARNING;
                bytes *= usize::from(fits);
                fits
            };
            for names in names.chunk_by(fits) {
                stack.sink().warn(&format!(
                    "in {}, these cannot be redirected safely and have no rows: {}, since {reason}; select \
                     their callers instead",
                    file.path.display(),
                    names.join("; ")
                ));
            }
        }
        if wants_phases {
            // SAFETY: as required above.
            unsafe { time_trace::attach(stack, &segments, file) };
        }
    }
}

/// A linker may fold functions with equal code into one, and then nothing tells their calls apart.
fn warn_of_twins(stack: &Stack, file: &Loaded, name: &str, address: u64) {
    let twins: Vec<_> = file.twins(address).collect();
    let (named, others) = twins.split_at(twins.len().min(TWINS_IN_WARNING));
    if !named.is_empty() {
        stack.sink().warn(&format!(
            "{} also holds the calls of {}{}, since all have one address in {}; link without identical code \
             folding to tell them apart",
            print_name(FUNCTION, name),
            named.join("; "),
            if others.is_empty() { "" } else { " and others" },
            file.path.display()
        ));
    }
}
