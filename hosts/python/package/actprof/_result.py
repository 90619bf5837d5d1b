"""A result folder. The program does all the reading, so its numbers are those of `actprof report`."""

from __future__ import annotations

import html
import json
import os
from pathlib import Path
from typing import Any

from ._program import Error, NotMeasured, run


class Result:
    """What a block measured, or what `load` has opened."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder

    @property
    def path(self) -> Path:
        """The result folder. That of a block with no `-o` is deleted with this object."""
        if self._folder is None:
            raise Error("a result can be read only after its block has ended")
        return self._folder

    @property
    def complete(self) -> bool:
        """Whether nothing is known to be missing."""
        return bool(self._json("--by=action")["complete"])

    @property
    def warnings(self) -> list[str]:
        """The doubts about the numbers, each with its cause and fix."""
        return list(self._json("--by=action").get("warnings", []))

    def total(self, metric: str, *selectors: str) -> int:
        """A metric, or "runs", over the selected actions, or over all if there is no selector.

        Raises NotMeasured unless it was measured in full.
        """
        words = [f"--total={metric}", *_selecting(selectors)]
        return int(run("report", *words, self.path, failure=NotMeasured))

    def rows(self, by: str = "unit", select: str | list[str] | None = None) -> list[dict[str, Any]]:
        """The rows of `actprof report --format json`, by action, unit, function, input or symbol."""
        listing = self._json(f"--by={by}", *_selecting(select))
        return list(next(listing[key] for key in ("actions", "rows", "symbols") if key in listing))

    def table(self, by: str = "action", select: str | list[str] | None = None) -> str:
        """The table that `actprof report` prints."""
        return run("report", f"--by={by}", *_selecting(select), self.path)

    def check(self, *budgets: str) -> None:
        """Raises OverBudget if the result is over any budget, such as "instructions=2G for cse"."""
        words = [f"--budget={budget}" for budget in budgets]
        run("report", *words, self.path, failure=NotMeasured)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Copies the result to a folder. An earlier result there is replaced, and nothing else."""
        run("package", "copy", self.path, Path(folder).absolute())

    def __str__(self) -> str:
        return self.table() if self._folder else repr(self)

    def __repr__(self) -> str:
        return f"<actprof.Result {self._folder or 'of a block that is still open'}>"

    def _repr_html_(self) -> str | None:
        """The page, for a notebook. The frame keeps its script and styles from the notebook's."""
        if self._folder is None:
            return None
        page = html.escape(run("report", "--format=html", self.path))
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe title="actprof" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def _json(self, *words: str) -> Any:
        return json.loads(run("report", "--format=json", *words, self.path))


def _selecting(selectors: str | list[str] | tuple[str, ...] | None) -> list[str]:
    listed = [selectors] if isinstance(selectors, str) else selectors or []
    return [f"--select={selector}" for selector in listed]


def load(folder: str | os.PathLike[str] = "actprof-out") -> Result:
    """Opens a result folder of `actprof run` or of `Result.save`."""
    result = Result(Path(folder).absolute())
    result._json("--by=action")
    return result
