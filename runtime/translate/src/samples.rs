//! Copies of the stack of calls, taken every so many instructions.
//!
//! The clock counts instructions and not time, so two equal runs take the same samples. The stack
//! changes only at calls, jumps between functions and returns, so only those look at the clock.

use crate::edges::Edges;
use crate::frames::{Frame, UNSEEN};
use crate::memory::List;
use crate::table::MULTIPLIER;
use crate::tallies::{Tallies, UNCOUNTED};
use crate::{Pace, Receiver, Sample};

/// The distance between samples is this part of what their series has counted so far, so a short
/// action gets enough of them and a long one does not get too many.
const PART_OF_SERIES: u64 = 2048;
const SHORTEST_PERIOD: u64 = 1024;
pub const LONGEST_PERIOD: u64 = 1 << 28;
/// A deeper stack loses its middle.
const MOST_FRAMES: usize = 512;
/// The halves of the weight, the leaf's tally, and how many frames are kept and how many follow.
const HEAD_WORDS: usize = 5;

pub struct Samples {
    pub words: List<u32>,
    /// `None` while no samples are wanted.
    series: Option<Series>,
    /// How many of the last sample's frames were the stack's first.
    last: usize,
}

#[derive(Clone, Copy)]
struct Series {
    /// Frames from up to this time are left out.
    since: u64,
    /// The clock less the instructions of the series.
    origin: u64,
}

impl Samples {
    pub fn new(words: List<u32>) -> Self {
        Self { words, series: None, last: 0 }
    }

    /// Goes on with a series, and returns the clock's next deadline.
    pub fn resume(&mut self, pace: Pace, since: u64, open: &mut [Frame], clock: u64) -> u64 {
        see(open, clock);
        self.series = Some(Series { since, origin: clock.wrapping_sub(pace.counted) });
        self.forget_last();
        clock + if pace == Pace::default() { SHORTEST_PERIOD / 2 } else { pace.due }
    }

    pub fn pace(&self, clock: u64, deadline: u64) -> Pace {
        let counted = self.series.map_or(0, |series| clock.wrapping_sub(series.origin));
        Pace { counted, due: deadline.saturating_sub(clock).max(1) }
    }

    /// Makes the next sample hold all of its frames.
    pub fn forget_last(&mut self) {
        self.last = 0;
    }

    /// Takes a sample in the function `leaf`, now that `deadline` has passed, and returns the next.
    pub fn add(
        &mut self,
        leaf: u32,
        open: &mut [Frame],
        edges: &Edges,
        clock: u64,
        deadline: u64,
    ) -> u64 {
        let Some(Series { since, origin }) = self.series else { return clock + LONGEST_PERIOD };
        let counted = deadline.wrapping_sub(origin);
        let period = (counted / PART_OF_SERIES).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        // A fixed period could fall into step with a loop.
        let period = period * 7 / 8 + (counted.wrapping_mul(MULTIPLIER) >> 32) % (period / 4);
        let weight = ((clock - deadline) / period + 1) * period;
        if leaf != UNCOUNTED && self.words.room() >= HEAD_WORDS + MOST_FRAMES {
            let frames = &open[open.partition_point(|frame| frame.time <= since)..];
            let outer = if frames.len() > MOST_FRAMES { MOST_FRAMES / 2 } else { frames.len() };
            let inner = (frames.len() - outer).min(MOST_FRAMES / 2);
            let kept = frames[..outer.min(self.last)].partition_point(|frame| frame.time != UNSEEN);
            let new = frames[kept..outer].iter().chain(&frames[frames.len() - inner..]);
            let (low, high, count) = (weight as u32, (weight >> 32) as u32, outer - kept + inner);
            self.words.extend(&[low, high, leaf, kept as u32, count as u32]);
            for frame in new {
                self.words.push(edges.all[edges.index_of(frame.edge) as usize].pair);
            }
            self.last = outer;
            see(open, clock);
        }
        deadline + weight
    }

    pub fn take(&mut self, edges: &mut Edges, tallies: &mut Tallies, receiver: &mut impl Receiver) {
        let mut rest = &mut self.words[..];
        while let Some((&mut [low, high, leaf, kept, count], after)) = rest.split_first_chunk_mut()
        {
            let Some((calls, after)) = after.split_at_mut_checked(count as usize) else { break };
            calls.iter_mut().for_each(|pair| *pair = edges.label(*pair, tallies, receiver));
            let (weight, leaf) =
                (u64::from(high) << 32 | u64::from(low), tallies.label(leaf, receiver));
            receiver.sampled(Sample { weight, kept: kept as usize, calls, leaf });
            rest = after;
        }
        self.clear();
    }

    pub fn clear(&mut self) {
        self.words.truncate(0);
        self.forget_last();
    }
}

fn see(open: &mut [Frame], clock: u64) {
    let new = open.iter_mut().rev().take_while(|frame| frame.time == UNSEEN);
    new.for_each(|frame| frame.time = clock);
}
