#!/usr/bin/env python3
"""Compares what the user docs show of this build with the lists in tests/released.

A listed line is a promise to programs. --record adds the lines that are new. It removes a line that
is no longer true only if the "Unreleased" section of CHANGELOG.md names its subject, since a break
needs an upgrade step. A line that no release has had may simply be deleted.

The API reference shows every public C++ and Python name, the list of ops every op, and --help every
flag. A CMake option or an environment variable counts only if a page names it. Lines are cut so
that a compatible change, such as a further option or keyword, only adds some.
"""

import argparse
import enum
import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from declarations import declarations

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
LISTS = ROOT / "tests/released"
DEVELOPER_PAGES = ("architecture.md", "contributing.md", "performance.md")


def output(*words: str | Path) -> str:
    return subprocess.check_output(words, text=True)


def c_symbols() -> Iterator[str]:
    table = output("nm", "--dynamic", "--defined-only", BUILD / "compat/libtensorflow.so.2")
    yield from re.findall(r" [^A] (\S+)$", table, re.MULTILINE)


def command(*words: str) -> Iterator[str]:
    """The subcommands, arguments, flags and choices that --help shows."""
    start = " ".join(["tenon", *words])
    yield start
    text = output(BUILD / "tenon", *words, "--help")
    for title, body in re.findall(r"^(\w.*):\n((?: .*\n)+)", text, re.MULTILINE):
        if title.startswith("Example"):
            continue
        # A description follows two spaces, or stands far in on a line of its own.
        entries = re.findall(r"^ {2,12}(\S.*?)(?:  |$)", re.sub(r", +-", ",-", body), re.MULTILINE)
        for position, entry in enumerate(entries):
            names, *rest = re.sub(r" Needs:.*", "", entry).split()
            if title.lower() == "subcommands":
                yield from command(*words, names)
                continue
            name = f"#{position}" if title.lower() == "positionals" else names.split(",")[-1]
            values = [word for word in rest if word != "REQUIRED"]
            form = " VALUE" * bool(values or name[0] == "#") + " required" * ("REQUIRED" in rest)
            yield f"{start} {name}{form}"
            yield from (f"{start} {name} is also {alias}" for alias in names.split(",")[:-1])
            yield from (f"{start} {name} {word}" for word in re.findall("[a-z]+", " ".join(values)))


