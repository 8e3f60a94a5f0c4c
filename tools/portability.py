#!/usr/bin/env python3
"""Runs the C++ and C API tests on other CPUs, and with another compiler and another Highway.

`./dev portability` installs the tools, configures build/, and runs this.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PORTABLE = "SCALAR|EMU128"
# qemu 7.2 aborts when a process that has threads forks, and the child starts one.
FORKING_TESTS = "*Fork*"


class Failure(Exception):
    pass


def run(*words: object) -> None:
    """Standard output is kept for the results."""
    status = subprocess.run(list(map(str, words)), cwd=ROOT, stdout=sys.stderr).returncode
    if status != 0:
        raise Failure(f"exit status {status} from {' '.join(map(str, words))}")


def configure(folder: Path, **variables: object) -> None:
    # Any folder beside build/, with the same flags, finds build/'s objects in ccache.
    defaults = {
        "TENON_BUILD_PYTHON": "OFF",
        "TENON_BUILD_SERVER": "OFF",
        "TENON_WARNINGS_ARE_ERRORS": os.environ.get("CI", "OFF"),
    }
    settings = [f"-D{name}={value}" for name, value in (defaults | variables).items()]
    run("cmake", "--preset=release", "--log-level=WARNING", "-B", folder, *settings)


def test(folder: Path, best_target: str = r"\w+", emulator: Sequence[object] = ()) -> str:
    """Builds and runs the tests, and checks which SIMD target the kernels chose."""
    jobs = len(os.sched_getaffinity(0))
    run("cmake", "--build", folder, f"-j{jobs}", "--target", "unit_tests", "c_api_test")
    record = folder / "tests/unit_tests.json"
    flags = ["--gtest_brief=1", f"--gtest_output=json:{record}"]
    if emulator:
        flags.append(f"--gtest_filter=-{FORKING_TESTS}")
    run(*emulator, folder / "tests/unit_tests", *flags)
    run(*emulator, folder / "tests/c_api_test")

    cases = [
        case
        for suite in json.loads(record.read_text())["testsuites"]
        for case in suite["testsuite"]
    ]
    targets = next(case["targets"].split() for case in cases if "targets" in case)
    if not re.fullmatch(best_target, targets[0], re.IGNORECASE):
        raise Failure(f"the kernels chose {targets[0]}, and not {best_target}")
    count = sum(case["result"] == "COMPLETED" for case in cases)
    caveat = ", leaving out those of fork" if emulator else ""
    return f"{count} C++ tests{caveat}, and the C API's, on {', '.join(targets)}"


def unpack_arm64_libraries(sysroot: Path) -> None:
    """Apt works in a state of its own, so the machine's packages and architectures stay."""
    rows = map(str.split, (ROOT / "cmake/packages.txt").read_text().splitlines())
    packages = " ".join(row[1] for row in rows if row[0] in ("library", "command", "tests"))
    stamp = sysroot / "packages"
    if stamp.exists() and stamp.read_text() == packages:
        return
    shutil.rmtree(sysroot, ignore_errors=True)
    state = sysroot / "apt"
    for name in ("lists", "archives"):
        (state / name / "partial").mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Debug::NoLocking": "true",
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", *packages.split())
    for archive in state.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", archive, sysroot)
    shutil.rmtree(state)

    for link in [path for path in sysroot.rglob("*") if path.is_symlink()]:
        if (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(sysroot / target.relative_to("/"))
    # Installing the package would make this link.
    for serial in sysroot.rglob("hdf5-serial.pc"):
        serial.with_name("hdf5.pc").symlink_to(serial.name)
    stamp.write_text(packages)


def aarch64(cpu: str) -> str:
    folder = ROOT / "build-aarch64"
    sysroot = folder / "sysroot"
    unpack_arm64_libraries(sysroot)
    configure(folder, CMAKE_TOOLCHAIN_FILE=ROOT / "cmake/aarch64.cmake", CMAKE_SYSROOT=sysroot)
    return test(folder, r"NEON\w*", ["qemu-aarch64", "-cpu", cpu, "-L", sysroot])


def older_x86(cpu: str, best_target: str) -> str:
    return test(ROOT / "build", best_target, ["qemu-x86_64", "-cpu", cpu])


def highway(prefix: Path | None) -> str:
    folder = ROOT / "build-highway"
    if prefix is None:
        prefix = folder / "highway"
        if not (prefix / "include/hwy").exists():
            if shutil.which("micromamba") is None:
                raise Failure("install micromamba, or name an installed Highway with --highway")
            run("micromamba", "create", "-qy", "--prefix", prefix, "-c", "conda-forge", "libhwy")
    version_file = next(prefix.resolve().rglob("hwy-config-version.cmake"), None)
    if version_file is None:
        raise Failure(f"no Highway is installed in {prefix}")
    configure(folder, hwy_DIR=version_file.parent)
    version = re.findall(r'PACKAGE_VERSION "(.*)"', version_file.read_text())[0]
    return f"{test(folder)}, with Highway {version}"


def clang(compiler: str) -> str:
    folder = ROOT / "build-clang"
    configure(folder, CMAKE_CXX_COMPILER=compiler, TENON_WARNINGS_ARE_ERRORS="ON")
    return test(folder)


def main() -> int:
    checks: dict[str, Callable[[], str]] = {
        "aarch64": partial(aarch64, "cortex-a76"),
        "no-dot": partial(aarch64, "cortex-a72"),
        "no-avx": partial(older_x86, "Westmere", "SSE4"),
        # Highway's SSE4 target also needs AES.
        "no-aes": partial(older_x86, "Nehalem", PORTABLE),
        "no-sse4": partial(older_x86, "Conroe", PORTABLE),
        "highway": lambda: highway(options.highway),
        "clang": lambda: clang(options.clang),
    }
    parser = argparse.ArgumentParser("./dev portability", description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(checks)}")
    parser.add_argument(
        "--highway", type=Path, metavar="FOLDER", help="an installed one, in place of conda-forge's"
    )
    parser.add_argument("--clang", default="clang++", metavar="COMPILER")
    options = parser.parse_args()
    if unknown := [name for name in options.checks if name not in checks]:
        parser.error(f"there is no check {unknown[0]!r}: choose from {', '.join(checks)}")

    lines = []
    status = 0
    for name in options.checks or checks:
        print(f"\n== {name}", file=sys.stderr)
        try:
            lines.append(f"{name:8} passed  {checks[name]()}")
        except (Failure, OSError) as failure:
            lines.append(f"{name:8} FAILED  {failure}")
            status = 1
    print(*lines, sep="\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
