//! A count goes to its function wherever the function's code is mapped.

use crate::calls::Library;
use actprof_translate::{Counter, Options};
use std::os::fd::AsRawFd;

const PAGE: u64 = 4096;

/// Calls a copy of the library's `leaf`, and expects its count under the address `in_file`.
fn expect_counted(library: &Library, copy: u64, in_file: u64) {
    let leaf = unsafe { std::mem::transmute::<u64, extern "C" fn(u64)>(copy) };
    let (mut counter, mut all) = (Counter::new(Options::default()).unwrap(), vec![]);
    counter.count(|| leaf(5000));
    counter.take(|function, count| all.push((count, function)));
    let (count, function) = all.into_iter().max().unwrap();
    let path = counter
        .path(function.module)
        .map(|path| path.to_str().unwrap().trim_end_matches(" (deleted)"));
    assert_eq!((count, path, function.address), (10_001, library.path.to_str().ok(), in_file));
}

fn library() -> (Library, u64, u64) {
    let library = Library::build("calls.c", &["-fcf-protection=none", "-Wl,-z,separate-code"]);
    let leaf = library.find(c"leaf") as usize as u64;
    let in_file = leaf - library.base(c"leaf");
    (library, leaf, in_file)
}

#[test]
fn in_a_second_mapping_of_a_file_whose_segments_are_listed_far_from_its_header() {
    let (library, _, in_file) = library();
    let path = library.path.to_str().unwrap();
    let mut bytes = std::fs::read(path).unwrap();
    let table = bytes[64..][..56 * usize::from(bytes[56])].to_vec();
    bytes.resize(1 << 20, 0);
    bytes[32..40].copy_from_slice(&(1_u64 << 20).to_le_bytes());
    std::fs::remove_file(path).unwrap();
    std::fs::write(path, [bytes, table].concat()).unwrap();
    let (file, access) = (std::fs::File::open(path).unwrap(), libc::PROT_READ | libc::PROT_EXEC);
    let offset = (in_file / PAGE * PAGE) as i64;
    let page = unsafe {
        libc::mmap(std::ptr::null_mut(), 8192, access, libc::MAP_PRIVATE, file.as_raw_fd(), offset)
    };
    expect_counted(&library, page as u64 + in_file % PAGE, in_file);
}

#[test]
fn in_a_file_that_is_deleted() {
    let (library, leaf, in_file) = library();
    std::fs::remove_file(library.path.to_str().unwrap()).unwrap();
    expect_counted(&library, leaf, in_file);
}

#[test]
fn in_anonymous_memory_that_has_replaced_the_file_s_code() {
    let (library, leaf, in_file) = library();
    let page = (leaf / PAGE * PAGE) as *mut u8;
    unsafe {
        let code = std::slice::from_raw_parts(page, PAGE as usize).to_vec();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        libc::mmap(page.cast(), code.len(), libc::PROT_WRITE, flags, -1, 0);
        page.copy_from(code.as_ptr(), code.len());
        libc::mprotect(page.cast(), code.len(), libc::PROT_READ | libc::PROT_EXEC);
    }
    expect_counted(&library, leaf, in_file);
}
