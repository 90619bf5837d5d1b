//! The assembly that translated code calls, and the way from there into Rust.
//!
//! Each cache starts with a copy of [`template`], just after its [`Slots`], so both the routines and
//! the translated code reach the slots relative to `rip`. The program's flags, registers and red
//! zone are never changed.

use crate::cache::Kind;
use crate::engine::on_exit;
use crate::memory::PAGE;
use crate::table;
use crate::units::{COPY_STEP, Hot};
use std::arch::naked_asm;
use std::mem::offset_of;

pub const RED_ZONE: i32 = 128;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slots {
    /// The one register that translated code has borrowed: `rcx`, but for a distant operand.
    pub spill: u64,
    pub rax: u64,
    pub rdx: u64,
    /// `rcx` before a `rep` instruction.
    pub repeats: u64,
    /// Where to go on.
    pub next: u64,
    /// The key that a search did not find.
    pub key: u64,
    /// The index of the exit that was taken, or [`MISSED`].
    pub exit: u64,
    pub table: u64,
    pub table_mask: u64,
    pub code: u64,
    pub units: u64,
    pub touched: u64,
    pub engine: u64,
    pub enter_rust: u64,
    /// The parts of the vector state to save, and the bytes that they take.
    pub state_mask: u64,
    pub state_bytes: u64,
}

pub const MISSED: u32 = u32::MAX;

/// Where each routine is in the cache.
pub mod at {
    /// Does what `ret` does.
    pub const RETURN: u32 = 0;
    /// Called with a target in `rcx`, whose own value is spilled. Sets `next` and restores `rcx`.
    pub const FIND_CALL: u32 = 320;
    pub const FIND_JUMP: u32 = 336;
    /// Called with a unit's `Hot` in `rcx`, which it leaves 0 if the code has changed.
    pub const TOUCH: u32 = 640;
    /// Goes to the translator.
    pub const EXIT: u32 = 832;
    pub const END: u32 = 896;
}

/// The program's registers while the translator runs.
#[repr(C)]
pub struct Registers {
    pub rax: u64,
    pub rcx: u64,
    pub rdx: u64,
    pub rsi: u64,
    pub rdi: u64,
    pub r8: u64,
    pub r9: u64,
    pub r10: u64,
    pub r11: u64,
    rbp: u64,
    pub flags: u64,
    routine: u64,
    code: u64,
    /// Only for unwinders, which a signal handler may run.
    pub rip: u64,
}

impl Registers {
    pub fn stack_pointer(&self) -> u64 {
        (&raw const *self) as u64 + (size_of::<Self>() + RED_ZONE as usize) as u64
    }
}

const fn slot(offset: usize) -> isize {
    offset as isize - PAGE as isize
}

