//! Reading GCC's passes, and what they are called.

use crate::symbols::{CONTEXT, FIND_PASS, SYMBOL_OF};
use crate::{Gcc, optional};
use actprof_attach::cxx::{StringRef, field};
use actprof_attach::patch::{Function, Memory};
use actprof_attach::{Mismatch, SiteCache, SiteKey};
use actprof_core::{Hook, Site, Skippable, Stack};
use std::ffi::{CStr, CString};
use std::sync::OnceLock;

/// Where an `opt_pass` has its members.
mod member {
    pub const TYPE: usize = 8;
    pub const NAME: usize = 16;
    /// The properties of the IR that it provides, and those that it destroys.
    pub const PROPERTIES: usize = 36;
    pub const SUB: usize = 56;
    pub const NEXT: usize = 64;
    pub const CONTEXT: usize = 80;
}

/// By `opt_pass_type`. The last is that of passes with summaries and transformations.
const PREFIXES: [&str; 4] = ["tree-", "rtl-", "ipa-", "ipa-"];
/// The pass manager within `gcc::context`, after one flag.
const MANAGER: usize = 8;
/// The address and the length of an identifier's text.
const IDENTIFIER_TEXT: usize = 24;
const IDENTIFIER_LENGTH: usize = 32;
/// No pass is scheduled more often.
const MAX_INSTANCES: u32 = 64;

static SITES: SiteCache = SiteCache::new();

/// An `opt_pass`, which lives as long as GCC runs.
#[derive(Clone, Copy)]
pub struct Pass(pub usize);

/// Which part of a pass's work an action is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Execute,
    /// A pass on the whole program first gathers what it needs to know of each function.
    Summarise,
    /// It later applies its decisions to each function.
    Transform,
}

/// The pass manager, if this pass and the manager's first lead to the same context.
pub fn manager_of(gcc: &Gcc, pass: usize) -> Result<usize, Mismatch> {
    let word = |address: usize| Memory::copy_words::<1>(address)[0];
    let context = word(gcc.address(&CONTEXT));
    let manager = word(context.wrapping_add(MANAGER));
    let is_known = [pass, word(manager)].into_iter().all(|pass| Pass::checked(gcc, pass).is_some());
    is_known.then_some(manager).ok_or_else(|| Mismatch::layout("a pass"))
}

impl Pass {
    /// `None` unless there is a pass at that address.
    pub fn checked(gcc: &Gcc, address: usize) -> Option<Self> {
        let word = |address: usize| Memory::copy_words::<1>(address)[0];
        let member = |offset| word(address.wrapping_add(offset));
        let (context, mut initial) = (word(gcc.address(&CONTEXT)), [0]);
        Memory::copy(member(member::NAME), &mut initial);
        let is_pass = context != 0
            && member(member::CONTEXT) == context
            && (member(member::TYPE) as u32 as usize) < PREFIXES.len()
            && initial[0].is_ascii_graphic();
        is_pass.then_some(Self(address))
    }

    fn get<T: Copy>(self, offset: usize) -> T {
        // SAFETY: callers give the offsets of `member`, with their types, on a layout that was checked.
        unsafe { field(self.0, offset) }
    }

    pub fn next(self) -> usize {
        self.get(member::NEXT)
    }

    pub fn has_stages(self) -> bool {
        self.get::<u32>(member::TYPE) as usize == PREFIXES.len() - 1
    }

    pub fn hook(
        self,
        gcc: &Gcc,
        stack: &Stack,
        manager: usize,
        stage: Stage,
    ) -> Option<&'static Hook> {
        // SAFETY: every pass has a name.
        let own = unsafe { CStr::from_ptr(self.get(member::NAME)) };
        // The instances of a pass share its name, and differ in their addresses.
        let key =
            SiteKey { variant: stage as u8, name: own.to_bytes(), detail: &self.0.to_ne_bytes() };
        SITES.hook(stack, key, || self.describe(gcc, manager, &own.to_string_lossy(), stage))
    }

    /// A pass goes by the name that `-fdump-passes` prints, such as `tree-ccp2`. Its aliases are
    /// `tree-ccp`, which all its instances have, and both without the prefix.
    fn describe(self, gcc: &Gcc, manager: usize, own: &str, stage: Stage) -> Site {
        let prefix = PREFIXES.get(self.get::<u32>(member::TYPE) as usize).unwrap_or(&"");
        let family = format!("{prefix}{own}");
        let is_own_name = |name: &String| {
            let find = Function(gcc.address(&FIND_PASS));
            // SAFETY: it takes the manager and a name, and only looks that up.
            let call =
                |name: CString| unsafe { find.call([manager, name.as_ptr().addr(), 0, 0, 0, 0]) };
            CString::new(name.as_str()).is_ok_and(|name| call(name) == self.0)
        };
        let numbered = (1..=MAX_INSTANCES).map(|number| format!("{family}{number}"));
        // A pass whose name starts with a star has no dump, and is not registered.
        let registered = [family.clone()].into_iter().chain(numbered).find(is_own_name);
        let is_structural = self.get::<[u32; 2]>(member::PROPERTIES) != [0, 0];
        let skippable = match stage {
            Stage::Execute if registered.is_some() => {
                optional::skippable(&family, is_structural, self.get::<usize>(member::SUB) != 0)
            }
            _ => Skippable::No,
        };
        let kind = if stage == Stage::Summarise { "analysis" } else { "pass" };
        let Some(name) = registered else { return Site::new(kind, own).skippable(skippable) };
        let mut aliases = vec![family.as_str(), &name[prefix.len()..], own];
        aliases.retain(|alias| *alias != name);
        aliases.dedup();
        aliases.into_iter().fold(Site::new(kind, &name).skippable(skippable), Site::alias)
    }
}

/// The symbol of a function. `None` if identifiers have another layout in this GCC.
///
/// # Safety
/// It must be the declaration of a function.
pub unsafe fn symbol_of<'a>(gcc: &Gcc, declaration: usize) -> Option<&'a [u8]> {
    static KNOWS_IDENTIFIERS: OnceLock<bool> = OnceLock::new();
    // SAFETY: it takes the declaration and returns an identifier, whose text is checked once.
    unsafe {
        let identifier = Function(gcc.address(&SYMBOL_OF)).call([declaration, 0, 0, 0, 0, 0]);
        let size = field::<u32>(identifier, IDENTIFIER_LENGTH) as usize;
        let text = StringRef { data: field(identifier, IDENTIFIER_TEXT), size };
        let is_name = || text.checked(&mut Memory::new()).is_some_and(|name| !name.is_empty());
        let symbol = KNOWS_IDENTIFIERS.get_or_init(is_name).then(|| text.bytes())?;
        // A star says that the assembler is to get the name as it is.
        Some(symbol.strip_prefix(b"*").unwrap_or(symbol))
    }
}
