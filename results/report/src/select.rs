//! `report --select`: the rows and stacks that selectors match.

use crate::native::{Native, POOLED_UNIT, Stack};
use actprof_core::Site;
use actprof_core::select::{Selection, Selector};
use actprof_results::{Report, Stored, Text};
use anyhow::{Result, ensure};
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

/// The union of some selectors, less their exclusions.
pub struct Select(Vec<Selector>);

/// The selectors that match one action's name.
#[derive(Clone)]
pub struct Candidates<'a> {
    selectors: Vec<&'a Selector>,
}

impl Select {
    /// `None` without selectors, which means everything.
    pub fn parse(texts: &[String]) -> Result<Option<Self>> {
        if texts.is_empty() {
            return Ok(None);
        }
        Selection::parse(texts)?;
        let selectors =
            texts.iter().map(|text| text.parse()).collect::<Result<Vec<Selector>, _>>()?;
        for selector in &selectors {
            ensure!(
                selector.matches_row(&Site::pass(""), "").is_some(),
                "--select '{selector}': a report has no run numbers or nesting; use # and / with \
                 `actprof run`"
            );
        }
        Ok(Some(Self(selectors)))
    }

    pub fn candidates(&self, site: Site) -> Candidates<'_> {
        let selectors = self.0.iter().filter(|selector| selector.matches_name(&site)).collect();
        Candidates { selectors }
    }

    /// Keeps the stacks whose innermost action that any selector matches is selected. So excluding an
    /// action leaves those inside it, as it leaves their rows. The report knows the actions' other names.
    pub fn apply_to_stacks(&self, native: &mut Native, report: &Report) {
        let mut known = HashMap::new();
        let mut takes = |stack: &Stack| {
            let verdict = stack.actions.iter().rev().find_map(|action @ (kind, name)| {
                let candidates = known.entry(action.clone());
                let candidates =
                    candidates.or_insert_with(|| self.candidates(report.site(kind, name)));
                // What is not known by unit may be from one that is excluded.
                let is_refused = candidates.refuses(&stack.unit)
                    || &*stack.unit == POOLED_UNIT
                        && candidates.selectors.iter().any(|at| at.excludes());
                (is_refused || candidates.takes(&stack.unit)).then_some(!is_refused)
            });
            verdict == Some(true)
        };
        let mut verdicts = HashSet::new();
        native.stacks.retain(|stack| {
            let is_taken = takes(stack);
            verdicts.insert((stack.actions.clone(), is_taken));
            is_taken
        });
        native.calls.retain(|call| verdicts.contains(&(call.actions.clone(), true)));
        if native.calls.iter().any(|call| verdicts.contains(&(call.actions.clone(), false))) {
            native.calls.clear();
            native.notes.push(
                "calls are counted by action and not by unit, so this selection has none; \
                a run with only this selection counts them"
                    .into(),
            );
        }
    }

    /// Drops the other rows, and warns of each selector that matches none.
    pub fn apply(&self, stored: &mut Stored) {
        let names = Report { names: stored.head.names.clone(), ..Report::default() };
        let mut known = HashMap::new();
        let idle = RefCell::new(Vec::from_iter(self.0.iter().filter(|s| !s.excludes())));
        stored.retain(|kind: &Text, name: &Text| {
            let candidates = known.entry((kind.clone(), name.clone()));
            let candidates =
                candidates.or_insert_with(|| self.candidates(names.site(kind, name))).clone();
            let idle = &idle;
            move |unit: &str| {
                let is_taken = candidates.takes(unit);
                if is_taken {
                    idle.borrow_mut().retain(|selector| !candidates.matches(selector, unit));
                }
                is_taken
            }
        });
        let sites = Vec::from_iter(known.keys().map(|(kind, name)| names.site(kind, name)));
        for selector in idle.into_inner() {
            let advice = match selector.misspelt(&sites).filter(|near| !near.is_empty()) {
                Some(near) => format!("did you mean {}", near.join(" or ")),
                None => "`actprof report --by unit` shows the rows".into(),
            };
            stored.head.warn(format!("--select '{selector}' matches no row; {advice}"));
        }
    }
}

impl Candidates<'_> {
    pub fn takes(&self, unit: &str) -> bool {
        self.any(false, unit) && !self.refuses(unit)
    }

    /// Whether an exclusion matches.
    pub fn refuses(&self, unit: &str) -> bool {
        self.any(true, unit)
    }

    fn any(&self, excludes: bool, unit: &str) -> bool {
        let mut selectors = self.selectors.iter().filter(|at| at.excludes() == excludes);
        selectors.any(|selector| selector.matches_unit(unit))
    }

    fn matches(&self, selector: &Selector, unit: &str) -> bool {
        self.selectors.iter().any(|&own| std::ptr::eq(own, selector)) && selector.matches_unit(unit)
    }
}
