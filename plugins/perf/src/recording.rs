//! Reads and joins `perf.data` files, which perf itself cannot join.
//!
//! The format is in Linux's `tools/perf/Documentation/perf.data-file-format.txt`: a header, the
//! events with the ids that their records carry, the records, and straight after them a table of
//! feature sections.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const HEADER_BYTES: u64 = 104;
/// The size of a section's header, which holds an offset and a size.
const SECTION_BYTES: usize = 16;

const RECORD_LOST: u32 = 2;
const RECORD_SAMPLE: u32 = 9;
/// Promises that no earlier records follow, which is false once runs that overlapped are joined.
const RECORD_FINISHED_ROUND: u32 = 68;
/// The record that lists the threads which perf attached to. A file may have only one.
const RECORD_THREAD_MAP: u32 = 73;
const RECORD_CPU_MAP: u32 = 74;

const FEATURE_BUILD_ID: usize = 2;
const FEATURE_SAMPLE_TIME: usize = 21;
/// Hardware traces, a folder of files and compression: the samples are not plain records.
const OPAQUE_FEATURES: [usize; 3] = [18, 24, 27];

/// A `perf.data` file.
pub struct Recording {
    path: PathBuf,
    index: Index,
}

/// What a [`Recording`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many samples it has.
    pub samples: u64,
    /// Records that perf was too slow to take from the kernel.
    pub lost: u64,
}

/// All of a file but its records.
#[derive(Clone)]
struct Index {
    records_start: u64,
    records_end: u64,
    /// The settings of each event, and its ids.
    events: Vec<(Vec<u8>, Vec<u8>)>,
    features: BTreeMap<usize, Vec<u8>>,
}

fn invalid(problem: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem)
}

fn damaged() -> io::Error {
    invalid("it is not a whole perf recording")
}

fn words<const N: usize>(bytes: &[u8]) -> io::Result<[u64; N]> {
    Ok(bytes.as_chunks().0.first_chunk().ok_or_else(damaged)?.map(u64::from_ne_bytes))
}

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

fn section(mut file: &File, [offset, size]: [u64; 2]) -> io::Result<Vec<u8>> {
    let mut bytes = vec![];
    file.seek(SeekFrom::Start(offset))?;
    file.take(size).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == size { Ok(bytes) } else { Err(damaged()) }
}

/// The length of the record that `bytes` start with.
fn record_size(bytes: &[u8]) -> Option<usize> {
    let size = u16::from_ne_bytes(*bytes.get(6..)?.first_chunk()?);
    Some(size.into()).filter(|&size| size >= 8)
}

fn build_ids(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || rest.split_off(..record_size(rest)?))
}

impl Index {
    fn read(file: &File) -> io::Result<Self> {
        let header = words::<13>(&section(file, [0, HEADER_BYTES])?)?;
        let [magic, _, event_size, events_at, events_size, start, size, _, _, present @ ..] =
            header;
        // perf writes the size of the data last, so a size of 0 means that it did not finish.
        if magic != MAGIC || size == 0 || event_size <= SECTION_BYTES as u64 {
            return Err(damaged());
        }
        let mut index = Self::empty(start);
        index.records_end = start.checked_add(size).ok_or_else(damaged)?;
        for event in section(file, [events_at, events_size])?.chunks_exact(event_size as usize) {
            let (settings, ids) = event.split_at(event.len() - SECTION_BYTES);
            index.events.push((settings.into(), section(file, words(ids)?)?));
        }
        let present: Vec<_> =
            (0..256).filter(|bit| present[bit / 64] >> (bit % 64) & 1 != 0).collect();
        let table = section(file, [index.records_end, (present.len() * SECTION_BYTES) as u64])?;
        for (feature, place) in present.into_iter().zip(table.chunks(SECTION_BYTES)) {
            index.features.insert(feature, section(file, words(place)?)?);
        }
        Ok(index)
    }

    fn empty(start: u64) -> Self {
        Self { records_start: start, records_end: start, events: vec![], features: BTreeMap::new() }
    }

