//! Reading Valgrind's XML output.

use super::{Event, Fault, Zone, marks};
use roxmltree::{Document, Node};
use std::collections::HashMap;
use std::io::{self, BufRead};

/// Shows `visit` what one process's file says of its actions, and drops what is outside them.
/// It reads one element at a time, so the file may be large, or cut short by a crash.
pub fn read_xml(input: impl BufRead, mut visit: impl FnMut(&Zone, Event)) -> io::Result<()> {
    let (mut reader, mut element) = (Reader::default(), None::<String>);
    for line in input.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).replace(char::is_control, " ");
        if matches!(line.trim(), "<error>" | "<clientmsg>") {
            element = Some(String::new());
        }
        element.iter_mut().for_each(|element| element.extend([&line, "\n"]));
        if let Some(element) =
            element.take_if(|_| matches!(line.trim(), "</error>" | "</clientmsg>"))
        {
            match Document::parse(&element) {
                Ok(document) => reader.add(document.root_element(), &mut visit),
                // The compiler may print messages of its own, which Valgrind does not escape.
                Err(_) if line.contains("clientmsg") => {}
                Err(error) => return Err(io::Error::new(io::ErrorKind::InvalidData, error)),
            }
        }
    }
    Ok(())
}

#[derive(Default)]
struct Reader {
    /// The open actions of each thread, by Valgrind's number for it.
    open: HashMap<String, Vec<Zone>>,
    checking: Option<Zone>,
}

impl Reader {
    fn add(&mut self, element: Node, visit: &mut impl FnMut(&Zone, Event)) {
        let open = self.open.entry(text(element, "tid").unwrap_or_default().into()).or_default();
        if element.has_tag_name("clientmsg") {
            match text(element, "text").and_then(marks::parse) {
                Some((marks::BEGIN, zone)) => open.push(zone),
                // A forked child also ends the actions that its parent began. The parent counts those.
                Some((marks::END, _)) => {
                    open.pop().iter().for_each(|zone| visit(zone, Event::Ended))
                }
                Some((marks::CHECK, zone)) => self.checking = Some(zone),
                Some((marks::CHECKED, _)) => self.checking = None,
                _ => {}
            }
            return;
        }
        let (fault, zone) = match text(element, "kind").unwrap_or_default() {
            kind if kind.starts_with("Leak_") => (Fault::Leak, self.checking.as_ref()),
            "Race" if reads_local_static(element) => return,
            "Race" => (Fault::Race, open.last()),
            _ => (Fault::MemoryError, open.last()),
        };
        if let Some(zone) = zone {
            visit(zone, Event::Found(fault, describe(element)));
        }
    }
}

/// C++ guards the initialization of a function's static variable with an atomic that Helgrind does
/// not see, and MLIR has one for each type id. A suppression cannot name a variable.
fn reads_local_static(race: Node) -> bool {
    let says =
        |words| race.descendants().filter_map(|node| node.text()).any(|text| text.contains(words));
    says("race during read") && (says("data symbol \"_ZZ") || says("data symbol \"_ZGV"))
}

fn text<'a>(parent: Node<'a, '_>, tag: &str) -> Option<&'a str> {
    parent.children().find(|child| child.has_tag_name(tag))?.text()
}

fn describe(error: Node) -> String {
    let mut lines: Vec<String> = vec![];
    for part in error.children() {
        match part.tag_name().name() {
            "what" | "auxwhat" => lines.extend(part.text().map(Into::into)),
            "xwhat" | "xauxwhat" => {
                let sentence = text(part, "text").unwrap_or_default();
                lines.extend(sentence.split(" in loss record").next().map(Into::into));
            }
            "stack" => lines.extend(part.children().filter(is_shown_frame).map(describe_frame)),
            _ => {}
        }
    }
    lines.join("\n")
}

fn is_shown_frame(node: &Node) -> bool {
    node.is_element() && !text(*node, "obj").is_some_and(|file| file.ends_with("/libactprof.so.1"))
}

fn describe_frame(frame: Node) -> String {
    let function = text(frame, "fn").or(text(frame, "ip")).unwrap_or_default();
    match (text(frame, "file"), text(frame, "line")) {
        (Some(file), Some(line)) => format!("    {function} ({file}:{line})"),
        _ => format!("    {function} ({})", text(frame, "obj").unwrap_or("?")),
    }
}
