"""How Tenon is timed from C++, and how any process's start is measured."""

import json
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from workload import BUILD, TENON, Workload


@dataclass
class TenonTiming:
    milliseconds: float
    peak_memory_bytes: int | None


def time_tenon(workload: Workload, model: Path, threads: int) -> TenonTiming:
    """The median of warm runs of `model`, which is one of the workload's forms."""
    with tempfile.TemporaryDirectory() as scratch:
        result = f"{scratch}/result.npy"
        options = [*workload.input_flags(), "--threads", str(threads), "--save", result]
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


class MemoryWatch:
    """Follows a process's resident memory from now on."""

    def __init__(self, pid: int) -> None:
        self.process = Path("/proc", str(pid))
        (self.process / "clear_refs").write_text("5")  # The peak starts again from here.
        self.before = self.megabytes("VmRSS")

    def megabytes(self, field: str) -> float:
        [kibibytes] = re.findall(rf"{field}:\s*(\d+)", (self.process / "status").read_text())
        return int(kibibytes) * 1024 / 1e6

    def finish(self, milliseconds: float) -> Start:
        return Start(milliseconds, self.megabytes("VmHWM") - self.before)


class TenonTimer:
    """The program of timer.cc, with a SavedModel loaded and checked at each workload's inputs.

    It waits for `pause` seconds between starting the program and loading the model.
    """

    def __init__(
        self,
        workloads: list[Workload],
        threads: int,
        only_avx2: bool = False,
        pause: float = 0,
        precision: str = "float32",
    ) -> None:
        self.workloads, self.precision = workloads, precision
        words = [BUILD / "bench/timer", workloads[0].saved_model, threads, precision]
        words += ["avx2" if only_avx2 else "best", *(each.input_folder for each in workloads)]
        self.process = subprocess.Popen(
            list(map(str, words)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.ask("wait")
        time.sleep(pause)
        memory = MemoryWatch(self.process.pid)
        self.start = memory.finish(float(self.ask("load")))
        self.check()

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

    def check(self) -> None:
        """Checks each workload's latest result, which is a new one if it has not run yet."""
        errors = []
        for position, workload in enumerate(self.workloads):
            with tempfile.NamedTemporaryFile() as result:
                self.ask("save", position, result.name)
                errors.append(workload.check(np.load(result.name), "Tenon", self.precision))
        self.error = max(errors)

    def time(self, seconds: float, inputs: tuple[int, ...] = (0,)) -> float:
        """The median milliseconds that it takes to run the workloads at these positions in turn."""
        milliseconds = float(self.ask("time", seconds, *inputs))
        self.check()
        return milliseconds
