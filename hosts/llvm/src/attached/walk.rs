//! Finds the passes and analyses that a pass manager will run, and intercepts them.
//!
//! All is read with checks, and nothing is changed until the whole pipeline has passed them.

use super::Llvm;
use super::class::{Class, Holds};
use super::layout::{
    ANALYSIS_MODELS, FREE_KEYS, Functions, LOOP_PASS_LISTS, LOOP_PREPARATION, MAP_STARTS, MAPS,
    Map, Model, PASS_MODELS,
};
use super::running::Level;
use super::sites::Role;
use actprof_attach::Mismatch;
use actprof_attach::cxx::{StringRef, field, method, set_field};
use actprof_attach::patch::{Function, Memory, Segments, Stub, overwrite};
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// More than these in one list is taken for a wrong layout.
const MAX_ITEMS: usize = 1 << 16;
const MAX_DEPTH: usize = 256;

/// The stubs of one copy of LLVM, by original function, name, role and level.
#[derive(Default)]
pub struct Stubs(Mutex<FxHashMap<(Function, String, Role, Level), Stub>>);

pub struct Walk {
    llvm: &'static Llvm,
    /// Held throughout, so that two threads do not both replace one function.
    stubs: MutexGuard<'static, FxHashMap<(Function, String, Role, Level), Stub>>,
    memory: Memory,
    segments: LazyCell<Segments>,
    /// The stubs to store, in read-only virtual tables and in objects.
    in_tables: FxHashMap<usize, Stub>,
    in_objects: Vec<(usize, Stub)>,
    seen_analyses: Vec<usize>,
    callbacks: usize,
    depth: usize,
}

impl Walk {
    /// # Safety
    /// What is walked must stay as it is, and belong to this thread, until [`Self::finish`].
    pub unsafe fn new(llvm: &'static Llvm) -> Self {
        Self {
            llvm,
            stubs: llvm.stubs.0.lock().unwrap_or_else(PoisonError::into_inner),
            // SAFETY: as required above.
            memory: unsafe { Memory::new() },
            segments: LazyCell::new(Segments::now),
            in_tables: FxHashMap::default(),
            in_objects: vec![],
            seen_analyses: vec![],
            callbacks: 0,
            depth: 0,
        }
    }

    /// Stores the stubs. Returns the instrumentation callbacks that it came across, or 0.
    pub fn finish(self) -> Result<usize, Mismatch> {
        let mut stores: Vec<_> =
            self.in_tables.iter().map(|(&slot, stub)| (slot, stub.address())).collect();
        // SAFETY: each stub stands for the function that it replaces.
        unsafe {
            if !stores.is_empty() {
                let failure =
                    |error| Mismatch(format!("a pass cannot be redirected, since {error}"));
                overwrite(&self.segments, &mut stores).map_err(failure)?;
            }
            self.in_objects.iter().for_each(|&(place, stub)| set_field(place, 0, stub.address()));
        }
        Ok(self.callbacks)
    }

    /// Walks a `std::vector` of passes.
    pub fn passes(&mut self, vector: usize, level: Level) -> Result<(), Mismatch> {
        let mut read = || {
            let (start, end) = (self.memory.word(vector)?, self.memory.word(vector + 8)?);
            (end.checked_sub(start)? / 8 <= MAX_ITEMS).then_some(())?;
            (start..end).step_by(8).map(|place| self.memory.word(place)).collect::<Option<Vec<_>>>()
        };
        let models = read().ok_or_else(|| Mismatch::layout("a pass manager"))?;
        models.into_iter().try_for_each(|model| self.visit(model, &PASS_MODELS, level))
    }

    /// Walks an analysis manager, which starts with a map from keys to analyses.
    pub fn analyses(&mut self, manager: usize, level: Level) -> Result<(), Mismatch> {
        if self.seen_analyses.contains(&manager) {
            return Ok(());
        }
        self.seen_analyses.push(manager);
        let is_empty = self.memory.word(manager) == Some(0);
        let models = if is_empty {
            Some(vec![])
        } else {
            MAP_STARTS
                .iter()
                .find_map(|start| MAPS.iter().find_map(|map| self.values(manager + start, map)))
        };
        let models = models.ok_or_else(|| Mismatch::layout("an analysis manager"))?;
        models.into_iter().try_for_each(|model| self.visit(model, &ANALYSIS_MODELS, level))
    }

    /// A map's values, if with this layout there are as many as it says.
    fn values(&mut self, address: usize, map: &Map) -> Option<Vec<usize>> {
        let mut number = |offset| {
            self.memory.bytes(address + offset).map(|bytes| u32::from_ne_bytes(bytes) as usize)
        };
        let (entry_count, bucket_count) = (number(map.entry_count)?, number(map.bucket_count)?);
        (bucket_count.is_power_of_two()
            && (1..bucket_count).contains(&entry_count)
            && bucket_count <= MAX_ITEMS)
            .then_some(())?;
        let (buckets, mut values) = (self.memory.word(address)?, vec![]);
        for index in 0..bucket_count {
            let bucket = buckets.checked_add(index * 16)?;
            let is_used = match map.used_bits {
                Some(offset) => {
                    let bits = self.memory.word(address + offset)?;
                    self.memory.bytes::<1>(bits.checked_add(index / 8)?)?[0] >> (index % 8) & 1 == 1
                }
                None => !FREE_KEYS.contains(&self.memory.word(bucket)?),
            };
            if is_used {
                values.push(self.memory.word(bucket + 8)?);
            }
        }
        (values.len() == entry_count).then_some(values)
    }

