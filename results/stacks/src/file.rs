//! The stored form: gzip members of one JSON line each, which add up. A run of a build appends one.

use crate::{Binary, Frames, Function, MOST_BY_UNIT, Place, Stacks, Text, shorten};
use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

const FORMAT: u32 = 1;
/// A small damaged file may unpack to any size.
const MOST_UNPACKED_BYTES: u64 = 1 << 30;
/// From this size on, a file is summed into one line whenever it has doubled.
const SUMMED_FROM_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    binaries: BTreeMap<String, Binary>,
    functions: Vec<Function>,
    texts: Vec<Text>,
    places: Vec<StoredPlace>,
}

/// The input, actions and unit as indices of texts, and for each stack its value, its number of
/// frames and those frames.
#[derive(Serialize, Deserialize)]
struct StoredPlace(Option<usize>, Vec<[usize; 2]>, usize, Vec<u64>);

fn invalid(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

impl Stacks {
    /// Reads and sums a file.
    pub fn read(path: &Path) -> io::Result<Self> {
        let unpacked = MultiGzDecoder::new(BufReader::new(File::open(path)?));
        let mut sum = Self::default();
        for line in BufReader::new(unpacked.take(MOST_UNPACKED_BYTES)).lines() {
            let line: Line = serde_json::from_str(&line?)?;
            if line.format != FORMAT {
                return Err(invalid("a later release of actprof wrote it"));
            }
            sum.add_line(line).ok_or_else(|| invalid("an index leads nowhere"))?;
        }
        Ok(sum)
    }

    fn add_line(&mut self, line: Line) -> Option<()> {
        line.binaries.into_iter().for_each(|(path, binary)| self.describe(&path, binary));
        let intern = |at: Function| self.intern(Function { short: shorten(&at.name), ..at });
        let indices = Vec::from_iter(line.functions.into_iter().map(intern));
        let text = |index: usize| line.texts.get(index).cloned();
        for StoredPlace(input, actions, unit, numbers) in &line.places {
            let actions = actions.iter().map(|&[kind, name]| text(kind).zip(text(name)));
            let input = if let Some(input) = *input { Some(text(input)?) } else { None };
            let place =
                Place { input, actions: actions.collect::<Option<_>>()?, unit: text(*unit)? };
            let (mut stacks, mut rest) = (vec![], &numbers[..]);
            while !rest.is_empty() {
                let (&[value, depth], after) = rest.split_first_chunk()?;
                let frames;
                (frames, rest) = after.split_at_checked(depth as usize)?;
                let frames = frames.iter().map(|&frame| indices.get(frame as usize).copied());
                stacks.push((frames.collect::<Option<Frames>>()?, value));
            }
            self.add(place, stacks);
        }
        Some(())
    }

    fn packed(&self) -> io::Result<Vec<u8>> {
        let (mut texts, mut indices) = (vec![], FxHashMap::default());
        let mut index = |text: &Text| {
            *indices.entry(text.clone()).or_insert_with(|| {
                texts.push(text.clone());
                texts.len() - 1
            })
        };
        let mut places = vec![];
        for (Place { input, actions, unit }, stacks) in &self.places {
            let (mut stacks, mut numbers) = (Vec::from_iter(stacks), vec![]);
            stacks.sort_unstable();
            for (frames, &value) in stacks {
                numbers.extend([value, frames.len() as u64]);
                numbers.extend(frames.iter().map(|&frame| u64::from(frame)));
            }
            let actions = actions.iter().map(|(kind, name)| [index(kind), index(name)]).collect();
            places.push(StoredPlace(input.as_ref().map(&mut index), actions, index(unit), numbers));
        }
        let (binaries, functions) = (self.binaries.clone(), self.functions.clone());
        let mut json =
            serde_json::to_vec(&Line { format: FORMAT, binaries, functions, texts, places })?;
        json.push(b'\n');
        let mut packer = GzEncoder::new(vec![], Compression::fast());
        packer.write_all(&json)?;
        packer.finish()
    }

    /// Replaces the file, or leaves it whole if the disk fills.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let dir = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().make_in(dir, |path| File::create_new(path))?;
        file.write_all(&self.packed()?)?;
        file.persist(path)?;
        Ok(())
    }

    /// Adds to the file, whose size stays bounded because [its smallest stacks are
    /// pooled](Self::pool_smallest). Nobody else may write to it meanwhile.
    pub fn append_to(&self, path: &Path) -> io::Result<()> {
        if !path.symlink_metadata().is_ok_and(|file| file.is_file()) {
            return self.write(path);
        }
        let mut file = File::options().append(true).open(path)?;
        let (before, packed) = (file.metadata()?.len(), self.packed()?);
        file.write_all(&packed).inspect_err(|_| _ = file.set_len(before))?;
        let after = before + packed.len() as u64;
        if after < SUMMED_FROM_BYTES || before.checked_ilog2() == after.checked_ilog2() {
            return Ok(());
        }
        let mut sum = Self::read(path)?;
        sum.pool_smallest(MOST_BY_UNIT);
        sum.write(path)
    }
}
