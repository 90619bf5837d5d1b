//! Flamegraphs of the stacks in result folders.

use crate::Catalog;
use crate::gate::Diff;
use crate::native::Native;
use actprof_stacks::svg::View;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

/// The flamegraph of a source, if it has stacks.
pub fn merged(native: Option<&Native>) -> Result<Option<String>> {
    let Some(native) = native else { return Ok(None) };
    let title = match (native.is_estimated, native.has_callers) {
        (true, _) => {
            format!("Exact {} by function, under callers that are estimated", native.metric)
        }
        (_, true) => "Sampled stacks".into(),
        _ => format!("Exact {} by function", native.metric),
    };
    let view = View { title: &title, ..View::default() };
    Ok(actprof_stacks::svg::draw_stacks(&native.to_stacks(), native.metric, view)?)
}

/// The differential flamegraph of the source behind the first metric that has one. If no compared
/// metric has, it is of what there is, and says so.
pub fn differential(
    sources: &[[Native; 2]],
    diff: &Diff,
    catalog: Catalog,
) -> Result<Option<String>> {
    let mut changes = Vec::from_iter(&diff.changes);
    changes.sort_by_key(|change| !change.fails());
    let behind = changes.iter().find_map(|change| {
        sources.iter().find(|[base, _]| change.is_explained_by(catalog.get(base.metric)))
    });
    let Some([base, new]) = behind.or(sources.first()) else { return Ok(None) };
    let title =
        match changes.first().filter(|first| !first.is_explained_by(catalog.get(base.metric))) {
            Some(first) => format!("Change in {}, which do not show {}", base.metric, first.metric),
            None => format!("Change in {}", base.metric),
        };
    let view = View { title: &title, ..View::default() };
    Ok(actprof_stacks::svg::draw_change(&base.to_stacks(), &new.to_stacks(), base.metric, view)?)
}

/// Writes what `--flamegraph` asked for.
pub fn save(svg: Option<&str>, path: &Path) -> Result<()> {
    let svg = svg.context(
        "--flamegraph: stacks are missing; name folders from `actprof run --flamegraph` or \
         `--instructions`, and select only actions that it measured",
    )?;
    fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))
}
