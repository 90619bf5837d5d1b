//! What handlers can see of the IR that an action works on.

use super::context::Context;
use super::excerpt::{self, Plan};
use super::ir::Operation;
use super::symbols::{FINGERPRINT, PRINT_PASS};
use actprof_attach::stream::{fingerprint, printed};
use actprof_attach::tool;
use actprof_core::{Ir, IrText, Moment};
use std::sync::OnceLock;

/// More than an `OperationFingerPrint`.
const FINGERPRINT_BYTES: usize = 64;

/// The operation that a pass runs on. Patterns and folds show that of the pass around them.
pub struct Shown {
    context: Context,
    op: Operation,
    /// The pass, if the action is one.
    pass: Option<usize>,
    /// Both files of an action have the same surroundings.
    plan: OnceLock<Plan>,
}

impl Shown {
    /// # Safety
    /// The operation and the pass must outlast the result, and no other thread may change them
    /// while it is looked at.
    #[inline]
    pub unsafe fn new(context: Context, op: Operation, pass: Option<usize>) -> Self {
        Self { context, op, pass, plan: OnceLock::new() }
    }

    /// The pass with its options, nested in the operations around its own.
    fn pipeline(&self) -> Option<String> {
        let (pass, print) = (self.pass?, self.context.mlir.library.function(&PRINT_PASS)?);
        // SAFETY: it takes the pass, a stream and, in later versions, a flag.
        let text = printed(|stream| unsafe { print.call([pass, stream, 0, 0, 0, 0]) })?;
        let text = String::from_utf8(text).ok().filter(|text| !text.contains("unknown<"))?;
        let nest =
            |inner, op: Operation| format!("{}({inner})", String::from_utf8_lossy(op.name()));
        Some(self.op.outwards().fold(text, nest))
    }
}

impl Ir for Shown {
    fn size(&self) -> Option<u64> {
        let (mut size, mut pending) = (0, vec![self.op]);
        while let Some(op) = pending.pop() {
            size += 1;
            pending.append(&mut op.children(self.context.mlir)?);
        }
        Some(size)
    }

    fn fingerprint(&self) -> Option<u64> {
        let make = self.context.mlir.library.function(&FINGERPRINT)?;
        let mut digest = [0u8; FINGERPRINT_BYTES];
        // SAFETY: it takes room for itself, the operation, and whether to take in nested ones.
        unsafe { make.call([digest.as_mut_ptr() as usize, self.op.address(), 1, 0, 0, 0]) };
        Some(fingerprint(&digest))
    }

    fn text(&self, _: Moment) -> Option<IrText> {
        let mlir = self.context.mlir;
        let bytes = match self.pass {
            _ if self.context.has_threads() && self.op.parent().is_some() => return None,
            Some(_) => excerpt::text(mlir, self.op, &self.plan)?,
            // In the middle of a pass the IR may be too broken to copy, or to print in custom form.
            None => excerpt::print(mlir, self.op, true)?,
        };
        Some(IrText { extension: "mlir", bytes })
    }

    fn is_surrounding(&self) -> bool {
        self.pass.is_none()
    }

    fn rerun(&self) -> Option<String> {
        let (pipeline, arguments) = (self.pipeline()?, tool::arguments());
        // A project's tools share a first word, as iree-compile and iree-opt do.
        let program = tool::program_name();
        let sibling = format!("{}-opt", program.split('-').next()?);
        let own = if program.contains("-opt") { &program } else { &sibling };
        let names = if program.starts_with("flang") { ["fir-opt"; 2] } else { [own, "mlir-opt"] };
        let mut script = tool::choose(&names, self.context.mlir.library.path(), "mlir-opt");
        script += &tool::require_version("mlir-opt", self.context.mlir.library.version());
        if self.plan.get().is_some_and(Plan::keeps_other_bodies) {
            script +=
                "# The operation cannot stand alone, so the pass runs on its neighbours too.\n";
        }
        script += "exec \"$tool\" --allow-unregistered-dialect";
        if self.op.outwards().last()?.name() != b"builtin.module" {
            script += " --no-implicit-module";
        }
        for option in ["load-dialect-plugin", "load-pass-plugin"] {
            script += &tool::plugins(&arguments, option, option);
        }
        Some(format!("{script} --pass-pipeline={} \"$@\" \"$input\"\n", tool::quoted(&pipeline)))
    }
}
