//! The spread of a result's numbers over the compiles of `actprof run --runs`.
//!
//! The report has each action's totals. [`FILE`] has the same by unit and by native function.

mod functions;
mod record;

pub use functions::{ByFunction, Functions};
pub use record::record;

use crate::gate::Alignment;
use actprof_results::{Report, Row, Runs, Series};
use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

/// The file of a result folder that holds the [`Detail`].
pub const FILE: &str = "runs.json.gz";
const FORMAT: u32 = 1;
/// A small damaged file may unpack to any size.
const MOST_UNPACKED_BYTES: u64 = 1 << 30;

type ByAction<T> = BTreeMap<String, BTreeMap<String, T>>;

#[derive(Default, Serialize, Deserialize)]
pub struct Detail {
    format: u32,
    /// How many compiles there were.
    count: usize,
    /// By kind, name and unit: how far each compile was from the row, where any was.
    units: ByAction<BTreeMap<String, Series>>,
    /// The native functions of each metric.
    pub functions: BTreeMap<String, Functions>,
}

impl Detail {
    pub fn read(path: &Path) -> Result<Self> {
        let mut json = vec![];
        GzDecoder::new(File::open(path)?).take(MOST_UNPACKED_BYTES).read_to_end(&mut json)?;
        let detail: Self = serde_json::from_slice(&json)?;
        ensure!(detail.format == FORMAT, "a later release of actprof wrote it");
        ensure!(detail.functions.values().all(Functions::is_whole), "an index leads nowhere");
        Ok(detail)
    }

    /// The detail of a result folder, if it has any. For one compile, its native functions serve.
    pub fn of_result(dir: &Path, report: &Report) -> Result<Option<Self>> {
        let (path, count) = (dir.join(FILE), report.runs().map_or(1, |runs| runs.count));
        let damaged = || format!("cannot read {}; measure again, or remove it", path.display());
        let stored = path.is_file().then(|| Self::read(&path).with_context(damaged)).transpose()?;
        // The file outlives its meaning when another run is added to the folder.
        match stored.filter(|stored| stored.count == count) {
            None if count == 1 => {
                let functions = Functions::of_runs(&[dir], report)?;
                Ok(Some(Self { format: FORMAT, count, functions, ..Self::default() }))
            }
            stored => Ok(stored),
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let mut packer = GzEncoder::new(vec![], Compression::default());
        packer.write_all(&serde_json::to_vec(self)?)?;
        Ok(fs::write(path, packer.finish()?)?)
    }
}

/// One side of a comparison. A result of one compile has one value in each series.
pub struct Spread {
    runs: Runs,
    /// What was kept of the single runs, or `None` if the folder lacks that file.
    detail: Option<Detail>,
}

impl Spread {
    pub fn new(runs: Runs, detail: Option<Detail>) -> Self {
        Self { runs, detail }
    }

    /// The spreads of two results. Adds to `notes` what a side lacks.
    pub fn load_pair(sides: [(&Path, &Report); 2], notes: &mut Vec<String>) -> Result<[Self; 2]> {
        let is_needed = sides.iter().any(|(_, report)| report.runs().is_some());
        let mut load = |side: &str, (dir, report): (&Path, &Report)| -> Result<Self> {
            let mut runs = report.runs().unwrap_or_default();
            runs.count = runs.count.max(1);
            let detail = if is_needed { Detail::of_result(dir, report)? } else { None };
            if is_needed && runs.count == 1 {
                notes.push(format!(
                    "{side} holds one run, so it has no spread of its own, and only a larger growth \
                     can fail; measure it with --runs 5"
                ));
            } else if is_needed && detail.is_none() {
                notes.push(format!(
                    "{side} lacks {FILE}, so only each action's total can be judged; keep the whole \
                     result folder"
                ));
            }
            Ok(Self { runs, detail })
        };
        Ok([load("BASE", sides[0])?, load("NEW", sides[1])?])
    }

    /// How many compiles there were.
    pub fn count(&self) -> usize {
        self.runs.count
    }

    /// Follows what was done to the result's rows. Only the base's actions are renamed.
    pub fn align(&mut self, alignment: &Alignment, is_base: bool) {
        fn rename<T>(all: &mut ByAction<T>, alignment: &Alignment) {
            for (old, new) in &alignment.renames {
                if let Some(value) = all.get_mut(&*old.0).and_then(|names| names.remove(&*old.1)) {
                    all.entry((*new.0).into()).or_default().insert((*new.1).into(), value);
                }
            }
        }
        if is_base {
            rename(&mut self.runs.actions, alignment);
            self.detail.iter_mut().for_each(|detail| rename(&mut detail.units, alignment));
        }
        for functions in self.detail.iter_mut().flat_map(|detail| detail.functions.values_mut()) {
            functions.change_nests(|actions| alignment.apply(actions, is_base));
        }
    }

    /// An action's total in each compile, where `amount` is the total of its rows.
    pub fn of_action(&self, (kind, name): (&str, &str), metric: &str, amount: i64) -> Vec<f64> {
        let Some(values @ [.., last]) = self.runs.of(kind, name, metric) else {
            return vec![amount as f64; self.count()];
        };
        values.iter().map(|&value| amount as f64 + (value as f64 - *last as f64)).collect()
    }

    /// The sum of some of an action's rows in each compile, if the units' spread is known.
    pub fn of_rows(&self, rows: &[&Row], metric: &str, amount: i64) -> Option<Vec<f64>> {
        let (units, mut sums) = (&self.detail.as_ref()?.units, vec![amount as f64; self.count()]);
        let distances =
            |row: &&Row| units.get(&*row.kind)?.get(&*row.name)?.get(&*row.unit)?.get(metric);
        for distances in rows.iter().filter_map(distances) {
            sums.iter_mut().zip(distances).for_each(|(sum, distance)| *sum += *distance as f64);
        }
        Some(sums)
    }

    /// An action's amount by native function in each compile, if the metric is known by function.
    pub fn by_function(&self, action: (&str, &str), metric: &str) -> Option<ByFunction<'_>> {
        let total = metric.strip_prefix("self_");
        let functions = self.detail.as_ref()?.functions.get(total.unwrap_or(metric))?;
        Some(functions.of_action(action, total.is_some(), self.count()))
    }
}
