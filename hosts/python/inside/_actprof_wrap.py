"""Puts code of actprof's around a function of the program, with no frame between it and its caller."""

from __future__ import annotations

import sys
from _operator import attrgetter

import _actprof_native as native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any

    Steps = Generator[None, Any, None]
    Around = Callable[..., Steps]

MethodType: Any = type((lambda: None).__get__(0))


class Wrapped:
    """Stands in for a function or method.

    `around` is a generator that takes the function's arguments. The function runs at its `yield`,
    which gives the result. If `around` fails, because a release has changed what it looks at, the
    function runs all the same.
    """

    __call__ = property(attrgetter("_actprof_call"))

    def __init__(self, function: Any, around: Around, is_always_on: bool = False) -> None:
        def before(arguments: Any, keywords: Any) -> Callable[..., None] | None:
            if not is_always_on and not native.is_on():
                return None
            try:
                steps = around(*arguments, **(keywords or {}))
                next(steps)
            except Exception:
                return None

            def after(*result: object) -> None:
                try:
                    if result:
                        steps.send(*result)
                    steps.close()
                except Exception:
                    return

            return after

        self.__wrapped__ = function
        self.__doc__ = function.__doc__
        self.__module__ = getattr(function, "__module__", "")
        self._actprof_call = native.wrap(function, before)

    def __get__(self, instance: object, owner: object = None) -> Any:
        is_method = instance is not None and hasattr(self.__wrapped__, "__get__")
        return MethodType(self, instance) if is_method else self

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> str:
        return str(self.__qualname__)


def wrap_attribute(owner: object, name: str, around: Around, is_always_on: bool = False) -> Any:
    """Returns the function that was replaced, or None if there is none to replace."""
    function = vars(owner).get(name)
    if not callable(function) or isinstance(function, (Wrapped, type, staticmethod)):
        return None
    setattr(owner, name, Wrapped(function, around, is_always_on))
    return function


def wrap_in_module(module: object, path: str, around: Around) -> None:
    """Wraps `function` or `Class.method`, also for the modules that have imported it by name."""
    holder, _, name = path.rpartition(".")
    owner = vars(module).get(holder) if holder else module
    function = owner and wrap_attribute(owner, name, around)
    if not function or holder:
        return
    for other in list(sys.modules.values()):
        # Any access to an attribute would load a lazy module.
        names = vars(other) if type(other) is type(sys) else {}
        if names.get(name) is function:
            names[name] = vars(module)[name]
