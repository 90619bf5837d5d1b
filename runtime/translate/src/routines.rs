//! The assembly that translated code calls, and the way from there into Rust.
//!
//! Each cache starts with a copy of [`template`], just after its [`Slots`], so both the routines and
//! the translated code reach the slots relative to `rip`. The program's flags, registers and red
//! zone are never changed.

use crate::cache::Kind;
use crate::edges::{self, Edge, Way};
use crate::engine::on_exit;
use crate::frames::{self, Frame};
use crate::slots::{CROSSED, MISSED, RETURNING, Slots, slot};
use crate::table;
use crate::units::{COPY_STEP, Hot};
use std::arch::naked_asm;
use std::mem::offset_of;

pub const RED_ZONE: i32 = 128;

/// Where each routine is in the cache.
pub mod at {
    /// Returns from native code, or from the translator, into translated code.
    pub const RESUME: u32 = 0;
    /// Does what `ret` does, with the slot `returning` set.
    pub const RETURN: u32 = 64;
    /// Called before a call, with its edge in `rcx`, whose own value is spilled. It puts the return
    /// address there.
    pub const CALL: u32 = 640;
    /// The same, with the target in the slot `key`. Sets `next`.
    pub const COMPUTED_CALL: u32 = 896;
    /// Called below the red zone before a jump, in the same way. They set `next` and restore `rcx`.
    pub const JUMP: u32 = 1344;
    pub const COMPUTED_JUMP: u32 = 1792;
    pub const FORWARDED_JUMP: u32 = 2048;
    /// Called with a unit's `Hot` in `rcx`, which it leaves 0 if the code has changed.
    pub const TOUCH: u32 = 2304;
    /// These go to the translator, with the slot `key` or the slot `exit` set.
    pub const MISSED: u32 = 2624;
    pub const EXIT: u32 = 2640;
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
        "mov rdx, [rip + .Ltemplate + {rdx}]", "add al, 0x7f", "sahf",
        "mov rax, [rip + .Ltemplate + {rax}]",
        ".endm",
        // Adds the elapsed instructions, and those in `rdx`, to a counter and to the clock.
        ".macro translate_charge counter, due",
        "add rdx, [rip + .Ltemplate + {elapsed}]",
        "mov qword ptr [rip + .Ltemplate + {elapsed}], 0",
        "add [\\counter], rdx", "sub [rip + .Ltemplate + {budget}], rdx", "jle \\due",
        ".endm",
        // From a key in `rsi` to its entry in `rdx`.
        ".macro translate_search table, mask, missing",
        "movabs rdx, {multiplier}", "imul rdx, rsi", "shr rdx, {shift}",
        "and edx, [rip + .Ltemplate + \\mask]", "add rdx, [rip + .Ltemplate + \\table]",
        "2: cmp [rdx], rsi", "je 3f",
        "add rdx, {entry_bytes}", "cmp qword ptr [rdx - {entry_bytes}], 0", "jne 2b",
        "jmp \\missing",
        "3:",
        ".endm",
        // From the edge in `rcx` to the one that was made from it for the target. It needs `rsi`.
        ".macro translate_find_edge missing",
        "mov rsi, rcx", "shl rsi, {key_shift}", "xor rsi, [rip + .Ltemplate + {key}]",
        "translate_search {edge_table}, {edge_table_mask}, \\missing",
        "cmp [rdx + {entry_unit}], ecx", "jne \\missing",
        "mov ecx, [rdx + {entry_value}]", "add rcx, [rip + .Ltemplate + {edges}]",
        ".endm",
        ".macro translate_below_red_zone routine",
        "lea rsp, [rsp - {red_zone}]", "call \\routine", "lea rsp, [rsp + {red_zone}]",
        ".endm",
        // Adds a frame for the edge in `rcx` after the one in `rdx`.
        ".macro translate_push pointer, full",
        "cmp rdx, [rip + .Ltemplate + {last_frame}]", "je \\full",
        "add rdx, {frame_bytes}", "mov [rdx + {frame_pointer}], \\pointer",
        "mov [rdx + {frame_edge}], rcx",
        "mov qword ptr [rdx + {frame_time}], {unseen}", "mov [rip + .Ltemplate + {top}], rdx",
        ".endm",
        // All that a call needs is in its edge, so it costs one line of the processor's cache.
        ".macro translate_call",
        "cmp qword ptr [rcx + {edge_count}], 0", "je 5f",
        "4: movzx edx, byte ptr [rcx + {uncounted}]",
        "translate_charge \"rcx + {ran}\", .Lcall_charged",
        "mov rdx, [rip + .Ltemplate + {top}]", "translate_push rsp, .Lcall_charged",
        "inc qword ptr [rcx + {edge_count}]", "mov rcx, [rcx + {returns_to}]",
        "translate_restore", "ret",
        "5: translate_below_red_zone .Llist_edge", "jnz 4b", "jmp .Lcall_slow",
        ".endm",

