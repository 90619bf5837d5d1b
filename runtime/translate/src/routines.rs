//! The assembly that translated code calls, and the way from there into Rust.
//!
//! Each cache starts with a copy of [`template`], just after its [`Slots`], so both the routines and
//! the translated code reach the slots relative to `rip`. The program's flags, registers and red
//! zone are never changed.

use crate::cache::Kind;
use crate::edges::{self, Edge, Way};
use crate::engine::on_exit;
use crate::frames::Frame;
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
    pub rsi: u64,
    /// The instructions since the last call, return or jump between functions, and those before it.
    pub elapsed: u64,
    pub clock: u64,
    /// What the clock reads when the next sample is due.
    pub deadline: u64,
    /// The address of the `Hot` that gets the elapsed instructions.
    pub current: u64,
    /// The addresses of the innermost frame, and of the last one that there is room for.
    pub top: u64,
    pub last_frame: u64,
    /// The edge of the call or jump that is being made, above a byte with the instructions of its
    /// block that are not yet in `elapsed`.
    pub site: u32,
    /// `rcx` before a `rep` instruction.
    pub repeats: u64,
    /// Where to go on.
    pub next: u64,
    /// A computed target, or the key that a search did not find.
    pub key: u64,
    /// The index of the exit that was taken, or one of the numbers below.
    pub exit: u64,
    pub table: u64,
    pub table_mask: u64,
    pub code: u64,
    pub units: u64,
    pub touched: u64,
    pub edges: u64,
    pub edge_table: u64,
    pub edge_table_mask: u64,
    /// The address after the last edge that is listed as taken.
    pub taken: u64,
    pub engine: u64,
    pub enter_rust: u64,
    /// The parts of the vector state to save, and the bytes that they take.
    pub state_mask: u64,
    pub state_bytes: u64,
    /// Whether the processor can leave out the parts that are not in use, which is much quicker.
    pub saves_compactly: bool,
}

/// A search did not find the key.
pub const MISSED: u32 = u32::MAX;
/// A call or a jump is left to the translator.
pub const CROSSED: u32 = u32::MAX - 1;
/// A sample is due before a return.
pub const RETURNING: u32 = u32::MAX - 2;

