"""What the parts of compare.py share: runtimes that take turns, and the machine's own limits."""

import argparse
import contextlib
import functools
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from peers import RouteTimer, process_for
from preparation import write_missing_conversions, write_missing_models
from report import Row
from workload import BUILD, Workload

TURN_SECONDS = 0.03
LEAST_ROUNDS = 4

# A part gives tables, each with its name.
Tables = Iterator[tuple[str, Iterable[Row]]]
Options = argparse.Namespace


def prepare(options: Options, usual: Iterable[str], converts: bool = True) -> list[Workload]:
    """The chosen models, or else the usual ones, at each of their batch sizes."""
    names: list[str] = options.models or list(usual)
    write_missing_models(names)
    if converts and options.peers:
        write_missing_conversions(names)
    return [each for name in names for each in Workload.at_each_batch_size(name)]


def hold_children_to(cores: Iterable[int]) -> None:
    """Sets the affinity of every thread of this process's children."""
    for listing in Path("/proc/self/task").glob("*/children"):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            for child in listing.read_text().split():
                for thread in Path("/proc", child, "task").iterdir():
                    os.sched_setaffinity(int(thread.name), cores)


def take_turns(
    timers: Sequence[Callable[[float], float]], seconds: float, threads: int | None = None
) -> list[float]:
    """Each one's best median. Short turns make a busy spell on the machine fall on all alike.

    A virtual machine's cores are slowed one at a time, and a process tends to stay on its own. So
    all get the same `threads` cores in a round, and the next ones in the next.
    """
    cores = sorted(os.sched_getaffinity(0))
    deadline, rounds = time.perf_counter() + seconds, 0
    best = [float("inf")] * len(timers)
    while rounds < LEAST_ROUNDS or time.perf_counter() < deadline:
        hold_children_to({cores[(rounds + i) % len(cores)] for i in range(threads or len(cores))})
        best = [min(old, timer(TURN_SECONDS)) for old, timer in zip(best, timers, strict=True)]
        rounds += 1
    hold_children_to(cores)
    return best


def comparison(ours: float, theirs: list[tuple[str, float]], peers: list[str]) -> Row:
    """Each peer's least figure, and the least of all over Tenon's."""
    row: Row = {"Tenon": ours}
    for peer in peers:
        row[peer] = min((figure for name, figure in theirs if name == peer), default=None)
    return row | {"Ratio": min(figure for _, figure in theirs) / ours if theirs else None}


def load_routes(
    routes: list[str], workload: Workload, threads: int, only_avx2: bool
) -> list[RouteTimer]:
    """All at once. Gives those that work, and the working fallbacks of the others."""
    timers = [RouteTimer(r, workload, threads, process_for(r, threads, only_avx2)) for r in routes]
    working = [timer for timer in timers if timer.works()]
    fallbacks = [timer.fallback for timer in timers if timer.fallback and timer not in working]
    return working + (load_routes(fallbacks, workload, threads, only_avx2) if fallbacks else [])


def run_on_cores(threads: int, *words: str) -> list[list[str]]:
    """What each of that many copies of bench/peak.cc prints, when they run at once."""
    command = [str(BUILD / "bench/peak"), *words]
    copies = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(threads)]
    return [copy.communicate()[0].split() for copy in copies]


@functools.cache
def peak(threads: int) -> tuple[float, str]:
    """The GFLOP/s of that many cores at once, and the name of their instruction set."""
    answers = run_on_cores(threads)
    return sum(float(rate) for rate, _ in answers), answers[0][1]


@functools.cache
def memory_speed(threads: int) -> float:
    """The GB/s at which that many cores read memory."""
    return sum(float(rate) for rate, _ in run_on_cores(threads, "memory"))