def json_keys(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from json_keys(f"{path}[]", item)
    elif isinstance(value, dict):
        has_the_models_keys = path.endswith((".ops", ".signatures"))
        for key, item in value.items():
            yield (inner := f"{path}.{'*' if has_the_models_keys else key}")
            yield from json_keys(inner, item)


def command_json() -> Iterator[str]:
    written = ROOT / "tests/data/written"
    runs: list[list[Any]] = [
        ["inspect", written / "saved_model", "--nodes"],
        ["inspect", written / "computation.pb"],
        ["bench", written / "saved_model", "--profile", "--threads=1"],
        ["ops"],
    ]
    for words in runs:
        printed = json.loads(output(BUILD / "tenon", *words, "--json"))
        yield from json_keys(f"tenon {words[0]} --json: ", printed)


def cmake_options() -> Iterator[str]:
    yield from re.findall(r"option\((TENON_\w+)", (ROOT / "CMakeLists.txt").read_text("utf-8"))


def environment() -> Iterator[str]:
    pattern = r'(?:getenv\(|environ(?:\[|\.get\())"(\w+)"|"((?:TENON|TF)_[A-Z0-9_]+)"'
    for folder in ("c_api", "cli", "python", "src"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".cc", ".h", ".py"):
                yield from map("".join, re.findall(pattern, path.read_text("utf-8")))


def ops() -> Iterator[str]:
    for op in json.loads(output(BUILD / "tenon", "ops", "--json")):
        yield op["name"]
        if op["gradient"]:
            yield f"{op['name']} has a gradient"


def python_call(name: str, function: Callable[..., Any]) -> Iterator[str]:
    """A line with the parameters that a call needs, and one for each of the others."""
    needed = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        text = {
            parameter.POSITIONAL_ONLY: f"#{position}",
            parameter.POSITIONAL_OR_KEYWORD: f"#{position} {parameter.name}",
            parameter.VAR_POSITIONAL: f"#{position} *",
            parameter.KEYWORD_ONLY: parameter.name,
            parameter.VAR_KEYWORD: "**",
        }[parameter.kind]
        if parameter.default is not parameter.empty:
            yield f"{name}(... {text}={re.sub(' at 0x[0-9a-f]+', '', repr(parameter.default))})"
        elif text.endswith("*"):
            yield f"{name}(... {text})"
        else:
            needed.append(text)
    yield f"{name}({', '.join(needed)})"


def python_class(name: str, kind: type, package: str) -> Iterator[str]:
    """Only what the package's own code defines, since the rest differs between Pythons."""
    yield f"{name} is a class"
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{key} = {item.value!r}" for key, item in kind.__members__.items())
        return
    own = [base for base in kind.__mro__ if base.__module__.split(".")[0] == package]
    for base in kind.__mro__[1:]:
        is_hidden = base.__name__[0] == "_" or base.__module__.endswith("._core")
        if base in (Exception, tuple) or (base in own and not is_hidden):
            yield f"{name} derives from {base.__name__}"
    if any(inspect.isfunction(getattr(kind, step)) for step in ("__new__", "__init__")):
        # A constructor that takes an object of the native module is the package's own business.
        is_internal = re.search(r"\b(_?handle|_core)\b", str(inspect.signature(kind)))
        yield from () if is_internal else python_call(name, kind)
    folder = str(Path(inspect.getfile(sys.modules[package])).parent)
    for base in own:
        yield from (f"{name}.{key}" for key in inspect.get_annotations(base) if key[0] != "_")
        for key in vars(base):
            member = inspect.getattr_static(kind, key)
            code = getattr(getattr(member, "__func__", member), "__code__", None)
            is_own_code = code is not None and code.co_filename.startswith(folder)
            if key == "__init__" and is_own_code:
                assigned = re.findall(r"self\.([a-z]\w*)(?::[^=]+)? = ", inspect.getsource(member))
                yield from (f"{name}.{attribute}" for attribute in assigned)
            elif key[0] != "_" or (key == "__call__" and is_own_code):
                yield from python_name(f"{name}.{key}", getattr(kind, key), package)
            elif key.endswith("__") and is_own_code:
                yield f"{name}.{key}"


def python_name(name: str, thing: Any, package: str) -> Iterator[str]:
    if inspect.isclass(thing) and thing.__module__.split(".")[0] == package:
        yield from python_class(name, thing, package)
    elif inspect.isfunction(thing) or inspect.ismethod(thing):
        yield from python_call(name, thing)
    else:
        yield name


def python_package(package: ModuleType) -> Iterator[str]:
    top = package.__name__
    parts = [part.name for part in pkgutil.iter_modules(package.__path__) if part.name[0] != "_"]
    for key in {*dir(package), "__version__"} - {*parts}:
        if key[0] != "_" or key == "__version__":
            yield from python_name(f"{top}.{key}", getattr(package, key), top)
    for part in parts:
        module = importlib.import_module(f"{top}.{part}")
        for key in module.__all__:
            yield from python_name(f"{top}.{part}.{key}", getattr(module, key), top)


def python() -> Iterator[str]:
    sys.path.insert(0, str(BUILD / "python"))
    return python_package(importlib.import_module("tenon"))


def subject(line: str) -> str:
    """The name that a line is about, as a page or the changelog would write it."""
    text = re.sub(r"^#\d+ ", "", line.split(": ", 1)[-1])
    if flag := re.search(r"--[\w-]+", text):
        return flag[0]
    while (shorter := re.sub(r"<[^<>()]*(\([^<>()]*\))?>", "", text)) != text:
        text = shorter
    head = re.split(r"\(|@| = | : | #| is | has | derives ", text)[0]
    return str(re.findall(r"\w+", head)[-1])


def is_named_in(text: str, line: str) -> bool:
    """Only code counts, in backquotes or in a block, since many names are also ordinary words."""
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))
    return re.search(rf"(?<![\w-]){re.escape(subject(line))}(?![\w-])", code) is not None


def documented(lines: Iterable[str]) -> list[str]:
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages if page.name not in DEVELOPER_PAGES)
    return [line for line in lines if is_named_in(text, line)]


def upgrade_steps(changelog: str) -> str:
    """The section for the coming release."""
    section = re.search(r"(?ms)^## Unreleased$(.*?)(?=^## |\Z)", changelog)
    return section[1] if section else ""


SURFACES: dict[str, Callable[[], Iterable[str]]] = {
    "cpp": lambda: declarations(ROOT / "include", "c++"),
    "c": lambda: declarations(ROOT / "c_api/include", "c"),
    "c_symbols": c_symbols,
    "python": python,
    "command": command,
    "command_json": command_json,
    "cmake_options": lambda: documented(cmake_options()),
    "environment": lambda: documented(environment()),
    "ops": ops,
}


def compare(path: Path, lines: Iterable[str], records: bool = False, steps: str = "") -> list[str]:
    """What is wrong with `lines`, held against the list at `path`. `steps` excuse what is gone."""
    present = set(lines)
    listed = set(path.read_text("utf-8").splitlines()) if path.exists() else set()
    if records:
        listed = present | {line for line in listed - present if not is_named_in(steps, line)}
        path.write_text("".join(f"{line}\n" for line in sorted(listed)), "utf-8")
    gone = [f"{path.name}: gone or changed: {line}" for line in sorted(listed - present)]
    return gone + [f"{path.name}: not recorded: {line}" for line in sorted(present - listed)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="bring the lists up to date")
    records = parser.parse_args().record
    steps = upgrade_steps((ROOT / "CHANGELOG.md").read_text("utf-8"))
    problems = [
        problem
        for name, surface in SURFACES.items()
        for problem in compare(LISTS / f"{name}.txt", surface(), records, steps)
    ]
    if problems:
        print(*problems, sep="\n")
        print("Bring back what is gone or, if users gain, give its upgrade step in CHANGELOG.md.")
        print("Then run tools/public_api.py --record.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
