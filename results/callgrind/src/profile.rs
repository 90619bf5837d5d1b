//! Reading and summing files in Callgrind's format, with lines as positions and one event.

use super::Label;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, BufRead};

/// An index into [`Profiles::names`]. 0 is `???`.
pub(crate) type Name = usize;

/// A function that some [`Profiles`] know.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId {
    pub(crate) object: Name,
    pub(crate) file: Name,
    pub(crate) name: Name,
}

/// A source file that some [`Profiles`] know.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(Name);

/// A line in a function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Source {
    /// The function, which is not inlined.
    pub function: FunctionId,
    /// It is not the function's own file where code was inlined.
    pub file: Option<FileId>,
    /// 0 if it is not known.
    pub line: u32,
}

/// A line of a function, or a call made on it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Place {
    pub function: FunctionId,
    /// Not the function's own where code was inlined.
    pub file: Name,
    pub line: u64,
    pub callee: Option<(FunctionId, u64)>,
}

impl Place {
    fn new(Source { function, file, line }: Source, callee: Option<(FunctionId, u64)>) -> Self {
        Self {
            function,
            file: file.map_or(function.file, |file| file.0),
            line: line.into(),
            callee,
        }
    }
}

/// What a line ran itself, or what the calls on it cost.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// The number of calls.
    pub calls: u64,
    /// For calls, these include all that the callee called.
    pub instructions: u64,
}

/// Costs by place.
#[derive(Default)]
pub struct Profile {
    pub(crate) costs: FxHashMap<Place, Cost>,
    /// The instructions in all.
    pub total: u64,
}

impl Profile {
    /// Adds a profile that was read by the same [`Profiles`].
    pub fn add(&mut self, other: &Self) {
        self.total = self.total.saturating_add(other.total);
        other.costs.iter().for_each(|(&place, &cost)| self.charge(place, cost));
    }

    /// Adds to what a line ran itself.
    pub fn add_own(&mut self, source: Source, instructions: u64) {
        self.charge(Place::new(source, None), Cost { calls: 0, instructions });
        self.total = self.total.saturating_add(instructions);
    }

    /// Adds to the calls on a line. The callee comes with its first line.
    pub fn add_call(&mut self, site: Source, (callee, line): (FunctionId, u32), cost: Cost) {
        self.charge(Place::new(site, Some((callee, line.into()))), cost);
    }

    /// Drops the calls that have a cost but no count, which a file cannot tell from those made once.
    pub fn drop_calls_never_made(&mut self) {
        self.costs.retain(|place, cost| place.callee.is_none() || cost.calls > 0);
    }

    /// Each line's own cost, and each call's with its callee, in a fixed order.
    pub fn costs(&self) -> impl Iterator<Item = (Source, Option<FunctionId>, Cost)> {
        self.sorted().into_iter().map(|(&Place { function, file, line, callee }, &cost)| {
            let (file, line) = ((file != 0).then_some(FileId(file)), line.try_into().unwrap_or(0));
            (Source { function, file, line }, callee.map(|(callee, _)| callee), cost)
        })
    }

    pub(crate) fn sorted(&self) -> Vec<(&Place, &Cost)> {
        let mut costs = Vec::from_iter(&self.costs);
        costs.sort_unstable_by_key(|&(place, _)| place);
        costs
    }

    fn charge(&mut self, place: Place, cost: Cost) {
        let sum = self.costs.entry(place).or_default();
        sum.calls = sum.calls.saturating_add(cost.calls);
        sum.instructions = sum.instructions.saturating_add(cost.instructions);
    }
}

/// One whole part of a file.
#[derive(Default)]
pub struct Dump {
    /// `None` for a dump that no zone asked for, such as the one at exit.
    pub label: Option<Label>,
    /// Its costs.
    pub profile: Profile,
}

/// What one function ran itself.
pub struct OwnCost<'a> {
    /// As Callgrind spells it, or `library+0xaddress`.
    pub name: String,
    /// The path of its executable or library.
    pub binary: &'a str,
    /// Its source file.
    pub file: Option<&'a str>,
    /// The first line there that ran.
    pub line: Option<u32>,
    /// Without those of the functions that it called.
    pub instructions: u64,
}

