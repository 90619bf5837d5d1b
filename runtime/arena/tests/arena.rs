//! What an arena takes of the process, and what other processes can do to it.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use actprof_arena::{Arena, Descriptor, Log, LogReader, Writer, files};
use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

fn mapped_bytes(dir: &Path) -> usize {
    let size = |line: &str| {
        let mut addresses = line.split(['-', ' ']).map(|hex| usize::from_str_radix(hex, 16));
        let start = addresses.next().unwrap().unwrap();
        addresses.next().unwrap().unwrap() - start
    };
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter(|line| line.contains(dir.to_str().unwrap())).map(size).sum()
}

fn shorten(path: &Path, bytes: u64) {
    File::options().write(true).open(path).unwrap().set_len(bytes).unwrap();
}

#[test]
fn address_space_follows_use_and_earlier_references_see_later_stores() {
    let dir = tempfile::tempdir().unwrap();
    let arena = Arena::create(dir.path(), "a", 1 << 30).unwrap();
    assert!(mapped_bytes(dir.path()) <= 1 << 20);
    let at = arena.alloc(1).unwrap();
    let early = &arena[at];
    arena.alloc(1 << 19).unwrap();
    arena[at].store(7, Relaxed);
    assert_eq!(early.load(Relaxed), 7);
    assert!(mapped_bytes(dir.path()) <= 4 * arena.used_bytes());
    assert_eq!(arena.iter().filter(|word| word.load(Relaxed) == 7).count(), 1);
    drop(arena);
    assert_eq!(mapped_bytes(dir.path()), 0);
}

#[test]
fn a_shortened_file_kills_neither_writer_nor_reader_and_is_a_loss() {
    for bytes in [0, 100, 4096, 70_000] {
        let dir = tempfile::tempdir().unwrap();
        let (log, mut writer) = (Log::create(dir.path(), "a", 1 << 24).unwrap(), Writer::default());
        let mut fill = || (0..20_000).for_each(|i| _ = log.push(&mut writer, &[i], b"name"));
        fill();
        let path = &files(dir.path(), "a").unwrap()[0];
        let (arena, reader) = (Arena::open(path).unwrap(), LogReader::open(path).unwrap());
        assert_eq!(reader.loss(), None);
        shorten(path, bytes);
        fill();
        assert_eq!(arena.last().unwrap().load(Relaxed), 0);
        reader.for_each(|_| {});
        assert!(reader.loss().unwrap().contains("shortened"));
        assert!(LogReader::open(path).map_or(true, |later| later.lost() > 0), "{bytes}");
    }
}

#[test]
fn a_descriptor_that_is_no_longer_its_own_is_neither_used_nor_closed() {
    use std::os::fd::AsRawFd;
    let (own, hosts) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
    let descriptor = Descriptor::new(own);
    let number = descriptor.get().unwrap().as_raw_fd();
    #[allow(unsafe_code)]
    // SAFETY: this is what a host does, and the number is closed with the process.
    let _ = unsafe { libc::dup2(hosts.as_raw_fd(), number) };
    assert!(descriptor.get().is_none());
    drop(descriptor);
    assert!(Path::new(&format!("/proc/self/fd/{number}")).exists());
}
