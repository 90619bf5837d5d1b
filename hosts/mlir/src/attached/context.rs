//! Puts a dispatcher in a context's one handler slot, beside the compiler's own handler.

// The compiler's threads share these values through raw pointers, which `Send` cannot describe.
#![allow(clippy::arc_with_non_send_sync)]

use super::Mlir;
use super::dispatcher::Dispatcher;
use super::function::{Body, Callee, Flavour, Handler, Owned};
use super::symbols::{HAS_HANDLER, HAS_THREADS, STRINGS, USES_LIBCXX, USES_LIBSTDCXX};
use actprof_attach::cxx::{field, set_field};
use actprof_attach::patch::{Memory, Segments};
use actprof_attach::{Library, Mismatch};
use actprof_core::{Bookkeeping, Stack};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

/// The handler is among the first members of a context's implementation.
const SEARCHED_WORDS: usize = 24;
/// It is the first member in MLIR 22, and the second in 24.
const KNOWN_PLACES: [(Flavour, usize); 4] =
    [(Flavour::Libstdcxx, 0), (Flavour::Libstdcxx, 8), (Flavour::Libcxx, 0), (Flavour::Libcxx, 16)];
/// The diagnostic engine follows the handler, and two flags follow that. The second is for threads.
const FLAGS_AFTER_HANDLER: usize = 8;

/// Two threads may run pass managers of one context.
static ATTACHING: Mutex<()> = Mutex::new(());

/// Which `std::function` a context's implementation has as its handler, and where.
fn find_handler(library: &Library, context: usize) -> Option<(Flavour, usize)> {
    let [implementation] = Memory::copy_words(context);
    let words: [usize; SEARCHED_WORDS] = Memory::copy_words(implementation);
    let has_handler = |&(flavour, offset): &(Flavour, usize)| match library.function(&HAS_HANDLER) {
        // MLIR is asked about a copy, so that a wrong guess cannot harm the real one.
        Some(ask) => [0, 1].into_iter().all(|presence| {
            let mut copy = words;
            copy[(offset + flavour.presence()) / 8] = presence;
            let context = copy.as_ptr();
            // SAFETY: the function only reads the context's first words.
            unsafe { ask.call([&raw const context as usize, 0, 0, 0, 0, 0]) & 0xff == presence }
        }),
        None => looks_like_handler(flavour, &words[offset / 8..]),
    };
    let has = |want| library.address(want).is_some();
    let mut known = KNOWN_PLACES.into_iter().filter(|_| implementation != 0);
    let (flavour, step) = match (has(&USES_LIBCXX), has(&USES_LIBSTDCXX)) {
        // Without MLIR's answer, a handler of one library may look like one of the other.
        (_, is_gnu) if has(&STRINGS) => {
            return known
                .filter(|place| is_gnu == (place.0 == Flavour::Libstdcxx))
                .find(has_handler);
        }
        (true, _) => (Flavour::Libcxx, 16),
        (_, true) => (Flavour::Libstdcxx, 8),
        _ => return known.find(has_handler),
    };
    let last = if has(&HAS_HANDLER) { SEARCHED_WORDS * 8 - flavour.size() } else { 16 };
    let mut places = (0..=last).step_by(step).map(|offset| (flavour, offset)).filter(has_handler);
    places.next().filter(|_| implementation != 0 && places.next().is_none())
}

/// Whether these words are a handler, empty or not, and then the diagnostic engine and two flags.
fn looks_like_handler(flavour: Flavour, words: &[usize]) -> bool {
    let (presence, end) = (words[flavour.presence() / 8], flavour.size() / 8);
    let word = |address| Memory::copy_words::<1>(address)[0];
    let function = if flavour == Flavour::Libcxx { word(word(presence)) } else { presence };
    (presence == 0 || Segments::now().is_code(function))
        && Memory::copy(words[end], &mut [0]) == 1
        && words[end + 1] & 0xfefe == 0
}

/// A live `mlir::MLIRContext`.
#[derive(Clone, Copy)]
pub struct Context {
    pub mlir: &'static Mlir,
    pub address: usize,
    flavour: Flavour,
    handler: usize,
}

impl Context {
    /// Attaches to a context, unless that is done or an attachment that is linked in has it.
    ///
    /// # Safety
    /// The address must be that of a context of this MLIR, on which no action is about to start.
    pub unsafe fn attach(mlir: &'static Mlir, address: usize) {
        let Some(stack) = mlir.library.stack().filter(|_| mlir.slots().is_some()) else { return };
        let _bookkeeping = Bookkeeping::start();
        let _attaching = ATTACHING.lock().unwrap_or_else(PoisonError::into_inner);
        if !(mlir.library.runtime.claim)(address) {
            return;
        }
        let place = *mlir.handler_place.get_or_init(|| find_handler(mlir.library, address));
        let Some((flavour, offset)) = place else {
            (mlir.library.runtime.release)(address);
            return mlir.library.fail(&Mismatch::layout("a context"));
        };
        // SAFETY: a context starts with a pointer to its implementation.
        let handler = unsafe { field::<usize>(address, 0) } + offset;
        let context = Self { mlir, address, flavour, handler };
        mlir.library
            .version()
            .inspect(|version| stack.sink().note("environment", &format!("mlir={version}")));
        Attachment::install(Arc::new(Hold(Dispatcher::new(context, stack))));
    }

