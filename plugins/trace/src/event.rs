//! The records of the raw log.

use actprof_arena::Record;

/// What a record says. Its subject and bytes depend on that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Starts a track. The subject is the thread's id, and the bytes are its name.
    Thread,
    /// The bytes are the name of the track's process.
    Process,
    /// Defines the site that the subject numbers. The bytes are a JSON array of kind and name.
    Site,
    /// The bytes are the unit of the actions that follow.
    Unit,
    /// An action of the site that the subject numbers begins, or is skipped, as the variant's name
    /// says.
    Begin,
    /// An extra attempt begins, whose result is thrown away. The subject is the site.
    BeginExtra,
    /// An action of the site that the subject numbers begins, or is skipped, as the variant's name
    /// says.
    Skipped,
    /// Ends the track's innermost action.
    Done,
    /// Ends the track's innermost action, which has failed.
    Failed,
}

const KINDS: [Kind; 9] = {
    use Kind::*;
    [Thread, Process, Site, Unit, Begin, BeginExtra, Skipped, Done, Failed]
};
const KIND_BITS: u32 = 4;

/// The numbers of one record.
#[derive(Clone, Copy)]
pub struct Event {
    pub kind: Kind,
    pub nanoseconds: u64,
    /// Tells the threads of a process apart, even where one takes over the id of another.
    pub track: u32,
    pub subject: u32,
}

impl Event {
    #[inline]
    pub fn pack(self) -> [u64; 2] {
        let place = u64::from(self.track) << 32 | u64::from(self.subject);
        [self.nanoseconds << KIND_BITS | self.kind as u64, place]
    }

    #[inline]
    pub fn unpack(record: &Record) -> Option<Self> {
        let &[moment, place] = record.numbers else { return None };
        Some(Self {
            kind: *KINDS.get((moment % (1 << KIND_BITS)) as usize)?,
            nanoseconds: moment >> KIND_BITS,
            track: (place >> 32) as u32,
            subject: place as u32,
        })
    }
}
