//! What a file's unwind tables say of its functions. Stripping leaves those tables.

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry};
use gimli::{LittleEndian, UnwindContext, UnwindSection, X86_64};
use iced_x86::{Instruction, Mnemonic, Register};
use std::ops::Range;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

pub struct Frames<'a> {
    index: EhFrameHdr<Bytes<'a>>,
    entries: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
}

impl<'a> Frames<'a> {
    /// Takes the address and contents of `.eh_frame_hdr` and of `.eh_frame`.
    pub fn new(index: (u64, &'a [u8]), entries: (u64, &'a [u8])) -> Self {
        Self {
            index: EhFrameHdr::new(index.1, LittleEndian),
            entries: EhFrame::new(entries.1, LittleEndian),
            bases: BaseAddresses::default().set_eh_frame_hdr(index.0).set_eh_frame(entries.0),
        }
    }

    fn entry(&self, address: u64) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        let index = self.index.parse(&self.bases, 8).ok()?;
        let table = index.table()?;
        table.fde_for_address(&self.entries, &self.bases, address, EhFrame::cie_from_offset).ok()
    }

    /// The function, or the cold part of one, that holds `address`.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).map(|entry| entry.initial_address()..entry.end_address())
    }

    /// The register and the distance from it at which the caller's frame starts.
    fn callers_frame(&self, address: u64) -> Option<(Register, i64)> {
        let (entry, mut context) = (self.entry(address)?, UnwindContext::new());
        let row = entry.unwind_info_for_address(&self.entries, &self.bases, &mut context, address);
        match *row.ok()?.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => {
                Some((Register::RSP, offset))
            }
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
                Some((Register::RBP, offset))
            }
            _ => None,
        }
    }

    /// Whether code is called here. The cold part of a function starts within that function's frame.
    pub fn is_entry(&self, address: u64) -> bool {
        self.callers_frame(address) == Some((Register::RSP, 8))
    }

    /// Whether the instruction may use an argument that was passed on the stack.
    pub fn reaches_callers_frame(&self, instruction: &Instruction) -> bool {
        let (base, distance) = (instruction.memory_base(), instruction.memory_displacement64());
        [Register::RSP, Register::RBP].contains(&base)
            && instruction.mnemonic() != Mnemonic::Nop
            && distance as i64 > 0
            && self
                .callers_frame(instruction.ip())
                .is_none_or(|(register, start)| register == base && distance as i64 >= start)
    }
}
