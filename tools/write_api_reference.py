#!/usr/bin/env python3
"""Writes docs/api-cpp.md from the public headers, and docs/api-python.md from the docstrings.

It imports the build's Python package. tests/test_api_reference.py checks that both are current.
"""

import argparse
import importlib
import sys
from pathlib import Path

from cpp_reference import cpp_sections
from python_reference import python_sections
from reference_page import page

ROOT = Path(__file__).resolve().parents[1]

CPP_INTRODUCTION = """\
# C++ API reference

Everything here is in the namespace `tenon`, and `tenon/tenon.h` includes it all. The declarations
leave out `std::`. [Running](running.md) and [Building](building.md) introduce the API.

`tools/write_api_reference.py` generates this page from the comments in `include/tenon`."""

PYTHON_INTRODUCTION = """\
# Python API reference

A name is in the module `tenon` unless its section names a submodule. The package has type
annotations, which this page leaves out. [Python](python.md) and
[Graphs in Python](python-graphs.md) introduce the API.

`tools/write_api_reference.py` generates this page from the docstrings in `python/tenon`."""


def cpp_page() -> str:
    return page(CPP_INTRODUCTION, cpp_sections(ROOT / "include"))


def python_page() -> str:
    sys.path.insert(0, str(ROOT / "build/python"))
    return page(PYTHON_INTRODUCTION, python_sections(importlib.import_module("tenon")))


PAGES = {"api-cpp.md": cpp_page, "api-python.md": python_page}

if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    for name, write in PAGES.items():
        (ROOT / "docs" / name).write_text(write(), "utf-8")
