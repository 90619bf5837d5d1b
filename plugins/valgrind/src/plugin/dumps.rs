//! From Callgrind's dumps to a profile for each action name, and to functions by action and input.

use super::callgrind::DUMPS;
use crate::callgrind::meter::MIXED;
use crate::callgrind::{Label, Profile, Profiles, Zone};
use actprof_callgrind::{COUNTER_FACT, SELF_INSTRUCTIONS, file_name};
use actprof_core::select::print_name;
use actprof_plugin::{Outputs, Report, Result, Setup, read_sources};
use actprof_stacks::{Function, INSTRUCTIONS_FILE, MOST_BY_UNIT, POOLED_UNIT, Place, Stacks, Text};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;

/// The profile of all selected actions, where they could not be kept apart. No action's file has a
/// second dot in its name.
const ALL_FILE: &str = "callgrind/all.selected.out";

pub fn collect(setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
    report.describe(COUNTER_FACT, "callgrind");
    let (mut reader, mut by_name) = (Profiles::default(), BTreeMap::<String, Profile>::new());
    let (mut all, mut is_mixed) = (Profile::default(), false);
    let (mut stacks, sources) = (Stacks::default(), read_sources(setup.work));
    for path in actprof_arena::files(setup.work, DUMPS)? {
        let mut labels = BTreeMap::<u64, Option<Label>>::new();
        let mut by_label = BTreeMap::<_, Profile>::new();
        reader.read_by_thread(BufReader::new(File::open(&path)?), |thread, dump| {
            // A dump's label names the actions of the thread's next dump, so each dump takes the
            // label before it.
            let Some(label) = labels.insert(thread, dump.label).flatten() else { return };
            is_mixed |= label.zones.iter().any(|zone| zone.kind == MIXED);
            all.add(&dump.profile);
            let names = label.zones.iter().map(|zone| print_name(&zone.kind, &zone.name));
            for name in names.collect::<BTreeSet<_>>() {
                by_name.entry(name).or_default().add(&dump.profile);
            }
            by_label.entry(label.zones).or_default().add(&dump.profile);
        })?;
        for (zones, profile) in by_label {
            add(&mut stacks, place(&zones, sources.input_of(&path), report), &reader, &profile);
        }
        if stacks.count_by_unit() > 2 * MOST_BY_UNIT {
            stacks.pool_smallest(MOST_BY_UNIT);
        }
    }
    if !stacks.places.is_empty() {
        stacks.append_to(&outputs.claim(INSTRUCTIONS_FILE)?)?;
    }
    let counted = report.actions.iter().filter_map(|row| row.metrics.get(SELF_INSTRUCTIONS));
    if (all.total as i64) < counted.sum() {
        report.warn(
            "the files in callgrind/ lack some of the counted instructions; a compiler was \
                 killed or replaced by exec, or the disk is full",
        );
    }
    if is_mixed {
        return Ok(reader.save(all, "all selected actions", &outputs.claim(ALL_FILE)?)?);
    }
    for (name, profile) in by_name {
        reader.save(profile, &name, &outputs.claim(&file_name(&name))?)?;
    }
    Ok(())
}

/// Dumps do not keep units apart, so a unit is known only where the action had no other.
fn place(zones: &[Zone], input: Option<Text>, report: &Report) -> Place {
    let zones = zones.iter().filter(|zone| zone.kind != MIXED);
    let actions: Vec<(Text, Text)> =
        zones.map(|zone| (zone.kind.as_str().into(), zone.name.as_str().into())).collect();
    let is_innermost = |kind: &Text, name: &Text| {
        actions.last().is_some_and(|last| (&last.0, &last.1) == (kind, name))
    };
    let unit = match report.groups().find(|rows| is_innermost(&rows[0].kind, &rows[0].name)) {
        Some([only]) => only.unit.clone(),
        _ => POOLED_UNIT.into(),
    };
    Place { input, actions, unit }
}

fn add(stacks: &mut Stacks, place: Place, reader: &Profiles, profile: &Profile) {
    let own = reader.own_costs(profile).map(|cost| {
        let (file, line) = (cost.file.map(String::from), cost.line);
        let function = Function { file, line, ..Function::new(&cost.name, cost.binary) };
        ([stacks.intern(function)].into(), cost.instructions)
    });
    let own = Vec::from_iter(own);
    stacks.add(place, own);
}
