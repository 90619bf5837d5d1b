//! Building a shim against a compiler's own headers.

use super::binary::Binary;
use super::cache;
use super::headers::Headers;
use actprof_preload::RUNTIME_NAME;
use actprof_runtime::{capi, say};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A kind of C++ compiler.
pub struct Host {
    /// What the loader calls it.
    pub name: &'static str,
    pub title: &'static str,
    /// How the file name of its shared library starts.
    pub library: &'static str,
    /// A header that shows that its headers are installed.
    pub header: &'static str,
    /// Debian's packages with the headers, with `{}` for the major version.
    pub packages: &'static str,
    sources: &'static [(&'static str, &'static str)],
}

pub static HOSTS: &[Host] = &[
    Host {
        name: "mlir",
        title: "MLIR",
        library: "libMLIR.",
        header: "mlir/IR/Action.h",
        packages: "libmlir-{}-dev llvm-{}-dev",
        sources: actprof_mlir::SOURCES,
    },
    Host {
        name: "llvm",
        title: "LLVM",
        library: "libLLVM",
        header: "llvm/Passes/PassBuilder.h",
        packages: "llvm-{}-dev",
        sources: actprof_llvm::SOURCES,
    },
];

/// No RTTI, because a host may have none. Every symbol is bound at load, so that no Callgrind zone
/// holds the dynamic linker. Two shims in one process each keep to their own functions.
const FLAGS: &[&str] = &[
    "-std=c++17",
    "-O2",
    "-DNDEBUG",
    "-w",
    "-shared",
    "-fPIC",
    "-fno-rtti",
    "-fvisibility-inlines-hidden",
    "-Wl,-z,now,-Bsymbolic-functions,--no-as-needed",
];

const FILE_NAME: &str = "libactprof_shim.so";

/// The shim for one host library.
pub struct Shim<'a> {
    pub host: &'a Host,
    pub library: &'a Path,
    pub llvm_config: Option<&'a Path>,
}

impl Shim<'_> {
    pub fn find_or_build(&self) -> Result<PathBuf> {
        let library = self.library.canonicalize()?;
        let file = library.metadata()?;
        let compiler = (&library, file.len(), file.modified()?, self.llvm_config);
        let key = (self.host.sources, capi::HEADER, FLAGS, compiler);
        Ok(cache::entry(self.host.name, key, |folder| self.build(&library, folder))?
            .join(FILE_NAME))
    }

    fn build(&self, library: &Path, folder: &Path) -> Result<()> {
        let headers = Headers::find(self.host, library, self.llvm_config)?;
        let (title, version) = (self.host.title, headers.version);
        let compiler = std::env::var("CXX").unwrap_or_else(|_| "c++".into());
        let compiler = which::which(&compiler).ok().with_context(|| {
            format!("the {title} shim needs a C++ compiler, and {compiler} is missing; install g++, or set CXX")
        })?;
        say(
            "note",
            &format!(
                "building the shim for {title} {version}; this happens once and takes some seconds"
            ),
        );
        let run = |arguments: &mut dyn FnMut(&mut Command) -> &mut Command| -> Result<()> {
            let mut command = Command::new(&compiler);
            // The C++ compiler may itself be clang, whose passes are not the user's.
            command
                .current_dir(folder)
                .env_remove("LD_PRELOAD")
                .env_remove(actprof_runtime::FLAGS_VARIABLE);
            let output = arguments(&mut command).stdin(Stdio::null()).output()?;
            let errors = String::from_utf8_lossy(&output.stderr);
            let cause = errors.lines().find(|line| line.contains("error")).unwrap_or(errors.trim());
            ensure!(
                output.status.success(),
                "the {title} shim does not build ({cause}); check --llvm-config and CXX"
            );
            Ok(())
        };

        for (name, text) in self.host.sources.iter().chain([&("actprof.h", capi::HEADER)]) {
            fs::write(folder.join(name), text)?;
        }
        // An empty stand-in makes the shim depend on the runtime by name. The real one is loaded first.
        let soname = format!("-Wl,-soname,{RUNTIME_NAME}");
        run(&mut |c| c.args(["-shared", "-xc", "/dev/null", &soname, "-o", "stand-in"]))?;
        let sources =
            self.host.sources.iter().map(|(name, _)| name).filter(|name| name.ends_with(".cpp"));
        let includes = headers.includes.iter().flat_map(|include| [Path::new("-I"), include]);
        // A program cannot be linked against; what it exports is found when the shim is loaded.
        let linked = (!Binary::read(library).is_program).then_some(library);
        run(&mut |c| {
            c.args(FLAGS).args(includes.clone()).args(sources.clone());
            c.arg("./stand-in").args(linked).args(["-o", FILE_NAME])
        })?;
        Ok(fs::remove_file(folder.join("stand-in"))?)
    }
}