/// Where each routine is in the cache.
pub mod at {
    /// Does what `ret` does.
    pub const RETURN: u32 = 0;
    /// The same, with a count in the lowest byte of `site`.
    pub const COUNTED_RETURN: u32 = 48;
    /// Called before the call of `site`. Sets `next`, spills `rcx` and puts the return address there.
    pub const CALL: u32 = 640;
    /// The same, with the target in `rcx`, whose own value is spilled.
    pub const COMPUTED_CALL: u32 = 1024;
    /// Called below the red zone before the jump of `site`. Sets `next`.
    pub const JUMP: u32 = 1280;
    /// The same, with the target in `rcx`, whose own value is spilled. They restore it.
    pub const COMPUTED_JUMP: u32 = 1728;
    pub const FORWARDED_JUMP: u32 = 2112;
    /// Called with a unit's `Hot` in `rcx`, which it leaves 0 if the code has changed.
    pub const TOUCH: u32 = 2432;
    /// These go to the translator, with the slot `key` or the slot `exit` set.
    pub const MISSED: u32 = 2592;
    pub const EXIT: u32 = 2608;
    pub const END: u32 = 2688;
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
        "mov [rip + .Ltemplate + {rdx}], rdx", "mov [rip + .Ltemplate + {rsi}], rsi",
        ".endm",
        ".macro translate_restore",
        "mov rdx, [rip + .Ltemplate + {rdx}]", "mov rsi, [rip + .Ltemplate + {rsi}]",
        "add al, 0x7f", "sahf", "mov rax, [rip + .Ltemplate + {rax}]",
        ".endm",
        // Gives the elapsed instructions, and those in `rdx`, to the current unit and the clock.
        ".macro translate_charge due",
        "add rdx, [rip + .Ltemplate + {elapsed}]", "mov qword ptr [rip + .Ltemplate + {elapsed}], 0",
        "mov rsi, [rip + .Ltemplate + {current}]", "add [rsi], rdx",
        "add rdx, [rip + .Ltemplate + {clock}]", "mov [rip + .Ltemplate + {clock}], rdx",
        "cmp rdx, [rip + .Ltemplate + {deadline}]", "jae \\due",
        ".endm",
        // The start of every call and jump. It leaves the index of the site's edge in `esi`.
        ".macro translate_leave slow",
        "translate_save", "movzx edx, byte ptr [rip + .Ltemplate + {site}]", "translate_charge \\slow",
        "mov esi, [rip + .Ltemplate + {site}]", "shr esi, 8",
        ".endm",
        // From a key in `rcx` to its entry in `rdx`.
        ".macro translate_search table, mask, missing",
        "movabs rdx, {multiplier}", "imul rdx, rcx", "shr rdx, {shift}",
        "and edx, [rip + .Ltemplate + \\mask]", "add rdx, [rip + .Ltemplate + \\table]",
        "2: cmp [rdx], rcx", "je 3f",
        "add rdx, {entry_bytes}", "cmp qword ptr [rdx - {entry_bytes}], 0", "jne 2b", "jmp \\missing",
        "3:",
        ".endm",
        // From an edge's index in `esi` to that of the edge made from it for the target in `rcx`.
        ".macro translate_find_edge slow",
        "mov rdx, rsi", "shl rdx, {key_shift}", "xor rcx, rdx",
        "translate_search {edge_table}, {edge_table_mask}, \\slow",
        "cmp [rdx + {entry_unit}], esi", "jne \\slow", "mov esi, [rdx + {entry_value}]",
        ".endm",
        // Makes the unit with the index in `ecx` the current one.
        ".macro translate_switch touch, touched",
        "shl rcx, {hot_shift}", "add rcx, [rip + .Ltemplate + {units}]",
        "cmp qword ptr [rcx], 0", "je \\touch",
        "\\touched: mov [rip + .Ltemplate + {current}], rcx",
        ".endm",
        ".macro translate_touch touch, touched, changed",
        "\\touch: lea rsp, [rsp - {red_zone}]", "call .Ltouch", "lea rsp, [rsp + {red_zone}]",
        "test rcx, rcx", "jnz \\touched", "jmp \\changed",
        ".endm",
        // From an edge's index in `esi` to its address in `rsi`, with its target current and next.
        ".macro translate_enter slow, touch, touched",
        "shl rsi, {edge_shift}", "add rsi, [rip + .Ltemplate + {edges}]",
        "mov ecx, [rsi + {callee}]", "test ecx, ecx", "js \\slow",
        "translate_switch \\touch, \\touched",
        "mov edx, [rsi + {edge_code}]", "add rdx, [rip + .Ltemplate + {code}]",
        "mov [rip + .Ltemplate + {next}], rdx",
        ".endm",
        ".macro translate_push pointer, slow",
        "mov rdx, [rip + .Ltemplate + {top}]", "cmp rdx, [rip + .Ltemplate + {last_frame}]", "je \\slow",
        "add rdx, {frame_bytes}", "mov [rdx + {frame_pointer}], \\pointer", "mov [rdx + {frame_edge}], rsi",
        "mov rcx, [rip + .Ltemplate + {clock}]", "mov [rdx + {frame_time}], rcx",
        "mov [rip + .Ltemplate + {top}], rdx",
        ".endm",
        ".macro translate_count first",
        "mov ecx, [rsi + {edge_count}]", "lea edx, [rcx + 1]", "mov [rsi + {edge_count}], edx",
        "test ecx, ecx", "jz \\first",
        ".endm",
        ".macro translate_list first, listed",
        "\\first: mov rdx, [rip + .Ltemplate + {taken}]", "mov [rdx], rsi", "add rdx, 8",
        "mov [rip + .Ltemplate + {taken}], rdx", "jmp \\listed",
        ".endm",

        // A return ends in a real `ret` to just after the translated call, which the processor predicts.
        ".Ltemplate:",
        "translate_save", "xor edx, edx", "jmp .Lreturn",
        ".org .Ltemplate + {counted_return}, 0xcc",
        "translate_save", "movzx edx, byte ptr [rip + .Ltemplate + {site}]",
        ".Lreturn: mov [rip + .Ltemplate + {spill}], rcx", "translate_charge .Lreturn_due",
        "mov rdx, [rip + .Ltemplate + {top}]",
        ".Lreturn_frame: cmp [rdx + {frame_pointer}], rsp", "jne .Lreturn_unmatched",
        "mov rsi, [rdx + {frame_edge}]", "sub rdx, {frame_bytes}",
        "mov rcx, [rsi + {returns_to}]", "cmp rcx, [rsp]", "jne .Lreturn_frame",
        "mov [rip + .Ltemplate + {top}], rdx", "mov ecx, [rsi + {caller}]", "mov edx, [rsi + {landing}]",
        ".Lreturn_found: translate_switch .Lreturn_touch, .Lreturn_touched",
        "add rdx, [rip + .Ltemplate + {code}]",
        "mov rcx, [rsp]", "mov [rsp], rdx", "translate_restore", "ret",
        "translate_touch .Lreturn_touch, .Lreturn_touched, .Lreturn_missed",
        ".Lreturn_unmatched: ja .Lreturn_search", "sub rdx, {frame_bytes}", "jmp .Lreturn_frame",
        // The call was made natively, or before the cache was emptied, or on another stack.
        ".Lreturn_search: mov [rip + .Ltemplate + {top}], rdx", "mov rcx, [rsp]", "bts rcx, {return_bit}",
        "translate_search {table}, {table_mask}, .Lreturn_missed",
        "mov ecx, [rdx + {entry_unit}]", "mov edx, [rdx + {entry_value}]", "jmp .Lreturn_found",
        ".Lreturn_missed: pop rcx", "bts rcx, {return_bit}", "mov [rip + .Ltemplate + {key}], rcx",
        "mov edx, {missed}", "jmp .Lleave",
        ".Lreturn_due: mov edx, {returning}", "jmp .Lleave",
        ".Lcall_slow: mov edx, {crossed}",
        ".Lleave: mov [rip + .Ltemplate + {exit}], edx",
        "translate_restore", "mov rcx, [rip + .Ltemplate + {spill}]", "jmp .Lexit",

