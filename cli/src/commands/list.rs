//! `actprof list`

use crate::compile::Target;
use crate::output;
use crate::view::{Grid, count};
use actprof_core::select::print_name;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Show only these actions
    #[arg(value_name = "SEL", default_value = "*:*")]
    selectors: Vec<String>,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        actprof_core::select::Selection::parse(&self.selectors)?;
        let flags: Vec<_> =
            self.selectors.iter().map(|selector| format!("--count={selector}")).collect();
        let compiled = self.target.probe(&flags)?;
        compiled.say_warnings();
        let report = &compiled.report;
        let mut grid = Grid::new(&["runs", "units"], &["action", "also called"]);
        let mut groups: Vec<_> = report.groups().collect();
        groups.sort_by_key(|rows| &*rows[0].kind != "pass");
        for rows in groups {
            let site = report.site_of(&rows[0]);
            let aliases: Vec<_> =
                site.aliases.iter().map(|alias| print_name(&site.kind, alias)).collect();
            let (runs, units) = (rows.iter().map(|row| row.runs).sum(), rows.len() as u64);
            grid.push(vec![
                count(runs),
                count(units),
                print_name(&site.kind, &site.name),
                aliases.join("  "),
            ]);
        }
        output::print(|out| out.write_all(grid.text().as_bytes()))?;
        Ok(compiled.ended.adopt())
    }
}
