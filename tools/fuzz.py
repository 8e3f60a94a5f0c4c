#!/usr/bin/env python3
"""Runs the libFuzzer targets of tests/fuzz, once `./dev fuzz` has built them.

Each target has a folder in build-fuzz/fuzz with its log, its findings, and a corpus from which
the next run goes on. To see a finding again, give its file to the target's program.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-fuzz"
WORK = BUILD / "fuzz"
SEEDS = WORK / "seeds"
TARGETS = sorted(path.stem for path in (ROOT / "tests/fuzz").glob("*.cc"))

# The strings in these files make a target's dictionary.
MODEL_SOURCES = [
    "protos/*.cc",
    "models/*.cc",
    "transforms/*.cc",
    "runtime/**/*.cc",
    "ops/**/*_ops.cc",
]
DICTIONARY_SOURCES = {
    "arrays": ["io/csv.cc", "codecs/npy.cc"],
    "json": ["io/json.cc", "io/number_text.cc"],
    "keras": ["keras/**/*.cc"],
    "checkpoint": ["models/checkpoint_path.cc"],
    "serving": ["../serve/protocol/*.cc", "../serve/versions/config.cc"],
    "stablehlo": ["codecs/mlir/vhlo.cc", "transforms/stablehlo/*.cc"],
    "text": ["codecs/message_types.cc", "codecs/text_format.cc"],
    "wire": MODEL_SOURCES,
}

# Targets set small limits, so a slow input or a large allocation is a finding.
BOUNDS = ["-timeout=20", "-malloc_limit_mb=256", "-rss_limit_mb=2048"]
# An input of the op target is a few short seeds, and choosing among inputs by their rarity would
# take a third of its time.
OPTIONS = {"ops": ["-max_len=80", "-len_control=0", "-entropic=0"]}


def make_seeds() -> None:
    maker = ROOT / "tools/fuzz_seeds.py"
    stamp = SEEDS / "made"
    if stamp.exists() and stamp.stat().st_mtime > maker.stat().st_mtime:
        return
    shutil.rmtree(SEEDS, ignore_errors=True)
    made = subprocess.run([sys.executable, maker, SEEDS], capture_output=True, text=True)
    if made.returncode != 0:
        sys.exit(f"{maker} failed:\n{made.stderr}")
    stamp.touch()


def dictionary(target: str) -> str:
    words = {
        word
        for pattern in DICTIONARY_SOURCES.get(target, [])
        for path in (ROOT / "src").glob(pattern)
        for word in re.findall(r'"([\w./:@^=-]{2,48})[("]', path.read_text(), re.ASCII)
    }
    return "".join(f'"{word}"\n' for word in sorted(words))


def fuzz(target: str, seconds: int) -> bool:
    """Prints a line about the run, and says whether it found nothing."""
    folder = WORK / target
    corpus, findings, seeds = folder / "corpus", folder / "findings", SEEDS / target
    for needed in corpus, findings, seeds:
        needed.mkdir(parents=True, exist_ok=True)
    command: list[str | Path] = [BUILD / f"tests/fuzz/fuzz_{target}", *BOUNDS]
    command += [f"-artifact_prefix={findings}/", "-print_final_stats=1", "-print_funcs=0"]
    command += OPTIONS.get(target, [])
    if words := dictionary(target):
        (folder / "dictionary").write_text(words)
        command.append(f"-dict={folder / 'dictionary'}")
    command += [f"-max_total_time={seconds}", corpus, seeds] if seconds else ["-runs=0", seeds]
    environment = {"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ}
    with (folder / "log").open("w") as file:
        status = subprocess.run(command, stdout=file, stderr=file, env=environment).returncode

    log = (folder / "log").read_text(errors="replace")

    def last(pattern: str) -> int:
        return int([0, *re.findall(pattern, log)][-1])

    runs, edges = last(r"number_of_executed_units: (\d+)"), last(r" cov: (\d+)")
    verdict = "no finding" if status == 0 else f"A FINDING; see {folder / 'log'}"
    print(f"{target:<11}{runs:>11,} runs{edges:>8,} edges covered   {verdict}", flush=True)
    if status != 0:
        report = [line for line in log.splitlines() if not re.match(r"#\d+\s|INFO:", line)]
        print("\n".join(report[:60]), file=sys.stderr)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument(
        "--minutes", type=float, default=10, help="for each target; 0 only replays the seeds"
    )
    parser.add_argument(
        "--jobs", type=int, default=os.cpu_count(), help="how many targets run at once"
    )
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.targets) - set(TARGETS)):
        parser.error(f"there is no target {', '.join(unknown)}, only {', '.join(TARGETS)}")
    if arguments.minutes < 0 or arguments.jobs < 1:
        parser.error("--minutes must be 0 or more, and --jobs 1 or more")

    make_seeds()
    seconds = round(arguments.minutes * 60)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda name: fuzz(name, seconds), arguments.targets or TARGETS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
