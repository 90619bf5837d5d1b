use crate::mapping::{self, Mapping};
use crate::{shortened, sys};
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::time::SystemTime;

const WORD: usize = size_of::<u64>();
/// The first word of every arena. Its last byte is the version of the layout of arenas, ledgers and
/// logs.
const MAGIC_VALUE: u64 = u64::from_le_bytes(*b"actprof1");
/// Allocations start on their own cache line, so that threads do not slow each other down.
const LINE_WORDS: usize = 8;
const GROWTH_WORDS: usize = 8192;

const MAGIC: usize = 0;
const CURSOR: usize = 1;
const ON_DISK: usize = 2;
const FAILURES: usize = 3;
/// The `errno` of the last failure, or 0 if the arena was full.
const CAUSE: usize = 4;

/// Under `ulimit -v`, an arena keeps to this part of the limit. Its views take up to four times that.
const SHARE_OF_ADDRESS_SPACE: usize = 64;
const SHORTENED: &str = "another program shortened one of actprof's files";

/// A file mapped as words, addressed by index. Index 0 is never handed out, so it can mean "none".
///
/// It derefs to the words that the file has, which include all that were allocated.
pub struct Arena {
    map: Mapping,
    /// How many words the file may grow to.
    capacity: usize,
    is_short_of_address_space: bool,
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
        let path = create_file(dir, extension)?;
        let allowed = sys::address_space_limit() / SHARE_OF_ADDRESS_SPACE;
        let bytes = capacity.min(allowed).clamp(GROWTH_WORDS * WORD, mapping::MAX_BYTES);
        let arena = Self::new(path, bytes / WORD, allowed < capacity)?;
        sys::grow(arena.map.path(), 0, GROWTH_WORDS * WORD)?;
        arena.map.extend(GROWTH_WORDS)?;
        arena.header(CURSOR).store(Self::FIRST as u64, Relaxed);
        arena.header(ON_DISK).store(GROWTH_WORDS as u64, Relaxed);
        arena.header(MAGIC).store(MAGIC_VALUE, Release);
        Ok(arena)
    }

    /// Maps what a file holds now, for reading with `get`. Its writer may be dead or still running.
    pub fn open(path: &Path) -> io::Result<Self> {
        let words = path.metadata()?.len() as usize / WORD;
        let arena = Self::new(path.into(), words, false)?;
        arena.map.extend(words)?;
        let magic = arena.map.words().first().map(|magic| magic.load(Acquire).to_le_bytes());
        if magic.is_some_and(|magic| magic.starts_with(b"actprof") && !arena.is_set_up()) {
            let cause = "a later release of actprof wrote it; run the compiler under that release";
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        if words < Self::FIRST || !arena.is_set_up() {
            let cause = format!("its writer could not set it up, or {SHORTENED}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        Ok(arena)
    }

    fn new(path: PathBuf, capacity: usize, is_short_of_address_space: bool) -> io::Result<Self> {
        shortened::install_handler();
        let map = Mapping::new(CString::new(path.into_os_string().into_encoded_bytes())?);
        Ok(Self { map, capacity, is_short_of_address_space })
    }

    #[inline]
    fn header(&self, field: usize) -> &AtomicU64 {
        &self.map.words()[field]
    }

    fn is_set_up(&self) -> bool {
        self.header(MAGIC).load(Acquire) == MAGIC_VALUE
    }

    /// The words in a range. It is quicker than `get`, since it looks for growth only if the range is
    /// out of view.
    #[inline(always)]
    pub fn span(&self, words: Range<usize>) -> Option<&[AtomicU64]> {
        self.map.words().get(words.clone()).or_else(|| self.catch_up().get(words))
    }

    /// Takes in the words that a forked child has added.
    #[cold]
    fn catch_up(&self) -> &[AtomicU64] {
        let on_disk = self.capacity.min(self.header(ON_DISK).load(Acquire) as usize);
        if on_disk > self.map.words().len() {
            let _ = self.map.extend(on_disk).map_err(|error| self.fail(&error));
        }
        self.map.words()
    }

    /// Reserves zeroed words, or counts a failure if the arena or the disk is full.
    pub fn alloc(&self, words: usize) -> Option<usize> {
        self.try_alloc(words).map_err(|error| self.fail(&error)).ok()
    }

    fn try_alloc(&self, words: usize) -> io::Result<usize> {
        let words = words.min(self.capacity).next_multiple_of(LINE_WORDS);
        let advance = |at: u64| {
            let end = at.checked_add(words as u64).filter(|&end| end <= self.capacity as u64);
            end.filter(|_| self.is_set_up())
        };
        let full = || match self.is_short_of_address_space {
            true => io::Error::from_raw_os_error(libc::ENOMEM),
            false => io::ErrorKind::QuotaExceeded.into(),
        };
        let start = self.header(CURSOR).fetch_update(Relaxed, Relaxed, advance);
        let start = start.map_err(|_| full())? as usize;
        if start + words > self.map.words().len() {
            let size = (start + words).next_multiple_of(GROWTH_WORDS);
            let on_disk = self.header(ON_DISK).load(Acquire) as usize;
            if size > on_disk {
                sys::grow(self.map.path(), on_disk * WORD, size * WORD)?;
                self.header(ON_DISK).fetch_max(size as u64, Release);
            }
            self.map.extend(size)?;
        }
        Ok(start)
    }

    fn fail(&self, error: &io::Error) {
        self.header(FAILURES).fetch_add(1, Relaxed);
        self.header(CAUSE).store(error.raw_os_error().unwrap_or(0) as u64, Relaxed);
    }

    /// How many bytes have been handed out.
    pub fn used_bytes(&self) -> usize {
        (self.header(CURSOR).load(Relaxed) as usize).saturating_mul(WORD)
    }

    /// How many bytes can be handed out in all.
    pub fn capacity_bytes(&self) -> usize {
        self.capacity * WORD
    }

    fn was_shortened(&self) -> bool {
        let on_disk = self.header(ON_DISK).load(Acquire);
        let needed = (on_disk as usize).saturating_mul(WORD);
        let checked = sys::grow(self.map.path(), needed, needed);
        !self.is_set_up()
            || checked.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
    }

    /// How many allocations failed. A file that was shortened counts as one more.
    pub fn failures(&self) -> u64 {
        self.header(FAILURES).load(Relaxed).saturating_add(self.was_shortened().into())
    }

    /// Why contents are missing, if any are, and what to do about it.
    pub fn loss(&self) -> Option<String> {
        if self.was_shortened() {
            return Some(format!(
                "{SHORTENED}; choose a folder with -o that the build leaves alone"
            ));
        }
        (self.failures() > 0).then(|| match self.header(CAUSE).load(Relaxed) as i32 {
            0 => "there was more than actprof keeps for a process; select fewer actions".into(),
            errno => explain(&io::Error::from_raw_os_error(errno)),
        })
    }

    /// Stops `words` from counting as the process's memory. Their contents stay.
    pub fn release(&self, words: Range<usize>) {
        self.map.release(words);
    }

    /// Puts `node` at the front of the list at `head`. A node's first word is its link. Whatever was
    /// stored in the node before is there for anyone who finds it in the list.
    pub fn link(&self, head: usize, node: usize) {
        let (Some(head), Some(link)) = (self.get(head), self.get(node)) else { return };
        let _ = head.fetch_update(Release, Acquire, |first| {
            link.store(first, Relaxed);
            Some(node as u64)
        });
    }

    /// The nodes of the list at `head`, newest first. It ends even if the file is damaged.
    #[inline]
    pub fn list(&self, head: usize) -> impl Iterator<Item = usize> {
        let follow = |at: usize| {
            let next = self.span(at..at.wrapping_add(1))?.first()?.load(Acquire);
            (next != 0).then_some(next as usize)
        };
        std::iter::successors(follow(head), move |&node| follow(node)).take(self.capacity)
    }
}

impl Deref for Arena {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        let words = self.map.words();
        if words[ON_DISK].load(Relaxed) > words.len() as u64 { self.catch_up() } else { words }
    }
}

/// Processes in containers share ids, and a clock may be frozen, so a name may be taken.
fn create_file(dir: &Path, extension: &str) -> io::Result<PathBuf> {
    // The path keeps one length from run to run, or it would shift the compiler's heap.
    let dir = if dir.is_absolute() { dir } else { &std::path::absolute(dir)? };
    let mut time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    loop {
        let path = dir.join(format!("{:07}-{time}.{extension}", std::process::id()));
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => time += 1,
            created => return created.map(|_| path),
        }
    }
}

/// An error from making or growing an arena, with what to do about it.
pub fn explain(error: &io::Error) -> String {
    let advice = match (error.kind(), error.raw_os_error()) {
        (io::ErrorKind::Unsupported, None) => return error.to_string(),
        (io::ErrorKind::OutOfMemory, _) => "raise ulimit -v, or select fewer actions",
        (io::ErrorKind::FileTooLarge, _) => "raise ulimit -f, or free some disk space",
        (io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded, _) => {
            "free some disk space, or choose another folder with -o"
        }
        (_, Some(libc::EMFILE | libc::ENFILE)) => "raise ulimit -n",
        _ => "choose a folder with -o that every compiler can write to and the build leaves alone",
    };
    format!("{error}; {advice}")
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