        // A return ends in a real `ret` to just after the translated call, which the processor predicts.
        ".Ltemplate:",
        "translate_save", "mov [rip + .Ltemplate + {spill}], rcx", "jmp .Lreturn_slow",
        ".org .Ltemplate + {return_routine}, 0xcc",
        "translate_save", "mov [rip + .Ltemplate + {spill}], rcx",
        "mov ecx, [rip + .Ltemplate + {returning}]", "movzx edx, cl", "shr ecx, 8",
        "add rcx, [rip + .Ltemplate + {units}]",
        "translate_charge rcx, .Lreturn_due",
        "mov rdx, [rip + .Ltemplate + {top}]", "mov rdx, [rdx + {frame_edge}]",
        "mov rcx, [rsp]", "cmp rcx, [rdx + {returns_to}]", "jne .Lreturn_slow",
        // The caller of a listed edge is touched.
        "cmp qword ptr [rdx + {edge_count}], 0", "je .Lreturn_slow",
        "sub qword ptr [rip + .Ltemplate + {top}], {frame_bytes}",
        "mov rdx, [rdx + {landing}]", "mov [rsp], rdx", "translate_restore", "ret",
        ".Lreturn_slow: mov [rip + .Ltemplate + {rsi}], rsi", "mov rdx, [rip + .Ltemplate + {top}]",
        ".Lreturn_frame: cmp [rdx + {frame_pointer}], rsp", "jne .Lreturn_unmatched",
        "mov rsi, [rdx + {frame_edge}]", "sub rdx, {frame_bytes}",
        "mov rcx, [rsi + {returns_to}]", "cmp rcx, [rsp]", "jne .Lreturn_frame",
        "mov [rip + .Ltemplate + {top}], rdx", "mov rdx, [rsi + {landing}]",
        "cmp qword ptr [rsi + {edge_count}], 0", "mov ecx, [rsi + {caller}]", "je .Lreturn_touch",
        ".Lreturn_found: mov rcx, [rsp]", "mov [rsp], rdx", "mov rsi, [rip + .Ltemplate + {rsi}]",
        "translate_restore", "ret",
        ".Lreturn_unmatched: ja .Lreturn_search", "sub rdx, {frame_bytes}", "jmp .Lreturn_frame",
        // The call was made natively, or before the cache was emptied, or on another stack.
        ".Lreturn_search: mov [rip + .Ltemplate + {top}], rdx", "mov rsi, [rsp]",
        "bts rsi, {return_bit}",
        "translate_search {table}, {table_mask}, .Lreturn_missed",
        "mov ecx, [rdx + {entry_unit}]", "mov edx, [rdx + {entry_value}]",
        "add rdx, [rip + .Ltemplate + {code}]",
        ".Lreturn_touch: translate_below_red_zone .Ltouch_unit", "jnz .Lreturn_found",
        ".Lreturn_missed: pop rcx", "bts rcx, {return_bit}", "mov [rip + .Ltemplate + {key}], rcx",
        "mov rsi, [rip + .Ltemplate + {rsi}]", "mov edx, {missed}", "jmp .Lleave",
        ".Lreturn_due: mov edx, {returning_exit}", "jmp .Lleave",
        ".Lcall_unknown: mov rsi, [rip + .Ltemplate + {rsi}]",
        ".Lcall_slow: movzx edx, byte ptr [rcx + {uncounted}]",
        "add [rip + .Ltemplate + {elapsed}], rdx",
        ".Lcall_charged: mov [rip + .Ltemplate + {edge}], rcx", "mov edx, {crossed}",
        ".Lleave: mov [rip + .Ltemplate + {exit}], edx", "translate_restore",
        "mov rcx, [rip + .Ltemplate + {spill}]", "jmp .Lexit",

