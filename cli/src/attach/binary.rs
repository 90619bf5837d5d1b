//! What the file of a program or library says of the MLIR in it.

use super::headers::Version;
use memchr::memmem;
use object::read::ReadCache;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol};
use std::fs::File;
use std::path::Path;

/// The tag of a pass's action, which every copy of MLIR's pass manager holds, stripped or not.
const PASS_TAG: &[u8] = b"pass-execution";
const RUN_PASS_MANAGER: &[u8] = b"_ZN4mlir11PassManager3runEPNS_9OperationE";

/// A file that cannot be read, or is not ELF, has none of these.
#[derive(Default)]
pub struct Binary {
    /// A program, which nothing can be linked against.
    pub is_program: bool,
    /// MLIR's pass manager is in this very file.
    pub holds_mlir: bool,
    /// A shim can call it.
    pub exports_mlir: bool,
    pub mlir_version: Option<Version>,
    /// It calls the C ABI, or is actprof.
    pub uses_actprof: bool,
}

impl Binary {
    pub fn read(path: &Path) -> Self {
        Self::parse(path).unwrap_or_default()
    }

    fn parse(path: &Path) -> Option<Self> {
        let file = ReadCache::new(File::open(path).ok()?);
        let elf = ElfFile64::<object::Endianness, _>::parse(&file).ok()?;
        let section = |name| elf.section_by_name(name).and_then(|section| section.data().ok());
        let (constants, names) =
            (section(".rodata").unwrap_or(&[]), section(".dynstr").unwrap_or(&[]));
        let holds_mlir = memmem::find(constants, PASS_TAG).is_some();
        // MLIR's bytecode writer signs its files with a string such as MLIR22.1.8.
        let mut signatures = memmem::find_iter(constants, b"MLIR").map(|at| &constants[at + 4..]);
        Some(Self {
            is_program: section(".interp").is_some(),
            holds_mlir,
            exports_mlir: holds_mlir && defines(&elf, names, RUN_PASS_MANAGER),
            mlir_version: holds_mlir.then(|| signatures.find_map(leading_version)).flatten(),
            uses_actprof: memmem::find(names, b"actprof_start\0").is_some(),
        })
    }
}

/// Takes the names from memory, since the file would be read once for each of 100,000 symbols.
fn defines<'a>(
    elf: &ElfFile64<'a, object::Endianness, &'a ReadCache<File>>,
    names: &[u8],
    name: &[u8],
) -> bool {
    elf.dynamic_symbols().filter(|symbol| symbol.is_definition()).any(|symbol| {
        let at = symbol.elf_symbol().st_name.get(elf.endian()) as usize;
        names.get(at..).is_some_and(|found| found.starts_with(name))
    })
}

fn leading_version(text: &[u8]) -> Option<Version> {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
    let numbers = str::from_utf8(&text[..length]).ok()?.split('.').map(|part| part.parse().ok());
    match numbers.collect::<Option<Vec<_>>>()?[..] {
        [major, minor, _] => Some(Version { major, minor }),
        _ => None,
    }
}
