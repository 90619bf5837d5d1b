//! The file: a JSON object with one event a line, which later runs extend in place.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

const HEAD: &[u8] = br#"{"displayTimeUnit":"ns","traceEvents":["#;
const TAIL: &[u8] = b"\n]}\n";
const BUFFER: usize = 512 << 10;

/// `text` as a JSON string.
pub fn quote(text: &[u8]) -> String {
    serde_json::Value::from(String::from_utf8_lossy(text)).to_string()
}

/// Adds events to a timeline. An error waits for [`Self::close`].
pub struct Timeline {
    file: File,
    /// Where the earlier events end.
    start: u64,
    is_empty: bool,
    buffer: Vec<u8>,
    full_buffers: SyncSender<Vec<u8>>,
    /// The kernel takes about as long to store the text as it takes to make it.
    writer: JoinHandle<io::Result<()>>,
}

impl Timeline {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        if file.metadata()?.len() == 0 {
            file.write_all(&[HEAD, TAIL].concat())
                .inspect_err(|_| _ = std::fs::remove_file(path))?;
        }
        let start = file.metadata()?.len().saturating_sub(TAIL.len() as u64);
        if !holds(&mut file, 0, HEAD)? || !holds(&mut file, start, TAIL)? {
            restore_layout(path)?;
            return Self::open(path);
        }
        file.seek(SeekFrom::Start(start))?;
        let ((full_buffers, queue), mut out) = (sync_channel::<Vec<u8>>(2), file.try_clone()?);
        let write = move || queue.iter().try_for_each(|buffer| out.write_all(&buffer));
        let (writer, is_empty) = (thread::Builder::new().spawn(write)?, start == HEAD.len() as u64);
        Ok(Self { file, start, is_empty, buffer: vec![], full_buffers, writer })
    }

    /// Starts the next event.
    #[inline]
    pub fn event(&mut self) -> &mut Self {
        if self.buffer.len() >= BUFFER {
            self.flush();
        }
        if !std::mem::take(&mut self.is_empty) {
            self.buffer.push(b',');
        }
        self.text("\n")
    }

    #[inline]
    pub fn text(&mut self, json: &str) -> &mut Self {
        self.buffer.extend_from_slice(json.as_bytes());
        self
    }

    /// Writes nanoseconds as the microseconds that the format wants, without rounding.
    #[inline]
    pub fn time(&mut self, nanoseconds: u64) -> &mut Self {
        let digit = |place: u64| b'0' + (nanoseconds / place % 10) as u8;
        self.text(itoa::Buffer::new().format(nanoseconds / 1000));
        self.buffer.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
        self
    }

    fn flush(&mut self) {
        let full = std::mem::replace(&mut self.buffer, Vec::with_capacity(2 * BUFFER));
        // Sending fails only if the writing thread has ended with an error, which `close` returns.
        let _ = self.full_buffers.send(full);
    }

    /// Ends the file. If not all could be written, it is put back as it was.
    pub fn close(mut self) -> io::Result<()> {
        self.buffer.extend_from_slice(TAIL);
        self.flush();
        drop(self.full_buffers);
        let written = self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if written.is_err() {
            self.file.set_len(self.start + TAIL.len() as u64)?;
            self.file.seek(SeekFrom::Start(self.start))?;
            self.file.write_all(TAIL)?;
        }
        written
    }
}

/// Writes a timeline that an editor or git has saved again in the layout that can be extended.
fn restore_layout(path: &Path) -> io::Result<()> {
    let saved = std::fs::read(path)?;
    let json = saved.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&saved);
    let timeline: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
    let events = timeline["traceEvents"].as_array().ok_or_else(|| {
        let problem = format!("{} is not a whole actprof timeline; delete it", path.display());
        io::Error::new(io::ErrorKind::InvalidData, problem)
    })?;
    let lines: Vec<_> = events.iter().map(|event| format!("\n{event}")).collect();
    let staged = path.with_extension(format!("{}.new", std::process::id()));
    let written = std::fs::write(&staged, [HEAD, lines.join(",").as_bytes(), TAIL].concat());
    written
        .and_then(|()| std::fs::rename(&staged, path))
        .inspect_err(|_| _ = std::fs::remove_file(&staged))
}

fn holds(file: &mut File, offset: u64, expected: &[u8]) -> io::Result<bool> {
    let mut found = vec![];
    file.seek(SeekFrom::Start(offset))?;
    file.take(expected.len() as u64).read_to_end(&mut found)?;
    Ok(found == expected)
}
