//! Which hosts a command has, and whether actprof can get into them.

use super::python::Python;
use super::{Program, cache, survey, titles};
use actprof_attach::{Guide, HostCopy, Loaded};
use actprof_preload::RUNTIME_NAME;
use actprof_runtime::capi::GUIDES;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

const PROBLEM: &str = "problem";

/// Lines for the user, each with its topic.
#[derive(Default)]
pub struct Diagnosis {
    pub findings: Vec<(&'static str, String)>,
}

/// Leaves the surveys in the cache, so that the first run does not have to make them.
pub fn diagnose(name: &OsStr, arguments: &[OsString]) -> Result<Diagnosis> {
    let program = compiler_behind(Program::find(name)?)?;
    let mut diagnosis = Diagnosis::default();
    diagnosis.add("program", program.path.display());
    let loader =
        cache::loader().inspect_err(|error| diagnosis.add(PROBLEM, format!("{error:#}"))).ok();
    let examine = |path: &PathBuf| {
        let survey = survey::of(path, loader.as_deref())?;
        anyhow::Ok(Loaded { path: path.canonicalize()?, base: 0, survey })
    };
    let libraries = program.libraries();
    let files =
        [&program.path].into_iter().chain(&libraries).map(examine).collect::<Result<Vec<_>>>()?;
    if files[0].survey.uses_actprof || libraries.iter().any(|path| path.ends_with(RUNTIME_NAME)) {
        diagnosis.add("route", "actprof is linked in: use `actprof run`, or set ACTPROF");
    }
    diagnosis.examine(&files, "");

    if let Some(python) = Python::behind(&program.path, arguments) {
        let mut seen = BTreeSet::new();
        let candidates = python
            .candidates()?
            .into_iter()
            .filter(|candidate| seen.insert(candidate.path.clone()));
        let mut packages: Vec<(String, Loaded)> = vec![];
        for candidate in candidates {
            let Some(file) =
                examine(&candidate.path).ok().filter(|file| !file.survey.hosts.is_empty())
            else {
                continue;
            };
            packages.push((candidate.package, file));
        }
        // A command that names no such package may still reach one through another.
        if packages.iter().any(|(package, _)| python.mentions(package)) {
            packages.retain(|(package, _)| python.mentions(package));
        }
        for (package, file) in packages {
            diagnosis.examine(&[file], &format!(", once Python loads {package}"));
        }
    }
    if diagnosis.findings.len() == 1 {
        diagnosis.add("host", format!("no {} in this file or its libraries", titles()));
        diagnosis.add(
            "route",
            "if it starts or loads a compiler, `actprof list -- COMMAND` shows what is found",
        );
    }
    Ok(diagnosis)
}

/// cargo and rustup's rustc only start the toolchain's rustc.
fn compiler_behind(program: Program) -> Result<Program> {
    let name = program.path.file_name().unwrap_or_default();
    let rustc = match name.to_str() {
        Some("cargo") => std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()),
        Some("rustc") => program.path.clone().into(),
        _ => return Ok(program),
    };
    let output = Command::new(&rustc).args(["--print", "sysroot"]).output();
    let output = output.with_context(|| format!("cannot start {}", rustc.display()))?;
    let failure = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} fails: {}", rustc.display(), failure.trim());
    let sysroot = String::from_utf8_lossy(&output.stdout);
    Program::find(Path::new(sysroot.trim_end()).join("bin/rustc").as_os_str())
}

impl Diagnosis {
    pub fn is_ready(&self) -> bool {
        self.findings.iter().all(|(topic, _)| *topic != PROBLEM)
    }

    fn add(&mut self, topic: &'static str, finding: impl ToString) {
        self.findings.push((topic, finding.to_string()));
    }

    /// Says what a process that loaded these files together would find.
    fn examine(&mut self, files: &[Loaded], when: &str) {
        if let Some(file) =
            files.first().filter(|file| file.survey.is_static && !file.survey.hosts.is_empty())
        {
            return self.add(PROBLEM, Program { path: file.path.clone() }.fully_static());
        }
        for guide in GUIDES {
            for copy in HostCopy::all(guide.host, files) {
                let version =
                    copy.version().map(|version| format!(" {version}")).unwrap_or_default();
                self.add(
                    "host",
                    format!("{}{version}, in {}", guide.host.title, copy.path().display()),
                );
                match copy.obstacle() {
                    Some(obstacle) => self.add(PROBLEM, obstacle),
                    None => self.describe(guide, &copy, when),
                }
            }
        }
    }

    /// Says what a copy that can be attached to shows.
    fn describe(&mut self, guide: &Guide, copy: &HostCopy, when: &str) {
        let route = if copy.is_by_clues() { "strings" } else { "symbols" };
        self.add("route", format!("{route}{when}: `actprof run` needs no flag"));
        for (topic, is_found) in [("found", true), ("lacks", false)] {
            let features =
                guide.features.iter().filter(|(_, test)| test(&|want| copy.has(want)) == is_found);
            let names = Vec::from_iter(features.map(|(name, _)| *name));
            if !names.is_empty() {
                self.add(topic, names.join("; "));
            }
        }
        if let Some(caveat) = copy.version().and_then(guide.caveat) {
            self.add("note", caveat);
        }
        self.add("ready", "it has all that is needed; its layout is checked as it compiles");
    }
}
