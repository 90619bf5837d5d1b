//! One run, from the checks before it to its report.

use crate::{Options, WORK_VARIABLE, environment, nested, notes, protocol, warnings};
use actprof_plugin::{Launch, Plugin, Setup, say};
use actprof_python::INPUT_VARIABLE;
use actprof_results::{Folder, Gathered, Report, read_ledgers_by_input};
use anyhow::Result;
use std::ffi::OsString;
use std::path::Path;

/// Checked options and their hold on the result folder.
pub struct Run {
    options: Options,
    folder: Folder,
    /// The result folder, wherever the compiler has moved since.
    #[cfg(actprof_library)]
    dir: std::path::PathBuf,
}

/// What is known of the compile from outside.
#[derive(Default)]
pub struct Ending {
    /// The command line.
    pub command: Vec<String>,
    /// The command's exit code, which is 128 and the signal's number if a signal ended it.
    pub exit_code: Option<i32>,
    /// The command's process, if it ended by its own choice.
    pub exited: Option<u32>,
    /// Warnings to put first.
    pub warnings: Vec<String>,
    /// Warnings that also make the report incomplete.
    pub losses: Vec<String>,
    /// Why the command may hold no compiler, and what to do, should none turn up.
    pub without_host: String,
}

impl Run {
    /// Refuses bad options and a folder that cannot take the results. Changes no earlier result.
    pub fn prepare(options: &Options) -> Result<Self> {
        options.check()?;
        let options = options.or_default()?;
        let outputs: Vec<_> =
            options.plugins().flat_map(|plugin| plugin.flag().outputs).copied().collect();
        Ok(Self {
            folder: Folder::open(options.dir(), &outputs, options.appends())?,
            #[cfg(actprof_library)]
            dir: std::path::absolute(options.dir())?,
            options,
        })
    }

    /// Where the processes write their raw data.
    pub fn work(&self) -> &Path {
        self.folder.work()
    }

    /// Whether any process has begun to record.
    pub fn saw_compiler(&self) -> bool {
        protocol::count_ledgers(self.work()) > 0
    }

