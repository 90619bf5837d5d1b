//! Two result folders, compared, in every form that `diff`, `gate` and `history` show.

use crate::gate::{Alignment, Diff, Flags, Side, Verdict};
use crate::native::{self, Native};
use crate::runs::Spread;
use crate::view::{self, Format, html, stacks};
use crate::{Catalog, EXIT_OVER_LIMIT, EXIT_REFUSED};
use actprof_results::{Report, Stored, say, side_by_side};
use anyhow::{Result, anyhow};
use std::cell::LazyCell;
use std::io::{self, Write};
use std::path::PathBuf;

type Sources = Result<Vec<[Native; 2]>>;

pub struct Comparison<'a> {
    pub(crate) diff: Diff<'a>,
    dirs: &'a [PathBuf; 2],
    sides: [(&'a Stored, &'a Report); 2],
    sources: LazyCell<Sources, &'a dyn Fn() -> Sources>,
}

impl Comparison<'_> {
    /// Shows `visit` the comparison of the base with the new side. JSON and the page need `all_units`.
    pub fn with<T>(
        dirs: &[PathBuf; 2],
        flags: &Flags,
        all_units: bool,
        visit: impl FnOnce(&Comparison) -> Result<T>,
    ) -> Result<T> {
        let (base, new) = side_by_side(|| Stored::load(&dirs[0]), || Stored::load(&dirs[1]));
        let mut stored = [base?, new?];
        crate::earlier::name_counter(&mut stored);
        let mut alignment = Alignment::new(&mut stored);
        let heads = [0, 1].map(|side| (&*dirs[side], &stored[side].head));
        let [mut in_base, mut in_new] = Spread::load_pair(heads, &mut alignment.notes)?;
        in_base.align(&alignment, true);
        in_new.align(&alignment, false);
        let (base, new) =
            side_by_side(|| Side::new(&stored[0], in_base), || Side::new(&stored[1], in_new));
        let catalog = Catalog(&[&new.totals, &base.totals]);
        let limits = flags.read(catalog)?;
        let mut diff = Diff::new([&base, &new], &alignment, &limits, all_units);
        let load = || -> Sources {
            let mut sources = native::load_pair(dirs)?;
            for sides in &mut sources {
                native::line_up(sides, &alignment);
                sides
                    .iter_mut()
                    .zip(&stored)
                    .for_each(|(side, result)| side.make_relative(&result.head));
            }
            Ok(sources)
        };
        // Native functions take most of the time, and a table in which nothing moved needs none.
        let sources = LazyCell::new(&load as &dyn Fn() -> Sources);
        if all_units || diff.changes.iter().any(|change| change.is_news(diff.verdict)) {
            match &*sources {
                // The verdict does not depend on the functions, so it stands without them.
                Err(error) => {
                    diff.warnings.push(format!("native functions are left out: {error:#}"))
                }
                Ok(_) if diff.verdict == Verdict::Refused => {}
                Ok(sources) => diff.name_functions(sources, catalog, all_units),
            }
        }
        let sides = [(&stored[0], &base.totals), (&stored[1], &new.totals)];
        visit(&Comparison { diff, dirs, sides, sources })
    }

    /// Prints the warnings, and the reasons for a refusal.
    pub fn say_doubts(&self) {
        self.diff.warnings.iter().for_each(|warning| say("warning", &view::printable(warning)));
        self.diff.problems.iter().for_each(|problem| say("error", &view::printable(problem)));
    }

    /// The differential flamegraph, if both sides have stacks.
    pub fn flamegraph(&self) -> Result<Option<String>> {
        let sources = self.sources.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        stacks::differential(sources, &self.diff, Catalog(&[self.sides[1].1, self.sides[0].1]))
    }

    /// With `all`, a table has every action and unit.
    pub fn write(&self, format: Format, all: bool, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Table => out.write_all(view::diff_text(&self.diff, all).as_bytes()),
            Format::Markdown => out.write_all(view::diff_markdown(&self.diff, all).as_bytes()),
            Format::Json => {
                serde_json::to_writer_pretty(&mut *out, &self.diff)?;
                writeln!(out)
            }
            Format::Html => {
                let sources = self.sources.as_deref().unwrap_or_default();
                html::diff_page(&self.diff, self.dirs, self.sides, sources).write(out)
            }
        }
    }

    /// As [`Self::write`], into memory.
    pub fn text(&self, format: Format) -> Result<String> {
        let mut bytes = vec![];
        self.write(format, false, &mut bytes)?;
        Ok(String::from_utf8(bytes)?)
    }

    pub fn exit_code(&self) -> u8 {
        match self.diff.verdict {
            Verdict::Compared | Verdict::Passed => 0,
            Verdict::Failed => EXIT_OVER_LIMIT,
            Verdict::Refused => EXIT_REFUSED,
        }
    }
}