    fn handler(self) -> Handler {
        // SAFETY: MLIR does not let a handler be changed while another thread uses the context.
        unsafe { Handler::at(self.flavour, self.handler) }
    }

    pub fn has_threads(self) -> bool {
        // SAFETY: the function takes only the context; without it, `find_handler` has seen the flags.
        unsafe {
            match self.mlir.library.function(&HAS_THREADS) {
                Some(ask) => ask.call([self.address, 0, 0, 0, 0, 0]) & 0xff != 0,
                None => {
                    field::<u8>(self.handler + self.flavour.size(), FLAGS_AFTER_HANDLER + 1) != 0
                }
            }
        }
    }

    /// Has the passes that start from now on run on this thread, until the guard is dropped. The
    /// thread pool and the locks of the context's tables stay.
    pub fn without_threads(self) -> Option<WithoutThreads> {
        let flag = self.handler + self.flavour.size() + FLAGS_AFTER_HANDLER + 1;
        let [implementation] = Memory::copy_words(self.address);
        // MLIR is asked about a copy, so that a wrong guess cannot harm the real one.
        let mut copy = Memory::copy_words::<SEARCHED_WORDS>(implementation).map(usize::to_ne_bytes);
        let was_set = std::mem::take(copy.as_flattened_mut().get_mut(flag - implementation)?) == 1;
        let copy = copy.map(usize::from_ne_bytes);
        let pointer = copy.as_ptr();
        // SAFETY: the function only reads the context's first words.
        let is_cleared = self.mlir.library.function(&HAS_THREADS).is_none_or(|ask| unsafe {
            ask.call([&raw const pointer as usize, 0, 0, 0, 0, 0]) & 0xff == 0
        });
        (self.has_threads() && was_set && is_cleared).then(|| {
            // SAFETY: it is the flag, and no pass of this compilation is running.
            unsafe { set_field(flag, 0, false) };
            WithoutThreads(flag)
        })
    }

    /// A tool may give its context threads only after actprof has attached.
    pub fn note_threads(self, stack: &Stack) {
        stack
            .sink()
            .note("environment", if self.has_threads() { "threading=on" } else { "threading=off" });
    }
}

/// The address of the flag that [`Context::without_threads`] has cleared.
pub struct WithoutThreads(usize);

impl Drop for WithoutThreads {
    fn drop(&mut self) {
        // SAFETY: the guard lives within an action of that context.
        unsafe { set_field(self.0, 0, true) };
    }
}

/// The claim on a context.
struct Hold(Dispatcher);

impl Drop for Hold {
    fn drop(&mut self) {
        (self.0.context.mlir.library.runtime.release)(self.0.context.address);
    }
}

/// What the handler slot holds.
struct Attachment {
    hold: Arc<Hold>,
    own_handler: Option<Owned>,
    /// Once it is set, the context may be gone.
    has_left_slot: AtomicBool,
}

impl Attachment {
    /// Takes the slot, along with whatever is in it.
    fn install(hold: Arc<Hold>) {
        let slot = hold.0.context.handler();
        slot.fill(Arc::new(Self { own_handler: slot.take(), hold, has_left_slot: false.into() }));
    }
}

impl Callee for Attachment {
    /// The compiler's handler goes outside, so that its logging is not measured.
    #[inline(always)]
    unsafe fn call(&self, body: Body, action: usize) {
        // SAFETY: the caller passes an open action.
        unsafe {
            match &self.own_handler {
                None => self.hold.0.dispatch(body, action),
                Some(handler) => {
                    handler.call(Body::of(&|| self.hold.0.dispatch(body, action)), action)
                }
            }
        }
    }

    /// A compiler that registers a handler after actprof's, as `MlirOptMain` does for its logging,
    /// drops actprof's. With libstdc++ the slot holds the new one by then, so actprof goes back in
    /// beside it. With libc++ it does so when the next pass manager runs.
    fn dropped(self: Arc<Self>, place: Option<usize>) {
        let context = self.hold.0.context;
        if place.is_none() || self.has_left_slot.load(Relaxed) {
            return;
        }
        if place == Some(context.handler) {
            // The context is being destroyed.
            self.has_left_slot.store(true, Relaxed);
        } else if !context.handler().calls_rust::<Self>() {
            self.has_left_slot.store(true, Relaxed);
            // A compiler that has kept a copy calls it from its new handler.
            if Arc::strong_count(&self) == 1 {
                Self::install(self.hold.clone());
            }
        }
    }
}
