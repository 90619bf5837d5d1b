use crate::calls::Library;
use crate::machine::{self, Code, READ_WRITE, STATUS_FLAGS, State};
use crate::programs::{DATA, DATA_BYTES, Program};
use actprof_translate::{Counter, Options};
use oorandom::Rand64;

/// An address more than 2 GiB from any cache, which no 32-bit distance reaches.
const FAR: u64 = 0x1000_0000_0000;

fn random_state(seed: u64) -> State {
    let mut random = Rand64::new(seed.into());
    let mut word = |()| random.rand_u64();
    State {
        registers: [(); 16].map(&mut word),
        flags: word(()) & STATUS_FLAGS | 0x202,
        vectors: [(); 4].map(|()| [(); 2].map(&mut word)),
    }
}

/// What the driver adds to a count: translated and single-stepped.
fn overheads(counter: &mut Counter) -> (u64, u64) {
    let (code, mut state) = (Code::writable(&[0xc3], 0), random_state(0));
    let translated = machine::translated(counter, &mut state, code.address);
    (translated - 1, machine::stepped(&mut state, code.address) - 1)
}

fn compare(options: Options, seeds: std::ops::Range<u64>, map: impl Fn(&Program, u64) -> Code) {
    let mut counter = Counter::new(options).unwrap();
    let (translated_overhead, stepped_overhead) = overheads(&mut counter);
    // A counter knows nothing of mappings that change while it is paused, so none is reused.
    let mut kept = vec![];
    for seed in seeds {
        let program = Program::new(seed);
        let code = map(&program, if seed % 2 == 0 { 0 } else { FAR + (seed << 20) });
        code.protect(DATA, READ_WRITE);
        let outcome = |start, run: &mut dyn FnMut(&mut State) -> u64| {
            code.write(DATA, &program.bytes[DATA..]);
            let mut state = random_state(start);
            let count = run(&mut state);
            (count, state, code.read(DATA, DATA_BYTES))
        };
        // The later rounds run through branches that the first has linked.
        for start in [seed, seed + 1, seed] {
            let mut run =
                |state: &mut State| machine::translated(&mut counter, state, code.address);
            let (count, state, data) = outcome(start, &mut run);
            let is_stepped = start != seed && count < 5000;
            let native = outcome(start, &mut |state| match is_stepped {
                true => machine::stepped(state, code.address) - stepped_overhead,
                false => (machine::natively(state, code.address), count - translated_overhead).1,
            });
            assert_eq!((count - translated_overhead, state, data), native, "seed {seed}");
            assert_eq!(counter.take_gap(), None, "seed {seed}");
        }
        kept.push(code);
    }
}

fn in_file(program: &Program, hint: u64) -> Code {
    Code::from_file(&program.bytes, hint)
}

fn generated(program: &Program, hint: u64) -> Code {
    Code::writable(&program.bytes, hint)
}

/// Unwinding tables make a function one unit, or several that branch to each other.
fn in_library(program: &Program, _: u64) -> Code {
    let folder = tempfile::tempdir().unwrap();
    let [bytes, source] = ["bytes", "program.s"].map(|name| folder.path().join(name));
    std::fs::write(&bytes, &program.bytes).unwrap();
    let starts = [&[0], &program.functions[..], &[program.bytes.len()]].concat();
    let functions = starts.array_windows().map(|[start, end]| {
        format!(".cfi_startproc\n.incbin {bytes:?}, {start}, {}\n.cfi_endproc\n", end - start)
    });
    let text = String::from_iter(functions);
    std::fs::write(&source, format!(".globl program\n.balign 4096\nprogram:\n{text}")).unwrap();
    let library = Library::build(source.to_str().unwrap(), &["-nostdlib", "-Wl,-z,noexecstack"]);
    Code::in_library(library, c"program", program.bytes.len())
}

#[test]
fn random_functions_behave_and_count_as_they_do_natively() {
    compare(Options::default(), 400..520, in_library);
    compare(Options { cache_bytes: 0, ..Options::default() }, 520..550, in_library);
}

#[test]
fn random_programs_in_a_file_behave_and_count_as_they_do_natively() {
    compare(Options::default(), 0..200, in_file);
}

#[test]
fn random_generated_programs_behave_and_count_as_they_do_natively() {
    compare(Options::default(), 200..260, generated);
}

#[test]
fn a_full_cache_loses_nothing() {
    compare(Options { cache_bytes: 0, ..Options::default() }, 300..360, in_file);
    compare(Options { cache_bytes: 0, ..Options::default() }, 360..380, generated);
}

#[unsafe(naked)]
extern "C" fn countdown(times: u64, resume: unsafe extern "C" fn()) -> bool {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rdi", "call rsi",
        "pop rdi",
        "2: nop", "dec rdi", "jnz 2b",
        "jmp {pause}",
        ".cfi_endproc",
        pause = sym actprof_translate::pause,
    )
}

#[test]
fn a_loop_of_known_length_is_exact_and_is_charged_to_its_function() {
    let mut counter = Counter::new(Options::default()).unwrap();
    for times in [1, 1000, 5_000_000] {
        counter.prepare();
        assert!(countdown(times, counter.resumer()));
        let mut functions = vec![];
        let total = counter.take(|function, count| functions.push((function, count)));
        let [(function, count)] = functions[..] else { panic!("{functions:?}") };
        assert_eq!((total, count), (3 * times + 2, 3 * times + 2));
        assert_eq!(counter.path(function.module), Some(&*std::env::current_exe().unwrap()));
        assert_eq!(function.address % 4096, countdown as *const () as u64 % 4096);
    }
}

#[test]
fn uncounted_code_is_followed_but_not_counted() {
    // mov rax, CALLEE; call rax; ret
    let callee = Code::from_file(&[0x90, 0x90, 0xc3], 0);
    let caller = [&[0x48, 0xb8][..], &callee.address.to_le_bytes(), &[0xff, 0xd0, 0xc3]].concat();
    let caller = Code::from_file(&caller, 0);
    let count = |uncounted| {
        let mut counter = Counter::new(Options { uncounted, ..Options::default() }).unwrap();
        let overhead = overheads(&mut counter).0;
        machine::translated(&mut counter, &mut random_state(0), caller.address) - overhead
    };
    let callers = caller.address..caller.address + 4096;
    assert_eq!((count(vec![]), count(vec![callers])), (6, 3));
}
