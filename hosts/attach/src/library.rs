//! One copy of a host in the running process.

use crate::{Host, HostCopy, Loaded, Runtime, Use, Want, code};
use actprof_core::{Bookkeeping, Stack};
use actprof_patch::{Function, Intercept, Prologue, Segments, redirect};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What works on a compiler whose passes are out of reach, as the end of a sentence.
pub(crate) const WHAT_STILL_WORKS: &str = "measure it without passes: --flamegraph 'process:*' \
    samples the whole process, and --time 'fn:NAME' times a function that it exports";

/// Something about a host that is not as actprof needs it, as the end of a sentence.
#[derive(Debug)]
pub struct Mismatch(pub String);

impl Mismatch {
    /// A layout that failed its check.
    pub fn layout(of: &str) -> Self {
        Self(format!("the layout of {of} is not one that actprof knows"))
    }
}

/// A copy of a host, with the run-time addresses of its symbols.
pub struct Library {
    host: &'static Host,
    path: PathBuf,
    version: Option<String>,
    symbols: Vec<(&'static Want, usize, Option<Prologue>)>,
    /// The runtime that its actions go to.
    pub runtime: &'static Runtime,
    stack: OnceLock<Option<&'static Stack>>,
    has_failed: AtomicBool,
}

/// Attaches to the hosts in files that were loaded together. What cannot be attached to runs plain,
/// with a warning. Files that it has seen before are left alone.
///
/// # Safety
/// Each survey must be of the file that is loaded at that base, and no thread may be running passes
/// in those files.
pub unsafe fn attach(runtime: &'static Runtime, hosts: &[&'static Host], files: &[Loaded]) {
    let _bookkeeping = Bookkeeping::start();
    for copy in hosts.iter().flat_map(|host| HostCopy::all(host, files)) {
        if let Some(obstacle) = copy.obstacle() {
            note_unattached(runtime, copy.path(), &obstacle);
        } else if !copy.is_attached() {
            let library = &*Box::leak(Box::new(Library::new(runtime, &copy)));
            library.checked((library.host.attach)(library));
        }
    }
}

/// The result keeps the file's name, by which the user can have a gate go on without it.
fn note_unattached(runtime: &Runtime, path: &Path, message: &str) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    (runtime.stack)().sink().note("unattached", &format!("{name}\n{message}"));
}

impl Library {
    fn new(runtime: &'static Runtime, copy: &HostCopy) -> Self {
        let find = |&want: &&'static Want| {
            let (address, symbol) = copy.symbol(want)?;
            Some((want, address, symbol.prologue.clone().and_then(Result::ok)))
        };
        Self {
            host: copy.host,
            path: copy.path().into(),
            version: copy.version().map(Into::into),
            symbols: copy.host.wants.iter().filter_map(find).collect(),
            runtime,
            stack: OnceLock::new(),
            has_failed: false.into(),
        }
    }

    /// A copy whose compiler has handed over the addresses of these symbols.
    pub fn handed_over(
        runtime: &'static Runtime,
        host: &'static Host,
        version: &str,
        symbols: &[(&str, usize)],
    ) -> &'static Self {
        let find = |&want: &&'static Want| {
            let address = |name: &&str| symbols.iter().find(|symbol| symbol.0 == *name);
            let address = want.symbols.iter().find_map(address)?.1;
            let plan = || Prologue::plan(&code::of(Function(address), usize::MAX)).ok();
            Some((want, address, (want.usage != Use::Address).then(plan).flatten()))
        };
        Box::leak(Box::new(Self {
            host,
            path: std::env::current_exe().unwrap_or_default(),
            version: Some(version.into()),
            symbols: host.wants.iter().filter_map(find).collect(),
            runtime,
            stack: OnceLock::new(),
            has_failed: false.into(),
        }))
    }

    fn symbol(&self, want: &Want) -> Option<&(&'static Want, usize, Option<Prologue>)> {
        self.symbols.iter().find(|symbol| std::ptr::eq(symbol.0, want))
    }

    /// The host's version, where its file tells.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// The file at its heart.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where a symbol is, if this copy has it.
    pub fn address(&self, want: &Want) -> Option<usize> {
        self.symbol(want).map(|symbol| symbol.1)
    }

    /// As [`Self::address`], for a function.
    pub fn function(&self, want: &Want) -> Option<Function> {
        self.address(want).map(Function)
    }

    /// Whether this copy has the function, in a form that [`Self::redirect`] can redirect.
    pub fn can_redirect(&self, want: &Want) -> bool {
        self.symbol(want).is_some_and(|symbol| symbol.2.is_some())
    }

    /// Sends the calls of a function to `value`. A function that this copy lacks is no error.
    ///
    /// # Safety
    /// `value` must be right for that function's arguments. Call it only from [`Host::attach`].
    pub unsafe fn redirect(&self, want: &Want, value: impl Intercept) -> Result<(), Mismatch> {
        let Some((_, address, Some(plan))) = self.symbol(want) else { return Ok(()) };
        // SAFETY: the plan was made for this function, and `attach` asks that nothing runs it.
        unsafe { redirect(&Segments::now(), *address, plan, Box::leak(Box::new(value))) }.map_err(
            |reason| Mismatch(format!("{} cannot be redirected, since {reason}", want.name)),
        )
    }

    /// The stack for this copy's actions. `None` if there are no handlers, or after [`Self::fail`].
    #[inline]
    pub fn stack(&self) -> Option<&'static Stack> {
        let start = || {
            let _bookkeeping = Bookkeeping::start();
            Some((self.runtime.stack)()).filter(|stack| !stack.is_empty())
        };
        if self.has_failed.load(Relaxed) { None } else { *self.stack.get_or_init(start) }
    }

    /// From now on this copy runs plain. Says so, once.
    #[cold]
    pub fn fail(&self, Mismatch(reason): &Mismatch) {
        let _bookkeeping = Bookkeeping::start();
        if !self.has_failed.swap(true, Relaxed) {
            let version = self.version().map(|version| format!(" {version}")).unwrap_or_default();
            let message = format!(
                "{}{version} in {} ran on with no handler, not even --skip: {reason}; try a newer \
                 actprof, or {WHAT_STILL_WORKS}",
                self.host.title,
                self.path.display()
            );
            note_unattached(self.runtime, &self.path, &message);
        }
    }

    /// The value of a check, or `None` after [`Self::fail`].
    #[inline]
    pub fn checked<T>(&self, check: Result<T, Mismatch>) -> Option<T> {
        check.inspect_err(|mismatch| self.fail(mismatch)).ok()
    }
}
