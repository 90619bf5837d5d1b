//! Rewrites the operands that depend on where an instruction is.

use crate::assembler::{Assembler, RCX};
use iced_x86::{Code, ConstantOffsets, Decoder, DecoderOptions, Instruction, OpKind, Register};

/// An instruction with its bytes.
pub struct Decoded<'a> {
    pub instruction: Instruction,
    pub bytes: &'a [u8],
}

/// Where the rewritten instruction starts, and the register that is spilled while it runs.
pub type Placed = (u32, Option<u8>);

/// `rsi`, `rdi` and `rbp`, which no instruction with a memory operand uses without naming them.
const SPARE_REGISTERS: [u8; 3] = [6, 7, 5];

/// Copies an instruction with an operand relative to `rip`. `None` if it has no other form.
pub fn relocate(out: &mut Assembler, from: &Decoded, offsets: ConstantOffsets) -> Option<Placed> {
    let Decoded { instruction, bytes } = from;
    let (address, at) = (instruction.ip_rel_memory_address(), offsets.displacement_offset());
    let start = out.here();
    let is_whole = instruction.memory_base() == Register::RIP;
    if let Some(distance) = out.distance(address, bytes.len()).filter(|_| is_whole) {
        out.put(bytes);
        out.set(start + at as u32, &distance.to_le_bytes());
        return Some((start, None));
    }
    if let Some(register) = number(instruction.op0_register())
        && instruction.code() == Code::Lea_r64_m
    {
        out.constant(register, address);
        return Some((start, None));
    }
    let mut buffer = [0; 16];
    let rewritten = &mut buffer[..bytes.len()];
    rewritten.copy_from_slice(bytes);
    rewritten[at..at + 4].fill(0);
    let register = SPARE_REGISTERS.into_iter().find_map(|spare| {
        // The operand becomes `[register + 0]`. A prefix may extend the register's number, so the
        // decoder is asked which it is.
        rewritten[at - 1] = 0x80 | bytes[at - 1] & 0x38 | spare;
        let base = Decoder::new(64, rewritten, DecoderOptions::NONE).decode().memory_base();
        let base = base.full_register();
        let mut named = (0..instruction.op_count()).map(|index| instruction.op_register(index));
        number(base).filter(|_| named.all(|register| register.full_register() != base))
    })?;
    out.spill(register);
    out.constant(register, address);
    let start = out.here();
    out.put(rewritten);
    out.unspill(register);
    Some((start, Some(register)))
}

pub fn number(register: Register) -> Option<u8> {
    (Register::RAX..=Register::R15).contains(&register).then(|| register.number() as u8)
}

/// Spills `rcx` and loads it with the target of an indirect call or jump. Returns where the load is.
pub fn load_target(out: &mut Assembler, from: &Decoded) -> Option<u32> {
    let Decoded { instruction, bytes } = from;
    let opcode = bytes.iter().position(|&byte| byte == 0xff)?;
    let (prefixes, operand) = (&bytes[..opcode], &bytes[opcode + 1..]);
    let is_rex = |byte: &&u8| (0x40..0x50).contains(*byte);
    let is_legacy =
        |byte| [0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3].contains(byte);
    if !prefixes.iter().all(|byte| is_rex(&byte) || is_legacy(byte)) {
        return None;
    }
    out.spill(RCX);
    let address =
        instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
    if let Some(address) = address {
        out.constant(RCX, address);
    }
    let start = out.here();
    if instruction.op0_kind() == OpKind::Memory {
        match instruction.segment_prefix() {
            Register::FS => out.put(&[0x64]),
            Register::GS => out.put(&[0x65]),
            _ => {}
        }
        if prefixes.contains(&0x67) {
            out.put(&[0x67]);
        }
    }
    if address.is_some() {
        out.put(&[0x48, 0x8b, 0x09]); // mov rcx, [rcx]
    } else {
        let extensions = prefixes.last().filter(is_rex).map_or(0, |rex| rex & 3);
        out.put(&[0x48 | extensions, 0x8b, operand[0] & 0xc7 | RCX << 3]);
        out.put(&operand[1..]);
    }
    Some(start)
}

#[cfg(test)]
#[allow(unsafe_code)]
mod tests {
    use super::*;
    use crate::memory::Space;
    use std::collections::HashSet;

    /// Random bytes behind each kind of prefix reach thousands of instruction forms, including
    /// those that this processor cannot run.
    #[test]
    fn any_instruction_keeps_its_meaning_near_and_far() {
        let mut space = Space::reserve(4096, 1).unwrap();
        // SAFETY: the list is dropped first.
        let bytes = unsafe { space.list(64) }.unwrap();
        let (mut out, mut seen) = (Assembler { bytes, base: 0, origin: 0 }, HashSet::new());
        let mut random = oorandom::Rand64::new(1);
        let prefixes: [(&[u8], usize); 10] = [
            (&[], 1),
            (&[0x0f], 1),
            (&[0x49], 1),
            (&[0x67, 0x66, 0x0f], 1),
            (&[0x66, 0x0f, 0x38], 1),
            (&[0xf3, 0x0f], 1),
            (&[0xc4], 3),
            (&[0x8f], 3),
            (&[0x62], 4),
            (&[0xd5], 2),
        ];
        for round in 0..1_000_000 {
            let (prefix, opcode) = prefixes[round % prefixes.len()];
            let mut code = prefix.to_vec();
            code.extend(
                [random.rand_u64(), random.rand_u64()].map(u64::to_le_bytes).as_flattened(),
            );
            code[prefix.len() + opcode] = code[prefix.len() + opcode] & 0x38 | 5;
            let mut decoder = Decoder::with_ip(64, &code, 1 << 40, 0);
            let instruction = decoder.decode();
            if instruction.is_invalid() || !instruction.is_ip_rel_memory_operand() {
                continue;
            }
            seen.insert(instruction.code());
            let address = instruction.ip_rel_memory_address();
            let decoded = Decoded { instruction, bytes: &code[..instruction.len()] };
            for base in [address + 1000, 1 << 45] {
                out.base = base;
                out.bytes.truncate(0);
                let offsets = decoder.get_constant_offsets(&instruction);
                let (start, spilled) = relocate(&mut out, &decoded, offsets).expect("a form");
                let all: Vec<_> = Decoder::with_ip(64, &out.bytes, base, 0).into_iter().collect();
                let mut moved = *all.iter().find(|i| i.ip() == base + u64::from(start)).unwrap();
                if moved.code() == Code::Mov_r64_imm64 {
                    assert_eq!(moved.op0_register(), instruction.op0_register());
                    assert_eq!(moved.immediate64(), address);
                    continue;
                }
                if let Some(spilled) = spilled {
                    let holder = moved.memory_base().full_register();
                    assert_eq!((number(holder), all[1].op0_register()), (Some(spilled), holder));
                    assert_eq!((all[1].immediate64(), moved.memory_displacement64()), (address, 0));
                    moved.set_memory_base(instruction.memory_base());
                    moved.set_memory_displacement64(instruction.memory_displacement64());
                    moved.set_memory_displ_size(instruction.memory_displ_size());
                }
                assert!(moved == instruction, "{code:02x?} became {:02x?}", &*out.bytes);
            }
        }
        assert!(seen.len() > 1500, "only {} forms", seen.len());
    }
}
