#!/usr/bin/env python3
"""Packs an actprof program and the Python package as a wheel, and prints the wheel's path.

pip puts the program itself on PATH, so no Python runs between the user and the compiler.
"""

import argparse
import base64
import hashlib
import re
import stat
import subprocess
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "hosts/python/package"


def platform(program: bytes) -> str:
    """The tag of the newest glibc that the program, or a library that it carries, needs."""
    minor = max(int(found) for found in re.findall(rb"\0GLIBC_2\.(\d+)", program))
    return f"manylinux_2_{minor}_x86_64"


def metadata(version: str, licences: list[Path]) -> str:
    package = tomllib.loads((ROOT / "cli/Cargo.toml").read_text("utf-8"))["package"]
    shared = tomllib.loads((ROOT / "Cargo.toml").read_text("utf-8"))["workspace"]["package"]
    fields = [
        "Metadata-Version: 2.4",
        "Name: actprof",
        f"Version: {version}",
        f"Summary: {package['description']}",
        f"Keywords: {','.join(shared['keywords'])}",
        "Requires-Python: >=3.9",
        "Classifier: Framework :: Pytest",
        "Classifier: Typing :: Typed",
        f"License-Expression: {shared['license']}",
        *(f"License-File: {licence.name}" for licence in licences),
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join(fields) + "\n\n" + (ROOT / "README.md").read_text("utf-8")


def package() -> dict[str, bytes]:
    paths = sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("py.typed")])
    return {str(path.relative_to(PACKAGE)): path.read_bytes() for path in paths}


def record(name: str, contents: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the wheel goes")
    parser.add_argument("program", type=Path)
    parser.add_argument("licences", type=Path, nargs="+")
    arguments = parser.parse_args()

    version = subprocess.check_output([arguments.program, "--version"], text=True).split()[1]
    program = arguments.program.read_bytes()
    name, tag = f"actprof-{version}", f"py3-none-{platform(program)}"
    info, script = f"{name}.dist-info", f"{name}.data/scripts/actprof"
    files = {
        script: program,
        **package(),
        f"{info}/entry_points.txt": b"[pytest11]\nactprof = actprof.pytest_plugin\n",
        f"{info}/METADATA": metadata(version, arguments.licences).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: actprof\nRoot-Is-Purelib: false\n"
        f"Tag: {tag}\n".encode(),
        **{f"{info}/licenses/{path.name}": path.read_bytes() for path in arguments.licences},
    }
    records = "".join(record(*file) for file in files.items()) + f"{info}/RECORD,,\n"
    files[f"{info}/RECORD"] = records.encode()

    path = arguments.folder / f"{name}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, contents in files.items():
            entry = zipfile.ZipInfo(file)
            entry.external_attr = (stat.S_IFREG | (0o755 if file == script else 0o644)) << 16
            wheel.writestr(entry, contents, zipfile.ZIP_DEFLATED)
    print(path)


if __name__ == "__main__":
    main()
