"""Profile the compiles that a Python program makes.

    with actprof.profile("--time '*'") as result:
        with actprof.input("mm 128x64"):
            compile_kernel()
    print(result)

`input` and `action` also work under `actprof run`, and do nothing where nothing is profiled.
"""

from ._block import profile
from ._marks import action, input
from ._program import Error, NeedsLauncher, NotMeasured, OverBudget
from ._result import Result, load

__all__ = [
    "Error",
    "NeedsLauncher",
    "NotMeasured",
    "OverBudget",
    "Result",
    "action",
    "input",
    "load",
    "profile",
]
