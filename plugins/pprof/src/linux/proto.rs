//! pprof's format. It holds all of a profile, so a later run can read it back and add to it.

use crate::profile::{Frame, Profile, Stack, Weight};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use pprof::protos::{self, Message};
use rustc_hash::FxHashMap;
use std::io::{self, Read, Write};
use std::sync::Arc;

const TIMER_COMMENT: &str = "clock: thread CPU-time timer";
const LOST_COMMENT: &str = "lost samples: ";
/// Is the file of the frames that stand for actions, whose system name is the bare action name.
const ACTION_FILE: &str = "[action]";

#[derive(Default)]
struct Encoder {
    message: protos::Profile,
    strings: FxHashMap<String, i64>,
    mappings: FxHashMap<i64, u64>,
    locations: FxHashMap<[i64; 3], u64>,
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

    /// One location and one function for each name in each file, with the same id.
    fn location(&mut self, name: &str, system_name: &str, file: &str) -> u64 {
        let key @ [name, system_name, filename] = [name, system_name, file].map(|s| self.string(s));
        let protos::Profile { mapping, location, function, .. } = &mut self.message;
        let mapping_id = *self.mappings.entry(filename).or_insert_with(|| {
            let id = mapping.len() as u64 + 1;
            // With names already there, pprof does not look for the file.
            mapping.push(protos::Mapping { id, filename, has_functions: true, ..<_>::default() });
            id
        });
        *self.locations.entry(key).or_insert_with(|| {
            let id = location.len() as u64 + 1;
            function.push(protos::Function { id, name, system_name, filename, start_line: 0 });
            let line = vec![protos::Line { function_id: id, line: 0 }];
            location.push(protos::Location { id, mapping_id, line, ..<_>::default() });
            id
        })
    }

    fn value_type(&mut self, name: &str, unit: &str) -> protos::ValueType {
        protos::ValueType { ty: self.string(name), unit: self.string(unit) }
    }

    fn sample(&mut self, stack: &Stack, weight: Weight) -> protos::Sample {
        let mut location_id: Vec<u64> =
            stack.frames.iter().rev().map(|f| self.location(&f.name, "", &f.file)).collect();
        for (kind, name) in stack.actions.iter().rev() {
            location_id.push(self.location(&format!("[{kind}] {name}"), name, ACTION_FILE));
        }
        let innermost = stack.actions.last().into_iter();
        let labels = innermost.flat_map(|(kind, name)| [("kind", kind), ("action", name)]);
        // pprof takes a label with an empty text for a number.
        let labels = labels.chain([("unit", &stack.unit)]).filter(|(_, text)| !text.is_empty());
        let label = labels.map(|(key, text)| protos::Label {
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
    let sample = profile.stacks.iter().map(|(stack, weight)| encoder.sample(stack, *weight));
    let sample = sample.collect();
    let mut comments = vec![profile.summary()];
    comments.extend(profile.used_timer.then(|| TIMER_COMMENT.into()));
    comments.extend((profile.lost > 0).then(|| format!("{LOST_COMMENT}{}", profile.lost)));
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

fn convert(message: &protos::Profile) -> Option<Profile> {
    let string = |index: i64| message.string_table.get(usize::try_from(index).ok()?);
    let function = |function: &protos::Function| {
        let (name, file) = (string(function.name)?.clone(), string(function.filename)?.clone());
        Some((function.id, (Arc::new(Frame { name, file }), string(function.system_name)?)))
    };
    let functions: FxHashMap<_, _> =
        message.function.iter().map(function).collect::<Option<_>>()?;
    let frequency = 1_000_000_000_i64.checked_div(message.period).unwrap_or(0).try_into().ok()?;
    let mut profile = Profile { frequency, ..Profile::default() };
    for sample in &message.sample {
        let mut stack = Stack::default();
        for id in sample.location_id.iter().rev() {
            let (frame, name) = functions.get(id)?;
            if frame.file == ACTION_FILE {
                let kind = frame.name.strip_suffix(*name)?.strip_prefix('[')?.strip_suffix("] ")?;
                stack.actions.push((kind.into(), name.to_string()));
            } else {
                stack.frames.push(frame.clone());
            }
        }
        let is_unit = |label: &&protos::Label| string(label.key).is_some_and(|key| key == "unit");
        stack.unit = string(sample.label.iter().find(is_unit).map_or(0, |l| l.str))?.clone();
        let [samples, nanoseconds] = *sample.value else { return None };
        *profile.stacks.entry(stack).or_default() +=
            Weight { samples: samples.try_into().ok()?, nanoseconds: nanoseconds.try_into().ok()? };
    }
    for comment in message.comment.iter().filter_map(|&index| string(index)) {
        profile.used_timer |= comment == TIMER_COMMENT;
        profile.lost += comment.strip_prefix(LOST_COMMENT).map_or(Some(0), |n| n.parse().ok())?;
    }
    Some(profile)
}
