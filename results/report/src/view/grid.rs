//! Aligned columns.

use super::{markdown, printable};
use unicode_width::UnicodeWidthStr;

/// A C++ name can be thousands of characters long; it must not widen every other row.
const WIDEST_PADDING: usize = 48;

/// Columns of numbers, then columns of names, which come last because they can be long.
pub struct Grid {
    number_columns: usize,
    /// The rows of cells, of which the first is the heading.
    rows: Vec<Vec<String>>,
    /// Lines that follow the table.
    pub notes: Vec<String>,
}

impl Grid {
    pub fn new(numbers: &[&str], names: &[&str]) -> Self {
        let heading = numbers.iter().chain(names).map(|title| printable(title)).collect();
        Self { number_columns: numbers.len(), rows: vec![heading], notes: vec![] }
    }

    pub fn push(&mut self, mut cells: Vec<String>) {
        cells.resize(self.rows[0].len(), String::new());
        self.rows.push(cells);
    }

    pub fn text(&self) -> String {
        let width = |column: usize| {
            let widths =
                self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width());
            widths.filter(|&width| width <= WIDEST_PADDING).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.rows[0].len()).map(width).collect();
        let line = |row: &Vec<String>| {
            let padded = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                if column < self.number_columns {
                    padding + cell
                } else {
                    format!("{cell}{padding}")
                }
            });
            padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        self.rows
            .iter()
            .map(line)
            .chain(self.notes.iter().cloned())
            .map(|line| line + "\n")
            .collect()
    }

    /// The same table for GitHub, with the names first.
    pub fn markdown(&self) -> String {
        let line = |row: &[String], name: fn(&str) -> String| {
            let (numbers, names) = row.split_at(self.number_columns.min(row.len()));
            let numbers = numbers.iter().map(|cell| markdown::plain(cell));
            let titles = &self.rows[0][self.number_columns..];
            // A comment is read and not pasted, so a unit that is a path looks like one.
            let names = names.iter().zip(titles).map(|(cell, title)| match &**title {
                "unit" | "function" => name(&cell.replace("\\/", "/")),
                _ => name(cell),
            });
            let cells = names.chain(numbers);
            cells.map(|cell| format!("| {} ", cell.replace('|', "\\|"))).collect::<String>() + "|\n"
        };
        let mut text = line(&self.rows[0], markdown::plain);
        text += &"|:--".repeat(self.rows[0].len() - self.number_columns);
        text += &("|--:".repeat(self.number_columns) + "|\n");
        text.extend(self.rows[1..].iter().map(|row| line(row, markdown::code)));
        text.extend(self.notes.iter().map(|note| format!("\n{}\n", markdown::plain(note))));
        text
    }
}
