//! Native functions from the files that other tools read, for folders that have no others.

use actprof_callgrind::{INSTRUCTIONS, Profiles, SELF_INSTRUCTIONS, file_name};
use actprof_core::select::print_name;
use actprof_results::{Stored, Text};
use actprof_stacks::{FOLDED_FILE, SAMPLES};
use actprof_stacks::{Function, POOLED_UNIT, Place, Stacks};
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

const MAX_BYTES: u64 = 1 << 30;

fn open(path: &Path) -> Result<File> {
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= MAX_BYTES, "it is larger than {} MiB", MAX_BYTES >> 20);
    Ok(file)
}

/// The metrics that [`read`] can find stacks of.
pub const METRICS: [&str; 2] = [INSTRUCTIONS, SAMPLES];

/// Reads a folder that has no file of native functions for `metric`. It may add to the notes.
pub fn read(metric: &str, dir: &Path, notes: &mut Vec<String>) -> Result<Stacks> {
    match metric {
        INSTRUCTIONS => instructions(dir, notes),
        SAMPLES => samples(dir),
        _ => Ok(Stacks::default()),
    }
}

fn samples(dir: &Path) -> Result<Stacks> {
    let path = dir.join(FOLDED_FILE);
    if !path.is_file() {
        return Ok(Stacks::default());
    }
    let read = || anyhow::Ok(actprof_stacks::folded::read(&io::read_to_string(open(&path)?)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A profile also holds the actions nested in its own, without saying which they are. So only those
/// of the innermost actions can be added up.
fn instructions(dir: &Path, notes: &mut Vec<String>) -> Result<Stacks> {
    let (mut stacks, mut outer) = (Stacks::default(), vec![]);
    if !dir.join("callgrind").is_dir() {
        return Ok(stacks);
    }
    for rows in Stored::load(dir)?.actions().iter() {
        let Some(first) = rows.first() else { continue };
        let name = print_name(&first.kind, &first.name);
        let path = dir.join(file_name(&name));
        if !path.is_file() {
            continue;
        }
        if rows
            .iter()
            .any(|row| row.metrics.get(INSTRUCTIONS) != row.metrics.get(SELF_INSTRUCTIONS))
        {
            outer.push(name);
            continue;
        }
        let (mut reader, mut dumps) = (Profiles::default(), vec![]);
        let mut read =
            || anyhow::Ok(reader.read(BufReader::new(open(&path)?), |at| dumps.push(at))?);
        read().with_context(|| format!("cannot read {}", path.display()))?;
        let unit = if rows.len() == 1 { first.unit.clone() } else { Text::from(POOLED_UNIT) };
        let actions = vec![(first.kind.clone(), first.name.clone())];
        let own = dumps.iter().flat_map(|dump| reader.own_costs(&dump.profile)).map(|cost| {
            let function = Function {
                file: cost.file.map(String::from),
                line: cost.line,
                ..Function::new(&cost.name, cost.binary)
            };
            ([stacks.intern(function)].into(), cost.instructions)
        });
        let own: Vec<_> = own.collect();
        stacks.add(Place { input: None, actions, unit }, own);
    }
    if !outer.is_empty() {
        notes.push(format!(
            "{} has the functions of {} only together with those of the actions inside, so they \
             are left out; callgrind_annotate shows them, and a new run keeps them apart",
            dir.display(),
            outer.join(", ")
        ));
    }
    Ok(stacks)
}
