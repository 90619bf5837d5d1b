"""Runs and times commands for the benchmarks."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
ACTPROF = str(TARGET / "release/actprof")

Command = Sequence[str]
Row = dict[str, Any]


def output(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
    return done.stdout


def seconds(command: Command) -> float:
    start = time.perf_counter()
    output(command)
    return time.perf_counter() - start


def usage(command: Command) -> tuple[float, float]:
    """Seconds, and the peak MiB of the largest process."""
    # GNU time starts the command, because a child of this process would inherit its peak memory.
    spent = seconds(["time", "--format=%M", "--output=peak", *command])
    return spent, int(Path("peak").read_text()) / 1024


def under(flags: str, command: Command) -> list[str]:
    return [ACTPROF, "run", *shlex.split(flags), "--", *command]


def rows() -> list[Row]:
    """Those of the last `actprof run`."""
    report = json.loads(output([ACTPROF, "report", "--format=json"]))
    if not report["complete"] or not report["actions"]:
        sys.exit(f"the run measured nothing, or not all: {report['warnings']}")
    return list(report["actions"])


def total(metric: str) -> int:
    return sum(row["metrics"][metric] for row in rows() if row["runs"])


def by_name(metric: str) -> Counter[str]:
    sums = Counter[str]()
    for row in rows():
        sums[row["name"]] += row["metrics"].get(metric, 0)
    return sums


def paired(
    plain: Command, other: Command, pairs: int, compare: Callable[[float, float], float]
) -> tuple[float, float, float, float]:
    """The quartiles of compare(other, plain) over the pairs, and its value for the fastest of each.

    The order alternates, so that drift cancels.
    """
    output(other)
    times = []
    for pair in range(pairs):
        if pair % 2:
            after, before = seconds(other), seconds(plain)
        else:
            before, after = seconds(plain), seconds(other)
        times.append((after, before))
    low, median, high = statistics.quantiles(compare(*pair) for pair in times)
    return low, median, high, compare(*map(min, zip(*times, strict=True)))


@cache
def llvm_config(flag: str) -> str:
    return output(["llvm-config-22", flag]).strip()


def llvm(tool: str) -> str:
    return f"{llvm_config('--bindir')}/{tool}"


@cache
def workload(functions: int) -> tuple[str, ...]:
    """The command that lowers so many functions on one thread."""
    generator, file = str(ROOT / "examples/mlir_workload.py"), f"in{functions}.mlir"
    Path(file).write_text(output([generator, str(functions)]))
    pipeline = "--pass-pipeline=" + output([generator, "--pipeline"]).strip()
    return (llvm("mlir-opt"), file, pipeline, "--mlir-disable-threading", "-o", "/dev/null")


@cache
def plugin_flag() -> str:
    """Loads the passes of passes.cpp."""
    flags = ["-std=c++17", "-O2", "-w", "-DNDEBUG", "-shared", "-fPIC", "-o", "passes.so"]
    output(["c++", str(ROOT / "benches/passes.cpp"), "-I", llvm_config("--includedir"), *flags])
    return "--load-pass-plugin=./passes.so"


@cache
def many_actions() -> str:
    """The program of many_actions.c."""
    output([ACTPROF, "sdk", "sdk"])
    flags = ["-O2", "-Isdk/include", "-Lsdk/lib", "-lactprof", "-Wl,-rpath,$ORIGIN/sdk/lib"]
    output(["cc", str(ROOT / "benches/many_actions.c"), *flags, "-o", "many_actions"])
    return "./many_actions"
