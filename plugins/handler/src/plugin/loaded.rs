//! actprof's side: a library's table as a [`Handler`].

use crate::abi::{Event, MAX_NAME_BYTES, Table, from_c, to_c};
use actprof_core::{Abilities, Action, Error, Handler, Metric, Outcome, PerAction, PerSite, Sink};
use actprof_filter::Skip;
use actprof_plugin::anyhow::{Context, Result, anyhow, bail, ensure};
use std::cell::Cell;
use std::ffi::{CString, c_char};
use std::path::Path;

/// The name of a library's table, without its version.
pub const TABLE_PREFIX: &str = "actprof_handler_v";
/// The name of the table in the only version of the handler interface so far.
pub const TABLE: &str = "actprof_handler_v1";

const MAX_METRICS: usize = 64;
/// Above time and below instructions, since the user asked for these numbers by name.
const RANK: u8 = 65;

pub struct Loaded {
    /// The library's file name, for messages.
    title: String,
    table: &'static Table,
    pub metrics: Vec<Metric<'static>>,
    /// Decides whether a veto is safe, by the rules of `--skip`.
    skip: Skip,
    names: PerSite<[CString; 2]>,
    open: PerAction<Attempt>,
}

/// What lasts from one call about an action to the next.
struct Attempt {
    unit: CString,
    state: [i64; 4],
    /// A bit for each metric that has been recorded.
    recorded: Cell<u64>,
}

impl Loaded {
    /// Loads a library for good, and starts its handler.
    pub fn start(library: &Path, folder: &Path, skip: Skip) -> Result<Self> {
        let table = load(library).map_err(|error| match std::error::Error::source(&error) {
            Some(cause) => anyhow!("{cause}"),
            None => anyhow!("{error}"),
        })?;
        let metrics = metrics(table)?;
        let folder = CString::new(folder.as_os_str().as_encoded_bytes())?;
        // SAFETY: the header gives the function this type, and its result is null or a C string.
        let refusal = table.start.and_then(|start| unsafe { from_c(start(folder.as_ptr())) });
        if let Some(reason) = refusal {
            bail!("{reason}");
        }
        let title = library.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self {
            title,
            table,
            metrics,
            skip,
            names: PerSite::default(),
            open: PerAction::default(),
        })
    }

    /// Calls one of the table's functions with an event, whose state is `state`.
    fn call<R>(
        &self,
        function: unsafe extern "C" fn(*mut Event) -> R,
        action: &Action,
        Attempt { unit, state, recorded }: &mut Attempt,
        outcome: Outcome,
    ) -> R {
        let site = action.site();
        let [kind, name] = self.names.get_or_init(site, || [to_c(&site.kind), to_c(&site.name)]);
        let context: CallContext = (self, action, recorded);
        let mut event = Event {
            kind: kind.as_ptr(),
            name: name.as_ptr(),
            unit: unit.as_ptr(),
            site: site.id() as u64,
            is_extra: action.is_extra().into(),
            failed: (outcome == Outcome::Failed).into(),
            state: *state,
            record,
            mark_partial,
            warn,
            context: std::ptr::from_ref(&context).cast(),
        };
        // SAFETY: the event and all that it points to outlive the call.
        let result = unsafe { function(&mut event) };
        *state = event.state;
        result
    }

    fn metric(&self, action: &Action, index: usize) -> Option<&'static str> {
        let metric = self.metrics.get(index);
        if metric.is_none() {
            action.sink().warn(&format!(
                "{}: metric {index} is not in its table, and is dropped",
                self.title
            ));
        }
        metric.map(|metric| metric.name)
    }
}

#[cfg(unix)]
fn load(library: &Path) -> Result<&'static Table, libloading::Error> {
    use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
    // SAFETY: the user asked for this library's code to run, and the header gives the symbol this
    // type. Every symbol is bound now, so a missing one is an error here and no crash later.
    unsafe {
        let library = Box::leak(Box::new(Library::open(Some(library), RTLD_NOW | RTLD_LOCAL)?));
        Ok(&**library.get::<*const Table>(TABLE)?)
    }
}

