//! A `std::function` that calls Rust, in the layouts of libstdc++ and libc++.
//!
//! A context's action handler is one. Filling it works even where link-time optimisation has inlined
//! every function that reads it.

use actprof_attach::cxx::{field, method, set_field};
use actprof_attach::patch::Function;
use actprof_core::Bookkeeping;
use std::sync::Arc;

/// `llvm::function_ref<void()>`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Body {
    call: unsafe extern "C-unwind" fn(usize),
    callable: usize,
}

impl Body {
    /// Refers to `closure`, which must outlast every run.
    pub fn of<F: Fn()>(closure: &F) -> Self {
        unsafe extern "C-unwind" fn call<F: Fn()>(closure: usize) {
            // SAFETY: `of` paired this function with such a closure.
            unsafe { (*(closure as *const F))() }
        }
        Self { call: call::<F>, callable: std::ptr::from_ref(closure) as usize }
    }

    /// The address of what it calls.
    #[inline(always)]
    pub fn closure(self) -> usize {
        self.callable
    }

    /// # Safety
    /// What it refers to must be alive.
    #[inline(always)]
    pub unsafe fn run(self) {
        // SAFETY: as required above.
        unsafe { (self.call)(self.callable) }
    }
}

/// What a handler calls.
pub trait Callee: Sized + 'static {
    /// # Safety
    /// The body and the action are those of an open action.
    unsafe fn call(&self, body: Body, action: usize);

    /// The compiler has destroyed one copy of the function, at `place` if it is libstdc++'s.
    fn dropped(self: Arc<Self>, place: Option<usize>);
}

/// Which standard library's `std::function` it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavour {
    /// Two words of state, a manager and an invoker.
    Libstdcxx,
    /// Four words for a small callable, and a pointer to the callable.
    Libcxx,
}

const GNU_INVOKER: usize = 24;
const GNU_CLONE: u32 = 2;
const GNU_DESTROY: u32 = 3;
const LLVM_CLONE_INTO_SLOT: usize = 3;
const LLVM_DESTROY_SLOT: usize = 4;
const LLVM_DELETE_SLOT: usize = 5;
const LLVM_CALL_SLOT: usize = 6;

impl Flavour {
    pub fn size(self) -> usize {
        if self == Self::Libstdcxx { 32 } else { 48 }
    }

    /// The offset of the word that is null in an empty function.
    pub fn presence(self) -> usize {
        if self == Self::Libstdcxx { 16 } else { 32 }
    }
}

/// The address of an action handler.
#[derive(Clone, Copy)]
pub struct Handler {
    flavour: Flavour,
    address: usize,
}

impl Handler {
    /// # Safety
    /// There must be a handler at that address while the result is used, and no other thread may
    /// change it meanwhile.
    pub unsafe fn at(flavour: Flavour, address: usize) -> Self {
        Self { flavour, address }
    }

    fn presence(self) -> usize {
        // SAFETY: see `at`.
        unsafe { field(self.address, self.flavour.presence()) }
    }

    /// Whether it is one of libstdc++ that [`Self::fill`] made.
    pub fn calls_rust<T: Callee>(self) -> bool {
        self.presence() == manage::<T> as *const () as usize
    }

    /// Moves what it holds out of it.
    pub fn take(self) -> Option<Owned> {
        let presence = Some(self.presence()).filter(|&presence| presence != 0)?;
        let mut storage = Box::new(Storage([0; 6]));
        let place = storage.0.as_mut_ptr() as usize;
        // SAFETY: each branch is that library's move constructor.
        unsafe {
            if self.flavour == Flavour::Libstdcxx {
                set_field(place, 0, field::<[usize; 4]>(self.address, 0));
            } else if presence == self.address {
                method(presence, LLVM_CLONE_INTO_SLOT).call([presence, place, 0, 0, 0, 0]);
                method(presence, LLVM_DESTROY_SLOT).call([presence, 0, 0, 0, 0, 0]);
                set_field(place, self.flavour.presence(), place);
            } else {
                set_field(place, self.flavour.presence(), presence);
            }
            set_field(self.address, self.flavour.presence(), 0usize);
        }
        Some(Owned { handler: Self { address: place, ..self }, _storage: storage })
    }

    /// Makes this empty handler call `callee`.
    pub fn fill<T: Callee>(self, callee: Arc<T>) {
        // SAFETY: see `at`.
        unsafe {
            match self.flavour {
                Flavour::Libstdcxx => {
                    let functions = [manage::<T> as *const (), invoke::<T> as *const ()];
                    set_field(self.address, 0, Arc::into_raw(callee));
                    set_field(self.address, self.flavour.presence(), functions);
                }
                Flavour::Libcxx => {
                    set_field(self.address, self.flavour.presence(), Callable::new(callee))
                }
            }
        }
    }
}

