//! The unit of an action on an operation.

use super::Mlir;
use super::excerpt::unescaped;
use super::ir::Operation;
use super::layout::operation;
use super::symbols::PRINT_ATTRIBUTE;
use actprof_attach::stream::printed;
use actprof_attach::unit::{Name, place};
use actprof_core::{Stack, UnitKind};

/// An operation with no place in a file goes by its function.
#[inline(always)]
pub fn name(mlir: &Mlir, stack: &Stack, op: Option<Operation>) -> Name {
    let function = Name::of(|| op.map_or(&[], |op| op.unit_name(mlir)));
    match stack.wishes().unit {
        UnitKind::Op => function.part(stack, || Some(String::from_utf8_lossy(op?.name()).into())),
        UnitKind::Line => function.part(stack, || line(mlir, stack, op?)),
        _ => match op.filter(|op| op.parent().is_none()) {
            Some(module) => function.also(|| only_function(mlir, module)),
            None => function,
        },
    }
}

/// The symbol of the one function that a module defines, as that of a kernel does.
fn only_function<'a>(mlir: &Mlir, module: Operation) -> Option<&'a [u8]> {
    let has_body = |op: &Operation| op.blocks().is_some_and(|mut blocks| blocks.next().is_some());
    let mut defined = module.children(mlir)?.into_iter().filter(has_body);
    defined.next().filter(|_| defined.next().is_none())?.symbol(mlir)
}

/// Locations have many classes, and dialects add more, so MLIR is asked to print it.
fn line(mlir: &Mlir, stack: &Stack, op: Operation) -> Option<String> {
    let Some(print) = mlir.library.function(&PRINT_ATTRIBUTE) else {
        stack.sink().warn(
            "--unit line: this MLIR has no symbol for printing a location, so units are functions",
        );
        return None;
    };
    let location = op.address() + operation::LOCATION;
    // SAFETY: a location is an attribute, and the function takes its address, a stream and a flag.
    first_place(&printed(|stream| unsafe { print.call([location, stream, 0, 0, 0, 0]) })?)
}

/// The first `"FILE":LINE` of a location. In a call site that is the callee's.
fn first_place(location: &[u8]) -> Option<String> {
    let parts: Vec<_> = location.split(|&byte| byte == b'"').collect();
    parts.get(1..)?.chunks_exact(2).find_map(|pair| {
        let digits = pair[1].strip_prefix(b":")?.split(|byte| !byte.is_ascii_digit()).next()?;
        place(&unescaped(pair[0]), str::from_utf8(digits).ok()?.parse().ok()?)
    })
}

#[test]
fn the_first_place_in_a_file_is_taken() {
    for (location, expected) in [
        (r#"loc("/a/in.mlir":12:3)"#, Some("in.mlir:12")),
        (r#"loc(callsite("x"("k\C3\A9.py":7:1 to :9) at "m.py":1:1))"#, Some("ké.py:7")),
        (r#"loc(fused["a":0:0, "b":2:1])"#, Some("b:2")),
        (r#"loc("name")"#, None),
        ("loc(unknown)", None),
    ] {
        assert_eq!(first_place(location.as_bytes()).as_deref(), expected);
    }
}
