//! Has inferno lay out a tree, and then gives each frame its own text and colour.
//!
//! inferno knows one text for each frame, and for a difference counts no callees. So it is given
//! a number for each frame, by which the frame is found again in its SVG.

use super::View;
use super::tree::{Label, Node, Tree};
use crate::folded::{UNIT, frame};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

const ACTION_COLOR: [u8; 3] = [140, 185, 240];
const UNIT_COLOR: [u8; 3] = [160, 215, 170];
const GAP_COLOR: [u8; 3] = [190, 190, 190];
/// A frame under this part of the whole is left out. It would be a tenth of a pixel wide.
const SMALLEST_PART: u64 = 10_000;
/// How many characters fit across the whole picture, until its script has measured them.
const COLUMNS: f64 = 166.0;

pub enum Shade {
    OfKind,
    /// From -1 to 1.
    Change(f64),
}

pub struct Look {
    /// The start of the tooltip's parentheses.
    pub numbers: String,
    pub shade: Shade,
    pub width: u64,
}

pub fn svg(
    tree: &Tree,
    view: View,
    metric: &str,
    look: impl Fn(&Node) -> Look,
) -> io::Result<Option<String>> {
    let total = tree.root().width;
    if total == 0 || tree.children(tree.root()).is_empty() {
        return Ok(None);
    }
    let (nodes, lines) = numbered(tree);
    let mut options = Options::default();
    options.title = frame(view.title);
    options.subtitle = view.subtitle.map(frame);
    options.count_name = metric.into();
    options.deterministic = true;
    options.min_width = 0.0;
    options.text_truncate_direction = TextTruncateDirection::Right;
    // This mode keeps our order, backwards.
    options.flame_chart = true;
    let mut plain = vec![];
    from_lines(&mut options, lines.iter().rev().map(String::as_str), &mut plain)?;
    let plain = String::from_utf8(plain).map_err(io::Error::other)?;

    let mut pieces = plain.split(FRAME_START);
    let mut svg = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let number = piece.split(' ').next().and_then(|name| name.strip_prefix('n')?.parse().ok());
        let node = nodes[number.filter(|&number: &usize| number < nodes.len()).unwrap_or(0)];
        let drawn = redraw(piece, &tree.labels[node.label], node, look(node), total);
        svg += &drawn.ok_or_else(|| io::Error::other("inferno drew a frame in an unknown form"))?;
    }
    Ok(Some(svg))
}

/// The nodes that are wide enough, and folded lines that call each `n` and its index among them.
fn numbered(tree: &Tree) -> (Vec<&Node>, Vec<String>) {
    let (mut nodes, mut lines, mut path) = (vec![], vec![], String::new());
    let (least, mut pending) = (tree.root().width / SMALLEST_PART, vec![(tree.root(), 0)]);
    while let Some((node, parents_length)) = pending.pop() {
        path.truncate(parents_length);
        let mut children = tree.children(node);
        if !nodes.is_empty() {
            path += &format!(";n{}", nodes.len());
        }
        // The root has no line in which to keep what is left out.
        children.retain(|child| child.width > if nodes.is_empty() { 0 } else { least });
        let own = children.iter().fold(node.width, |own, child| own.saturating_sub(child.width));
        if own > 0 && !nodes.is_empty() {
            lines.push(format!("{} {own}", &path[1..]));
        }
        nodes.push(node);
        pending.extend(children.into_iter().rev().map(|child| (child, path.len())));
    }
    (nodes, lines)
}

const FRAME_START: &str = "<g><title>";

/// `piece` is `TOOLTIP</title><rect .../><text ...>TEXT</text></g>`, and whatever follows.
fn redraw(piece: &str, label: &Label, node: &Node, look: Look, total: u64) -> Option<String> {
    let (shapes, rest) = piece.split_once("</title>")?.1.split_once("</g>")?;
    let (rectangle, text) = shapes.split_once("<text")?;
    let position = text.split_once('>')?.0.trim_end_matches('/');

    let [red, green, blue] = color(label, look.shade);
    let mut rectangle = with_attribute(rectangle, "fill", &format!("rgb({red},{green},{blue})"))?;
    let part = look.width as f64 / total as f64;
    if look.width != node.width {
        rectangle = with_attribute(&rectangle, "width", &format!("{:.4}%", 100.0 * part))?;
        rectangle = with_attribute(&rectangle, "fg:w", &look.width.to_string())?;
    }
    let short = label.function.as_ref().map_or(label.name.clone(), |at| frame(&at.short));
    let mut details = vec![look.numbers];
    if let Some(function) = &label.function {
        details.extend((!node.is_called).then(|| "inlined".into()));
        details.extend(function.source().map(|source| frame(&source)));
        details.extend((short != label.name).then(|| label.name.clone()));
    }
    // The picture's script takes all before the last opening parenthesis for the frame's text.
    let details = details.join("; ").replace('(', "❨").replace(')', "❩");
    let (tooltip, text) =
        (format!("{short} ({details})"), fitted(&short, (part * COLUMNS) as usize));
    let [tooltip, text] = [tooltip, text].map(|text| escaped(&text));
    Some(format!(
        "{FRAME_START}{tooltip}</title>{rectangle}<text{position}>{text}</text></g>{rest}"
    ))
}

fn with_attribute(element: &str, name: &str, value: &str) -> Option<String> {
    let (before, old) = element.split_once(&format!(" {name}=\""))?;
    Some(format!("{before} {name}=\"{value}\"{}", old.split_once('"')?.1))
}

fn fitted(text: &str, columns: usize) -> String {
    match columns {
        _ if text.chars().count() <= columns => text.into(),
        ..3 => String::new(),
        _ => text.chars().take(columns - 2).chain("..".chars()).collect(),
    }
}

fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&apos;")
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
