use crate::{memcheck, sys};
use memmap2::{MmapOptions, MmapRaw};
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};
use std::time::SystemTime;

const WORD: usize = size_of::<u64>();
const MAGIC_VALUE: u64 = u64::from_le_bytes(*b"actprof1");
/// Allocations start on their own cache line, so that threads do not slow each other down.
const LINE_WORDS: usize = 8;
const GROWTH_WORDS: usize = 8192;

const MAGIC: usize = 0;
const CURSOR: usize = 1;
const ON_DISK: usize = 2;
const FAILURES: usize = 3;

/// A file mapped as words, addressed by index. Index 0 is never handed out, so it can mean "none".
///
/// Only allocated words may be touched: the rest of the mapping has no file behind it.
pub struct Arena {
    map: MmapRaw,
    path: CString,
    /// The words that this process knows to be on disk. A forked child may have added more.
    backed: AtomicUsize,
}

impl Arena {
    /// The index of the first allocation.
    pub const FIRST: usize = LINE_WORDS;

    /// Makes a new file `PID-TIME.extension` in `dir` that may grow to `capacity` bytes.
    pub fn create(dir: &Path, extension: &str, capacity: usize) -> io::Result<Self> {
        if !cfg!(unix) {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "result files need a Unix system",
            ));
        }
        sys::count_forks();
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        // The path keeps one length from run to run, or it would shift the compiler's heap.
        let dir = if dir.is_absolute() { dir } else { &std::path::absolute(dir)? };
        let path = dir.join(format!("{:07}-{time}.{extension}", std::process::id()));
        let file = File::options().read(true).write(true).create_new(true).open(&path)?;
        let path = CString::new(path.into_os_string().into_encoded_bytes())?;
        if !sys::grow(&path, GROWTH_WORDS * WORD) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let map = MmapOptions::new().len(capacity.max(GROWTH_WORDS * WORD)).map_raw(&file)?;
        let arena = Self { map, path, backed: GROWTH_WORDS.into() };
        memcheck::hide(&arena[GROWTH_WORDS..]);
        arena[CURSOR].store(Self::FIRST as u64, Relaxed);
        arena[ON_DISK].store(GROWTH_WORDS as u64, Relaxed);
        arena[MAGIC].store(MAGIC_VALUE, Release);
        Ok(arena)
    }

    /// Maps what a file holds now, for reading with `get`. Its writer may be dead or still running.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        let arena = Self {
            map: MmapOptions::new().map_raw(&file)?,
            path: CString::default(),
            backed: 0.into(),
        };
        if arena.len() < Self::FIRST || arena[MAGIC].load(Acquire) != MAGIC_VALUE {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "its writer could not set it up",
            ));
        }
        Ok(arena)
    }

    /// Reserves zeroed words, or counts a failure if the arena or the disk is full.
    pub fn alloc(&self, words: usize) -> Option<usize> {
        let words = words.next_multiple_of(LINE_WORDS);
        let fits = |start: u64| start as usize + words <= self.len();
        let claim =
            self[CURSOR].fetch_update(Relaxed, Relaxed, |at| fits(at).then(|| at + words as u64));
        let start = claim.ok().map(|start| start as usize).filter(|start| self.back(start + words));
        if start.is_none() {
            self[FAILURES].fetch_add(1, Relaxed);
        }
        start
    }

    fn back(&self, end: usize) -> bool {
        let backed = self.backed.load(Acquire);
        if end <= backed {
            return true;
        }
        let size = end.next_multiple_of(GROWTH_WORDS);
        if size as u64 > self[ON_DISK].load(Acquire) {
            if !sys::grow(&self.path, size * WORD) {
                return false;
            }
            self[ON_DISK].fetch_max(size as u64, Release);
        }
        memcheck::show(&self[backed..size.min(self.len())]);
        self.backed.fetch_max(size, Release);
        true
    }

    /// How many bytes have been handed out.
    pub fn used_bytes(&self) -> usize {
        self[CURSOR].load(Relaxed) as usize * WORD
    }

    /// How many allocations failed.
    pub fn failures(&self) -> u64 {
        self[FAILURES].load(Relaxed)
    }

    /// Stops `words` from counting as the process's memory. Their contents stay.
    pub fn release(&self, words: Range<usize>) {
        sys::release(&self.map, words.start * WORD..words.end * WORD);
    }

    /// Puts `node` at the front of the list at `head`. A node's first word is its link. Whatever was
    /// stored in the node before is there for anyone who finds it in the list.
    pub fn link(&self, head: usize, node: usize) {
        let _ = self[head].fetch_update(Release, Acquire, |first| {
            self[node].store(first, Relaxed);
            Some(node as u64)
        });
    }

    /// The nodes of the list at `head`, newest first. It ends even if the file is damaged.
    #[inline]
    pub fn list(&self, head: usize) -> impl Iterator<Item = usize> {
        let follow =
            |at: usize| Some(self.get(at)?.load(Acquire) as usize).filter(|&next| next != 0);
        std::iter::successors(follow(head), move |&node| follow(node)).take(self.len())
    }
}

impl Deref for Arena {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        sys::words(&self.map)
    }
}

/// The arenas in `dir` that were created with `extension`, in name order.
pub fn files(dir: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        dir.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

/// The words that hold `bytes`, the last one padded with zeros.
#[inline]
pub fn pack(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = bytes.as_chunks::<WORD>();
    let last = (!rest.is_empty()).then(|| padded(rest));
    whole.iter().map(|chunk| u64::from_le_bytes(*chunk)).chain(last)
}

/// Fewer than eight bytes as a word. Two reads that overlap are quicker than a loop.
#[inline]
fn padded(bytes: &[u8]) -> u64 {
    match bytes.first_chunk().zip(bytes.last_chunk()) {
        Some((&low, &high)) => {
            let [low, high] = [low, high].map(|half| u64::from(u32::from_le_bytes(half)));
            low | high << (8 * (bytes.len() - 4))
        }
        None => bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Whether [`store_bytes`] wrote `bytes` to the start of `words`, given that it wrote as many.
#[inline]
pub fn starts_with_bytes(words: &[AtomicU64], bytes: &[u8]) -> bool {
    let (whole, rest) = bytes.as_chunks::<WORD>();
    let is_at = |at: usize, value| words.get(at).is_some_and(|word| word.load(Relaxed) == value);
    (rest.is_empty() || is_at(whole.len(), padded(rest)))
        && (0..whole.len()).all(|at| is_at(at, u64::from_le_bytes(whole[at])))
}

/// Writes `bytes` to the start of `words`.
#[inline]
pub fn store_bytes(words: &[AtomicU64], bytes: &[u8]) {
    words.iter().zip(pack(bytes)).for_each(|(word, value)| word.store(value, Relaxed));
}

/// Reads back the `length` bytes that [`store_bytes`] wrote.
pub fn load_bytes(words: &[AtomicU64], length: usize) -> impl Iterator<Item = u8> {
    words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).take(length)
}
