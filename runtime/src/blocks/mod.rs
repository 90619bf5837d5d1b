//! Blocks: runs that begin and end inside a process that lives on, each with flags and a result of
//! its own. A block's stack is a guest on the process's.

mod flags;
mod relay;

pub use flags::{Flags, NeedsLauncher};
pub use relay::Relay;

use crate::notes::{Census, LOSS};
use crate::{Options, Run, install, protocol, session, whole};
use actprof_core::select::{Only, Selection};
use actprof_core::{Admission, Hook, Open, Outcome, Sink, Stack, StackBuilder, Visit};
use actprof_native::{begin_listed, end_listed};
use actprof_plugin::Setup;
use actprof_results::Ledger;
use anyhow::{Context, Result, bail};
use relay::Borrower;
use std::cell::RefCell;
use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A block that has begun.
struct Block {
    options: Options,
    run: Run,
    stack: Stack,
    ledger: Arc<Ledger>,
    relay: Arc<Relay>,
    visit: Visit,
}

/// The open blocks, oldest first.
static OPEN: Mutex<Vec<Block>> = Mutex::new(vec![]);

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

type Whole = Open<'static, Arc<Hook>>;

thread_local! {
    /// The `process` action of each block that this thread began. It stands for the whole block.
    static WHOLES: RefCell<Vec<(usize, Whole)>> = const { RefCell::new(vec![]) };
}

fn open() -> MutexGuard<'static, Vec<Block>> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Block {
    fn id(&self) -> usize {
        Arc::as_ptr(&self.ledger).addr()
    }
}

/// Whether any block is open.
pub fn any() -> bool {
    !open().is_empty()
}

/// The selectors of the open blocks that reach actions of a kind.
pub fn selectors_for(kind: &str) -> Vec<String> {
    let of = |block: &Block| whole::selectors(&block.options, kind);
    open().iter().flat_map(of).map(|selector| selector.to_string()).collect()
}

/// Whether a later block may select actions of a kind that a host intercepts only if it is asked to
/// when it attaches.
pub fn may_ask_for(kind: &str) -> bool {
    kind == "fold" && HAS_BEGUN.load(Relaxed)
}

/// For a forked child that is ending. Async-signal-safe.
pub fn mark_finished() {
    if let Ok(blocks) = OPEN.try_lock() {
        blocks.iter().for_each(|block| block.ledger.mark_finished());
    }
}

/// Begins a block. Returns its id, and the variables with which a child process records for it.
pub fn begin(flags: &Flags) -> Result<(usize, Vec<(&'static str, OsString)>)> {
    let host = session::start(None)?;
    let _pause = host.pause();
    let options = &flags.options;
    let mut around = Vec::from_iter(open().iter().map(|at| (at.options.clone(), at.relay.clone())));
    around.extend(session::launched_with());
    let run = Run::prepare(options)?;
    let borrowed = flags.check_within(around.iter().map(|outer| &outer.0))?;

    let ledger = Arc::new(Ledger::create(run.work()).context("cannot record the block")?);
    let relay = Arc::new(Relay::of_block(ledger.clone()));
    protocol::acknowledge(&*ledger);
    let own = options.without(&borrowed)?;
    let installed =
        install::handlers(&own, &Setup::new(own.settings(), run.work(), false), &*ledger)?;
    if let Some(refusal) = installed.refusals.first() {
        bail!(flags.needs_launcher(refusal));
    }
    let mut inclusive = installed.inclusive;
    let mut builder = Stack::builder().sink(relay.clone()).with(Census(ledger.clone()));
    for plugin in options.plugins().filter(|plugin| borrowed.contains(&plugin.flag().name)) {
        inclusive.extend(install::inclusive(plugin.flag().metrics));
        let selection = Selection::parse(plugin.selectors(options.settings()))?;
        builder = builder.with(Only::new(selection, Borrower::new(plugin.flag())));
    }
    let stack = installed.handlers.into_iter().fold(builder, StackBuilder::with_boxed).build();
    ledger.count_once(inclusive);

    let variables = run.variables()?;
    run.begin()?;
    let visit = host.receive(&stack).context(
        "a compiler with actprof linked in has started it already; begin a block before importing that",
    )?;
    for (outer, outer_relay) in &around {
        flags.harm_to(outer).inspect(|harm| outer_relay.note_own(LOSS, harm));
    }
    Relay::add_listener(&relay);
    let block = Block { options: options.clone(), run, stack, ledger, relay, visit };
    let id = block.id();
    open().push(block);
    HAS_BEGUN.store(true, Relaxed);
    Ok((id, variables))
}

/// Starts to measure the block as a whole. That comes last, so that attaching is no part of it.
pub fn begin_whole(id: usize) {
    let stack = open().iter().find(|block| block.id() == id).map(|block| block.stack.clone());
    begin_listed(id, None, None);
    let Some((stack, site)) = stack.zip(whole::process_site()) else { return };
    if let Admission::Selected(mut whole) = Open::admit(Arc::new(stack.hook(site)), "", None) {
        whole.hints.exclusive = true;
        whole.begin(None);
        WHOLES.with_borrow_mut(|wholes| wholes.push((id, whole)));
    }
}

/// Ends a block, and writes its result.
pub fn end(id: usize) -> Result<()> {
    end_listed(id, Outcome::Done);
    let whole = WHOLES.with_borrow_mut(|wholes| wholes.extract_if(.., |at| at.0 == id).next());
    whole.into_iter().for_each(|(_, mut whole)| whole.end(Outcome::Done));
    let block = open().extract_if(.., |block| block.id() == id).next();
    let Block { run, stack, ledger, relay, visit, .. } = block.context("no such block")?;
    drop(visit);
    let _pause = session::stack().pause();
    if let Err(error) = stack.finish() {
        ledger.note(LOSS, &error.to_string());
    }
    Relay::remove_listener(&relay);
    ledger.mark_finished();
    run.save_own(true)
}
