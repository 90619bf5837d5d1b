//! The manual's links lead somewhere, and its commands work.
#![allow(clippy::unwrap_used)]

mod support;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};
use support::*;

/// A Markdown file, split into its prose and its fenced blocks.
struct Page {
    path: PathBuf,
    prose: Vec<String>,
    blocks: Vec<Block>,
}

struct Block {
    /// The words after the opening fence.
    language: String,
    text: String,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let (mut prose, mut blocks, mut open) = (vec![], vec![], None::<Block>);
        for line in fs::read_to_string(&path).unwrap().lines() {
            match (line.trim_start().strip_prefix("```"), &mut open) {
                (Some(_), Some(_)) => blocks.extend(open.take()),
                (Some(words), None) => {
                    open = Some(Block { language: words.into(), text: "".into() })
                }
                (None, Some(block)) => block.text.extend([line, "\n"]),
                (None, None) => prose.push(line.into()),
            }
        }
        Self { path, prose, blocks }
    }

    /// The anchors that GitHub makes of the headings.
    fn anchors(&self) -> BTreeSet<String> {
        let headings = self.prose.iter().filter(|line| line.starts_with('#'));
        let anchor = |line: &String| {
            let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
        };
        headings.map(anchor).collect()
    }

    fn local_links(&self) -> impl Iterator<Item = &str> {
        let starts = self.prose.iter().flat_map(|line| line.split("](").skip(1));
        starts.filter_map(|rest| Some(rest.split_once(')')?.0)).filter(|to| !to.contains("://"))
    }
}

impl Block {
    /// What a reader would type: all of an `sh` block, or the prompted lines of a `console` one.
    fn commands(&self) -> String {
        let text = self.text.replace("\\\n", " ");
        match self.language.split(' ').next() {
            Some("sh") => text,
            Some("console") => text.split_inclusive('\n').filter_map(after_prompt).collect(),
            _ => String::new(),
        }
    }
}

fn after_prompt(line: &str) -> Option<&str> {
    line.strip_prefix("$ ")
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    let is_source = |entry: &walkdir::DirEntry| {
        !["target", "node_modules", ".git"].iter().any(|name| entry.file_name() == *name)
    };
    let entries = walkdir::WalkDir::new(repository(folder)).sort_by_file_name().into_iter();
    entries.filter_entry(is_source).map(|entry| entry.unwrap().into_path())
}

fn pages_in(folder: &str) -> Vec<Page> {
    let is_page = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "md");
    let pages: Vec<_> = files_in(folder).filter(is_page).map(Page::read).collect();
    assert!(!pages.is_empty(), "{folder} has no pages");
    pages
}

/// Whether `link`, which is `FILE`, `FILE#ANCHOR` or `#ANCHOR`, leads anywhere from `page`.
fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.into() } else { page.with_file_name(file) };
    target.exists() && (anchor.is_empty() || Page::read(target).anchors().contains(anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = vec![];
    for page in pages_in("") {
        let links = page.local_links().filter(|link| !leads_somewhere(&page.path, link));
        broken.extend(links.map(|link| format!("{}: {link}", page.path.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_code_or_a_message_names_exists() {
    let (readme, mut named, mut broken) = (repository("README.md"), 0, vec![]);
    let is_in_path = |letter: char| letter.is_ascii_alphanumeric() || "/.-_#".contains(letter);
    for path in files_in("") {
        let text = fs::read_to_string(&path).unwrap_or_default();
        let words = text.split(|letter| !is_in_path(letter)).map(|word| word.trim_end_matches('.'));
        for word in words.filter(|word| word.starts_with("docs/") && word.contains(".md")) {
            named += 1;
            if !leads_somewhere(&readme, word) {
                broken.push(format!("{}: {word}", path.display()));
            }
        }
    }
    assert!(named > 0 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_every_page() {
    let readme = Page::read(repository("README.md"));
    let linked: Vec<_> =
        readme.local_links().map(|link| repository(link.split('#').next().unwrap())).collect();
    for page in ["docs/guide", "docs/reference", "docs/extending"].into_iter().flat_map(pages_in) {
        assert!(linked.contains(&page.path), "{}", page.path.display());
    }
}

#[test]
fn actprof_has_every_flag_that_a_block_gives_it() {
    let scratch = Scratch::new();
    let mut uses = BTreeSet::new();
    for block in pages_in("").iter().flat_map(|page| &page.blocks) {
        for call in block.commands().lines().flat_map(|line| line.split("actprof ").skip(1)) {
            let call = call.split(" -- ").next().unwrap();
            let words = shlex::split(call).unwrap_or_default().into_iter();
            let mut words = words.take_while(|word| !["|", "&&"].contains(&word.as_str()));
            let verb = words.next().unwrap_or_default();
            let flags = words.filter(|word| word.starts_with("--") && !word.contains(' '));
            uses.extend(
                flags.map(|flag| (verb.clone(), flag.split('=').next().unwrap().to_owned())),
            );
        }
    }
    assert!(uses.contains(&("run".into(), "--vtune".into())), "{uses:?}");
    for (verb, flag) in uses {
        let help = scratch.actprof(&[&verb, "--help"]).expect(0).stdout;
        assert!(help.split([' ', '\n', '[', ',']).any(|word| word == flag), "{verb} {flag}");
    }
}

/// Runs each page's blocks in one shell, after the block that all of them start from. A selector
/// that matches nothing is an error too.
fn run_pages_in(folder: &str) {
    let install = Page::read(repository("docs/guide/install.md"));
    let start = install.blocks.iter().find(|block| block.text.contains("PIPELINE=")).unwrap();
    let stand_ins = repository("cli/tests/fixtures");
    let path = format!("{}:{}", stand_ins.display(), env::var("PATH").unwrap());
    for page in pages_in(folder) {
        let blocks = page.blocks.iter().filter(|block| !block.language.ends_with("no-run"));
        let script: String = blocks.map(Block::commands).collect();
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("target")).unwrap();
        let programs = Path::new(ACTPROF).parent().unwrap();
        std::os::unix::fs::symlink(programs, scratch.path("target/release")).unwrap();
        std::os::unix::fs::symlink(repository("examples"), scratch.path("examples")).unwrap();
        let mut shell = scratch.command("bash");
        shell.args(["-exc", &(start.commands() + &script)]).env("PATH", &path);
        shell.env("COLLECTOR", itt::recording_collector()).env("ITT_LOG", scratch.path("itt.log"));
        let ran = Ran::of(&mut shell);
        let has_worked = ran.code == 0 && !ran.stderr.contains("matched nothing");
        assert!(has_worked, "{}:\n{}", page.path.display(), ran.stderr);
    }
}

#[test]
#[ignore = "needs LLVM and MLIR 22"]
fn the_commands_of_the_guide_work() {
    run_pages_in("docs/guide");
}

#[test]
#[ignore = "needs LLVM and MLIR 22, and perf"]
fn the_commands_of_the_reference_work() {
    run_pages_in("docs/reference");
    run_pages_in("docs/extending");
}
