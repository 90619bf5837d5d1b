//! Amounts as people write them: `1 %`, `100_000`, `2.5ms`, `64 KiB`.

use crate::view::{Measure, value};
use anyhow::{Context, Result};

const MEBIBYTE: i64 = 1 << 20;

/// How much a number may grow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    Percent(f64),
    Absolute(i64),
    Unlimited,
}

impl Growth {
    pub fn parse(measure: Measure, text: &str) -> Result<Self> {
        let text = text.trim();
        let growth = match text.strip_suffix('%') {
            Some(percent) => number(percent).map(Self::Percent),
            None if text.eq_ignore_ascii_case("none") => Some(Self::Unlimited),
            None => amount(measure, text).ok().map(Self::Absolute),
        };
        growth.with_context(|| {
            format!("{text:?} is no limit; write it as 1.5%, as {}, or as none", example(measure))
        })
    }

    pub fn allows(self, base: i64, increase: i128) -> bool {
        match self {
            // In millionths of a percent, so that growth of exactly 0.7% is not rounded over 0.7%.
            Self::Percent(percent) => {
                let allowed =
                    ((percent * 1e6).round() as i128).saturating_mul(base.unsigned_abs().into());
                increase * 100_000_000 <= allowed
            }
            Self::Absolute(allowed) => increase <= allowed.into(),
            Self::Unlimited => true,
        }
    }

    pub fn print(self, measure: Measure) -> String {
        match self {
            Self::Percent(percent) => format!("{percent}%"),
            // Programs read this from the JSON, where a small limit has always been a plain number.
            Self::Absolute(allowed @ ..MEBIBYTE) if measure == Measure::Bytes => {
                value(Measure::Count, allowed)
            }
            Self::Absolute(allowed) => value(measure, allowed),
            Self::Unlimited => "none".into(),
        }
    }
}

/// A number with an optional unit that suits the measure.
pub fn amount(measure: Measure, text: &str) -> Result<i64> {
    let text = text.trim();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let scale = match (measure, &text[digits.len()..]) {
        (_, "") | (Measure::Time, "ns") | (Measure::Bytes, "B") => Some(1.0),
        (Measure::Time, "us" | "µs") | (Measure::Count, "k" | "K") | (Measure::Bytes, "kB") => {
            Some(1e3)
        }
        (Measure::Time, "ms") | (Measure::Count, "M") | (Measure::Bytes, "MB") => Some(1e6),
        (Measure::Time, "s") | (Measure::Count, "G") | (Measure::Bytes, "GB") => Some(1e9),
        (Measure::Bytes, "KiB") => Some(f64::from(1 << 10)),
        (Measure::Bytes, "MiB") => Some(f64::from(1 << 20)),
        (Measure::Bytes, "GiB") => Some(f64::from(1 << 30)),
        _ => None,
    };
    let amount = number(digits).zip(scale).map(|(number, scale)| (number * scale).round() as i64);
    amount.with_context(|| format!("{text:?} is no amount; write it as {}", example(measure)))
}

/// A comma is refused, since `1,500` is a different number in different countries.
fn number(text: &str) -> Option<f64> {
    let number: f64 = text.trim().replace('_', "").parse().ok()?;
    (number.is_finite() && number >= 0.0).then_some(number)
}

fn example(measure: Measure) -> &'static str {
    match measure {
        Measure::Time => "2.5ms",
        Measure::Bytes => "64KiB",
        Measure::Count => "20000 or 20k",
    }
}
