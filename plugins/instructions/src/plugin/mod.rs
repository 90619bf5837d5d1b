//! The flag `--instructions`.

#[cfg(not(actprof_library))]
mod collect;
#[cfg(not(actprof_library))]
mod naming;
#[cfg(not(actprof_library))]
mod process;
#[cfg(not(actprof_library))]
mod profiles;

use crate::Instructions;
use actprof_callgrind::{COUNTER_FACT, METRICS};
use actprof_plugin::anyhow::{self, bail};
use actprof_plugin::{
    Flag, Handlers, Launch, Plugin, Result, Role, Setting, Settings, Setup, Takes,
};
#[cfg(not(actprof_library))]
use actprof_plugin::{Outputs, Report};
use std::ffi::OsStr;

const NO_CALLERS: &str = "no-callers";
const SETTINGS: &[Setting] = &[Setting::new(
    NO_CALLERS,
    Takes::Nothing,
    "With --instructions, keep only what each function ran itself, which is quicker",
)];
const TUNABLES_VARIABLE: &str = "GLIBC_TUNABLES";
/// Has the C library use the string and memory routines of any processor with AVX2, as it does under
/// Valgrind. Otherwise counts would differ between Intel's and AMD's, and with the cache's size.
const COMMON_ROUTINES: &str = "glibc.cpu.hwcaps=-AVX512F,-AVX512CD,-AVX512BW,-AVX512DQ,-AVX512VL,-RTM:\
    glibc.cpu.x86_rep_movsb_threshold=0x2000:glibc.cpu.x86_rep_stosb_threshold=0x800:\
    glibc.cpu.x86_non_temporal_threshold=0x200000:glibc.cpu.x86_memset_non_temporal_threshold=0x200000";
const FIXED_SEEDS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/seeds.so"));

/// `--instructions`
pub struct InstructionsPlugin;

impl Plugin for InstructionsPlugin {
    fn flag(&self) -> Flag {
        let help = "Count their instructions exactly, near native speed";
        Flag::new("instructions", Role::Instrumenting, help)
            .metrics(METRICS)
            .settings(SETTINGS)
            .brief(NO_CALLERS)
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        match settings.flags.iter().find(|flag| flag.role == Role::Native) {
            Some(Flag { name, .. }) => bail!(
                "--{name} would measure the code that counts instructions; give each a run of its own"
            ),
            None => Ok(()),
        }
    }

    fn launch(&self, _: &Setup, launch: &mut Launch) -> Result<()> {
        launch.preloads.push(("libactprof_seeds.so", FIXED_SEEDS));
        // The user's own settings come last and win.
        let own = std::env::var_os(TUNABLES_VARIABLE).filter(|own| !own.is_empty());
        let all: Vec<_> = [COMMON_ROUTINES.into()].into_iter().chain(own).collect();
        launch.variables.push((TUNABLES_VARIABLE, all.join(OsStr::new(":"))));
        Ok(())
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        let handler = Instructions::by_function(setup.work).map_err(anyhow::Error::from_boxed)?;
        handlers.add(handler.with_callers(!setup.settings.has(NO_CALLERS)))?;
        let is_random = are_addresses_random();
        handlers.describe(COUNTER_FACT, "actprof");
        handlers.describe("cpu_extensions", &cpu_extensions());
        handlers.describe("address_randomisation", if is_random { "on" } else { "off" });
        // The runs of --runs are meant to differ.
        if is_random && std::env::var_os("ACTPROF_LAYOUT").is_none() {
            let remedy = match setup.is_launched {
                true => {
                    "it could not be turned off, so give a gate --runs 5, or allow the system call \
                     `personality` in the container"
                }
                false => "start the compiler with `actprof run` or `setarch -R`",
            };
            handlers.warn(&format!(
                "instruction counts will differ by some percent from run to run, because address \
                 randomisation is on; {remedy}"
            ));
        }
        Ok(())
    }

    #[cfg(not(actprof_library))]
    fn collect(&self, setup: &Setup, _: &mut Report, outputs: &mut Outputs) -> Result<()> {
        collect::write(setup.work, !setup.settings.has(NO_CALLERS), outputs)
    }
}

fn are_addresses_random() -> bool {
    const ADDR_NO_RANDOMIZE: u32 = 0x4_0000;
    let read = |path| u32::from_str_radix(std::fs::read_to_string(path).ok()?.trim(), 16).ok();
    read("/proc/self/personality").is_none_or(|flags| flags & ADDR_NO_RANDOMIZE == 0)
        && read("/proc/sys/kernel/randomize_va_space") != Some(0)
}

/// Those by which the C library chooses among its string and memory routines.
fn cpu_extensions() -> String {
    #[cfg(target_arch = "x86_64")]
    let extensions = {
        let is_free =
            !std::env::var(TUNABLES_VARIABLE).is_ok_and(|set| set.contains(COMMON_ROUTINES));
        [
            ("sse4.2", is_x86_feature_detected!("sse4.2")),
            ("avx2", is_x86_feature_detected!("avx2")),
            ("erms", is_x86_feature_detected!("ermsb")),
            ("avx512vl", is_free && is_x86_feature_detected!("avx512vl")),
            ("rtm", is_free && is_x86_feature_detected!("rtm")),
        ]
    };
    #[cfg(not(target_arch = "x86_64"))]
    let extensions: [(&str, bool); 0] = [];
    let present = extensions.into_iter().filter_map(|(name, is_there)| is_there.then_some(name));
    present.collect::<Vec<_>>().join(" ")
}