    fn setup(&self) -> Setup<'_> {
        Setup::new(self.options.settings(), self.work(), true)
    }

    fn measuring(options: &Options) -> impl Iterator<Item = &'static dyn Plugin> {
        options.plugins().filter(|plugin| options.falsifies(*plugin).is_none())
    }

    /// The variables with which a process records for this run.
    pub(crate) fn variables(&self) -> Result<Vec<(&'static str, OsString)>> {
        let mut variables = vec![(WORK_VARIABLE, self.work().into())];
        variables.extend(protocol::variables(&self.options)?);
        variables.extend(crate::whole::loader_variables(&self.options));
        Ok(variables)
    }

    /// Asks each plugin how the compiler has to be started.
    pub fn launch(&self) -> Result<Launch> {
        let mut launch = Launch {
            variables: self.variables()?,
            warnings: self
                .options
                .plugins()
                .filter_map(|plugin| self.options.falsifies(plugin))
                .collect(),
            ..Launch::default()
        };
        // A run that a test starts is no part of that test's input.
        launch.variables.push((INPUT_VARIABLE, OsString::new()));
        for plugin in Self::measuring(&self.options) {
            // An error that starts with a setting's name is not the fault of the plugin's main flag.
            plugin.launch(&self.setup(), &mut launch).map_err(|error| {
                let names_flag = error.to_string().starts_with("--");
                if names_flag { error } else { error.context(format!("--{}", plugin.flag().name)) }
            })?;
        }
        Ok(launch)
    }

    /// Returns a function that gives the plugins' notices, each once.
    pub fn notices(&self) -> impl FnMut() -> Vec<String> + Send {
        let (mut silent, setup) = (Vec::from_iter(Self::measuring(&self.options)), self.setup());
        move || {
            let mut notices = vec![];
            silent.retain(|plugin| plugin.notice(&setup).map(|new| notices.push(new)).is_none());
            notices
        }
    }

    /// Deletes the earlier result unless `--append` was given, so that it cannot pass for this one.
    pub fn begin(&self) -> Result<()> {
        if self.options.appends() { Ok(()) } else { self.folder.clear() }
    }

    /// Writes the result folder. Returns its report as [`Folder::add`] does, and whether that could
    /// be saved.
    pub fn collect(self, ending: Ending) -> (Report, Result<()>) {
        let work = self.work().to_owned();
        self.collect_from(&work, ending)
    }

    /// Writes the result folder of a run that this process has prepared for itself.
    #[cfg_attr(not(actprof_library), allow(unused_variables))]
    pub(crate) fn save_own(self, has_recorded: bool) -> Result<()> {
        #[cfg(actprof_library)]
        if has_recorded
            && self.collects()
            && let Some(saved) = crate::collector::collect(&self)
        {
            return saved;
        }
        let command = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let (report, saved) = self.collect(Ending { command, ..Ending::default() });
        report.warnings.iter().for_each(|warning| say("warning", warning));
        saved
    }

    /// Whether any plugin has results that only its `collect` can write, and they are still there.
    #[cfg(actprof_library)]
    pub(crate) fn collects(&self) -> bool {
        self.folder.is_intact()
            && Self::measuring(&self.options).any(|plugin| plugin.flag().collects)
    }

    /// Flags with which another process, in any folder, writes to this run's result folder.
    #[cfg(actprof_library)]
    pub(crate) fn words(&self) -> Vec<OsString> {
        let known = self.options.known_words().map(Into::into);
        let append = self.options.appends().then(|| "--append".into());
        append
            .into_iter()
            .chain(["--output".into(), self.dir.clone().into()])
            .chain(known)
            .collect()
    }

    /// As [`Self::collect`], for the raw data of a run that another process prepared.
    pub(crate) fn collect_from(self, work: &Path, ending: Ending) -> (Report, Result<()>) {
        if work != self.work() && !self.options.appends() {
            self.folder.assume_cleared();
        }
        let options = &self.options;
        let read = read_ledgers_by_input(work, ending.exited);
        let (mut gathered, parts) = read.unwrap_or_else(|error| {
            let mut nothing = Gathered::default();
            // If the result folder was deleted, saving the report gives that as the cause.
            if self.folder.is_intact() {
                let loss = format!("the results are lost: cannot read {}: {error}", work.display());
                nothing.report.lose(loss);
            }
            (nothing, vec![])
        });
        gathered.report.warnings.splice(..0, ending.warnings);
        ending.losses.into_iter().for_each(|loss| gathered.report.lose(loss));
        protocol::check(&mut gathered, options, work);
        nested::check(&mut gathered, work);
        let is_launched = ending.exit_code.is_some();
        if is_launched {
            protocol::check_flags(&mut gathered, options);
        }
        if is_launched && gathered.report.processes > 0 {
            nested::tell_outer_run();
        }
        let declared = gathered.notes.remove(notes::METRIC).unwrap_or_default();
        warnings::thin_out(&mut gathered);
        let mut report = notes::interpret(gathered, options);
        (report.command, report.exit_code) = (ending.command, ending.exit_code);
        warnings::advise_on_threads(&mut report);
        environment::describe(&mut report, options);
        if report.processes == 0 {
            report.warn(format!("{}: {}", Report::NO_HOST, ending.without_host));
        }
        let setup = Setup::new(options.settings(), work, is_launched);
        self.folder.add_by_input(report, parts, |report, outputs| {
            for plugin in Self::measuring(options) {
                if report.processes > 0
                    && let Err(error) = plugin.collect(&setup, report, outputs)
                {
                    report.lose(format!("--{}: {error:#}", plugin.flag().name));
                }
            }
            notes::declare_metrics(report, options, &declared);
        })
    }
}
