//! From a symbol to a unit.

use actprof_core::Unit;
use actprof_results::MAX_NAME_BYTES;
use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::{self, Write};

const CACHED_SYMBOLS: usize = 1024;

// Demangling takes longer than many a pass, and each function meets hundreds of passes.
thread_local!(static DEMANGLED: RefCell<HashMap<String, Option<String>>> = RefCell::default());

pub fn unit(symbol: &[u8]) -> Unit<'static> {
    let symbol = String::from_utf8_lossy(symbol).into_owned();
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
    match is_mangled.then(|| cached(&symbol)).flatten() {
        Some(name) => Unit { name: name.into(), symbol: Some(symbol.into()) },
        None => Unit { name: symbol.into(), symbol: None },
    }
}

fn cached(symbol: &str) -> Option<String> {
    let look_up = |cache: &RefCell<HashMap<String, Option<String>>>| {
        let mut cache = cache.borrow_mut();
        if let Some(name) = cache.get(symbol) {
            return name.clone();
        }
        if cache.len() >= CACHED_SYMBOLS {
            cache.clear();
        }
        cache.entry(symbol.into()).or_insert(demangle(symbol)).clone()
    };
    DEMANGLED.try_with(look_up).unwrap_or_else(|_| demangle(symbol))
}

fn demangle(symbol: &str) -> Option<String> {
    let mut name = Bounded(String::new());
    // Rust's older scheme is also valid C++, so Rust goes first. It ends in a hash, as C++ does not.
    match rustc_demangle::try_demangle(symbol) {
        Ok(rust) if symbol.starts_with("_R") || symbol.contains("17h") => {
            write!(name, "{rust:#}").ok()?
        }
        _ => {
            let options = cpp_demangle::DemangleOptions::new().no_return_type();
            cpp_demangle::Symbol::new(symbol)
                .ok()?
                .structured_demangle(&mut name, &options)
                .ok()?;
        }
    }
    Some(name.0)
}

/// Gives up on a name that would be cut anyway: a short symbol can stand for megabytes.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() <= MAX_NAME_BYTES { Ok(()) } else { Err(fmt::Error) }
    }
}
