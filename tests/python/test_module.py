"""The package as a whole: its names, its types, and what it brings into a process."""

import ast
import graphlib
import inspect
import pickle
import re
import subprocess
from pathlib import Path

import pytest
from nanobind.stubgen import StubGen

import tenon
from oracle.command import TENON


def test_the_stub_describes_the_native_module():
    generator = StubGen(tenon._core, include_private=True)
    generator.put(tenon._core)
    stub = Path(tenon.__file__).with_name("_core.pyi").read_text()
    assert stub == generator.get(), "run ./dev build python_stub"


def public_things():
    parts = [tenon, tenon.federated, tenon.linalg, tenon.nn, tenon.optimizers, tenon.random]
    return {f"{part.__name__}.{name}": getattr(part, name) for part in parts for name in dir(part)}


def test_every_public_name_is_tenons_own_and_documented():
    for name, thing in public_things().items():
        assert inspect.getmodule(thing).__name__.startswith("tenon"), name
        assert thing.__doc__, name


def test_nothing_has_two_public_names():
    things = public_things()
    assert len(set(things.values())) == len(things)
    assert [name for name in things if not name.endswith(things[name].__name__)] == []


def test_a_dtypes_name_need_not_be_unicode():
    with pytest.raises((TypeError, UnicodeError)):
        tenon.Graph().input("x", "\ud800")


def test_the_native_module_exports_only_its_entry_point():
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", tenon._core.__file__]
    assert subprocess.check_output(command, text=True).split() == ["PyInit__core"]


def test_the_readmes_examples(python, tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    readme = (root / "README.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(root / "examples")
    Path("build").mkdir()
    Path("build/tenon").symlink_to(TENON)

    [code] = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    assert python(code) == "3\n"
    commands = re.findall(r"^build/tenon .*", readme, re.MULTILINE)
    printed = [subprocess.check_output(command, shell=True, text=True) for command in commands]
    assert "probabilities" in printed[0]
    assert "three" in printed[1]
    assert "<svg" in Path("build/digits.svg").read_text()


def imported_modules(path):
    """The package's modules that a file imports when it runs, in its functions too."""
    pending, found = [ast.parse(path.read_text())], set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module == "tenon":
            names = [alias.name for alias in node.names]
            is_module = [any(path.parent.glob(f"{name}.py*")) for name in names]
            found |= {f"tenon.{name}" for name in names} if all(is_module) else {"tenon"}
        elif isinstance(node, ast.ImportFrom):
            found.add(node.module)
        is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        pending += node.orelse if is_for_types else ast.iter_child_nodes(node)
    return {name for name in found if name.split(".")[0] == "tenon"}


def test_the_packages_modules_import_each_other_in_one_direction():
    files = [path for path in Path(tenon.__file__).parent.glob("*.py") if path.stem != "__init__"]
    imports = {f"tenon.{path.stem}": imported_modules(path) for path in files}
    assert "tenon._value" in imports["tenon._model"]
    assert [name for name in imports if "tenon" in imports[name]] == []
    graphlib.TopologicalSorter(imports).prepare()


def test_a_value_has_its_methods_whatever_was_imported(python):
    pickled = pickle.dumps(tenon.array([1, 2]))
    assert python(f"import pickle; print(pickle.loads({pickled!r})[::-1].sum().item())") == "3\n"
