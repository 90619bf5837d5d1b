//! The text that names a dump.

use actprof_core::Action;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use std::fmt;

/// A newline would start a header line of the dump, and a space separates the fields.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// One open action.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Zone {
    /// The site's kind.
    pub kind: String,
    /// The site's name.
    pub name: String,
    /// The unit's name.
    pub unit: String,
}

impl Zone {
    /// The zone of an action.
    pub fn of(action: &Action) -> Self {
        let site = action.site();
        Self {
            kind: site.kind.clone(),
            name: site.name.clone(),
            unit: action.unit().name.to_string(),
        }
    }
}

/// Says whose instructions a dump holds: `actprof pass cse f3 end`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Label {
    /// The open actions, outermost first. The instructions are the last one's own.
    pub zones: Vec<Zone>,
    /// Whether the last one ended here. Otherwise a nested action began.
    pub ended: bool,
}

impl Label {
    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let (fields, edge) = text.strip_prefix("actprof ")?.rsplit_once(' ')?;
        let fields: Vec<_> =
            fields.split(' ').map(|field| percent_decode_str(field).decode_utf8_lossy()).collect();
        let zone = |[kind, name, unit]: [String; 3]| Zone { kind, name, unit };
        let zones =
            fields.as_chunks().0.iter().map(|fields| zone(fields.clone().map(String::from)));
        Some(Self { zones: zones.collect(), ended: edge == "end" })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("actprof")?;
        for field in self.zones.iter().flat_map(|zone| [&zone.kind, &zone.name, &zone.unit]) {
            write!(out, " {}", utf8_percent_encode(field, ESCAPED))?;
        }
        out.write_str(if self.ended { " end" } else { " part" })
    }
}
