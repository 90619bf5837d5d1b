//! The flag `--skip`.

use actprof_plugin::{Flag, Handlers, Plugin, Result, Role, Setup};

/// The plugin behind the flag `--skip`.
pub struct SkipPlugin;

impl Plugin for SkipPlugin {
    fn flag(&self) -> Flag {
        Flag::new("skip", Role::Anywhere, "Do not run the selected actions").changes_output()
    }

    fn install(&self, _: &Setup, handlers: &mut Handlers) -> Result<()> {
        handlers.add_unrestricted(actprof_filter::Skip::new(handlers.selection()?));
        Ok(())
    }
}
