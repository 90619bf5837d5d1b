"""Two passes through MLIR's Python bindings. Nothing here knows of actprof.

actprof run --skip cse --time '*' -- python examples/bindings.py
"""

from mlir.ir import Context, Module  # type: ignore[import-not-found]
from mlir.passmanager import PassManager  # type: ignore[import-not-found]

SOURCE = """
func.func @square_of_double(%x: i32) -> i32 {
  %a = arith.addi %x, %x : i32
  %b = arith.addi %x, %x : i32
  %c = arith.muli %a, %b : i32
  return %c : i32
}
"""

with Context():
    module = Module.parse(SOURCE)
    PassManager.parse("builtin.module(func.func(cse,canonicalize))").run(module.operation)
    print(module)
