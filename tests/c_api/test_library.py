"""The C library as a file: what it exports, needs and weighs, and how it treats its host."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build"
LIBRARY = BUILD / "compat/libtensorflow.so.2"
PROGRAM = BUILD / "tests/c_api_test"
STARVED = BUILD / "tests/c_api_starved"
HEADERS = sorted((ROOT / "c_api/include").rglob("*.h"))


def output(*words, **environment):
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def symbols(path, which):
    return {line.split()[-1] for line in output("nm", "--dynamic", which, path).splitlines()}


def declarations():
    """Each function's result type and parameters, by name."""
    text = re.sub(r"//.*|#.*", "", "".join(path.read_text() for path in HEADERS))
    found = re.findall(r"TF_CAPI_EXPORT\s+([^;(]*?)\s*(TFE?_\w+)\(([^;]*)\);", text)
    return {
        name: (result, [part for part in re.split(r",(?![^(]*\))", parameters) if part != "void"])
        for result, name, parameters in found
    }


def test_it_exports_the_api_under_tensorflows_names_and_nothing_else():
    exported = symbols(LIBRARY, "--defined-only") - {"VERS_1.0"}
    assert exported == {f"{name}@@VERS_1.0" for name in declarations()}
    assert "Library soname: [libtensorflow.so.2]" in output("readelf", "--dynamic", LIBRARY)


def test_the_c_program_calls_every_function():
    called = {symbol.split("@")[0] for symbol in symbols(PROGRAM, "--undefined-only")}
    assert set(declarations()) - called == set()


def test_it_prints_nothing_and_leaks_nothing():
    sanitizer = output("gcc", "-print-file-name=libasan.so").strip()
    assert re.fullmatch(r"0 of \d+ checks failed on Tenon\n", output(PROGRAM, LD_PRELOAD=sanitizer))


def test_the_docs_list_the_libraries_that_it_loads():
    page = (ROOT / "docs/libtensorflow.md").read_text()
    loaded = {path.name.split("-tenon")[0] for path in LIBRARY.parent.glob("*-tenon.so*")}
    assert loaded and loaded <= set(re.findall(r"`(lib\w+)`", page.split("## Size")[1]))
    assert "libicu" not in output("ldd", LIBRARY)


def test_stripped_it_is_at_most_ten_megabytes(tmp_path):
    stripped = tmp_path / "stripped"
    output("strip", "-o", stripped, LIBRARY)
    assert stripped.stat().st_size <= 10e6
    assert ctypes.CDLL(str(stripped)).TF_DataTypeSize(2) == 8
    assert not re.search(r"NEEDED.*libtenon", output("readelf", "--dynamic", LIBRARY))


def test_a_failed_allocation_is_reported_wherever_it_happens():
    assert re.fullmatch(r"(\w+: \d{2,} allocations failed in turn\n){4}", output(STARVED))


class Port(ctypes.Structure):
    _fields_ = (("oper", ctypes.c_void_p), ("index", ctypes.c_int))


class LargeResult(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 256),)


@pytest.mark.parametrize("number", [0, 1, -1])
@pytest.mark.parametrize("has_status", [False, True])
def test_every_function_survives_null(number, has_status):
    library = ctypes.CDLL(str(LIBRARY))
    library.TF_NewStatus.restype = ctypes.c_void_p
    status = ctypes.c_void_p(library.TF_NewStatus())

    def argument(parameter):
        if "*" in parameter:
            return status if has_status and "TF_Status*" in parameter else None
        if re.search("TF_(In|Out)put", parameter):
            return Port(None, number)
        return ctypes.c_float(number) if "float" in parameter else ctypes.c_int64(number)

    for name, (result, parameters) in declarations().items():
        function = library[name]
        if result in ("TF_Buffer", "TF_AttrMetadata", "TF_WhileParams"):
            function.restype = LargeResult
        if name not in ("TF_DeleteStatus", "TF_SetStatus") or not has_status:
            function(*map(argument, parameters))
            assert library.TF_GetCode(status) in (0, 3, 12), name
    library.TF_DeleteStatus(status)


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_client_builds_with_pkg_config(tmp_path, is_installed):
    folder = LIBRARY.parent
    if is_installed:
        output("cmake", "--install", BUILD, "--component", "compat", "--prefix", tmp_path)
        assert [path.name for path in (tmp_path / "lib").iterdir()] == ["tenon"]
        folder = tmp_path / "lib/tenon/compat/lib"
        assert str(BUILD) not in output("readelf", "--dynamic", folder / LIBRARY.name)
    flags = output(
        "pkg-config", "--cflags", "--libs", "tensorflow", PKG_CONFIG_PATH=str(folder / "pkgconfig")
    )
    source = tmp_path / "client.c"
    source.write_text(
        "".join(f"#include <{path.relative_to(ROOT / 'c_api/include')}>\n" for path in HEADERS)
        + "#include <stdio.h>\nint main(void) { return puts(TF_Version()) < 0; }\n"
    )
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wstrict-prototypes", "-Werror"]
    client = tmp_path / "client"
    output("gcc", *strict, source, "-o", client, *flags.split(), "-ltensorflow_framework")
    assert output(client, LD_LIBRARY_PATH=str(folder)) == "2.19.1\n"
