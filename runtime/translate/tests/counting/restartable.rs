//! The kernel aborts a restartable sequence in translated code as it does natively.

use crate::calls::Library;
use crate::hosts::alone;
use actprof_translate::{Counter, Gap, Options};

#[test]
fn a_sequence_is_aborted_and_counted_or_else_runs_natively() {
    let library = Library::build("restartable.c", &["-Wl,-z,now"]);
    let cases = [
        (c"straight", None),
        (c"leaving", None),
        (c"looping", Some(Gap::Instruction)),
        (c"announced_inside", Some(Gap::Instruction)),
    ];
    let functions = cases.map(|(name, gap)| (library.find(name), gap));
    let mut counter = Counter::new(Options::default()).unwrap();
    alone(|| {
        let counts = functions.map(|(function, gap)| {
            // A busy machine can add aborts, so the run with the fewest is compared.
            let runs = [(); 5].map(|()| {
                let aborts = counter.count(|| function(0));
                (aborts, counter.take(|_, _| {}), counter.take_gap())
            });
            let (aborts, count, seen) = runs.into_iter().min_by_key(|run| (run.0, run.1)).unwrap();
            assert_eq!((aborts, seen), (1, gap));
            count
        });
        // The first runs its last instruction and the jump after that, and the second does not.
        assert_eq!(counts[0], counts[1] + 2);
    });
}
