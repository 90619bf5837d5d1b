"""Follows the program's imports, its child processes and its end. The package calls this module."""

from __future__ import annotations

import atexit
import os
import sys
from _thread import _local

import _actprof_actions as actions
import _actprof_native as native
from _actprof_actions import INPUT_VARIABLE, Action, Input
from _actprof_functions import follow_selectors
from _actprof_stages import PACKAGES, STAGES
from _actprof_wrap import wrap_attribute, wrap_in_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from _actprof_wrap import Steps

__all__ = ["Action", "Input", "follow_selectors", "native", "restart_numbering", "start"]

importlib: Any = sys.modules["_frozen_importlib"]
PROCESS = os.getpid()
RUN = os.environ.get("ACTPROF_WORK", "")
# Holds RUN in the children of a Python that is a compiler.
MARK_VARIABLE = "ACTPROF_PYTHON"
SHUTDOWN = Action("shutdown", "python")


class ThreadState(_local):
    importing = ""


thread = ThreadState()
has_started = False


def start() -> None:
    """Makes this process a compiler."""
    global has_started
    if not has_started:
        has_started = True
        native.start()
        # A new variable may move the environment, which is safest before the compiler has threads.
        os.environ.setdefault(INPUT_VARIABLE, "")
        os.environ[MARK_VARIABLE] = RUN
        follow_selectors()


def restart_numbering() -> None:
    actions.taken_names.clear()


def around_import(name: str, *_: object) -> Steps:
    package, outer = name.partition(".")[0], thread.importing
    if package in PACKAGES and RUN:
        start()
    if package == outer or name in sys.modules or not native.is_on():
        yield
    else:
        thread.importing = package
        try:
            with Action("import", package):
                yield
        finally:
            thread.importing = outer
        if not outer:
            # The function that was registered last runs first.
            atexit.unregister(begin_shutdown)
            atexit.register(begin_shutdown)
    wrap_stages(name)


def wrap_stages(name: str) -> None:
    if module := sys.modules.get(name):
        for path, around in STAGES.get(name, {}).items():
            wrap_in_module(module, path, around)
        if name == "subprocess":
            wrap_attribute(module.Popen, "_execute_child", around_child)


def around_child(*_: object, **__: object) -> Steps:
    """Where several threads compile at once, the variable may hold another thread's input."""
    if entered := actions.current_input():
        actions.tell_children(entered.name)
    yield


def around_leaving(*_: object, **__: object) -> Steps:
    native.leave()
    yield


def around_exec(path: Any, *_: object, **__: object) -> Steps:
    """`os.execvp` tries each folder of PATH in turn."""
    if isinstance(path, int) or os.access(path, os.X_OK):
        native.leave()
    yield


def begin_shutdown() -> None:
    """The end of the process ends this phase."""
    if native.is_on() and os.getpid() == PROCESS:
        SHUTDOWN.__enter__()


def is_compiler_from_the_start() -> bool:
    """Any other process becomes a compiler when it imports one."""
    helpers = ("from multiprocessing.resource_tracker ", "from multiprocessing.forkserver ")
    with open("/proc/self/cmdline", "rb") as line:
        if any(os.fsdecode(word).startswith(helpers) for word in line.read().split(b"\0")):
            return False
    if native.is_on() or native.is_asked_for(b"py"):
        return True
    is_outermost = os.environ.get(MARK_VARIABLE) != RUN
    return is_outermost and any(
        name in sys.modules or importlib._find_spec(name, None) for name in PACKAGES
    )


wrap_attribute(importlib, "_find_and_load", around_import, is_always_on=True)
wrap_attribute(os, "_exit", around_leaving)
wrap_attribute(os, "execv", around_exec)
wrap_attribute(os, "execve", around_exec)
for loaded in [*STAGES, "subprocess"]:
    wrap_stages(loaded)
if RUN and is_compiler_from_the_start():
    start()
