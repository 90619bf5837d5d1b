//! Translates a run of code: on through calls, past branches and along jumps, up to a return or to
//! code that is translated already.

mod counts;
mod restartable;
mod transfers;

use crate::assembler::{JRCXZ, JUMP, JUMP_BYTES, RCX};
use crate::cache::{Borrowed, Cache, Exit, Kind, Mark};
use crate::edges::{Edges, Form};
use crate::memory::List;
use crate::operands::{self, Decoded};
use crate::regions::Regions;
use crate::routines::at;
use crate::table::Entry;
use crate::units::{self, LONGEST_INSTRUCTION, LONGEST_UNIT, Unit, Units};
use counts::LONGEST_BLOCK;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};

/// A trace ends after so many blocks, or so many bytes of output.
pub const MOST_BLOCKS: usize = 48;
const ENOUGH_BYTES: usize = 4096;
/// What one trace can add to the hot or the cold code, and to the lists of exits and marks.
pub const MOST_BYTES: usize = 2 * ENOUGH_BYTES;
pub const MOST_EXITS: usize = 2 * MOST_BLOCKS + 24;
/// A call through a stub has a counter of its own. So has a repeated instruction, which takes more than
/// 64 bytes.
pub const MOST_COUNTERS: usize = MOST_EXITS + MOST_BLOCKS + MOST_BYTES / 64;
/// How far into its entry a called block is, after the code that stores the return address.
pub const CALL_ENTRY_BYTES: u64 = 11;
const LOOP_ALIGNMENT: u64 = 8;
pub const MOST_MARKS: usize = 2 * LONGEST_UNIT;

/// Functions that get special treatment, by address.
pub struct Landmarks {
    pub pause: u64,
    pub lookups: [u64; 2],
    pub helpers: Vec<u64>,
    /// Reads a pointer that uncounted code calls through.
    pub read_import: fn(u64) -> u64,
}

pub struct Trace<'a> {
    cache: &'a mut Cache,
    units: &'a mut Units,
    edges: &'a mut Edges,
    regions: &'a mut Regions,
    landmarks: &'a Landmarks,
    /// Branches whose targets may yet turn up in this trace.
    pending: &'a mut List<Exit>,
    id: u32,
    unit: Unit,
    /// A bit for each byte of the unit that a pending branch leads to.
    targets: [u64; LONGEST_UNIT / 64],
    /// The addresses of this block and of the instruction that is being translated.
    block_start: u64,
    address: u64,
    /// The instructions of this block so far, and the [debt](counts) without them.
    count: u8,
    debt: i16,
    /// Where blocks are counted apart: this block's counter, and the byte that will add to it.
    own_site: Option<(usize, u32)>,
    /// The first edge of this trace.
    first_edge: usize,
    /// The place in the cache less the address, as the last mark has it.
    shift: Option<u64>,
}

/// What follows an instruction.
#[derive(PartialEq)]
enum Then {
    SameBlock,
    NewBlock,
    /// A new block at that address, which a jump leads to.
    BlockAt(u64),
    Nothing,
}

impl<'a> Trace<'a> {
    pub fn new(
        cache: &'a mut Cache,
        units: &'a mut Units,
        edges: &'a mut Edges,
        regions: &'a mut Regions,
        landmarks: &'a Landmarks,
        pending: &'a mut List<Exit>,
        id: u32,
    ) -> Self {
        let (unit, targets) = (units.units[id as usize], [0; _]);
        let (block_start, address, first_edge) = (unit.start, unit.start, edges.all.len());
        let (count, debt, own_site, shift) = (0, 0, None, None);
        Self {
            cache,
            units,
            edges,
            regions,
            landmarks,
            pending,
            id,
            unit,
            targets,
            block_start,
            address,
            count,
            debt,
            own_site,
            first_edge,
            shift,
        }
    }

