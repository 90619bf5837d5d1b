//! Finds the functions that are actions by themselves.

use super::table::{Defined, Table};
use super::{Elf, Search, plan};
use crate::Named;
use crate::copy::TWIN;
use crate::unit::function_name;
use actprof_patch::{Part, Program, Role};
use object::read::elf::ProgramHeader;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, elf};
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

/// A survey has bounded room.
const MOST_ALIASES: usize = 500;

/// The recognised functions, and how many were past a limit.
pub fn find(elf: &Elf, tables: [&Table; 2], search: &Search) -> (Vec<Named>, usize) {
    let symbols = || tables.into_iter().flat_map(Table::functions);
    let mut found = BTreeMap::<_, BTreeMap<_, _>>::new();
    let mut aliases = BTreeMap::<_, Vec<_>>::new();
    for (symbol, defined) in symbols() {
        if let Some((kind, name)) = (search.recognise)(symbol) {
            match found.entry(kind).or_default().entry(defined.address) {
                Entry::Vacant(place) => _ = place.insert((name, symbol, defined)),
                Entry::Occupied(_) => {
                    aliases.entry(kind).or_default().push((symbol, (name, symbol, defined)))
                }
            }
        }
    }
    let (mut all, mut dropped) = (vec![], 0);
    for (kind, functions) in found {
        let named = |((name, symbol, defined), prologue): ((String, &str, Defined), _)| Named {
            kind: kind.into(),
            name,
            symbol: symbol.into(),
            address: defined.address,
            prologue,
        };
        let definitions: Vec<_> = functions.values().map(|function| function.2).collect();
        if !(search.is_within_limit)(kind, functions.len()) {
            dropped += functions.len();
        } else if (search.is_within_limit)(kind, usize::MAX) {
            // A kind with no limit is a fixed list of ordinary functions, which need no closer look.
            let plans = definitions.iter().map(|&defined| plan(elf, defined));
            all.extend(functions.into_values().zip(plans).map(named));
        } else {
            let mut twins = BTreeSet::new();
            for (symbol, defined) in symbols() {
                let Some((_, first, _)) = functions.get(&defined.address) else { continue };
                if twins.len() < definitions.len() * 16
                    && function_name(symbol) != function_name(first)
                {
                    twins.insert((defined.address, function_name(symbol)));
                }
            }
            let plans = plan_any(elf, tables, &definitions);
            let plans = BTreeMap::from_iter(functions.keys().copied().zip(plans));
            // The first symbol gets the row. The others follow it, so that their selectors are known.
            let mut others = BTreeMap::from_iter(aliases.remove(kind).unwrap_or_default());
            functions.values().for_each(|(_, first, _)| _ = others.remove(first));
            let others = others.into_values().take(MOST_ALIASES);
            let with_plan = |function: (_, _, Defined)| {
                Some((plans.get(&function.2.address)?.clone(), function))
            };
            let planned = functions.into_values().chain(others).filter_map(with_plan);
            all.extend(planned.map(|(plan, function)| named((function, plan))));
            all.extend(twins.into_iter().map(|(address, name)| Named {
                kind: TWIN.into(),
                name,
                symbol: String::new(),
                address,
                prologue: Err(String::new()),
            }));
        }
    }
    (all, dropped)
}

fn role(name: &str) -> Option<Role> {
    Some(match name {
        "dlopen" | "dlmopen" | "dlsym" | "dlvsym" | "dl_iterate_phdr" | "vfork" | "setjmp"
        | "_setjmp" | "__sigsetjmp" | "getcontext" => Role::AsksForCaller,
        "backtrace"
        | "_Unwind_Backtrace"
        | "unw_backtrace"
        | "_ULx86_64_init_local"
        | "unw_init_local" => Role::WalksStack,
        "__tsan_func_entry" => Role::Traces,
        "malloc"
        | "calloc"
        | "realloc"
        | "free"
        | "posix_memalign"
        | "aligned_alloc"
        | "memalign"
        | "pthread_getspecific"
        | "pthread_setspecific"
        | "sigaltstack"
        | "__errno_location"
        | "__tls_get_addr"
        | "memcpy"
        | "memmove"
        | "memset"
        | "strlen" => Role::ServesWatchers,
        _ => return None,
    })
}

/// Plans for functions that a user has chosen, and that may therefore do anything.
fn plan_any(
    elf: &Elf,
    [dynamic, full]: [&Table; 2],
    functions: &[Defined],
) -> impl Iterator<Item = Result<actprof_patch::Prologue, String>> + use<> {
    let endian = elf.endian();
    let loaded = elf.elf_program_headers().iter().filter(|at| at.p_type(endian) == elf::PT_LOAD);
    let parts = loaded.filter_map(|header| {
        let is_code = header.p_flags(endian).contains(elf::PF_X);
        Some(Part {
            address: header.p_vaddr(endian),
            bytes: header.data(endian, elf.data()).ok()?,
            is_code,
        })
    });
    let mut program = Program { parts: parts.collect(), ..Program::default() };
    elf.section_by_name(".eh_frame_hdr")
        .and_then(|index| program.add_functions_from(index.address()));
    // These runtimes look each return address up in tables of their own, and die on one of actprof's.
    let marker = |name| elf.symbol_by_name(name).map_or(0, |symbol| symbol.address());
    let has_go = elf.sections().any(|at| at.name().is_ok_and(|name| name.contains(".go.")));
    let go_code = if has_go { marker("runtime.text")..marker("runtime.etext") } else { 0..0 };
    let mut ocaml_code = BTreeSet::new();
    for (table, is_exported) in [(dynamic, true), (full, false)] {
        for (name, Defined { address, size }) in table.functions() {
            program.functions.insert(address, address.saturating_add(size));
            // Only an exported function can take the place of the C library's.
            let role = role(name).filter(|&role| is_exported || role != Role::ServesWatchers);
            program.roles.extend(role.map(|role| (address, role)));
            ocaml_code.extend(is_ocaml(name).then_some(address));
        }
    }
    let imports = elf.dynamic_symbol_table();
    for (place, relocation) in elf.dynamic_relocations().into_iter().flatten() {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let name = imports.and_then(|table| table.symbol_by_index(index).ok()?.name().ok());
        program.roles.extend(name.and_then(role).map(|role| (place, role)));
    }
    let ranges: Vec<_> =
        functions.iter().map(|at| at.address..at.address.saturating_add(at.size)).collect();
    program.plan(&ranges).into_iter().zip(ranges).map(move |(plan, range)| {
        if go_code.contains(&range.start) || ocaml_code.contains(&range.start) {
            return Err("it is Go or OCaml code, whose runtime walks the stack".into());
        }
        plan.map_err(|error| error.to_string())
    })
}

/// OCaml's compiler starts each symbol with `caml` and the name of a module, which has a capital.
fn is_ocaml(symbol: &str) -> bool {
    symbol.strip_prefix("caml").is_some_and(|rest| rest.starts_with(char::is_uppercase))
        || symbol.starts_with("caml_apply")
        || symbol.starts_with("caml_curry")
        || ["caml_program", "caml_start_program", "caml_c_call", "caml_call_gc"].contains(&symbol)
}
