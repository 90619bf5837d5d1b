//! Translates a run of code: on through calls and past branches, up to a jump or a return.

mod restartable;
mod transfers;

use crate::assembler::{self, JRCXZ, JUMP, JUMP_BYTES, RAX, RCX};
use crate::cache::{Borrowed, Cache, Exit, Kind, Mark};
use crate::edges::{Edges, Target};
use crate::memory::List;
use crate::operands::{self, Decoded};
use crate::regions::Regions;
use crate::routines::at;
use crate::table::Entry;
use crate::units::{self, LONGEST_INSTRUCTION, LONGEST_UNIT, Unit, Units};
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
pub const CALL_ENTRY_BYTES: u32 = 11;
pub const MOST_MARKS: usize = 2 * LONGEST_UNIT;
/// A block's count must fit a signed byte.
const LONGEST_BLOCK: u8 = 127;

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
    /// The instructions of this block so far, and the byte that will add them to the elapsed ones.
    count: u8,
    count_site: Option<u32>,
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
        let (count, count_site, own_site, shift) = (0, None, None, None);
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
            count_site,
            own_site,
            first_edge,
            shift,
        }
    }

    /// Translates what is missing for the thread to come to `address` in that way. Returns the entry
    /// for that kind, and the block that it leads to.
    pub fn enter(mut self, kind: Kind, address: u64) -> (u32, u32) {
        let known = self.units.block(self.id, address);
        let entry = match kind {
            Kind::Call => Some(self.call_entry()),
            Kind::Jump => Some(self.checked_entry(address)),
            Kind::Return => Some(self.landing()),
            _ => None,
        };
        let block = match known {
            // A stale block's first instruction is a jump to its latest translation.
            Some(block) if kind == Kind::Stale => {
                self.cache.link(block + 1, self.cache.out.here());
                self.volatile(address);
                block
            }
            Some(block) => {
                if entry.is_some() {
                    self.cache.out.branch(&[JUMP], block);
                }
                block
            }
            None => self.blocks(address),
        };
        if !matches!(kind, Kind::Inner | Kind::Stale) {
            let (key, value) = (kind.key(address), entry.unwrap_or(block));
            self.cache.entries.insert(Entry { key, value, unit: self.id });
        }
        self.finish();
        (entry.unwrap_or(block), block)
    }

    fn finish(&mut self) {
        for index in 0..self.pending.len() {
            let exit = self.pending[index];
            let known = match Kind::of(exit.key) {
                Some((Kind::Inner, address)) => self.units.block(self.id, address),
                Some((Kind::Jump, _)) => self.cache.entries.get(exit.key).map(|entry| entry.value),
                _ => None,
            };
            let target = known.unwrap_or_else(|| self.cache.exit(exit));
            self.cache.out.link(exit.site, target);
        }
        self.pending.truncate(0);
        for index in self.first_edge..self.edges.all.len() {
            let (Target::Fixed(target), landing @ 1..) =
                (self.edges.origins[index].1, self.edges.all[index].landing)
            else {
                continue;
            };
            if let Some(known) = self.cache.entries.get(Kind::Call.key(target)) {
                self.cache.out.link(landing - 4, known.value);
                self.edges.link(index as u32, self.units, known.unit, target, known.value);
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

        aside.relative(&[0x48, 0x8d, 0x0d], counter, &[]); // lea rcx
        aside.call_below_red_zone(at::TOUCH);
        aside.unless_rcx_is_zero(|aside| _ = aside.branch(&[JUMP], touched));
        aside.unspill(RCX);
        self.cache.exit(Exit { key: Kind::Inner.key(address), site: 0, unit: self.id });
        entry
    }

    /// Where a return comes to. It puts back the return address that the routine overwrote.
    fn landing(&mut self) -> u32 {
        let value = self.cache.out.here();
        self.cache.out.put(&[0x48, 0x89, 0x4c, 0x24, 0xf8]); // mov [rsp - 8], rcx
        self.cache.out.unspill(RCX);
        value
    }

    /// Translates from `address`, which has no block yet, and returns where that one is.
    fn blocks(&mut self, mut address: u64) -> u32 {
        let first = self.cache.out.here();
        if address == self.landmarks.pause {
            self.units.add_block(self.id, address, first);
            self.cache.out.put(&[0xb8, 1, 0, 0, 0, 0xc3]); // mov eax, 1; ret
            return first;
        }
        if self.unit.is_volatile {
            self.units.add_block(self.id, address, first);
            self.cache.out.branch(&[JUMP], first + JUMP_BYTES);
            self.volatile(address);
            return first;
        }
        let (start, code) = (address, self.units.code(self.id, address));
        let mut decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
        for _ in 0..MOST_BLOCKS {
            self.units.add_block(self.id, address, self.cache.out.here());
            if self.landmarks.lookups.contains(&address) {
                self.leave(Kind::Lookup, address);
            }
            let mut then = Then::SameBlock;
            while then == Then::SameBlock {
                then = self.instruction(&mut decoder, &code[(address - start) as usize..]);
                address = decoder.ip();
                if then == Then::SameBlock && self.should_split(address) {
                    self.count_block();
                    then = Then::NewBlock;
                }
            }
            if then == Then::Nothing {
                return first;
            }
            let is_full = self.cache.out.bytes.len() > ENOUGH_BYTES;
            if is_full || address >= self.unit.end || self.units.block(self.id, address).is_some() {
                break;
            }
        }
        self.branch(&[JUMP], address);
        first
    }

    #[inline]
    fn should_split(&self, address: u64) -> bool {
        let offset = (address - self.unit.start) as usize;
        address >= self.unit.end
            || self.targets[offset / 64] >> (offset % 64) & 1 != 0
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
        self.cache.exit(Exit { key: Kind::Stale.key(address), site: 0, unit: self.id });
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
        if self.instruction(&mut decoder(), code) != Then::Nothing {
            self.count_block();
            self.branch(&[JUMP], address + length as u64);
        }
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
        use Mnemonic::*;
        let (instruction, elapsed) =
            (&decoded.instruction, self.cache.out.slot(assembler::ELAPSED));
        match instruction.mnemonic() {
            Nop | Endbr64 => return Some(()),
            // These set every flag and read none, so a plain `add` may go before them.
            Add | Sub | Cmp | And | Or | Xor | Test | Neg
                if self.count_site.is_none() && self.unit.is_counted =>
            {
                let mut add_to = |counter| {
                    self.cache.out.relative(&[0x48, 0x83, 0x05], counter, &[0]);
                    self.cache.out.here() - 1
                };
                self.count_site = Some(add_to(elapsed));
                if self.unit.counts_blocks {
                    let own = self.units.add_counter(self.id);
                    self.own_site = Some((own, add_to(self.units.counters.address(own))));
                }
            }
            _ => {}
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

    /// Counts the repetitions after the first, by how far `rcx` has gone down.
    fn repeated(&mut self, decoded: &Decoded) {
        let own = self.unit.counts_blocks.then(|| {
            let own = self.units.add_counter(self.id);
            self.units.describe_counter(own, self.address - self.unit.function.0, 1);
            self.units.counters.address(own)
        });
        let out = &mut self.cache.out;
        let (repeats, rax) = (out.slot(assembler::REPEATS), out.slot(assembler::SAVED_RAX));
        out.store(RCX, repeats);
        self.copy(decoded);
        let out = &mut self.cache.out;
        out.store(RAX, rax);
        out.put(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
        out.spill(RCX);
        out.relative(&[0x48, 0x2b, 0x0d], repeats, &[]); // sub rcx, [repeats]
        out.put(&[0x48, 0xf7, 0xd9]); // neg rcx
        if decoded.bytes.contains(&0x67) {
            out.put(&[0x89, 0xc9]); // mov ecx, ecx
        }
        out.put(&[0x48, 0x83, 0xe9, 1, 0x48, 0x83, 0xd1, 0]); // sub rcx, 1; adc rcx, 0
        for counter in own.into_iter().chain([out.slot(assembler::ELAPSED)]) {
            out.relative(&[0x48, 0x01, 0x0d], counter, &[]); // add [counter], rcx
        }
        out.unspill(RCX);
        out.put(&[0x04, 0x7f, 0x9e]); // add al, 0x7f; sahf
        out.load(RAX, rax);
    }

    /// Ends a block, and returns how many of its instructions the caller has yet to count as elapsed.
    #[inline]
    fn end_block(&mut self) -> u8 {
        let count = std::mem::take(&mut self.count);
        let offset = self.block_start - self.unit.function.0;
        if let Some((own, site)) = self.own_site.take() {
            self.units.describe_counter(own, offset, count);
            self.cache.out.set(site, &[count]);
        } else if self.unit.counts_blocks && count > 0 {
            let own = self.units.add_counter(self.id);
            self.units.describe_counter(own, offset, count);
            self.cache.out.add_quietly(self.units.counters.address(own), count);
        }
        if let Some(site) = self.count_site.take() {
            self.cache.out.set(site, &[count]);
            return 0;
        }
        if self.unit.is_counted { count } else { 0 }
    }

    /// Ends a block that no routine will count.
    #[inline]
    fn count_block(&mut self) {
        if let count @ 1.. = self.end_block() {
            let out = &mut self.cache.out;
            out.add_quietly(out.slot(assembler::ELAPSED), count);
        }
    }

    #[inline]
    fn branch(&mut self, opcode: &[u8], target: u64) {
        if !(self.unit.start..self.unit.end).contains(&target) {
            return match (self.unit.function.0..self.unit.function.1).contains(&target) {
                true => self.branch_as(Kind::Jump, opcode, target),
                false => self.branch_out(opcode, target),
            };
        }
        let offset = (target - self.unit.start) as usize;
        self.targets[offset / 64] |= 1 << (offset % 64);
        self.branch_as(Kind::Inner, opcode, target);
    }

    fn leave(&mut self, kind: Kind, address: u64) {
        self.branch_as(kind, &[JUMP], address);
    }

    #[inline]
    fn branch_as(&mut self, kind: Kind, opcode: &[u8], target: u64) {
        let site = self.cache.out.branch(opcode, 0);
        self.pending.push(Exit { key: kind.key(target), site, unit: self.id });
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
