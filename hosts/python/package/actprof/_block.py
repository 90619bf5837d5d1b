"""Profiles a block of a running program."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from . import _marks
from ._program import Error, NeedsLauncher, host, loaded_host, loader, run
from ._result import Result

FUNCTIONS_VARIABLE = "ACTPROF_FUNCTIONS"


@contextmanager
def profile(flags: str | Sequence[str] = "") -> Iterator[Result]:
    """Profiles all that the process compiles inside the block, with the flags of `actprof run`.

    The result can be read once the block has ended, also if it ended with an exception.
    """
    words = _split(flags)
    if not loaded_host():
        host()
        _marks.enter_waiting_inputs()
    host().start()
    result, folder = Result(), tempfile.mkdtemp(prefix="actprof-")
    weakref.finalize(result, _remove, folder, os.getpid())
    block = _ask(begin=words, folder=folder)
    with ExitStack() as exits:
        exits.callback(_end, block, result, os.getpid())
        exits.enter_context(_variables(_variables_for(block, exits)))
        _ask(attach=block["id"], modules=len(sys.modules))
        host().follow_selectors()
        yield result
    if block["budgets"]:
        result.check(*block["budgets"])
    if block["is_strict"] and (result.warnings or not result.complete):
        raise Error("--strict: " + "; ".join(result.warnings))


def _split(flags: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(flags) if isinstance(flags, str) else [os.fspath(at) for at in flags]
    except ValueError as error:
        raise Error(f"the flags cannot be split as a shell would: {error}") from None


def _ask(**request: object) -> Any:
    answer = json.loads(host().native.serve(json.dumps(request).encode()))
    if "error" in answer:
        raise (NeedsLauncher if answer["needs_launcher"] else Error)(answer["error"])
    return answer


def _end(block: Any, result: Result, process: int) -> None:
    # A forked child that leaves the block must not write its parent's result.
    if os.getpid() == process:
        try:
            _ask(end=block["id"])
        finally:
            host().follow_selectors()
        result._folder = Path(block["folder"])


def _remove(folder: str, process: int) -> None:
    if os.getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)


def _variables_for(block: Any, exits: ExitStack) -> dict[str, str | None]:
    """A child process records for one run only, which is the outermost."""
    variables: dict[str, str | None] = dict(block["variables"])
    if os.environ.get("ACTPROF"):
        functions = os.environ.get(FUNCTIONS_VARIABLE, "") + (
            variables.get(FUNCTIONS_VARIABLE) or ""
        )
        variables = {FUNCTIONS_VARIABLE: functions} if functions else {}
    else:
        host().restart_numbering()
        variables["LD_PRELOAD"] = ":".join(filter(None, [os.getenv("LD_PRELOAD"), str(loader())]))
    if block["changes_output"]:
        caches = exits.enter_context(tempfile.TemporaryDirectory(prefix="actprof-"))
        variables.update(json.loads(run("package", "without-caches", caches)))
    return variables


@contextmanager
def _variables(values: dict[str, str | None]) -> Iterator[None]:
    def assign(new: dict[str, str | None]) -> None:
        for name, value in new.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    assign(values)
    try:
        yield
    finally:
        assign(before)
