//! The flags of cargo features that this program was built without.
//!
//! They are still accepted, so that the other flags take effect and the report says what is missing.

use super::*;
use anyhow::bail;
use clap::{Arg, ArgAction};

pub struct Absent {
    name: &'static str,
    feature: &'static str,
    role: Role,
    settings: &'static [&'static str],
}

const fn optional(
    name: &'static str,
    feature: &'static str,
    role: Role,
    settings: &'static [&'static str],
) -> Absent {
    Absent { name, feature, role, settings }
}

static OPTIONAL: &[Absent] = &[
    optional("perf", "perf", Role::Native, &["perf-options", "perf-control", "perf-control-event"]),
    optional("trace", "trace", Role::Native, &[]),
    optional("flamegraph", "flamegraph", Role::Native, &["frequency"]),
    optional("itt", "itt", Role::Anywhere, &["itt-pause", "vtune"]),
    optional("heap", "heap", Role::Native, &[]),
    optional("counters", "perf", Role::Native, &["event"]),
    optional("callgrind", "valgrind", Role::Valgrind, &[]),
];

fn built(name: &str) -> Option<&'static dyn Plugin> {
    ALL.iter().copied().find(|plugin| plugin.flag().name == name)
}

/// A stand-in for each optional plugin that is not in [`ALL`].
pub fn stand_ins() -> impl Iterator<Item = &'static dyn Plugin> {
    OPTIONAL.iter().filter(|absent| built(absent.name).is_none()).map(|absent| absent as _)
}

impl Plugin for Absent {
    fn flag(&self) -> Flag {
        Flag::new(self.name, self.role, "")
    }

    fn settings(&self) -> Vec<Arg> {
        let any_value = |name| Arg::new(name).long(name).num_args(0..=1).action(ArgAction::Append);
        self.settings.iter().map(|&name| any_value(name).hide(true)).collect()
    }

    fn handlers(&self, _: &Setup, _: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        bail!(
            "this program was built without it, so it only counts runs; turn on the feature `{}` \
             of actprof-runtime",
            self.feature
        )
    }
}

#[test]
fn a_stand_in_takes_the_flags_of_its_plugin() {
    let shape = |plugin: &dyn Plugin| {
        let mut names: Vec<_> =
            plugin.settings().iter().map(|arg| arg.get_long().map(String::from)).collect();
        names.sort();
        (plugin.flag().role as u8, names)
    };
    for (absent, plugin) in OPTIONAL.iter().filter_map(|absent| Some((absent, built(absent.name)?)))
    {
        assert_eq!(shape(absent), shape(plugin), "--{}", absent.name);
    }
}
