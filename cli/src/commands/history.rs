//! `actprof history`, which may first measure the commits that the store lacks.

use crate::revisions::{Measurer, Outcome, Recipe};
use crate::scratch;
use actprof_runtime::say;
use anyhow::{Context, Result, ensure};

#[derive(clap::Args)]
#[command(mut_arg("output", |arg| arg.hide(true)), mut_arg("append", |arg| arg.hide(true)))]
pub struct Args {
    /// First measure the commits of a range, such as v1.0..main, that the store lacks
    #[arg(long, value_name = "RANGE")]
    fill: Option<String>,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    history: actprof_report::history::HistoryArgs,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        self.history.check()?;
        match &self.fill {
            Some(range) => {
                let measurer = Measurer::new(&self.recipe, Some(&self.history.store))?;
                let filled = fill(&measurer, range);
                measurer.interrupts.check().and(filled)?;
            }
            None => ensure!(!self.recipe.has_command(), "a command needs --fill RANGE"),
        }
        self.history.execute()
    }
}

fn fill(measurer: &Measurer, range: &str) -> Result<()> {
    let commits = measurer.repository.line(range).with_context(|| format!("--fill {range}"))?;
    ensure!(!commits.is_empty(), "--fill {range} holds no commit; write it as OLDER..NEWER");
    let scratch = scratch::dir()?;
    for (index, commit) in commits.iter().enumerate() {
        if measurer.stored(commit)?.iter().any(|entry| entry.workload == measurer.workload) {
            continue;
        }
        let side = format!("commit {} of {}", index + 1, commits.len());
        let (inputs, dir) = (Default::default(), scratch.path().join("result"));
        if let Outcome::Broken(reason) =
            measurer.measure((&side, commit), (commit, &inputs), &dir)?
        {
            say("stepping over it", &reason);
        }
    }
    Ok(())
}
