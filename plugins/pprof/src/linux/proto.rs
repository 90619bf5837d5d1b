//! pprof's format. It holds all of a profile, so a later run can read it back and add to it.

use crate::profile::{Frame, Profile, Stack, Weight};
use actprof_stacks::{Binary, Function, Naming};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use pprof::protos::{self, Message};
use rustc_hash::FxHashMap;
use std::io::{self, Read, Write};
use std::sync::Arc;

const TIMER_COMMENT: &str = "clock: thread CPU-time timer";
const LOST_COMMENT: &str = "lost samples: ";
/// How the comment starts that gives the path of a binary without symbols.
const STRIPPED_COMMENT: &str = "stripped: ";
/// Is the file of the frames that stand for actions, whose system name is the bare action name.
const ACTION_FILE: &str = "[action]";

#[derive(Default)]
struct Encoder {
    message: protos::Profile,
    strings: FxHashMap<String, i64>,
    /// The id of each mapping, by its path and build id.
    mappings: FxHashMap<[i64; 2], u64>,
    /// The id of each function, by its name, system name and file.
    functions: FxHashMap<[i64; 3], u64>,
    frames: FxHashMap<*const Frame, u64>,
    actions: FxHashMap<(String, String), u64>,
}

impl Encoder {
    fn string(&mut self, text: &str) -> i64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let index = self.message.string_table.len() as i64;
        self.message.string_table.push(text.into());
        self.strings.insert(text.into(), index);
        index
    }

    fn mapping(&mut self, path: &str, build_id: &str, has_lines: bool) -> u64 {
        let key @ [filename, build_id] = [path, build_id].map(|text| self.string(text));
        let all = &mut self.message.mapping;
        *self.mappings.entry(key).or_insert_with(|| {
            all.push(protos::Mapping {
                id: all.len() as u64 + 1,
                filename,
                build_id,
                // With names already there, pprof does not look for the file.
                has_functions: true,
                has_filenames: has_lines,
                has_line_numbers: has_lines,
                has_inline_frames: has_lines,
                ..<_>::default()
            });
            all.len() as u64
        })
    }

    fn line(&mut self, name: &str, system_name: &str, file: &str, line: u32) -> protos::Line {
        let key @ [name, system_name, filename] = [name, system_name, file].map(|s| self.string(s));
        let all = &mut self.message.function;
        let function_id = *self.functions.entry(key).or_insert_with(|| {
            let id = all.len() as u64 + 1;
            all.push(protos::Function { id, name, system_name, filename, start_line: 0 });
            id
        });
        protos::Line { function_id, line: line.into() }
    }

    fn location(&mut self, mapping_id: u64, line: Vec<protos::Line>) -> u64 {
        let id = self.message.location.len() as u64 + 1;
        self.message.location.push(protos::Location { id, mapping_id, line, ..<_>::default() });
        id
    }

    fn frame(&mut self, frame: &Arc<Frame>, profile: &Profile) -> u64 {
        if let Some(&known) = self.frames.get(&Arc::as_ptr(frame)) {
            return known;
        }
        let Function { binary, build_id, .. } = frame.function();
        let has_lines = profile.binaries.get(binary).is_some_and(|at| at.naming == Naming::Lines);
        let mapping = self.mapping(binary, build_id.as_deref().unwrap_or_default(), has_lines);
        let lines = frame.0.iter().rev().map(|Function { name, file, line, .. }| {
            self.line(name, "", file.as_ref().unwrap_or(binary), line.unwrap_or(0))
        });
        let lines = lines.collect();
        let id = self.location(mapping, lines);
        self.frames.insert(Arc::as_ptr(frame), id);
        id
    }

    fn action(&mut self, action @ (kind, name): &(String, String)) -> u64 {
        if let Some(&known) = self.actions.get(action) {
            return known;
        }
        let line = self.line(&format!("[{kind}] {name}"), name, ACTION_FILE, 0);
        let mapping = self.mapping(ACTION_FILE, "", false);
        let id = self.location(mapping, vec![line]);
        self.actions.insert(action.clone(), id);
        id
    }

    fn value_type(&mut self, name: &str, unit: &str) -> protos::ValueType {
        protos::ValueType { ty: self.string(name), unit: self.string(unit) }
    }

    fn sample(&mut self, stack: &Stack, weight: Weight, profile: &Profile) -> protos::Sample {
        let mut location_id: Vec<u64> =
            stack.frames.iter().rev().map(|frame| self.frame(frame, profile)).collect();
        location_id.extend(stack.actions.iter().rev().map(|action| self.action(action)));
        let innermost = stack.actions.last().into_iter();
        let labels = innermost.flat_map(|(kind, name)| [("kind", &**kind), ("action", name)]);
        let input = stack.input.as_deref().unwrap_or_default();
        let labels = labels.chain([("unit", &*stack.unit), ("input", input)]);
        // pprof takes a label with an empty text for a number.
        let label = labels.filter(|(_, text)| !text.is_empty()).map(|(key, text)| protos::Label {
            key: self.string(key),
            str: self.string(text),
            ..<_>::default()
        });
        let value = vec![weight.samples as i64, weight.nanoseconds as i64];
        protos::Sample { location_id, value, label: label.collect() }
    }
}

