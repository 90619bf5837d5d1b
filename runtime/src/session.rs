//! The one stack of a compiler process.

use crate::blocks::{self, Relay};
use crate::notes::{Census, LOSS};
use crate::{Options, Run, install, protocol, sys, whole};
use actprof_core::{Bookkeeping, Handler, Sink, Stack, StackBuilder};
use actprof_plugin::{Setup, say};
use actprof_results::{Ledger, is_run_alive};
use anyhow::{Context, Result, anyhow};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

/// The environment variable that holds the flags.
pub const FLAGS_VARIABLE: &str = "ACTPROF";
/// Set by `actprof run` to the folder from which it collects the results.
pub const WORK_VARIABLE: &str = "ACTPROF_WORK";

static SESSION: OnceLock<Result<Session, String>> = OnceLock::new();
/// The program's own handlers. `None` once the stack is built.
static ADDED: Mutex<Option<Vec<Box<dyn Handler>>>> = Mutex::new(Some(Vec::new()));

struct Session {
    stack: Stack,
    ledger: Option<Arc<Ledger>>,
    /// The flags and the sink, in a process that can have blocks.
    around_blocks: Option<(Options, Arc<Relay>)>,
    /// Where no `actprof run` is there to collect, the process that does and its run.
    own_run: Option<(u32, Mutex<Option<Run>>)>,
}

/// The stack that `ACTPROF` asks for. If that is bad, it says so on stderr once and is empty.
pub fn stack() -> &'static Stack {
    static STACK: LazyLock<Stack> = LazyLock::new(|| {
        start(None).cloned().unwrap_or_else(|error| {
            say("error", &format!("{error}; nothing is profiled"));
            Stack::builder().build()
        })
    });
    &STACK
}

/// Builds the process's stack from `ACTPROF` or, where that is unset, from `flags`. With neither,
/// the stack is empty. Only the first call decides; later ones return what it did.
pub fn start(flags: Option<&str>) -> Result<&'static Stack> {
    let session =
        SESSION.get_or_init(|| Session::start(flags).map_err(|error| format!("{error:#}")));
    session.as_ref().map(|session| &session.stack).map_err(|error| anyhow!("{error}"))
}

/// Puts a handler of the program's own in the process's [`stack`], outside those of the flags. It
/// runs with or without flags; with them, what it records is in `report.json`.
///
/// Fails once the stack is built, which the first pass does.
pub fn add_handler(handler: impl Handler + 'static) -> Result<()> {
    let mut added = ADDED.lock().unwrap_or_else(PoisonError::into_inner);
    let added = added.as_mut().context("the stack is built; add handlers before the first pass")?;
    added.push(Box::new(handler));
    Ok(())
}

fn builder_with_added() -> StackBuilder {
    let added = ADDED.lock().unwrap_or_else(PoisonError::into_inner).take();
    added.into_iter().flatten().fold(Stack::builder(), StackBuilder::with_boxed)
}

/// Finishes the handlers and writes the result folder. It happens by itself at exit; call it to
/// have the files sooner or to see the error. Later calls do nothing.
pub fn finish() -> Result<()> {
    let Some(Ok(session)) = SESSION.get() else { return Ok(()) };
    actprof_native::end_all();
    let _bookkeeping = Bookkeeping::start();
    if let Err(error) = session.stack.finish() {
        match session.ledger {
            Some(_) => session.stack.sink().note(LOSS, &error.to_string()),
            None => say("error", &error.to_string()),
        }
    }
    mark_finished();
    let Some((pid, run)) = &session.own_run else { return Ok(()) };
    let run = (*pid == std::process::id()).then(|| run.lock().ok()?.take()).flatten();
    run.map_or(Ok(()), |run| run.save_own(session.ledger.is_some()))
}

/// Whether the process records for a run. Asking does not start it.
#[cfg_attr(not(feature = "capi"), allow(dead_code))]
pub(crate) fn is_recording() -> bool {
    matches!(SESSION.get(), Some(Ok(Session { ledger: Some(_), .. })))
}

/// The flags and the sink of the run that is around every block, if there is one.
pub(crate) fn launched_with() -> Option<(Options, Arc<Relay>)> {
    SESSION.get()?.as_ref().ok()?.around_blocks.clone()
}

