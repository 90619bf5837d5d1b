//! From raw logs to trace events.

use crate::event::{Event, Kind};
use crate::json::{Timeline, quote};
use actprof_arena::{LogReader, Record, files};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io;
use std::path::Path;
use std::rc::Rc;

/// What [`collect`] added to the timeline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// How many attempts and skips were added.
    pub actions: u64,
    /// How many of the attempts never ended.
    pub unfinished: u64,
    /// Processes whose timeline stops early, because their log or the disk was full.
    pub cut_short: u64,
}

/// Adds the raw logs in `dir` to the timeline at `path`, which is made if it is not there.
///
/// Memory grows with the number of threads and sites, not with actions or units. Callers that
/// share `path` must take turns. After an error, an earlier timeline is as it was.
pub fn collect(dir: &Path, path: &Path) -> io::Result<Summary> {
    let logs = files(dir, crate::LOG)?;
    let mut output = Output { timeline: Timeline::open(path)?, summary: Summary::default() };
    for log in logs {
        match LogReader::open(&log) {
            Ok(log) => convert(&log, &mut output),
            Err(_) => output.summary.cut_short += 1,
        }
    }
    output.timeline.close().map(|()| output.summary)
}

struct Output {
    timeline: Timeline,
    summary: Summary,
}

/// One thread, as far as its records have been read. All text is ready for the file.
#[derive(Default)]
struct Track {
    /// The start of each event, with the process and the thread.
    opening: String,
    sites: FxHashMap<u32, Rc<str>>,
    unit: Rc<str>,
    open: Vec<Attempt>,
}

struct Attempt {
    site: Rc<str>,
    unit: Rc<str>,
    start: u64,
    is_extra: bool,
}

fn convert(log: &LogReader, output: &mut Output) {
    let (mut tracks, mut named) = (FxHashMap::<_, Track>::default(), FxHashSet::default());
    log.for_each(|record| {
        let Some(event) = Event::unpack(&record) else { return };
        let key = (record.pid, event.track);
        if event.kind == Kind::Thread {
            let track = Track::new(record.pid, event.subject);
            track.name("thread_name", record.bytes, output);
            if let Some(earlier) = tracks.insert(key, track) {
                earlier.abandon(output);
            }
        } else if let Some(track) = tracks.get_mut(&key)
            && (event.kind != Kind::Process || named.insert(record.pid))
        {
            track.apply(event, &record, output);
        }
    });
    tracks.into_values().for_each(|track| track.abandon(output));
    output.summary.cut_short += u64::from(log.lost() > 0);
}

impl Track {
    fn new(pid: u32, tid: u32) -> Self {
        let opening = format!(r#"{{"pid":{pid},"tid":{tid},"#);
        Self { opening, unit: quote(b"").into(), ..Self::default() }
    }

    #[inline]
    fn apply(&mut self, event: Event, record: &Record, output: &mut Output) {
        match event.kind {
            Kind::Thread => {}
            Kind::Process => self.name("process_name", record.bytes, output),
            Kind::Site => {
                let Ok(names) = serde_json::from_slice::<[String; 2]>(record.bytes) else { return };
                let [kind, name] = names.map(|text| quote(text.as_bytes()));
                let site = format!(r#","cat":{kind},"name":{name},"args":{{"unit":"#);
                self.sites.insert(event.subject, site.into());
            }
            Kind::Unit => self.unit = quote(record.bytes).into(),
            Kind::Begin | Kind::BeginExtra | Kind::Skipped => {
                let Some(site) = self.sites.get(&event.subject).cloned() else { return };
                let (unit, is_extra) = (self.unit.clone(), event.kind == Kind::BeginExtra);
                let attempt = Attempt { site, unit, start: event.nanoseconds, is_extra };
                if event.kind == Kind::Skipped {
                    self.write(&attempt, r#""ph":"i","ts":"#, None, r#","skipped":true"#, output);
                } else {
                    self.open.push(attempt);
                }
            }
            // A forked child also ends the actions that its parent began; those are the parent's.
            Kind::Done | Kind::Failed => {
                let Some(attempt) = self.open.pop() else { return };
                let flag = if event.kind == Kind::Failed { r#","failed":true"# } else { "" };
                self.write(&attempt, r#""ph":"X","ts":"#, Some(event.nanoseconds), flag, output);
            }
        }
    }

    /// Writes the actions that never ended. They get only a beginning, since no end was measured.
    fn abandon(self, output: &mut Output) {
        for attempt in &self.open {
            self.write(attempt, r#""ph":"B","ts":"#, None, r#","unfinished":true"#, output);
            output.summary.unfinished += 1;
        }
    }

    fn name(&self, what: &str, name: &[u8], output: &mut Output) {
        let event = format!(r#""ph":"M","name":"{what}","args":{{"name":{}}}}}"#, quote(name));
        output.timeline.event().text(&self.opening).text(&event);
    }

    #[inline]
    fn write(&self, attempt: &Attempt, phase: &str, end: Option<u64>, flag: &str, to: &mut Output) {
        let event = to.timeline.event().text(&self.opening).text(phase).time(attempt.start);
        if let Some(end) = end {
            event.text(r#","dur":"#).time(end.saturating_sub(attempt.start));
        }
        event.text(&attempt.site).text(&attempt.unit).text(flag);
        if attempt.is_extra {
            event.text(r#","extra":true"#);
        }
        event.text("}}");
        to.summary.actions += 1;
    }
}
