//! `actprof report`

use crate::native::ranking::Scope;
use crate::native::{self, Native};
use crate::select::Select;
use crate::view::{self, Export, Format, Grid, Sums, Symbols, html, markdown, stacks};
use crate::{Budgets, gate, output};
use actprof_callgrind::INSTRUCTIONS;
use actprof_results::{Report, Row, Stored};
use actprof_stacks::SAMPLES;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Result folders or report.json files; several are summed
    #[arg(value_name = "DIR", default_value = actprof_results::DEFAULT_DIR)]
    dirs: Vec<PathBuf>,
    /// What gets a row [default: action; unit for JSON]
    #[arg(long)]
    by: Option<By>,
    /// Show only these actions, and only their stacks
    #[arg(long, value_name = "SEL")]
    select: Vec<String>,
    /// Rank the functions that call this native function; with --by line, their lines
    #[arg(long, value_name = "SYMBOL", conflicts_with = "callees")]
    callers: Option<String>,
    /// Rank the functions that this native function calls
    #[arg(long, value_name = "SYMBOL")]
    callees: Option<String>,
    /// What ranks native functions where the folders have several metrics [default: instructions for --by
    /// symbol, samples for --flamegraph]
    #[arg(long)]
    metric: Option<String>,
    /// How to print the results
    #[arg(long, default_value = "table")]
    format: Format,
    /// Put the source of the costliest functions into the page of --format html
    #[arg(long)]
    with_source: bool,
    /// Also write one flamegraph of all the folders
    #[arg(long, value_name = "FILE.svg")]
    flamegraph: Option<PathBuf>,
    /// Print only this metric's sum over the selected actions; refused unless it was measured in full
    #[arg(long, value_name = "METRIC", conflicts_with_all = ["by", "format", "callers", "callees"])]
    total: Option<String>,
    /// Print each action's totals for a tracker of benchmarks
    #[arg(long, value_name = "TRACKER", conflicts_with_all = ["by", "format", "callers", "callees", "total"])]
    export: Option<Export>,
    #[command(flatten)]
    budgets: Budgets,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    /// Each action, summed over its units
    Action,
    /// Each action on each of its units
    Unit,
    /// Each unit, summed over the actions on it
    Function,
    #[value(alias = "input")]
    /// Each compiled input, summed over its actions
    File,
    /// Each native function of the compiler, by its instructions or samples
    Symbol,
    /// Each source line of the compiler, by its instructions or samples
    Line,
}

impl Args {
    pub fn execute(self) -> Result<u8> {
        let has_budgets = !self.budgets.check()?.is_empty();
        let stored = self.merged()?;
        let whole = has_budgets.then(|| stored.clone());
        self.show(stored)?;
        whole.map_or(Ok(0), |whole| self.budgets.judge(&whole))
    }

