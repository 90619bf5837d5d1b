//! The stored form: gzip members of one JSON line each, which add up. A run of a build appends one.

use crate::{Binary, Frames, Function, MOST_BY_UNIT, Place, Stacks, Text, shorten};
use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

pub const FORMAT: u32 = 1;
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

/// The input, actions and unit as indices of texts, and numbers. In a file of stacks, those are each
/// stack's value, its number of frames and the frames.
#[derive(Serialize, Deserialize)]
pub struct StoredPlace(Option<usize>, Vec<[usize; 2]>, usize, pub Vec<u64>);

/// The texts of a line, each stored once.
#[derive(Default)]
pub struct Texts {
    pub all: Vec<Text>,
    indices: FxHashMap<Text, usize>,
}

impl Texts {
    pub fn index(&mut self, text: &Text) -> usize {
        self.indices.get(text).copied().unwrap_or_else(|| {
            self.indices.insert(text.clone(), self.all.len());
            self.all.push(text.clone());
            self.all.len() - 1
        })
    }
}

impl StoredPlace {
    pub fn new(
        Place { input, actions, unit }: &Place,
        numbers: Vec<u64>,
        texts: &mut Texts,
    ) -> Self {
        let actions =
            actions.iter().map(|(kind, name)| [texts.index(kind), texts.index(name)]).collect();
        Self(input.as_ref().map(|input| texts.index(input)), actions, texts.index(unit), numbers)
    }

    pub fn place(&self, texts: &[Text]) -> Option<Place> {
        let text = |index: usize| texts.get(index).cloned();
        let actions = self.1.iter().map(|&[kind, name]| text(kind).zip(text(name)));
        let input = if let Some(input) = self.0 { Some(text(input)?) } else { None };
        Some(Place { input, actions: actions.collect::<Option<_>>()?, unit: text(self.2)? })
    }
}

/// Hands over each line of a file. `add` gives `None` for one whose indices are wrong.
pub fn read_lines<L: DeserializeOwned>(
    path: &Path,
    format: impl Fn(&L) -> u32,
    mut add: impl FnMut(L) -> Option<()>,
) -> io::Result<()> {
    let invalid = |cause| io::Error::new(io::ErrorKind::InvalidData, cause);
    let unpacked = MultiGzDecoder::new(BufReader::new(File::open(path)?));
    for line in BufReader::new(unpacked.take(MOST_UNPACKED_BYTES)).lines() {
        let line = serde_json::from_str(&line?)?;
        if format(&line) != FORMAT {
            return Err(invalid("a later release of actprof wrote it"));
        }
        add(line).ok_or_else(|| invalid("an index leads nowhere"))?;
    }
    Ok(())
}

pub fn pack(line: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut json = serde_json::to_vec(line)?;
    json.push(b'\n');
    let mut packer = GzEncoder::new(vec![], Compression::fast());
    packer.write_all(&json)?;
    packer.finish()
}

pub fn replace(path: &Path, packed: &[u8]) -> io::Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().make_in(dir, |path| File::create_new(path))?;
    file.write_all(packed)?;
    file.persist(path)?;
    Ok(())
}

/// Adds a line to a file, and says whether it is time to sum the file's lines.
pub fn append(path: &Path, packed: &[u8]) -> io::Result<bool> {
    if !path.symlink_metadata().is_ok_and(|file| file.is_file()) {
        return replace(path, packed).map(|()| false);
    }
    let mut file = File::options().append(true).open(path)?;
    let before = file.metadata()?.len();
    file.write_all(packed).inspect_err(|_| _ = file.set_len(before))?;
    let after = before + packed.len() as u64;
    Ok(after >= SUMMED_FROM_BYTES && before.checked_ilog2() != after.checked_ilog2())
}

impl Stacks {
    /// Reads and sums a file.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut sum = Self::default();
        read_lines(path, |line: &Line| line.format, |line| sum.add_line(line))?;
        Ok(sum)
    }

    /// Adds what a line says of binaries and functions, and returns the functions' indices.
    pub(crate) fn add_names(
        &mut self,
        binaries: BTreeMap<String, Binary>,
        functions: Vec<Function>,
    ) -> Vec<u32> {
        binaries.into_iter().for_each(|(path, binary)| self.describe(&path, binary));
        let intern = |at: Function| self.intern(Function { short: shorten(&at.name), ..at });
        functions.into_iter().map(intern).collect()
    }

    fn add_line(&mut self, line: Line) -> Option<()> {
        let indices = self.add_names(line.binaries, line.functions);
        for stored in &line.places {
            let (mut stacks, mut rest) = (vec![], &stored.3[..]);
            while !rest.is_empty() {
                let (&[value, depth], after) = rest.split_first_chunk()?;
                let frames;
                (frames, rest) = after.split_at_checked(depth as usize)?;
                let frames = frames.iter().map(|&frame| indices.get(frame as usize).copied());
                stacks.push((frames.collect::<Option<Frames>>()?, value));
            }
            self.add(stored.place(&line.texts)?, stacks);
        }
        Some(())
    }

    fn packed(&self) -> io::Result<Vec<u8>> {
        let (mut texts, mut places) = (Texts::default(), vec![]);
        for (place, stacks) in &self.places {
            let (mut stacks, mut numbers) = (Vec::from_iter(stacks), vec![]);
            stacks.sort_unstable();
            for (frames, &value) in stacks {
                numbers.extend([value, frames.len() as u64]);
                numbers.extend(frames.iter().map(|&frame| u64::from(frame)));
            }
            places.push(StoredPlace::new(place, numbers, &mut texts));
        }
        let (binaries, functions) = (self.binaries.clone(), self.functions.clone());
        pack(&Line { format: FORMAT, binaries, functions, texts: texts.all, places })
    }

    /// Replaces the file, or leaves it whole if the disk fills.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        replace(path, &self.packed()?)
    }

    /// Adds to the file, whose size stays bounded because [its smallest stacks are
    /// pooled](Self::pool_smallest). Nobody else may write to it meanwhile.
    pub fn append_to(&self, path: &Path) -> io::Result<()> {
        if !append(path, &self.packed()?)? {
            return Ok(());
        }
        let mut sum = Self::read(path)?;
        sum.pool_smallest(MOST_BY_UNIT);
        sum.write(path)
    }
}
