"""Measures Tenon beside TensorFlow, ONNX Runtime and OpenVINO, and checks every result.

parts:
  speed          the time of a warm run, on seven models
  start          the time and memory from loading to the first result
  architectures  as speed, on five other models, at two batch sizes
  avx2           as speed, limited to AVX2, on a machine that has more
  batches        Tenon on alternating batch sizes, against steady ones
  cases          Tenon and TensorFlow on each case under --cases
"""

import argparse
import functools
import importlib.metadata
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from case_times import time_case
from peers import PEERS, PeerTimer, new_process, process_for, routes_of
from workload import (
    BATCH_SIZES,
    BUILD,
    OTHER_ARCHITECTURES,
    TENON,
    Start,
    TenonTimer,
    Workload,
    print_row,
)

THREAD_COUNTS = (1, 2)
TURN_SECONDS = 0.03
LEAST_ROUNDS = 3
STARTS = 3
# A route that is this many times slower than the best peer's needs no further rounds.
HOPELESS = 2

# A line of a table, by column. Tables are saved as they are printed.
Row = dict[str, Any]
Rows = Iterator[tuple[str, Row]]
Options = argparse.Namespace

TITLES = {
    "speed": "Milliseconds per run",
    "start": "Milliseconds from loading to the first result",
    "growth": "Megabytes by which that makes the process grow",
    "peak": "The process's peak megabytes, which for a peer include Python",
    "architectures": "Milliseconds per run of other architectures",
    "avx2": "Milliseconds per run with AVX2 alone, to which ONNX Runtime cannot be limited",
    "batches": "Tenon's milliseconds for one run at each of two batch sizes",
    "cases": "Milliseconds per run of each case",
}


def run_script(script: str, names: list[str]) -> None:
    if names:
        subprocess.run([sys.executable, Path(__file__).with_name(script), *names], check=True)


def write_missing_models(names: list[str]) -> None:
    missing = [name for name in names if not Workload.at_each_batch_size(name)[-1].is_written()]
    run_script("models.py", missing)


def prepare(options: Options, usual: tuple[str, ...]) -> list[str]:
    """The chosen models, or else the usual ones, written and converted."""
    names: list[str] = options.models or list(usual)
    write_missing_models(names)
    unconverted = [n for n in names if not Workload.at_each_batch_size(n)[-1].converted.exists()]
    run_script("conversions.py", unconverted)
    return names


def try_route(
    route: str, workload: Workload, threads: int, process: ProcessPoolExecutor
) -> PeerTimer | None:
    """A route that fails, or gives a wrong result, is reported and left out."""
    try:
        return PeerTimer(route, workload, threads, process)
    except SystemExit as failure:
        print(f"  ({' '.join(str(failure).split())[:200]})")
        return None


def take_turns(timers: Sequence[Callable[[float], float]], seconds: float) -> list[float]:
    """Each one's best median. Short turns make a busy spell on the machine fall on all alike."""
    deadline, rounds = time.perf_counter() + seconds, 0
    best = [float("inf")] * len(timers)
    while rounds < LEAST_ROUNDS or time.perf_counter() < deadline:
        best = [min(old, timer(TURN_SECONDS)) for old, timer in zip(best, timers, strict=True)]
        rounds += 1
    return best


def comparison(ours: float, theirs: list[tuple[str, float]], peers: list[str]) -> Row:
    """Each peer's least figure, and the least of all over Tenon's."""
    row: Row = {"Tenon": ours}
    for peer in peers:
        row[peer] = min((figure for name, figure in theirs if name == peer), default=None)
    return row | {"Ratio": min(figure for _, figure in theirs) / ours if theirs else None}


def race(options: Options, names: list[str], only_avx2: bool = False) -> Iterator[Row]:
    peers = [peer for peer in options.peers if not (only_avx2 and peer == "ONNX Runtime")]
    for workload in (each for name in names for each in Workload.at_each_batch_size(name)):
        for threads in options.threads:
            timers = [
                (peer, timer)
                for peer in peers
                for route in routes_of(peer)
                if (
                    timer := try_route(
                        route, workload, threads, process_for(peer, threads, only_avx2)
                    )
                )
            ]
            with TenonTimer([workload], threads, only_avx2) as tenon:
                turns = [tenon.time, *(timer.time for _, timer in timers)]
                ours, *times = take_turns(turns, options.seconds)
            theirs = [(peer, best) for (peer, _), best in zip(timers, times, strict=True)]
            setting = {"Model": workload.name, "Batch": workload.batch_size, "Threads": threads}
            yield setting | comparison(ours, theirs, peers)


@functools.cache
def peak(threads: int) -> tuple[float, str]:
    """The GFLOP/s of that many cores at once, and the name of their instruction set."""
    command = [BUILD / "bench/peak"]
    copies = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(threads)]
    answers = [copy.communicate()[0].split() for copy in copies]
    return sum(float(rate) for rate, _ in answers), answers[0][1]


@functools.cache
def flops(name: str) -> float:
    workload = Workload.named(name)
    words = [str(workload.saved_model), "--input", str(workload.input), "--profile", "--json"]
    return float(json.loads(subprocess.check_output([TENON, "bench", *words]))["profile"]["flops"])


def speed(options: Options) -> Rows:
    for row in race(options, prepare(options, tuple(BATCH_SIZES))):
        rate = flops(row["Model"]) / row["Tenon"] / 1e6
        yield "speed", row | {"GFLOP/s": rate, "% of peak": 100 * rate / peak(row["Threads"])[0]}


