"""What a new user does with Tenon, in a folder of their own."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TENON_BUILD", ROOT / "build")).resolve()
DEMO = ROOT / "examples/demo"
# The demo's model in both of Keras's formats. Keras 3 saved the second from the first.
KERAS_FILES = [DEMO / "digits.keras", Path(__file__).with_name("digits.h5")]
VERDICT = "This is a 3, with probability 1.0000."


def launch(*words, cwd=None, **variables):
    """Runs a program that knows nothing of the checkout, and joins its two streams."""
    leads = ("PYTHONPATH", "LD_LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH")
    env = {name: value for name, value in os.environ.items() if name not in leads} | variables
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(words, cwd=cwd, env=env, encoding="utf-8", **streams)


def run(*words, **options):
    done = launch(*words, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def check_command(command):
    for model in [DEMO / "digits.pb", *KERAS_FILES]:
        assert "0.99999" in run(command, "run", model, "-i", DEMO / "digit.npy")
    # It is the server, which the command finds beside itself, that looks for the model.
    assert "'no model.pb'" in launch(command, "serve", "no model.pb").stdout


def check_program(program, **variables):
    assert VERDICT in run(program, DEMO / "digits.pb", DEMO / "digit.pgm", **variables)


def check_cmake_project(name, folder, *options):
    shutil.copy(Path(__file__).parent / name / "CMakeLists.txt", folder)
    shutil.copy(ROOT / "examples/classify.cc", folder)
    run("cmake", "-GNinja", "-S", folder, "-B", folder / "build", *options)
    run("cmake", "--build", folder / "build", "--parallel", str(os.cpu_count()))
    check_program(folder / "build/classify")


def check_pkg_config(folder, **variables):
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "tenon", **variables))
    run("c++", "-std=c++20", ROOT / "examples/classify.cc", "-o", folder / "classify", *flags)
    check_program(folder / "classify", **variables)
