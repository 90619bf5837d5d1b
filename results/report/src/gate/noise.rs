//! How much of a change the spread between compiles cannot explain.
//!
//! Noise sits in few functions, such as the allocator's and those that hash pointers. So the
//! functions that clearly changed are found first, and only their sum has to stand out from its own
//! spread. Gains and losses in that sum cancel, so work that was merely moved or renamed is no change.

use crate::runs::ByFunction;
use std::collections::{BTreeSet, HashSet};

/// The value of Student's t that chance exceeds once in 20,000 tries, by degrees of freedom. A gate
/// makes hundreds of such tests.
const T_VALUES: [(usize, f64); 14] = [
    (1, 6366.0),
    (2, 100.0),
    (3, 28.0),
    (4, 15.5),
    (5, 11.2),
    (6, 9.1),
    (7, 7.9),
    (8, 7.1),
    (10, 6.2),
    (12, 5.7),
    (14, 5.4),
    (18, 5.0),
    (30, 4.5),
    (60, 4.2),
];
/// The value of t from which a function has more likely than not given work to another.
const PROBABLE_T: f64 = 2.0;

/// A value for each compile of the base and of the new side.
pub type Samples = [Vec<f64>; 2];

/// The difference between the means of two sides.
#[derive(Clone, Copy)]
pub struct Difference {
    pub mean: f64,
    standard_error: f64,
    /// The largest difference that the spread can explain.
    pub noise: f64,
}

impl Difference {
    /// `None` with one compile a side, which shows no spread.
    pub fn of(samples: &Samples) -> Option<Self> {
        let counts = samples.each_ref().map(|side| side.len() as f64);
        let freedom = (samples[0].len() + samples[1].len()).checked_sub(2)?;
        let &(_, t) = T_VALUES.iter().rfind(|(least, _)| *least <= freedom)?;
        let means = [0, 1].map(|side| samples[side].iter().sum::<f64>() / counts[side]);
        let squares = |side: usize| -> f64 {
            samples[side].iter().map(|value| (value - means[side]).powi(2)).sum()
        };
        let variance = (squares(0) + squares(1)) / freedom as f64;
        let standard_error = (variance * (1.0 / counts[0] + 1.0 / counts[1])).sqrt();
        Some(Self { mean: means[1] - means[0], standard_error, noise: t * standard_error })
    }

    /// The part of the difference that lies beyond the noise.
    pub fn proven(self) -> f64 {
        (self.mean.abs() - self.noise).max(0.0).copysign(self.mean)
    }
}

/// The change in an action that is proven either by its totals or by its functions.
pub fn proven(totals: &Samples, functions: Option<[ByFunction; 2]>) -> Option<f64> {
    let whole = Difference::of(totals)?;
    let Some(of_functions) = functions.and_then(|sides| in_functions(totals, &sides)) else {
        return Some(whole.proven());
    };
    let possible = of_functions.clamp(whole.mean - whole.noise, whole.mean + whole.noise);
    Some(match whole.proven() {
        // The totals may rule out what the functions suggest, but they prove nothing by that.
        0.0 if possible * of_functions > 0.0 => possible,
        0.0 => 0.0,
        _ => possible,
    })
}

fn in_functions(totals: &Samples, sides: &[ByFunction; 2]) -> Option<f64> {
    let none = || totals.each_ref().map(|side| vec![0.0; side.len()]);
    let (mut functions, mut rest) = (vec![], totals.clone());
    for key in BTreeSet::from_iter(sides.iter().flat_map(|side| side.amounts.keys())) {
        let (mut samples, mut binary) = (none(), "");
        for (side, samples) in sides.iter().zip(&mut samples) {
            if let Some(known) = side.amounts.get(key) {
                (binary, *samples) = known.clone();
            }
        }
        // A stored result lists no small function, so one that is small on the other side is not new.
        let may_be_unlisted = |side: usize| {
            let least = sides[side].least.get(key.0).map_or(0.0, |&least| least as f64);
            !sides[side].amounts.contains_key(key) && samples[1 - side][0] < 2.0 * least
        };
        if may_be_unlisted(0) || may_be_unlisted(1) {
            continue;
        }
        add(&mut rest, &samples, -1.0);
        functions.push((binary, Difference::of(&samples)?, samples));
    }
    pair_renamed(&mut functions)?;
    // The work that is not known by function is judged like one more function.
    functions.push(("", Difference::of(&rest)?, rest));

    let changed = || functions.iter().filter(|(_, difference, _)| difference.proven() != 0.0);
    let direction = changed().map(|(_, difference, _)| difference.mean).sum::<f64>().signum();
    // Inlining moves work within a binary, and a noisy function does not clearly show its loss.
    let leading = changed().filter(|(_, difference, _)| difference.mean * direction > 0.0);
    // Unless a function has come or gone, only a clear loss can be such a move.
    let is_reshaped = changed().any(|(_, _, samples)| samples.iter().any(|side| is_absent(side)));
    let binaries: HashSet<_> = leading.map(|(binary, ..)| *binary).collect();
    let (mut gains, mut sum, mut has_clear_loss) = (none(), none(), false);
    for (binary, difference, samples) in &functions {
        let (loss, clear_loss) = (-direction * difference.mean, difference.noise / 2.0);
        let goes_against =
            loss > if is_reshaped { PROBABLE_T * difference.standard_error } else { clear_loss };
        if difference.proven() != 0.0 || goes_against && binaries.contains(binary) {
            add(&mut sum, samples, 1.0);
            has_clear_loss |= loss > clear_loss;
        }
        if difference.proven() * direction > 0.0 {
            add(&mut gains, samples, 1.0);
        }
    }
    // A faint loss is most likely chance, and must not hide a sure gain behind the whole margin.
    let net = Difference::of(&sum)?;
    let net = Difference { noise: net.noise / if has_clear_loss { 1.0 } else { 2.0 }, ..net };
    let proven = (net.proven() * direction).min(Difference::of(&gains)?.proven() * direction);
    Some(proven.max(0.0) * direction)
}