/// Never called; only copied.
#[unsafe(naked)]
pub unsafe extern "C" fn template() {
    naked_asm!(
        // `lahf` and `seto` keep the flags in `ax`, much faster than `pushf` and `popf`.
        ".macro translate_save",
        "mov [rip + .Ltemplate + {rax}], rax", "lahf", "seto al",
        "mov [rip + .Ltemplate + {rdx}], rdx",
        ".endm",
        ".macro translate_restore",
        "mov rdx, [rip + .Ltemplate + {rdx}]",
        "add al, 0x7f", "sahf", "mov rax, [rip + .Ltemplate + {rax}]",
        ".endm",
        // From a key in `rcx` to its code in `rdx`, with its unit touched.
        ".macro translate_search other, touch, touched",
        "movabs rdx, {multiplier}", "imul rdx, rcx", "shr rdx, {shift}",
        "and edx, [rip + .Ltemplate + {table_mask}]", "add rdx, [rip + .Ltemplate + {table}]",
        "2: cmp [rdx], rcx", "jne \\other",
        "mov ecx, [rdx + {entry_unit}]", "shl rcx, {hot_shift}",
        "add rcx, [rip + .Ltemplate + {units}]",
        "cmp qword ptr [rcx], 0", "je \\touch",
        "\\touched: mov edx, [rdx + {entry_value}]", "add rdx, [rip + .Ltemplate + {code}]",
        ".endm",
        // The rare parts of that search. They go on below if it fails.
        ".macro translate_search_further other, touch, touched",
        "\\other: add rdx, {entry_bytes}", "cmp qword ptr [rdx - {entry_bytes}], 0", "jne 2b",
        "jmp 3f",
        "\\touch: lea rsp, [rsp - {red_zone}]", "call .Ltouch", "lea rsp, [rsp + {red_zone}]",
        "test rcx, rcx", "jnz \\touched",
        "3:",
        ".endm",

        // It ends in a real `ret` to just after the translated call, which the processor predicts.
        ".Ltemplate:",
        "mov [rip + .Ltemplate + {spill}], rcx", "mov rcx, [rsp]",
        "translate_save", "bts rcx, {return_bit}",
        "translate_search .Lreturn_other, .Lreturn_touch, .Lreturn_touched",
        "mov rcx, [rsp]", "mov [rsp], rdx", "translate_restore", "ret",
        "translate_search_further .Lreturn_other, .Lreturn_touch, .Lreturn_touched",
        "pop rcx", "bts rcx, {return_bit}", "mov [rip + .Ltemplate + {key}], rcx",
        "translate_restore", "mov rcx, [rip + .Ltemplate + {spill}]", "jmp .Lmissed",

        ".org .Ltemplate + {find_call}, 0xcc",
        "mov [rip + .Ltemplate + {rdx}], rdx", "mov dl, {call_bit}", "jmp .Lfind",
        ".org .Ltemplate + {find_jump}, 0xcc",
        "mov [rip + .Ltemplate + {rdx}], rdx", "mov dl, {indirect_bit}",
        ".Lfind: mov [rip + .Ltemplate + {rax}], rax", "lahf", "seto al",
        "bts rcx, rdx", "mov [rip + .Ltemplate + {key}], rcx",
        "translate_search .Lfind_other, .Lfind_touch, .Lfind_touched",
        ".Lfound: mov [rip + .Ltemplate + {next}], rdx",
        "translate_restore", "mov rcx, [rip + .Ltemplate + {spill}]", "ret",
        "translate_search_further .Lfind_other, .Lfind_touch, .Lfind_touched",
        "lea rdx, [rip + .Lmissed]", "jmp .Lfound",

        ".org .Ltemplate + {touch}, 0xcc",
        ".Ltouch: push rax", "lahf", "seto al", "push rdx", "push rsi", "push rdi", "push rbx",
        "mov rsi, [rcx + {source}]", "mov rdi, [rcx + {copy}]", "mov edx, [rcx + {length}]",
        "jmp 3f",
        "2:",
        ".irp word, 0, 8, 16, 24",
        "mov rbx, [rsi + rdx + \\word]", "cmp rbx, [rdi + rdx + \\word]", "jne 5f",
        ".endr",
        "3: sub edx, {copy_step}", "jae 2b",
        "mov rdx, [rip + .Ltemplate + {touched}]", "mov [rdx], rcx", "add rdx, 8",
        "mov [rip + .Ltemplate + {touched}], rdx", "mov qword ptr [rcx], 1",
        "4: pop rbx", "pop rdi", "pop rsi", "pop rdx", "add al, 0x7f", "sahf", "pop rax", "ret",
        "5: xor ecx, ecx", "jmp 4b",

        ".Lmissed: mov dword ptr [rip + .Ltemplate + {exit}], {missed}", "jmp .Lexit",
        ".org .Ltemplate + {exit_routine}, 0xcc",
        ".Lexit: lea rsp, [rsp - {red_zone}]", "push 0", "push [rip + .Ltemplate + {code}]",
        "call [rip + .Ltemplate + {enter_rust}]",
        "lea rsp, [rsp + {red_zone} + 16]", "jmp [rip + .Ltemplate + {next}]",
        ".org .Ltemplate + {end}, 0xcc",
        ".purgem translate_save", ".purgem translate_restore",
        ".purgem translate_search", ".purgem translate_search_further",
        spill = const slot(offset_of!(Slots, spill)),
        rax = const slot(offset_of!(Slots, rax)),
        rdx = const slot(offset_of!(Slots, rdx)),
        next = const slot(offset_of!(Slots, next)),
        key = const slot(offset_of!(Slots, key)),
        exit = const slot(offset_of!(Slots, exit)),
        table = const slot(offset_of!(Slots, table)),
        table_mask = const slot(offset_of!(Slots, table_mask)),
        code = const slot(offset_of!(Slots, code)),
        units = const slot(offset_of!(Slots, units)),
        touched = const slot(offset_of!(Slots, touched)),
        enter_rust = const slot(offset_of!(Slots, enter_rust)),
        multiplier = const table::MULTIPLIER,
        shift = const table::SHIFT,
        entry_bytes = const size_of::<table::Entry>(),
        entry_value = const offset_of!(table::Entry, value),
        entry_unit = const offset_of!(table::Entry, unit),
        hot_shift = const size_of::<Hot>().ilog2(),
        source = const offset_of!(Hot, source),
        copy = const offset_of!(Hot, copy),
        length = const offset_of!(Hot, length),
        copy_step = const COPY_STEP,
        return_bit = const Kind::Return.key(0).ilog2(),
        call_bit = const Kind::Call.key(0).ilog2(),
        indirect_bit = const Kind::Indirect.key(0).ilog2(),
        missed = const MISSED,
        red_zone = const RED_ZONE,
        find_call = const at::FIND_CALL,
        find_jump = const at::FIND_JUMP,
        touch = const at::TOUCH,
        exit_routine = const at::EXIT,
        end = const at::END,
    )
}

