//! Fits the warnings of single processes to the run as a whole.

use actprof_results::{Gathered, Report};
use std::collections::{BTreeSet, HashMap};

/// How many different warnings of its processes a run keeps.
const MOST_WARNINGS: usize = 1000;
/// A handler that suspects other threads ends its warning with this, and does not know the host.
const THREADS_ADVICE: &str = "turn the compiler's threads off";
const THREADS_FLAG: &str = "--mlir-disable-threading";

/// Bounds the warnings of a large build. Those that start alike take turns with the others, so the
/// rare ones stay.
pub fn thin_out(gathered: &mut Gathered) {
    let Some(all) = gathered.notes.get_mut("warning").filter(|all| all.len() > MOST_WARNINGS)
    else {
        return;
    };
    let mut turns = HashMap::<&str, usize>::new();
    let mut ranked = vec![];
    for warning in all.iter() {
        let turn = turns.entry(warning.split(' ').next().unwrap_or_default()).or_default();
        *turn += 1;
        ranked.push((*turn, warning));
    }
    ranked.sort();
    let left_out = format!("{} more warnings are left out", all.len() - MOST_WARNINGS);
    let kept = ranked.into_iter().take(MOST_WARNINGS).map(|(_, warning)| warning.clone());
    *all = BTreeSet::from_iter(kept.chain([left_out]));
}

/// Names the flag that turns the threads off where it would help, and gives other advice where they
/// were off already.
pub fn advise_on_threads(report: &mut Report) {
    let threading = report.environment.get("threading");
    let were_off = threading.is_some_and(|state| state == "off")
        || report.command.iter().any(|word| word.contains(&THREADS_FLAG[1..]));
    let advice = match threading {
        _ if were_off => {
            "MLIR's threads were off, so those are others of the program; select only \
                          actions that keep their work on their own thread"
                .into()
        }
        Some(_) => format!("{THREADS_ADVICE} ({THREADS_FLAG})"),
        None => {
            format!("{THREADS_ADVICE} if it has a flag for that, or select the actions on them")
        }
    };
    for warning in &mut report.warnings {
        if let Some(cause) = warning.strip_suffix(THREADS_ADVICE) {
            *warning = format!("{cause}{advice}");
        }
    }
}
