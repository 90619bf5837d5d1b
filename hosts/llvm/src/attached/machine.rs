//! What handlers can see of the machine code that a legacy pass works on.

use super::Llvm;
use super::running::Running;
use super::symbols::PRINT_MACHINE_FUNCTION;
use actprof_attach::patch::{Arguments, Function, Intercept};
use actprof_attach::stream::{fingerprint, printed};
use actprof_core::{Ir, IrText, Moment};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

thread_local! {
    /// The function that a machine pass has just worked on, and its machine function.
    static LAST: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Stands for a machine pass's `runOnMachineFunction`, whose second argument is the machine function.
pub struct Work;

impl Intercept for Work {
    unsafe fn call(&'static self, work: Function, arguments: Arguments) -> usize {
        LAST.set((Running::innermost().map_or(0, |running| running.function), arguments[1]));
        // SAFETY: these are its arguments.
        unsafe { work.call(arguments) }
    }
}

/// Any pass but a machine pass or an analysis may free machine functions.
#[inline(always)]
pub fn forget() {
    LAST.set((0, 0));
}

/// The machine function of a function.
pub struct Shown {
    llvm: &'static Llvm,
    function: usize,
    /// Whether the pass is the instruction selector, which starts with no machine code, and has yet
    /// to run.
    pub is_unselected: AtomicBool,
}

impl Shown {
    /// # Safety
    /// A machine pass must be about to run on that function, on this thread.
    #[inline(always)]
    pub unsafe fn new(llvm: &'static Llvm, function: usize, is_selector: bool) -> Self {
        Self { llvm, function, is_unselected: is_selector.into() }
    }

    fn print(&self) -> Option<Vec<u8>> {
        let ((function, machine), print) =
            (LAST.get(), self.llvm.library.function(&PRINT_MACHINE_FUNCTION)?);
        if function != self.function {
            return self.is_unselected.load(Relaxed).then(Vec::new);
        }
        // SAFETY: it takes the machine function, a stream and optional slot indexes.
        printed(|stream| unsafe { print.call([machine, stream, 0, 0, 0, 0]) })
    }
}

/// Within the blocks, each line with an indent is an instruction or one of two lists.
fn count_instructions(text: &str) -> usize {
    let lines = text.lines().skip_while(|line| !line.starts_with("bb."));
    let indented = lines.filter_map(|line| line.strip_prefix("  ")).map(str::trim_start);
    let is_other = |line: &str| {
        ["successors:", "liveins:", ";", "}"].iter().any(|start| line.starts_with(start))
    };
    indented.filter(|line| !line.is_empty() && !is_other(line)).count()
}

impl Ir for Shown {
    fn size(&self) -> Option<u64> {
        Some(count_instructions(&String::from_utf8_lossy(&self.print()?)) as u64)
    }

    /// The first line lists properties, which a pass may set without changing any code.
    fn fingerprint(&self) -> Option<u64> {
        Some(fingerprint(self.print()?.splitn(2, |&byte| byte == b'\n').last()?))
    }

    fn text(&self, _: Moment) -> Option<IrText> {
        Some(IrText { extension: "txt", bytes: self.print()? })
    }
}
