//! From Callgrind's dumps to a profile for each action name, and to functions by action and input.

use super::callgrind::DUMPS;
use crate::callgrind::meter::MIXED;
use crate::callgrind::{Label, Profile, Profiles, Zone};
use actprof_callgrind::{COUNTER_FACT, FunctionId, INSTRUCTIONS, SELF_INSTRUCTIONS, file_name};
use actprof_core::select::print_name;
use actprof_plugin::{Outputs, Report, Result, Setup, read_sources};
use actprof_stacks::{
    Amounts, CallTree, Function, INSTRUCTIONS_FILE, Location, MOST_BY_UNIT, POOLED_UNIT, Place,
    ROOT, Text, calls_file_of,
};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::BufReader;

/// The profile of all selected actions, where they could not be kept apart. No action's file has a
/// second dot in its name.
const ALL_FILE: &str = "callgrind/all.selected.out";

const CALLS_OUTSIDE: &str = "Callgrind's numbers of calls also hold those made between the selected \
    actions; --instructions counts only those inside";

pub fn collect(setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
    report.describe(COUNTER_FACT, "callgrind");
    let (mut reader, mut by_name) = (Profiles::default(), BTreeMap::<String, Profile>::new());
    let (mut all, mut is_mixed) = (Profile::default(), false);
    let (mut functions, sources) = (Functions::default(), read_sources(setup.work));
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
            functions.add(place(&zones, sources.input_of(&path), report), &reader, &profile);
        }
        CallTree::pool_smallest(&mut functions.own, 2 * MOST_BY_UNIT, MOST_BY_UNIT);
    }
    functions.write(outputs)?;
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

/// The dumps' lines and calls.
#[derive(Default)]
struct Functions {
    tree: CallTree,
    indices: HashMap<FunctionId, u32>,
    own: Amounts,
    /// What the calls cost, in the form of [`CallTree::calls`].
    costs: Amounts,
}

impl Functions {
    fn index(&mut self, function: FunctionId, reader: &Profiles) -> u32 {
        *self.indices.entry(function).or_insert_with(|| {
            let (name, binary, file) = reader.describe(function);
            self.tree
                .names
                .intern(Function { file: file.map(String::from), ..Function::new(&name, binary) })
        })
    }

    fn add(&mut self, place: Place, reader: &Profiles, profile: &Profile) {
        let (mut own, mut calls, mut costs) = (vec![], vec![], vec![]);
        for (source, callee, cost) in profile.costs() {
            let (function, line) = (self.index(source.function, reader), source.line);
            let path = source.file.map(|file| reader.path(file));
            let file = self.tree.intern_file(path.unwrap_or_default());
            let chain = self.tree.child(ROOT, Location { function, file, line });
            if let Some(callee) = callee.map(|callee| self.index(callee, reader)) {
                let call = self.tree.enter(chain, callee);
                calls.push((call, cost.calls));
                // Callgrind overstates the calls that were open when instrumentation began again.
                costs.push((call, cost.instructions.min(profile.total)));
                continue;
            }
            own.push((chain, cost.instructions));
            let function = &mut self.tree.names.functions[function as usize];
            if line > 0 && path == function.file.as_deref() {
                function.line = Some(function.line.map_or(line, |first| first.min(line)));
            }
        }
        let pooled = Place::pooled(place.actions.clone());
        CallTree::add(&mut self.own, place, own);
        CallTree::add(&mut self.tree.calls, pooled.clone(), calls);
        CallTree::add(&mut self.costs, pooled, costs);
    }

    /// Callgrind knows what each call cost but keeps no stacks, so those are made from the calls.
    fn write(self, outputs: &mut Outputs) -> Result<()> {
        let Self { mut tree, own, costs, .. } = self;
        if own.is_empty() {
            return Ok(());
        }
        tree.flatten(&own).append_to(&outputs.claim(INSTRUCTIONS_FILE)?)?;
        let (mut pooled, mut samples) = (Amounts::new(), Amounts::new());
        for (place, counts) in &own {
            CallTree::add(&mut pooled, Place::pooled(place.actions.clone()), counts.clone());
        }
        for (place, counts) in pooled {
            let Some(costs) = costs.get(&place) else { continue };
            CallTree::add(&mut samples, place, tree.samples_from_costs(&counts, costs));
        }
        tree.notes.insert(CALLS_OUTSIDE.into());
        tree.spread(&own, &samples);
        Ok(tree.append_to(&outputs.claim(&calls_file_of(INSTRUCTIONS))?)?)
    }
}