/// Reads and writes profiles, and holds the names that they share.
pub struct Profiles {
    pub(crate) names: Vec<String>,
    indices: FxHashMap<String, Name>,
}

impl Default for Profiles {
    fn default() -> Self {
        Self { names: vec!["???".into()], indices: [("???".into(), 0)].into_iter().collect() }
    }
}

/// Where a file has got to.
#[derive(Default)]
struct Cursor {
    /// What each `(7)` stands for, by the key's table: objects, files or functions.
    abbreviations: [FxHashMap<u64, Name>; 3],
    function: FunctionId,
    file: Name,
    line: u64,
    callee_object: Option<Name>,
    callee_file: Option<Name>,
    callee_name: Name,
    /// The count and target line of a call whose cost is on the next line.
    call: Option<(u64, u64)>,
}

const OBJECTS: usize = 0;
const FILES: usize = 1;
const FUNCTIONS: usize = 2;

impl Profiles {
    /// Hands over each part that reaches its `totals:` line. One that is cut short is dropped.
    pub fn read(&mut self, input: impl BufRead, mut visit: impl FnMut(Dump)) -> io::Result<()> {
        self.read_by_thread(input, |_, dump| visit(dump))
    }

    /// As [`Self::read`], with Valgrind's number for the thread of each part.
    pub fn read_by_thread(
        &mut self,
        mut input: impl BufRead,
        mut visit: impl FnMut(u64, Dump),
    ) -> io::Result<()> {
        let mut thread = 0;
        let (mut cursor, mut dump, mut bytes) = (Cursor::default(), Dump::default(), vec![]);
        while input.read_until(b'\n', &mut bytes)? > 0 && bytes.pop() == Some(b'\n') {
            let line = String::from_utf8_lossy(&bytes);
            if let Some(total) = line.strip_prefix("totals:") {
                // Not `summary:`, which is wrong once the counters have been zeroed or stopped.
                dump.profile.total = number(total.split_whitespace().next());
                visit(thread, std::mem::take(&mut dump));
            } else if let Some(digits) = line.strip_prefix("thread: ") {
                thread = number(Some(digits));
            } else if let Some(label) = line.strip_prefix("desc: Trigger: Client Request: ") {
                dump = Dump { label: Label::parse(label), profile: Profile::default() };
            } else if line
                .starts_with(|first: char| first.is_ascii_digit() || "+-*".contains(first))
            {
                cursor.charge(&line, &mut dump.profile);
            } else if let Some((key, value)) = line.split_once('=') {
                self.assign(&mut cursor, key, value);
            }
            bytes.clear();
        }
        Ok(())
    }

    fn assign(&mut self, cursor: &mut Cursor, key: &str, value: &str) {
        let mut name = |table: usize| self.resolve(&mut cursor.abbreviations[table], value);
        match key {
            "ob" => cursor.function.object = name(OBJECTS),
            "fl" | "fi" | "fe" => cursor.file = name(FILES),
            "fn" => (cursor.function.name, cursor.function.file) = (name(FUNCTIONS), cursor.file),
            "cob" => cursor.callee_object = Some(name(OBJECTS)),
            "cfi" | "cfl" => cursor.callee_file = Some(name(FILES)),
            "cfn" => cursor.callee_name = name(FUNCTIONS),
            "calls" => {
                let mut fields = value.split_whitespace();
                cursor.call = Some((number(fields.next()), cursor.position(fields.next())));
            }
            _ => {}
        }
    }

    /// `(7) name` defines an abbreviation, and `(7)` uses it.
    fn resolve(&mut self, abbreviations: &mut FxHashMap<u64, Name>, value: &str) -> Name {
        let split = value.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        match split.and_then(|(id, name)| Some((id.parse().ok()?, name.trim_start()))) {
            Some((id, "")) => abbreviations.get(&id).copied().unwrap_or(0),
            Some((id, name)) => *abbreviations.entry(id).insert_entry(self.intern(name)).get(),
            None => self.intern(value),
        }
    }

