//! Which hosts a program has, and whether actprof can get into them.

use super::binary::Binary;
use super::headers::Version;
use super::shim::{HOSTS, Host, Shim};
use super::{Program, find_llvm_config, llvm_config_variable};
use actprof_preload::RUNTIME_NAME;
use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

const PROBLEM: &str = "problem";

/// Lines for the user, each with its topic.
pub struct Diagnosis {
    pub findings: Vec<(&'static str, String)>,
    llvm_config: Option<PathBuf>,
}

/// Builds the shims too, since nothing less shows that they can be built.
pub fn diagnose(name: &OsStr, llvm_config: Option<&Path>) -> Result<Diagnosis> {
    let program = compiler_behind(Program::find(name)?)?;
    let llvm_config = find_llvm_config(llvm_config)?.or_else(llvm_config_variable);
    let mut diagnosis = Diagnosis { findings: vec![], llvm_config };
    diagnosis.add("program", program.path.display());
    let binary = Binary::read(&program.path);
    if binary.uses_actprof || program.library(RUNTIME_NAME).is_some() {
        diagnosis.add("route", "actprof is linked in: use `actprof run`, or set ACTPROF");
        return Ok(diagnosis);
    }
    for host in HOSTS {
        if host.name == "mlir" && program.has_static_mlir() {
            let route = if binary.exports_mlir {
                "the plugin flag: add --load-dialect-plugin=\"$(actprof plugin)\""
            } else {
                "link actprof in (docs/hosts.md)"
            };
            diagnosis.examine(host, &program.path, binary.mlir_version, route);
        } else if let Some(library) = program.library(host.library) {
            let version = Version::of_library(library);
            diagnosis.examine(host, library, version, "preloading: `actprof run` needs no flag");
        }
    }
    if diagnosis.findings.len() == 1 {
        diagnosis.add("host", "no MLIR and no shared LLVM in this file or its libraries");
        diagnosis.add(
            "route",
            "if it starts or loads a compiler, preloading: `actprof list -- COMMAND` shows what is \
             found; if it links LLVM statically, its pass plugin flag (docs/llvm.md)",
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

    fn examine(&mut self, host: &Host, library: &Path, version: Option<Version>, route: &str) {
        let version = version.map_or("of an unknown version".into(), |version| version.to_string());
        let file = library.canonicalize().unwrap_or_else(|_| library.into());
        self.add("host", format!("{} {version}, in {}", host.title, file.display()));
        self.add("route", route);
        match (Shim { host, library, llvm_config: self.llvm_config.as_deref() }).find_or_build() {
            Ok(shim) => self.add("ready", shim.display()),
            Err(error) => self.add(PROBLEM, format!("{error:#}")),
        }
    }
}
