//! Runs each call of a native function as an action.

use super::moment::{self, Refusal};
use crate::open::{self, Entry};
use actprof_attach::patch::{
    Around, Call, Exit, Link, MAX_CALL_SITES, Memory, true_return_address,
};
use actprof_attach::{Host, contain};
use actprof_core::select::print_name;
use actprof_core::{Bookkeeping, Hints, Hook, Outcome, Stack, Unit};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::*};

const OVERLAP: &str = "a function and a pass did not end in the reverse order of their beginning, as after \
                       longjmp or a switch of stacks, so their numbers are mixed; select only one of them";

/// The watchers that have missed a call and have yet to say so, each leading to the next.
static UNREPORTED: AtomicPtr<Watcher> = AtomicPtr::new(null_mut());

pub struct Watcher {
    stack: &'static Stack,
    hook: &'static Hook,
    hosts: &'static [&'static Host],
    number: usize,
    has_missed: AtomicBool,
    has_come_late: AtomicBool,
    next_unreported: AtomicPtr<Watcher>,
}

/// Whether the watched call whose return address is at `place` is among this thread's callers.
pub fn is_running(place: usize) -> bool {
    let [return_address] = Memory::copy_words(place);
    true_return_address(return_address).is_some()
}

/// Tells of the calls that were missed. A miss cannot tell of itself, as it comes at a bad moment.
pub fn report_misses() {
    let first = if UNREPORTED.load(Relaxed).is_null() {
        null_mut()
    } else {
        UNREPORTED.swap(null_mut(), Acquire)
    };
    // SAFETY: watchers are leaked.
    let read = |watcher: *mut Watcher| unsafe { watcher.as_ref() };
    for watcher in std::iter::successors(read(first), |at| read(at.next_unreported.load(Relaxed))) {
        let site = watcher.hook.site();
        watcher.stack.sink().note("loss", &format!(
            "some calls of {} are missing, since no action could begin at that moment: in a signal handler \
             that interrupted the C library or actprof, with little stack left, inside the allocator, or past \
             {MAX_CALL_SITES} calling places; select a caller instead",
            print_name(&site.kind, &site.name)
        ));
    }
}

impl Watcher {
    pub fn leak(
        stack: &'static Stack,
        hook: Hook,
        hosts: &'static [&'static Host],
    ) -> &'static Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        moment::prepare();
        let (number, has_missed, has_come_late) =
            (COUNT.fetch_add(1, Relaxed), false.into(), false.into());
        let (hook, next_unreported) = (Box::leak(Box::new(hook)), AtomicPtr::default());
        Box::leak(Box::new(Self {
            stack,
            hook,
            hosts,
            number,
            has_missed,
            has_come_late,
            next_unreported,
        }))
    }

    /// That of the pass around the call, else that of the phase or process, else the process's input.
    fn unit(&self) -> Unit<'static> {
        let of_pass = self.hosts.iter().find_map(|host| (host.current_unit)());
        of_pass.map_or_else(open::enclosing_unit, |name| name.unit().to_static())
    }

    fn warn_of_late_call(&self) {
        if !self.has_come_late.swap(true, Relaxed) {
            let site = self.hook.site();
            self.stack.sink().warn(&format!(
                "{} is also called while its thread or process exits, and those calls have no row",
                print_name(&site.kind, &site.name)
            ));
        }
    }

    fn begin(&self, call: Call) -> *mut Link {
        report_misses();
        let link = Box::into_raw(Box::<Link>::default());
        let hints = Hints { frame: Some(call.place), ..Hints::default() };
        let action = open::begin(self.hook, self.unit(), hints);
        let entry = Entry { key: link as usize, place: Some(call.place), action };
        open::with_entries(|entries| entries.push(entry));
        link
    }
}

impl Around for Watcher {
    fn admits(&self, call: Call) -> bool {
        let verdict = moment::check(self.number, call);
        if verdict == Err(Refusal::Unsafe) {
            self.miss();
        }
        verdict.is_ok()
    }

    fn enter(&self, call: Call) -> Option<*mut Link> {
        let _bookkeeping = Bookkeeping::start();
        if open::has_thread_ended() {
            contain(self.stack, || self.warn_of_late_call());
            return None;
        }
        contain(self.stack, || self.begin(call))
    }

    fn leave(&self, link: *mut Link, is_unwinding: bool) {
        self.end(link, if is_unwinding { Exit::Unwound } else { Exit::Returned });
    }

    fn end(&self, link: *mut Link, exit: Exit) {
        let _bookkeeping = Bookkeeping::start();
        if open::overlaps_pass(link as usize) {
            self.stack.sink().note("loss", OVERLAP);
        }
        let has_returned = matches!(exit, Exit::Returned | Exit::ReturnedPastOthers);
        let outcome = if has_returned { Outcome::Done } else { Outcome::Failed };
        contain(self.stack, || match exit {
            Exit::Returned | Exit::Unwound => open::end(link as usize, outcome),
            _ => open::in_doubt(|| open::end(link as usize, outcome)),
        });
        // SAFETY: `begin` leaked this box, and its call is over.
        drop(unsafe { Box::from_raw(link) });
    }

    fn miss(&self) {
        if !self.has_missed.swap(true, Relaxed) {
            let _ = UNREPORTED.fetch_update(Release, Relaxed, |first| {
                self.next_unreported.store(first, Relaxed);
                Some(std::ptr::from_ref(self).cast_mut())
            });
        }
    }
}
