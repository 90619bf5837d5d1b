//! Reading and summing files in Callgrind's format, with lines as positions and one event.

use super::Label;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

/// An index into [`Profiles::names`]. 0 is `???`.
type Name = usize;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Function {
    object: Name,
    file: Name,
    name: Name,
}

/// A line of a function, or a call made on it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Place {
    function: Function,
    /// Not the function's own where code was inlined.
    file: Name,
    line: u64,
    callee: Option<(Function, u64)>,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    calls: u64,
    instructions: u64,
}

/// Costs by place.
#[derive(Default)]
pub struct Profile {
    costs: FxHashMap<Place, Cost>,
    /// The instructions in all.
    pub total: u64,
}

impl Profile {
    /// Adds a profile that was read by the same [`Profiles`].
    pub fn add(&mut self, other: &Self) {
        self.total = self.total.saturating_add(other.total);
        other.costs.iter().for_each(|(&place, &cost)| self.charge(place, cost));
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
    names: Vec<String>,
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
    function: Function,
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
        let function = Function { object: self.intern(object), file: 0, name: self.intern(name) };
        let place = Place { function, file: 0, line: 0, callee: None };
        profile.charge(place, Cost { calls: 0, instructions });
        profile.total = profile.total.saturating_add(instructions);
    }

    /// The cost of each function of a profile that was read by `self`.
    pub fn own_costs(&self, profile: &Profile) -> impl Iterator<Item = OwnCost<'_>> + use<'_> {
        let mut sums = BTreeMap::<Function, (u64, Option<u32>)>::new();
        for (place, cost) in profile.costs.iter().filter(|(place, _)| place.callee.is_none()) {
            let (sum, first) = sums.entry(place.function).or_default();
            *sum = sum.saturating_add(cost.instructions);
            let line = u32::try_from(place.line).ok();
            let line = line.filter(|&line| line > 0 && place.file == place.function.file);
            *first = line.into_iter().chain(*first).min();
        }
        sums.into_iter().map(|(function, (instructions, line))| {
            let binary = if function.object == 0 { "" } else { &self.names[function.object] };
            let file = (function.file != 0).then(|| &*self.names[function.file]);
            let name = plain_name(&self.names[function.name], binary);
            OwnCost { name, binary, file, line, instructions }
        })
    }

    /// Writes a profile to a file, added to what an earlier run left there.
    pub fn save(&mut self, mut profile: Profile, title: &str, path: &Path) -> io::Result<()> {
        if path.exists() {
            self.read(BufReader::new(File::open(path)?), |earlier| profile.add(&earlier.profile))?;
        }
        self.write(&profile, title, BufWriter::new(File::create(path)?))
    }

    /// Writes a profile that `callgrind_annotate` and KCachegrind show under `title`.
    pub fn write(&self, profile: &Profile, title: &str, mut out: impl Write) -> io::Result<()> {
        let (title, total) = (title.replace(char::is_control, " "), profile.total);
        writeln!(out, "# callgrind format\nversion: 1\ncreator: actprof\ncmd: {title}")?;
        writeln!(out, "desc: Action: {title}\npositions: line\nevents: Ir\nsummary: {total}\n")?;
        let mut defined = [(); 3].map(|()| FxHashSet::default());
        let mut assign = |out: &mut dyn Write, key: &str, table: usize, name: Name| {
            write!(out, "{key}=({})", name + 1)?;
            if defined[table].insert(name) {
                write!(out, " {}", self.names[name])?;
            }
            writeln!(out)
        };
        let (mut function, mut file) = (None, 0);
        for (place, cost) in profile.costs.iter().collect::<BTreeMap<_, _>>() {
            if function.replace(place.function) != Some(place.function) {
                file = place.function.file;
                assign(&mut out, "ob", OBJECTS, place.function.object)?;
                assign(&mut out, "fl", FILES, file)?;
                assign(&mut out, "fn", FUNCTIONS, place.function.name)?;
            }
            if std::mem::replace(&mut file, place.file) != place.file {
                assign(&mut out, "fi", FILES, file)?;
            }
            if let Some((callee, line)) = place.callee {
                assign(&mut out, "cob", OBJECTS, callee.object)?;
                assign(&mut out, "cfi", FILES, callee.file)?;
                assign(&mut out, "cfn", FUNCTIONS, callee.name)?;
                // A call that began before the zone was not counted. With a count of 0,
                // callgrind_annotate would charge the callee's cost to the caller as well.
                writeln!(out, "calls={} {line}", cost.calls.max(1))?;
            }
            // Callgrind overstates the calls that were open when instrumentation began again.
            writeln!(out, "{} {}", place.line, cost.instructions.min(total))?;
        }
        writeln!(out, "\ntotals: {total}")?;
        out.flush()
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
            (calls, Some((Function { object, file, name: self.callee_name }, target)))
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