    /// Translates what is missing for the thread to come to `address` in that way and with that debt.
    /// Returns the entry for it.
    pub fn enter(mut self, kind: Kind, address: u64, debt: u8) -> u32 {
        let start = self.cache.out.here();
        self.debt = debt.into();
        let mut entry = match kind {
            Kind::Call => self.call_entry(),
            Kind::Jump => self.checked_entry(address),
            Kind::Return => self.landing(),
            _ => start,
        };
        match self.units.block(self.id, address) {
            // A stale block's first instruction is a jump to its latest translation.
            Some(block) if kind == Kind::Stale => {
                self.cache.link(block.code + 1, start);
                self.volatile(address);
            }
            Some(block) if block.debt == debt && self.cache.out.here() == start => {
                entry = block.code
            }
            Some(_) => self.go_on_at(address),
            None => self.blocks(address),
        }
        if !matches!(kind, Kind::Inner | Kind::Stale) && debt == 0 {
            self.cache.entries.insert(Entry {
                key: kind.key(address),
                value: entry,
                unit: self.id,
            });
        }
        self.finish();
        entry
    }

    fn finish(&mut self) {
        for index in 0..self.pending.len() {
            let exit = self.pending[index];
            let known = match Kind::of(exit.key) {
                Some((Kind::Inner, address)) => {
                    let block = self.units.block(self.id, address);
                    block.filter(|block| block.debt == exit.debt).map(|block| block.code)
                }
                Some((Kind::Jump, _)) if exit.debt == 0 => {
                    self.cache.entries.get(exit.key).map(|entry| entry.value)
                }
                _ => None,
            };
            let target = known.unwrap_or_else(|| self.cache.exit(exit));
            self.cache.out.link(exit.site, target);
        }
        self.pending.truncate(0);
        for index in self.first_edge..self.edges.all.len() {
            let edge = self.edges.all[index];
            if edge.form == Form::Fixed
                && edge.landing != 0
                && let Some(known) = self.cache.entries.get(Kind::Call.key(edge.target))
            {
                self.cache.out.link(self.cache.place(edge.landing) - 4, known.value);
                let code = self.cache.address(known.value);
                self.edges.link(index as u32, self.units, known.unit, code);
            }
        }
        self.cache.commit();
    }

    /// Where a call comes to. It puts the program's own return address on the stack.
    fn call_entry(&mut self) -> u32 {
        let entry = self.cache.out.here();
        self.cache.out.put(&[0x48, 0x89, 0x0c, 0x24]); // mov [rsp], rcx
        self.cache.out.unspill(RCX);
        entry
    }

    /// An entry from another unit of the function, which touches this one if that is due.
    fn checked_entry(&mut self, address: u64) -> u32 {
        let counter = self.units.hot.address(self.id as usize);
        let Cache { out, aside, .. } = self.cache;
        // `jrcxz` tests without the flags, but does not reach far.
        let near = out.here();
        out.branch(&[JUMP], aside.here());
        let entry = out.here();
        out.spill(RCX);
        out.load(RCX, counter);
        out.put(&[JRCXZ, near.wrapping_sub(out.here() + 2) as u8]);
        let touched = out.here();
        out.unspill(RCX);

        aside.address_of(RCX, counter);
        aside.call_below_red_zone(at::TOUCH);
        aside.unless_rcx_is_zero(|aside| _ = aside.branch(&[JUMP], touched));
        aside.unspill(RCX);
        self.cache.exit(self.exit(Kind::Inner, address, 0));
        entry
    }

    /// Where a return comes to. It puts back the return address that the routine overwrote.
    fn landing(&mut self) -> u32 {
        let value = self.cache.out.here();
        self.cache.out.put(&[0x48, 0x89, 0x4c, 0x24, 0xf8]); // mov [rsp - 8], rcx
        self.cache.out.unspill(RCX);
        value
    }

