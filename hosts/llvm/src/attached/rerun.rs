//! The commands with which `opt` runs one pass again.

use super::class;
use super::running::Level;
use super::shown::Shown;
use super::symbols::DISCARDS_NAMES;
use actprof_attach::cxx::{StringRef, field};
use actprof_attach::stream::printed;
use actprof_attach::tool::{self, quoted};
use std::cell::RefCell;

/// A running pass of the new pass manager.
#[derive(Clone, Copy)]
pub struct Pass {
    pub class: &'static class::Class,
    pub model: usize,
    /// The compiler's instrumentation callbacks, or 0.
    pub callbacks: usize,
    /// Whether the compilation has computed the alias analysis of globals, which passes use only if
    /// it is there already.
    pub has_globals_analysis: bool,
}

/// The state of a `function_ref` that spells class names as a pipeline does.
struct Speller<'a> {
    pass: &'a Pass,
    spelt: RefCell<Vec<String>>,
}

unsafe extern "C" fn spell(speller: &Speller, class: StringRef) -> StringRef {
    let Pass { class: own, callbacks, .. } = *speller.pass;
    // SAFETY: LLVM passes a class's name.
    let class = String::from_utf8_lossy(unsafe { class.bytes() });
    let name = super::sites::spell(&class, |class| class::ask(own.llvm, callbacks, class));
    StringRef::of(speller.spelt.borrow_mut().push_mut(name).as_bytes())
}

/// The pass with its options.
fn pipeline(pass: &Pass) -> Option<String> {
    let speller = Speller { pass, spelt: RefCell::default() };
    let (print, spell) = (pass.class.print?, spell as *const () as usize);
    // SAFETY: `printPipeline` takes the model, a stream and a `function_ref`.
    let text = printed(|stream| unsafe {
        print.call([pass.model, stream, spell, &raw const speller as usize, 0, 0])
    });
    String::from_utf8(text?).ok()
}

/// Each definition's line, up to the end of its name.
fn definitions(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"define ")).filter_map(
        |line| {
            let name = line.iter().position(|&byte| byte == b'@')? + 1;
            let end = if line.get(name) == Some(&b'"') { b'"' } else { b'(' };
            Some(&line[..=name + 1 + line.get(name + 1..)?.iter().position(|&byte| byte == end)?])
        },
    )
}

/// Which of its runs on the module's functions is this one, as `-opt-bisect` counts them.
fn run_number(shown: &Shown, pass: &Pass) -> Option<usize> {
    (shown.level == Level::Function && pass.class.is_one_optional_pass()).then_some(())?;
    let function = shown.print_function(*shown.functions()?.first()?)?;
    let own = definitions(&function).next()?;
    Some(definitions(&shown.print_module(false)?).position(|definition| definition == own)? + 1)
}

/// The compiler's plugins and its options for LLVM, but for those that print or pick passes.
fn options() -> String {
    let arguments = tool::arguments();
    let is_kept =
        |option: &&str| !["print", "opt-bisect", "debug"].iter().any(|word| option.contains(word));
    let own = tool::values(&arguments, "mllvm")
        .filter(is_kept)
        .map(|option| format!(" {}", quoted(option)));
    let plugins = ["load-pass-plugin", "fpass-plugin"]
        .map(|given| tool::plugins(&arguments, given, "load-pass-plugin"));
    plugins.into_iter().chain(own).collect()
}

pub fn script(shown: &Shown) -> Option<String> {
    let (library, pass) = (shown.llvm.library, shown.pass.as_ref()?);
    let (own, globals) =
        (pipeline(pass)?, if pass.has_globals_analysis { "require<globals-aa>," } else { "" });
    let passes = match shown.level {
        Level::Module => own,
        Level::Cycle => format!("{globals}cgscc({own})"),
        Level::Function => format!("{globals}function({own})"),
        // opt knows which adaptor a loop pass needs.
        Level::WithinFunction => own,
    };
    let mut script = tool::choose(&["opt"], library.path(), "opt");
    script += &tool::require_version("opt", library.version());
    match run_number(shown, pass) {
        Some(number) => {
            script += &format!(
                "# The pass is to run on this one function. Before LLVM 22 it runs on the earlier ones too.\n\
                 only=-opt-bisect={number}\n\
                 \"$tool\" --help-hidden | grep -q -e -opt-bisect= || only=-opt-bisect-limit={number}\n\
                 set -- \"$only\" -opt-bisect-verbose=false \"$@\"\n"
            );
        }
        None if shown.level == Level::Module => {}
        None => script += "# opt cannot pick this one run, so the pass runs on the whole module.\n",
    }
    // SAFETY: a module starts with a reference to its context, and the function takes that alone.
    let discards_names = library.function(&DISCARDS_NAMES).is_some_and(|ask| unsafe {
        ask.call([field(shown.module, 0), 0, 0, 0, 0, 0]) & 0xff != 0
    });
    let names = if discards_names { " -discard-value-names" } else { "" };
    Some(format!(
        "{script}work=$(mktemp -d) || exit\ntrap 'rm -r \"$work\"' EXIT\n\
         # opt can discard names, as a compiler may, only if it reads bitcode.\n\
         \"$tool\" \"$input\" -o \"$work/before.bc\" || exit\n\
         \"$tool\"{}{names} -passes={} \"$@\" \"$work/before.bc\" -S -o \"$work/after.ll\" || exit\n\
         sed '1{{/^; ModuleID/d;}}' \"$work/after.ll\"\n",
        options(),
        quoted(&passes)
    ))
}

#[test]
fn a_definition_ends_with_its_name() {
    let text = b"declare void @d()\ndefine i32 @f(i32 %0) {\n}\ndefine void @\"a(b\"() {";
    assert_eq!(
        Vec::from_iter(definitions(text)),
        [&b"define i32 @f("[..], b"define void @\"a(b\""]
    );
}
