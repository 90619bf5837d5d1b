use std::sync::atomic::{AtomicUsize, Ordering};

/// What all runs of one pass or pattern have in common.
#[derive(Debug)]
pub struct Site {
    id: usize,
    /// `pass`, `pattern`, `analysis`, `pipeline`, or any tag of the host's own.
    pub kind: String,
    /// The spelling that reports use.
    pub name: String,
    /// Other spellings that selectors accept, such as a class name.
    pub aliases: Vec<String>,
    /// Whether the host survives a veto.
    pub skippable: Skippable,
}

/// Whether a site's actions may be left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skippable {
    /// The work is optional, so any selector may skip it.
    Yes,
    /// Skipping the action also drops the work inside it or changes the program, so a wildcard must
    /// not skip it.
    ByName,
    /// The host needs the work, so the stack ignores a veto.
    No,
}

impl Site {
    /// A skippable site with one spelling.
    pub fn new(kind: impl Into<String>, name: impl Into<String>) -> Self {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self {
            id,
            kind: kind.into(),
            name: name.into(),
            aliases: vec![],
            skippable: Skippable::Yes,
        }
    }

    /// A site of kind `pass`.
    pub fn pass(name: impl Into<String>) -> Self {
        Self::new("pass", name)
    }

    /// Adds a spelling.
    pub fn alias(mut self, alias: impl Into<String>) -> Self {
        self.aliases.push(alias.into());
        self
    }

    /// Says whether the host survives a veto.
    pub fn skippable(self, skippable: Skippable) -> Self {
        Self { skippable, ..self }
    }

    /// A small number that no other site in this process has.
    #[inline]
    pub fn id(&self) -> usize {
        self.id
    }
}