        ".org .Ltemplate + {call}, 0xcc",
        "mov [rip + .Ltemplate + {spill}], rcx", "translate_leave .Lcall_slow",
        ".Lcall: translate_enter .Lcall_slow, .Lcall_touch, .Lcall_touched",
        "translate_push rsp, .Lcall_slow", "translate_count .Lcall_first",
        ".Lcall_listed: mov rcx, [rsi + {returns_to}]", "translate_restore", "ret",
        "translate_touch .Lcall_touch, .Lcall_touched, .Lcall_slow",
        "translate_list .Lcall_first, .Lcall_listed",
        ".org .Ltemplate + {computed_call}, 0xcc",
        "mov [rip + .Ltemplate + {key}], rcx", "translate_leave .Lcall_slow",
        "translate_find_edge .Lcall_slow", "jmp .Lcall",

        ".org .Ltemplate + {jump}, 0xcc",
        "mov [rip + .Ltemplate + {spill}], rcx", "translate_leave .Ljump_slow",
        ".Ljump: translate_enter .Ljump_slow, .Ljump_touch, .Ljump_touched",
        "lea rcx, [rsp + {red_zone} + 8]", "mov rdx, [rip + .Ltemplate + {top}]",
        "2: cmp [rdx + {frame_pointer}], rcx", "jb 5f",
        "mov [rip + .Ltemplate + {top}], rdx",
        "cmp byte ptr [rsi + {way}], {forward}", "ja .Ljump_listed", "jb 3f",
        ".Ljump_replace: mov [rdx + {frame_edge}], rsi",
        ".Ljump_count: translate_count .Ljump_first",
        ".Ljump_listed: translate_restore", "mov rcx, [rip + .Ltemplate + {spill}]", "ret",
        "5: sub rdx, {frame_bytes}", "jmp 2b",
        // A tail call that is already open at this depth takes up its earlier frame.
        "4: sub rdx, {frame_bytes}",
        "3: cmp [rdx + {frame_pointer}], rcx", "jne 6f",
        "push rcx", "mov rcx, [rdx + {frame_edge}]", "mov rcx, [rcx + {returns_to}]",
        "cmp rcx, [rsi + {returns_to}]", "pop rcx", "jne 4b",
        "mov [rip + .Ltemplate + {top}], rdx", "jmp .Ljump_replace",
        "6: translate_push rcx, .Ljump_slow", "jmp .Ljump_count",
        "translate_list .Ljump_first, .Ljump_listed",
        ".org .Ltemplate + {computed_jump}, 0xcc",
        "mov [rip + .Ltemplate + {key}], rcx", "translate_save",
        "movzx edx, byte ptr [rip + .Ltemplate + {site}]", "add [rip + .Ltemplate + {elapsed}], rdx",
        "mov esi, [rip + .Ltemplate + {site}]", "shr esi, 8", "translate_find_edge .Ljump_slow",
        // Most are those of a `switch`, which stay in their unit and so change nothing else.
        "mov rdx, rsi", "shl rdx, {edge_shift}", "add rdx, [rip + .Ltemplate + {edges}]",
        "mov ecx, [rdx + {callee}]", "cmp ecx, [rdx + {caller}]", "jne 7f",
        "cmp byte ptr [rdx + {way}], {forward}", "jbe 7f",
        "mov edx, [rdx + {edge_code}]", "add rdx, [rip + .Ltemplate + {code}]",
        "mov [rip + .Ltemplate + {next}], rdx",
        "translate_restore", "mov rcx, [rip + .Ltemplate + {spill}]", "ret",
        "7: mov ecx, esi", "xor edx, edx", "translate_charge .Ljump_slow", "mov esi, ecx", "jmp .Ljump",
        ".org .Ltemplate + {forwarded_jump}, 0xcc",
        "mov [rip + .Ltemplate + {key}], rcx", "translate_leave .Ljump_slow",
        "mov rsi, [rip + .Ltemplate + {top}]", "mov rsi, [rsi + {frame_edge}]",
        "sub rsi, [rip + .Ltemplate + {edges}]", "shr rsi, {edge_shift}",
        "translate_find_edge .Ljump_slow", "jmp .Ljump",
        "translate_touch .Ljump_touch, .Ljump_touched, .Ljump_slow",
        ".Ljump_slow: mov dword ptr [rip + .Ltemplate + {exit}], {crossed}",
        "lea rdx, [rip + .Lexit]", "mov [rip + .Ltemplate + {next}], rdx", "jmp .Ljump_listed",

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