    fn visit(&mut self, model: usize, layouts: &[Model], level: Level) -> Result<(), Mismatch> {
        let unknown = || Mismatch::layout("a pass");
        let found =
            layouts.iter().find_map(|layout| self.intercept(model, layout, level).transpose());
        let class = found.filter(|_| self.depth < MAX_DEPTH).ok_or_else(unknown)??;
        let payload = model + class.payload;
        let mut first = || self.memory.word(payload).ok_or_else(unknown);
        let first = if class.holds == Holds::Nothing { return Ok(()) } else { first()? };
        self.depth += 1;
        match class.holds {
            Holds::Nothing => {}
            Holds::Passes => self.passes(payload, level)?,
            Holds::LoopPasses => {
                LOOP_PASS_LISTS.iter().try_for_each(|list| self.passes(payload + list, level))?
            }
            Holds::Pass(inner) => self.visit(first, &PASS_MODELS, inner)?,
            Holds::LoopPass => {
                self.visit(first, &PASS_MODELS, Level::WithinFunction)?;
                self.passes(payload + LOOP_PREPARATION, level)?;
            }
            Holds::Analyses(inner) => self.analyses(first, inner)?,
            Holds::Callbacks => self.callbacks = self.callbacks.max(first),
        }
        self.depth -= 1;
        Ok(())
    }

    /// The class of a model, or `None` if the model does not have this layout.
    fn intercept(
        &mut self,
        model: usize,
        layout: &Model,
        level: Level,
    ) -> Result<Option<&'static Class>, Mismatch> {
        let place = match layout.functions {
            Functions::Virtual { run, .. } => {
                self.memory.word(model).map(|table| table.wrapping_add(run * 8))
            }
            Functions::Inline { run, .. } => model.checked_add(run),
        };
        let Some((place, run)) = place.and_then(|place| Some((place, self.memory.word(place)?)))
        else {
            return Ok(None);
        };
        if let Some(stub) = Stub::at(run).or_else(|| self.in_tables.get(&place).copied()) {
            // SAFETY: nothing else puts a stub in a model of the new pass manager.
            return Ok(Some(unsafe { stub.value() }));
        }
        let Some((name, role)) = self.identify(model, &layout.functions) else { return Ok(None) };
        let key = (Function(run), name, role, level);
        let stub = match self.stubs.get(&key) {
            Some(&stub) => stub,
            None => {
                let (llvm, name, holds, payload) =
                    (self.llvm, key.1.clone(), Holds::of(&key.1), layout.payload);
                let print = layout.print.and_then(|offset| self.memory.word(place + offset));
                let print = print.filter(|&print| self.segments.is_code(print)).map(Function);
                let class = Box::leak(Box::new(Class {
                    print,
                    llvm,
                    name,
                    role,
                    level,
                    holds,
                    payload,
                    hook: OnceLock::new(),
                    destructor: Default::default(),
                }));
                let stub =
                    Stub::new(&*class, key.0).map_err(|error| Mismatch(error.to_string()))?;
                *self.stubs.entry(key).or_insert(stub)
            }
        };
        match layout.functions {
            Functions::Virtual { .. } => _ = self.in_tables.insert(place, stub),
            Functions::Inline { .. } => self.in_objects.push((place, stub)),
        }
        // SAFETY: the stub was made above, for a class.
        Ok(Some(unsafe { stub.value() }))
    }

    fn identify(&mut self, model: usize, functions: &Functions) -> Option<(String, Role)> {
        let mut are_functions = |first: usize, count: usize| {
            (0..count).all(|index| {
                self.memory
                    .word(first.wrapping_add(index * 8))
                    .is_some_and(|at| self.segments.is_code(at))
            })
        };
        let (name, is_required) = match *functions {
            Functions::Virtual { count, name, is_required, .. } => {
                // SAFETY: `intercept` has read this word.
                let table = unsafe { field(model, 0) };
                // A further slot would mean that the known ones may have moved.
                let is_known =
                    self.llvm.knows_tables[usize::from(is_required.is_some())].get().is_some();
                (are_functions(table, count) && (is_known || !are_functions(table, count + 1)))
                    .then_some(())?;
                self.llvm.knows_tables[usize::from(is_required.is_some())].get_or_init(|| ());
                // SAFETY: the table has these slots, and both functions only return a constant.
                unsafe {
                    let ask = |slot| method(model, slot).call([model, 0, 0, 0, 0, 0]) as u8;
                    (StringRef::from_call(method(model, name), model), is_required.map(ask))
                }
            }
            Functions::Inline { first, is_required, .. } => {
                are_functions(model + first, 2).then_some(())?;
                let flag = is_required
                    .map(|offset| self.memory.bytes(model + offset).map_or(u8::MAX, |[flag]| flag));
                (StringRef::at(&mut self.memory, model)?, flag)
            }
        };
        let role = match is_required {
            None => Role::Analysis,
            Some(0) => Role::OptionalPass,
            Some(1) => Role::RequiredPass,
            Some(_) => return None,
        };
        // A pass may make up its name, so any bytes will do.
        let name = (name.size <= MAX_ITEMS).then(|| self.memory.to_vec(name.data, name.size))??;
        Some((String::from_utf8_lossy(&name).into_owned(), role))
    }
}
