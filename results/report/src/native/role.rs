//! Tells a compiler's own functions from the allocators and containers that they all use.
//!
//! Those top every profile, and nobody speeds up a pass by changing them. The function to change is
//! the first one above them.

use super::{Function, file_name};

/// The starts of the names of libraries that hold nothing else.
const LIBRARIES: &str = "libc.so libc- libm.so libpthread ld-linux libstdc++ libc++ libgcc_s libstd- \
    libjemalloc libtcmalloc libmimalloc libasan libclang_rt";
/// Outermost namespaces.
const NAMESPACES: &str = "std __gnu_cxx __cxxabiv1 absl tcmalloc scudo alloc core hashbrown indexmap \
    smallvec thin_vec rustc_arena bumpalo __rustc";
/// The starts of the names of types and functions, in any namespace.
const STARTS: &str = "operator_new operator_delete SmallVector SmallDense SmallPtrSet SmallSet \
    SmallString DenseMap DenseSet StringMap FoldingSet SetVector MapVector BitVector BumpPtrAllocator \
    MallocAllocator allocate_buffer deallocate_buffer safe_malloc safe_calloc safe_realloc hash_combine \
    hashing hash_table ggc_internal_ __rust_ __rdl_ _rjem_ je_ tc_ mi_ _mi_ _int_malloc _int_free \
    _int_realloc malloc_ tcache_ __libc_ __mem __str";
const FUNCTIONS: &str = "malloc calloc realloc free cfree aligned_alloc posix_memalign sdallocx \
    xmalloc xcalloc xrealloc unlink_chunk memcpy memmove memset memcmp bcmp strlen strcmp";

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A named function of the compiler's.
    Own,
    /// A function of the compiler's that has only an address.
    Unnamed,
    /// An allocator, a container or the like.
    Utility,
}

impl Role {
    pub fn of(function: &Function) -> Self {
        let library = file_name(&function.binary);
        // The short name has the namespaces of one that could not be demangled.
        let name = if function.name.starts_with("_Z") { &function.short } else { &function.name };
        if LIBRARIES.split_whitespace().any(|start| library.starts_with(start)) || is_utility(name)
        {
            Self::Utility
        } else if function.unnamed_in().is_some() || function.name.starts_with('[') {
            Self::Unnamed
        } else {
            Self::Own
        }
    }
}

fn is_utility(name: &str) -> bool {
    // The arguments of a template and of a function say nothing of whose it is. Rust's
    // `<Type as Trait>::method` starts with its type, and Callgrind puts a return type first.
    let name = name.replace("(anonymous namespace)::", "").replace("operator ", "operator_");
    let path = name.trim_start_matches(['<', '&']).split(['<', '(']).next().unwrap_or_default();
    let path =
        path.split(" as ").next().and_then(|path| path.rsplit(' ').next()).unwrap_or_default();
    let is_among = |list: &str, word| list.split_whitespace().any(|known| known == word);
    let has_start = |part: &str| STARTS.split_whitespace().any(|start| part.starts_with(start));
    is_among(FUNCTIONS, path)
        || path.split_once("::").is_some_and(|(first, _)| is_among(NAMESPACES, first))
        || path.split("::").any(has_start)
}

#[test]
fn a_function_s_role_goes_by_its_own_name_and_not_by_its_arguments() {
    let role = |name| Role::of(&Function::new(name, "/usr/bin/opt"));
    for name in [
        "malloc",
        "operator new[](unsigned long)",
        "void std::vector<int>::_M_realloc_insert<int>(int&&)",
        "llvm::DenseMapBase<llvm::Value*>::grow",
        "<alloc::vec::Vec<rustc_ast::Expr> as core::clone::Clone>::clone",
    ] {
        assert!(role(name) == Role::Utility, "{name}");
    }
    for name in [
        "fold<std::vector<int> >",
        "(anonymous namespace)::freeze(llvm::SmallVector<int>&)",
        "<rustc_ast::Expr as core::clone::Clone>::clone",
        "mlir::AffineMap::get",
        "Region::free",
    ] {
        assert!(role(name) == Role::Own, "{name}");
    }
    assert!(role("opt+0x10") == Role::Unnamed);
    assert!(Role::of(&Function::new("libc.so.6+0x10", "/lib/libc.so.6")) == Role::Utility);
}