    fn show(&self, mut stored: Stored) -> Result<()> {
        if let Some(metric) = &self.total {
            let (total, _) = gate::total(&stored, metric, &self.select)?;
            return output::print(|out| writeln!(out, "{total}"));
        }
        let scope = match (&self.callers, &self.callees) {
            (Some(symbol), _) => Scope::Callers(symbol),
            (_, Some(symbol)) => Scope::Callees(symbol),
            _ => Scope::All,
        };
        let (is_native, is_page) =
            (matches!(self.by, Some(By::Symbol | By::Line)), self.format == Format::Html);
        let is_around = !matches!(scope, Scope::All);
        ensure!(
            !is_around || (is_native || self.by.is_none()) && !is_page,
            "--callers and --callees list native functions; give them alone or with --by line, and not \
             with --format html, whose page has them all"
        );
        ensure!(
            is_page || !self.with_source,
            "--with-source is for the page; give --format html too"
        );
        ensure!(
            self.metric.is_none() || is_native || is_around || self.flamegraph.is_some(),
            "--metric chooses among native functions; give it with --by symbol or --flamegraph"
        );
        let select = Select::parse(&self.select)?;
        let mut totals = stored.to_totals();
        let measured = totals.actions.clone();
        if let Some(select) = &select {
            select.apply(&mut stored);
            totals = stored.to_totals();
        }
        if let Some(export) = self.export {
            let figures = export.of(&totals)?;
            return output::print(|out| writeln!(out, "{figures:#}"));
        }
        let native = |preferred| self.native(preferred, select.as_ref(), &totals);
        if let Some(path) = &self.flamegraph {
            stacks::save(stacks::merged(native(SAMPLES)?.as_ref())?.as_deref(), path)?;
        }
        if is_page {
            let request = (&self.dirs[..], &self.select[..], self.with_source);
            let page = html::report_page(request, &stored, &totals, &measured)?;
            return output::print(|out| page.write(out));
        }
        let by = self.by.unwrap_or(if self.format == Format::Json { By::Unit } else { By::Action });
        if is_native || is_around {
            return self.print_symbols(native(INSTRUCTIONS)?, scope, &totals);
        }
        let sums = match by {
            By::Function => Some(Sums::by_function(&stored, &totals)),
            By::File => Some(Sums::by_file(&stored, &totals)),
            By::Action | By::Unit | By::Symbol | By::Line => None,
        };
        output::print(|out| match (self.format, sums) {
            (Format::Json, Some(sums)) => sums.write_json(&totals, out),
            (Format::Json, None) if by == By::Action => totals.write_json(out),
            (Format::Json, None) => stored.write_json(out),
            (_, Some(sums)) => self.print(&totals, &view::sums(&totals, &sums, &measured), out),
            (_, None) => {
                let units: Vec<Row>;
                let rows = if by == By::Unit {
                    units = stored.to_report().actions;
                    &units
                } else {
                    &totals.actions
                };
                let mut grid = view::actions(&totals, rows, &measured, by == By::Unit, None);
                if view::growth::has_sizes(&totals) {
                    grid.notes.extend(view::growth::findings(&stored.to_report()));
                }
                self.print(&totals, &grid, out)
            }
        })
    }

    /// The selected stacks of the source that `--metric` names, or else of any.
    fn native(
        &self,
        preferred: &str,
        select: Option<&Select>,
        totals: &Report,
    ) -> Result<Option<Native>> {
        let mut sources = native::read(&self.dirs)?;
        sources.retain(|source| self.metric.as_ref().is_none_or(|metric| metric == source.metric));
        if let Some(select) = select {
            sources.iter_mut().for_each(|source| select.apply_to_stacks(source, totals));
        }
        sources.iter_mut().for_each(|source| source.make_relative(totals));
        let rank = |source: &Native| (source.stacks.is_empty(), source.metric != preferred);
        Ok(sources.into_iter().min_by_key(rank))
    }

    fn print_symbols(&self, native: Option<Native>, scope: Scope, totals: &Report) -> Result<()> {
        let mut native = native.with_context(|| {
            let metric = self.metric.as_deref().unwrap_or("samples or instructions");
            format!(
                "there are no {metric} by native function; name the folder of a run \
                 with --flamegraph, --instructions or --callgrind"
            )
        })?;
        native.add_advice();
        let symbols = Symbols::new(&native, scope, self.by == Some(By::Line), totals)?;
        output::print(|out| match self.format {
            Format::Json => symbols.write_json(totals, out),
            format => self.print(totals, &symbols.grid(format == Format::Markdown), out),
        })
    }

    fn print(&self, report: &Report, grid: &Grid, out: &mut dyn Write) -> io::Result<()> {
        let doubts = view::doubts(report);
        if self.format == Format::Markdown {
            return write!(out, "{}{}", markdown::doubts("Warning", &doubts), grid.markdown());
        }
        for doubt in doubts {
            writeln!(out, "warning: {}", view::printable(&doubt))?;
        }
        out.write_all(grid.text().as_bytes())
    }

    fn merged(&self) -> Result<Stored> {
        let (mut stored, mut seen) = (Stored::default(), BTreeSet::new());
        for dir in &self.dirs {
            stored.merge(Stored::load(dir)?);
            if dir.canonicalize().is_ok_and(|real| !seen.insert(real)) {
                stored.head.warn(format!("{} is named again, and counted again", dir.display()));
            }
        }
        if self.dirs.len() > 1 {
            // They are not beside wherever the sum is saved.
            stored.head.files.clear();
        }
        Ok(stored)
    }
}
