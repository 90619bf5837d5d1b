//! Reads Callgrind's counter, which it prints to Valgrind's log on request.

use crate::requests::monitor_command;
use memchr::memmem;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

/// The log is emptied whenever it has grown by this much, so that it does not fill the disk.
const MOST_LOG_BYTES: u64 = 1 << 20;
const WINDOW_BYTES: usize = 4096;
/// More than the length of any line that is looked for.
const OVERLAP_BYTES: usize = 128;

/// What Callgrind says of the thread that asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// Valgrind's number for the thread, which a later thread may get too.
    pub thread: u64,
    /// Its count since its last dump. Only differences mean anything, and they may wrap.
    pub count: u64,
}

/// Opens the log anew each time, since the host may close any descriptor, and locks it, since a
/// forked child shares it.
pub fn ask(path: &Path) -> Option<Status> {
    let mut log = File::options().read(true).write(true).open(path).ok()?;
    // A file system without locks still works for a single process, so a failure is ignored.
    let _ = log.lock();
    let status = ask_in(&mut log);
    let _ = log.unlock();
    status.ok()?
}

fn ask_in(log: &mut File) -> io::Result<Option<Status>> {
    let start = log.seek(SeekFrom::End(0))?;
    monitor_command("status internal")?;
    let end = log.seek(SeekFrom::End(0))?;
    let status = parse(log, start..end);
    if end / MOST_LOG_BYTES != start / MOST_LOG_BYTES {
        // Valgrind writes on at its own offset, so the text becomes a hole of the same length.
        log.set_len(0)?;
        log.set_len(end)?;
    }
    Ok(status)
}

fn parse(log: &mut (impl Read + Seek), answer: Range<u64>) -> Option<Status> {
    let thread = number_after("\ncurrent-tid: ", log, answer.clone())?;
    Some(Status { thread, count: number_after(&format!("\nevents-{thread}: "), log, answer)? })
}

/// Reads through a window on the stack. An answer lists the calls made since instrumentation last
/// started, which the clock decides. On the heap, its length would move the compiler's addresses,
/// and with them its counts.
fn number_after(key: &str, log: &mut (impl Read + Seek), answer: Range<u64>) -> Option<u64> {
    let mut window = [0; WINDOW_BYTES];
    answer.clone().step_by(WINDOW_BYTES - OVERLAP_BYTES).find_map(|at| {
        let text = &mut window[..(answer.end - at).min(WINDOW_BYTES as u64) as usize];
        log.seek(SeekFrom::Start(at)).and_then(|_| log.read_exact(text)).ok()?;
        let rest = &text[memmem::find(text, key.as_bytes())? + key.len()..];
        // A line without its end was cut short by the window, or by a full disk.
        str::from_utf8(&rest[..memchr::memchr(b'\n', rest)?]).ok()?.trim().parse().ok()
    })
}

#[test]
fn only_the_asking_thread_s_whole_line_is_read_wherever_it_lies() {
    let lines = "threads: 1 2\ncurrent-tid: 2\nevents-1: 7\nevents-2-0: 8\nevents-2: 9014\n";
    for indent in (0..2).chain(WINDOW_BYTES - 2 * OVERLAP_BYTES..WINDOW_BYTES + 2) {
        let earlier = "\ncurrent-tid: 1\n";
        let text = format!("{earlier}{}{lines}", " ".repeat(indent));
        let read =
            |end: usize| parse(&mut io::Cursor::new(&text), earlier.len() as u64..end as u64);
        assert_eq!(read(text.len()), Some(Status { thread: 2, count: 9014 }));
        (1..=lines.len()).for_each(|lost| assert_eq!(read(text.len() - lost), None));
    }
}