    /// Translates from `address`, which has no block yet.
    fn blocks(&mut self, mut address: u64) {
        if address == self.landmarks.pause {
            self.add_block(address, 0);
            return self.cache.out.put(&[0xb8, 1, 0, 0, 0, 0xc3]); // mov eax, 1; ret
        }
        if self.unit.is_volatile {
            self.add_block(address, 0);
            let next = self.cache.out.here() + JUMP_BYTES;
            self.cache.out.branch(&[JUMP], next);
            return self.volatile(address);
        }
        let (start, code) = (self.unit.start, self.units.code(self.id, self.unit.start));
        let mut decoder = Decoder::with_ip(64, code, start, DecoderOptions::NONE);
        for _ in 0..MOST_BLOCKS {
            let _ = decoder.set_position((address - start) as usize);
            decoder.set_ip(address);
            self.add_block(address, self.debt_for(address));
            if self.landmarks.lookups.contains(&address) {
                self.count_block();
                self.leave(Kind::Lookup, address);
            }
            let mut then = Then::SameBlock;
            while then == Then::SameBlock {
                then = self.instruction(&mut decoder, &code[(address - start) as usize..]);
                address = decoder.ip();
                if then == Then::SameBlock && self.should_split(address) {
                    self.end_block();
                    then = Then::NewBlock;
                }
            }
            match then {
                Then::Nothing => return,
                Then::BlockAt(target) => address = target,
                _ => {}
            }
            let is_full = self.cache.out.bytes.len() > ENOUGH_BYTES;
            if is_full || !self.holds(address) || self.units.block(self.id, address).is_some() {
                break;
            }
        }
        self.go_on_at(address);
    }

    #[inline]
    fn add_block(&mut self, address: u64, debt: u8) {
        self.pay_down_to(debt, address);
        self.units.add_block(self.id, address, self.cache.out.here(), debt);
    }

    /// Ends the trace with a jump.
    fn go_on_at(&mut self, address: u64) {
        let known = self.holds(address).then(|| self.units.block(self.id, address)).flatten();
        if let Some(block) = known {
            self.pay_down_to(block.debt, address);
        }
        self.branch(&[JUMP], address);
    }

    #[inline]
    fn holds(&self, address: u64) -> bool {
        (self.unit.start..self.unit.end).contains(&address)
    }

    /// The address must be in the unit.
    #[inline]
    fn is_target(&self, address: u64) -> bool {
        let offset = (address - self.unit.start) as usize;
        self.targets[offset / 64] >> (offset % 64) & 1 != 0
    }

    #[inline]
    fn expect_branch_to(&mut self, address: u64) {
        let offset = (address - self.unit.start) as usize;
        self.targets[offset / 64] |= 1 << (offset % 64);
    }

    #[inline]
    fn should_split(&self, address: u64) -> bool {
        address >= self.unit.end
            || self.is_target(address)
            || self.count == LONGEST_BLOCK
            || self.cache.out.bytes.len() > ENOUGH_BYTES
    }

    /// One instruction, after a comparison of its bytes with what they are now.
    fn volatile(&mut self, address: u64) {
        let mut buffer = [0; LONGEST_INSTRUCTION];
        let code = units::fetch(address, &mut buffer);
        let decoder = || Decoder::with_ip(64, code, address, DecoderOptions::NONE);
        let length = decoder().decode().len().min(code.len());
        let stale = self.cache.aside.here();
        self.cache.aside.unspill(RCX);
        self.cache.exit(self.exit(Kind::Stale, address, 0));
        self.cache.out.spill(RCX);
        let mut compared = 0;
        while compared < length {
            let (width, load): (_, &[u8]) = match length - compared {
                1 => (1, &[0x0f, 0xb6, 0x09]),     // movzx ecx, byte [rcx]
                2 | 3 => (2, &[0x0f, 0xb7, 0x09]), // movzx ecx, word [rcx]
                _ => (4, &[0x8b, 0x09]),           // mov ecx, [rcx]
            };
            let mut expected = [0; 4];
            expected[..width].copy_from_slice(&code[compared..][..width]);
            self.cache.out.constant(RCX, address + compared as u64);
            self.mark(self.cache.out.here(), address, Borrowed::Register(RCX));
            let out = &mut self.cache.out;
            out.put(load);
            out.put(&[0x8d, 0x89]); // lea ecx, [rcx - expected]
            out.put(&u32::from_le_bytes(expected).wrapping_neg().to_le_bytes());
            out.unless_rcx_is_zero(|out| _ = out.branch(&[JUMP], stale));
            compared += width;
        }
        self.cache.out.unspill(RCX);
        let next = match self.instruction(&mut decoder(), code) {
            Then::Nothing => return,
            Then::BlockAt(target) => target,
            _ => address + length as u64,
        };
        self.count_block();
        self.branch(&[JUMP], next);
    }

