"""The files of a benchmark model, and how Tenon is timed on them."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BUILD = Path(os.environ.get("TENON_BUILD", Path(__file__).resolve().parents[1] / "build"))
TENON = BUILD / "tenon"
MODELS = Path(os.environ.get("TENON_BENCH_MODELS", BUILD / "bench/models"))

BATCH_SIZES = {
    "resnet50": 1,
    "mobilenet_v2": 1,
    "efficientnet_b0": 1,
    "transformer": 1,
    "lstm": 1,
    "mlp": 1,
    "mlp_batch": 4096,
}

# These show whether speed carries over to other kinds of model. Each is run at both batch sizes.
OTHER_ARCHITECTURES = ("inception_v3", "mobilenet_v3", "unet", "gru", "convnet_1d")
OTHER_BATCH_SIZES = (1, 8)

# Every frozen graph has one input and one output, under these names.
INPUT_NODE = "x"
OUTPUT_NODE = "Identity"

# A result may be off by this times its largest magnitude.
TOLERANCE = 1e-3


class Workload:
    """A model with one input. Its folder may hold further ones, each with its own batch size."""

    def __init__(self, folder: Path, batch_size: int = 1) -> None:
        self.folder = folder
        self.name = folder.name
        self.batch_size = batch_size
        self.frozen = folder / "frozen.pb"
        self.saved_model = folder / "saved_model"
        self.input = folder / f"input_{batch_size}.npy"
        self.expected = folder / f"expected_{batch_size}.npy"
        self.converted = folder / f"converted_{batch_size}"  # Marks the next three as attempted.
        self.onnx = folder / f"model_{batch_size}.onnx"
        self.ir_from_onnx = folder / f"from_onnx_{batch_size}.xml"
        self.ir_from_tensorflow = folder / f"from_tensorflow_{batch_size}.xml"

    @classmethod
    def named(cls, name: str) -> "Workload":
        return cls(MODELS / name, BATCH_SIZES.get(name, 1))

    @classmethod
    def at_each_batch_size(cls, name: str) -> list["Workload"]:
        if name in OTHER_ARCHITECTURES:
            return [cls(MODELS / name, size) for size in OTHER_BATCH_SIZES]
        return [cls.named(name)]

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
            raise SystemExit(f"{runtime} gives a wrong result for {self.name}")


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


class Start(NamedTuple):
    """What it takes to load a model and get its first result."""

    milliseconds: float
    growth_megabytes: float
    peak_megabytes: float


class MemoryWatch:
    """Follows a process's resident memory from now on."""

    def __init__(self, pid: int) -> None:
        self.process = Path("/proc", str(pid))
        self.earlier_peak = self.megabytes("VmHWM")
        (self.process / "clear_refs").write_text("5")  # The peak starts again from here.
        self.before = self.megabytes("VmRSS")

    def megabytes(self, field: str) -> float:
        [kibibytes] = re.findall(rf"{field}:\s*(\d+)", (self.process / "status").read_text())
        return int(kibibytes) * 1024 / 1e6

    def finish(self, milliseconds: float) -> Start:
        peak = self.megabytes("VmHWM")
        return Start(milliseconds, peak - self.before, max(peak, self.earlier_peak))


class TenonTimer:
    """The program of timer.cc, with a SavedModel loaded and checked at each workload's input."""

    def __init__(self, workloads: list[Workload], threads: int, only_avx2: bool = False) -> None:
        words = [BUILD / "bench/timer", workloads[0].saved_model, threads]
        words += ["avx2" if only_avx2 else "best", *(workload.input for workload in workloads)]
        self.process = subprocess.Popen(
            list(map(str, words)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.ask("wait")
        memory = MemoryWatch(self.process.pid)
        self.start = memory.finish(float(self.ask("load")))
        for position, workload in enumerate(workloads):
            with tempfile.NamedTemporaryFile() as result:
                self.ask("save", position, result.name)
                workload.check(np.load(result.name), "Tenon")

    def __enter__(self) -> "TenonTimer":
        return self

    def __exit__(self, *error: object) -> None:
        self.process.communicate()

    def ask(self, *words: object) -> str:
        assert self.process.stdin and self.process.stdout
        print(*words, file=self.process.stdin, flush=True)
        if answer := self.process.stdout.readline():
            return str(answer)
        raise SystemExit("Tenon's timer has failed")

    def time(self, seconds: float, inputs: tuple[int, ...] = (0,)) -> float:
        """The median milliseconds that it takes to run the inputs at these positions in turn."""
        return float(self.ask("time", seconds, *inputs))


def print_row(*cells: object) -> None:
    """A line of a table. Times are in milliseconds, and show at least three digits."""

    def text(cell: object) -> str:
        if cell is None:
            return "-"
        if isinstance(cell, float):
            return f"{cell:,.0f}" if cell >= 100 else f"{cell:#.3g}"
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    print(f"{cells[0]:<16}" + "".join(f"{text(cell):>13}" for cell in cells[1:]), flush=True)
