//! Writing files in Callgrind's format.

use crate::profile::{FunctionId, Name, Profile, Profiles};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::hash::Hash;
use std::io::{self, BufReader, Write};
use std::path::Path;

/// The text of a file, and the abbreviations that it has defined.
#[derive(Default)]
struct Text {
    bytes: Vec<u8>,
    objects: FxHashMap<Name, u64>,
    files: FxHashMap<Name, u64>,
    /// KCachegrind ties a function's abbreviation to the object and file that it first has, so two
    /// functions with one name need one each.
    functions: FxHashMap<FunctionId, u64>,
}

fn put_numbers(bytes: &mut Vec<u8>, start: &str, first: u64, second: u64) {
    let [mut a, mut b] = [itoa::Buffer::new(); 2];
    for part in [start, a.format(first), " ", b.format(second), "\n"] {
        bytes.extend_from_slice(part.as_bytes());
    }
}

/// Writes `key=(7) name` the first time, and `key=(7)` after that.
fn assign<T: Eq + Hash>(
    bytes: &mut Vec<u8>,
    key: &str,
    known: &mut FxHashMap<T, u64>,
    item: T,
    name: &str,
) {
    let next = known.len() as u64 + 1;
    let number = *known.entry(item).or_insert(next);
    let [gap, name] = if number == next { [" ", name] } else { ["", ""] };
    for part in [key, "=(", itoa::Buffer::new().format(number), ")", gap, name, "\n"] {
        bytes.extend_from_slice(part.as_bytes());
    }
}

impl Profiles {
    /// Writes a profile to a file, added to what an earlier run left there.
    pub fn save(&mut self, mut profile: Profile, title: &str, path: &Path) -> io::Result<()> {
        if path.exists() {
            self.read(BufReader::new(File::open(path)?), |earlier| profile.add(&earlier.profile))?;
        }
        self.write(&profile, title, File::create(path)?)
    }

    /// Writes a profile that `callgrind_annotate` and KCachegrind show under `title`.
    pub fn write(&self, profile: &Profile, title: &str, mut out: impl Write) -> io::Result<()> {
        let (title, total) = (title.replace(char::is_control, " "), profile.total);
        let Text { bytes, objects, files, functions } = &mut Text::default();
        writeln!(bytes, "# callgrind format\nversion: 1\ncreator: actprof\ncmd: {title}")?;
        writeln!(bytes, "desc: Action: {title}\npositions: line\nevents: Ir\nsummary: {total}\n")?;
        let (mut current, mut file, names) = (None::<FunctionId>, None, &self.names);
        for (place, cost) in profile.sorted() {
            let function = place.function;
            if current != Some(function) {
                let before = current.replace(function);
                if before.is_none_or(|before| before.object != function.object) {
                    assign(bytes, "ob", objects, function.object, &names[function.object]);
                }
                if file.replace(function.file) != Some(function.file)
                    || before.is_some_and(|before| before.file != function.file)
                {
                    assign(bytes, "fl", files, function.file, &names[function.file]);
                }
                assign(bytes, "fn", functions, function, &names[function.name]);
            }
            if file.replace(place.file) != Some(place.file) {
                assign(bytes, "fi", files, place.file, &names[place.file]);
            }
            if let Some((callee, line)) = place.callee {
                if callee.object != function.object {
                    assign(bytes, "cob", objects, callee.object, &names[callee.object]);
                }
                if callee.file != place.file || place.file != function.file {
                    assign(bytes, "cfi", files, callee.file, &names[callee.file]);
                }
                assign(bytes, "cfn", functions, callee, &names[callee.name]);
                // A call that began before the zone was not counted. With a count of 0,
                // callgrind_annotate would charge the callee's cost to the caller as well.
                put_numbers(bytes, "calls=", cost.calls.max(1), line);
            }
            // Callgrind overstates the calls that were open when instrumentation began again.
            put_numbers(bytes, "", place.line, cost.instructions.min(total));
        }
        writeln!(bytes, "\ntotals: {total}")?;
        out.write_all(bytes)?;
        out.flush()
    }
}

#[test]
fn functions_with_one_name_get_an_abbreviation_each() -> io::Result<()> {
    let (mut profiles, mut profile, mut text) = (Profiles::default(), Profile::default(), vec![]);
    for (object, file, instructions) in [("opt", "a.c", 1), ("opt", "b.c", 20), ("llc", "a.c", 300)]
    {
        let function = profiles.function(object, Some(file), "helper");
        profile.add_own(crate::Source { function, file: None, line: 7 }, instructions);
    }
    profiles.write(&profile, "gvn", &mut text)?;
    let written = String::from_utf8_lossy(&text);
    let names = Vec::from_iter(written.lines().filter(|line| line.starts_with("fn=")));
    assert_eq!(names, ["fn=(1) helper", "fn=(2) helper", "fn=(3) helper"]);
    let mut dumps = vec![];
    profiles.read(&text[..], |dump| dumps.push(dump))?;
    let own = profiles.own_costs(&dumps[0].profile).map(|at| (at.binary, at.file, at.instructions));
    assert_eq!(
        Vec::from_iter(own),
        [("opt", Some("a.c"), 1), ("opt", Some("b.c"), 20), ("llc", Some("a.c"), 300)]
    );
    Ok(())
}
