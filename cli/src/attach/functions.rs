//! Which of a file's symbols the `fn:` selectors of a run reach.

use actprof_attach::unit::function_name;
use actprof_core::select::Selector;
use actprof_native::symbols::function_site;
use std::collections::BTreeSet;

/// To demangle all the symbols of a compiler takes seconds, so most selectors are first tried on the
/// symbol as it is.
#[derive(Default)]
pub struct Functions<'a> {
    /// The mangled symbols that are selected as such.
    symbols: BTreeSet<&'a str>,
    /// Each other selector, with a word that every symbol holds which it reaches.
    selectors: Vec<(&'a str, Selector)>,
}

fn is_identifier(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl<'a> Functions<'a> {
    pub fn new(selectors: impl Iterator<Item = &'a str>) -> Self {
        let mut all = Self::default();
        for text in selectors {
            let name = text.strip_prefix("fn:").filter(|name| name.split("::").all(is_identifier));
            match name.and_then(|name| name.rsplit("::").next()).unwrap_or_default() {
                symbol if symbol.starts_with("_Z") || symbol.starts_with("_RN") => {
                    all.symbols.insert(symbol);
                }
                word => {
                    // Mangling abbreviates the names of these constructors of the standard library.
                    let is_spelt = word != "allocator" && !word.starts_with("basic_");
                    let word = if is_spelt { word } else { "" };
                    all.selectors.extend(text.parse().ok().map(|selector| (word, selector)));
                }
            }
        }
        all
    }

    /// The name of the function with this symbol, if it is reached.
    pub fn reached(&self, symbol: &str) -> Option<String> {
        if self.symbols.contains(symbol) {
            return Some(function_name(symbol));
        }
        let mut likely = self.selectors.iter().filter(|(word, _)| symbol.contains(word)).peekable();
        let site = likely.peek().map(|_| function_site(symbol, &function_name(symbol)))?;
        likely.any(|(_, selector)| selector.reaches(&site)).then_some(site.name)
    }
}

#[test]
fn the_short_cuts_reach_what_the_selectors_do() {
    let symbols =
        ["run", "rerun", "_ZN2ns3runEv", "_ZN2ns4Pass3runEi", "_ZNSsC1Ev", "_ZNSaIcEC1Ev"];
    let names =
        ["run", "ns::run", "*run", "_ZN2ns3runEv", "basic_string", "allocator", "run@f", "~^re"];
    for text in names.map(|name| format!("fn:{name}")) {
        let selector: Selector = text.parse().expect("a selector");
        let slowly =
            symbols.map(|symbol| selector.reaches(&function_site(symbol, &function_name(symbol))));
        let functions = Functions::new([&*text].into_iter());
        assert_eq!(symbols.map(|symbol| functions.reached(symbol).is_some()), slowly, "{text}");
    }
}
