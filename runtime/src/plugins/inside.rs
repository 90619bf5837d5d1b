//! Keeps the code that runs outside compilers out of the shared library.

use actprof_plugin::anyhow::ensure;
use actprof_plugin::{Flag, Handlers, Outputs, Plugin, Report, Result, Settings, Setup};

/// A plugin with only the methods that a compiler process calls. Nothing then refers to its other
/// methods, so the linker drops them and all that they use.
pub struct Inside<P>(pub P);

impl<P: Plugin> Plugin for Inside<P> {
    fn flag(&self) -> Flag {
        self.0.flag()
    }

    fn selectors<'a>(&self, settings: &'a Settings) -> Vec<&'a str> {
        self.0.selectors(settings)
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        self.0.check(settings)
    }

    fn needs_launcher(&self, settings: &Settings) -> bool {
        self.0.needs_launcher(settings)
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        self.0.install(setup, handlers)
    }

    /// Reached only where the program cannot be found. The ledger's metrics need no collecting.
    fn collect(&self, _: &Setup, _: &mut Report, _: &mut Outputs) -> Result<()> {
        ensure!(
            !self.flag().collects,
            "its results are lost, because the actprof program writes them; put that on PATH, or \
             keep {} beside libactprof.so.1",
            crate::collector::BESIDE_LIBRARY
        );
        Ok(())
    }
}
