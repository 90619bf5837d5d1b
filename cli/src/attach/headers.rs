//! Finding the headers that a compiler's library was built from.

use super::binary::Binary;
use super::shim::Host;
use anyhow::{Context, Result, bail, ensure};
use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

const SUPPORTED: RangeInclusive<u32> = 19..=22;

/// LLVM keeps its C++ ABI within a minor version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}

impl Version {
    /// From a name such as `libMLIR.so.22.1`.
    pub fn of_library(library: &Path) -> Option<Self> {
        let name = library.file_name()?.to_str()?;
        let mut numbers = name.split_once(".so.")?.1.split(['.', '-']).map(str::parse);
        Some(Self { major: numbers.next()?.ok()?, minor: numbers.next()?.ok()? })
    }

    fn of_headers(include: &Path) -> Option<Self> {
        let config = std::fs::read_to_string(include.join("llvm/Config/llvm-config.h")).ok()?;
        let number =
            |name| config.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        Some(Self {
            major: number("#define LLVM_VERSION_MAJOR")?,
            minor: number("#define LLVM_VERSION_MINOR")?,
        })
    }
}

pub struct Headers {
    pub version: Version,
    pub includes: Vec<PathBuf>,
}

impl Headers {
    pub fn find(host: &Host, library: &Path, llvm_config: Option<&Path>) -> Result<Self> {
        let binary = if host.name == "mlir" { Binary::read(library) } else { Binary::default() };
        let (title, wanted) = (host.title, Version::of_library(library).or(binary.mlir_version));
        if let Some(wanted) = wanted {
            let (first, last) = SUPPORTED.into_inner();
            ensure!(
                SUPPORTED.contains(&wanted.major),
                "{title} {wanted} is not supported; use {first} to {last}"
            );
        }
        ensure!(
            binary.exports_mlir || !binary.holds_mlir,
            "{} does not export MLIR's symbols; link it with -rdynamic, or link actprof in (docs/hosts.md)",
            library.display()
        );
        if let Some(llvm_config) = llvm_config {
            let name = llvm_config.display();
            let headers = Self::from_llvm_config(host, llvm_config).with_context(|| {
                format!("{name} leads to no {title} headers; install them, or name another")
            })?;
            if let Some(wanted) = wanted.filter(|&wanted| wanted != headers.version) {
                bail!(
                    "{name} is for version {}, but the compiler has {title} {wanted}; name its own",
                    headers.version
                );
            }
            return Ok(headers);
        }
        let fits = |headers: &Self| wanted.is_none_or(|wanted| wanted == headers.version);
        // Two levels up is the prefix of an installation; a library with no version trusts no other.
        // Python's packages lie much deeper in theirs.
        let levels = if wanted.is_some() { usize::MAX } else { 1 };
        let prefixes = library.ancestors().skip(2).take(levels);
        let beside =
            prefixes.filter_map(|prefix| Self::from_includes(host, vec![prefix.join("include")]));
        let programs = wanted
            .iter()
            .flat_map(|wanted| [format!("llvm-config-{}", wanted.major), "llvm-config".into()]);
        // A build tree has no one folder of headers, but it has an llvm-config.
        let of_tree = library.ancestors().nth(2).map(|tree| tree.join("bin/llvm-config"));
        let programs = of_tree.into_iter().chain(programs.map(PathBuf::from));
        let asked = programs.filter_map(|program| Self::from_llvm_config(host, &program));
        beside.chain(asked).find(fits).with_context(|| match wanted {
            Some(wanted) => format!(
                "the headers of {title} {wanted} are missing; install them (apt install {}), or pass --llvm-config",
                host.packages.replace("{}", &wanted.major.to_string())
            ),
            None => format!("the version of {} is unknown; pass --llvm-config", library.display()),
        })
    }

    fn from_includes(host: &Host, includes: Vec<PathBuf>) -> Option<Self> {
        let version = includes.iter().find_map(|include| Version::of_headers(include))?;
        includes
            .iter()
            .any(|include| include.join(host.header).exists())
            .then_some(Self { version, includes })
    }

    fn from_llvm_config(host: &Host, program: &Path) -> Option<Self> {
        let output = Command::new(program)
            .args(["--includedir", "--obj-root"])
            .env_remove("LD_PRELOAD")
            .output()
            .ok()?;
        let output = String::from_utf8(output.stdout).ok()?;
        let (include, root) =
            output.trim_end().split_once('\n').map(|(a, b)| (Path::new(a), Path::new(b)))?;
        // In a build tree, generated headers and MLIR's lie apart from LLVM's.
        let mut includes = vec![include.into(), root.join("include")];
        includes.extend([include.join("../../mlir/include"), root.join("tools/mlir/include")]);
        includes.retain(|include| include.is_dir());
        includes.dedup();
        Self::from_includes(host, includes)
    }
}
