//! The folded format: a line for each stack, of frames joined by `;`, a space and a count.

use crate::{Frames, Function, Place, Stacks};
use std::collections::{BTreeMap, HashMap};
use std::io;

/// Starts the frame that names the unit.
pub const UNIT: &str = "[unit]";

/// Sample counts by stack, outermost frame first.
type Counts<'a> = BTreeMap<Vec<&'a str>, u64>;

/// Spells `name` so that every reader of the format, and XML, takes it as one frame of text.
pub fn frame(name: &str) -> String {
    let mut text = String::with_capacity(name.len());
    for character in name.trim_matches(' ').chars() {
        match character {
            ';' => text.push_str("\\x3b"),
            '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
                text.extend(character.escape_unicode());
            }
            _ if character.is_control() => text.extend(character.escape_default()),
            _ => text.push(character),
        }
    }
    // After a plain space, a number would be read as the first count of a differential line.
    let before_number = text.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if before_number.ends_with(' ') {
        text.replace_range(before_number.len() - 1..before_number.len(), "\u{a0}");
    }
    text
}

/// Reads folded text, adding up equal stacks.
fn parse(text: &str) -> io::Result<Counts<'_>> {
    let mut counts = Counts::new();
    // An editor may have put a byte-order mark before each of the files that `text` joins.
    let lines = text.lines().map(|line| line.trim_start_matches('\u{feff}'));
    for (index, line) in lines.enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let parts = line.trim_end().rsplit_once(' ');
        let Some((stack, Ok(count))) = parts.map(|(stack, count)| (stack, count.parse::<u32>()))
        else {
            let message = format!("line {} of the folded stacks ends in no count", index + 1);
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        };
        if count > 0 {
            *counts.entry(stack.split(';').collect()).or_default() += u64::from(count);
        }
    }
    Ok(counts)
}

/// Undoes [`frame`], but for the escapes of control characters, which a name may hold as they are.
fn name(frame: &str) -> String {
    frame.replace('\u{a0}', " ").replace("\\x3b", ";")
}

/// The actions, units and native functions of folded text.
pub fn read(text: &str) -> io::Result<Stacks> {
    let (mut stacks, mut indices) = (Stacks::default(), HashMap::new());
    for (frames, count) in parse(text)? {
        let mut place = Place { input: None, actions: vec![], unit: "".into() };
        let mut rest = &frames[..];
        while let [frame, inner @ ..] = rest {
            if let Some(unit) = frame.strip_prefix(UNIT) {
                (place.unit, rest) = (name(unit).trim_start().into(), inner);
                break;
            }
            let label = name(frame);
            let action = label.strip_prefix('[').and_then(|label| label.split_once("] "));
            let Some((kind, action)) = action else { break };
            place.actions.push((kind.into(), action.into()));
            rest = inner;
        }
        let intern = |&frame| {
            *indices.entry(frame).or_insert_with(|| stacks.intern(Function::new(&name(frame), "")))
        };
        let frames: Frames = rest.iter().map(intern).collect();
        stacks.add(place, [(frames, count)]);
    }
    Ok(stacks)
}

/// A line for each stack: the actions, the unit, the native functions and the value.
pub fn write(stacks: &Stacks) -> String {
    let names = Vec::from_iter(stacks.functions.iter().map(|function| frame(&function.name)));
    let mut lines = BTreeMap::<String, u64>::new();
    for (place, values) in &stacks.places {
        let actions = place.actions.iter().map(|(kind, name)| format!("[{kind}] {name}"));
        let labels = actions.chain([format!("{UNIT} {}", place.unit)]);
        let start = Vec::from_iter(labels.map(|label| frame(&label))).join(";");
        for (frames, value) in values {
            let mut line = start.clone();
            line.extend(frames.iter().flat_map(|&function| [";", &names[function as usize]]));
            let sum = lines.entry(line).or_default();
            *sum = sum.saturating_add(*value);
        }
    }
    lines.iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
}