#[repr(C, align(16))]
struct Storage([usize; 6]);

/// A handler of the compiler's own, which actprof has moved aside.
pub struct Owned {
    handler: Handler,
    _storage: Box<Storage>,
}

impl Owned {
    /// # Safety
    /// The body and the action must be those of an open action.
    pub unsafe fn call(&self, mut body: Body, action: usize) {
        let (Handler { flavour, address }, presence) = (self.handler, self.handler.presence());
        let body = &raw mut body as usize;
        // SAFETY: each branch is that library's call operator.
        unsafe {
            match flavour {
                Flavour::Libstdcxx => {
                    Function(field(address, GNU_INVOKER)).call([address, body, action, 0, 0, 0])
                }
                Flavour::Libcxx => {
                    method(presence, LLVM_CALL_SLOT).call([presence, body, action, 0, 0, 0])
                }
            };
        }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let (Handler { flavour, address }, presence) = (self.handler, self.handler.presence());
        let slot = if presence == address { LLVM_DESTROY_SLOT } else { LLVM_DELETE_SLOT };
        // SAFETY: each branch is that library's destructor.
        unsafe {
            match flavour {
                Flavour::Libstdcxx => {
                    Function(presence).call([address, address, GNU_DESTROY as usize, 0, 0, 0])
                }
                Flavour::Libcxx => method(presence, slot).call([presence, 0, 0, 0, 0, 0]),
            };
        }
    }
}

/// Stands in for a `std::type_info`, whose name no real type has.
static NO_TYPE: [&[u8; 8]; 2] = [b"actprof\0"; 2];

unsafe extern "C" fn manage<T: Callee>(
    target: *mut *const T,
    source: *const *const T,
    operation: u32,
) -> bool {
    let _bookkeeping = Bookkeeping::start();
    // SAFETY: libstdc++ passes the state that `fill` or a clone wrote, and room for the answer.
    unsafe {
        match operation {
            GNU_CLONE => {
                Arc::increment_strong_count(*source);
                *target = *source;
            }
            GNU_DESTROY => Arc::from_raw(*target).dropped(Some(target as usize)),
            0 => *target = NO_TYPE.as_ptr().cast(),
            _ => *target = std::ptr::null(),
        }
    }
    false
}

unsafe extern "C-unwind" fn invoke<T: Callee>(state: &&T, body: &Body, action: usize) {
    // SAFETY: MLIR calls its handler with an open action.
    unsafe { state.call(*body, action) }
}

/// libc++'s `__function::__base`. It always lives on the heap, so the slots for one that lies within
/// its function are never called.
#[repr(C)]
struct Callable<T: 'static> {
    table: &'static Table<T>,
    callee: Arc<T>,
}

#[repr(C)]
struct Table<T: 'static> {
    destructors: [usize; 2],
    clone: extern "C" fn(&Callable<T>) -> *mut Callable<T>,
    in_place: [usize; 2],
    delete: extern "C" fn(Box<Callable<T>>),
    call: unsafe extern "C-unwind" fn(&Callable<T>, &Body, usize),
    target: extern "C" fn() -> usize,
    target_type: extern "C" fn() -> usize,
}

impl<T: Callee> Callable<T> {
    const TABLE: Table<T> = Table {
        destructors: [0; 2],
        clone: Self::clone,
        in_place: [0; 2],
        delete: Self::delete,
        call: Self::call,
        target: Self::target,
        target_type: Self::target_type,
    };

    fn new(callee: Arc<T>) -> *mut Self {
        Box::into_raw(Box::new(Self { table: &Self::TABLE, callee }))
    }

    extern "C" fn clone(&self) -> *mut Self {
        let _bookkeeping = Bookkeeping::start();
        Self::new(self.callee.clone())
    }

    extern "C" fn delete(self: Box<Self>) {
        let _bookkeeping = Bookkeeping::start();
        // As a local, the box is freed before the bookkeeping ends.
        let this = self;
        this.callee.dropped(None);
    }

    unsafe extern "C-unwind" fn call(&self, body: &Body, action: usize) {
        // SAFETY: MLIR calls its handler with an open action.
        unsafe { self.callee.call(*body, action) }
    }

    extern "C" fn target() -> usize {
        0
    }

    extern "C" fn target_type() -> usize {
        NO_TYPE.as_ptr() as usize
    }
}
