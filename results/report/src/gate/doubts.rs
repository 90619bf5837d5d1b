//! Notes that say how far noise limits what a comparison can show.

use super::{Change, Diff, Side};
use crate::view::count;
use actprof_core::Metric;
use actprof_core::select::print_name;

/// So many actions are needed to tell how much a metric moves in general.
const FEWEST_ACTIONS: usize = 5;
/// Another layout alone has moved an action's instructions by up to this many percent.
const LAYOUT_PERCENT: f64 = 15.0;
/// It has moved none by more than this part of the whole compile.
const LAYOUT_PART: i128 = 100;

impl Diff<'_> {
    pub(super) fn describe_noise(&mut self, sides: [&Side; 2], metrics: &[Metric]) {
        let [fewest, most] = [usize::min, usize::max]
            .map(|pick| pick(sides[0].spread.count(), sides[1].spread.count()));
        for metric in metrics.iter().filter(|metric| !metric.fault) {
            let changes = Vec::from_iter(self.changes.iter().filter(|at| at.metric == metric.name));
            let whole = self.totals.iter().find(|total| total.metric == metric.name);
            let whole = whole.and_then(|total| total.amounts.base).unwrap_or(0);
            let is_rough = fewest == 1 && metric.is_moved_by(Metric::RANDOM_ADDRESSES);
            self.notes.extend((most == 1 && !metric.exact).then(|| of_one_run(metric, &changes)));
            self.notes.extend(is_rough.then(|| of_layout(&changes, whole)).flatten());
            self.notes.extend(of_wide_spread(metric, &changes));
        }
    }
}

/// Says how much a metric that varies between runs moved in general, to read a change against.
fn of_one_run(metric: &Metric, changes: &[&Change]) -> String {
    let moves = changes.iter().filter_map(|change| Some(change.finding.amounts.percent()?.abs()));
    let mut moves = Vec::from_iter(moves);
    moves.sort_by(f64::total_cmp);
    let noise = match moves.get(moves.len() / 2).filter(|_| moves.len() >= FEWEST_ACTIONS) {
        Some(median) => {
            format!("half of the {} actions moved by {median:.0}% or more", moves.len())
        }
        None => "these are too few actions to tell by how much, but 25% is common".into(),
    };
    format!(
        "{} is noisy from run to run, so a change in it need not be the compiler's: {noise}; \
         `actprof run --runs 5` measures the spread",
        metric.name
    )
}

fn of_layout(changes: &[&Change], whole: i64) -> Option<String> {
    let is_small = |change: &&&Change| {
        let amounts = change.finding.amounts;
        amounts.percent().is_some_and(|percent| percent < LAYOUT_PERCENT)
            && (amounts.increase() * LAYOUT_PART < whole.into()
                || amounts.percent().is_some_and(|percent| percent < LAYOUT_PERCENT / 5.0))
    };
    let small = changes.iter().filter(|change| change.fails()).filter(is_small);
    let names = Vec::from_iter(small.map(|change| print_name(change.kind, change.name)));
    (!names.is_empty()).then(|| {
        format!(
            "the growth of {} is small enough to come from another memory layout; measure both \
             sides with --runs 5 to settle it",
            super::coverage::some_of(&names)
        )
    })
}

fn of_wide_spread(metric: &Metric, changes: &[&Change]) -> Option<String> {
    let wide = || changes.iter().filter(|change| change.is_too_noisy && !change.fails());
    let widest = wide().max_by_key(|change| change.finding.spread)?;
    let percent = widest.finding.spread_percent()?;
    let seen = match metric.is_moved_by(Metric::RANDOM_ADDRESSES) {
        true => ", unless it lies in native functions that vary less",
        false => "",
    };
    Some(format!(
        "the spread of {} is too wide to see a change as small as the limit in {} of {} actions{seen}; \
         the most is in {}, ±{percent:.2}%; more --runs narrow it",
        metric.name,
        count(wide().count() as u64),
        count(changes.len() as u64),
        print_name(widest.kind, widest.name)
    ))
}
