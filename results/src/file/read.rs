//! Reading a report of either format.

use super::write::ROWS_START;
use super::{MAX_REPORT_BYTES, PACKED_FORMAT, REPORT_FILE, Tail};
use crate::{FORMAT, Part, Report, Stored};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

impl Report {
    /// Reads a result folder's report, or a report file.
    pub fn load(path: &Path) -> Result<Self> {
        Ok(Stored::load(path)?.to_report())
    }
}

impl Stored {
    /// Reads a result folder's report, or a report file.
    pub fn load(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { &path.join(REPORT_FILE) } else { path };
        read(path).with_context(|| format!("cannot read {}", path.display()))
    }
}

/// The keys that a `report.json` of format 1 or 2 may have.
#[derive(Deserialize)]
struct Contents {
    actions: Option<Vec<crate::Row>>,
    parts: Option<Vec<Part>>,
    #[serde(flatten)]
    head: serde_json::Map<String, serde_json::Value>,
}

fn parse(json: &[u8]) -> serde_json::Result<Stored> {
    use serde::de::Error;
    let Contents { actions, parts, mut head } = serde_json::from_slice(json)?;
    head.insert("actions".into(), serde_json::json!([]));
    let mut head = Report::deserialize(serde_json::Value::Object(head))?;
    let checked = parts.iter().flatten().try_for_each(Part::check);
    if head.format == PACKED_FORMAT {
        checked.map_err(Error::custom)?;
        head.format = FORMAT;
        return Ok(Stored::new(head, parts.ok_or(Error::missing_field("parts"))?));
    }
    head.actions = actions.ok_or(Error::missing_field("actions"))?;
    head.combine_rows();
    // The listed rows are the result. After an edit of them, the parts no longer say where from.
    let parts = parts.filter(|_| checked.is_ok());
    let stored = parts.map(|parts| Stored::new(head.without_rows(), parts));
    let agrees = |stored: &Stored| stored.to_report().actions == head.actions;
    Ok(stored.filter(agrees).unwrap_or_else(|| head.into()))
}

fn read(path: &Path) -> Result<Stored> {
    let file = File::open(path)?;
    // A run may be adding to it in place. A pipe has no lock, and needs none.
    let _ = file.lock_shared();
    let too_large =
        || format!("it is larger than {} MiB; select fewer actions", MAX_REPORT_BYTES >> 20);
    ensure!(file.metadata()?.len() <= MAX_REPORT_BYTES, too_large());
    // The length is only a hint, since the report may come through a pipe.
    let mut bytes = Vec::with_capacity(file.metadata()?.len() as usize);
    file.take(MAX_REPORT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_REPORT_BYTES, too_large());
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);

    let parsed = parse(json);
    // A report of a later format may fail to parse, and its number is then the better explanation.
    let format = parsed.as_ref().map(|stored| stored.head.format).unwrap_or_else(|_| {
        serde_json::from_slice(json).map_or(FORMAT, |header: Header| header.format)
    });
    ensure!(
        [FORMAT, PACKED_FORMAT].contains(&format),
        "it has format {format}, not {FORMAT} or {PACKED_FORMAT}; upgrade actprof"
    );
    match parsed {
        Ok(stored) => Ok(stored),
        Err(error) if error.is_eof() => {
            bail!("it is cut short ({error}); copy it again or run again")
        }
        Err(_) if json.starts_with(b"version https://git-lfs") => {
            bail!("it is a Git LFS pointer; run `git lfs pull`")
        }
        Err(_) if json.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"<<<<<<< ")) => {
            bail!("it holds a merge conflict; take one side's whole file, or run again")
        }
        Err(_) if str::from_utf8(json).is_err() => {
            bail!("it is not UTF-8 text; unpack it, or save it as UTF-8")
        }
        Err(error) if json.windows(9).any(|key| key == b"\"actions\"") => {
            bail!("it is not an actprof report any more ({error}); undo the edit, or run again")
        }
        Err(error) => {
            bail!("it is not an actprof report ({error}); name a folder from `actprof run`")
        }
    }
}

/// The `files` of a report that is laid out as actprof wrote it, without reading its rows.
pub(crate) fn list_files(path: &Path) -> Option<BTreeSet<String>> {
    if let Some(tail) = Tail::read(path) {
        return Some(tail.totals.files);
    }
    let (mut file, mut head) =
        (BufReader::new(File::open(path).ok()?.take(MAX_REPORT_BYTES)), vec![]);
    let ends = |head: &[u8]| {
        head.strip_suffix(b"\n").is_some_and(|at| at.ends_with(ROWS_START.as_bytes()))
    };
    while !ends(&head) {
        file.read_until(b'\n', &mut head).ok().filter(|&length| length > 0)?;
    }
    head.extend(b"]}");
    let Listing { format, files } = serde_json::from_slice(&head).ok()?;
    (format == FORMAT).then_some(files)
}

#[derive(Deserialize)]
struct Listing {
    format: u32,
    files: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}
