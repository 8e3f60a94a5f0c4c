"""The generated API reference is current, and shows what headers and docstrings say."""

import importlib
import sys

import pytest
from cpp_reference import cpp_sections
from python_reference import python_sections
from reference_page import page
from write_api_reference import PAGES, ROOT


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_current(name):
    written = (ROOT / "docs" / name).read_text("utf-8")
    assert written == PAGES[name](), "run tools/write_api_reference.py again"


HEADER = """\
// Boxes of <things>.
#pragma once
namespace tenon {
/// Holds a size,
/// and no more.
class Box {
 public:
  explicit Box(int size = -1) : size_(size) {}
  Box(const Box& other);
  /// Never negative.
  int size() const { return size_; }
 private:
  friend Box twice(Box box);
  int size_;
};
/// Doubles the size.
Box twice(Box box);
Box twice(int size);

// These wrap around.

int up(int x);
int down(int x);
enum class Mode {
  kFast,
  /// To the last bit.
  kExact,
};
namespace detail { int helper(); }
}
"""

HEADER_PAGE = """\
## box.h

Boxes of \\<things>.

- `class Box`: Holds a size, and no more.
  - `explicit Box(int size = -1)`
  - `int size() const`: Never negative.
- `Box twice(Box box)`, `Box twice(int size)`: Doubles the size.
- These wrap around.
- `int up(int x)`. With the same signature: `down`.
- `enum class Mode {kFast, kExact}`
  - `kExact`: To the last bit.
"""


def test_a_header_is_shown_without_bodies_and_private_parts(tmp_path):
    (tmp_path / "box.h").write_text(HEADER)
    assert page("", cpp_sections(tmp_path)) == f"\n\n[box.h](#boxh)\n\n{HEADER_PAGE}"


MODULE = '''\
"""Boxes."""

class Box:
    """Holds a size."""
    def __init__(self, size: int = 0): self.size, self._cache = size, None; self.label = ""
    def grown(self, by: int, *, exact: bool = True):
        """A larger box.

        Args:
            by: How much,
                in all.
        """
    def _helper(self): ...

def unexported(): ...
'''

MODULE_PAGE = """\
## Boxes

Boxes.

- `class Box(size=0)`: Holds a size.
  - `.grown(by, *, exact=True)`: A larger box.
    - `by`: How much, in all.
  - Attributes: `size`, `label`.
"""


def test_a_package_is_shown_by_the_modules_that_define_its_names(tmp_path, monkeypatch):
    (tmp_path / "boxed").mkdir()
    (tmp_path / "boxed/__init__.py").write_text("from boxed._boxes import Box\n")
    (tmp_path / "boxed/_boxes.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    text = page("", python_sections(importlib.import_module("boxed")))
    del sys.modules["boxed"], sys.modules["boxed._boxes"]
    assert text == f"\n\n[Boxes](#boxes)\n\n{MODULE_PAGE}"
