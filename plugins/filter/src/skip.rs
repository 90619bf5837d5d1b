use crate::{Selection, Selector, print_name};
use actprof_core::{Abilities, Action, Handler, Interest, PerSite, Site, Skippable};

/// Vetoes the selected actions, except those that the host needs, about which it warns.
pub struct Skip {
    selection: Selection,
    warned: PerSite<()>,
}

impl Skip {
    /// Skips `selection`.
    pub fn new(selection: Selection) -> Self {
        Self { selection, warned: PerSite::default() }
    }
}

impl Handler for Skip {
    fn needs(&self) -> Abilities {
        Abilities { skip: true, repeat: false }
    }

    fn interest(&self, site: &Site) -> Interest {
        self.selection.interest(site)
    }

    fn selects(&self, action: &Action) -> bool {
        self.selection.matches(action)
    }

    fn allows(&self, action: &Action) -> bool {
        self.selection.note_matches(action);
        let site = action.site();
        let reason = match site.skippable {
            Skippable::Yes => return false,
            Skippable::ByName if self.selection.matching(action).any(Selector::is_literal) => {
                return false;
            }
            Skippable::ByName => {
                "other work depends on it, so a wildcard leaves it; name it to skip it"
            }
            Skippable::No => "the compiler requires it",
        };
        self.warned.get_or_init(site, || {
            action
                .sink()
                .warn(&format!("{} was not skipped: {reason}", print_name(&site.kind, &site.name)));
        });
        true
    }
}
