"""The installed tree, and Tenon as a part of another project."""

import json
import re
import shutil

import pytest

from install import user
from install.user import BUILD, ROOT, launch, run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def test_the_installed_command_runs(prefix):
    user.check_command(prefix / "bin/tenon")


def test_find_package_finds_a_tree_that_was_moved(prefix, tmp_path):
    user.check_cmake_project("installed", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_pkg_config_finds_a_tree_that_was_moved(prefix, tmp_path):
    (description,) = prefix.rglob("tenon.pc")
    paths = {"PKG_CONFIG_PATH": description.parent, "LD_LIBRARY_PATH": description.parents[1]}
    user.check_pkg_config(tmp_path, **paths)
    version = run("pkg-config", "--modversion", "tenon", **paths)
    assert run(prefix / "bin/tenon", "--version") == f"tenon {version}"


def test_libtensorflow_stays_in_its_own_folder(prefix):
    folders = {path.parent for path in prefix.rglob("libtensorflow*")}
    assert folders == {prefix / "lib/tenon/compat/lib"}


def without(*packages):
    return [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in packages]


def test_a_parent_project_gets_an_optimised_library_and_nothing_else(tmp_path):
    shutil.copy(ROOT / "tests/install/fetched/CMakeLists.txt", tmp_path)
    shutil.copy(ROOT / "examples/classify.cc", tmp_path)
    options = ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", f"-DFETCHCONTENT_SOURCE_DIR_TENON={ROOT}"]
    options += ["-DTENON_URL=unused", *without("CLI11", "GTest", "Python")]
    run("cmake", "-GNinja", "-B", "build", *options, cwd=tmp_path, CXXFLAGS="")

    entries = json.loads((tmp_path / "build/compile_commands.json").read_text())
    commands = {entry["file"]: entry["command"] for entry in entries}
    own = commands.pop(str(tmp_path / "classify.cc"))
    assert re.findall(r" -[DOWf]\S*", own) == []
    for file, command in commands.items():
        assert file.startswith(f"{ROOT}/src/") or "/tenon.dir/Unity/" in file
        level = "3" if file.startswith(f"{ROOT}/src/kernels/") else "2"
        assert re.findall(r" -O(\S)", command)[-1] == level
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (tmp_path / "build/CMakeCache.txt").read_text()

    run("cmake", "--install", "build", "--prefix", "prefix", cwd=tmp_path)
    assert not (tmp_path / "prefix").exists()


def advice(folder, *options, **variables):
    done = launch(shutil.which("cmake"), "-GNinja", "-S", ROOT, "-B", folder, *options, **variables)
    assert done.returncode != 0 and done.stdout.count("CMake Error") == 1, done.stdout
    (line,) = re.findall(r"sudo apt-get install (.*)", done.stdout)
    return line.split()


def test_missing_libraries_get_one_line_that_installs_them(tmp_path):
    options = without("fmt", "JPEG", "CLI11")
    assert advice(tmp_path, *options) == ["libfmt-dev", "libjpeg-dev", "libcli11-dev"]


def test_a_missing_compiler_gets_one_line_that_installs_everything(tmp_path, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    options = [f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}", "-DTENON_BUILD_TESTS=OFF"]
    packages = advice(tmp_path, *options, "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF", PATH="")
    assert {"g++", "libfmt-dev", "libcli11-dev"} <= set(packages)
    assert "libgtest-dev" not in packages
