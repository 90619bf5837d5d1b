//! Measures the IR before and after an action, and whether the action changed it.
//!
//! It emits `size_before`, `size_after` and `changed` for the compiler's own runs, on any thread.
//! With [`Size::costs`] it also emits what the runs that changed nothing have cost. Cost: two walks
//! over the IR for each run, in a pause. Put it outside the handlers that measure.
//!
//! ```
//! use actprof_core::Stack;
//! use actprof_size::Size;
//!
//! let size = Size::default();
//! let stack = Stack::builder().with(size.costs()).with(size).build();
//! assert!(stack.wishes().records);
//! ```
#![forbid(unsafe_code)]

#[cfg(feature = "plugin")]
pub mod plugin;

use actprof_core::{Action, Handler, Interest, Outcome, PerAction, Site, Wishes};
use std::sync::Arc;

/// Operations or instructions before the action, summed over its runs.
pub const SIZE_BEFORE: &str = "size_before";
/// Operations or instructions after the action, summed over its runs.
pub const SIZE_AFTER: &str = "size_after";
/// What an action that shows only the IR around it, such as a pattern, has added to that IR. It takes
/// the place of the other two sizes.
pub const SIZE_CHANGE: &str = "size_change";
/// The runs that changed the IR.
pub const CHANGED: &str = "changed";
/// Other handlers' metrics, each with the name of its share in runs that changed nothing.
pub const UNCHANGED: [(&str, &str); 2] =
    [("wall_ns", "unchanged_wall_ns"), ("instructions", "unchanged_instructions")];

/// Measures the IR before and after each action.
#[derive(Default)]
pub struct Size(Arc<PerAction<Run>>);

struct Run {
    /// The address of the action's unit, which no other open action shares.
    identity: usize,
    before: Option<Shape>,
    costs: [Option<i64>; UNCHANGED.len()],
}

struct Shape {
    size: i64,
    fingerprint: u64,
    is_surrounding: bool,
}

fn identity(action: &Action) -> usize {
    std::ptr::from_ref(action.unit()).addr()
}

fn shape(action: &Action) -> Option<Shape> {
    action.with_ir(|ir| {
        Some(Shape {
            size: ir.size()?.try_into().ok()?,
            fingerprint: ir.fingerprint()?,
            is_surrounding: ir.is_surrounding(),
        })
    })
}

impl Size {
    /// A second handler for the same stack, which tells this one what each run has cost.
    pub fn costs(&self) -> Costs {
        Costs(self.0.clone())
    }
}

impl Handler for Size {
    fn begin(&self, action: &Action) {
        self.0.push(Run { identity: identity(action), before: shape(action), costs: [None; _] });
    }

    fn end(&self, action: &Action, _: Outcome) {
        let Some(Run { before, costs, .. }) = self.0.pop().filter(|_| !action.is_extra()) else {
            return;
        };
        let Some((before, after)) = before.and_then(|before| Some((before, shape(action)?))) else {
            [SIZE_BEFORE, SIZE_AFTER, CHANGED]
                .into_iter()
                .for_each(|name| action.mark_partial(name));
            let kind = &action.site().kind;
            return action.sink().warn(&format!(
                "--size: the compiler shows no IR for some actions of the kind {kind}, so their \
                 sizes are missing; docs/reference/inspecting.md says which have IR"
            ));
        };
        let is_changed = before.fingerprint != after.fingerprint;
        if before.is_surrounding {
            action.record(SIZE_CHANGE, after.size - before.size);
        } else {
            action.record_all(&[(SIZE_BEFORE, before.size), (SIZE_AFTER, after.size)]);
        }
        action.record(CHANGED, is_changed.into());
        for ((_, share), cost) in UNCHANGED.into_iter().zip(costs) {
            cost.inspect(|&cost| action.record(share, if is_changed { 0 } else { cost }));
        }
    }
}

/// Hears what each run has cost, for the [`Size`] that [`Size::costs`] made it from.
pub struct Costs(Arc<PerAction<Run>>);

impl Handler for Costs {
    fn wishes(&self) -> Wishes {
        let mut wishes = Wishes::default();
        (wishes.ir, wishes.records) = (true, true);
        wishes
    }

    fn interest(&self, _: &Site) -> Interest {
        Interest::Never
    }

    fn recorded(&self, action: &Action, metric: &'static str, value: i64) {
        let Some(index) = UNCHANGED.iter().position(|&(cost, _)| cost == metric) else { return };
        self.0.with_open(|open| {
            if let Some(run) = open.last_mut().filter(|run| run.identity == identity(action)) {
                *run.costs[index].get_or_insert(0) += value;
            }
        });
    }
}