    fn intern(&mut self, name: &str) -> Name {
        self.indices.get(name).copied().unwrap_or_else(|| {
            self.indices.insert(name.into(), self.names.len());
            self.names.push(name.replace(char::is_control, " "));
            self.names.len() - 1
        })
    }

    /// Adds to what a function of the file `object` ran itself, on no known line.
    pub fn charge(&mut self, profile: &mut Profile, object: &str, name: &str, instructions: u64) {
        let function = self.function(object, None, name);
        profile.add_own(Source { function, file: None, line: 0 }, instructions);
    }

    /// The cost of each function of a profile that was read by `self`.
    pub fn own_costs(&self, profile: &Profile) -> impl Iterator<Item = OwnCost<'_>> + use<'_> {
        let mut sums = BTreeMap::<FunctionId, (u64, Option<u32>)>::new();
        for (place, cost) in profile.costs.iter().filter(|(place, _)| place.callee.is_none()) {
            let (sum, first) = sums.entry(place.function).or_default();
            *sum = sum.saturating_add(cost.instructions);
            let line = u32::try_from(place.line).ok();
            let line = line.filter(|&line| line > 0 && place.file == place.function.file);
            *first = line.into_iter().chain(*first).min();
        }
        sums.into_iter().map(|(function, (instructions, line))| {
            let (name, binary, file) = self.describe(function);
            OwnCost { name, binary, file, line, instructions }
        })
    }

    /// The function of that name in the file `object`, whose source is in `file`.
    pub fn function(&mut self, object: &str, file: Option<&str>, name: &str) -> FunctionId {
        let file = file.map_or(0, |file| self.intern(file));
        FunctionId { object: self.intern(object), file, name: self.intern(name) }
    }

    /// The source file with that path.
    pub fn file(&mut self, path: &str) -> FileId {
        FileId(self.intern(path))
    }

    /// A function's name as in [`OwnCost`], its binary and its source file.
    pub fn describe(&self, function: FunctionId) -> (String, &str, Option<&str>) {
        let binary = if function.object == 0 { "" } else { &self.names[function.object] };
        let file = (function.file != 0).then(|| &*self.names[function.file]);
        (plain_name(&self.names[function.name], binary), binary, file)
    }

    /// The path of a source file.
    pub fn path(&self, file: FileId) -> &str {
        &self.names[file.0]
    }
}

impl Cursor {
    /// A line number, which may be relative to the last.
    fn position(&self, field: Option<&str>) -> u64 {
        match field.unwrap_or("*") {
            "*" => self.line,
            relative if relative.starts_with(['+', '-']) => {
                self.line.saturating_add_signed(relative.parse().unwrap_or(0))
            }
            _ => number(field),
        }
    }

    fn charge(&mut self, line: &str, profile: &mut Profile) {
        let mut fields = line.split_whitespace();
        self.line = self.position(fields.next());
        let (calls, callee) = self.call.take().map_or((0, None), |(calls, target)| {
            let object = self.callee_object.take().unwrap_or(self.function.object);
            let file = self.callee_file.take().unwrap_or(self.file);
            (calls, Some((FunctionId { object, file, name: self.callee_name }, target)))
        });
        let place = Place { function: self.function, file: self.file, line: self.line, callee };
        // The calls that were open when instrumentation began again get a negative cost, wrapped.
        let instructions = number(fields.next()).cast_signed().max(0).cast_unsigned();
        profile.charge(place, Cost { calls, instructions });
    }
}

/// Callgrind adds `'2` to the name of a recursive call, and calls a function with no symbol `0x…`.
fn plain_name(name: &str, binary: &str) -> String {
    let recursive = name.rsplit_once('\'').filter(|(_, depth)| depth.parse::<u32>().is_ok());
    let name = recursive.map_or(name, |(name, _)| name);
    match name.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
        Some(address) => format!("{}+{address:#x}", binary.rsplit('/').next().unwrap_or(binary)),
        None => name.into(),
    }
}

fn number(field: Option<&str>) -> u64 {
    field.and_then(|digits| digits.parse().ok()).unwrap_or(0)
}
