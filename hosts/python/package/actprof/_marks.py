"""The program's own actions and inputs."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ._program import Error, loaded_host

# The inputs that were entered before the runtime was loaded, each with its thread and its exits.
_waiting: list[tuple[str, int, ExitStack]] = []


@contextmanager
def input(name: str) -> Iterator[None]:
    """Names what is compiled inside, for `--by input`. It replaces the names that kernels get."""
    with ExitStack() as exits:
        if host := loaded_host():
            host.start()
            exits.enter_context(host.Input(str(name), is_chosen=True))
        else:
            waiting = (str(name), threading.get_ident(), exits)
            _waiting.append(waiting)
            exits.callback(_waiting.remove, waiting)
        yield


def enter_waiting_inputs() -> None:
    """Call it once, when the runtime has been loaded."""
    for name, thread, exits in _waiting[:]:
        entered = loaded_host().Input(name, is_chosen=True)
        entered.thread = thread
        exits.enter_context(entered)


@contextmanager
def action(name: str, unit: str = "") -> Iterator[None]:
    """Runs the code inside as an action, such as `phase:autotune`. With no kind, it is a pass.

    Handlers select and measure it like any other, but `--skip` cannot leave it out.
    """
    parts = re.fullmatch(r"(?:([\w-]+):(?!:))?(.+)", name, re.DOTALL)
    if not parts:
        raise Error("an action needs a name, such as 'phase:autotune'")
    with ExitStack() as exits:
        if host := loaded_host():
            host.start()
            if host.native.is_on():
                exits.enter_context(host.Action(parts[2], str(unit), parts[1] or "pass"))
        yield
