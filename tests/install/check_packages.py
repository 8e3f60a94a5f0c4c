"""Installs Tenon in each way, and runs a model. `./dev package --check` runs this file.

It is no part of `./dev test`, since it builds the last commit twice and installs a system package.
"""

import os
import re
import sys
from pathlib import Path

import pytest

from install import hosts, user
from install.user import BUILD, DEMO, KERAS_FILES, ROOT, launch, run

PACKAGES = BUILD / "packages"
URL = ROOT.as_uri()
SUDO = [] if os.geteuid() == 0 else ["sudo"]
CLASSIFY = f"""
import numpy as np, tenon
outputs = tenon.load({str(DEMO / "digits.pb")!r})(image=np.load({str(DEMO / "digit.npy")!r}))
print(outputs["probabilities"].argmax())
for path in {list(map(str, KERAS_FILES))}:
    print(tenon.load(path)(image=np.load({str(DEMO / "digit.npy")!r}))["classifier"].argmax())
"""
BESIDE_H5PY = f"""
file = h5py.File({str(KERAS_FILES[1])!r})
{CLASSIFY}
print(*file)
"""


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(sys.executable, "-m", "venv", "environment")
    return tmp_path / "environment"


def check_python(environment):
    assert run(environment / "bin/python", "-c", CLASSIFY) == "3\n3\n3\n"
    user.check_command(environment / "bin/tenon")
    version = run(environment / "bin/tenon", "--version").split()[1]
    installed = run(environment / "bin/pip", "freeze").splitlines()
    assert [re.split(r"[= ]", line)[0] for line in installed] == ["numpy", "tenon-runtime"]
    assert list(environment.glob(f"lib/*/site-packages/tenon_runtime-{version}.dist-info"))

    requirements = (ROOT / "tests/requirements.txt").read_text()
    wanted = re.findall(r"^(?:tensorflow|pillow)\b.*", requirements, re.MULTILINE)
    run(environment / "bin/pip", "install", "--no-compile", *wanted)
    for order in hosts.IMPORT_ORDERS:
        hosts.check_beside_tensorflow(environment / "bin/python", order, environment)
    for order in "h5py, tenon", "tenon, h5py":  # TensorFlow has brought h5py.
        said = run(environment / "bin/python", "-c", f"import {order}\n{BESIDE_H5PY}")
        assert said == "3\n3\n3\nmodel_weights\n"


def test_the_wheel(environment):
    run(environment / "bin/pip", "install", *PACKAGES.glob("*.whl"))
    check_python(environment)
    assert "Tenon" in run(environment / "bin/tensorflow_model_server", "--version")

    (package,) = environment.glob("lib/*/site-packages/tenon")
    everywhere = {"libc", "libm", "libz", "libgcc_s", "libstdc++"}
    for binary in [*package.glob("bin/*"), *package.glob("*.so")]:
        for name, path in re.findall(r"(\S+?)\.so\S* => (.*)", run("ldd", binary)):
            assert name in everywhere or path.startswith(str(environment)), name


def test_pip_from_git(environment):
    run(environment / "bin/pip", "install", f"git+{URL}")
    check_python(environment)


def test_pip_says_how_to_install_a_missing_library(environment):
    hidden = "-DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON"
    done = launch(environment / "bin/pip", "install", f"git+{URL}", CMAKE_ARGS=hidden)
    assert done.returncode != 0 and "sudo apt-get install libhwy-dev\n" in done.stdout, done.stdout


def test_the_debian_package(tmp_path):
    assert launch("dpkg-query", "--status", "tenon").returncode != 0, "Tenon is installed already"
    run(*SUDO, "apt-get", "install", "--yes", *PACKAGES.glob("*.deb"))
    try:
        user.check_command("/usr/bin/tenon")
        user.check_cmake_project("installed", tmp_path)
        user.check_pkg_config(tmp_path)
        assert Path("/usr/lib/tenon/compat/lib/libtensorflow.so.2").exists()
    finally:
        run(*SUDO, "dpkg", "--purge", "tenon")


def test_fetch_content(tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    user.check_cmake_project("fetched", tmp_path, f"-DTENON_URL={URL}", f"-DTENON_COMMIT={commit}")