        ".org .Ltemplate + {call}, 0xcc",
        "translate_save", "translate_call",
        ".org .Ltemplate + {computed_call}, 0xcc",
        "translate_save", "mov rdx, [rip + .Ltemplate + {key}]", "cmp rdx, [rcx + {target}]",
        "jne 6f",
        "7: mov rdx, [rcx + {edge_code}]", "mov [rip + .Ltemplate + {next}], rdx", "translate_call",
        "6: mov [rip + .Ltemplate + {rsi}], rsi", "translate_find_edge .Lcall_unknown",
        "mov rsi, [rip + .Ltemplate + {rsi}]", "jmp 7b",

        ".org .Ltemplate + {jump}, 0xcc",
        "translate_save", "mov [rip + .Ltemplate + {rsi}], rsi",
        "movzx edx, byte ptr [rcx + {uncounted}]", "add [rip + .Ltemplate + {elapsed}], rdx",
        ".Ljump: cmp qword ptr [rcx + {edge_count}], 0", "je .Ljump_first",
        ".Ljump_listed: xor edx, edx", "translate_charge \"rcx + {ran}\", .Ljump_slow",
        "lea rsi, [rsp + {red_zone} + 8]", "mov rdx, [rip + .Ltemplate + {top}]",
        "2: cmp [rdx + {frame_pointer}], rsi", "jb 5f",
        "mov [rip + .Ltemplate + {top}], rdx",
        "cmp byte ptr [rcx + {way}], {forward}", "ja .Ljump_go", "jb 3f",
        ".Ljump_replace: mov [rdx + {frame_edge}], rcx",
        "mov qword ptr [rdx + {frame_time}], {unseen}",
        ".Ljump_count: inc qword ptr [rcx + {edge_count}]",
        ".Ljump_go: mov rdx, [rcx + {edge_code}]",
        ".Ljump_to: mov [rip + .Ltemplate + {next}], rdx", "mov rsi, [rip + .Ltemplate + {rsi}]",
        "translate_restore", "mov rcx, [rip + .Ltemplate + {spill}]", "ret",
        "5: sub rdx, {frame_bytes}", "jmp 2b",
        // A tail call that is already open at this depth takes up its earlier frame.
        "4: sub rdx, {frame_bytes}",
        "3: cmp [rdx + {frame_pointer}], rsi", "jne 6f",
        "push rsi", "mov rsi, [rdx + {frame_edge}]", "mov rsi, [rsi + {returns_to}]",
        "cmp rsi, [rcx + {returns_to}]", "pop rsi", "jne 4b",
        "mov [rip + .Ltemplate + {top}], rdx", "jmp .Ljump_replace",
        "6: mov rdx, [rip + .Ltemplate + {top}]", "translate_push rsi, .Ljump_slow",
        "jmp .Ljump_count",
        ".Ljump_first: call .Llist_edge", "jnz .Ljump_listed",
        ".Ljump_slow: mov [rip + .Ltemplate + {edge}], rcx",
        "mov dword ptr [rip + .Ltemplate + {exit}], {crossed}",
        "lea rdx, [rip + .Lexit]", "jmp .Ljump_to",
        ".org .Ltemplate + {computed_jump}, 0xcc",
        "translate_save", "mov [rip + .Ltemplate + {rsi}], rsi",
        "movzx edx, byte ptr [rcx + {uncounted}]", "add [rip + .Ltemplate + {elapsed}], rdx",
        "mov rdx, [rip + .Ltemplate + {key}]", "cmp rdx, [rcx + {target}]", "je 4f",
        "translate_find_edge .Ljump_slow",
        // Most are those of a `switch`, which stay in their unit and so change nothing else.
        "4: mov edx, [rcx + {callee}]", "cmp edx, [rcx + {caller}]", "jne .Ljump",
        "cmp byte ptr [rcx + {way}], {forward}", "ja .Ljump_go", "jmp .Ljump",
        // A stub's instructions are its own, but its edge is made from that of the call that reached it.
        ".org .Ltemplate + {forwarded_jump}, 0xcc",
        "translate_save", "mov [rip + .Ltemplate + {rsi}], rsi",
        "mov esi, [rcx + {caller}]", "shl rsi, {hot_shift}",
        "add rsi, [rip + .Ltemplate + {units}]",
        "movzx edx, byte ptr [rcx + {uncounted}]", "translate_charge rsi, .Ljump_slow",
        "mov [rip + .Ltemplate + {edge}], rcx", "mov rcx, [rip + .Ltemplate + {top}]",
        "mov rcx, [rcx + {frame_edge}]",
        "inc rcx", "translate_find_edge 4f", "jmp .Ljump",
        "4: mov rcx, [rip + .Ltemplate + {edge}]", "jmp .Ljump_slow",

