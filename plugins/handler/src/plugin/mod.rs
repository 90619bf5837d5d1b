//! The flag `--handler`.

#[allow(unsafe_code)]
mod loaded;

use actprof_core::Handler;
use actprof_core::select::{Only, Selection};
use actprof_filter::Skip;
use actprof_plugin::anyhow::{Context, bail, ensure};
use actprof_plugin::{
    Flag, Handlers, Launch, Outputs, Plugin, Report, Result, Role, Settings, Setup,
};
use loaded::{Loaded, TABLE, TABLE_PREFIX};
use object::{Object, ObjectSymbol};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const FLAG: &str = "handler";
/// Where `actprof run` was started, since a build's compilers may run in other folders.
const BASE_VARIABLE: &str = "ACTPROF_HANDLER_BASE";
/// The folder of the libraries' folders, among the raw data and in the result.
const FILES: &str = "handlers";
/// Each library is a handler, and a stack's room is limited.
const MAX_LIBRARIES: usize = 16;

/// The plugin behind the flag `--handler`.
pub struct HandlerPlugin;

fn locate(library: &str) -> PathBuf {
    PathBuf::from(env::var_os(BASE_VARIABLE).unwrap_or_default()).join(library)
}

/// `SEL=LIB`, or `!SEL`, which needs no library. Both parts may hold `=`, so the files decide.
fn split(value: &str) -> (&str, Option<&str>) {
    let mut splits = value.rmatch_indices('=').map(|(at, _)| (&value[..at], &value[at + 1..]));
    let guess = value.rsplit_once('=').filter(|_| !value.starts_with('!'));
    let found = splits.find(|(_, library)| locate(library).is_file()).or(guess);
    found.map_or((value, None), |(selector, library)| (selector, Some(library)))
}

/// Each library once, with its selectors.
fn libraries(settings: &Settings) -> Result<Vec<(PathBuf, Vec<&str>)>> {
    let (mut libraries, mut exclusions) = (Vec::<(PathBuf, Vec<&str>)>::new(), vec![]);
    for value in settings.values(FLAG) {
        match split(value) {
            (exclusion, None) if exclusion.starts_with('!') => exclusions.push(exclusion),
            (_, None | Some("")) => bail!("'{value}' needs a library, as in cse=./libmine.so"),
            (selector, Some(library)) => {
                let path = locate(library).canonicalize();
                let path = path.with_context(|| format!("cannot read {library}"))?;
                match libraries.iter_mut().find(|known| known.0 == path) {
                    Some((_, selectors)) => selectors.push(selector),
                    None => libraries.push((path, vec![selector])),
                }
            }
        }
    }
    ensure!(libraries.len() <= MAX_LIBRARIES, "it takes at most {MAX_LIBRARIES} libraries");
    libraries.iter_mut().for_each(|(_, selectors)| selectors.extend(&exclusions));
    Ok(libraries)
}

/// Reads the file without loading it, because it may need the symbols of a compiler.
fn check_table(library: &Path) -> Result<()> {
    ensure!(library.is_file(), "it is no file");
    let bytes = fs::read(library)?;
    let file =
        object::File::parse(&*bytes).ok().filter(|file| file.kind() == object::ObjectKind::Dynamic);
    let file =
        file.context("it is no shared library; build it with -shared -fPIC, or as a cdylib")?;
    let defined = file.dynamic_symbols().filter(|symbol| !symbol.is_undefined());
    let tables: Vec<_> = defined
        .filter_map(|symbol| symbol.name().ok())
        .filter(|name| name.starts_with(TABLE_PREFIX))
        .collect();
    match tables.first() {
        _ if tables.contains(&TABLE) => Ok(()),
        Some(other) => {
            bail!("it defines {other}, and this actprof knows only {TABLE}; upgrade actprof")
        }
        None => {
            bail!("it does not define {TABLE}; see actprof_handler.h, which `actprof sdk` writes")
        }
    }
}

/// Takes the place of a library that failed, so that its actions are still counted.
struct CountOnly;

impl Handler for CountOnly {}

/// Adds the files under `from` to the result, each to the end of an earlier run's.
fn keep_files(from: &Path, name: &str, outputs: &mut Outputs) -> Result<()> {
    for entry in from.read_dir()? {
        let entry = entry?;
        let (kind, name) = (entry.file_type()?, format!("{name}/{}", entry.file_name().display()));
        if kind.is_dir() {
            keep_files(&entry.path(), &name, outputs)?;
        } else if kind.is_file() {
            let mut kept =
                fs::File::options().create(true).append(true).open(outputs.claim(&name)?)?;
            io::copy(&mut fs::File::open(entry.path())?, &mut kept)?;
        }
    }
    Ok(())
}

impl Plugin for HandlerPlugin {
    fn flag(&self) -> Flag {
        let help = "Give them to a handler of your own, in a shared library";
        Flag::new(FLAG, Role::Anywhere, help).value_name("SEL=LIB").outputs(&[]).changes_output()
    }

    fn selectors<'a>(&self, settings: &'a Settings) -> Vec<&'a str> {
        settings.values(FLAG).into_iter().map(|value| split(value).0).collect()
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        libraries(settings)?
            .iter()
            .try_for_each(|(_, selectors)| Ok(Selection::parse(selectors).map(drop)?))
    }

    fn launch(&self, setup: &Setup, launch: &mut Launch) -> Result<()> {
        launch.variables.push((BASE_VARIABLE, std::path::absolute(locate("."))?.into()));
        libraries(setup.settings)?.iter().try_for_each(|(library, _)| {
            check_table(library).with_context(|| library.display().to_string())
        })
    }

    fn install(&self, setup: &Setup, handlers: &mut Handlers) -> Result<()> {
        for (library, selectors) in libraries(setup.settings)? {
            let folder = setup.work.join(FILES).join(library.file_stem().unwrap_or_default());
            fs::create_dir_all(&folder)?;
            let selection = Selection::parse(&selectors)?;
            match Loaded::start(&library, &folder, Skip::new(Selection::parse(&selectors)?)) {
                Ok(loaded) => {
                    loaded.metrics.iter().for_each(|&metric| handlers.declare(metric));
                    handlers.add_unrestricted(Only::new(selection, loaded));
                }
                Err(error) => {
                    let library = library.display();
                    handlers.lose(&format!(
                        "--{FLAG}: {library} measured and skipped nothing: {error:#}"
                    ));
                    handlers.add_unrestricted(Only::new(selection, CountOnly));
                }
            }
        }
        Ok(())
    }

    fn collect(&self, setup: &Setup, _: &mut Report, outputs: &mut Outputs) -> Result<()> {
        let files = setup.work.join(FILES);
        if files.is_dir() { keep_files(&files, FILES, outputs) } else { Ok(()) }
    }

    /// The doctor does not try this flag, since any machine can load a library.
    fn trial(&self, _: &str) -> Option<Vec<String>> {
        None
    }
}
