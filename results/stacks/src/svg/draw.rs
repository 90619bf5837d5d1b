//! Has inferno draw a tree, with a tooltip and a colour for each frame.

use super::View;
use super::tree::{Label, Node, Tree};
use crate::folded::{UNIT, frame};
use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{FuncFrameAttrsMap, Options, TextTruncateDirection, from_lines};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

const ACTION_COLOR: [u8; 3] = [140, 185, 240];
const UNIT_COLOR: [u8; 3] = [160, 215, 170];
const GAP_COLOR: [u8; 3] = [190, 190, 190];
/// A frame under this part of the whole is left out. It would be a tenth of a pixel wide.
const SMALLEST_PART: u64 = 10_000;
/// inferno looks up tooltips and colours by a frame's text, so frames with equal text are numbered
/// with these characters, which have no width.
const INVISIBLE_DIGITS: [char; 4] = ['\u{200b}', '\u{200c}', '\u{200d}', '\u{2060}'];

pub enum Shade {
    OfKind,
    /// From -1 to 1.
    Change(f64),
}

pub struct Look {
    /// The start of the tooltip's parentheses.
    pub numbers: String,
    pub shade: Shade,
}

/// `whole` says what the bottom frame, which is inferno's own, is a number of.
pub fn svg(
    tree: &Tree,
    view: View,
    whole: &str,
    look: impl Fn(&Node) -> Look,
) -> io::Result<Option<String>> {
    let (mut lines, mut tooltips, mut palette) = (vec![], String::new(), PaletteMap::default());
    let (mut path, mut namesakes) = (String::new(), HashMap::<String, usize>::new());
    let least = tree.bottom().width / SMALLEST_PART;
    let towers = tree.children(tree.bottom()).into_iter().filter(|tower| tower.width > 0);
    let mut pending = Vec::from_iter(towers.rev().map(|tower| (tower, 0)));
    while let Some((node, parents_length)) = pending.pop() {
        let (label, look) = (&tree.labels[node.label], look(node));
        let short = label.function.as_ref().map_or(label.name.clone(), |at| frame(&at.short));
        let plain = short.trim_start_matches(|at: char| at.is_whitespace() || at == '#');
        let plain = plain.trim_end_matches(INVISIBLE_DIGITS);
        let earlier = namesakes.entry(plain.into()).or_default();
        let text = format!("{plain}{}", invisible(*earlier));
        *earlier += 1;
        tooltips += &format!("{text}\ttitle={}\n", tooltip(&short, label, node, look.numbers));
        let [r, g, b] = color(label, look.shade);
        palette.insert(&text, Color { r, g, b });

        path.truncate(parents_length);
        path.extend([";", &text]);
        let mut children = tree.children(node);
        children.retain(|child| child.width > least);
        let own = children.iter().fold(node.width, |own, child| own.saturating_sub(child.width));
        lines.extend((own > 0).then(|| format!("{} {own}", &path[1..])));
        pending.extend(children.into_iter().rev().map(|child| (child, path.len())));
    }
    if lines.is_empty() {
        return Ok(None);
    }
    let [r, g, b] = GAP_COLOR;
    palette.insert("", Color { r, g, b });
    let mut options = Options::default();
    options.title = frame(view.title);
    options.subtitle = view.subtitle.map(frame);
    options.count_name = whole.into();
    options.func_frameattrs = FuncFrameAttrsMap::from_reader(tooltips.as_bytes())?;
    options.palette_map = Some(&mut palette);
    options.min_width = 0.0;
    options.text_truncate_direction = TextTruncateDirection::Right;
    // This mode keeps the order of the lines, backwards.
    options.flame_chart = true;
    let mut svg = vec![];
    from_lines(&mut options, lines.iter().rev().map(String::as_str), &mut svg)?;
    String::from_utf8(svg).map(Some).map_err(io::Error::other)
}

fn invisible(number: usize) -> String {
    let base = INVISIBLE_DIGITS.len();
    let rests = std::iter::successors(Some(number), |&rest| (rest >= base).then_some(rest / base));
    rests.map(|rest| INVISIBLE_DIGITS[rest % base]).collect()
}

fn tooltip(short: &str, label: &Label, node: &Node, numbers: String) -> String {
    let mut details = vec![numbers];
    if let Some(function) = &label.function {
        details.extend((!node.is_called).then(|| "inlined".into()));
        details.extend(function.source().map(|source| frame(&source)));
        details.extend((short != label.name).then(|| label.name.clone()));
    }
    // The picture's script takes all before the last opening parenthesis for the frame's text.
    format!("{short} ({})", details.join("; ").replace('(', "❨").replace(')', "❩"))
}

fn color(label: &Label, shade: Shade) -> [u8; 3] {
    match shade {
        Shade::Change(change) => {
            let pale = (250.0 - 160.0 * change.abs().min(1.0).sqrt()) as u8;
            if change > 0.0 { [250, pale, pale] } else { [pale, pale, 250] }
        }
        Shade::OfKind if label.name.starts_with(UNIT) => UNIT_COLOR,
        Shade::OfKind if label.name.starts_with('[') => {
            if label.function.is_none() {
                ACTION_COLOR
            } else {
                GAP_COLOR
            }
        }
        Shade::OfKind => {
            // A warm colour that a function keeps from one picture to the next.
            let mut hasher = DefaultHasher::new();
            label.name.hash(&mut hasher);
            let [red, green, blue, ..] = hasher.finish().to_le_bytes();
            [225 + red % 30, 90 + green % 130, 30 + blue % 40]
        }
    }
}
