//! The compiler that `actprof demo` starts.

use actprof_cranelift::codegen::ir::Function;
use actprof_cranelift::codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use actprof_cranelift::codegen::settings::{self, Configurable};
use actprof_cranelift::codegen::timing::{self, Pass, Profiler};
use actprof_cranelift::codegen::verify_function;
use actprof_cranelift::{Driver, unit_name, workload};
use anyhow::{Context, Result, anyhow, ensure};
use std::any::Any;
use std::io::{Write, stdout};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

/// The hidden subcommand.
pub const COMMAND: &str = "demo-compiler";

/// What to compile.
#[derive(clap::Args)]
pub struct Input {
    /// How many functions to generate [default: 60, or 4 under Valgrind]
    #[arg(long, value_name = "N", conflicts_with = "files")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub functions: Option<u32>,
    /// Which workload to generate
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "files")]
    pub seed: u64,
    /// Cranelift IR to compile in place of generated functions
    #[arg(value_name = "FILE.clif")]
    pub files: Vec<PathBuf>,
}

/// Takes the place of Cranelift's own timer, whose arithmetic on times moves instruction counts.
struct Untimed;

impl Profiler for Untimed {
    fn start_pass(&self, _: Pass) -> Box<dyn Any> {
        Box::new(())
    }
}

impl Input {
    /// Compiles, and prints the size and checksum of the machine code.
    pub fn execute(self) -> Result<u8> {
        timing::set_thread_profiler(Box::new(Untimed));
        let (isa, driver) = (target()?, Driver::new(actprof_runtime::start(None)?));
        let (mut functions, mut bytes, mut digest) = (0, 0, crc32fast::Hasher::new());
        let mut compile = |function: Function| -> Result<()> {
            let name = unit_name(&function);
            let code = without_panic(|| Ok(driver.compile(function, &*isa)?))
                .with_context(|| format!("Cranelift cannot compile {name} for x86-64"))?;
            digest.update(code.code_buffer());
            bytes += code.code_buffer().len();
            functions += 1;
            Ok(())
        };
        panic::set_hook(Box::new(|_| {}));
        for path in &self.files {
            without_panic(|| read(path, &*isa))
                .and_then(|functions| functions.into_iter().try_for_each(&mut compile))
                .with_context(|| path.display().to_string())?;
        }
        if self.files.is_empty() {
            (0..self.functions.unwrap_or(super::FUNCTIONS))
                .try_for_each(|index| compile(workload::function(&*isa, self.seed, index)))?;
        }
        let (plural, digest) = (if functions == 1 { "" } else { "s" }, digest.finalize());
        writeln!(
            stdout(),
            "{functions} function{plural}, {bytes} bytes of code, crc32 {digest:08x}"
        )?;
        Ok(0)
    }
}

/// Baseline x86-64, so that the code is the same on every machine.
fn target() -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.set("enable_verifier", "false")?;
    // Without these flags, Cranelift refuses tail calls, i128 arguments and many return values.
    for flag in
        ["preserve_frame_pointers", "enable_llvm_abi_extensions", "enable_multi_ret_implicit_sret"]
    {
        flags.enable(flag)?;
    }
    Ok(isa::lookup_by_name("x86_64")?.finish(settings::Flags::new(flags))?)
}

fn read(path: &Path, isa: &dyn TargetIsa) -> Result<Vec<Function>> {
    ensure!(path.metadata()?.is_file(), "it is read twice, so it must be a regular file");
    let functions = cranelift_reader::parse_functions(&std::fs::read_to_string(path)?)
        .map_err(|error| anyhow!("line {}: {}", error.location.line_number, error.message))?;
    ensure!(!functions.is_empty(), "it holds no function");
    for function in &functions {
        let name = unit_name(function);
        ensure!(function.layout.entry_block().is_some(), "{name} has no block");
        verify_function(function, isa).map_err(|errors| {
            let first = errors.0.first().map(ToString::to_string).unwrap_or_default();
            anyhow!("{name} is not valid: {first}")
        })?;
    }
    Ok(functions)
}

/// Cranelift's parser and back end panic on some input that they do not support.
fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        Err(anyhow!("{}", owned.or(payload.downcast_ref().copied()).unwrap_or("it gave up")))
    })
}
