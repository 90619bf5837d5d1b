//! The command of a stock tool that can rerun one of this process's passes.

use std::path::Path;

/// `text` as one word of a shell.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The file name of this process's program.
pub fn program_name() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    program.file_name().unwrap_or_default().display().to_string()
}

/// A shell line that sets `tool` to `$OPT`, or else to the first of `names` that lies beside this
/// process's program or the host's `library`, or else to `fallback`.
pub fn choose(names: &[&str], library: &Path, fallback: &str) -> String {
    let program = std::env::current_exe().unwrap_or_default();
    let beside = |name: &&str| [program.with_file_name(name), library.with_file_name(name)];
    let found = names.iter().flat_map(beside).find(|path| path.is_file());
    let tool = found.map_or(fallback.into(), |path| path.display().to_string());
    format!("tool=${{OPT:-{}}}\n", quoted(&tool))
}

/// Shell lines that keep `tool` from being of another major version than the host, whose IR it would
/// misread. They try the name with that version's suffix, as Debian installs it, and else give up.
pub fn require_version(name: &str, version: Option<&str>) -> String {
    let Some((major, _)) = version.and_then(|version| version.split_once('.')) else {
        return String::new();
    };
    format!(
        "found=$(\"$tool\" --version 2>/dev/null | sed -n 's/.*LLVM version \\([0-9]*\\).*/\\1/p')\n\
         if [ -z \"${{OPT:-}}\" ] && [ \"${{found:-{major}}}\" != {major} ]; then\n  \
         other=$tool\n  \
         tool=$(command -v {name}-{major}) || {{\n    \
         echo \"this IR is from version {major}, but $other is version $found; set OPT to a tool of \
         version {major}, or to this one to try it anyway\" >&2\n    \
         exit 2\n  }}\nfi\n"
    )
}

/// This process's arguments. A library cannot count on being given them.
pub fn arguments() -> Vec<String> {
    let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    String::from_utf8_lossy(&line).split_terminator('\0').skip(1).map(Into::into).collect()
}

/// The values of an option, given with one dash or two, and with `=` or as the next argument.
pub fn values<'a>(arguments: &'a [String], option: &'a str) -> impl Iterator<Item = &'a str> {
    arguments.iter().enumerate().filter_map(move |(index, argument)| {
        match argument.strip_prefix('-')?.trim_start_matches('-').strip_prefix(option)? {
            "" => arguments.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        }
    })
}

/// The words, each after a space, that load the plugins of the option `given` with the option
/// `wanted`, from any folder.
pub fn plugins(arguments: &[String], given: &str, wanted: &str) -> String {
    let word = |plugin: &str| {
        let path = Path::new(plugin).canonicalize().unwrap_or_else(|_| plugin.into());
        format!(" --{wanted}={}", quoted(&path.display().to_string()))
    };
    values(arguments, given).map(word).collect()
}

#[test]
fn an_option_is_found_in_each_spelling_and_a_longer_one_is_not() {
    let arguments = ["-load=a", "--load", "b", "--loader=c", "load=d", "--load"].map(String::from);
    assert_eq!(Vec::from_iter(values(&arguments, "load")), ["a", "b"]);
}
