"""Actions and inputs, as context managers.

The modules of this folder run inside every Python process of a run. They import next to nothing, so
that the program's own imports find and cost what they would without actprof.
"""

from __future__ import annotations

import os
from _thread import get_ident

import _actprof_native as native

INPUT_VARIABLE = "ACTPROF_INPUT"
LONGEST_NAME = 1000

open_inputs: list[Input] = []
# How many compilations have had each name.
taken_names: dict[str, int] = {}


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "replace")


class Action:
    """One run of an action. A phase is one of the large parts that are timed by default."""

    def __init__(self, name: str, unit: str = "", kind: str = "phase") -> None:
        alias = "outer" if kind == "phase" else ""
        self.texts = [encoded(text) for text in (kind, name, alias, unit)]
        self.unit = unit

    def __enter__(self) -> None:
        native.begin(self, *self.texts)

    def __exit__(self, kind: object = None, *_: object) -> None:
        native.end(self, kind is not None)


class Input:
    """Names what is compiled inside. A name that the user chose wins over those that stages give."""

    def __init__(self, name: str, is_chosen: bool = False) -> None:
        self.name = encoded(name[:LONGEST_NAME]).decode().replace("\0", "\ufffd")
        self.is_chosen = is_chosen
        self.thread = get_ident()

    def __enter__(self) -> None:
        around = current_input()
        if around and around.is_chosen and not self.is_chosen:
            self.name, self.is_chosen = around.name, True
        open_inputs.append(self)
        native.enter_input(self, self.name.encode())
        tell_children(self.name)

    def __exit__(self, *_: object) -> None:
        native.leave_input(self)
        open_inputs.remove(self)
        around = current_input()
        tell_children(around.name if around else inherited_input)


def current_input() -> Input | None:
    """This thread's innermost input, or else the one that any thread entered last."""
    everyones = open_inputs[:]
    own = [entered for entered in everyones if entered.thread == get_ident()]
    return (own or everyones)[-1] if everyones else None


def tell_children(name: str) -> None:
    os.environb[INPUT_VARIABLE.encode()] = encoded(name)


def unique(name: str) -> str:
    """`name`, with a number if an earlier compilation had it."""
    name = name[: LONGEST_NAME - 20]
    count = taken_names[name] = taken_names.get(name, 0) + 1
    return name if count == 1 else f"{name} #{count}"


inherited_input = os.environ.get(INPUT_VARIABLE, "")