def architectures(options: Options) -> Rows:
    for row in race(options, prepare(options, OTHER_ARCHITECTURES)):
        yield "architectures", row


def avx2(options: Options) -> Rows:
    if not peak(1)[1].startswith("AVX3"):
        print("\nThis machine has no AVX-512, so there is nothing to limit to AVX2.")
        return
    names = prepare(options, (*BATCH_SIZES, *OTHER_ARCHITECTURES))
    for row in race(options, names, only_avx2=True):
        yield "avx2", row


def starts(workload: Workload, threads: int, peers: list[str]) -> list[tuple[str, Start]]:
    """Of Tenon and each route, several times and each time in a new process."""
    found = []
    routes = [(peer, route) for peer in peers for route in routes_of(peer)]
    routes = [pair for pair in routes if pair[1] != "TensorFlow's function"]  # It starts slower.
    for _ in range(STARTS):
        with TenonTimer([workload], threads) as tenon:
            found.append(("Tenon", tenon.start))
        latest = {}
        for peer, route in routes:
            with new_process() as process:
                if timer := try_route(route, workload, threads, process):
                    found.append((peer, timer.start))
                    latest[peer, route] = timer.start.milliseconds
        routes = [pair for pair, taken in latest.items() if taken < HOPELESS * min(latest.values())]
    return found


def start(options: Options) -> Rows:
    names, threads = prepare(options, tuple(BATCH_SIZES)), max(options.threads)
    found = {name: starts(Workload.named(name), threads, options.peers) for name in names}
    for field, table in enumerate(("start", "growth", "peak")):
        for name in names:
            ours = min(each[field] for runtime, each in found[name] if runtime == "Tenon")
            theirs = [(runtime, each[field]) for runtime, each in found[name] if runtime != "Tenon"]
            row = comparison(ours, theirs, options.peers)
            yield table, {"Model": name, "Threads": threads} | row


def batches(options: Options) -> Rows:
    names = [name for name in OTHER_ARCHITECTURES if name in (options.models or [name])]
    write_missing_models(names)
    for name in names:
        with TenonTimer(Workload.at_each_batch_size(name), max(options.threads)) as tenon:
            turns = [
                functools.partial(tenon.time, inputs=inputs) for inputs in ((0,), (1,), (0, 1))
            ]
            small, large, both = take_turns(turns, options.seconds / 2)
        row = {"Steady": small + large, "Alternating": both, "Ratio": (small + large) / both}
        yield "batches", {"Model": name, "Threads": max(options.threads)} | row


def cases(options: Options) -> Rows:
    for path in sorted(options.cases.rglob("case.json")) if options.cases else []:
        for threads in options.threads:
            job = process_for("TensorFlow", threads).submit(time_case, path.parent, threads)
            ours, theirs = job.result()
            row = comparison(ours, [("TensorFlow", theirs)], ["TensorFlow"])
            yield "cases", {"Case": path.parent.name, "Threads": threads} | row


PARTS = {part.__name__: part for part in (speed, start, architectures, avx2, batches, cases)}


def describe_machine() -> Row:
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    versions = {
        "TensorFlow": installed.get("tensorflow_cpu") or installed.get("tensorflow"),
        "ONNX Runtime": installed.get("onnxruntime"),
        "OpenVINO": installed.get("openvino"),
    }
    return {
        "processor": processors[0] if processors else "an unnamed processor",
        "instructions": peak(1)[1].replace("AVX3", "AVX-512"),
        "peak_gflops": peak(1)[0],
        "versions": versions,
    }


def parse_options() -> Options:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    models = [*BATCH_SIZES, *OTHER_ARCHITECTURES]
    add = parser.add_argument
    add("words", nargs="*", metavar="PART|MODEL", help=f"the models are {', '.join(models)}")
    add("--threads", type=int, nargs="+", default=THREAD_COUNTS)
    add("--peers", nargs="*", choices=PEERS, default=PEERS)
    add("--seconds", type=float, default=3, help="how long the rounds go on for each line")
    add("--cases", type=Path, metavar="FOLDER")
    add("--results", type=Path, default=BUILD / "bench/results.json", help="is updated by table")
    options = parser.parse_args()
    if unknown := [word for word in options.words if word not in (*PARTS, *models)]:
        parser.error(f"there is no part or model called {unknown[0]}")
    if "cases" in options.words and not (options.cases and any(options.cases.rglob("case.json"))):
        parser.error("--cases must name a folder that holds cases")
    options.models = [word for word in options.words if word in models]
    options.parts = [word for word in options.words if word in PARTS]
    options.parts = options.parts or (["speed"] if options.models else list(PARTS))
    return options


def main() -> None:
    options = parse_options()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    # The stated peak must be the one that the speed table's shares are of.
    if "speed" in options.parts or "machine" not in results:
        results["machine"] = describe_machine()
    print("A ratio is the best of the other figures over Tenon's, so more than 1 is a win.")
    for part in options.parts:
        tables: dict[str, list[Row]] = {}
        for table, row in PARTS[part](options):
            if table not in tables:
                print(f"\n{TITLES[table]}.\n")
                print_row(*row)
            print_row(*row.values())
            tables.setdefault(table, []).append(row)
        results |= tables
        options.results.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
