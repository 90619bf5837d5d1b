//! What one file holds of the hosts.

use crate::{Host, Use, Want};
use actprof_patch::Prologue;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The hosts in a program or library. It holds no run-time address, so it can be cached.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// By [`Host::title`].
    pub hosts: BTreeMap<String, Found>,
    /// It is a program, and no library.
    pub is_program: bool,
    /// The kernel starts it with no dynamic linker, so nothing can be preloaded into it.
    pub is_static: bool,
    /// It calls actprof's C ABI.
    pub uses_actprof: bool,
    /// Which of the names that were asked about it imports.
    pub imports: Vec<String>,
    /// The functions that are actions by themselves.
    pub functions: Vec<Named>,
    /// How many more were recognised, and left out for being too many.
    pub unlisted_functions: usize,
}

/// A function that was recognised by its symbol.
#[derive(Debug, Serialize, Deserialize)]
pub struct Named {
    /// What it was recognised as.
    pub kind: String,
    /// What it goes by.
    pub name: String,
    /// As in the symbol table, without the suffix of a compiler's copy.
    pub symbol: String,
    /// From the file's load address.
    pub address: u64,
    /// The plan for redirecting it, or why there is none.
    pub prologue: Result<Prologue, String>,
}

/// One host's part in a file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Found {
    /// Such as `22.1.8`, where the file tells.
    pub version: Option<String>,
    /// Whether other files can link against it.
    pub is_exported: bool,
    /// By [`Want::name`]. Empty where the host was recognised by its signature alone.
    pub symbols: BTreeMap<String, Symbol>,
}

/// Where a wanted symbol is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Symbol {
    /// From the file's load address.
    pub address: u64,
    /// For a function that is to be redirected: the plan, or why there is none.
    pub prologue: Option<Result<Prologue, String>>,
}

impl Found {
    /// Whether the file defines the symbol.
    pub fn has(&self, want: &Want) -> bool {
        self.symbols.contains_key(want.name)
    }

    /// Whether the file is the heart of a copy of the host.
    pub fn is_core(&self, host: &Host) -> bool {
        (host.is_core)(&|want| self.has(want))
    }

    /// Whether the file alone has all that attaching to the host needs.
    pub fn is_enough(&self, host: &Host) -> bool {
        self.is_core(host) && (host.missing)(&|want| self.has(want)).is_none()
    }

    /// Whether it has something that only a [`Clue`](crate::Clue) can find.
    pub fn is_by_clues(&self, host: &Host) -> bool {
        host.wants.iter().any(|want| want.symbols.is_empty() && self.has(want))
    }

    /// Whether passes run in this file's code, as opposed to its having some helper of the host's.
    pub fn runs_passes(&self, host: &Host) -> bool {
        self.symbols.is_empty()
            || self.is_core(host)
            || host.wants.iter().any(|want| want.usage == Use::Redirect && self.has(want))
    }
}
