//! The file of a long build.
#![allow(clippy::unwrap_used)]

use actprof_stacks::{Function, INSTRUCTIONS_FILE, POOLED_UNIT, Place, Stacks};

fn compile(input: &str, values: &[u64]) -> Stacks {
    let mut stacks = Stacks::default();
    let place = Place {
        input: Some(input.into()),
        actions: vec![("pass".into(), "gvn".into())],
        unit: "f".into(),
    };
    for (index, &value) in values.iter().enumerate() {
        let function = stacks.intern(Function::new(&format!("helper{index}"), "opt"));
        stacks.add(place.clone(), [([function].into(), value)]);
    }
    stacks
}

#[test]
fn pooling_keeps_the_largest_by_input_and_every_sum_by_function() {
    let mut sum = compile("a.c", &[900, 2, 30]);
    sum.merge(compile("b.c", &[5, 800, 7]));
    assert_eq!((sum.pool_smallest(2), sum.count_by_unit()), (30, 2));
    let mut all = vec![];
    for (place, stacks) in &sum.places {
        all.extend(
            stacks
                .iter()
                .map(|(frames, &value)| (frames[0], value, place.input.as_deref(), &*place.unit)),
        );
    }
    all.sort_unstable();
    let pooled = |function, value| (function, value, None, POOLED_UNIT);
    let expected = [
        pooled(0, 5),
        (0, 900, Some("a.c"), "f"),
        pooled(1, 2),
        (1, 800, Some("b.c"), "f"),
        pooled(2, 37),
    ];
    assert_eq!(all, expected);
}

#[test]
fn a_file_that_grows_is_summed_and_loses_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (path, mut run) = (dir.path().join(INSTRUCTIONS_FILE), compile("a.c", &[3, 4]));
    // A name that hardly packs makes each run add half a mebibyte.
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1));
    let name: String =
        std::iter::successors(Some(1), next).take(50_000).map(|at| format!("{at:x}")).collect();
    run.intern(Function::new(&name, "opt"));
    for _ in 0..12 {
        run.append_to(&path).unwrap();
        assert!(path.metadata().unwrap().len() < 4 << 20);
    }
    assert_eq!(Stacks::read(&path).unwrap().total(), 12 * 7);
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join(INSTRUCTIONS_FILE);
    compile("a.c", &[3, 4]).write(&path).unwrap();
    let whole = std::fs::read(&path).unwrap();
    for length in 0..whole.len() {
        std::fs::write(&path, &whole[..length]).unwrap();
        assert!(Stacks::read(&path).is_err(), "{length}");
    }
}
