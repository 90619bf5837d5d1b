//! Reading and writing `report.json`.

use crate::{FORMAT, Report};
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

/// The report's name within a result folder.
pub const REPORT_FILE: &str = "report.json";

/// The largest report that is read.
pub const MAX_REPORT_BYTES: u64 = 1 << 30;

impl Report {
    /// Reads a result folder's report, or a report file.
    pub fn load(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { &path.join(REPORT_FILE) } else { path };
        read(path).with_context(|| format!("cannot read {}", path.display()))
    }

    /// Writes the report as JSON.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        serde_json::to_writer_pretty(&mut out, self)?;
        writeln!(out)?;
        out.flush()
    }
}

fn read(path: &Path) -> Result<Report> {
    let file = File::open(path)?;
    let too_large =
        format!("it is larger than {} MiB; select fewer actions", MAX_REPORT_BYTES >> 20);
    ensure!(file.metadata()?.len() <= MAX_REPORT_BYTES, too_large);
    let text = io::read_to_string(file.take(MAX_REPORT_BYTES))?;
    let mut report: Report = match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(report) => report,
        Err(error) if error.is_eof() => {
            bail!("it is cut short ({error}); copy it again or run again")
        }
        Err(error) => {
            bail!("it is not an actprof report ({error}); name a folder from `actprof run`")
        }
    };
    ensure!(
        report.format == FORMAT,
        "it has format {}, not {FORMAT}; upgrade actprof",
        report.format
    );
    report.combine_rows(|_, _| {});
    Ok(report)
}
