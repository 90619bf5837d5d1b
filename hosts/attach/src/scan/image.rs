//! The code, constants and tables of a file, and what refers to what among them.

use super::Elf;
use super::frames::Frames;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use memchr::memmem;
use object::read::elf::SectionHeader;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, elf};
use object::{RelocationFlags, RelocationTarget};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::BTreeSet;

const LEA: u8 = 0x8d;
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;

pub type Addresses = BTreeSet<u64>;
/// The address of some contents, and the contents.
type Part<T> = (u64, T);

pub struct Image<'a> {
    pub frames: Frames<'a>,
    code: Vec<Part<&'a [u8]>>,
    constants: Part<&'a [u8]>,
    /// The read-only words, with their relocations applied.
    tables: Vec<Part<Vec<u64>>>,
    /// The target and the place of all that looks like `lea REGISTER, [rip + DISTANCE]`.
    leas: Vec<(u32, u32)>,
    /// The texts that have been searched for, since many clues share one.
    texts: RefCell<FxHashMap<&'static str, Addresses>>,
    /// Whether it is loaded where it was linked, so that its code may hold whole addresses.
    is_fixed: bool,
}

/// What one function refers to, in the order of its code.
#[derive(Default)]
pub struct Links {
    pub callees: Vec<u64>,
    pub addresses: Vec<u64>,
}

/// Where the four bytes at `at`, which end an instruction, lead.
fn relative((start, code): Part<&[u8]>, at: usize) -> Option<u64> {
    let distance = i32::from_le_bytes(*code.get(at..)?.first_chunk()?);
    (start + at as u64 + 4).checked_add_signed(distance.into())
}

impl<'a> Image<'a> {
    pub fn new(elf: &Elf<'a>) -> Option<Self> {
        let part = |name: &str| {
            let section = elf.section_by_name(name)?;
            Some((section.address(), section.data().ok()?))
        };
        let is_code = |section: &object::read::elf::ElfSection64<_, _>| {
            let flags = section.elf_section_header().sh_flags(elf.endian());
            flags.contains(elf::SHF_EXECINSTR)
                && section.name().is_ok_and(|name| !name.contains("plt"))
        };
        let sections = elf.sections().filter(is_code);
        let code: Vec<_> = sections
            .filter_map(|section| Some((section.address(), section.data().ok()?)))
            .collect();
        let is_fixed = elf.kind() == object::ObjectKind::Executable;
        let names = [".data.rel.ro"].into_iter().chain(is_fixed.then_some(".rodata"));
        let words = |(start, bytes): Part<&[u8]>| {
            (start, bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
        };
        let mut image = Self {
            frames: Frames::new(part(".eh_frame_hdr")?, part(".eh_frame")?),
            constants: part(".rodata")?,
            tables: names.filter_map(part).map(words).collect(),
            leas: code.iter().copied().flat_map(leas).collect(),
            code,
            texts: RefCell::default(),
            is_fixed,
        };
        image.relocate(elf);
        Some(image)
    }

    fn relocate(&mut self, elf: &Elf<'a>) {
        let symbols = elf.dynamic_symbol_table();
        for (place, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            let base = match (relocation.flags(), relocation.target()) {
                (RelocationFlags::Elf { r_type: elf::R_X86_64_RELATIVE }, _) => 0,
                (_, RelocationTarget::Symbol(index)) => {
                    let symbol = symbols.and_then(|table| table.symbol_by_index(index).ok());
                    symbol.map_or(0, |symbol| symbol.address())
                }
                _ => continue,
            };
            for (start, words) in &mut self.tables {
                if let Some(word) = words.get_mut((place.wrapping_sub(*start) / 8) as usize) {
                    *word = base.wrapping_add_signed(relocation.addend());
                }
            }
        }
    }

    pub fn places_of(&self, text: &'static str) -> Addresses {
        let (start, constants) = self.constants;
        let search = || memmem::find_iter(constants, text).map(|at| start + at as u64).collect();
        self.texts.borrow_mut().entry(text).or_insert_with(search).clone()
    }

    pub fn word(&self, place: u64) -> Option<u64> {
        let within = |(start, words): &Part<Vec<u64>>| {
            words.get(usize::try_from(place.checked_sub(*start)? / 8).ok()?).copied()
        };
        self.tables.iter().find_map(within)
    }

    /// The places in tables that hold one of these addresses.
    pub fn holders(&self, addresses: &Addresses) -> impl Iterator<Item = u64> {
        self.tables.iter().flat_map(move |(start, words)| {
            let places = (*start..).step_by(8).zip(words);
            places.filter(|(_, word)| addresses.contains(word)).map(|(place, _)| place)
        })
    }

    /// The code of the function that starts at `address`, if one does.
    pub fn function(&self, address: u64) -> Option<&'a [u8]> {
        let range = self.frames.around(address).filter(|range| range.start == address)?;
        self.code.iter().find_map(|&(start, code)| {
            code.get(address.checked_sub(start)? as usize..(range.end - start) as usize)
        })
    }

