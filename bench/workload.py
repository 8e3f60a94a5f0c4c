"""The files of a benchmark model, and how Tenon is timed on them."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BUILD = Path(os.environ.get("TENON_BUILD", Path(__file__).resolve().parents[1] / "build"))
TENON = BUILD / "tenon"

BATCH_SIZES = {
    "resnet50": 1,
    "mobilenet_v2": 1,
    "efficientnet_b0": 1,
    "transformer": 1,
    "lstm": 1,
    "mlp": 1,
    "mlp_batch": 4096,
}

# Every frozen graph has one input and one output, under these names.
INPUT_NODE = "x"
OUTPUT_NODE = "Identity"

# A result may be off by this times its largest magnitude.
TOLERANCE = 1e-3


class Workload:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.frozen = folder / "frozen.pb"
        self.saved_model = folder / "saved_model"
        self.input = folder / "input.npy"
        self.expected = folder / "expected.npy"

    @classmethod
    def named(cls, name: str) -> "Workload":
        return cls(BUILD / "bench" / name)

    def is_written(self) -> bool:
        return self.expected.exists()

    def write(self, frozen: bytes, value: Array, expected: Array) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.frozen.write_bytes(frozen)
        np.save(self.input, value)
        np.save(self.expected, expected)  # Last, since it marks the folder as complete.

    def check(self, result: Array, runtime: str) -> None:
        """The time of a wrong answer means nothing, so one ends the benchmark."""
        expected = np.load(self.expected)
        allowed = TOLERANCE * np.abs(expected).max()
        if result.shape != expected.shape or not np.allclose(result, expected, 0, allowed):
            raise SystemExit(f"{runtime} gives a wrong result for {self.folder.name}")


@dataclass
class TenonTiming:
    milliseconds: float
    peak_memory_bytes: int | None


def time_tenon(workload: Workload, model: Path, threads: int) -> TenonTiming:
    """The median of warm runs of `model`, which is one of the workload's forms."""
    with tempfile.TemporaryDirectory() as scratch:
        result = f"{scratch}/result.npy"
        options = ["--input", str(workload.input), "--threads", str(threads), "--save", result]
        done = subprocess.run([TENON, "bench", model, "--json", *options], stdout=subprocess.PIPE)
        if done.returncode != 0:
            raise SystemExit(f"Tenon cannot run {model}")
        workload.check(np.load(result), f"Tenon, from {model.name},")
    report = json.loads(done.stdout)
    return TenonTiming(report["median_ms"], report["peak_memory_bytes"])


def print_row(*cells: object) -> None:
    """A line of a table. Times are in milliseconds, and show at least three digits."""

    def text(cell: object) -> str:
        if isinstance(cell, float):
            return f"{cell:,.0f}" if cell >= 100 else f"{cell:#.3g}"
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    print(f"{cells[0]:<16}" + "".join(f"{text(cell):>13}" for cell in cells[1:]), flush=True)
