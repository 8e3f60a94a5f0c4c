"""Writes and converts whichever benchmark models are not in the cache yet.

Each step is a process of its own, so that the one that measures never holds TensorFlow.
"""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from workload import GENERATORS, TRAINED, Workload


def run_script(script: str, names: list[str]) -> None:
    if names:
        subprocess.run([sys.executable, Path(__file__).with_name(script), *names], check=True)


def write_missing_models(names: Sequence[str]) -> None:
    missing = [name for name in names if not Workload.at_each_batch_size(name)[-1].is_written()]
    trained = [name for name in missing if name in (*TRAINED, *GENERATORS)]
    run_script("models.py", [name for name in missing if name not in trained])
    run_script("trained_models.py", trained)


def write_missing_conversions(names: Sequence[str]) -> None:
    def lacks_one(name: str) -> bool:
        return any(each.missing_conversions() for each in Workload.at_each_batch_size(name))

    run_script("conversions.py", [name for name in names if lacks_one(name)])
