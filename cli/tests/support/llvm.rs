//! Inputs for the tests of LLVM's compilers.
#![allow(dead_code)]

use crate::support::{Scratch, installed, llvm_config, llvm_tool};
use std::fs;

/// `reload` has a load that only GVN removes, and `sum` has a loop and a call to inline.
pub const SOURCE: &str = "\
void effect(void);
static int square(int x) { return x * x; }
int sum(int *a, int n) { int s = 0; for (int i = 0; i < n; i++) s += square(a[i]); return s; }
int reload(int *p, int c) { int x = 0; if (c) x = *p; else effect(); return x + *p; }
";

/// A line of words as a command, whose first word is a program of LLVM 22.
pub fn llvm(line: &str) -> Vec<String> {
    let mut words: Vec<_> = line.split(' ').map(String::from).collect();
    words[0] = llvm_tool(&words[0]);
    words
}

/// As [`llvm`], for any version.
pub fn llvm_of(major: u32, line: &str) -> Vec<String> {
    let bindir = llvm_config(major, "--bindir");
    format!("{bindir}/{line}").split(' ').map(String::from).collect()
}

/// A folder with [`SOURCE`] as `in.c`, and as `in.ll`, not yet optimised, in the IR of that version.
pub fn sources(major: u32) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.c", SOURCE);
    let line = "clang -O2 -Xclang -disable-llvm-passes -S -emit-llvm in.c";
    scratch.plain(&llvm_of(major, line)).expect(0);
    scratch
}

pub fn zlib(file: &str) -> String {
    installed(&format!("zlib/{file}"))
}

pub fn bytes(scratch: &Scratch, name: &str) -> Vec<u8> {
    fs::read(scratch.path(name)).unwrap()
}
