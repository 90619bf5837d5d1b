use crate::{Site, Unit};
use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

/// How many different pairs of name and unit get run numbers in one compilation.
pub const MAX_NUMBERED: usize = 900_000;

thread_local!(static CURRENT: RefCell<Option<Scope>> = const { RefCell::new(None) });

/// A place in a compilation: its top, or the inside of an action.
///
/// Nested actions on one thread find their scope by themselves. A host that hands work to another
/// thread takes [`Scope::current`] along and [enters](Scope::enter) it there.
#[derive(Clone, Default)]
pub struct Scope(Arc<Node>);

#[derive(Default)]
struct Node {
    parent: Option<Scope>,
    action: Option<(Arc<Site>, Unit<'static>)>,
    run: Option<u64>,
    numbering: Arc<Numbering>,
    extra: bool,
    inflated: AtomicBool,
}

/// Run counts, by a hash of kind, name and unit so that long names take no memory.
#[derive(Default)]
struct Numbering {
    counts: Mutex<HashMap<u64, u64>>,
    /// Inside an action that will be repeated, numbers come from here, and `counts` keeps the
    /// values from before the action so that each attempt can count from them again.
    source: Option<Arc<Numbering>>,
}

impl Numbering {
    fn next(&self, key: u64) -> Option<u64> {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(source) = &self.source {
            let run = source.next(key)?;
            counts.entry(key).or_insert(run - 1);
            return Some(run);
        }
        if counts.len() >= MAX_NUMBERED && !counts.contains_key(&key) {
            return None;
        }
        let count = counts.entry(key).or_default();
        *count += 1;
        Some(*count)
    }
}

impl Scope {
    /// The top of a new compilation, where runs count from 1 again.
    pub fn compilation() -> Self {
        Self::default()
    }

    /// A scope that says nothing but that its work is thrown away.
    pub(crate) fn extra() -> &'static Self {
        static EXTRA: LazyLock<Scope> =
            LazyLock::new(|| Scope(Arc::new(Node { extra: true, ..Node::default() })));
        &EXTRA
    }

    /// The innermost scope that this thread is in.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    /// Puts this thread in the scope until the guard is dropped.
    pub fn enter(&self) -> Entered {
        let previous = CURRENT.try_with(|current| current.replace(Some(self.clone())));
        Entered { previous: previous.ok().flatten(), _this_thread: PhantomData }
    }

    /// The action that this scope is the inside of.
    pub fn action(&self) -> Option<(&Site, &Unit<'static>)> {
        self.0.action.as_ref().map(|(site, unit)| (&**site, unit))
    }

    /// Which run of its name and unit the action is, from 1. `None` past [`MAX_NUMBERED`].
    pub fn run(&self) -> Option<u64> {
        self.0.run
    }

    /// This scope and those around it, innermost first.
    pub fn outwards(&self) -> impl Iterator<Item = &Scope> {
        std::iter::successors(Some(self), |scope| scope.0.parent.as_ref())
    }

    /// Whether the compiler throws away what happens here.
    #[inline]
    pub fn is_extra(&self) -> bool {
        self.0.extra
    }

    /// Whether an action inside was repeated, so that measurements of this one are too high.
    pub fn is_inflated(&self) -> bool {
        self.0.inflated.load(Relaxed)
    }

    pub(crate) fn inflate_enclosing(&self) {
        self.outwards().skip(1).for_each(|scope| scope.0.inflated.store(true, Relaxed));
    }

    /// Numbers a new action. Its parent is the thread's current scope, if there is one. Its run
    /// number comes from the compilation that the host gave, except inside a repeated action. Each
    /// `series` has numbers of its own.
    pub(crate) fn for_action(
        site: &Arc<Site>,
        unit: &Unit,
        given: Option<&Self>,
        top: &Self,
        series: u64,
    ) -> Self {
        let parent = Self::current().unwrap_or_else(|| given.unwrap_or(top).clone());
        let in_repeat = parent.0.extra || parent.0.numbering.source.is_some();
        let numbering = given.filter(|_| !in_repeat).unwrap_or(&parent).0.numbering.clone();
        let key = (&site.kind, &site.name, &unit.name, series);
        Self(Arc::new(Node {
            action: Some((site.clone(), unit.to_static())),
            run: numbering.next(BuildHasherDefault::<DefaultHasher>::new().hash_one(key)),
            numbering,
            extra: parent.0.extra,
            inflated: AtomicBool::new(false),
            parent: Some(parent),
        }))
    }

    /// This scope for the compiler's own run of an action that will be repeated.
    pub(crate) fn for_original(&self) -> Self {
        let source = Some(self.0.numbering.clone());
        self.variant(Arc::new(Numbering { counts: Mutex::default(), source }), false)
    }

    /// A scope from [`Self::for_original`], for one more attempt.
    pub(crate) fn for_attempt(&self) -> Self {
        let before = self.0.numbering.counts.lock().unwrap_or_else(PoisonError::into_inner).clone();
        self.variant(Arc::new(Numbering { counts: Mutex::new(before), source: None }), true)
    }

    /// This scope in a copy of the process, which has its own copy of the counts.
    pub(crate) fn for_fork(&self) -> Self {
        self.variant(self.0.numbering.clone(), true)
    }

    fn variant(&self, numbering: Arc<Numbering>, extra: bool) -> Self {
        let Node { parent, action, run, .. } = &*self.0;
        let (parent, action, inflated) = (parent.clone(), action.clone(), AtomicBool::new(false));
        Self(Arc::new(Node { parent, action, run: *run, numbering, extra, inflated }))
    }
}

/// Keeps a thread in a [`Scope`].
pub struct Entered {
    previous: Option<Scope>,
    _this_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        // The thread-local is gone only while the thread exits, and then no scope needs restoring.
        let _ = CURRENT.try_with(|current| current.replace(self.previous.take()));
    }
}
