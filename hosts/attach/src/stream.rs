//! An `llvm::raw_ostream` that writes to a vector, for having a compiler print its IR.

use actprof_patch::Memory;

/// The slots of `write_impl` and `current_pos`. The first write checks them.
const WRITE_SLOT: usize = 9;
const POSITION_SLOT: usize = 10;
const SLOTS: usize = 24;
/// More than a `raw_ostream` has after its virtual table. Zeros mean no buffer and no colours.
const MEMBER_WORDS: usize = 15;
const CHECKED_BYTES: usize = 64;

type Method = unsafe extern "C" fn(*mut Stream, usize, usize) -> usize;

#[repr(C)]
struct Stream {
    table: &'static [Method; SLOTS],
    members: [usize; MEMBER_WORDS],
    /// The text so far, or `None` once a write has failed its check.
    text: Option<Vec<u8>>,
}

static TABLE: [Method; SLOTS] = {
    let mut table = [decline as Method; SLOTS];
    table[WRITE_SLOT] = write;
    table[POSITION_SLOT] = position;
    table
};

/// The other methods ask about colours and buffers, and 0 declines them all.
extern "C" fn decline(_: *mut Stream, _: usize, _: usize) -> usize {
    0
}

unsafe extern "C" fn position(stream: *mut Stream, _: usize, _: usize) -> usize {
    // SAFETY: this table is in no other object.
    unsafe { &(*stream).text }.as_ref().map_or(0, Vec::len)
}

unsafe extern "C" fn write(stream: *mut Stream, data: usize, size: usize) -> usize {
    // SAFETY: this table is in no other object.
    let kept = unsafe { &mut (*stream).text };
    let Some(text) = kept.as_mut().filter(|_| size > 0) else { return 0 };
    if text.is_empty() {
        let start = &mut [0; CHECKED_BYTES][..size.min(CHECKED_BYTES)];
        if size > u32::MAX as usize || Memory::copy(data, start) < start.len() || start.contains(&0)
        {
            *kept = None;
            return 0;
        }
    }
    // SAFETY: the first write has shown that this slot gets a text.
    text.extend_from_slice(unsafe { std::slice::from_raw_parts(data as *const u8, size) });
    0
}

/// What `print` writes to the stream whose address it gets. `None` if that is nothing, or if this
/// LLVM's streams have another layout.
pub fn printed<R>(print: impl FnOnce(usize) -> R) -> Option<Vec<u8>> {
    let mut stream = Stream { table: &TABLE, members: [0; _], text: Some(vec![]) };
    print(&raw mut stream as usize);
    stream.text.filter(|text| !text.is_empty())
}

/// A number that differs for different texts.
pub fn fingerprint(text: &[u8]) -> u64 {
    let mut hasher = std::hash::DefaultHasher::new();
    std::hash::Hasher::write(&mut hasher, text);
    std::hash::Hasher::finish(&hasher)
}
