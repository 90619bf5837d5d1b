//! The folders that `--dump` saved, and the rows that they belong to.

use super::names::Names;
use actprof_results::Stored;
use serde::Serialize;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// How much of a name the folders of saved IR keep. It must equal the length in plugins/dump.
const NAME_CHARACTERS: usize = 60;

#[derive(Serialize)]
pub struct Reproducer {
    action: usize,
    unit: usize,
    folder: String,
    files: Vec<String>,
}

/// What is left of a name in a folder's name.
fn plain(text: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    let kept = text.trim_start_matches(['-', '.']).chars().take(NAME_CHARACTERS);
    kept.map(|character| if is_plain(character) { character } else { '_' }).collect()
}

fn entries(dir: &Path) -> Vec<String> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let mut names =
        Vec::from_iter(entries.filter_map(|entry| entry.file_name().into_string().ok()));
    // The shorter first, so that run 2 comes before run 10.
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    names
}

/// Those in `dirs` that were saved for a row of `stored`.
pub fn find(dirs: &[PathBuf], stored: &Stored, names: &mut Names) -> Vec<Reproducer> {
    let mut saved = HashMap::<_, Vec<_>>::new();
    for dir in dirs.iter().map(|dir| dir.join("ir")) {
        for name in entries(&dir) {
            if let Some((row, _run)) = name.rsplit_once('-') {
                saved.entry(row.to_owned()).or_default().push(dir.join(&name));
            }
        }
    }
    let (actions, mut found) = (stored.actions(), vec![]);
    for key in actions.names() {
        let start = plain(key.1) + "-";
        if !saved.keys().any(|name| name.starts_with(&start)) {
            continue;
        }
        for row in actions.rows(key) {
            let folders = saved.get(&(start.clone() + &plain(&row.unit))).into_iter().flatten();
            found.extend(folders.map(|folder| Reproducer {
                action: names.actions.index(&(row.kind.clone(), row.name.clone())),
                unit: names.units.index(&row.unit),
                folder: folder.display().to_string(),
                files: entries(folder),
            }));
        }
    }
    found
}
