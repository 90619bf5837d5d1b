//! A history as one page. script/history.js draws it.

use super::History;
use super::moves::Shown;
use super::table::{commits_of, headline, percent};
use crate::view::html::STYLE;
use crate::view::{Measure, printable};
use actprof_core::select::print_name;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

pub fn write(history: &History, comparisons: &[Shown], out: &mut dyn Write) -> io::Result<()> {
    let (commits, metric) = (&history.commits, history.metric.name);
    let mut actions = BTreeMap::<_, Vec<Option<i64>>>::new();
    for (at, commit) in commits.iter().enumerate() {
        for action in &commit.actions {
            let values = actions.entry((action.kind, action.name));
            values.or_insert_with(|| vec![None; commits.len()])[at] =
                action.metrics.get(metric).copied();
        }
    }
    let places: HashMap<_, _> = commits.iter().map(|at| &*at.commit.hash).zip(0_usize..).collect();
    let moves = [(&history.steps, false), (&history.drifts, true)].map(|(moves, is_drift)| {
        Vec::from_iter(moves.iter().map(|moved| {
            json!({
                "isDrift": is_drift,
                "from": places.get(&*moved.since),
                "to": places.get(&*moved.commit),
                "commits": commits_of(moved, is_drift),
                "action": print_name(&moved.kind, &moved.name),
                "change": format!("{} {}", percent(moved.amounts), printable(&moved.metric)),
                "isGrowth": moved.amounts.increase() > 0,
                "cause": printable(&Vec::from_iter(moved.function.iter().chain(&moved.source).cloned()).join("  ")),
                "comparison": moved.comparison,
            })
        }))
    });
    let comparison = |shown: &Shown| {
        let page = shown.page.as_deref().map(packed).transpose()?;
        io::Result::Ok(json!({"table": shown.table, "page": page}))
    };
    let data = json!({
        "title": headline(history),
        "notes": Vec::from_iter(history.notes.iter().map(|note| printable(note))),
        "metric": printable(metric),
        "measure": Measure::of(history.metric),
        "commits": Value::from_iter(commits.iter().map(|at| json!({
            "hash": at.commit.short(),
            "subject": printable(&at.commit.subject),
            "time": at.commit.time,
            "breakReason": at.break_reason.as_deref().map(printable),
        }))),
        "total": Value::from_iter(commits.iter().map(|commit| commit.metrics.get(metric).copied())),
        "actions": Value::from_iter(actions.iter().map(|((kind, name), values)| {
            json!({"name": print_name(kind, name), "values": values})
        })),
        "moves": moves.concat(),
        "comparisons": comparisons.iter().map(comparison).collect::<io::Result<Value>>()?,
    });
    write!(
        out,
        include_str!("page.html"),
        style = [STYLE, include_str!("../view/html/style/history.css")].concat(),
        // Without a `<`, nothing in the data can end its element.
        data = data.to_string().replace('<', "\\u003c"),
        script = include_str!("../view/html/script/history.js"),
    )
}

fn packed(page: &str) -> io::Result<String> {
    let mut packer = GzEncoder::new(vec![], Compression::default());
    packer.write_all(page.as_bytes())?;
    Ok(BASE64_STANDARD.encode(packer.finish()?))
}
