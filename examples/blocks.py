"""Finds which of three inputs costs most in cse, from inside the program that compiles them.

With actprof's wheel and MLIR's Python bindings installed: python examples/blocks.py
"""

import actprof
from mlir.ir import Context, Module  # type: ignore[import-not-found]
from mlir.passmanager import PassManager  # type: ignore[import-not-found]


def compile_sum(terms: int) -> None:
    additions = "".join(f"%{index} = arith.addi %x, %x : i32\n" for index in range(terms))
    with Context():
        module = Module.parse(f"func.func @sum(%x: i32) -> i32 {{ {additions} return %0 : i32 }}")
        PassManager.parse("builtin.module(func.func(cse,canonicalize))").run(module.operation)


with actprof.profile("--instructions cse") as result:
    for terms in (10, 1000, 100):
        with actprof.input(f"{terms} terms"):
            compile_sum(terms)

print(result.table(by="input"))
print("most:", result.rows(by="input")[0]["name"])
print("runs:", result.total("runs", "cse"))
