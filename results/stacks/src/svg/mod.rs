//! Flamegraphs of one profile, and of the change between two.

mod draw;
mod tree;

use crate::Stacks;
use crate::folded;
use draw::{Look, Shade};
use std::io;
use tree::{Node, Tree};

const REMOVED: &str = "[removed]";

/// How to draw a flamegraph.
#[derive(Clone, Copy, Debug, Default)]
pub struct View<'a> {
    /// The heading.
    pub title: &'a str,
    /// A second line under it.
    pub subtitle: Option<&'a str>,
    /// A tower for each unit, and not one for each action.
    pub by_unit: bool,
}

/// Draws folded stacks as an interactive SVG. Equal stacks add up, so the texts of several runs may
/// be joined. Returns `None` if there are no samples, and an error if a line is malformed.
pub fn svg(folded: &str, view: View) -> io::Result<Option<String>> {
    draw_stacks(&folded::read(folded)?, crate::SAMPLES, view)
}

/// As [`draw_change`], for folded stacks.
pub fn diff_svg(base: &str, new: &str, view: View) -> io::Result<Option<String>> {
    draw_change(&folded::read(base)?, &folded::read(new)?, crate::SAMPLES, view)
}

/// Draws stacks whose values are of `metric`. Returns `None` if there are none.
pub fn draw_stacks(stacks: &Stacks, metric: &str, view: View) -> io::Result<Option<String>> {
    let mut tree = Tree::default();
    tree.add(stacks, view.by_unit, |node, value| node.width = node.width.saturating_add(value));
    let total = tree.root().width;
    draw::svg(&tree, view, metric, |node| {
        let numbers =
            format!("{} {metric}, {:.2}%", grouped(node.width), percent(node.width, total));
        Look { numbers, shade: Shade::OfKind }
    })
}

/// Draws `new`, with each frame red where it and its callees grew since `base` and blue where they
/// shrank. The stacks that only `base` has stand beside it, on a `[removed]` frame.
pub fn draw_change(
    base: &Stacks,
    new: &Stacks,
    metric: &str,
    view: View,
) -> io::Result<Option<String>> {
    let mut tree = Tree::with_root_frame();
    tree.add(base, view.by_unit, |node, value| node.base = node.base.saturating_add(value));
    tree.add(new, view.by_unit, |node, value| node.new = node.new.saturating_add(value));
    tree.set_removed_apart(REMOVED);
    let largest = tree.nodes().skip(2).map(|node| node.new.abs_diff(node.base)).max().unwrap_or(0);
    let look = |node: &Node| {
        let (base, new) = (grouped(node.base), grouped(node.new));
        let share = percent(node.new, tree.root().new);
        let growth = percent(node.new, node.base) - 100.0;
        let numbers = match (node.base, node.new) {
            (_, 0) => format!("{base} {metric} in base, none now"),
            (0, _) => format!("{new} {metric}, {share:.2}% of new; none in base"),
            _ => format!("{new} {metric}, {share:.2}% of new; {growth:+.2}% from {base} in base"),
        };
        let change = (node.new as f64 - node.base as f64) / largest.max(1) as f64;
        Look { numbers, shade: Shade::Change(change) }
    };
    let legend = format!("width: new {metric}; red: more, blue: fewer; {REMOVED}: only in base");
    let view = View { subtitle: view.subtitle.or(Some(&legend)), ..view };
    draw::svg(&tree, view, &format!("{metric}, new and removed"), look)
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole as f64
}

fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
