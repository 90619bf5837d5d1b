//! `actprof_site`

use super::{Text, contain};
use actprof_core::{Bookkeeping, Hook, Site, Skippable};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

#[repr(C)]
pub struct CSite {
    watched: u32,
    skippable: u32,
    texts: [Text; 3],
    /// Past the end of what C sees. `None` if a handler panicked over the site.
    pub(super) hook: Option<Hook>,
}

// SAFETY: the texts point to bytes that are never changed or freed.
unsafe impl Sync for CSite {}

type Key<'a> = ([&'a [u8]; 3], u32);

static SITES: Mutex<BTreeMap<Key, &CSite>> = Mutex::new(BTreeMap::new());

#[unsafe(no_mangle)]
pub unsafe extern "C" fn actprof_site_get(
    kind: Text,
    name: Text,
    alias: Text,
    skippable: u32,
) -> &'static CSite {
    let _bookkeeping = Bookkeeping::start();
    let _pause = contain(None, || Some(crate::stack().pause()));
    // SAFETY: the header asks for valid texts.
    let texts = [kind, name, alias].map(|text| unsafe { text.bytes() });
    let mut sites = SITES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(site) = sites.get(&(texts, skippable)) {
        return site;
    }
    let texts = texts.map(|bytes| &*Box::leak(Box::<[u8]>::from(bytes)));
    let hook = contain(None, || Some(crate::stack().hook(describe((texts, skippable)))));
    let site = Box::leak(Box::new(CSite {
        watched: hook.as_ref().is_some_and(Hook::may_be_watched).into(),
        skippable,
        texts: texts.map(|bytes| Text { data: bytes.as_ptr(), size: bytes.len() }),
        hook,
    }));
    sites.insert((texts, skippable), site);
    site
}

fn describe((texts, skippable): Key) -> Site {
    let [kind, name, alias] = texts.map(String::from_utf8_lossy);
    let alias = (!alias.is_empty() && alias != name).then_some(alias);
    let skippable = match skippable {
        0 => Skippable::Yes,
        1 => Skippable::ByName,
        _ => Skippable::No,
    };
    alias.into_iter().fold(Site::new(kind, name).skippable(skippable), Site::alias)
}