    /// Puts everything after the records, so that more records can take its place next time.
    fn write(&self, mut file: &File) -> io::Result<()> {
        let body_at = self.records_end + (self.features.len() * SECTION_BYTES) as u64;
        let mut body = vec![];
        let mut place = |section: &[u8]| {
            let at = body_at + body.len() as u64;
            body.extend_from_slice(section);
            bytes(&[at, section.len() as u64])
        };
        let table: Vec<_> = self.features.values().flat_map(|feature| place(feature)).collect();
        let events =
            self.events.iter().map(|(settings, ids)| [&settings[..], &place(ids)].concat());
        let events: Vec<_> = events.collect();
        let event_size = events.first().ok_or_else(damaged)?.len() as u64;
        let mut present = [0; 4];
        self.features.keys().for_each(|bit| present[bit / 64] |= 1 << (bit % 64));
        let header = [
            bytes(&[MAGIC, HEADER_BYTES, event_size]),
            place(&events.concat()),
            bytes(&[self.records_start, self.records_end - self.records_start, 0, 0]),
            bytes(&present),
        ];
        file.seek(SeekFrom::Start(self.records_end))?;
        file.write_all(&[&table[..], &body].concat())?;
        file.set_len(body_at + body.len() as u64)?;
        file.rewind()?;
        file.write_all(&header.concat())
    }

    fn is_opaque(&self) -> bool {
        OPAQUE_FEATURES.iter().any(|feature| self.features.contains_key(feature))
    }

    fn settings(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.events.iter().map(|(settings, _)| settings)
    }

    fn absorb(&mut self, other: &Self) {
        if self.events.is_empty() {
            (self.events, self.features) = (other.events.clone(), other.features.clone());
        } else {
            self.events.iter_mut().zip(&other.events).for_each(|(own, more)| own.1.extend(&more.1));
        }
        self.features.remove(&FEATURE_SAMPLE_TIME);
        for id in other.features.get(&FEATURE_BUILD_ID).into_iter().flat_map(|ids| build_ids(ids)) {
            let known = self.features.entry(FEATURE_BUILD_ID).or_default();
            if build_ids(known).all(|known| known != id) {
                known.extend(id);
            }
        }
    }
}

impl Recording {
    /// Opens a file that perf has finished.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { index: Index::read(&File::open(path)?)?, path: path.into() })
    }

    /// Counts the samples. `None` if they are compressed or otherwise hidden.
    pub fn tally(&self) -> io::Result<Option<Tally>> {
        if self.index.is_opaque() {
            return Ok(None);
        }
        let mut tally = Tally::default();
        self.for_each_record(|kind, record| {
            match kind {
                RECORD_SAMPLE => tally.samples += 1,
                RECORD_LOST => tally.lost = tally.lost.saturating_add(words::<3>(record)?[2]),
                _ => {}
            }
            Ok(())
        })?;
        Ok(Some(tally))
    }

    /// Whether both were recorded with the same settings, and can be joined.
    pub fn is_like(&self, other: &Self) -> bool {
        let (own, other) = (&self.index, &other.index);
        !own.is_opaque() && !other.is_opaque() && own.settings().eq(other.settings())
    }

    /// Adds the samples of `other` to this file. Callers that share it must take turns. After an
    /// error, it holds what it held before.
    pub fn append(self, other: &Self) -> io::Result<()> {
        if !self.is_like(other) {
            return Err(invalid("the recordings were made with different settings"));
        }
        if self.index.records_start == HEADER_BYTES {
            let file = File::options().write(true).open(&self.path)?;
            return other.add_to(&file, self.index.clone()).map(drop).inspect_err(|_| {
                let _ = self.index.write(&file);
            });
        }
        // Still as perf wrote it. It is copied once, and grows in place from then on.
        let joined = tempfile::NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
        let index = self.add_to(joined.as_file(), Index::empty(HEADER_BYTES))?;
        other.add_to(joined.as_file(), index)?;
        fs::rename(joined.path(), &self.path)
    }

    fn add_to(&self, file: &File, mut index: Index) -> io::Result<Index> {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        out.seek(SeekFrom::Start(index.records_end))?;
        self.for_each_record(|kind, record| match kind {
            RECORD_FINISHED_ROUND => Ok(()),
            RECORD_THREAD_MAP | RECORD_CPU_MAP if !index.events.is_empty() => Ok(()),
            _ => out.write_all(record),
        })?;
        index.records_end = out.stream_position()?;
        out.flush()?;
        index.absorb(&self.index);
        index.write(file).map(|()| index)
    }

    fn for_each_record(
        &self,
        mut visit: impl FnMut(u32, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut file = BufReader::with_capacity(1 << 16, File::open(&self.path)?);
        file.seek(SeekFrom::Start(self.index.records_start))?;
        let mut rest = file.take(self.index.records_end - self.index.records_start);
        let mut record = vec![0; usize::from(u16::MAX)];
        while rest.limit() > 0 {
            rest.read_exact(&mut record[..8])?;
            let size = record_size(&record).ok_or_else(damaged)?;
            rest.read_exact(&mut record[8..size])?;
            visit(
                u32::from_ne_bytes([record[0], record[1], record[2], record[3]]),
                &record[..size],
            )?;
        }
        Ok(())
    }
}