    pub fn instructions(&self, function: u64) -> impl Iterator<Item = Instruction> + 'a {
        let code = self.function(function).unwrap_or_default();
        Decoder::with_ip(64, code, function, DecoderOptions::NONE).into_iter()
    }

    pub fn links(&self, function: u64) -> Links {
        let mut links = Links::default();
        for instruction in self.instructions(function) {
            if instruction.is_call_near() || instruction.is_jmp_short_or_near() {
                let callee = instruction.near_branch_target();
                let is_new = callee != function && !links.callees.contains(&callee);
                if is_new && self.function(callee).is_some() && self.frames.is_entry(callee) {
                    links.callees.push(callee);
                }
            } else if instruction.is_ip_rel_memory_operand() {
                links.addresses.push(instruction.ip_rel_memory_address());
            } else if self.is_fixed
                && instruction.mnemonic() == Mnemonic::Mov
                && instruction.op1_kind() != OpKind::Register
            {
                links.addresses.extend(instruction.try_immediate(1));
            }
        }
        links
    }

    /// The functions that take one of these addresses.
    pub fn users(&self, addresses: &Addresses) -> Addresses {
        let (Some(&least), Some(&most)) = (addresses.first(), addresses.last()) else {
            return Addresses::new();
        };
        let is_wanted = |target| (least..=most).contains(&target) && addresses.contains(&target);
        let leas = self.leas.iter().filter(|lea| is_wanted(lea.0.into()));
        let mut places: Vec<u64> = leas.map(|lea| lea.1.into()).collect();
        for address in addresses.iter().filter(|_| self.is_fixed) {
            let whole = (*address as u32).to_le_bytes();
            for &(start, code) in &self.code {
                places.extend(memmem::find_iter(code, &whole).map(|at| start + at as u64));
            }
        }
        self.confirmed(places, |links| links.addresses.iter().any(|at| addresses.contains(at)))
    }

    /// The functions that call one of these.
    pub fn callers(&self, functions: &Addresses) -> Addresses {
        let sites = self.code.iter().filter(|_| !functions.is_empty()).flat_map(|&part| {
            let is_wanted =
                move |at: &usize| relative(part, at + 1).is_some_and(|to| functions.contains(&to));
            let sites = memchr::memchr2_iter(CALL, JUMP, part.1).filter(is_wanted);
            sites.map(move |at| part.0 + at as u64)
        });
        self.confirmed(sites, |links| links.callees.iter().any(|at| functions.contains(at)))
    }

    /// The functions around these places that pass a test once they are decoded. A search by bytes
    /// also finds what only looks like an instruction. The cold part of a function is none.
    fn confirmed(
        &self,
        places: impl IntoIterator<Item = u64>,
        test: impl Fn(&Links) -> bool,
    ) -> Addresses {
        let starts = places.into_iter().filter_map(|at| Some(self.frames.around(at)?.start));
        let mut functions: Addresses = starts.collect();
        functions.retain(|&function| self.frames.is_entry(function) && test(&self.links(function)));
        functions
    }
}

fn leas(part: Part<&[u8]>) -> impl Iterator<Item = (u32, u32)> {
    let is_relative = move |&at: &usize| part.1.get(at + 1).is_some_and(|mode| mode & 0xc7 == 5);
    memchr::memchr_iter(LEA, part.1).filter(is_relative).filter_map(move |at| {
        Some((relative(part, at + 2)?.try_into().ok()?, (part.0 + at as u64).try_into().ok()?))
    })
}
