//! The flag `--unit`. It selects nothing, and changes what hosts take for every action's unit.

use actprof_core::{Handler, Interest, Site, UnitKind, Wishes};
use actprof_plugin::{Flag, Handlers, Plugin, Result, Role, Settings, Setup};
use anyhow::bail;

/// The plugin behind the flag `--unit`.
pub struct UnitPlugin;

struct Units(UnitKind);

impl Handler for Units {
    fn wishes(&self) -> Wishes {
        let mut wishes = Wishes::default();
        wishes.unit = self.0;
        wishes
    }

    fn interest(&self, _: &Site) -> Interest {
        Interest::Never
    }
}

fn kind(name: &str) -> Result<UnitKind> {
    Ok(match name {
        "function" => UnitKind::Function,
        "op" => UnitKind::Op,
        "line" => UnitKind::Line,
        _ => bail!("'{name}' is no kind of unit; choose function, op or line"),
    })
}

impl Plugin for UnitPlugin {
    fn flag(&self) -> Flag {
        let help = "What a unit is: the function (default), the op, or its FILE:LINE";
        Flag::new("unit", Role::Anywhere, help).value_name("function|op|line")
    }

    fn selectors<'a>(&self, _: &'a Settings) -> Vec<&'a str> {
        vec![]
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        settings.values("unit").into_iter().try_for_each(|name| kind(name).map(drop))
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        if let Some(name) = setup.settings.value("unit").filter(|&name| name != "function") {
            handlers.describe("unit", name);
            handlers.add_unrestricted(Units(kind(name)?));
        }
        Ok(())
    }

    fn trial(&self, _: &str) -> Option<Vec<String>> {
        None
    }
}
