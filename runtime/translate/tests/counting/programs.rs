//! Random programs that always end and never fault.
//!
//! They use every register, keep the flags live across calls, returns and jumps, and keep data in
//! the red zone. No instruction leaves a flag undefined.

use oorandom::Rand32;

/// The data lies after the code, on a page of its own.
pub const DATA: usize = 0x10000;
pub const DATA_BYTES: usize = 1024;

const RSP: u8 = 4;
const ALL_BUT_RSP: [u8; 15] = [0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

pub struct Program {
    pub bytes: Vec<u8>,
    random: Rand32,
    /// Where each starts.
    pub functions: Vec<usize>,
}

impl Program {
    /// Generates a random program whose entry is its first byte.
    pub fn new(seed: u64) -> Self {
        let bytes = vec![0xe9, 0, 0, 0, 0];
        let mut program = Self { bytes, random: Rand32::new(seed), functions: vec![] };
        for _ in 0..5 {
            let start = program.bytes.len();
            program.statements(2);
            program.put(&[0xc3]);
            program.functions.push(start);
        }
        program.point(1, program.functions[4]);
        assert!(program.bytes.len() < DATA);
        program.bytes.resize(DATA, 0xcc);
        (0..DATA_BYTES).for_each(|_| program.put_random(1));
        program
    }

    fn below(&mut self, limit: usize) -> usize {
        self.random.rand_range(0..limit as u32) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    fn put_random(&mut self, count: usize) {
        let bytes = self.random.rand_u32().to_le_bytes();
        self.put(&bytes[..count]);
    }

    /// Emits an instruction with a 32-bit distance to `target`, and returns where that distance is.
    fn relative(&mut self, opcode: &[u8], target: usize) -> usize {
        self.put(opcode);
        self.put(&[0; 4]);
        self.point(self.bytes.len() - 4, target);
        self.bytes.len() - 4
    }

    fn point(&mut self, site: usize, target: usize) {
        self.bytes[site..][..4]
            .copy_from_slice(&(target.wrapping_sub(site + 4) as u32).to_le_bytes());
    }

    fn on_registers(&mut self, opcode: &[u8], first: u8, second: u8) {
        self.put(&[0x48 | first >> 3 << 2 | second >> 3]);
        self.put(opcode);
        self.put(&[0xc0 | (first & 7) << 3 | second & 7]);
    }

    fn on_address(&mut self, opcode: u8, register: u8, target: usize) -> usize {
        self.relative(&[0x48 | register >> 3 << 2, opcode, (register & 7) << 3 | 5], target)
    }

    fn on_stack(&mut self, opcode: u8, register: u8, offset: i8) {
        let modrm = 0x40 | (register & 7) << 3 | RSP;
        self.put(&[0x48 | register >> 3 << 2, opcode, modrm, 0x24, offset as u8]);
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..2 + self.below(8) {
            match self.below(if depth == 0 { 1 } else { 12 }) {
                0..4 => self.computation(),
                4 | 5 => self.condition(depth - 1),
                6 => self.repetition(depth - 1),
                7 | 8 => self.call(),
                9 if self.below(2) == 0 => self.alternatives(depth - 1),
                9 => self.jump(),
                10 => self.string(),
                _ => (0..self.below(150)).for_each(|_| self.computation()),
            }
        }
    }

    fn computation(&mut self) {
        let (first, second) = (self.pick(&ALL_BUT_RSP), self.pick(&ALL_BUT_RSP));
        let (data, condition) = (DATA + self.below(DATA_BYTES - 16), self.below(16) as u8);
        // add, adc, sbb, sub, cmp and mov in both directions, and xchg.
        let opcode = self.pick(&[0x01, 0x03, 0x11, 0x13, 0x19, 0x29, 0x2b, 0x39, 0x89, 0x8b, 0x87]);
        match self.below(10) {
            0..3 => self.on_registers(&[opcode], first, second),
            3 | 4 => _ = self.on_address(opcode, first, data),
            5 => self.on_registers(&[0x0f, 0x40 | condition], first, second),
            6 => self.on_registers(&[0xff], condition & 1, second), // inc or dec
            7 => {
                // An immediate follows the distance.
                self.relative(&[0x48, 0x83, 0x15], data); // adc
                self.put_random(1);
            }
            8 => {
                let opcode = self.pick(&[0x10, 0x11]); // movupd
                self.relative(&[0x66, 0x0f, opcode, (first & 3) << 3 | 5], data);
                self.put(&[0x66, 0x0f, 0xd4, 0xc0 | (first & 3) << 3 | second & 3]); // paddq
            }
            _ => _ = self.on_address(0x8d, first, data),
        }
    }

    fn condition(&mut self, depth: u32) {
        let site = if self.below(4) == 0 {
            let opcode = self.pick(&[0xe0, 0xe1, 0xe2, 0xe3]); // loopne, loope, loop, jrcxz
            self.relative(&[opcode, 5, 0xe9], 0)
        } else {
            let condition = self.below(16) as u8;
            self.relative(&[0x0f, 0x80 | condition], 0)
        };
        self.statements(depth);
        self.point(site, self.bytes.len());
    }

    fn alternatives(&mut self, depth: u32) {
        let condition = self.below(16) as u8;
        let otherwise = self.relative(&[0x0f, 0x80 | condition], 0);
        self.statements(depth);
        let end = self.relative(&[0xe9], 0);
        self.point(otherwise, self.bytes.len());
        self.statements(depth);
        self.point(end, self.bytes.len());
    }

    fn repetition(&mut self, depth: u32) {
        let times = 1 + self.below(3) as u8;
        self.put(&[0x6a, times]); // push
        let alignment = self.pick(&[1, 16]);
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), 0x90);
        let start = self.bytes.len();
        self.statements(depth);
        // dec qword [rsp], or sub qword [rsp], 1
        let step = self.pick(&[&[0x48, 0xff, 0x0c, 0x24][..], &[0x48, 0x83, 0x2c, 0x24, 1]]);
        self.put(step);
        self.relative(&[0x0f, 0x85], start);
        self.on_stack(0x8d, RSP, 8);
    }

    fn call(&mut self) {
        if self.functions.is_empty() {
            // A callee that pops its argument: push rax; call; jmp over; ret 8.
            return self.put(&[0x50, 0xe8, 2, 0, 0, 0, 0xeb, 3, 0xc2, 8, 0]);
        }
        let (function, register) = (self.pick(&self.functions.clone()), self.pick(&ALL_BUT_RSP));
        if self.below(2) == 0 {
            self.relative(&[0xe8], function);
        } else {
            self.on_address(0x8d, register, function);
            self.transfer(2, register);
        }
        // The return address is still there.
        self.on_stack(0x8b, register, -8);
    }

    /// An indirect call or jump to what `register` holds.
    fn transfer(&mut self, operation: u8, register: u8) {
        match self.below(3) {
            0 => self.on_registers(&[0xff], operation, register),
            1 => {
                self.on_stack(0x89, register, -8);
                self.on_stack(0xff, operation, -8);
            }
            _ => {
                self.on_address(0x89, register, DATA);
                self.relative(&[0x3e, 0xff, operation << 3 | 5], DATA);
            }
        }
    }

    fn jump(&mut self) {
        let [kept, register] = [(); 2].map(|()| self.pick(&ALL_BUT_RSP));
        let offset = -8 * (2 + self.below(15) as i32);
        self.on_stack(0x89, kept, offset as i8);
        let site = self.on_address(0x8d, register, 0);
        self.transfer(4, register);
        self.put(&[0x0f, 0x0b]); // ud2
        self.point(site, self.bytes.len());
        self.on_stack(0x33, register, offset as i8);
        self.on_registers(&[0x01], register, kept);
    }

    fn string(&mut self) {
        for register in [6, 7] {
            let data = DATA + 100 + self.below(DATA_BYTES - 200);
            self.on_address(0x8d, register, data);
        }
        let (times, direction) = (self.below(6) as u8, self.pick(&[0xfc, 0xfd]));
        let (prefix, opcode) = self.pick(&[(0xf3, 0xa4), (0xf3, 0xab), (0xf3, 0xa6), (0xf2, 0xae)]);
        self.put(&[0xb9, times, 0, 0, 0, direction, prefix, opcode, 0xfc]);
    }
}
