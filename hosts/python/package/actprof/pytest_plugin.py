"""Makes each test an input, and holds tests to their budgets. pytest finds it by its entry point.

It is loaded wherever the package is installed, so it uses nothing that an old pytest lacks.
"""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from . import Error, input, profile
from ._program import run

MARKER = "actprof_budget"
DEFAULT_FLAGS = "--instructions '*'"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("actprof")
    group.addoption(
        "--actprof",
        action="store_true",
        help="profile what the tests compile, with each test as an input",
    )
    group.addoption(
        "--actprof-flags",
        metavar="FLAGS",
        help=f"the flags of `actprof run`; implies --actprof (default: {DEFAULT_FLAGS})",
    )
    group.addoption(
        "--actprof-output",
        metavar="DIR",
        help="the result folder; implies --actprof (default: actprof-out)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(*budgets): fail if the test's compiles cost more: 'instructions=2G for cse'",
    )
    option = config.option
    if (option.actprof or option.actprof_flags or option.actprof_output) and not option.collectonly:
        folder = config.invocation_params.dir / (option.actprof_output or "actprof-out")
        config.pluginmanager.register(Recorder(folder, option.actprof_flags or DEFAULT_FLAGS))


class Recorder:
    """Keeps a block open in each process that runs tests. They all add to one folder."""

    def __init__(self, folder: Path, flags: str) -> None:
        self.folder = folder
        self.flags = f"{flags} --append --output {shlex.quote(str(folder))}"
        self.exits = ExitStack()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        try:
            if not hasattr(config, "workerinput"):
                run("package", "clear", self.folder)
            if not config.pluginmanager.has_plugin("dsession"):
                self.exits.enter_context(profile(self.flags))
        except Error as error:
            raise pytest.UsageError(f"--actprof: {error}") from None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        try:
            self.exits.close()
        except Error as error:
            pytest.exit(f"--actprof: {error}", returncode=pytest.ExitCode.TESTS_FAILED)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        folder = shlex.quote(str(self.folder))
        terminalreporter.write_line(f"actprof: see `actprof report --by input {folder}`")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    """Fixtures stay outside, since which test pays for a shared one depends on the order."""
    budgets = [budget for marker in item.iter_markers(MARKER) for budget in marker.args]
    with ExitStack() as exits:
        exits.enter_context(input(item.nodeid))
        if budgets:
            test = item.runtest
            vars(item)["runtest"] = lambda: run_within(budgets, test)
            exits.callback(vars(item).pop, "runtest")
        yield


def run_within(budgets: list[str], test: Callable[[], None]) -> None:
    is_testing = False
    try:
        with profile([f"--budget={budget}" for budget in budgets]):
            is_testing = True
            test()
            is_testing = False
    except Error as error:
        if is_testing:
            raise
        raise pytest.fail.Exception(str(error), pytrace=False) from None
