//! The flag `--dump`.

use crate::store::INDEX;
use crate::{Dump, Store};
use actprof_core::{Handler, Interest, Site, Wishes};
use actprof_plugin::anyhow::Context;
use actprof_plugin::{Flag, Handlers, Outputs, Plugin, Report, Result, Role};
use actprof_plugin::{Setting, Settings, Setup, Takes};
use std::fs;
use std::path::PathBuf;

const FOLDER: &str = "ir";
const LIMIT: &str = "dump-limit";
const DEFAULT_LIMIT: &str = "256";
const SETTINGS: &[Setting] =
    &[Setting::new(LIMIT, Takes::One("MIB"), "Stop saving IR at this many MiB [default: 256]")];

/// The plugin behind the flag `--dump`.
pub struct DumpPlugin;

/// States the wishes of the dumping handler, which the selection around that handler would hide.
struct Wishing(Wishes);

impl Handler for Wishing {
    fn wishes(&self) -> Wishes {
        self.0
    }

    fn interest(&self, _: &Site) -> Interest {
        Interest::Never
    }
}

fn limit_bytes(settings: &Settings) -> Result<u64> {
    let text = settings.value(LIMIT).unwrap_or(DEFAULT_LIMIT);
    let bytes =
        text.parse::<u64>().ok().filter(|&mib| mib > 0).and_then(|mib| mib.checked_mul(1 << 20));
    bytes
        .with_context(|| format!("--{LIMIT} needs a number of MiB, such as 1024, and not '{text}'"))
}

/// The work folder lies in the result folder, and its path holds wherever the compiler has moved.
fn folder(setup: &Setup) -> PathBuf {
    setup.work.with_file_name(FOLDER)
}

impl Plugin for DumpPlugin {
    fn flag(&self) -> Flag {
        let help = "Save their IR before and after, with a script that reruns each";
        Flag::new("dump", Role::Anywhere, help).settings(SETTINGS).outputs(&[])
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        limit_bytes(settings).map(drop)
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        let dump = Dump::new(Store::new(&folder(setup), setup.work, limit_bytes(setup.settings)?));
        handlers.add_unrestricted(Wishing(dump.wishes()));
        handlers.add(dump)
    }

    /// The files are in their places already, where a user can reach them while a pass hangs. Each
    /// steps aside to be claimed, since only a free name can be.
    fn collect(&self, setup: &Setup, _: &mut Report, outputs: &mut Outputs) -> Result<()> {
        let aside = setup.work.join("dump-aside");
        for saved in setup.work.join(INDEX).read_dir().into_iter().flatten() {
            let name = saved?.file_name();
            for file in folder(setup).join(&name).read_dir()?.collect::<Result<Vec<_>, _>>()? {
                fs::rename(file.path(), &aside)?;
                let name = format!("{FOLDER}/{}/{}", name.display(), file.file_name().display());
                fs::rename(&aside, outputs.claim(&name)?)?;
            }
        }
        Ok(())
    }

    /// The doctor does not try this flag, which works on any machine.
    fn trial(&self, _: &str) -> Option<Vec<String>> {
        None
    }
}
