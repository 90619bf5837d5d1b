//! The records of the log. Each starts with its tag, and a sample refers to nothing but modules.

use super::modules::{Binary, Module};
use super::stack::Registers;
use super::unwind::{Boundary, MAX_CALLERS, MAX_FRAMES};
use actprof_arena::{Log, Record, Writer};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// The extension of the log's file.
pub const EXTENSION: &str = "samples";
/// How much stack is copied when a walk has to be tried again later.
const MAX_COPIED_WORDS: usize = 4096;
/// Longer names are cut, because each sample holds its own.
const MAX_NAME_BYTES: usize = 4096;
pub const HEADER_WORDS: usize = 8;
/// The most numbers in a sample.
pub const MAX_WORDS: usize = HEADER_WORDS + MAX_FRAMES + 5 + 2 * MAX_CALLERS + MAX_COPIED_WORDS;

const MODULE: u64 = 1;
const RELOADED: u64 = 2;
const SAMPLE: u64 = 3;
const SETTINGS: u64 = 4;

pub enum Entry<'a> {
    Settings {
        frequency: u32,
    },
    Module {
        snapshot: u64,
        module: Module,
    },
    /// Libraries changed at some time during the samples of `span`, and `snapshot` came of it.
    Reloaded {
        span: u64,
        snapshot: u64,
    },
    Sample(Sample<'a>),
}

pub struct Header {
    pub snapshot: u64,
    /// Shared by a thread's samples between two looks at the loader.
    pub span: u64,
    pub nanoseconds: u64,
    /// Samples that were dropped since the previous one.
    pub dropped: u64,
    pub from_timer: bool,
    pub complete: bool,
}

pub struct Sample<'a> {
    pub header: Header,
    /// A forked child writes to its parent's log. An earlier release left this 0.
    pub pid: u32,
    /// What [`push_name`] wrote: the kind, name and unit of each open action.
    pub names: &'a [u8],
    pub frames: &'a [u64],
    pub retry: Option<Retry<'a>>,
}

/// What it takes to try a failed walk again. A signal handler can neither open a library that was
/// loaded after its snapshot nor mend an [index](super::index).
pub struct Retry<'a> {
    pub at: Registers,
    pub boundary: Boundary<'a>,
    /// From `at.sp` up.
    pub stack: &'a [u64],
}

pub fn push_settings(log: &Log, frequency: u32) {
    log.push(&mut Writer::default(), &[SETTINGS, frequency.into()], &[]);
}

pub fn push_modules(log: &Log, snapshot: u64, modules: &[Module]) {
    let mut writer = Writer::default();
    for Module { binary, bias, addresses } in modules {
        let stamp = binary.stamp.unwrap_or(0);
        let numbers = [MODULE, snapshot, stamp, *bias, addresses.start, addresses.end];
        log.push(&mut writer, &numbers, binary.path.as_os_str().as_bytes());
    }
}

pub fn push_reloaded(log: &Log, writer: &mut Writer, span: u64, snapshot: u64) {
    log.push(writer, &[RELOADED, span, snapshot], &[]);
}

#[inline]
pub fn push_name(names: &mut Vec<u8>, name: &str) {
    let name = &name.as_bytes()[..name.floor_char_boundary(MAX_NAME_BYTES)];
    names.extend_from_slice(&(name.len() as u16).to_le_bytes());
    names.extend_from_slice(name);
}

pub fn read_names(mut names: &[u8]) -> impl Iterator<Item = String> {
    std::iter::from_fn(move || {
        let (length, rest) = names.split_first_chunk()?;
        let (name, rest) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
        names = rest;
        Some(String::from_utf8_lossy(name).into_owned())
    })
}

impl Header {
    /// Fills in the start of `words`, where [`HEADER_WORDS`] were left free before the frames.
    pub fn write(&self, words: &mut [u64]) {
        let Self { snapshot, span, nanoseconds, dropped, from_timer, complete } = *self;
        let frames = (words.len() - HEADER_WORDS) as u64;
        let [timer, complete] = [from_timer, complete].map(u64::from);
        let timer = timer | u64::from(std::process::id()) << 32;
        let header = [SAMPLE, snapshot, span, nanoseconds, dropped, timer, complete, frames];
        words[..HEADER_WORDS].copy_from_slice(&header);
    }
}

/// Appends what [`Retry`] is read from.
pub fn append_retry(
    words: &mut Vec<u64>,
    at: Registers,
    boundary: Boundary,
    read: impl Fn(u64) -> Option<u64>,
) {
    let (hint, callers) = match boundary {
        Boundary::Hint(hint) => (hint, &[][..]),
        Boundary::Callers(callers) => (0, callers),
    };
    words.extend([at.ip, at.sp, at.bp, hint, callers.len() as u64]);
    words.extend_from_slice(callers.as_flattened());
    words.extend((0..MAX_COPIED_WORDS as u64).map_while(|index| read(at.sp + 8 * index)));
}

fn read_retry(words: &[u64]) -> Option<Retry<'_>> {
    let (&[ip, sp, bp, hint, callers], words) = words.split_first_chunk()?;
    let (callers, stack) = words.split_at_checked((callers as usize).checked_mul(2)?)?;
    let boundary =
        if hint == 0 { Boundary::Callers(callers.as_chunks().0) } else { Boundary::Hint(hint) };
    Some(Retry { at: Registers { ip, sp, bp }, boundary, stack })
}

pub fn read<'a>(record: &Record<'a>) -> Option<Entry<'a>> {
    Some(match *record.numbers {
        [SETTINGS, frequency] => Entry::Settings { frequency: frequency as u32 },
        [RELOADED, span, snapshot] => Entry::Reloaded { span, snapshot },
        [MODULE, snapshot, stamp, bias, start, end] => {
            let path = OsStr::from_bytes(record.bytes).into();
            let binary = Binary { path, stamp: (stamp != 0).then_some(stamp) };
            Entry::Module { snapshot, module: Module { binary, bias, addresses: start..end } }
        }
        [SAMPLE, snapshot, span, nanoseconds, dropped, timer, complete, frames, ..] => {
            let (frames, tail) =
                record.numbers[HEADER_WORDS..].split_at_checked(frames as usize)?;
            let (pid, from_timer, complete) = ((timer >> 32) as u32, timer & 1 != 0, complete != 0);
            let header = Header { snapshot, span, nanoseconds, dropped, from_timer, complete };
            let retry = read_retry(tail);
            Entry::Sample(Sample { header, pid, names: record.bytes, frames, retry })
        }
        _ => return None,
    })
}