        ".org .Ltemplate + {touch}, 0xcc",
        "push rax", "lahf", "seto al", "call .Ltouch", "add al, 0x7f", "sahf", "pop rax", "ret",
        // These three set the zero flag if they fail. The first takes an edge, and the second an index.
        ".Llist_edge: mov rdx, rcx", "mov ecx, [rdx + {callee}]", "cmp ecx, {unlinked}", "je 2f",
        "call .Ltouch_unit", "jz 2f", "mov ecx, [rdx + {caller}]", "call .Ltouch_unit", "jz 2f",
        "mov qword ptr [rdx + {edge_count}], 1",
        "mov rcx, [rip + .Ltemplate + {taken}]", "mov [rcx], rdx", "add rcx, 8",
        "mov [rip + .Ltemplate + {taken}], rcx",
        "2: mov rcx, rdx", "ret",
        ".Ltouch_unit: shl rcx, {hot_shift}", "add rcx, [rip + .Ltemplate + {units}]",
        "cmp qword ptr [rcx], 0", "je .Ltouch", "ret",
        ".Ltouch: push rdx", "mov edx, [rip + .Ltemplate + {epoch}]",
        "cmp edx, [rcx + {checked_in}]", "jne 6f",
        "7: mov qword ptr [rcx], 1", "mov rdx, [rip + .Ltemplate + {touched}]", "mov [rdx], rcx",
        "add rdx, 8", "mov [rip + .Ltemplate + {touched}], rdx",
        "pop rdx", "ret",
        "6: push rsi", "push rdi", "push rbx",
        "mov rsi, [rcx + {source}]", "mov edi, [rcx + {copy}]",
        "add rdi, [rip + .Ltemplate + {copies}]",
        "mov edx, [rcx + {length}]", "jmp 3f",
        "2:",
        ".irp word, 0, 8, 16, 24",
        "mov rbx, [rsi + rdx + \\word]", "cmp rbx, [rdi + rdx + \\word]", "jne 5f",
        ".endr",
        "3: sub edx, {copy_step}", "jae 2b",
        "mov edx, [rip + .Ltemplate + {epoch}]", "mov [rcx + {checked_in}], edx", "pop rbx",
        "pop rdi", "pop rsi", "jmp 7b",
        "5: pop rbx", "pop rdi", "pop rsi", "pop rdx", "xor ecx, ecx", "ret",

        ".org .Ltemplate + {missed_routine}, 0xcc",
        "mov dword ptr [rip + .Ltemplate + {exit}], {missed}", "jmp .Lexit",
        ".org .Ltemplate + {exit_routine}, 0xcc",
        ".Lexit: lea rsp, [rsp - {red_zone}]", "push 0", "push [rip + .Ltemplate + {code}]",
        "call [rip + .Ltemplate + {enter_rust}]",
        "lea rsp, [rsp + {red_zone} + 16]", "jmp [rip + .Ltemplate + {next}]",
        ".org .Ltemplate + {end}, 0xcc",
        ".irp name, save, restore, charge, search, find_edge, below_red_zone, push, call",
        ".purgem translate_\\name",
        ".endr",
        spill = const slot(offset_of!(Slots, spill)),
        rax = const slot(offset_of!(Slots, rax)),
        rdx = const slot(offset_of!(Slots, rdx)),
        rsi = const slot(offset_of!(Slots, rsi)),
        elapsed = const slot(offset_of!(Slots, elapsed)),
        budget = const slot(offset_of!(Slots, budget)),
        epoch = const slot(offset_of!(Slots, epoch)),
        copies = const slot(offset_of!(Slots, copies)),
        top = const slot(offset_of!(Slots, top)),
        last_frame = const slot(offset_of!(Slots, last_frame)),
        returning = const slot(offset_of!(Slots, returning)),
        edge = const slot(offset_of!(Slots, edge)),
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
        checked_in = const offset_of!(Hot, checked_in),
        copy_step = const COPY_STEP,
        return_bit = const Kind::Return.key(0).ilog2(),
        key_shift = const edges::KEY_SHIFT,
        target = const offset_of!(Edge, target),
        ran = const offset_of!(Edge, ran),
        uncounted = const offset_of!(Edge, uncounted),
        unlinked = const edges::UNLINKED as i32,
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
        unseen = const frames::UNSEEN as i64,
        crossed = const CROSSED,
        returning_exit = const RETURNING,
        missed = const MISSED,
        red_zone = const RED_ZONE,
        return_routine = const at::RETURN,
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
