//! What a log keeps, and what it admits to losing.
#![allow(clippy::unwrap_used)]

use actprof_arena::{Log, LogReader, Writer, files};
use std::path::Path;

type Record = (Vec<u64>, Vec<u8>);

fn read(dir: &Path) -> (Vec<Record>, u64) {
    let reader = LogReader::open(&files(dir, "log").unwrap()[0]).unwrap();
    let mut records = vec![];
    reader.for_each(|record| records.push((record.numbers.to_vec(), record.bytes.to_vec())));
    (records, reader.lost())
}

#[test]
fn each_thread_reads_back_whole_and_in_order() {
    let dir = tempfile::tempdir().unwrap();
    let log = Log::create(dir.path(), "log", 64 << 20).unwrap();
    let record = |thread: u64, i: u64| (vec![thread, i], vec![i as u8; i as usize % 20]);
    std::thread::scope(|threads| {
        for thread in 0..4 {
            let (log, mut writer) = (&log, Writer::default());
            threads.spawn(move || {
                for (numbers, bytes) in (0..30_000).map(|i| record(thread, i)) {
                    assert!(log.push(&mut writer, &numbers, &bytes));
                }
            });
        }
    });
    let (mut records, lost) = read(dir.path());
    records.sort_by_key(|record| record.0[0]);
    assert!(records.into_iter().eq((0..4).flat_map(|t| (0..30_000).map(move |i| record(t, i)))));
    assert_eq!(lost, 0);
}

#[test]
fn a_full_log_counts_what_it_drops() {
    let dir = tempfile::tempdir().unwrap();
    let log = Log::create(dir.path(), "log", 1 << 16).unwrap();
    let mut writer = Writer::default();
    let kept = (0..10_000).filter(|&i| log.push(&mut writer, &[i], b"")).count();
    let (records, lost) = read(dir.path());
    assert!(kept > 1000 && kept < 10_000);
    assert_eq!((records.len(), lost), (kept, 10_000 - kept as u64));
}
