//! Finding and adding a thread's rows, and the cells that hold their metrics.

use super::*;

impl Ledger {
    #[inline(always)]
    pub(super) fn row(&self, local: &mut Local, thread: usize, action: &Action) -> Option<usize> {
        let id = action.site().id();
        let recent = local.recent[id % RECENT_SITES];
        let is_same = recent.site == id
            && local.input_changes == Input::changes()
            && u64::from(recent.unit_text) == local.unit_text
            && local.unit == *action.unit().name;
        if is_same { Some(recent.row as usize) } else { self.look_up_row(local, thread, action) }
    }

    /// The text nodes of a site's kind and name, in the high and the low half.
    #[inline]
    pub(super) fn names_of(&self, site: &Site) -> Option<u64> {
        let intern = |name| self.intern(None, self.shortened(name));
        *self.names.get_or_init(site, || Some(intern(&site.kind)? << 32 | intern(&site.name)?))
    }

    #[inline(never)]
    pub(super) fn look_up_row(
        &self,
        local: &mut Local,
        thread: usize,
        action: &Action,
    ) -> Option<usize> {
        let (site, unit) = (action.site(), self.shortened(&action.unit().name));
        if local.unit_text == 0 || local.unit != unit {
            unit.clone_into(&mut local.unit);
            local.unit_text = self.find_text(unit).unwrap_or(0);
        }
        let names = self.names_of(site)?;
        if local.input_changes != Input::changes() {
            self.follow_input(local);
        }
        let input = local.input_text << 32;
        let row = match self.find_row(thread, names, input | local.unit_text) {
            Some(row) => row,
            None if self.is_full(local.unit_text == 0) => {
                let others = self.intern(Some(thread), OTHER_UNITS)?;
                return self
                    .find_row(thread, names, others)
                    .or_else(|| self.add_row(thread, names, others));
            }
            None => {
                if local.unit_text == 0 {
                    local.unit_text = self.add_text(Some(thread), unit)?;
                    self.word(root::UNIT_COUNT)?.fetch_add(1, Relaxed);
                }
                self.add_row(thread, names, input | local.unit_text)?
            }
        };
        let unit_text = local.unit_text as u32;
        local.recent[site.id() % RECENT_SITES] =
            Recent { site: site.id(), unit_text, row: row as u32 };
        Some(row)
    }

    #[cold]
    fn follow_input(&self, local: &mut Local) {
        local.input_changes = Input::changes();
        let text = Input::current().and_then(|name| self.intern(None, self.shortened(&name)));
        if std::mem::replace(&mut local.input_text, text.unwrap_or(0)) != local.input_text {
            local.recent.fill(Recent::NONE);
        }
    }

    #[inline]
    fn find_row(&self, thread: usize, names: u64, unit: u64) -> Option<usize> {
        let is_wanted = |&node: &usize| {
            self.node::<{ row::SIZE }>(node).is_some_and(|row| {
                [row::UNIT, row::KIND_AND_NAME, row::THREAD].map(|field| row[field].load(Relaxed))
                    == [unit, names, thread as u64]
            })
        };
        let find = |bucket| self.arena.list(bucket).find(is_wanted);
        let later = self.later_bucket(thread, names, unit).and_then(find);
        later.or_else(|| find(row_bucket(thread, names, unit)))
    }

    #[inline]
    fn later_bucket(&self, thread: usize, names: u64, unit: u64) -> Option<usize> {
        let start = Some(self.get(root::LATER_BUCKETS) as usize).filter(|&start| start != 0)?;
        let early = row_bucket(thread, names, unit) - root::ROW_BUCKETS;
        Some(start.wrapping_add(early * LATER_SPREAD + bucket([unit, names]) % LATER_SPREAD))
    }

    fn is_full(&self, is_new_unit: bool) -> bool {
        self.get(root::ROW_COUNT) >= MAX_ROWS
            || is_new_unit && self.get(root::UNIT_COUNT) >= MAX_UNITS
            || self.arena.used_bytes() >= detail_bytes(self.arena.capacity_bytes())
    }

    fn add_row(&self, thread: usize, names: u64, unit: u64) -> Option<usize> {
        let node = self.alloc(Some(thread), row::SIZE)?;
        let row = self.node::<{ row::SIZE }>(node)?;
        row[row::THREAD].store(thread as u64, Relaxed);
        row[row::KIND_AND_NAME].store(names, Relaxed);
        row[row::UNIT].store(unit, Relaxed);
        let later = self.later_bucket(thread, names, unit);
        self.arena.link(later.unwrap_or_else(|| row_bucket(thread, names, unit)), node);
        self.arena.link(thread + thread::ROWS, node + row::SIBLING);
        if self.word(root::ROW_COUNT)?.fetch_add(1, Relaxed) == EARLY_ROWS
            && let Some(buckets) = self.arena.alloc(BUCKETS * LATER_SPREAD)
        {
            self.set(root::LATER_BUCKETS, buckets as u64);
        }
        Some(node)
    }

    /// The metric's cell in a row.
    #[inline]
    pub(super) fn cell(
        &self,
        row: usize,
        metric: &'static str,
    ) -> Option<&[AtomicU64; cell::SIZE]> {
        let mut link = &self.node::<{ row::SIZE }>(row)?[row::CELLS];
        while let Some(cell) = self.node::<{ cell::SIZE }>(link.load(Relaxed) as u32 as usize) {
            if cell[cell::KEY].load(Relaxed) == key_of(metric) {
                return Some(cell);
            }
            link = &cell[0];
        }
        self.node(self.add_cell(row, metric)?)
    }

    #[cold]
    fn add_cell(&self, row: usize, metric: &'static str) -> Option<usize> {
        let thread = Some(self.get(row + row::THREAD) as usize);
        let (text, node) = (self.metric_text(metric)?, self.alloc(thread, cell::SIZE)?);
        let cell = self.node::<{ cell::SIZE }>(node)?;
        cell[cell::KEY].store(key_of(metric), Relaxed);
        cell[cell::METRIC].store(text, Relaxed);
        self.arena.link(row + row::CELLS, node);
        Some(node)
    }

    fn metric_text(&self, metric: &'static str) -> Option<u64> {
        for slot in &self.metrics {
            let (key, text) = *slot.get_or_init(|| (key_of(metric), self.intern(None, metric)));
            if key == key_of(metric) {
                return text;
            }
        }
        self.intern(None, metric)
    }

    /// Records `values` in cells that are in another order, or are not there yet.
    #[inline(never)]
    pub(super) fn record_each(&self, row: usize, values: &[(&'static str, i64)]) {
        for &(metric, value) in values.iter().rev() {
            self.cell(row, metric).inspect(|cell| add(cell, metric, value));
        }
    }
}

#[inline]
fn row_bucket(thread: usize, names: u64, unit: u64) -> usize {
    root::ROW_BUCKETS + bucket([names, (thread as u64) << 32 ^ unit])
}
