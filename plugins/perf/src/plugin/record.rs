//! The flag `--perf`.

use crate::gate::LONGEST_EVENT_NAME;
use crate::{Control, FILE, Marks, Recorder, Recording};
use actprof_plugin::anyhow::{Context, anyhow, bail, ensure};
use actprof_plugin::{
    Flag, Handlers, Launch, Outputs, Plugin, Report, Result, Role, Setting, Settings, Setup, Takes,
};
use std::path::{Path, PathBuf};
use std::{env, fs};

const OPTIONS: &str = "perf-options";
const CONTROL: &str = "perf-control";
const CONTROL_EVENT: &str = "perf-control-event";
/// Where `actprof run` was started, since a build's compilers may run in other folders.
const BASE_VARIABLE: &str = "ACTPROF_PERF_BASE";
const MARKERS: &str = "markers";
const NO_SAMPLES: &str = "--perf has no samples";
const SETTINGS: &[Setting] = &[
    Setting::new(
        OPTIONS,
        Takes::Options("WORDS"),
        "More options for `perf record`, such as '--call-graph dwarf'",
    ),
    Setting::new(
        CONTROL,
        Takes::One("fifo:CTL,ACK|none"),
        "Start no perf: switch your own through its FIFOs, or only mark",
    ),
    Setting::new(
        CONTROL_EVENT,
        Takes::Many("NAME"),
        "Switch only this event of your own perf; may be repeated",
    ),
];

/// The plugin behind the flag `--perf`.
pub struct PerfPlugin;

/// Who starts the profiler.
enum Profiler {
    Actprof { options: Vec<String> },
    User { control: Option<Control> },
}

fn profiler(settings: &Settings) -> Result<Profiler> {
    match settings.values(CONTROL).pop() {
        None => {
            let words = shlex::split(&settings.values(OPTIONS).join(" "));
            Ok(Profiler::Actprof {
                options: words.context("a quote in --perf-options is not closed")?,
            })
        }
        Some("none") => Ok(Profiler::User { control: None }),
        Some(text) => {
            let given: Control =
                text.parse().map_err(|problem| anyhow!("--{CONTROL}: {problem}, or none"))?;
            let base =
                env::var_os(BASE_VARIABLE).map_or_else(env::current_dir, |base| Ok(base.into()))?;
            let mut control = Control::new(base.join(given.commands), base.join(given.replies));
            control.events =
                settings.values(CONTROL_EVENT).into_iter().map(leader).map(Into::into).collect();
            Ok(Profiler::User { control: Some(control) })
        }
    }
}

/// perf attaches to actprof, so its events have to follow child processes to reach the compiler.
fn start(work: &Path, options: &[String], launch: &mut Launch) -> Result<Recorder> {
    let without_reading = |word: &String| {
        let Some((group, rest)) = word.split_once("}:") else { return word.clone() };
        let (modifiers, rest) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
        let modifiers = modifiers.replace('S', "");
        format!("{group}}}{}{modifiers}{rest}", if modifiers.is_empty() { "" } else { ":" })
    };
    let plainer: Vec<_> = options.iter().map(without_reading).collect();
    for attempt in [options, &plainer] {
        let perf = Recorder::start(work, attempt)?;
        if perf.follows_children() {
            launch.warnings.extend((attempt != options).then(|| {
                "--perf: with :S this perf does not follow child processes, so each event of the \
                 group takes samples of its own; leave out :S, or use perf and Linux 6.12"
                    .into()
            }));
            return Ok(perf);
        }
        drop(perf);
        fs::remove_file(work.join(FILE))?;
    }
    bail!("with these options perf does not follow child processes, and the compiler is one")
}

/// The event by which perf switches `event`, which may be a group such as `{a,b}:S`.
fn leader(event: &str) -> &str {
    let Some(members) = event.strip_prefix('{') else { return event };
    // The terms between an event's two slashes have commas too.
    let mut ends = members.match_indices([',', '}']).map(|(at, _)| &members[..at]);
    ends.find(|first| first.matches('/').count() % 2 == 0).unwrap_or(event)
}

/// The result folder, and this run's folder of marker files within it.
fn marker_dir(work: &Path) -> (&Path, PathBuf) {
    let name = work.file_name().unwrap_or_default().to_string_lossy();
    let run = name.rsplit('-').next().unwrap_or_default();
    (work.parent().unwrap_or(work), Path::new(MARKERS).join(run))
}

/// Makes the marker files part of the result. Returns whether any thread ran a selected action.
fn claim_markers(work: &Path, outputs: &mut Outputs) -> Result<bool> {
    let ((dir, markers), aside) = (marker_dir(work), work.join(MARKERS));
    // Those that are in their place already make way, as a claim is for a file that is not there.
    if !aside.exists() && fs::rename(dir.join(&markers), &aside).is_err() {
        return Ok(false);
    }
    for file in aside.read_dir()? {
        let file = file?;
        fs::rename(file.path(), outputs.claim(&markers.join(file.file_name()).to_string_lossy())?)?;
    }
    Ok(true)
}

