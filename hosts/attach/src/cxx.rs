//! C++ objects, as the Itanium ABI and the common standard libraries lay them out.

use actprof_patch::{Function, Memory};

/// A text longer than this is taken for a wrong layout.
const MAX_TEXT_BYTES: usize = 1 << 16;
/// The words of a virtual table that come before its functions.
const TABLE_HEADER: usize = 16;
const SEARCHED_SLOTS: usize = 48;

/// Reads a field.
///
/// # Safety
/// There must be a `T` at that address.
#[inline(always)]
pub unsafe fn field<T: Copy>(object: usize, offset: usize) -> T {
    // SAFETY: as required above.
    unsafe { ((object + offset) as *const T).read_unaligned() }
}

/// Writes a field.
///
/// # Safety
/// There must be a `T` at that address, which no other thread uses.
#[inline(always)]
pub unsafe fn set_field<T: Copy>(object: usize, offset: usize, value: T) {
    // SAFETY: as required above.
    unsafe { ((object + offset) as *mut T).write_unaligned(value) }
}

/// The function in a slot of an object's virtual table.
///
/// # Safety
/// The object must have that slot.
#[inline(always)]
pub unsafe fn method(object: usize, slot: usize) -> Function {
    // SAFETY: as required above.
    Function(unsafe { field(field(object, 0), slot * 8) })
}

/// Which slot holds `function` in the virtual table whose symbol is at `table`.
pub fn slot_of(table: usize, function: usize) -> Option<usize> {
    let slots = Memory::constant_words::<SEARCHED_SLOTS>(table + TABLE_HEADER);
    slots.iter().position(|&slot| slot == function)
}

/// `llvm::StringRef`, which is passed and returned in two registers.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct StringRef {
    /// Where the text starts.
    pub data: usize,
    /// How long it is.
    pub size: usize,
}

impl StringRef {
    /// Refers to `text`.
    pub fn of(text: &[u8]) -> Self {
        Self { data: text.as_ptr() as usize, size: text.len() }
    }

    /// Calls a function that takes an object and returns a text.
    ///
    /// # Safety
    /// It must be such a function, for that object.
    #[inline(always)]
    pub unsafe fn from_call(function: Function, object: usize) -> Self {
        // SAFETY: as required above.
        unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(usize) -> Self>(function.0)(object)
        }
    }

    /// The text.
    ///
    /// # Safety
    /// It must be valid for `'a`.
    #[inline(always)]
    pub unsafe fn bytes<'a>(self) -> &'a [u8] {
        // An empty text may have any address.
        if self.size == 0 {
            &[]
        } else {
            // SAFETY: as required above.
            unsafe { std::slice::from_raw_parts(self.data as _, self.size) }
        }
    }

    /// The text, if it can be read and looks like a name.
    pub fn checked(self, memory: &mut Memory) -> Option<String> {
        let bytes =
            (self.size <= MAX_TEXT_BYTES).then(|| memory.to_vec(self.data, self.size))??;
        String::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control))
    }

    /// The `StringRef` that is stored at `address`, if that can be read.
    pub fn at(memory: &mut Memory, address: usize) -> Option<Self> {
        Some(Self { data: memory.word(address)?, size: memory.word(address.wrapping_add(8))? })
    }
}

/// A layout of `std::string`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StringLayout {
    /// libstdc++: pointer, size, and 16 bytes of text or a capacity.
    Gnu,
    /// libc++: a flag in the lowest bit, then text or capacity, size and pointer.
    Llvm,
    /// libstdc++'s older ABI: a pointer, with size, capacity and a count before the text.
    Shared,
}

impl StringLayout {
    /// Every layout, those that are harder to mistake first.
    pub const ALL: [Self; 3] = [Self::Gnu, Self::Llvm, Self::Shared];

    /// `sizeof(std::string)`
    pub fn size(self) -> usize {
        match self {
            Self::Gnu => 32,
            Self::Llvm => 24,
            Self::Shared => 8,
        }
    }

    fn decode(self, string: usize, word: impl Fn(usize) -> usize) -> StringRef {
        let first = word(string);
        let (data, size) = match self {
            Self::Gnu => (first, word(string + 8)),
            Self::Llvm if first & 1 == 0 => (string + 1, (first & 0xff) >> 1),
            Self::Llvm => (word(string + 16), word(string + 8)),
            Self::Shared => (first, word(first.wrapping_sub(24))),
        };
        StringRef { data, size }
    }

    /// The text of a string.
    ///
    /// # Safety
    /// There must be a string of this layout at that address, which lasts for `'a`.
    pub unsafe fn read<'a>(self, string: usize) -> &'a [u8] {
        // SAFETY: as required above.
        unsafe { self.decode(string, |address| field(address, 0)).bytes() }
    }

    /// The size of the text, if what is at `string` holds together as a string of this layout.
    pub fn recognise(self, string: usize) -> Option<usize> {
        let word = |address| Memory::copy_words::<1>(address)[0];
        let StringRef { data, size } = self.decode(string, word);
        let capacity = match self {
            Self::Gnu if data == string + 16 => 15,
            Self::Gnu => word(string + 16),
            Self::Llvm if data == string + 1 => 22,
            Self::Llvm => word(string),
            Self::Shared => word(data.wrapping_sub(16)),
        };
        if size > capacity || capacity > MAX_TEXT_BYTES {
            return None;
        }
        let mut text = vec![1; size + 1];
        Memory::copy(data, &mut text);
        (text.iter().position(|&byte| byte == 0) == Some(size)).then_some(size)
    }
}
