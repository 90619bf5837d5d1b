//! The one stack of a compiler process.

use crate::notes::{Census, LOSS};
use crate::{Ending, Options, Run, install, protocol, sys, whole};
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
    let Some(run) = run else { return Ok(()) };
    #[cfg(actprof_library)]
    if session.ledger.is_some()
        && run.collects()
        && let Some(saved) = crate::collector::collect(&run)
    {
        return saved;
    }
    let command = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let (report, saved) = run.collect(Ending { command, ..Ending::default() });
    report.warnings.iter().for_each(|warning| say("warning", warning));
    saved
}

/// Notes that the process is ending by its own choice. Async-signal-safe.
extern "C" fn mark_finished() {
    if let Some(Ok(Session { ledger: Some(ledger), .. })) = SESSION.get() {
        ledger.mark_finished();
    }
}

extern "C" fn leave_quickly() {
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

    fn unrecorded(added: StackBuilder) -> Self {
        let stack = added.build();
        if !stack.is_empty() {
            sys::at_exit(finish_at_exit);
        }
        Self { stack, ledger: None, own_run: None }
    }

    fn record(
        added: StackBuilder,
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
        let builder = added.sink(whole::sink(options, sink.clone())).with(Census(sink.clone()));
        let installed = install::handlers(options, &setup, &*sink)?;
        if let Some(ledger) = &ledger {
            ledger.count_once(installed.inclusive);
        }
        let stack = installed.handlers.into_iter().fold(builder, StackBuilder::with_boxed).build();
        whole::begin(options, &stack);
        Ok(Self { stack, ledger, own_run: None })
    }
}

struct Nowhere;

impl Sink for Nowhere {}
