"""Nothing that was released disappears or changes, and nothing becomes public by accident."""

import importlib
import sys

import pytest
from declarations import declarations
from public_api import LISTS, SURFACES, compare, python_package


@pytest.mark.parametrize("name", SURFACES)
def test_the_build_offers_what_is_listed(name):
    problems = compare(LISTS / f"{name}.txt", SURFACES[name]())
    assert not problems, "\n".join([*problems, "See tools/public_api.py --help"])


def verdicts(listed, lines):
    return {problem.split(": ")[1] for problem in compare(listed, lines)}


def test_recording_adds_lines_and_removes_none(tmp_path):
    listed = tmp_path / "list.txt"
    assert compare(listed, ["b"]) == ["list.txt: not recorded: b"]
    assert compare(listed, ["b"], records=True) == []
    assert compare(listed, ["a"], records=True) == ["list.txt: gone or changed: b"]
    assert listed.read_text() == "a\nb\n"


SAME, ADDED = set(), {"not recorded"}
GONE, CHANGED = {"gone or changed"}, {"gone or changed", "not recorded"}

HEADER = """
namespace tenon {
enum class Mode { kFast, kExact };
struct Options { int threads = 0; bool check = true; };
class Box {
 public:
  explicit Box(int size) : size_(size) {}
  int size() const { return size_; }
  template <class T> T as(const Options& options = {}) const { return T(size_); }
 private:
  friend bool operator==(Box a, Box b) { return a.size_ == b.size_; }
  int size_;
};
inline int twice(int x) { return 2 * x; }
namespace detail { int helper(); }
}
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("inline int twice(int x) { return 2 * x; }", "", GONE),
        ("inline int twice(int x) { return 2 * x; }", "/// Doubles.\nint twice(int y);", SAME),
        ("twice(int x)", "twice(long x)", CHANGED),
        ("kFast, kExact", "kExact, kFast", CHANGED),
        ("kExact", "kExact, kLazy", ADDED),
        ("int threads = 0; bool check = true;", "bool check = true; int threads = 0;", CHANGED),
        ("check = true;", "check = false;", CHANGED),
        ("check = true;", "check = true; int more;", ADDED),
        ("explicit ", "", CHANGED),
        ("size() const", "size()", CHANGED),
        ("options = {}", "options", CHANGED),
        ("  template", " private: template", GONE),
        ("operator==", "operator<", CHANGED),
        ("int size_;", "long size_, more_;", SAME),
        ("helper()", "other()", SAME),
    ],
)
def test_a_changed_header_is_noticed(tmp_path, old, new, expected):
    listed, header = tmp_path / "list.txt", tmp_path / "box.h"
    header.write_text(HEADER)
    compare(listed, declarations(tmp_path, "c++"), records=True)
    assert old in HEADER
    header.write_text(HEADER.replace(old, new))
    assert verdicts(listed, declarations(tmp_path, "c++")) == expected


PACKAGE = """
class Model:
    def __init__(self, path): self.path = path
    def __call__(self, x, axis=0, *, timeout=None): ...
    def _helper(self): ...
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("self.path", "self._path", GONE),
        (", timeout=None", ", deadline=None", CHANGED),
        ("axis=0", "axis=-1", CHANGED),
        ("x, axis=0", "x, keep=False, axis=0", CHANGED),
        ("timeout=None", "timeout=None, needed", CHANGED),
        ("timeout=None", "timeout=None, cancel=None", ADDED),
        ("_helper", "_other", SAME),
    ],
)
def test_a_changed_package_is_noticed(tmp_path, monkeypatch, old, new, expected):
    def surface(folder, code):
        (folder / "sample").mkdir(parents=True)
        (folder / "sample/__init__.py").write_text(code + "__version__ = '1'\n")
        monkeypatch.syspath_prepend(folder)
        lines = list(python_package(importlib.import_module("sample")))
        del sys.modules["sample"]
        return lines

    compare(tmp_path / "list.txt", surface(tmp_path / "old", PACKAGE), records=True)
    assert old in PACKAGE
    changed = surface(tmp_path / "new", PACKAGE.replace(old, new))
    assert verdicts(tmp_path / "list.txt", changed) == expected
