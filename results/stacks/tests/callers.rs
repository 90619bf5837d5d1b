//! Callers for exact counts, and the file that holds them.
#![allow(clippy::unwrap_used)]

use actprof_stacks::{Amounts, CallTree, Function, Location, Place, ROOT};
use oorandom::Rand32;
use std::collections::BTreeMap;

const FUNCTIONS: u32 = 30;

fn place(unit: u32) -> Place {
    Place {
        input: None,
        actions: vec![("pass".into(), "gvn".into())],
        unit: format!("u{unit}").into(),
    }
}

/// Random stacks in which a function calls only later ones, and their innermost frames alone.
fn random_stacks(seed: u64, count: u32) -> (CallTree, Amounts, Amounts) {
    let (mut random, mut tree) = (Rand32::new(seed), CallTree::default());
    (0..FUNCTIONS).for_each(|at| _ = tree.names.intern(Function::new(&format!("f{at}"), "opt")));
    let (file, mut stacks, mut own) = (tree.intern_file("gvn.cpp"), Amounts::new(), Amounts::new());
    for _ in 0..count {
        let (mut node, mut location) = (ROOT, Location { function: 0, file, line: 1 });
        while location.function < FUNCTIONS - 6 && random.rand_range(0..8) > 0 {
            node = tree.child(node, location);
            location.function += random.rand_range(1..6);
            location.line = random.rand_range(1..4);
        }
        let (place, value) = (place(random.rand_range(0..20)), random.rand_range(1..2000).into());
        CallTree::add(&mut stacks, place.clone(), [(tree.child(node, location), value)]);
        CallTree::add(&mut own, place, [(tree.child(ROOT, location), value)]);
    }
    (tree, stacks, own)
}

type ByLine = BTreeMap<(Place, String, u32), u64>;

/// What each line ran itself on each unit, and each function's total.
fn sums(tree: &CallTree, stacks: &Amounts) -> (ByLine, BTreeMap<String, u64>) {
    let (mut lines, mut totals) = (BTreeMap::new(), BTreeMap::new());
    for (place, values) in stacks {
        for (&node, &value) in values {
            let leaf = tree.frames(node).next().unwrap();
            *lines
                .entry((place.clone(), tree.function(leaf).name.clone(), leaf.line))
                .or_default() += value;
            tree.frames(node)
                .for_each(|at| *totals.entry(tree.function(at).name.clone()).or_default() += value);
        }
    }
    (lines, totals)
}

fn expect_near(totals: &BTreeMap<String, u64>, expected: &BTreeMap<String, u64>, part: u64) {
    for (name, total) in expected {
        assert!(totals.get(name).unwrap_or(&0).abs_diff(*total) <= expected["f0"] / part, "{name}");
    }
}

#[test]
fn whatever_is_sampled_lines_stay_exact_and_with_every_stack_so_nearly_do_totals() {
    for (seed, one_in) in (0..12).zip([1, 3, 1000].into_iter().cycle()) {
        let (mut tree, stacks, own) = random_stacks(seed, 2000);
        let mut samples = stacks.clone();
        samples.values_mut().for_each(|values| values.retain(|node, _| node % one_in == 0));
        tree.spread(&own, &samples);
        let (found, expected) = (sums(&tree, &tree.places), sums(&tree, &stacks));
        assert_eq!(found.0, expected.0, "seed {seed}");
        if one_in == 1 {
            expect_near(&found.1, &expected.1, 1000);
        }
    }
}

#[test]
fn stacks_that_are_made_from_the_costs_of_calls_give_each_function_its_total() {
    let (mut tree, stacks, own) = random_stacks(1, 2000);
    let (mut costs, mut all) = (Amounts::new(), Amounts::new());
    for (&node, &value) in stacks.values().flatten() {
        let frames = Vec::from_iter(tree.frames(node));
        for pair in frames.windows(2) {
            let site = tree.child(ROOT, pair[1]);
            CallTree::add(&mut costs, place(0), [(tree.enter(site, pair[0].function), value)]);
        }
    }
    own.into_values().for_each(|values| CallTree::add(&mut all, place(0), values));
    let mut samples = Amounts::new();
    CallTree::add(
        &mut samples,
        place(0),
        tree.samples_from_costs(&all[&place(0)], &costs[&place(0)]),
    );
    tree.spread(&all, &samples);
    expect_near(&sums(&tree, &tree.places).1, &sums(&tree, &stacks).1, 200);
}

#[test]
fn a_file_that_is_summed_as_it_grows_keeps_its_lines_and_totals() {
    let (mut tree, stacks, _) = random_stacks(2, 500);
    (tree.places, tree.is_estimated) = (stacks, true);
    // A name that hardly packs makes each run add half a mebibyte.
    let mut random = Rand32::new(0);
    let name = String::from_iter((0..100_000).map(|_| format!("{:x}", random.rand_u32())));
    tree.names.intern(Function::new(&name, "opt"));
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("calls");
    (0..12).for_each(|_| tree.append_to(&path).unwrap());
    assert!(path.metadata().unwrap().len() < 4 << 20);

    let (read, (mut lines, mut totals)) =
        (CallTree::read(&path).unwrap(), sums(&tree, &tree.places));
    lines.values_mut().chain(totals.values_mut()).for_each(|value| *value *= 12);
    assert_eq!(sums(&read, &read.places).0, lines);
    expect_near(&sums(&read, &read.places).1, &totals, 200);
}
