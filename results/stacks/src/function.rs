//! What is known of a function, and of the file that holds it.

use serde::{Deserialize, Serialize};

/// A function of the compiler.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    /// The demangled name, or `library+0xaddress` for a function that has none.
    pub name: String,
    /// The name, [shortened](crate::shorten) for reading.
    #[serde(skip)]
    pub short: String,
    /// The path of its executable or library, or empty.
    pub binary: String,
    /// Its source file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The line there with the most samples, or for instruction counts its first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// Whether it stands for copies that are inlined into their callers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inlined: bool,
    /// For a function with no name, the build id of the binary in which its address holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_id: Option<String>,
}

impl Function {
    /// A function whose source is not known.
    pub fn new(name: &str, binary: &str) -> Self {
        let (name, short) = (name.into(), crate::shorten(name));
        Self { name, short, binary: binary.into(), ..Self::default() }
    }

    /// The file name in `library+0xaddress`, if the function has no name of its own.
    pub fn unnamed_in(&self) -> Option<&str> {
        let (library, address) = self.name.rsplit_once("+0x")?;
        address.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some(library)
    }

    /// Makes the path of its source file relative to `folder`, if it lies there.
    pub fn strip_folder(&mut self, folder: &str) {
        self.file =
            self.file.take().map(|file| within(folder, &file).map_or(file.clone(), Into::into));
    }

    /// `FILE:LINE`, as far as it is known.
    pub fn source(&self) -> Option<String> {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        self.file.as_ref().map(|file| format!("{file}{line}"))
    }
}

pub(crate) fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder)?.strip_prefix('/')
}

/// How much a binary and its debug file say about its code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Naming {
    /// Only the exported functions have names.
    #[default]
    Exports,
    /// Every function has a name.
    Symbols,
    /// Inlined functions, files and lines are known too.
    Lines,
}

/// An executable or library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Binary {
    /// How well its functions could be named.
    pub naming: Naming,
    /// What went wrong in the search for its debug file or in reading it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl Binary {
    /// Combines what two runs have learnt of the file at one path.
    pub fn merge(&mut self, other: Self) {
        self.naming = self.naming.min(other.naming);
        self.problem = self.problem.take().or(other.problem);
    }
}
