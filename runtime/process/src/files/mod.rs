//! The program and the libraries that are loaded. Asking is safe in a forked child too.

mod imports;
#[cfg(target_env = "gnu")]
mod orphaned_lock;

pub use imports::Import;

use std::ffi::{CStr, c_int, c_void};
use std::ops::{ControlFlow, Range};

/// A loaded file. It stays loaded while it is being visited.
pub struct File<'a>(&'a libc::dl_phdr_info);

/// One entry of a file's program headers.
pub struct Segment {
    /// Where it is in this process.
    pub addresses: Range<usize>,
    /// Where it starts in the file.
    pub offset: usize,
    /// `PF_R`, `PF_W` and `PF_X`.
    pub flags: u32,
}

impl File<'_> {
    /// The path by which the dynamic linker found it. That of the program is empty.
    pub fn name(&self) -> &[u8] {
        // SAFETY: the dynamic linker keeps the name alive during the visit.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes()
    }

    /// What was added to the addresses in the file.
    pub fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// The counts of the whole process, which cannot change during the visit.
    pub fn changes(&self) -> Changes {
        Changes { loads: self.0.dlpi_adds, unloads: self.0.dlpi_subs }
    }

    /// Its segments of one kind, such as `PT_LOAD`.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Segment> {
        // SAFETY: the dynamic linker keeps that many headers alive during the visit.
        let headers =
            unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias().wrapping_add(header.p_vaddr as usize);
            let addresses = start..start.wrapping_add(header.p_memsz as usize);
            Segment { addresses, offset: header.p_offset as usize, flags: header.p_flags }
        })
    }

    /// Whether `address` lies in what was loaded from it.
    pub fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| segment.addresses.contains(&address))
    }

    /// The contents of one of its segments, if all of that is in memory.
    pub fn contents(&self, segment: &Segment) -> Option<&[u8]> {
        let Range { start, end } = segment.addresses;
        let covers = |loaded: Segment| {
            let is_constant = loaded.flags & (libc::PF_R | libc::PF_W) == libc::PF_R;
            is_constant && loaded.addresses.start <= start && end <= loaded.addresses.end
        };
        // SAFETY: the bytes are readable and constant, and stay loaded during the visit.
        let bytes = || unsafe { std::slice::from_raw_parts(start as *const u8, end - start) };
        (start <= end && self.segments(libc::PT_LOAD).any(covers)).then(bytes)
    }
}

/// Visits the files, the program first, until `visit` returns something. It allocates nothing.
pub fn find_map<T>(mut visit: impl FnMut(&File) -> Option<T>) -> Option<T> {
    type Step<'a> = &'a mut dyn FnMut(&File) -> ControlFlow<()>;
    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: `step` is the pointer below, and the dynamic linker passes a valid `info`.
        unsafe { (*step.cast::<Step>())(&File(&*info)) }.is_break().into()
    }
    let mut found = None;
    let mut step: Step = &mut |file| {
        found = visit(file);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    // SAFETY: `step` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut step).cast()) };
    found
}

/// Visits all the files, the program first.
pub fn each(mut visit: impl FnMut(&File)) {
    find_map(|file| {
        visit(file);
        None::<()>
    });
}

/// How many files have come and gone since the process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Those that were loaded.
    pub loads: u64,
    /// Those that were unloaded.
    pub unloads: u64,
}

/// The counts as they are now.
pub fn changes() -> Changes {
    find_map(|file| Some(file.changes())).unwrap_or_default()
}
