//! From a symbol to a unit.

use actprof_core::{Bookkeeping, Stack, Unit};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

const CACHED_SYMBOLS: usize = 1024;

/// A copy of a unit's name, which outlives the IR that it came from.
pub struct Name(Option<Rc<Spellings>>);

struct Spellings {
    symbol: Box<[u8]>,
    unit: Unit<'static>,
}

/// Demangling takes longer than many a pass, and each function meets hundreds of passes in a row.
#[derive(Default)]
struct Cache {
    last: Option<Rc<Spellings>>,
    all: FxHashMap<Box<[u8]>, Rc<Spellings>>,
}

thread_local!(static CACHE: RefCell<Cache> = RefCell::default());

impl Name {
    /// The name for a symbol, demangled if it is C++'s or Rust's. Finding the symbol is bookkeeping.
    #[inline]
    pub fn of<'a>(symbol: impl FnOnce() -> &'a [u8]) -> Self {
        let _bookkeeping = Bookkeeping::start();
        let symbol = symbol();
        let cached = CACHE.try_with(|cache| {
            let mut cache = cache.try_borrow_mut().ok()?;
            let last = cache.last.as_ref().filter(|last| *last.symbol == *symbol).cloned();
            Some(last.unwrap_or_else(|| cache.turn_to(symbol)))
        });
        Self(Some(cached.ok().flatten().unwrap_or_else(|| Spellings::of(symbol))))
    }

    /// The name of a part of this function, such as a line, or this name if `label` finds none.
    /// Selectors still accept the function's name.
    #[cold]
    pub fn part(self, stack: &Stack, label: impl FnOnce() -> Option<String>) -> Self {
        let _pause = stack.pause();
        let Some(label) = label() else { return self };
        let unit = Unit { name: label.into(), symbol: Some(self.unit().name.into_owned().into()) };
        Self(Some(Rc::new(Spellings { symbol: Box::default(), unit })))
    }

    /// This name, for which selectors also accept the symbol that `other` finds, if it finds one.
    #[cold]
    pub fn also<'a>(self, other: impl FnOnce() -> Option<&'a [u8]>) -> Self {
        let _bookkeeping = Bookkeeping::start();
        let Some(other) = other().filter(|_| self.unit().symbol.is_none()) else { return self };
        let unit = Unit { symbol: Some(owned(other).name), ..self.unit().to_static() };
        Self(Some(Rc::new(Spellings { symbol: Box::default(), unit })))
    }

    /// The unit that handlers see.
    #[inline]
    pub fn unit(&self) -> Unit<'_> {
        self.0.as_ref().map_or_else(Unit::default, |spellings| Unit {
            name: spellings.unit.name.as_ref().into(),
            symbol: spellings.unit.symbol.as_deref().map(Into::into),
        })
    }
}

/// The unit of a symbol, for a caller that keeps it. A plain name is not worth a place in the cache.
pub fn owned(symbol: &[u8]) -> Unit<'static> {
    if actprof_demangle::is_mangled(symbol) {
        Name::of(|| symbol).unit().to_static()
    } else {
        Unit { name: String::from_utf8_lossy(symbol).into_owned().into(), symbol: None }
    }
}

/// `FILE:LINE`, without the file's folders. Compilers write line 0 for what has no place.
pub fn place(file: &[u8], line: u32) -> Option<String> {
    let name = file.rsplit(|&byte| byte == b'/').next().filter(|_| line > 0)?;
    Some(format!("{}:{line}", String::from_utf8_lossy(name)))
}

impl Drop for Name {
    /// Frees the last copy as bookkeeping, so that an enclosing action does not seem to have.
    #[inline]
    fn drop(&mut self) {
        if let Some(last) = self.0.take().filter(|spellings| Rc::strong_count(spellings) == 1) {
            let _bookkeeping = Bookkeeping::start();
            drop(last);
        }
    }
}

impl Cache {
    fn turn_to(&mut self, symbol: &[u8]) -> Rc<Spellings> {
        if self.all.len() >= CACHED_SYMBOLS {
            self.all.clear();
        }
        let known = self.all.get(symbol).cloned();
        let spellings = known.unwrap_or_else(|| {
            self.all.entry(symbol.into()).or_insert(Spellings::of(symbol)).clone()
        });
        self.last.insert(spellings).clone()
    }
}

impl Spellings {
    fn of(symbol: &[u8]) -> Rc<Self> {
        let text = String::from_utf8_lossy(symbol).into_owned();
        let unit = match actprof_demangle::signature(&text) {
            Some(name) => Unit { name: name.into(), symbol: Some(text.into()) },
            None => Unit { name: text.into(), symbol: None },
        };
        Rc::new(Self { symbol: symbol.into(), unit })
    }
}

/// What a function is called: its demangled symbol without parameters, or else the symbol.
pub fn function_name(symbol: &str) -> String {
    actprof_demangle::name(symbol).unwrap_or_else(|| symbol.into())
}
