"""A gate and a history on a repository with a real pass plugin, and a store of 1,000 commits."""

import contextlib
import gzip
import json
import os
import shlex
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from gating import FIXTURES, command, cxx, glue, harmless
from rig import ACTPROF, ROOT, output, seconds

COMMITS = 1000
# On deflate.c, so many turns of the pass's loop are about 0.1% of the pass.
TURNS = 300


def commit(subject: str, macros: list[str]) -> str:
    lines = (f"#define {macro.replace('=', ' ')}\n" for macro in macros)
    Path("changes.h").write_text("".join(lines))
    output(["git", "add", "."])
    output(["git", "-c", "user.name=bench", "-c", "user.email=", "commit", "-m", subject])
    return output(["git", "rev-parse", "HEAD"]).strip()


def make_repository() -> list[str]:
    """A dozen commits: the fifth does not build, the sixth is a step, and the eighth starts a drift."""
    output(["git", "init"])
    shutil.copy(FIXTURES / "census.cpp", ".")
    tenths = [0, 0, 0, 0, 0, 50, 50, 56, 62, 68, 74, 74]
    return [
        commit(
            f"Change {at}",
            [*harmless(at), f"TURNS={'?' if at == 4 else 1 + TURNS * growth}"],
        )
        for at, growth in enumerate(tenths)
    ]


def multiply(store: Path, hashes: list[str]) -> None:
    """Fills the folder `large` with copies of the entries, a stretch of commits for each."""
    entries = [entry for commit in hashes for entry in store.glob(f"{commit}-*")]
    for at in range(COMMITS):
        # The first three are harmless, so taking them in turn gives each commit its own noise.
        source = entries[max(at * len(entries) // COMMITS, at % 3)]
        copy = Path(shutil.copytree(source, f"large/{at:040x}-0")) / "entry.json.gz"
        entry = json.loads(gzip.decompress(copy.read_bytes()))
        entry.update(commit=f"{at:040x}", time=entry["time"] // 10**6 * 10**6 + at * 30_000)
        copy.write_bytes(gzip.compress(json.dumps(entry).encode()))


def commits() -> Iterator[tuple[str, ...]]:
    yield "With a pass plugin for clang, on deflate.c", "Result"
    store, source = Path("store").resolve(), f"{os.environ['ACTPROF_TOOLS']}/zlib/deflate.c"
    plugin = [*cxx(), "-g", "-shared", "-include", "changes.h", "census.cpp", "-o", "census.so"]
    build = shlex.join([*plugin, str(Path(glue("clang")).resolve())])
    recipe = ["--store", str(store), "--build", build, "--", *command("clang", source)]
    Path("repository").mkdir()
    with contextlib.chdir("repository"):
        hashes = make_repository()

        def gate(head: int, base: int, *flags: str) -> subprocess.CompletedProcess[str]:
            output(["git", "checkout", hashes[head]])
            words = [ACTPROF, "gate", "--base", hashes[base], *flags, *recipe]
            return subprocess.run(words, capture_output=True, text=True, check=False)

        passed = [gate(at, at - 1).returncode == 0 for at in (1, 2, 3, 6, 11)]
        yield "Harmless commits that pass", f"{sum(passed)} of {len(passed)}"
        found = gate(11, 0, "--find").stdout.split()[-1]
        yield "`--find` names", f"commit {hashes.index(found) + 1}"
        fill = [ACTPROF, "history", "--fill=HEAD", "--format=json", *recipe]
        history = json.loads(output(fill))
    for move in ("steps", "drifts"):
        places = (
            f"{at['name']} in {at['function']}, from commit {hashes.index(at['since']) + 1}"
            f" to {hashes.index(at['commit']) + 1}"
            for at in history[move]
        )
        yield f"The history's {move}", "; ".join(places)

    multiply(store, hashes)
    kibibytes = int(output(["du", "-sk", "large"]).split()[0])
    yield f"A store of {COMMITS:,} commits", f"{kibibytes * 1024 / 1e6:.0f} MB"
    write = f"{shlex.quote(ACTPROF)} history --store=large --format=html >history.html"
    yield "Writing its page", f"{seconds(['sh', '-c', write]):.0f} s"
    times = json.loads(
        output(["node", str(ROOT / "benches/page.mjs"), "history.html", "#charts svg"])
    )
    size = Path("history.html").stat().st_size / 1e6
    yield f"Opening that page of {size:.1f} MB", f"{statistics.median(times['Open']):,.0f} ms"
