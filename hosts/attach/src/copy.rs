//! Sorts the files of a process into copies of a host.

use crate::library::WHAT_STILL_WORKS;
use crate::{Found, Host, Survey, Symbol, Use, Want};
use actprof_patch::is_redirected;
use std::path::{Path, PathBuf};

/// The kind, in a survey, of a function that has the address of a selected one, and another name.
pub(crate) const TWIN: &str = "twin";

/// A file that a process has loaded.
pub struct Loaded {
    /// For messages.
    pub path: PathBuf,
    /// What its addresses count from.
    pub base: usize,
    /// What it holds.
    pub survey: Survey,
}

impl Loaded {
    /// The other names of the selected function at that address in the file.
    pub fn twins(&self, address: u64) -> impl Iterator<Item = &str> {
        let twins = self.survey.functions.iter().filter(move |named| named.address == address);
        twins.filter(|named| named.kind == TWIN).map(|twin| &*twin.name)
    }

    /// Whether it is the heart of a copy of some host, and none of its functions is redirected.
    pub fn is_unattached(&self, hosts: &[&'static Host]) -> bool {
        let mut copies =
            hosts.iter().flat_map(|host| HostCopy::all(host, std::slice::from_ref(self)));
        copies.any(|copy| copy.obstacle().is_none() && !copy.is_attached())
    }
}

/// One copy of a host: the file at its heart and, where it is built as many libraries, the others.
pub struct HostCopy<'a> {
    pub(crate) host: &'static Host,
    /// The heart comes first.
    files: Vec<(&'a Loaded, &'a Found)>,
}

impl<'a> HostCopy<'a> {
    /// The copies among files that were loaded together, those that cannot be attached to included.
    pub fn all(host: &'static Host, files: &'a [Loaded]) -> Vec<Self> {
        let found =
            files.iter().filter_map(|file| Some((file, file.survey.hosts.get(host.title)?)));
        let (hearts, parts): (Vec<_>, Vec<_>) = found.partition(|&(file, found)| {
            let is_shared = found.is_exported && !file.survey.is_program;
            found.is_core(host) || found.runs_passes(host) && !is_shared
        });
        // Of several copies that export their symbols, none can be told to be the one that a part uses.
        let sharing = hearts.iter().filter(|(_, found)| found.is_exported).count();
        let copy = |heart: (&'a Loaded, &'a Found)| {
            let parts = if heart.1.is_exported && sharing == 1 { &parts[..] } else { &[] };
            Self { host, files: [&[heart], parts].concat() }
        };
        hearts.into_iter().map(copy).collect()
    }

    /// The file at its heart.
    pub fn path(&self) -> &'a Path {
        &self.files[0].0.path
    }

    /// The host's version, where a file tells.
    pub fn version(&self) -> Option<&'a str> {
        self.files.iter().find_map(|(_, found)| found.version.as_deref())
    }

    /// Whether one of its files has the symbol.
    pub fn has(&self, want: &Want) -> bool {
        self.symbol(want).is_some()
    }

    /// Whether it was found by following [`Clue`](crate::Clue)s.
    pub fn is_by_clues(&self) -> bool {
        self.files[0].1.is_by_clues(self.host)
    }

    /// A symbol, with its address in the process.
    pub(crate) fn symbol(&self, want: &Want) -> Option<(usize, &'a Symbol)> {
        self.files.iter().find_map(|(file, found)| {
            let symbol = found.symbols.get(want.name)?;
            Some((file.base.wrapping_add(symbol.address as usize), symbol))
        })
    }

    pub(crate) fn is_attached(&self) -> bool {
        let mut symbols = self.host.wants.iter().filter_map(|want| self.symbol(want));
        symbols.any(|(address, symbol)| symbol.prologue.is_some() && is_redirected(address))
    }

    /// Why it cannot be attached to, and what to do. Hosts that are stripped in one file have the same.
    pub fn obstacle(&self) -> Option<String> {
        let (file, found) = self.files[0];
        let title = self.host.title;
        let immovable = |want: &&Want| {
            let reason = self.symbol(want)?.1.prologue.as_ref()?.as_ref().err()?;
            Some((
                format!("{title}, whose {} cannot be redirected, since {reason}", want.name),
                "try another build",
            ))
        };
        let (cause, fix) = if found.symbols.is_empty() {
            let stripped =
                file.survey.hosts.iter().rev().filter(|(_, found)| found.symbols.is_empty());
            let titles: Vec<_> = stripped.map(|(title, _)| title.as_str()).collect();
            let fix = "use a build that keeps its symbol table, put its debug file beside it";
            (
                format!(
                    "{} statically and is stripped, and its strings do not lead to its functions",
                    titles.join(" and ")
                ),
                fix,
            )
        } else if let Some(want) = (self.host.missing)(&|want| self.has(want)) {
            (
                format!("{title} but has no symbol for {}", want.name),
                "use a build that keeps its whole symbol table",
            )
        } else {
            self.host.wants.iter().filter(|want| want.usage == Use::Redirect).find_map(immovable)?
        };
        Some(format!(
            "{} links {cause}, so no handler reaches its passes, not even --skip; {fix}, or \
             {WHAT_STILL_WORKS}",
            file.path.display()
        ))
    }
}
