//! Writing a report, and adding to a packed one without reading its rows.

use super::{MAX_PLAIN_BYTES, PACKED_FORMAT};
use crate::{Part, Report, Stored};
use serde::Serialize;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

/// A packed report starts with its parts, so that the rest can be replaced when one is added.
const PACKED_START: &str = "{\n  \"parts\": [";
/// What follows the other keys of a plain report.
pub(super) const ROWS_START: &str = ",\n  \"actions\": [";
const BUFFER_BYTES: usize = 64 << 10;
/// Ends a list whose items each have a line.
const LIST_END: &str = "\n  ]";

/// The report's keys but `actions`, each on a line of its own, without the braces around them.
fn head_lines(head: &Report, format: u32) -> io::Result<String> {
    let text = serde_json::to_string_pretty(&Report { format, ..head.without_rows() })?;
    let lines =
        text.strip_prefix('{').and_then(|text| text.strip_suffix(",\n  \"actions\": []\n}"));
    lines.map(String::from).ok_or_else(|| io::Error::other("the rows are not a report's last key"))
}

fn write_items<T: Serialize>(
    out: &mut impl Write,
    items: impl IntoIterator<Item = T>,
) -> io::Result<()> {
    for (index, item) in items.into_iter().enumerate() {
        out.write_all(if index == 0 { b"\n    " } else { b",\n    " })?;
        serde_json::to_writer(&mut *out, &item)?;
    }
    out.write_all(LIST_END.as_bytes())
}

fn write_plain<R: Serialize>(
    out: impl Write,
    head: &Report,
    rows: impl IntoIterator<Item = R>,
    parts: &[Part],
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    write!(out, "{{{}{ROWS_START}", head_lines(head, head.format)?)?;
    write_items(&mut out, rows)?;
    if !parts.is_empty() {
        out.write_all(b",\n  \"parts\": [")?;
        write_items(&mut out, parts)?;
    }
    out.write_all(b"\n}\n")?;
    out.flush()
}

/// What follows [`PACKED_START`], or the last part that is there and a comma.
fn write_packed(out: &mut impl Write, parts: &[Part], totals: &Report) -> io::Result<()> {
    write_items(out, parts)?;
    write!(out, ",{},\n  \"totals\": [", head_lines(totals, PACKED_FORMAT)?)?;
    write_items(out, &totals.actions)?;
    out.write_all(b"\n}\n")
}

impl Report {
    /// Writes the report as JSON.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        write_plain(out, self, &self.actions, &[])
    }
}

impl Stored {
    /// Writes JSON that lists every row, however many there are.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        if !self.is_small() {
            return write_plain(out, &self.head, self.actions().iter().flatten(), &[]);
        }
        // A selection leaves units in the parts that no row has.
        let mut tidy = self.clone();
        tidy.tidy();
        tidy.write_small(out)
    }

    fn is_small(&self) -> bool {
        let add = |sum: usize, part: &Part| {
            Some(sum + part.listed_bytes()).filter(|&sum| sum <= MAX_PLAIN_BYTES)
        };
        self.parts.iter().try_fold(0, add).is_some()
    }

    /// The plain form, with each row's input. There must be one part for each input, in order.
    fn write_small(&self, out: impl Write) -> io::Result<()> {
        let inputs = Vec::from_iter(self.parts.iter().filter_map(|part| part.input.as_deref()));
        // With no more than one known input, the coverage already names it, so no parts are written.
        let is_plain = inputs.is_empty()
            || self.parts.len() == 1 && self.head.inputs().is_some_and(|all| all == inputs);
        let parts = if is_plain { &[] } else { &self.parts[..] };
        write_plain(out, &self.head, self.actions().iter().flatten(), parts)
    }
}

/// Writes `report.json` in the form that suits its size.
pub(crate) fn write(stored: &mut Stored, out: impl Write) -> io::Result<()> {
    if stored.is_small() {
        stored.parts.sort_by(|a, b| a.input.cmp(&b.input));
        if !stored.parts.is_sorted_by(|a, b| a.input < b.input) {
            stored.tidy();
        }
        return stored.write_small(out);
    }
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    out.write_all(PACKED_START.as_bytes())?;
    write_packed(&mut out, &stored.parts, &stored.to_totals())?;
    out.flush()
}

/// All that follows the parts of a packed report.
pub(crate) struct Tail {
    /// Where the last part ends.
    start: u64,
    /// The report's keys, with one row for each kind and name.
    pub totals: Report,
}

impl Tail {
    /// Reads the tail of a report. Returns `None` unless the report is packed and still laid out as
    /// actprof wrote it.
    pub fn read(path: &Path) -> Option<Self> {
        let (mut file, mut start) = (File::open(path).ok()?, [0; PACKED_START.len()]);
        file.read_exact(&mut start).ok().filter(|()| start == PACKED_START.as_bytes())?;
        let length = file.metadata().ok()?.len();
        let marker = format!("{LIST_END},\n  \"format\": {PACKED_FORMAT},");
        let mut size = 1 << 17;
        loop {
            let (from, mut bytes) = (length.saturating_sub(size), vec![]);
            file.seek(SeekFrom::Start(from)).and_then(|_| file.read_to_end(&mut bytes)).ok()?;
            if let Some(at) = bytes.windows(marker.len()).rposition(|at| at == marker.as_bytes()) {
                let keys = str::from_utf8(&bytes[at + LIST_END.len() + 1..]).ok()?;
                let json = format!("{{{}", keys.replace("\n  \"totals\": [", "\"actions\": ["));
                let totals = Report { format: crate::FORMAT, ..serde_json::from_str(&json).ok()? };
                return Some(Self { start: from + at as u64, totals });
            }
            size = size.checked_mul(4).filter(|_| from > 0)?;
        }
    }

    /// Merges the totals and all other keys of `added` into this tail. Its parts are saved
    /// separately.
    pub fn add(&mut self, added: &Stored) {
        let mut rows = std::mem::take(&mut self.totals.actions);
        let knows_inputs = self.totals.inputs().is_some();
        rows.extend(added.actions().totals());
        crate::report::combine(&mut rows, |_, _| {});
        let mut sum = Stored::new(std::mem::take(&mut self.totals), vec![]);
        sum.merge(added.clone());
        self.totals = Report { actions: rows, ..sum.head };
        if !knows_inputs {
            self.totals.set_coverage(None);
        }
    }

    /// Puts `parts` and this tail in the place of the tail that was read.
    pub fn save(&self, parts: &[Part], path: &Path) -> io::Result<()> {
        let mut bytes = if parts.is_empty() { vec![] } else { b",".to_vec() };
        write_packed(&mut bytes, parts, &self.totals)?;
        let mut file = File::options().write(true).open(path)?;
        // Readers wait for this lock, where the file system has locks.
        let _ = file.lock();
        // Spaces claim the room first, so that a full disk leaves the earlier report whole.
        let old_length = (file.seek(SeekFrom::End(0))? - self.start) as usize;
        file.write_all(&vec![b' '; bytes.len().saturating_sub(old_length)])?;
        bytes.resize(bytes.len().max(old_length), b' ');
        file.seek(SeekFrom::Start(self.start))?;
        file.write_all(&bytes)
    }
}