    /// Translates the decoder's next instruction, whose bytes start `code`.
    #[inline]
    fn instruction(&mut self, decoder: &mut Decoder, code: &[u8]) -> Then {
        let mut decoded = Decoded { instruction: Default::default(), bytes: code };
        decoder.decode_out(&mut decoded.instruction);
        decoded.bytes = &code[..decoded.instruction.len().min(code.len())];
        self.address = decoded.instruction.ip();
        if self.count == 0 {
            self.block_start = self.address;
        }
        self.count += u8::from(!(self.regions.detours.is_added)(self.address, decoded.bytes));
        self.look_for_sequence(&decoded.instruction);
        if !self.cache.sequences.known.is_empty()
            && let Some(then) = self.sequence_after(&decoded)
        {
            return then;
        }
        let then = match decoded.instruction.flow_control() {
            FlowControl::Next => self.plain(decoder, &decoded).map(|()| Then::SameBlock),
            _ => self.transfer(&decoded),
        };
        then.unwrap_or_else(|| {
            self.count = self.count.saturating_sub(1);
            self.count_block();
            self.leave(Kind::Unknown, decoded.instruction.ip());
            Then::Nothing
        })
    }

    #[inline]
    fn plain(&mut self, decoder: &Decoder, decoded: &Decoded) -> Option<()> {
        let instruction = &decoded.instruction;
        if matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64) {
            // Compilers pad up to the start of a loop.
            let next = instruction.next_ip();
            if next.is_multiple_of(LOOP_ALIGNMENT) && self.holds(next) {
                self.expect_branch_to(next);
            }
            return Some(());
        }
        if counts::sets_flags(instruction) && self.unit.is_counted {
            self.count_before(instruction);
        }
        if instruction.is_ip_rel_memory_operand() {
            let offsets = decoder.get_constant_offsets(instruction);
            let (start, spilled) = operands::relocate(&mut self.cache.out, decoded, offsets)?;
            self.mark(
                start,
                instruction.ip(),
                spilled.map_or(Borrowed::Nothing, Borrowed::Register),
            );
        } else if (instruction.has_rep_prefix() || instruction.has_repne_prefix())
            && instruction.is_string_instruction()
            && self.unit.is_counted
        {
            self.repeated(decoded);
        } else {
            self.copy(decoded);
        }
        Some(())
    }

    #[inline]
    fn copy(&mut self, decoded: &Decoded) {
        self.mark(self.cache.out.here(), decoded.instruction.ip(), Borrowed::Nothing);
        self.cache.out.put(decoded.bytes);
    }

    #[inline]
    fn branch(&mut self, opcode: &[u8], target: u64) {
        if !self.holds(target) {
            return match (self.unit.function.0..self.unit.function.1).contains(&target) {
                true => self.branch_as(Kind::Jump, opcode, target),
                false => self.branch_out(opcode, target),
            };
        }
        self.expect_branch_to(target);
        self.branch_as(Kind::Inner, opcode, target);
    }

    fn leave(&mut self, kind: Kind, address: u64) {
        self.branch_as(kind, &[JUMP], address);
    }

    #[inline]
    fn branch_as(&mut self, kind: Kind, opcode: &[u8], target: u64) {
        let site = self.cache.out.branch(opcode, 0);
        self.pending.push(self.exit(kind, target, site));
    }

    #[inline]
    fn exit(&self, kind: Kind, target: u64, site: u32) -> Exit {
        Exit { key: kind.key(target), site, unit: self.id, debt: self.debt as u8 }
    }

    /// Notes that the instruction at `code` stands for that at `address`, unless that follows from
    /// the last mark.
    #[inline]
    fn mark(&mut self, code: u32, address: u64, borrowed: Borrowed) {
        let shift = (borrowed == Borrowed::Nothing).then(|| u64::from(code).wrapping_sub(address));
        if shift.is_none() || shift != self.shift {
            let offset = (address - self.unit.start) as u32;
            self.cache.marks.push(Mark::new(code, borrowed, self.id, offset));
        }
        self.shift = shift;
    }
}