#[cfg(not(unix))]
fn load(_: &Path) -> std::io::Result<&'static Table> {
    Err(std::io::Error::new(std::io::ErrorKind::Unsupported, "it needs a Unix system"))
}

fn metrics(table: &Table) -> Result<Vec<Metric<'static>>> {
    let count = if table.metrics.is_null() { 0 } else { table.metric_count };
    ensure!(count <= MAX_METRICS, "it declares {count} metrics, and the most is {MAX_METRICS}");
    let declare = |index| {
        // SAFETY: the header asks for `metric_count` entries, each with a C string.
        let (metric, name) = unsafe {
            let metric = *table.metrics.add(index);
            (metric, from_c(metric.name).unwrap_or_default())
        };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        ensure!(
            (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain),
            "its metric '{name}' needs a name of up to {MAX_NAME_BYTES} letters, digits, _ and -"
        );
        let name = &*name.into_owned().leak();
        let metric =
            metric.to_metric(name).with_context(|| format!("{name} has an unknown unit"))?;
        Ok(metric.rank(RANK))
    };
    (0..count).map(declare).collect()
}

type CallContext<'a> = (&'a Loaded, &'a Action<'a>, &'a Cell<u64>);

/// `event` must be one whose call is in progress.
unsafe fn context<'a>(event: *const Event) -> CallContext<'a> {
    // SAFETY: `Loaded::call` put a pointer to this type there.
    unsafe { *(*event).context.cast() }
}

unsafe extern "C" fn record(event: *const Event, metric: usize, value: i64) {
    // SAFETY: the header asks for the event of the call in progress.
    let (loaded, action, recorded) = unsafe { context(event) };
    if let Some(name) = loaded.metric(action, metric) {
        action.record(name, value);
        recorded.set(recorded.get() | 1 << metric);
    }
}

unsafe extern "C" fn mark_partial(event: *const Event, metric: usize) {
    // SAFETY: the header asks for the event of the call in progress.
    let (loaded, action, _) = unsafe { context(event) };
    loaded.metric(action, metric).inspect(|metric| action.mark_partial(metric));
}

unsafe extern "C" fn warn(event: *const Event, message: *const c_char) {
    // SAFETY: the header asks for the event of the call in progress, and for a C string.
    let ((loaded, action, _), message) = unsafe { (context(event), from_c(message)) };
    action.sink().warn(&format!("{}: {}", loaded.title, message.unwrap_or_default()));
}

fn fresh(action: &Action) -> Attempt {
    Attempt { unit: to_c(&action.unit().name), state: [0; 4], recorded: Cell::new(0) }
}

impl Handler for Loaded {
    fn needs(&self) -> Abilities {
        Abilities { skip: self.table.allows.is_some(), repeat: false }
    }

    fn allows(&self, action: &Action) -> bool {
        let ask = |allows| self.call(allows, action, &mut fresh(action), Outcome::Done) != 0;
        self.table.allows.is_none_or(ask) || self.skip.allows(action)
    }

    fn begin(&self, action: &Action) {
        let mut open = fresh(action);
        self.table.begin.inspect(|&begin| self.call(begin, action, &mut open, Outcome::Done));
        self.open.push(open);
    }

    fn end(&self, action: &Action, outcome: Outcome) {
        let Some(mut open) = self.open.pop() else { return };
        self.table.end.inspect(|&end| self.call(end, action, &mut open, outcome));
        // To record nothing means that the run was not measured, so its row's sum is too small.
        for (index, metric) in self.metrics.iter().enumerate() {
            if open.recorded.get() >> index & 1 == 0 {
                action.mark_partial(metric.name);
            }
        }
    }

    fn finish(&self, _: &dyn Sink) -> Result<(), Error> {
        // SAFETY: the header gives the function this type, and its result is null or a C string.
        let loss = self.table.finish.and_then(|finish| unsafe { from_c(finish()) });
        loss.map_or(Ok(()), |loss| Err(format!("{}: {loss}", self.title).into()))
    }
}
