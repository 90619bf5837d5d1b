//! The notes in a ledger. Each is stored once, and finding it again takes constant time.

use super::*;
use actprof_arena::pack;
use std::io::Write;

const WARNING: &str = "warning";
/// How many different warnings that start with the same word a process keeps. That word names a flag
/// or a handler's library, so one that warns without end does not crowd out the others.
const MOST_WARNINGS: u32 = 100;
/// The first words share so many counters, which bounds the warnings in all.
pub(super) const WARNING_COUNTERS: usize = 256;

impl Ledger {
    /// Whether the note is new. The table of texts remembers each note, by the nodes of its two texts.
    fn remember(&self, topic: u64, text: u64) -> Option<bool> {
        let mut key = [0; 17];
        write!(&mut key[1..], "{topic:08x}{text:08x}").ok()?;
        let key = str::from_utf8(&key).ok()?;
        Some(self.find_text(key).is_none() && self.add_text(None, key).is_some())
    }

    fn store_note(&self, topic: &str, text: &str) -> Option<()> {
        let (topic, text) = (self.intern(None, topic)?, self.intern(None, text)?);
        if self.remember(topic, text)? {
            let node = self.arena.alloc(note::SIZE)?;
            self.set(node + note::TOPIC, topic);
            self.set(node + note::TEXT, text);
            self.arena.link(root::NOTES, node);
        }
        Some(())
    }

    pub(super) fn add_note(&self, topic: &str, text: &str) {
        if topic == WARNING && self.find_text(text).is_none() {
            let first_word = text.split(' ').next().unwrap_or_default();
            let counter = &self.warnings[bucket(pack(first_word.as_bytes())) % WARNING_COUNTERS];
            let count_up = |count: u32| (count <= MOST_WARNINGS).then_some(count + 1);
            match counter.fetch_update(Relaxed, Relaxed, count_up) {
                Ok(MOST_WARNINGS) => {
                    let rest = format!(
                        "{first_word} ... more than {MOST_WARNINGS} warnings of one process start like this, and the rest are left out"
                    );
                    self.store_note(WARNING, &rest);
                    return;
                }
                Ok(_) => {}
                Err(_) => return,
            }
        }
        self.store_note(topic, text);
    }
}
