use crate::machine::{Code, READ_RUN, READ_WRITE};
use actprof_translate::{Counter, Gap, Options};

/// `mov eax, value; ret`
fn returning(value: u8) -> [u8; 6] {
    [0xb8, value, 0, 0, 0, 0xc3]
}

fn patch(code: &Code, value: u8) {
    code.protect(0, READ_WRITE);
    code.write(0, &returning(value));
    code.protect(0, READ_RUN);
}

fn counter() -> Counter {
    Counter::new(Options::default()).unwrap()
}

#[test]
fn generated_code_may_be_rewritten_with_no_system_call() {
    let (code, mut counter) = (Code::writable(&returning(0), 0), counter());
    let rewrite = |value| (code.write(0, &returning(value)), code.call()).1;
    assert_eq!(counter.count(|| (0..=255).map(rewrite).sum::<u32>()), 255 * 128);
    assert_eq!(counter.take_gap(), None);
}

#[test]
fn an_instruction_may_rewrite_the_next() {
    // inc byte [rip + 1]; mov eax, 0; ret
    let code = Code::writable(&[&[0xfe, 0x05, 1, 0, 0, 0][..], &returning(0)].concat(), 0);
    assert_eq!(counter().count(|| [code.call(), code.call(), code.call()]), [1, 2, 3]);
}

#[test]
fn a_file_s_code_may_be_patched_inside_a_zone_and_between_zones() {
    let (code, mut counter) = (Code::from_file(&returning(1), 0), counter());
    assert_eq!(counter.count(|| (code.call(), patch(&code, 2), code.call())), (1, (), 2));
    for value in 3..6 {
        patch(&code, value);
        assert_eq!(counter.count(|| code.call()), value.into());
    }
    assert_eq!(counter.take_gap(), None);
}

#[test]
fn another_thread_may_patch_code_while_this_one_waits() {
    let (code, mut counter) = (Code::from_file(&returning(1), 0), counter());
    let seen = counter.count(|| {
        let before = code.call();
        std::thread::scope(|scope| _ = scope.spawn(|| patch(&code, 2)));
        (before, code.call())
    });
    assert_eq!((seen, counter.take_gap()), ((1, 2), None));
}

#[test]
fn an_instruction_may_cross_from_one_mapping_into_the_next() {
    let mut bytes = vec![0x90; 4094];
    bytes.extend(returning(7));
    for map in [Code::from_file, Code::writable] {
        let (code, mut counter) = (map(&bytes, 0), counter());
        unsafe { libc::madvise((code.address + 4096) as _, 4096, libc::MADV_DONTDUMP) };
        assert_eq!((counter.count(|| code.call()), counter.take_gap()), (7, None));
    }
}

#[test]
fn what_cannot_be_translated_runs_natively_and_leaves_a_gap() {
    // A far return to the same code segment: mov eax, cs; push rax; lea rax, [rip + 3]; push rax
    let far = [0x8c, 0xc8, 0x50, 0x48, 0x8d, 0x05, 3, 0, 0, 0, 0x50, 0x48, 0xcb];
    let (code, mut counter) = (Code::from_file(&[&far[..], &returning(9)].concat(), 0), counter());
    assert_eq!((counter.count(|| code.call()), counter.take_gap()), (9, Some(Gap::Instruction)));
    counter.take(|_, _| {});
    counter.count(|| ());
    assert!(counter.take(|_, _| {}) > 0 && counter.take_gap().is_none());
}
