//! `--leaks`

use super::findings::Findings;
use super::*;
use actprof_core::Site;
use actprof_filter::Selector;
use actprof_valgrind::findings::{Event, Fault};
use actprof_valgrind::leaks::{LEAKED_BYTES, Leaks, read_sanitizer_findings};
use anyhow::ensure;

const MEMORY_ERRORS: &str = "memory_errors";
const FILE: &str = "leaks.txt";
const SUPPRESSIONS: &str = "leak-suppressions";

pub struct Entry;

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

impl Plugin for Entry {
    fn flag(&self) -> Flag {
        let help = "Find what they leak, under Memcheck or with the compiler's own sanitizer";
        let flag = Flag::new("leaks", Role::Valgrind, help);
        Flag { per_thread: &[LEAKED_BYTES], outputs: &[FILE], ..flag }
    }

    fn settings(&self) -> Vec<clap::Arg> {
        vec![findings::suppressions_setting(SUPPRESSIONS)]
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        findings::launch(setup, launch, Leaks::OPTIONS.map(Into::into).into(), SUPPRESSIONS)?;
        for text in self.selectors(setup.options) {
            if let Some(checks) = flood(&text.parse()?) {
                let advice = "for fewer, add a name, @unit or #1; `actprof list` counts the runs";
                crate::say(
                    "note",
                    &format!("--leaks '{text}' scans all memory twice for {checks}; {advice}"),
                );
            }
        }
        Ok(())
    }

    fn handlers(&self, setup: &Setup, sink: &dyn Sink) -> Result<Vec<Box<dyn Handler>>> {
        let leaks = Leaks::new(setup.work).map_err(anyhow::Error::from_boxed)?;
        sink.note("environment", &format!("leak_checker={}", leaks.tool()));
        let mut handlers: Vec<Box<dyn Handler>> = vec![Box::new(leaks.watch())];
        handlers.extend(only(self, setup, leaks)?);
        Ok(handlers)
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
