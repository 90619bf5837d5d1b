use crate::{Arena, fork_generation, load_bytes, store_bytes};
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::*;

const BLOCKS: usize = Arena::FIRST;

// A block is its link, these fields, and records. A record is its two lengths and their contents.
const PID: usize = 1;
const END: usize = 2;
const RECORDS: usize = 3;

/// Blocks start small because a process may fork thousands of children that write one record each.
const FIRST_BLOCK_WORDS: usize = 64;
const LARGEST_BLOCK_WORDS: usize = 32768;

/// Append-only records from any number of threads and forked children, in bounded memory.
pub struct Log(Arena);

/// One thread's place in a [`Log`]. After a fork it moves on to a block of the child's own.
#[derive(Default)]
pub struct Writer {
    block: usize,
    at: usize,
    limit: usize,
    generation: u32,
}

/// What one [`Log::push`] wrote.
pub struct Record<'a> {
    /// The process that wrote it.
    pub pid: u32,
    /// The numbers that were pushed.
    pub numbers: &'a [u64],
    /// The bytes that were pushed.
    pub bytes: &'a [u8],
}

impl Log {
    /// Makes a new file in `dir`, as [`Arena::create`] does.
    pub fn create(dir: &Path, extension: &str, capacity: usize) -> io::Result<Self> {
        let arena = Arena::create(dir, extension, capacity)?;
        arena.alloc(1).ok_or(io::ErrorKind::StorageFull)?;
        Ok(Self(arena))
    }

    /// Appends a record, or counts it as lost and returns `false`. Async-signal-safe.
    #[inline]
    pub fn push(&self, writer: &mut Writer, numbers: &[u64], bytes: &[u8]) -> bool {
        let size = 1 + numbers.len() + bytes.len().div_ceil(size_of::<u64>());
        let usable = writer.at + size <= writer.limit && writer.generation == fork_generation();
        if !usable && !self.start_block(writer, size) {
            return false;
        }
        let Some(block) = self.0.span(writer.block..writer.at + size) else { return false };
        let record = &block[writer.at - writer.block..];
        record[0].store((bytes.len() as u64) << 32 | numbers.len() as u64, Relaxed);
        record[1..].iter().zip(numbers).for_each(|(word, &number)| word.store(number, Relaxed));
        store_bytes(&record[1 + numbers.len()..], bytes);
        writer.at += size;
        block[END].store(writer.at as u64, Release);
        true
    }

    #[cold]
    fn start_block(&self, writer: &mut Writer, record_words: usize) -> bool {
        let generation = fork_generation();
        let previous =
            if writer.generation == generation { writer.limit - writer.block } else { 0 };
        let words = (previous * 2)
            .clamp(FIRST_BLOCK_WORDS, LARGEST_BLOCK_WORDS)
            .max(RECORDS + record_words);
        let Some(block) = self.0.alloc(words) else { return false };
        if previous >= LARGEST_BLOCK_WORDS {
            self.0.release(writer.block..writer.limit);
        }
        self.0[block + PID].store(std::process::id().into(), Relaxed);
        self.0.link(BLOCKS, block);
        *writer = Writer { block, at: block + RECORDS, limit: block + words, generation };
        true
    }
}

/// Reads a [`Log`] back.
pub struct LogReader(Arena);

impl LogReader {
    /// Opens one of [`files`](crate::files).
    pub fn open(path: &Path) -> io::Result<Self> {
        Arena::open(path).map(Self)
    }

    /// How many records did not fit in the log or on the disk.
    pub fn lost(&self) -> u64 {
        self.0.failures()
    }

    /// Why records were lost, and what to do about it.
    pub fn loss(&self) -> Option<String> {
        self.0.loss()
    }

    /// Visits every whole record. Each writer's records come in the order it wrote them.
    pub fn for_each(&self, mut visit: impl FnMut(Record)) {
        let (mut numbers, mut bytes, mut blocks) = (vec![], vec![], vec![]);
        for block in self.0.list(BLOCKS) {
            blocks.push(block);
            // Touching one page maps its neighbours too, which would add up to most of the file.
            if blocks.len() % 64 == 0 {
                self.0.release(0..self.0.len());
            }
        }
        for (index, &block) in blocks.iter().rev().enumerate() {
            let Some([_, pid, end]) = self.0.get(block..).and_then(<[_]>::first_chunk) else {
                continue;
            };
            let mut rest =
                self.0.get(block + RECORDS..end.load(Acquire) as usize).unwrap_or_default();
            while let Some((lengths, contents)) = rest.split_first() {
                let lengths = lengths.load(Relaxed);
                let (count, length) = (lengths as u32 as usize, (lengths >> 32) as usize);
                let Some((record, after)) = contents.split_at_checked(count + length.div_ceil(8))
                else {
                    break;
                };
                numbers.clear();
                numbers.extend(record[..count].iter().map(|word| word.load(Relaxed)));
                bytes.clear();
                bytes.extend(load_bytes(&record[count..], length));
                visit(Record { pid: pid.load(Relaxed) as u32, numbers: &numbers, bytes: &bytes });
                rest = after;
            }
            if index % 64 == 63 {
                self.0.release(0..self.0.len());
            }
        }
    }
}
