//! Which files hold the process's code, and their unwinding tables.

use super::loader::{self, Image, Loaded};
use actprof_process::files::{self, Changes};
use framehop::x86_64::UnwinderX86_64;
use framehop::{ExplicitModuleSectionInfo, MustNotAllocateDuringUnwind, Unwinder as _};
use object::{Object, ObjectSection};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::{Deref, Range};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub type Elf<'a> = object::read::elf::ElfFile64<'a, object::LittleEndian>;
pub type Unwinder = UnwinderX86_64<Section, MustNotAllocateDuringUnwind>;

/// One version of an executable or library.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Binary {
    pub path: PathBuf,
    /// Changes when the file does. `None` if it had changed before the sampler saw it.
    pub stamp: Option<u64>,
}

impl Binary {
    /// Maps it, unless it has been rebuilt or removed.
    pub fn open(&self) -> Option<Image> {
        Image::open(&self.path).filter(|_| self.stamp == Some(stamp(&self.path)))
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

fn stamp(path: &Path) -> u64 {
    hash(path.metadata().ok().map(|file| (file.len(), file.mtime(), file.mtime_nsec())))
}

/// A binary at its place in a process.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Module {
    pub binary: Binary,
    pub bias: u64,
    pub addresses: Range<u64>,
}

#[derive(Clone)]
pub enum Section {
    Mapped(Arc<Image>, Range<usize>),
    Copied(Arc<[u8]>),
}

impl Deref for Section {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(image, range) => image.get(range.clone()).unwrap_or_default(),
            Self::Copied(bytes) => bytes,
        }
    }
}

impl Module {
    /// A `mended` index takes the place of the file's own.
    pub fn unwind_tables(
        &self,
        image: Image,
        mended: Option<Arc<[u8]>>,
    ) -> Option<framehop::Module<Section>> {
        let image = Arc::new(image);
        let elf = Elf::parse(&image).ok()?;
        let section = |name| {
            let section = elf.section_by_name(name)?;
            let (offset, size) = section.file_range()?;
            let in_file = offset as usize..offset.checked_add(size)? as usize;
            image.get(in_file.clone())?;
            // To keep all of every library mapped would double the compiler's address space.
            let bytes = match Image::part(&self.binary.path, in_file.clone()) {
                Some(part) => Section::Mapped(Arc::new(part), 0..in_file.len()),
                None => Section::Mapped(image.clone(), in_file),
            };
            Some((section.address()..section.address().checked_add(size)?, bytes))
        };
        let (eh_frame_svma, eh_frame) = section(".eh_frame").unzip();
        let (eh_frame_hdr_svma, eh_frame_hdr) = section(".eh_frame_hdr").unzip();
        let eh_frame_hdr = mended.map(Section::Copied).or(eh_frame_hdr);
        let sections = ExplicitModuleSectionInfo {
            base_svma: 0,
            text_svma: section(".text").map(|(addresses, _)| addresses),
            got_svma: section(".got").map(|(addresses, _)| addresses),
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..ExplicitModuleSectionInfo::default()
        };
        Some(framehop::Module::new(String::new(), self.addresses.clone(), self.bias, sections))
    }
}

impl Default for Section {
    fn default() -> Self {
        Self::Copied(Arc::default())
    }
}

/// The index of the module that holds `address`, in a list sorted by address.
pub fn find(modules: &[Module], address: u64) -> Option<usize> {
    let index = modules.partition_point(|module| module.addresses.end <= address);
    modules.get(index)?.addresses.contains(&address).then_some(index)
}

/// What was loaded at one moment.
#[derive(Default)]
pub struct Snapshot {
    /// A number that is the same for equal lists of modules, in any process.
    pub id: u64,
    pub changes: Changes,
    pub modules: Vec<Module>,
    pub unwinder: Unwinder,
    /// For each of `modules`, what the next snapshot needs to reuse it.
    sources: Vec<(Loaded, Option<framehop::Module<Section>>)>,
}

impl Snapshot {
    /// What is loaded now.
    pub fn renew(&self) -> Self {
        let mut new = Self { changes: files::changes(), ..Self::default() };
        let mut all = loader::loaded();
        all.sort_by_key(|loaded| loaded.addresses.start);
        for loaded in all {
            let known = find(&self.modules, loaded.addresses.start);
            let (module, tables) = match known.filter(|&index| self.sources[index].0 == loaded) {
                Some(index) => (self.modules[index].clone(), self.sources[index].1.clone()),
                None => inspect(&loaded),
            };
            tables.iter().for_each(|tables| new.unwinder.add_module(tables.clone()));
            new.modules.push(module);
            new.sources.push((loaded, tables));
        }
        Self { id: hash(&new.modules), ..new }
    }
}

fn inspect(loaded: &Loaded) -> (Module, Option<framehop::Module<Section>>) {
    let is_loaded = |image: &Image| {
        loaded.notes.iter().all(|(at, note)| image.get(*at..at + note.len()) == Some(note))
    };
    let open = |path: PathBuf| Some((Image::open(&path).filter(is_loaded)?, path));
    // The loader's name may be relative to an earlier working folder. It has none for a program
    // that was started through the dynamic linker, which is then the process's executable.
    let found = open(loaded.path.clone());
    let (image, path) = found.or_else(|| open(loader::file_at(loaded.addresses.start)?)).unzip();
    let path = path.unwrap_or_else(|| loaded.path.clone());
    let path = path.canonicalize().unwrap_or(path);
    let binary = Binary { stamp: image.is_some().then(|| stamp(&path)), path };
    let module = Module { binary, bias: loaded.bias, addresses: loaded.addresses.clone() };
    let tables = image.and_then(|image| module.unwind_tables(image, None));
    (module, tables)
}
