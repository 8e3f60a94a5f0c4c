"""The module and the C library in a process that has its own copies of their libraries."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tenon
from install import hosts
from isolate_libraries import PREFIX, RUNTIME
from oracle import BUILD

PACKAGE = Path(tenon.__file__).parent
COMPAT = BUILD / "compat"


@pytest.mark.parametrize("order", hosts.IMPORT_ORDERS)
def test_each_library_works_beside_tensorflow(order, tmp_path):
    hosts.check_beside_tensorflow(sys.executable, order, tmp_path, PYTHONPATH=str(PACKAGE.parent))


def nm(path, which):
    listed = subprocess.check_output(["nm", "--dynamic", which, path], text=True)
    return [line.split()[-2:] for line in listed.splitlines()]


@pytest.mark.parametrize("binary", [Path(tenon._core.__file__), COMPAT / "libtensorflow.so.2"])
def test_no_host_could_supply_a_symbol_but_the_runtimes(binary):
    """This needs no list of libraries, and so covers any that is added."""
    copies = list(binary.parent.glob("*-tenon.so*"))
    assert copies
    for path in [binary, *copies]:
        dynamic = subprocess.check_output(["readelf", "--dynamic", path], text=True)
        for name in re.findall(r"NEEDED.*\[(.*)]", dynamic):
            assert RUNTIME.fullmatch(name) or path.with_name(name) in copies
        shared = rf"{PREFIX}.*|_?Py.*|.*@(GLIBC|GLIBCXX|CXXABI|GCC)_.*"
        needed = [name for kind, name in nm(path, "--undefined-only") if kind == "U"]
        assert [name for name in needed if not re.fullmatch(shared, name)] == []
    for path in copies:
        defined = [name for kind, name in nm(path, "--defined-only") if kind != "A"]
        assert [name for name in defined if not name.startswith(PREFIX)] == []


def test_the_c_library_works_in_a_host_that_defines_all_its_libraries_symbols(tmp_path):
    names = {
        name.removeprefix(PREFIX).split("@")[0]
        for copy in COMPAT.glob("*-tenon.so*")
        for kind, name in nm(copy, "--defined-only")
        if kind == "T"
    }
    assert "inflate" in names
    source = tmp_path / "host.c"
    trap = "void {}(void) {{ __builtin_trap(); }}\n"
    source.write_text("".join(map(trap.format, sorted(names - {"_init", "_fini"}))))
    subprocess.run(["gcc", "-shared", "-w", "-o", tmp_path / "host.so", source], check=True)
    preloaded = {"LD_PRELOAD": str(tmp_path / "host.so")}
    subprocess.run([BUILD / "tests/c_api_test"], env=preloaded, check=True)


def test_a_link_to_the_built_c_library_finds_its_libraries(python, tmp_path):
    (tmp_path / "libtensorflow.so").symlink_to(COMPAT / "libtensorflow.so.2")
    code = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).TF_DataTypeSize(2))"
    assert python(code, tmp_path / "libtensorflow.so") == "8\n"
