#!/usr/bin/env python3
"""Prints the licences of the crates that are linked into the actprof program."""

import json
import re
import subprocess
import sys
from pathlib import Path

TARGET = "x86_64-unknown-linux-gnu"
LICENCE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice|unlicense", re.IGNORECASE)
RULE = "=" * 100


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def licence_files(crate: Path) -> list[Path]:
    """Those at the top, in a folder of licences, or beside C sources that the crate bundles."""
    paths = sorted(path for path in crate.rglob("*") if path.is_file() and path.suffix != ".rs")
    return [p for p in paths if any(map(LICENCE_FILE.match, p.relative_to(crate).parts))]


def main() -> None:
    tree = cargo("tree", "-pactprof", "-enormal,no-proc-macro", "--prefix=none", "--target", TARGET)
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", "--filter-platform", TARGET))
    users_of: dict[str, list[str]] = {}

    print("actprof holds Rust's standard library (MIT OR Apache-2.0) and these crates, unmodified.")
    print("`cargo info NAME@VERSION` downloads the source of each.\n")
    for crate in sorted(metadata["packages"], key=lambda crate: (crate["name"], crate["version"])):
        if not crate["source"] or (crate["name"], "v" + crate["version"]) not in linked:
            continue
        name = f"{crate['name']}@{crate['version']}"
        files = licence_files(Path(crate["manifest_path"]).parent)
        if not crate["license"] and not files:
            sys.exit(f"ci/licences.py: {name} states no licence")
        print(f"{name}: {crate['license'] or 'see below'}; {crate['repository'] or 'no home page'}")
        if not files:
            print(
                f"    It ships no licence text. Authors: {', '.join(crate['authors']) or 'unnamed'}"
            )
        for file in files:
            users_of.setdefault(file.read_text("utf-8", "replace").strip(), []).append(name)

    for text, users in users_of.items():
        print(f"\n{RULE}\n{', '.join(users)}\n{RULE}\n\n{text}")


if __name__ == "__main__":
    main()