/// Notes that the process is ending by its own choice. Async-signal-safe.
extern "C" fn mark_finished() {
    if let Some(Ok(Session { ledger: Some(ledger), .. })) = SESSION.get() {
        ledger.mark_finished();
    }
    blocks::mark_finished();
}

pub(crate) extern "C" fn leave_quickly() {
    let _ = std::panic::catch_unwind(actprof_native::end_all);
    mark_finished();
}

extern "C" fn finish_at_exit() {
    if let Ok(Err(error)) = std::panic::catch_unwind(finish) {
        say("error", &format!("{error:#}"));
    }
}

impl Session {
    fn start(flags: Option<&str>) -> Result<Self> {
        let _bookkeeping = Bookkeeping::start();
        let added = builder_with_added();
        let variable = std::env::var_os(FLAGS_VARIABLE).filter(|value| !value.is_empty());
        let work = std::env::var_os(WORK_VARIABLE);
        let (options, origin) = match (&variable, flags) {
            (Some(value), _) => {
                let later = if work.is_some() { protocol::later_flags()? } else { String::new() };
                (
                    Options::parse_known(&format!("{later} {}", value.to_string_lossy())),
                    FLAGS_VARIABLE,
                )
            }
            (None, Some(flags)) => (Options::parse_known(flags), "flags"),
            (None, None) => return Ok(Self::unrecorded(added)),
        };
        let options = options.context(origin)?;
        // An unknown flag is surely a mistake in the program's own flags, or where no other is
        // known. Elsewhere it may come from a newer actprof, and the known ones go ahead.
        if work.is_none() && (variable.is_none() || !options.has_handlers()) {
            options.refuse_unknown().context(origin)?;
        }
        let options = options.or_default().context(origin)?;
        let session = match work {
            // A compile server that the build started may outlive the run, and then has nowhere to
            // record.
            Some(work) if !is_run_alive(Path::new(&work)) => return Ok(Self::unrecorded(added)),
            Some(work) => Self::record(added, &options, Path::new(&work), true)?,
            None => {
                let run = Run::prepare(&options).context(origin)?;
                run.begin()?;
                let session = Self::record(added, &options, run.work(), false)?;
                Self { own_run: Some((std::process::id(), Mutex::new(Some(run)))), ..session }
            }
        };
        sys::at_exit(finish_at_exit);
        Ok(session)
    }

    fn unrecorded(mut added: StackBuilder) -> Self {
        if actprof_python::is_installed() {
            added = added.welcome_guests().sink(Arc::new(Relay::of_process(Arc::new(Nowhere))));
        }
        let stack = added.build();
        if !stack.is_empty() {
            sys::at_exit(finish_at_exit);
        }
        Self { stack, ledger: None, around_blocks: None, own_run: None }
    }

    fn record(
        mut added: StackBuilder,
        options: &Options,
        work: &Path,
        is_launched: bool,
    ) -> Result<Self> {
        sys::at_quick_exit(leave_quickly);
        // Without a ledger the numbers are lost, which the run is told, but a skip must still happen.
        let ledger = Ledger::create(work).map(Arc::new).ok();
        let sink: Arc<dyn Sink> =
            ledger.clone().map_or(Arc::new(Nowhere) as _, |ledger| ledger as _);
        protocol::acknowledge(&*sink);
        let setup = Setup::new(options.settings(), work, is_launched);
        if let Some((ledger, input)) = ledger.as_ref().zip(whole::parents_input()) {
            ledger.work_for(&input);
        }
        let relay =
            actprof_python::is_interpreter().then(|| Arc::new(Relay::of_process(sink.clone())));
        if relay.is_some() {
            added = added.welcome_guests();
        }
        let outermost = relay.clone().map_or(sink.clone(), |relay| relay as _);
        let builder = added.sink(whole::sink(options, outermost)).with(Census(sink.clone()));
        let installed = install::handlers(options, &setup, &*sink)?;
        if let Some(ledger) = &ledger {
            ledger.count_once(installed.inclusive);
        }
        let stack = installed.handlers.into_iter().fold(builder, StackBuilder::with_boxed).build();
        whole::begin(options, &stack);
        let around_blocks = relay.map(|relay| (options.clone(), relay));
        Ok(Self { stack, ledger, around_blocks, own_run: None })
    }
}

struct Nowhere;

impl Sink for Nowhere {}
