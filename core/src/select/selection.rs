use super::{Selector, SelectorError};
use crate::{Action, Interest, PerSite, Scope, Site};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The topic under which a selector's text is noted in the sink when it first matches an action.
pub const MATCHED: &str = "matched";

/// The union of some selectors, less those that start with `!`.
pub struct Selection {
    selectors: Vec<Selector>,
    /// Whether each selector is still to be noted as [`MATCHED`].
    unnoted: Vec<AtomicBool>,
    /// Whether every selector is noted. If it is set late, `unnoted` is only read once more.
    all_noted: AtomicBool,
    sites: PerSite<Vec<NameMatches>>,
}

/// Which of one selector's names fit a site.
struct NameMatches {
    outer: Vec<bool>,
    inner: bool,
}

impl Selection {
    /// Refuses exclusions with nothing to exclude from.
    pub fn new(selectors: Vec<Selector>) -> Result<Self, SelectorError> {
        if let Some(first) = selectors.first().filter(|_| selectors.iter().all(Selector::excludes))
        {
            let cause = "it excludes from nothing; give the flag once more, with '*' for instance";
            return Err(SelectorError::new(&first.text, cause.into()));
        }
        let unnoted =
            selectors.iter().map(|selector| AtomicBool::new(!selector.excludes)).collect();
        Ok(Self { selectors, unnoted, all_noted: false.into(), sites: PerSite::default() })
    }

    /// Parses each text as a selector.
    pub fn parse<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Result<Self, SelectorError> {
        Self::new(texts.into_iter().map(|text| text.as_ref().parse()).collect::<Result<_, _>>()?)
    }

    fn names(&self, site: &Site) -> &[NameMatches] {
        let of = |selector: &Selector| NameMatches {
            outer: selector.outer.iter().map(|step| step.matches_site(site)).collect(),
            inner: selector.inner.matches_site(site),
        };
        self.sites.get_or_init(site, || self.selectors.iter().map(of).collect())
    }

    /// The selectors whose last name fits the site, with their indices.
    fn candidates(&self, site: &Site) -> impl Iterator<Item = (usize, &Selector)> + Clone {
        let names = self.names(site);
        self.selectors.iter().enumerate().filter(|(index, _)| names[*index].inner)
    }

    /// Whether nested actions need to see this site's.
    pub(crate) fn encloses(&self, site: &Site) -> bool {
        self.names(site).iter().any(|names| names.outer.contains(&true))
    }

    /// The cheapest interest with which the selectors can decide on the site's actions.
    pub fn interest(&self, site: &Site) -> Interest {
        let any =
            |test: fn(&Selector) -> bool| self.candidates(site).any(|(_, selector)| test(selector));
        if self.encloses(site) {
            Interest::AskInScope
        } else if !any(|s| !s.excludes) || any(|s| s.excludes && s.is_unconditional()) {
            Interest::Never
        } else if any(Selector::needs_scope) {
            Interest::AskInScope
        } else if any(|s| s.excludes) || !any(Selector::is_unconditional) {
            Interest::Ask
        } else {
            Interest::Always
        }
    }

    /// Whether the action is selected.
    pub fn matches(&self, action: &Action) -> bool {
        let mut included = false;
        for selector in self.matching(action) {
            if selector.excludes {
                return false;
            }
            included = true;
        }
        included
    }

    /// The selectors that match the action, without the exclusions.
    pub fn matching(&self, action: &Action) -> impl Iterator<Item = &Selector> {
        let fitting = self.candidates(action.site()).filter(|(index, _)| self.fits(*index, action));
        fitting.map(|(_, selector)| selector)
    }

    /// Whether the unit, run and nesting are those that a selector asks for.
    fn fits(&self, index: usize, action: &Action) -> bool {
        let selector = &self.selectors[index];
        let mut enclosing = action.scope().into_iter().flat_map(|scope| scope.outwards().skip(1));
        selector.inner.matches_run(action.unit(), action.scope().and_then(Scope::run))
            && selector.outer.iter().enumerate().rev().all(|(depth, step)| {
                enclosing.any(|scope| {
                    scope.action().is_some_and(|(site, unit)| {
                        self.names(site)[index].outer[depth] && step.matches_run(unit, scope.run())
                    })
                })
            })
    }

    /// Tells the sink of the selectors for which this action is the first match.
    #[inline]
    pub fn note_matches(&self, action: &Action) {
        if !self.all_noted.load(Relaxed) {
            self.note_first_matches(action);
        }
    }

    #[inline(never)]
    fn note_first_matches(&self, action: &Action) {
        for (index, unnoted) in self.unnoted.iter().enumerate() {
            if unnoted.load(Relaxed)
                && self.names(action.site())[index].inner
                && self.fits(index, action)
            {
                action.sink().note(MATCHED, &self.selectors[index].text);
                unnoted.store(false, Relaxed);
                self.all_noted.store(self.unnoted.iter().all(|flag| !flag.load(Relaxed)), Relaxed);
            }
        }
    }
}

impl FromStr for Selection {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        Self::parse([text])
    }
}
