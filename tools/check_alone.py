#!/usr/bin/env python3
"""Checks that each source file compiles without the files that share its unit in a build.

It only parses, with the standard headers that nearly every file includes precompiled.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

# A file that forgets one of these passes. Tenon's own headers are never among them.
COMMON_HEADERS = ["algorithm", "complex", "memory", "span", "string", "vector", "fmt/format.h"]


def flags_of(command: str) -> tuple[str, ...]:
    """Those that say how a file is read."""
    words = shlex.split(command)
    kept = [
        word
        for before, word in pairwise(words)
        if word.startswith(("-D", "-I", "-isystem", "-std")) or before == "-isystem"
    ]
    return (*kept, "-w")


def files_by_flags(build: Path) -> dict[tuple[str, ...], list[str]]:
    """Leaves out each unit's first file, which the build itself compiles alone."""
    files: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if "/Unity/" in entry["file"]:
            included = re.findall(r'^#include "(.*)"', Path(entry["file"]).read_text(), re.M)
            files[flags_of(entry["command"])] += included[1:]
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that CMake has configured")
    parser.add_argument("--clang", default="clang++")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    def passes(words: list[str]) -> bool:
        done = subprocess.run([arguments.clang, *words], stderr=subprocess.PIPE, text=True)
        sys.stderr.write(done.stderr)
        return done.returncode == 0

    outcomes: dict[str, bool] = {}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        header, compiled = f"{folder}/common.h", f"{folder}/common.pch"
        for flags, files in files_by_flags(arguments.build).items():
            headers = [*COMMON_HEADERS]
            if all("/tests/unit/" in file for file in files):
                headers.append("gmock/gmock.h")
            Path(header).write_text("".join(f"#include <{name}>\n" for name in headers))
            if not passes(
                [*flags, "-fpch-instantiate-templates", "-xc++-header", header, "-o", compiled]
            ):
                sys.exit("the common headers do not compile")
            commands = [[*flags, "-fsyntax-only", "-include-pch", compiled, file] for file in files]
            outcomes.update(zip(files, pool.map(passes, commands), strict=True))
    if failed := [file for file, is_passed in outcomes.items() if not is_passed]:
        sys.exit("\n  ".join(["These do not compile alone:", *failed]))
    print(f"{len(outcomes)} files compile alone")


if __name__ == "__main__":
    main()
