//! The page of a report.

use super::names::Names;
use super::profile::Profile;
use super::rows::Rows;
use super::source::Source;
use super::{Page, all_printable, metrics, reproducers};
use crate::Catalog;
use crate::native;
use crate::select::Select;
use crate::view::actions::counters;
use crate::view::{doubts, growth, printable};
use actprof_results::{Report, Row, Stored};
use anyhow::Result;
use std::path::PathBuf;

/// `stored` is what `selectors` leave of the sum of `dirs`. `totals` has a row for each of its
/// actions, and `measured` also for those that were not selected.
pub fn report_page(
    (dirs, selectors, with_source): (&[PathBuf], &[String], bool),
    stored: &Stored,
    totals: &Report,
    measured: &[Row],
) -> Result<Page> {
    let ranked = Catalog(&[totals]).by_rank(&totals.actions);
    let metrics = metrics::offered(&ranked, &counters(&totals.actions), &[totals], measured);
    let mut names = Names::default();
    let rows = Rows::new((stored, totals), &metrics, &(), &mut names);
    let select = Select::parse(selectors)?;
    let mut profiles = vec![];
    for mut native in native::load(dirs)? {
        select.iter().for_each(|select| select.apply_to_stacks(&mut native, totals));
        let mut profile = Profile::new(&[(&native, totals)], |_| true, &mut names);
        if with_source {
            profile.add_source(&native, totals, dirs, &mut names);
        }
        profiles.push(profile);
    }
    let has_sizes = growth::has_sizes(totals);
    let findings = if has_sizes { growth::findings(&stored.to_report()) } else { vec![] };
    let program = totals.command.first().and_then(|path| path.rsplit('/').next());
    let page = Page {
        title: program.map_or("Report".into(), printable),
        warnings: all_printable(&doubts(totals)),
        sources: vec![Source::new("command", totals, dirs)],
        scope: selectors.into(),
        metrics,
        sides: vec![rows],
        profiles,
        findings: all_printable(&findings),
        reproducers: reproducers::find(dirs, stored, &mut names),
        ..Page::default()
    };
    Ok(page.with_names(names, &[totals]))
}