        ".org .Ltemplate + {missed_routine}, 0xcc",
        "mov dword ptr [rip + .Ltemplate + {exit}], {missed}", "jmp .Lexit",
        ".org .Ltemplate + {exit_routine}, 0xcc",
        ".Lexit: lea rsp, [rsp - {red_zone}]", "push 0", "push [rip + .Ltemplate + {code}]",
        "call [rip + .Ltemplate + {enter_rust}]",
        "lea rsp, [rsp + {red_zone} + 16]", "jmp [rip + .Ltemplate + {next}]",
        ".org .Ltemplate + {end}, 0xcc",
        ".irp name, save, restore, charge, leave, search, find_edge, switch, touch, enter, push, count, list",
        ".purgem translate_\\name",
        ".endr",
        spill = const slot(offset_of!(Slots, spill)),
        rax = const slot(offset_of!(Slots, rax)),
        rdx = const slot(offset_of!(Slots, rdx)),
        rsi = const slot(offset_of!(Slots, rsi)),
        elapsed = const slot(offset_of!(Slots, elapsed)),
        clock = const slot(offset_of!(Slots, clock)),
        deadline = const slot(offset_of!(Slots, deadline)),
        current = const slot(offset_of!(Slots, current)),
        top = const slot(offset_of!(Slots, top)),
        last_frame = const slot(offset_of!(Slots, last_frame)),
        site = const slot(offset_of!(Slots, site)),
        edges = const slot(offset_of!(Slots, edges)),
        edge_table = const slot(offset_of!(Slots, edge_table)),
        edge_table_mask = const slot(offset_of!(Slots, edge_table_mask)),
        taken = const slot(offset_of!(Slots, taken)),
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
        key_shift = const edges::KEY_SHIFT,
        edge_shift = const size_of::<Edge>().ilog2(),
        returns_to = const offset_of!(Edge, returns_to),
        edge_count = const offset_of!(Edge, count),
        caller = const offset_of!(Edge, caller),
        callee = const offset_of!(Edge, callee),
        landing = const offset_of!(Edge, landing),
        edge_code = const offset_of!(Edge, code),
        way = const offset_of!(Edge, way),
        forward = const Way::Forward as u8,
        frame_bytes = const size_of::<Frame>(),
        frame_pointer = const offset_of!(Frame, stack_pointer),
        frame_edge = const offset_of!(Frame, edge),
        frame_time = const offset_of!(Frame, time),
        crossed = const CROSSED,
        returning = const RETURNING,
        missed = const MISSED,
        red_zone = const RED_ZONE,
        counted_return = const at::COUNTED_RETURN,
        call = const at::CALL,
        computed_call = const at::COMPUTED_CALL,
        jump = const at::JUMP,
        computed_jump = const at::COMPUTED_JUMP,
        forwarded_jump = const at::FORWARDED_JUMP,
        missed_routine = const at::MISSED,
        touch = const at::TOUCH,
        exit_routine = const at::EXIT,
        end = const at::END,
    )
}

const _: () = assert!(size_of::<Hot>().is_power_of_two() && COPY_STEP == 32);
const _: () = assert!(size_of::<Edge>().is_power_of_two());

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
        "mov eax, [rdi + {state_mask}]",
        "cmp byte ptr [rdi + {saves_compactly}], 0", "je 2f", "xsavec64 [rsp]", "jmp 3f",
        "2: xsave64 [rsp]", "3:",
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
        saves_compactly = const slot(offset_of!(Slots, saves_compactly)),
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
