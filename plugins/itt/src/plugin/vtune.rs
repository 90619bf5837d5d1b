//! Starting the command under `vtune`.

use super::options::{Knobs, Options};
use actprof_plugin::anyhow::{Context, anyhow};
use actprof_plugin::{Launch, Result, Setup, say};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// This file in the work folder tells the compilers why they have no collector.
const REFUSED: &str = "vtune.refused";
/// This file in the work folder holds a [`Collection`].
const COLLECTED: &str = "vtune.collected";
/// VTune puts the next free number in place of `@@@`, so it keeps its earlier results.
const RESULT_NAME: &str = "vtune@@@";

/// What VTune has written, for the advice at the end of the run.
pub struct Collection {
    pub interval_ms: f64,
    pub result: String,
}

impl Collection {
    fn save(&self, work: &Path) {
        // Only advice depends on the file, so a failure is no loss.
        let _ = fs::write(work.join(COLLECTED), format!("{} {}", self.interval_ms, self.result));
    }

    pub fn load(work: &Path) -> Option<Self> {
        let text = fs::read_to_string(work.join(COLLECTED)).ok()?;
        let (interval, result) = text.split_once(' ')?;
        Some(Self { interval_ms: interval.parse().ok()?, result: result.into() })
    }
}

pub fn has_refused(setup: &Setup) -> bool {
    setup.work.join(REFUSED).exists()
}

pub fn launch(options: &Options, setup: &Setup, launch: &mut Launch) -> Result<()> {
    let vtune = which::which("vtune");
    let vtune =
        vtune.ok().context("--vtune: vtune is not on PATH; source its env/vars.sh first")?;
    let knobs = match accepted_knobs(&vtune, options, setup.work) {
        Ok(knobs) => knobs,
        Err(refusal) => {
            let _ = fs::File::create(setup.work.join(REFUSED));
            let loss =
                anyhow!("--vtune: the command ran without VTune, which does not start: {refusal}");
            launch.afterwards.push(Box::new(|| Err(loss)));
            return Ok(());
        }
    };
    let pattern = options.result_dir.clone().unwrap_or(setup.settings.dir.join(RESULT_NAME));
    launch.wrapper.push(vtune.into());
    launch.wrapper.extend(options.words(knobs, &std::path::absolute(&pattern)?, false));
    let (earlier, work) = (results(&pattern), setup.work.to_owned());
    let interval_ms = options.interval(knobs);
    launch.afterwards.push(Box::new(move || {
        for result in results(&pattern).difference(&earlier) {
            let result = result.display().to_string();
            say("wrote", &format!("{result}; open it with vtune-gui"));
            Collection { interval_ms, result }.save(&work);
        }
        Ok(())
    }));
    Ok(())
}

/// A vtune that refuses to collect does not start its command, so it is tried on an empty one first.
/// The error is from the trial with the fewest knobs, which no knob of actprof's can have caused.
fn accepted_knobs(vtune: &Path, options: &Options, work: &Path) -> Result<Knobs, String> {
    let mut refusal = String::new();
    for knobs in Knobs::CHOICES {
        match try_out(vtune, &options.words(knobs, &work.join(RESULT_NAME), true)) {
            Ok(()) => return Ok(knobs),
            Err(message) => refusal = message,
        }
    }
    Err(refusal)
}

/// The error is vtune's own message, which names the setting to change.
fn try_out(vtune: &Path, words: &[OsString]) -> Result<(), String> {
    let mut trial = Command::new(vtune);
    let output = trial.args(words).args(["/bin/sh", "-c", ":"]).stdin(Stdio::null()).output();
    let output = output.map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let lines: Vec<_> = said.lines().filter(|line| !line.trim().is_empty()).collect();
    let error = lines.iter().find(|line| line.contains("Error")).or(lines.last());
    Err(error.map_or(output.status.to_string(), |line| line.trim().into()))
}

/// The folders that VTune may have made from `pattern`, in which it fills in `@@@` and `{at}`.
fn results(pattern: &Path) -> BTreeSet<PathBuf> {
    let name = pattern.file_name().unwrap_or_default().to_string_lossy();
    let start = name.split(['@', '{']).next().unwrap_or_default();
    let entries = pattern.with_file_name(".").read_dir().into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name());
    let names = names.filter(|name| name.as_encoded_bytes().starts_with(start.as_bytes()));
    names.map(|name| pattern.with_file_name(name)).filter(|path| path.is_dir()).collect()
}
