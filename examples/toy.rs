//! The compiler that the examples profile: straight-line additions, and two passes over them.

/// An input, or the sum of two earlier instructions.
#[derive(Clone, Copy, PartialEq)]
enum Instruction {
    Input,
    Add(usize, usize),
}

#[derive(Clone)]
pub struct Function {
    pub name: String,
    body: Vec<Instruction>,
    result: usize,
}

/// `f0`, `f1` and `f2`, in which every sum is computed twice.
pub fn module() -> Vec<Function> {
    let function = |index: usize| {
        let size = 600 * (index + 1);
        let sums = (1..size).map(|at| Instruction::Add((at - 1) / 2 * 2, (at - 1) / 4));
        let body = [Instruction::Input].into_iter().chain(sums).collect();
        Function { name: format!("f{index}"), body, result: size - 1 }
    };
    (0..3).map(function).collect()
}

/// Points each use at the first equal instruction. It is quadratic, so there is something to find.
pub fn cse(function: &mut Function) {
    let mut first = Vec::new();
    for at in 0..function.body.len() {
        if let Instruction::Add(left, right) = function.body[at] {
            function.body[at] = Instruction::Add(first[left], first[right]);
        }
        first.push(find_equal(&function.body[..at], function.body[at]).unwrap_or(at));
    }
    function.result = first[function.result];
}

#[inline(never)]
fn find_equal(earlier: &[Instruction], instruction: Instruction) -> Option<usize> {
    earlier.iter().position(|other| *other == instruction)
}

/// Removes what the result does not depend on.
#[inline(never)]
pub fn dce(function: &mut Function) {
    let mut is_live = vec![false; function.body.len()];
    is_live[function.result] = true;
    for (at, instruction) in function.body.iter().enumerate().rev() {
        if let (true, &Instruction::Add(left, right)) = (is_live[at], instruction) {
            (is_live[left], is_live[right]) = (true, true);
        }
    }
    let (mut moved, mut kept) = (Vec::new(), Vec::new());
    for (&instruction, is_live) in function.body.iter().zip(is_live) {
        moved.push(kept.len());
        match instruction {
            _ if !is_live => {}
            Instruction::Input => kept.push(instruction),
            Instruction::Add(left, right) => kept.push(Instruction::Add(moved[left], moved[right])),
        }
    }
    (function.result, function.body) = (moved[function.result], kept);
}

impl std::fmt::Display for Function {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}: {} instructions", self.name, self.body.len())
    }
}
