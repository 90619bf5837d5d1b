"""Has the interpreter report the calls of functions, while some `py:` selector is in force."""

from __future__ import annotations

import sys

import _actprof_native as native
from _actprof_actions import encoded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

# From Python 3.12 on, this lets a function that is not selected run at full speed.
monitoring: Any = getattr(sys, "monitoring", None)
CALLBACKS = {
    "PY_START": native.on_call,
    "PY_RESUME": native.on_call,
    "PY_THROW": native.on_throw,
    "PY_RETURN": native.on_return,
    "PY_YIELD": native.on_return,
    "PY_UNWIND": native.on_unwind,
}
# The numbers that `sys.monitoring` sets aside for no kind of tool.
TOOLS = (4, 3)


def qualified_name(code: CodeType, names: dict[str, Any]) -> str:
    """Before Python 3.11, code does not know its class, so the module's classes are searched."""
    if hasattr(code, "co_qualname"):
        return str(code.co_qualname)
    classes = [value for value in list(names.values()) if issubclass(type(value), type)]
    for owner in classes:
        member = vars(owner).get(code.co_name)
        if type(member) in (staticmethod, classmethod, property):
            member = getattr(member, "fget", None) or getattr(member, "__func__", None)
        while type(member) is type(qualified_name):
            if member.__code__ is code:
                return f"{owner.__qualname__}.{code.co_name}"
            member = vars(member).get("__wrapped__")
    return code.co_name


def describe(code: CodeType) -> tuple[bytes, bytes]:
    names = sys._getframe(1).f_globals
    module = str(names.get("__name__"))
    if module.startswith("_actprof") or module.partition(".")[0] == "actprof":
        return b"", b""
    name = qualified_name(code, names)
    return encoded(f"{module}.{name}"), encoded(name)


def profile_new_thread(frame: object, event: str, value: object) -> None:
    native.profile_thread(profile_new_thread)


def follow_selectors() -> None:
    """Starts, renews or ends the reports. Call it whenever the selectors have changed."""
    is_wanted = native.is_asked_for(b"py")
    native.watch_calls(describe if is_wanted else None, getattr(monitoring, "DISABLE", None))
    if not (monitor(is_wanted) if monitoring else profile(is_wanted)):
        loss = b"py: functions are not seen, because another profiler watches them; turn that off"
        native.note(b"loss", loss)


def monitor(is_wanted: bool) -> bool:
    for tool in TOOLS:
        if monitoring.get_tool(tool) == "actprof":
            monitoring.set_events(tool, 0)
            monitoring.free_tool_id(tool)
    free = [tool for tool in TOOLS if monitoring.get_tool(tool) is None]
    if not is_wanted or not free:
        return not is_wanted
    monitoring.use_tool_id(free[0], "actprof")
    events = {getattr(monitoring.events, name): call for name, call in CALLBACKS.items()}
    for event, call in events.items():
        monitoring.register_callback(free[0], event, call)
    monitoring.restart_events()
    monitoring.set_events(free[0], sum(events))
    return True


def profile(is_wanted: bool) -> bool:
    """This reaches the calling thread, and those that start from now on."""
    current = sys.getprofile()
    if current not in (None, profile_new_thread) or not (is_wanted or current):
        return not is_wanted
    import threading

    threading.setprofile(profile_new_thread if is_wanted else None)
    if is_wanted:
        native.profile_thread(profile_new_thread)
    else:
        sys.setprofile(None)
    return True
