"""What the user docs show changes only with an upgrade step. Nothing is promised by accident."""

import importlib
import sys

import pytest
from declarations import declarations
from public_api import LISTS, SURFACES, compare, documented, python_package, subject, upgrade_steps


@pytest.mark.parametrize("name", SURFACES)
def test_the_build_offers_what_is_listed(name):
    problems = compare(LISTS / f"{name}.txt", SURFACES[name]())
    assert not problems, "\n".join([*problems, "See tools/public_api.py --help"])


def verdicts(listed, lines):
    return {problem.split(": ")[1] for problem in compare(listed, lines)}


def test_recording_adds_lines_and_keeps_broken_promises(tmp_path):
    listed = tmp_path / "list.txt"
    assert compare(listed, ["b"]) == ["list.txt: not recorded: b"]
    assert compare(listed, ["b"], records=True) == []
    assert compare(listed, ["a"], records=True) == ["list.txt: gone or changed: b"]
    assert listed.read_text() == "a\nb\n"


CHANGELOG = """# Changelog
## Unreleased
### Python
- `tenon.fold(f)` is now `tenon.reduce(f)`. A scan works as before, and so does `scanner`.
## 0.1
- `tenon.scan` takes a state.
"""


def test_recording_removes_only_what_has_an_upgrade_step(tmp_path):
    listed = tmp_path / "list.txt"
    listed.write_text("tenon.fold(#0 f)\ntenon.scan(#0 f)\n")
    problems = compare(listed, ["tenon.reduce(#0 f)"], True, upgrade_steps(CHANGELOG))
    assert problems == ["list.txt: gone or changed: tenon.scan(#0 f)"]
    assert listed.read_text() == "tenon.reduce(#0 f)\ntenon.scan(#0 f)\n"


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("tenon/array.h tenon: Value stack(const std::vector<Value>&, std::int64_t = 0)", "stack"),
        ("tenon/a.h tenon::Options: #1 std::function<void(int)> report = {}", "report"),
        ("tenon/error.h tenon: class Error : public std::runtime_error", "Error"),
        ("tenon.Code.ABORTED = 10", "ABORTED"),
        ("tenon.Model.run(... timeout=None)", "run"),
        ("tenon run --batch-size VALUE", "--batch-size"),
        ("tenon merge compose #0 VALUE required", "compose"),
        ("tenon bench --json: .profile.nodes[].flops", "flops"),
        ("Abs has a gradient", "Abs"),
    ],
)
def test_the_subject_of_a_line(line, name):
    assert subject(line) == name


def test_what_only_developers_are_told_is_not_promised():
    assert documented(["TENON_LIMITS", "TENON_LIMIT", "TENON_BENCH_MODELS"]) == ["TENON_LIMITS"]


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
