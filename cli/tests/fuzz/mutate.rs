//! A seeded mutation fuzzer. `FUZZ_SEED` picks other cases, and `FUZZ_SCALE` multiplies their number.

use oorandom::Rand32;
use std::panic::{AssertUnwindSafe, catch_unwind};

const WORDS: [&[u8]; 12] = [
    b"-1",
    b"0",
    b"9223372036854775807",
    b"-9223372036854775808",
    b"18446744073709551615",
    b"1e999",
    b"\n",
    b"\r\n",
    "é\u{202e}".as_bytes(),
    b"%;\\\"<=(",
    &[0xff; 8],
    &[0; 8],
];

fn mutate(bytes: &mut Vec<u8>, random: &mut Rand32) {
    let mut below = |limit: usize| random.rand_range(0..limit.max(1) as u32) as usize;
    // Headers are short and hold most of a format's structure.
    let reach = if below(4) == 0 { bytes.len().min(256) } else { bytes.len() };
    let (start, word) = (below(reach), WORDS[below(WORDS.len())]);
    let until = |length: usize| bytes.len().min(start + length);
    let (range, replacement) = match below(12) {
        0 => (start..bytes.len(), vec![]),
        1 => (start..until(below(40)), vec![]),
        2 => (start..start, bytes[start..until(below(200))].to_vec()),
        3 => (start..start, word.to_vec()),
        4 | 5 => (start..until(word.len()), word.to_vec()),
        6 | 7 => (start..until(1), vec![below(256) as u8]),
        _ => {
            let first = start + bytes[start..].iter().take_while(|b| !b.is_ascii_digit()).count();
            let digits = bytes[first..].iter().take_while(|b| b.is_ascii_digit()).count();
            (first..first + digits, WORDS[below(6)].to_vec())
        }
    };
    bytes.splice(range, replacement);
}

/// Gives `accepts` the valid input and then damaged copies. It must not panic, and it must accept
/// some and refuse some, or the cases would reach only a part of the parser.
#[track_caller]
pub fn fuzz(valid: &[u8], cases: u64, mut accepts: impl FnMut(&[u8]) -> bool) {
    assert!(accepts(valid), "the undamaged input is refused");
    let setting = |name| std::env::var(name).map_or(1, |text| text.parse::<u64>().unwrap());
    let (mut random, cases) = (Rand32::new(setting("FUZZ_SEED")), cases * setting("FUZZ_SCALE"));
    let mut accepted = 0;
    for case in 0..cases {
        let mut input = valid.to_vec();
        (0..=case % 3).for_each(|_| mutate(&mut input, &mut random));
        let outcome = catch_unwind(AssertUnwindSafe(|| accepts(&input)));
        let shown = || input[..input.len().min(4000)].escape_ascii();
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("case {case}: {}", shown())));
    }
    assert!(0 < accepted && accepted < cases, "{accepted} of {cases} were accepted");
}
