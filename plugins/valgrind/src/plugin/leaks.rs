//! The flag `--leaks`.

use super::findings::{self, Findings};
use crate::findings::{Event, Fault};
use crate::leaks::{LEAKED_BYTES, Leaks, read_sanitizer_findings};
use actprof_core::select::Selector;
use actprof_core::{Measure, Metric, Site};
use actprof_plugin::anyhow::ensure;
use actprof_plugin::{
    Flag, Handlers, Launch, Outputs, Plugin, Report, Result, Role, Setting, Setup, anyhow,
};

const MEMORY_ERRORS: &str = "memory_errors";
const FILE: &str = "leaks.txt";
const SUPPRESSIONS: &str = "leak-suppressions";
const SETTINGS: &[Setting] = &[findings::suppressions_setting(SUPPRESSIONS)];
const METRICS: &[Metric] = &[
    Metric::new(LEAKED_BYTES, Measure::Bytes).exact().fault().per_thread().rank(90),
    Metric::new(MEMORY_ERRORS, Measure::Count).exact().fault(),
];

/// The plugin behind the flag `--leaks`.
pub struct LeaksPlugin;

/// How many checks a selector leads to, if that is thousands for any input of ordinary size.
fn flood(selector: &Selector) -> Option<&'static str> {
    let takes_any = |kind| selector.matches_row(&Site::new(kind, "\0"), "\0") == Some(true);
    if selector.excludes() {
        None
    } else if takes_any("pattern") {
        Some("each pattern attempt, which is some 2,000 checks a function")
    } else {
        takes_any("pass").then_some("each pass on each function, so 2,000 for 20 passes on 50")
    }
}

impl Plugin for LeaksPlugin {
    fn flag(&self) -> Flag {
        let help = "Find what they leak, under Memcheck or with the compiler's own sanitizer";
        let flag = Flag::new("leaks", Role::Valgrind, help);
        flag.settings(SETTINGS).metrics(METRICS).outputs(&[FILE])
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        findings::launch(setup, launch, Leaks::OPTIONS.map(Into::into).into(), SUPPRESSIONS)?;
        for text in self.selectors(setup.settings) {
            if let Some(checks) = flood(&text.parse()?) {
                let advice = "for fewer, add a name, @unit or #1; `actprof list` counts the runs";
                actprof_plugin::say(
                    "note",
                    &format!("--leaks '{text}' scans all memory twice for {checks}; {advice}"),
                );
            }
        }
        Ok(())
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        let leaks = Leaks::new(setup.work).map_err(anyhow::Error::from_boxed)?;
        handlers.describe("leak_checker", leaks.tool());
        handlers.add_unrestricted(leaks.watch());
        handlers.add(leaks)
    }

    fn collect(&self, setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
        let mut found = Findings::default();
        let read = found.read_valgrind(setup, report, (Fault::MemoryError, MEMORY_ERRORS));
        findings::warn(report, LEAKED_BYTES, ("leaked", "byte"), FILE);
        findings::warn(report, MEMORY_ERRORS, ("had", "memory error"), FILE);
        let dropped = read_sanitizer_findings(setup.work, |zone, event| {
            if let Event::Found(_, description) = event {
                found.add(zone, description);
            }
        })?;
        found.write(outputs, FILE)?;
        ensure!(dropped == 0, "{dropped} stacks did not fit; select fewer actions");
        read
    }
}
