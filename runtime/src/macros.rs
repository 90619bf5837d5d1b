//! One line for each pass.

use actprof_core::{Bookkeeping, Hook, IntoUnit, Site, Unit};

/// Runs a closure as the pass `name` on `unit`, under the process's [`stack`](crate::stack).
///
/// It gives the closure's result, or `None` if the pass was skipped. `unit` is a `&str` or `String`.
/// It is evaluated only if a handler wants the pass, and then copied, so the closure may change the
/// IR that the name came from.
///
/// ```
/// # struct Function { name: String, body: Vec<u32> }
/// # let mut function = Function { name: "main".into(), body: vec![2, 1, 2] };
/// # fn sort(function: &mut Function) { function.body.sort() }
/// # fn verify(body: &mut Vec<u32>) -> Result<(), String> { Ok(()) }
/// use actprof_runtime::pass;
///
/// pass!("sort", &function.name, || sort(&mut function));
/// # assert_eq!(function.body, [1, 2, 2]);
///
/// // Given IR that is `Clone` and a pass that returns a `Result`, `--repeat` copies the IR and not
/// // the process, and an `Err` counts as a failure.
/// pass!("verify", &function.name, &mut function.body, verify).transpose()?;
/// # Ok::<(), String>(())
/// ```
#[macro_export]
macro_rules! pass {
    ($name:literal, $($rest:tt)+) => {
        $crate::action!($crate::Site::pass($name), $($rest)+)
    };
}

/// As [`pass!`], for any [`Site`]. The site is made once, so it cannot depend on local variables.
///
/// ```
/// use actprof_runtime::{Site, Skippable, action};
///
/// let sum = action!(Site::new("analysis", "sum").skippable(Skippable::No), "main", || 6 * 7);
/// assert_eq!(sum, Some(42));
/// ```
#[macro_export]
macro_rules! action {
    ($site:expr, $unit:expr, $body:expr $(,)?) => {{
        let (hook, unit) = $crate::action!(@prepare $site, $unit);
        hook.run(|| unit.get(), $body)
    }};
    ($site:expr, $unit:expr, $ir:expr, $pass:expr $(,)?) => {{
        let (hook, unit) = $crate::action!(@prepare $site, $unit);
        hook.run_on(|| unit.get(), $ir, $pass)
    }};
    (@prepare $site:expr, $unit:expr) => {{
        static ACTPROF_HOOK: ::std::sync::LazyLock<$crate::Hook> =
            ::std::sync::LazyLock::new(|| $crate::macros::hook(|| $site));
        let hook: &$crate::Hook = &ACTPROF_HOOK;
        (hook, $crate::macros::UnitCopy::if_watched(hook, || $unit))
    }};
}

pub fn hook(site: fn() -> Site) -> Hook {
    let _bookkeeping = Bookkeeping::start();
    crate::stack().hook(site())
}

/// Made and freed as bookkeeping, so that it is not counted as the enclosing pass's memory.
pub struct UnitCopy(Option<Unit<'static>>);

impl UnitCopy {
    #[inline]
    pub fn if_watched<'a>(hook: &Hook, unit: impl IntoUnit<'a>) -> Self {
        Self(hook.is_watched().then(|| {
            let _bookkeeping = Bookkeeping::start();
            unit.into_unit().to_static()
        }))
    }

    #[inline]
    pub fn get(&self) -> Unit<'_> {
        self.0.as_ref().map_or_else(Unit::default, |unit| Unit {
            name: unit.name.as_ref().into(),
            symbol: unit.symbol.as_deref().map(Into::into),
        })
    }
}

impl Drop for UnitCopy {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            let _bookkeeping = Bookkeeping::start();
            self.0 = None;
        }
    }
}