pub fn encode(profile: &Profile) -> io::Result<Vec<u8>> {
    let mut encoder = Encoder::default();
    encoder.string("");
    let (count, time) =
        (encoder.value_type("samples", "count"), encoder.value_type("cpu", "nanoseconds"));
    let sample = profile.stacks.iter().map(|(stack, sum)| encoder.sample(stack, *sum, profile));
    let sample = sample.collect();
    let mut comments = vec![profile.summary()];
    comments.extend(profile.used_timer.then(|| TIMER_COMMENT.into()));
    comments.extend((profile.lost > 0).then(|| format!("{LOST_COMMENT}{}", profile.lost)));
    let stripped = profile.binaries.iter().filter(|(_, binary)| binary.naming == Naming::Exports);
    comments.extend(stripped.map(|(path, _)| format!("{STRIPPED_COMMENT}{path}")));
    let message = protos::Profile {
        comment: comments.iter().map(|comment| encoder.string(comment)).collect(),
        sample,
        period: 1_000_000_000_i64.checked_div(profile.frequency.into()).unwrap_or(0),
        period_type: Some(time.clone()),
        sample_type: vec![count, time],
        ..encoder.message
    };
    let mut zipper = GzEncoder::new(vec![], Compression::fast());
    zipper.write_all(&message.encode_to_vec())?;
    zipper.finish()
}

pub fn decode(zipped: &[u8]) -> io::Result<Profile> {
    let mut bytes = vec![];
    let unzipped = GzDecoder::new(zipped).read_to_end(&mut bytes);
    unzipped.ok().and_then(|_| convert(&protos::Profile::decode(&*bytes).ok()?)).ok_or_else(|| {
        let message = format!("{} is damaged or is not actprof's: remove it", crate::PPROF_FILE);
        io::Error::new(io::ErrorKind::InvalidData, message)
    })
}

fn string(message: &protos::Profile, index: i64) -> Option<&String> {
    message.string_table.get(usize::try_from(index).ok()?)
}

/// What a location stands for.
enum Meaning {
    Action(String, String),
    Code(Arc<Frame>),
}

fn locations(message: &protos::Profile) -> Option<FxHashMap<u64, Meaning>> {
    let string = |index| string(message, index);
    let mappings: FxHashMap<_, _> = message.mapping.iter().map(|at| (at.id, at)).collect();
    let functions: FxHashMap<_, _> = message.function.iter().map(|at| (at.id, at)).collect();
    let meaning = |location: &protos::Location| {
        let mapping = mappings.get(&location.mapping_id)?;
        let outermost = functions.get(&location.line.last()?.function_id)?;
        let (binary, build_id) = (string(mapping.filename)?, string(mapping.build_id)?);
        if binary == ACTION_FILE {
            let (label, name) = (string(outermost.name)?, string(outermost.system_name)?);
            let kind = label.strip_suffix(name)?.strip_prefix('[')?.strip_suffix("] ")?;
            return Some(Meaning::Action(kind.into(), name.clone()));
        }
        let frame = location.line.iter().rev().enumerate().map(|(depth, line)| {
            let function = functions.get(&line.function_id)?;
            Some(Function {
                file: Some(string(function.filename)?).filter(|file| *file != binary).cloned(),
                line: u32::try_from(line.line).ok().filter(|&line| line > 0),
                inlined: depth > 0,
                build_id: (depth == 0 && !build_id.is_empty()).then(|| build_id.clone()),
                ..Function::new(string(function.name)?, binary)
            })
        });
        Some(Meaning::Code(Arc::new(Frame(frame.collect::<Option<_>>()?))))
    };
    message.location.iter().map(|location| Some((location.id, meaning(location)?))).collect()
}

fn convert(message: &protos::Profile) -> Option<Profile> {
    let (string, locations) = (|index| string(message, index), locations(message)?);
    let frequency = 1_000_000_000_i64.checked_div(message.period).unwrap_or(0).try_into().ok()?;
    let mut profile = Profile { frequency, ..Profile::default() };
    for sample in &message.sample {
        let mut stack = Stack::default();
        for id in sample.location_id.iter().rev() {
            match locations.get(id)? {
                Meaning::Action(kind, name) => stack.actions.push((kind.clone(), name.clone())),
                Meaning::Code(frame) => stack.frames.push(frame.clone()),
            }
        }
        let label = |key: &str| {
            let found = sample.label.iter().find(|at| string(at.key).is_some_and(|at| at == key));
            string(found?.str)
        };
        stack.unit = label("unit").cloned().unwrap_or_default();
        stack.input = label("input").map(|input| input.as_str().into());
        let [samples, nanoseconds] = *sample.value else { return None };
        *profile.stacks.entry(stack).or_default() +=
            Weight { samples: samples.try_into().ok()?, nanoseconds: nanoseconds.try_into().ok()? };
    }
    for mapping in &message.mapping {
        let naming = if mapping.has_line_numbers { Naming::Lines } else { Naming::Symbols };
        profile
            .binaries
            .insert(string(mapping.filename)?.clone(), Binary { naming, problem: None });
    }
    profile.binaries.retain(|path, _| !path.is_empty() && path != ACTION_FILE);
    for comment in message.comment.iter().filter_map(|&index| string(index)) {
        profile.used_timer |= comment == TIMER_COMMENT;
        profile.lost += comment.strip_prefix(LOST_COMMENT).map_or(Some(0), |n| n.parse().ok())?;
        if let Some(path) = comment.strip_prefix(STRIPPED_COMMENT) {
            profile.binaries.insert(path.into(), Binary::default());
        }
    }
    Some(profile)
}