fn is_absent(samples: &[f64]) -> bool {
    samples.iter().all(|&amount| amount == 0.0)
}

/// Makes one function of two that each ran on one side only, and cost the same but for their noise. As
/// a gain and a loss, they would add that noise to the sum of what has changed.
fn pair_renamed(functions: &mut Vec<(&str, Difference, Samples)>) -> Option<()> {
    let mut only_on = |side: usize| {
        let is_alone = |(_, difference, samples): &mut (&str, Difference, Samples)| {
            is_absent(&samples[1 - side]) && difference.noise > 0.0 && difference.proven() != 0.0
        };
        Vec::from_iter(functions.extract_if(.., is_alone))
    };
    let (removed, mut added) = (only_on(0), only_on(1));
    for (binary, loss, [base, none]) in removed {
        let candidates = added.iter().enumerate().filter(|(_, new)| new.0 == binary);
        let distance = |gain: &Difference| (gain.mean + loss.mean).abs();
        let nearest = candidates.min_by(|a, b| distance(&a.1.1).total_cmp(&distance(&b.1.1)));
        let joined = nearest.map(|(index, new)| (index, [base.clone(), new.2[1].clone()]));
        functions.push(match joined {
            Some((index, samples)) if Difference::of(&samples)?.proven() == 0.0 => {
                added.swap_remove(index);
                (binary, Difference::of(&samples)?, samples)
            }
            _ => (binary, loss, [base, none]),
        });
    }
    functions.append(&mut added);
    Some(())
}

/// Adds `factor` times `samples` to `sum`.
pub fn add(sum: &mut Samples, samples: &Samples, factor: f64) {
    for (sum, value) in sum.iter_mut().flatten().zip(samples.iter().flatten()) {
        *sum += factor * value;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use actprof_results::Text;
    use oorandom::Rand64;

    /// A function's name, its binary, its usual amount and the width of its noise.
    type Model = (&'static str, &'static str, f64, f64);

    const BASE: [Model; 4] = [
        ("walk", "opt", 600_000.0, 0.0),
        ("lookup", "opt", 200_000.0, 2_000.0),
        ("malloc", "libc", 150_000.0, 30_000.0),
        ("free", "libc", 50_000.0, 5_000.0),
    ];
    const TRIALS: usize = 300;

    /// How often five runs a side prove a growth of over 0.1%.
    fn failures(new: &[Model]) -> usize {
        let (mut random, action) = (Rand64::new(1), (Text::from("pass"), Text::from("cse")));
        let mut side = |models: &[Model]| {
            let (mut functions, mut totals) = (ByFunction::default(), vec![0.0; 5]);
            for &(name, binary, usual, width) in models {
                let mut bell = || (0..3).map(|_| random.rand_float() - 0.5).sum::<f64>() / 3.0;
                let amounts = Vec::from_iter((0..5).map(|_| (usual + width * bell()).round()));
                totals.iter_mut().zip(&amounts).for_each(|(total, amount)| *total += amount);
                functions.amounts.insert((&action, name), (binary, amounts));
            }
            (totals, functions)
        };
        let fails = |_: &usize| {
            let (base, new) = (side(&BASE), side(new));
            proven(&[base.0, new.0], Some([base.1, new.1])).unwrap() > 1000.0
        };
        (0..TRIALS).filter(fails).count()
    }

    #[test]
    fn noise_and_moved_or_renamed_work_pass() {
        let [walk, lookup, malloc, free] = BASE;
        assert_eq!(failures(&BASE), 0);
        assert_eq!(failures(&[walk, ("find", "opt", lookup.2, lookup.3), malloc, free]), 0);
        let outlined = [("lookup", "opt", 198_500.0, lookup.3), ("helper", "opt", 1_500.0, 0.0)];
        assert_eq!(failures(&[walk, outlined[0], outlined[1], malloc, free]), 0);
    }

    #[test]
    fn growth_is_found_under_wider_noise_and_inside_noisy_functions() {
        let [walk, lookup, malloc, free] = BASE;
        assert_eq!(failures(&[("walk", "opt", 605_000.0, 0.0), lookup, malloc, free]), TRIALS);
        let renamed = [("walk", "opt", 603_000.0, 0.0), ("find", "opt", lookup.2, lookup.3)];
        assert!(failures(&[renamed[0], renamed[1], malloc, free]) > TRIALS * 95 / 100);
        let busier =
            [("lookup", "opt", 208_000.0, lookup.3), ("malloc", "libc", 162_000.0, malloc.3)];
        assert_eq!(failures(&[walk, busier[0], busier[1], free]), TRIALS);
    }
}
