"""The functions of src/module.rs. A key is any object that lives as long as what it stands for."""

from collections.abc import Callable
from types import CodeType
from typing import Any

def start() -> None:
    """Makes this process a compiler, if it is not one yet."""

def is_on() -> bool:
    """Whether any handler is at work."""

def is_asked_for(kind: bytes, /) -> bool: ...
def note(topic: bytes, text: bytes, /) -> None: ...
def serve(request: bytes, /) -> bytes:
    """Begins or ends a block. Both texts are JSON."""

def leave() -> None:
    """Says that the process is about to end, or to become another program."""

def begin(key: object, kind: bytes, name: bytes, alias: bytes, unit: bytes, /) -> None:
    """With an empty unit, the action takes that of the action around it."""

def end(key: object, has_failed: bool, /) -> None: ...
def enter_input(key: object, name: bytes, /) -> None: ...
def leave_input(key: object, /) -> None: ...
def wrap(
    function: Callable[..., Any],
    before: Callable[[tuple[Any, ...], dict[str, Any] | None], Callable[..., None] | None],
    /,
) -> Callable[..., Any]:
    """What `before` returns is called with the result, or with nothing after an exception."""

def watch_calls(
    describe: Callable[[CodeType], tuple[bytes, bytes]] | None, disable: object, /
) -> None:
    """`describe` gives the name and the alias of each new function. An empty name leaves it out."""

def profile_thread(mark: object, /) -> None:
    """Reports this thread's calls. `sys.getprofile` then returns `mark`."""

def on_call(code: CodeType, offset: int, /) -> object: ...
def on_return(code: CodeType, offset: int, value: object, /) -> object: ...
def on_throw(code: CodeType, offset: int, error: BaseException, /) -> None: ...
def on_unwind(code: CodeType, offset: int, error: BaseException, /) -> None: ...
