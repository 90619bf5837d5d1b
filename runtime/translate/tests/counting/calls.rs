//! Calls, blocks and stacks of `calls.c`, in each of the ways in which a library can be linked.

use actprof_translate::{Call, Code, Counter, Function, Options, Pace, Receiver, Sample};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::process::Command;

const DEPTH: u64 = 3000;

pub struct Library {
    handle: usize,
    pub path: CString,
    _folder: tempfile::TempDir,
}

impl Library {
    pub fn build(source: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tested.so");
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/counting").join(source);
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-shared", "-fPIC", "-pthread"])
            .arg(source)
            .args(flags)
            .arg("-o")
            .arg(&path);
        assert!(cc.status().unwrap().success());
        let path = CString::new(path.into_os_string().into_encoded_bytes()).unwrap();
        Self {
            handle: unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) } as usize,
            path,
            _folder: folder,
        }
    }

    pub fn find(&self, name: &CStr) -> extern "C" fn(u64) -> u64 {
        let function = unsafe { libc::dlsym(self.handle as _, name.as_ptr()) };
        assert!(!function.is_null());
        unsafe { std::mem::transmute(function) }
    }

    /// Where the library starts in memory.
    pub fn base(&self, name: &CStr) -> u64 {
        let mut info = unsafe { std::mem::zeroed() };
        unsafe { libc::dladdr(self.find(name) as *const _, &mut info) };
        info.dli_fbase as u64
    }

    /// The name of one of the library's exported functions.
    fn name(&self, counter: &Counter, Function { module, address }: Function) -> Option<String> {
        counter.path(module).filter(|path| path.to_str() == self.path.to_str().ok())?;
        let mut info: libc::Dl_info = unsafe { std::mem::zeroed() };
        unsafe { libc::dladdr((self.base(c"work") + address) as *const _, &mut info) };
        let name = (!info.dli_sname.is_null()).then(|| unsafe { CStr::from_ptr(info.dli_sname) });
        Some(name?.to_str().ok()?.into())
    }
}

#[derive(Default)]
struct Recording {
    codes: Vec<Code>,
    calls: Vec<Call>,
    ran: BTreeMap<u32, u64>,
    called: BTreeMap<u32, u64>,
    samples: Vec<(Vec<u32>, u32, u64)>,
}

impl Receiver for Recording {
    fn label_code(&mut self, code: Code) -> u32 {
        self.codes.push(code);
        self.codes.len() as u32
    }

    fn label_call(&mut self, call: Call) -> u32 {
        self.calls.push(call);
        self.calls.len() as u32
    }

    fn ran(&mut self, code: u32, instructions: u64) {
        *self.ran.entry(code).or_default() += instructions;
    }

    fn called(&mut self, call: u32, times: u64) {
        *self.called.entry(call).or_default() += times;
    }

    fn sampled(&mut self, Sample { weight, kept, calls, leaf }: Sample) {
        let earlier = self.samples.last().map_or(&[][..], |last| &last.0[..kept]);
        self.samples.push(([earlier, calls].concat(), leaf, weight));
    }
}

/// By function, by `caller>callee`, and by the functions on a stack without their repetitions.
#[derive(Debug, Default, PartialEq)]
struct Named {
    ran: BTreeMap<String, u64>,
    called: BTreeMap<String, u64>,
    stacks: BTreeMap<String, u64>,
}

fn measure(library: &Library, cache_bytes: usize, counts_blocks: bool) -> Named {
    let mut counter = Counter::new(Options { cache_bytes, ..Options::default() }).unwrap();
    counter.count_blocks(if counts_blocks { |_, _| true } else { |_, _| false });
    let (work, mut recording, mut named) =
        (library.find(c"work"), Recording::default(), Named::default());
    counter.sample(Pace::default(), 0);
    counter.count(|| work(DEPTH));
    counter.take_all(&mut recording);
    assert_eq!(counter.take_gap(), None);
    let name = |label: u32| {
        library.name(&counter, recording.codes.get((label as usize).checked_sub(1)?)?.function)
    };
    let call = |label: u32| recording.calls.get((label as usize).checked_sub(1)?);
    for (&code, &count) in &recording.ran {
        let Some(name) = name(code) else { continue };
        let block = recording.codes[code as usize - 1].block;
        assert_eq!(block.map(|(_, length)| count % u64::from(length)), counts_blocks.then_some(0));
        *named.ran.entry(name).or_default() += count;
    }
    for (&label, &times) in &recording.called {
        if let Some((caller, callee)) =
            call(label).and_then(|at| name(at.caller).zip(name(at.callee)))
        {
            *named.called.entry(format!("{caller}>{callee}")).or_default() += times;
        }
    }
    for (calls, leaf, weight) in &recording.samples {
        let callers = calls.iter().filter_map(|&label| name(call(label)?.caller));
        let mut names = Vec::from_iter(callers.chain([name(*leaf).unwrap_or("other".into())]));
        names.dedup();
        *named.stacks.entry(names.join(">")).or_default() += weight;
    }
    named
}

fn expect_calls_and_stacks(named: &Named) {
    let expected = [
        ("escapes>leaf", 200),
        ("even>odd", 50_000),
        ("nested>leaf", 1),
        ("nested>nested", DEPTH),
        ("odd>even", 50_000),
        ("tail>leaf", 300),
        ("work>copies", 1),
        ("work>escapes", 200),
        ("work>even", 1),
        ("work>leaf", 300),
        ("work>nested", 1),
        ("work>tail", 300),
    ];
    assert_eq!(named.called, BTreeMap::from(expected.map(|(call, times)| (call.into(), times))));
    let whole = named.ran.values().sum::<u64>();
    for (stack, turns) in
        [("work>leaf", 1_000_000), ("work>tail>leaf", 800_000), ("work>escapes>leaf", 200_000)]
    {
        assert!(
            named.stacks[stack].abs_diff(2 * turns) < whole / 100,
            "{stack} in {:?}",
            named.stacks
        );
    }
    let is_possible = |stack: &&String| stack.split('>').count() <= 5 && !stack.contains("leaf>");
    assert_eq!(named.stacks.keys().find(|stack| !is_possible(stack)), None);
}

#[test]
fn calls_are_exact_and_stacks_in_proportion_however_functions_are_linked() {
    let ways: [&[&str]; 5] = [
        &["-Wl,-z,lazy"],
        &["-Wl,-z,now"],
        &["-fcf-protection", "-Wl,-z,ibtplt"],
        &["-fno-plt"],
        &["-Wl,-Bsymbolic"],
    ];
    for flags in ways {
        println!("{flags:?}");
        let library = Library::build("calls.c", flags);
        // The first run binds the functions.
        expect_calls_and_stacks(&measure(&library, 1 << 24, false));
        assert_eq!(measure(&library, 1 << 24, false), measure(&library, 1 << 24, false));
    }
}

#[test]
fn blocks_add_up_to_their_functions_and_a_small_cache_loses_no_call() {
    let library = Library::build("calls.c", &["-Wl,-z,now"]);
    let plain = measure(&library, 1 << 24, false);
    for (cache_bytes, counts_blocks) in [(1 << 24, true), (0, false), (0, true)] {
        let other = measure(&library, cache_bytes, counts_blocks);
        assert_eq!((&other.ran, &other.called), (&plain.ran, &plain.called));
    }
}