fn has_samples(path: &Path) -> bool {
    let tally = Recording::open(path).and_then(|recording| recording.tally());
    matches!(tally, Ok(Some(tally)) if tally.samples > 0)
}

/// Adds the recording at `path` to the first one in the result folder that has the same settings.
fn keep(
    path: &Path,
    recording: &Recording,
    report: &mut Report,
    outputs: &mut Outputs,
) -> Result<()> {
    for number in 1.. {
        let name = if number == 1 { FILE.into() } else { format!("perf-{number}.data") };
        let kept = outputs.claim(&name)?;
        match Recording::open(&kept) {
            Ok(earlier) if earlier.is_like(recording) => return Ok(earlier.append(recording)?),
            _ if kept.exists() => {}
            _ => {
                if number > 1 {
                    report.warn(format!(
                        "some samples are in {name}, because {FILE} is compressed or has other \
                         settings; give every run the same --{OPTIONS}"
                    ));
                }
                return Ok(fs::rename(path, kept)?);
            }
        }
    }
    Ok(())
}

impl Plugin for PerfPlugin {
    fn flag(&self) -> Flag {
        let help = "Sample them with `perf record`, marked with their names, in perf.data";
        Flag::new("perf", Role::Native, help).settings(SETTINGS).outputs(&[FILE])
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        ensure!(
            !(settings.has(CONTROL) && settings.has(OPTIONS)),
            "--{CONTROL} cannot be used with --{OPTIONS}, since it starts no perf; leave one out"
        );
        ensure!(
            settings.has(CONTROL) || !settings.has(CONTROL_EVENT),
            "--{CONTROL_EVENT} needs --{CONTROL}"
        );
        for name in settings.values(CONTROL_EVENT) {
            ensure!(
                leader(name).len() <= LONGEST_EVENT_NAME,
                "perf takes no command for an event whose name has more than {LONGEST_EVENT_NAME} \
                 characters; give {name} a shorter one with the term name="
            );
        }
        profiler(settings).map(drop)
    }

    fn needs_launcher(&self, settings: &Settings) -> bool {
        !settings.has(CONTROL)
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        match profiler(setup.settings)? {
            Profiler::User { .. } => {
                launch.variables.push((BASE_VARIABLE, env::current_dir()?.into()))
            }
            Profiler::Actprof { options } => match start(setup.work, &options, launch) {
                Ok(perf) => launch.afterwards.push(Box::new(|| perf.stop().context("--perf"))),
                Err(error) => launch.warnings.push(format!("--perf records nothing: {error}")),
            },
        }
        Ok(())
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        let (dir, markers) = marker_dir(setup.work);
        let (control, markers) = match profiler(setup.settings)? {
            Profiler::Actprof { .. } if setup.is_launched => {
                (Recorder::control(setup.work), setup.work.join(MARKERS))
            }
            Profiler::Actprof { .. } => {
                handlers.warn(
                    "--perf only marks the actions, because `actprof run` is what starts perf; use \
                     that, or name your own perf's FIFOs or `none` with --perf-control",
                );
                (None, dir.join(markers))
            }
            // samply looks for marker files after the run, at the path that they were written to.
            Profiler::User { control } => (control, dir.join(markers)),
        };
        let marks = Marks::new()?.marker_files(&markers)?;
        handlers.add(control.into_iter().fold(marks, Marks::gate))
    }

    fn collect(&self, setup: &Setup, report: &mut Report, outputs: &mut Outputs) -> Result<()> {
        let (any_ran, path) = (claim_markers(setup.work, outputs)?, setup.work.join(FILE));
        if !path.exists() {
            return Ok(());
        }
        let recording = Recording::open(&path).context("perf's samples are lost")?;
        if let Some(tally) = recording.tally()? {
            // In a build, only the sum over all runs has to have some.
            if tally.samples > 0 {
                report.withdraw(NO_SAMPLES);
            } else if any_ran && !has_samples(&outputs.claim(FILE)?) {
                report.warn(format!(
                    "{NO_SAMPLES}, because the selected actions were too short; run them more \
                     often with --repeat, or raise the rate with --perf-options '-F 20000'"
                ));
            }
            if tally.lost > 0 {
                report.warn(format!(
                    "perf lost {} records; lower its rate with --perf-options '-F 999'",
                    tally.lost
                ));
            }
        }
        keep(&path, &recording, report, outputs).with_context(|| format!("cannot write {FILE}"))
    }
}
