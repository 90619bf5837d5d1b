//! The handler: from the edges of actions to counts.

mod calls;
mod functions;
mod lines;
mod pool;
#[allow(unsafe_code)]
mod process;
mod records;
#[allow(unsafe_code)]
mod running;
mod units;

use crate::{INSTRUCTIONS, SELF_INSTRUCTIONS};
use actprof_arena::{Arena, fork_generation};
use actprof_core::select::print_name;
use actprof_core::{Action, Error, Handler, Outcome};
pub use actprof_translate::instruction_starts;
use actprof_translate::{Counter, Gap, Options, WantsLines};
use functions::{Functions, Nest};
use pool::Pool;
use std::path::Path;
use std::sync::Arc;

/// The handler.
pub struct Instructions {
    options: Options,
    wants_lines: WantsLines,
    store: Option<Arc<Arena>>,
    has_callers: bool,
    workers: Pool<Box<Worker>>,
}

/// What a thread holds from its outermost selected action to the end of that.
struct Worker {
    counter: Counter,
    functions: Option<Functions>,
    open: Vec<Zone>,
    generation: u32,
}

#[derive(Default)]
struct Zone {
    nest: Option<Nest>,
    /// The node of its unit.
    unit: usize,
    /// The counter's clock as it began.
    began: u64,
    own: u64,
    nested: u64,
    gap: Option<Gap>,
    has_nested_gap: bool,
    /// It began before a fork, so the parent process reports it.
    is_inherited: bool,
}

impl Instructions {
    /// Fails where code cannot be translated.
    pub fn new() -> Result<Self, Error> {
        Self::with_store(None)
    }

    /// Also keeps counts by function, in a new file in `dir`.
    pub fn by_function(dir: &Path) -> Result<Self, Error> {
        Self::with_store(Some(Arc::new(functions::create_store(dir)?)))
    }

    /// Says whether counts by function come with their calls and callers, as they do at first.
    pub fn with_callers(self, has_callers: bool) -> Self {
        Self { has_callers, ..self }
    }

    fn with_store(store: Option<Arc<Arena>>) -> Result<Self, Error> {
        running::follow_bookkeeping()?;
        let handler = Self {
            options: process::options(),
            wants_lines: lines::wanted(),
            store,
            has_callers: true,
            workers: Pool::new(),
        };
        handler.workers.add(handler.new_worker()?);
        Ok(handler)
    }

    fn new_worker(&self) -> Result<Box<Worker>, String> {
        let mut counter = Counter::new(self.options.clone()).map_err(|error| {
            format!("code cannot be translated here ({error}); use --callgrind")
        })?;
        counter.see_through(process::DETOURS);
        let functions = self.store.clone().map(Functions::new);
        if functions.is_some() {
            counter.count_blocks(self.wants_lines);
        }
        Ok(Box::new(Worker { counter, functions, open: vec![], generation: fork_generation() }))
    }

    fn take_worker(&self) -> Result<Box<Worker>, String> {
        let mut worker = self.workers.take().map_or_else(|| self.new_worker(), Ok)?;
        worker.functions.iter_mut().for_each(|all| all.has_callers = self.has_callers);
        worker.counter.prepare();
        Ok(worker)
    }
}

impl Worker {
    /// Gives what has run since the last edge to the innermost open action.
    fn charge(&mut self) {
        if self.generation != fork_generation() {
            self.generation = fork_generation();
            self.functions.iter_mut().for_each(Functions::forget_nests);
            self.open.fill_with(|| Zone { is_inherited: true, ..Zone::default() });
        }
        let Some(zone) = self.open.last_mut() else { return };
        zone.own += match (&mut self.functions, zone.nest) {
            (Some(functions), Some(nest)) => functions.take_from(&mut self.counter, nest),
            _ => self.counter.take(|_, _| {}),
        };
        zone.gap = self.counter.take_gap().or(zone.gap);
    }

    fn begin(&mut self, action: &Action) {
        self.charge();
        let outer = self.open.last().and_then(|zone| zone.nest);
        let nest = self.functions.as_mut().and_then(|all| all.nest(outer, action.site()));
        let unit = self.functions.as_mut().zip(nest);
        let unit =
            unit.map_or(0, |(functions, nest)| functions.enter_unit(nest, &action.unit().name));
        self.open.push(Zone { nest, unit, began: self.counter.clock(), ..Zone::default() });
        self.sample_innermost();
    }

    /// Each nest has its own series of samples, so that a short action gets enough of them.
    fn sample_innermost(&mut self) {
        if let Some((functions, &Zone { nest: Some(nest), began, .. })) =
            self.functions.as_ref().filter(|all| all.has_callers).zip(self.open.last())
        {
            self.counter.sample(functions.pace(nest), began);
        }
    }

    fn end(&mut self, action: &Action) {
        self.charge();
        let Some(zone) = self.open.pop().filter(|zone| !zone.is_inherited) else { return };
        let (total, is_partial) =
            (zone.own + zone.nested, zone.gap.is_some() || zone.has_nested_gap);
        self.sample_innermost();
        if let Some(outer) = self.open.last_mut() {
            if let Some((functions, nest)) = self.functions.as_ref().zip(outer.nest) {
                functions.return_to_unit(nest, outer.unit);
            }
            outer.nested += total;
            outer.has_nested_gap |= is_partial;
        }
        action.record(INSTRUCTIONS, total as i64);
        action.record(SELF_INSTRUCTIONS, zone.own as i64);
        if is_partial {
            action.mark_partial(INSTRUCTIONS);
        }
        if let Some(gap) = zone.gap {
            action.mark_partial(SELF_INSTRUCTIONS);
            action.sink().warn(&format!(
                "part of {} ran uncounted, because {gap}; --callgrind may count all of it",
                print_name(&action.site().kind, &action.site().name)
            ));
        }
    }
}

impl Handler for Instructions {
    fn follows_handouts(&self) -> bool {
        true
    }

    fn begin(&self, action: &Action) {
        running::with_worker(|held| {
            if held.is_none() {
                let warn = |error: &String| action.sink().warn(&format!("--instructions: {error}"));
                *held = self.take_worker().inspect_err(warn).ok();
            }
            held.iter_mut().for_each(|worker| worker.begin(action));
        });
    }

    fn end(&self, action: &Action, _: Outcome) {
        running::with_worker(|held| {
            let Some(worker) = held else {
                return [INSTRUCTIONS, SELF_INSTRUCTIONS]
                    .iter()
                    .for_each(|name| action.mark_partial(name));
            };
            worker.end(action);
            if let Some(worker) = held.take_if(|worker| worker.open.is_empty()) {
                self.workers.put_back(worker);
            }
        });
    }

    /// actprof may have redirected some of the host's functions meanwhile.
    fn resume(&self) {
        running::with_worker(|held| held.iter_mut().for_each(|worker| worker.counter.recheck()));
    }
}
