//! The analyses that passes had to compute again, which can explain why a pass grew.

use crate::Report;
use serde_json::Value;

/// A pass computed an analysis that had been computed before, for the same function or module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recomputation<'a> {
    /// The pass that asked for it.
    pub pass: &'a str,
    /// The pass that had invalidated it, where that is known.
    pub invalidator: Option<&'a str>,
    /// The analysis.
    pub analysis: &'a str,
}

impl Report {
    /// The topic of a note of a pass, an analysis and its invalidator, separated by tabs. It is also
    /// the key in `environment` of [`Self::recomputations`], which are no fact to compare.
    pub const RECOMPUTED: &str = "recomputed";

    /// `None` if no process looked for them, as none of an earlier release did.
    pub fn recomputations(&self) -> Option<Vec<Recomputation<'_>>> {
        let notes = match self.environment.get(Self::RECOMPUTED)? {
            Value::Array(notes) => &notes[..],
            note => std::slice::from_ref(note),
        };
        let all = notes.iter().filter_map(|note| {
            let (pass, rest) = note.as_str()?.split_once('\t')?;
            let (analysis, invalidator) = rest.split_once('\t')?;
            let invalidator = Some(invalidator).filter(|name| !name.is_empty());
            Some(Recomputation { pass, invalidator, analysis })
        });
        Some(all.collect())
    }
}
