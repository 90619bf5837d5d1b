"""The actprof program, and the modules that its runtime puts in the interpreter."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

OVER_BUDGET = 3


class Error(Exception):
    """actprof cannot do what was asked. The message gives the cause and the fix."""


class NeedsLauncher(Error):
    """A flag works only if actprof starts the process. The message gives the command."""


class NotMeasured(Error, LookupError):
    """A number was asked for that the result lacks, or holds only in part."""


class OverBudget(Error, AssertionError):
    """A result is over a `--budget`."""


@functools.lru_cache(maxsize=None)
def program() -> str:
    """The program that was installed with this package, or else the one on PATH."""
    folders = [folder / "bin" for folder in list(Path(__file__).absolute().parents)[1:5]]
    found = shutil.which("actprof", path=os.pathsep.join([*map(str, folders), *os.get_exec_path()]))
    if not found:
        raise Error("the actprof program is missing; install actprof's wheel again")
    return found


def run(*words: str | Path, failure: type[Error] = Error) -> str:
    """Runs the program, unseen by any run around this process, and returns what it prints."""
    hidden = ("ACTPROF", "ACTPROF_WORK", "LD_PRELOAD")
    variables = {name: value for name, value in os.environ.items() if name not in hidden}
    ran = subprocess.run(
        [program(), *words], stdin=subprocess.DEVNULL, capture_output=True, env=variables
    )
    if ran.returncode != 0:
        said = ran.stderr.decode(errors="replace").replace("actprof: error: ", "").strip()
        raise (OverBudget if ran.returncode == OVER_BUDGET else failure)(said)
    return ran.stdout.decode(errors="surrogateescape")


@functools.lru_cache(maxsize=None)
def loader() -> Path:
    return Path(run("plugin").rstrip("\n"))


def loaded_host() -> Any:
    """The runtime's module, if `actprof run` or an earlier block has put it in the interpreter."""
    return sys.modules.get("_actprof")


def host() -> Any:
    """The runtime's module, which is loaded if need be."""
    if not loaded_host():
        import ctypes

        # The libraries that are loaded from now on find the loader's hook by its global name.
        ctypes.CDLL(str(loader()), ctypes.RTLD_GLOBAL)
        ctypes.PyDLL(str(loader().with_name("libactprof.so.1"))).actprof_python_start()
    if not loaded_host():
        raise Error("actprof cannot attach to this interpreter; use CPython 3.9 or later")
    return loaded_host()
