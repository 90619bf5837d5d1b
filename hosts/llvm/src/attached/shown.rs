//! What handlers can see of the IR that a pass works on.

use super::layout::FUNCTION_WORDS;
use super::running::{Level, Running};
use super::symbols::*;
use super::{Llvm, attributes, rerun};
use actprof_attach::Want;
use actprof_attach::cxx::{StringRef, set_field};
use actprof_attach::patch::Memory;
use actprof_attach::stream::{fingerprint, printed};
use actprof_attach::unit::{Name, place};
use actprof_core::{Ir, IrText, Moment, Stack, UnitKind};
use std::sync::OnceLock;

/// A module, a function, or functions that call each other. A loop pass shows its function.
pub struct Shown {
    pub llvm: &'static Llvm,
    pub level: Level,
    pub module: usize,
    /// The function or the cycle.
    part: usize,
    /// What the new pass manager can say of the pass.
    pub pass: Option<rerun::Pass>,
    /// The names of a cycle's functions, since its pass may replace or delete them.
    members: OnceLock<Option<Vec<Vec<u8>>>>,
}

impl Shown {
    /// # Safety
    /// `running` must be the state for a pass on `ir`, and the result must first be looked at before
    /// that pass runs.
    #[inline(always)]
    pub unsafe fn new(
        llvm: &'static Llvm,
        running: &Running,
        level: Level,
        ir: usize,
        pass: Option<rerun::Pass>,
    ) -> Self {
        let part = if level == Level::Cycle { ir } else { running.function };
        Self { llvm, level, module: running.module, part, pass, members: OnceLock::new() }
    }

    fn call(&self, want: &Want, [a, b, c, d]: [usize; 4]) -> Option<usize> {
        let function = self.llvm.library.function(want).filter(|_| a != 0)?;
        // SAFETY: each caller gives a live module or function and the other arguments, or zeros.
        Some(unsafe { function.call([a, b, c, d, 0, 0]) })
    }

    pub fn functions(&self) -> Option<Vec<usize>> {
        if self.level != Level::Cycle {
            return Some(vec![self.part]);
        }
        let names = self.members.get_or_init(|| {
            let name_of = self.llvm.library.function(&NAME_OF_VALUE)?;
            // SAFETY: the pass has not run yet.
            let members = unsafe { super::running::members(self.llvm, self.part) }?;
            // SAFETY: as above.
            let name =
                |function| unsafe { StringRef::from_call(name_of, function).bytes() }.to_vec();
            members.map(|function| Some(name(function)).filter(|name| !name.is_empty())).collect()
        });
        let find = |name: &Vec<u8>| {
            self.call(&FIND_FUNCTION, [self.module, name.as_ptr() as usize, name.len(), 0])
        };
        let found: Option<Vec<_>> = names.as_ref()?.iter().map(find).collect();
        Some(found?.into_iter().filter(|&function| function != 0).collect())
    }

    pub fn print_function(&self, function: usize) -> Option<Vec<u8>> {
        printed(|stream| self.call(&PRINT_FUNCTION, [function, stream, 0, 0]))
    }

    /// LLVM numbers all that a module holds before it prints one function, which for each function in
    /// turn takes quadratic time. It also prints a function that is in no module, so this one is made
    /// to look like that meanwhile.
    fn print_alone(&self, function: usize) -> Option<Vec<u8>> {
        let words = Memory::copy_words::<FUNCTION_WORDS>(function);
        let parent =
            words.iter().position(|&word| word == self.module).filter(|_| self.module != 0);
        // SAFETY: that word is the function's parent, and a module belongs to one thread.
        let set_parent =
            |module: usize| parent.map(|at| unsafe { set_field(function, at * 8, module) });
        set_parent(0);
        let text = self.print_function(function);
        set_parent(self.module);
        text
    }

    pub fn print_module(&self, keeps_use_order: bool) -> Option<Vec<u8>> {
        printed(|stream| self.call(&PRINT_MODULE, [self.module, stream, 0, keeps_use_order.into()]))
    }
}

impl Ir for Shown {
    fn size(&self) -> Option<u64> {
        let count = |want, object| Some(u64::from(self.call(want, [object, 0, 0, 0])? as u32));
        match self.level {
            Level::Module => count(&SIZE_OF_MODULE, self.module),
            _ => self
                .functions()?
                .into_iter()
                .map(|function| count(&SIZE_OF_FUNCTION, function))
                .sum(),
        }
    }

    /// Of the text, as for LLVM's `-print-changed`. Its structural hash misses flags and attributes.
    fn fingerprint(&self) -> Option<u64> {
        let texts: Option<Vec<_>> = match self.level {
            Level::Module => self.print_module(false).map(|text| vec![text]),
            _ => self.functions()?.into_iter().map(|function| self.print_alone(function)).collect(),
        };
        Some(fingerprint(&texts?.concat()))
    }

    /// The input keeps the order of each value's uses, on which many passes depend. The first line
    /// is a comment with the name of the file that was read, and is left out.
    fn text(&self, moment: Moment) -> Option<IrText> {
        let printed = self.print_module(moment == Moment::Before)?;
        let text = String::from_utf8_lossy(&printed);
        let rest = text.strip_prefix("; ModuleID").and_then(|rest| rest.split_once('\n'));
        Some(IrText {
            extension: "ll",
            bytes: attributes::as_read(rest.map_or(&text, |rest| rest.1)).into(),
        })
    }

    fn rerun(&self) -> Option<String> {
        rerun::script(self)
    }
}

const NO_LINES: &str =
    "--unit line: this LLVM has no symbol for reading a function's line, so units are functions";

/// A `DiagnosticLocation`, with room to grow.
#[derive(Default)]
#[repr(C)]
struct Location {
    file: usize,
    line: u32,
    rest: [u32; 13],
}

/// The unit of a pass on `ir`. With `--unit line`, a function that has debug information goes by the
/// line where it starts.
///
/// # Safety
/// As for [`Running::unit_name`].
#[inline(always)]
pub unsafe fn unit(llvm: &Llvm, stack: &Stack, running: &Running, level: Level, ir: usize) -> Name {
    // SAFETY: as required above.
    let name = Name::of(|| unsafe { running.unit_name(llvm, level, ir) });
    if stack.wishes().unit != UnitKind::Line {
        return name;
    }
    name.part(stack, || {
        let wanted = [&SUBPROGRAM, &LOCATE, &FILE_OF_LOCATION];
        let [Some(subprogram), Some(locate), Some(file)] =
            wanted.map(|want| llvm.library.function(want))
        else {
            stack.sink().warn(NO_LINES);
            return None;
        };
        let mut location = Location::default();
        let room = &raw mut location as usize;
        // SAFETY: as required above, and these are the functions' signatures.
        unsafe {
            let function = match level {
                Level::Cycle => running.first_function(llvm, ir),
                _ => running.function,
            };
            (function != 0).then_some(())?;
            locate.call([room, subprogram.call([function, 0, 0, 0, 0, 0]), 0, 0, 0, 0]);
            (location.file != 0).then_some(())?;
            place(StringRef::from_call(file, room).bytes(), location.line)
        }
    })
}
