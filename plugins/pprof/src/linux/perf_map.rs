//! The names that a JIT, or Python with `-X perf`, gives to code that is in no file.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// How the name of a Python function's trampoline starts.
const PYTHON: &str = "py::";
/// A file's time comes from a coarser clock than the one in a log's name.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// The end and the name of each function, by its start.
#[derive(Default)]
pub struct PerfMap(BTreeMap<u64, (u64, String)>);

impl PerfMap {
    /// The map of a process that wrote samples to `log`. An earlier process with the same id, or
    /// another user, may have left a file of that name, which is ignored.
    pub fn of(pid: u32, log: &Path) -> Self {
        let read = || {
            let path = format!("/tmp/perf-{pid}.map");
            let (map, samples) = (std::fs::symlink_metadata(&path).ok()?, log.metadata().ok()?);
            let nanoseconds = log.file_stem()?.to_str()?.split_once('-')?.1.parse().ok()?;
            let began = SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds);
            let is_recent = map.modified().ok()? + CLOCK_SLACK >= began || is_open_in(pid, &map);
            (map.is_file() && map.uid() == samples.uid() && is_recent).then_some(())?;
            std::fs::read(path).ok()
        };
        Self::parse(&String::from_utf8_lossy(&read().unwrap_or_default()))
    }

    /// Each line is `START SIZE NAME`, in hexadecimal. A last line with no end may be half written.
    fn parse(text: &str) -> Self {
        let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
        let entry = |line: &str| {
            let (start, rest) = line.strip_suffix('\n')?.split_once(' ')?;
            let (size, name) = rest.split_once(' ')?;
            Some((number(start)?, (number(start)?.checked_add(number(size)?)?, name.into())))
        };
        Self(text.split_inclusive('\n').filter_map(entry).collect())
    }

    pub fn name(&self, address: u64) -> Option<&str> {
        let (_, (end, name)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }

    pub fn is_trampoline(&self, address: u64) -> bool {
        self.name(address).is_some_and(|name| name.starts_with(PYTHON))
    }
}

/// Whether the process still runs, as after a block of a Python program, and has the file open.
fn is_open_in(pid: u32, map: &std::fs::Metadata) -> bool {
    let open = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let mut files = open.filter_map(|entry| std::fs::metadata(entry.path()).ok());
    files.any(|file| (file.dev(), file.ino()) == (map.dev(), map.ino()))
}

#[test]
fn a_name_covers_its_bytes_and_a_later_line_replaces_an_earlier_one() {
    let map = PerfMap::parse("10 8 old\nbad line here\n0x10 0x4 a b\n20 b py::f:x.py\n30 4 cut");
    let names = [0xf, 0x10, 0x13, 0x14, 0x30].map(|address| map.name(address));
    assert_eq!(names, [None, Some("a b"), Some("a b"), None, None]);
    assert!(map.is_trampoline(0x2a) && !map.is_trampoline(0x10));
}
