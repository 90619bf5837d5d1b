//! Draws folded stacks.

use crate::folded::{self, UNIT};
use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use std::io;

const ACTION_COLOR: Color = Color { r: 140, g: 185, b: 240 };
const UNIT_COLOR: Color = Color { r: 160, g: 215, b: 170 };
const GAP_COLOR: Color = Color { r: 190, g: 190, b: 190 };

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
    let counts = folded::parse(folded, view.by_unit)?;
    let mut palette = PaletteMap::default();
    for frame in counts.keys().flatten().filter(|frame| frame.starts_with('[')) {
        let color = match frame.split_once("] ") {
            _ if frame.starts_with(UNIT) => UNIT_COLOR,
            Some(_) => ACTION_COLOR,
            None => GAP_COLOR,
        };
        palette.insert(folded::frame(frame), color);
    }
    let lines = counts.iter().map(|(stack, count)| format!("{} {count}", join(stack)));
    draw(lines.collect(), view, palette)
}

/// Draws `new` with each frame red where its own samples grew since `base` and blue where they
/// shrank. Stacks that only `base` has stand in a tower of their own, on a `[removed]` frame.
pub fn diff_svg(base: &str, new: &str, view: View) -> io::Result<Option<String>> {
    let (mut base, new) = (folded::parse(base, view.by_unit)?, folded::parse(new, view.by_unit)?);
    let mut lines = vec![];
    for (stack, count) in &new {
        lines.push(format!("{} {} {count}", join(stack), base.remove(stack).unwrap_or(0)));
    }
    for (stack, count) in &base {
        // The second count is the width, and the second less the first is the change.
        lines.push(format!("[removed];{} {} {count}", join(stack), 2 * count));
    }
    let legend = "red: more samples, blue: fewer, [removed]: stacks that are gone";
    draw(lines, View { subtitle: view.subtitle.or(Some(legend)), ..view }, PaletteMap::default())
}

fn join(stack: &[&str]) -> String {
    stack.iter().map(|name| folded::frame(name)).collect::<Vec<_>>().join(";")
}

fn draw(lines: Vec<String>, view: View, mut palette: PaletteMap) -> io::Result<Option<String>> {
    if lines.is_empty() {
        return Ok(None);
    }
    let mut options = Options::default();
    options.title = folded::frame(view.title);
    options.subtitle = view.subtitle.map(folded::frame);
    options.deterministic = true;
    options.palette_map = Some(&mut palette);
    options.text_truncate_direction = TextTruncateDirection::Right;
    // This mode keeps our order, backwards. Sorted as text, `f2` would split `f` from `f;g`.
    options.flame_chart = true;
    let mut svg = vec![];
    from_lines(&mut options, lines.iter().rev().map(String::as_str), &mut svg)?;
    String::from_utf8(svg).map(Some).map_err(io::Error::other)
}
