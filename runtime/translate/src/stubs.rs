//! Recognises the code through which one file calls another. Such code passes a call on, so the call
//! is the original caller's and the stub gets no frame.

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// What follows a `jmp [rip + x]` that `code` starts with.
fn after_jump(code: &[u8]) -> Option<&[u8]> {
    code.strip_prefix(&[0xf2]).unwrap_or(code).strip_prefix(&[0xff, 0x25])?.get(4..)
}

/// Whether `code` starts with an entry of a procedure linkage table. `is_whole_function` says that
/// the unwinding tables have a function of at most 16 bytes there.
pub fn is_stub(code: &[u8], is_whole_function: bool) -> bool {
    let marked = code.strip_prefix(&ENDBR64);
    match marked.unwrap_or(code) {
        // The way to lazy binding: an entry pushes its number, and the table's head its file.
        [0x68, _, _, _, _, 0xe9 | 0xf2, ..] => true,
        [0xff, 0x35, _, _, _, _, rest @ ..] | [0x41, 0x53, 0xff, 0x35, _, _, _, _, rest @ ..] => {
            after_jump(rest).is_some()
        }
        // mold passes the number in `r11`.
        [0x41, 0xbb, _, _, _, _, rest @ ..] => after_jump(rest).is_some(),
        // A compiled function can be a lone jump too, but other padding follows it.
        rest => match after_jump(rest) {
            Some([0x68, ..] | [0x66, 0x90, ..]) => true,
            Some(_) => marked.is_some() && !is_whole_function,
            None => false,
        },
    }
}

/// If `code`, at `address`, is an entry of a linkage table that does nothing but jump: where its target
/// is kept, and how many instructions it has.
pub fn slot_of(code: &[u8], address: u64) -> Option<(u64, u8)> {
    let marked = code.strip_prefix(&ENDBR64);
    let rest = after_jump(marked.unwrap_or(code)).filter(|_| is_stub(code, true))?;
    let length = code.len() - rest.len();
    let distance = i32::from_le_bytes(*code[..length].last_chunk()?);
    let slot = (address + length as u64).wrapping_add_signed(distance.into());
    Some((slot, 1 + u8::from(marked.is_some())))
}

/// Whether `code` ends as the GNU dynamic linker's resolver does, by going to the function it found.
pub fn is_resolvers_end(code: &[u8]) -> bool {
    let before_jump = code.strip_suffix(&[0x41, 0xff, 0xe3]); // jmp r11
    let before_jump = before_jump.map(|code| code.strip_suffix(&[0xf2]).unwrap_or(code));
    before_jump.is_some_and(|code| code.ends_with(&[0x48, 0x83, 0xc4, 0x18])) // add rsp, 24
}