const _: () = assert!(size_of::<Hot>().is_power_of_two() && COPY_STEP == 32);

/// Saves what Rust may change and calls [`on_exit`]. It runs on the program's stack, as the dynamic
/// loader's lazy binding does, and tells unwinders that the program's own code called it.
#[unsafe(naked)]
pub unsafe extern "C" fn enter_rust() {
    naked_asm!(
        ".cfi_startproc", ".cfi_signal_frame",
        ".cfi_def_cfa_offset {red_zone} + 24", ".cfi_offset rip, -{red_zone} - 8",
        "pushfq", ".cfi_adjust_cfa_offset 8",
        ".irp register, rbp, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
        "push \\register", ".cfi_adjust_cfa_offset 8", ".cfi_rel_offset \\register, 0",
        ".endr",
        "mov rbp, rsp", ".cfi_def_cfa_register rbp",
        "cld", "mov rdi, [rbp + {code}]", "mov rsi, rbp",
        "sub rsp, [rdi + {state_bytes}]", "and rsp, -64",
        // `xrstor` faults unless the rest of the area's header is 0.
        "xor edx, edx",
        ".irp word, 0, 8, 16, 24, 32, 40, 48, 56", "mov [rsp + 512 + \\word], rdx", ".endr",
        "mov eax, [rdi + {state_mask}]", "xsave64 [rsp]",
        "mov rdi, [rdi + {engine}]", "call {on_exit}",
        "mov rdi, [rbp + {code}]", "mov eax, [rdi + {state_mask}]", "xor edx, edx",
        "xrstor64 [rsp]",
        "mov rsp, rbp", ".cfi_def_cfa_register rsp",
        ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbp",
        "pop \\register", ".cfi_adjust_cfa_offset -8", ".cfi_restore \\register",
        ".endr",
        "popfq", ".cfi_adjust_cfa_offset -8", "ret",
        ".cfi_endproc",
        red_zone = const RED_ZONE,
        code = const offset_of!(Registers, code),
        engine = const slot(offset_of!(Slots, engine)),
        state_mask = const slot(offset_of!(Slots, state_mask)),
        state_bytes = const slot(offset_of!(Slots, state_bytes)),
        on_exit = sym on_exit,
    )
}

/// Goes on natively, and says whether the thread was running translated code until now.
///
/// This is what it does natively. Its translation returns `true`, to the original address.
#[unsafe(naked)]
pub extern "C" fn pause() -> bool {
    // The `nop` keeps a linker from folding it with another function that returns 0.
    naked_asm!(
        ".cfi_startproc",
        "nop dword ptr [rax + 0x70617573]",
        "xor eax, eax",
        "ret",
        ".cfi_endproc"
    )
}
