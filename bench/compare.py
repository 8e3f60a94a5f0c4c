"""Measures Tenon beside TensorFlow, ONNX Runtime, OpenVINO and LiteRT, and checks every result.

parts:
  speed          the time of a warm run, on ten models
  start          the time and memory from loading to the first result, also after a pause
  architectures  as speed, on five other models, at two batch sizes
  batches        Tenon on alternating batch sizes, against steady ones
  bfloat16       time and error, beside OpenVINO's bfloat16
  int8           time, error and memory, beside the peers' dynamic quantisation
  generation     language models that generate text, at each precision
  saved          models that were saved in low precision, beside their float32 twins
  avx2           as speed, limited to AVX2, on a machine that has more
  builds         this build of Tenon beside the one that --against names
  cases          Tenon and TensorFlow on each case under --cases

Without a part, it runs builds if --against is given, speed if a model is, and else the first eight.
"""

import argparse
import contextlib
import functools
import importlib.metadata
import json
import re
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from case_times import time_case
from peers import PEERS, ROUTES, TENON_MODULE, RouteTimer, new_process, process_for, routes_of
from precisions import bfloat16, generation, int8, saved
from preparation import write_missing_models
from racing import Options, Tables, comparison, load_routes, peak, prepare, take_turns
from report import RESULTS, Row, print_table, save
from tenon_timers import Start, TenonTimer
from workload import (
    BATCH_SIZES,
    BUILD,
    GENERATORS,
    OTHER_ARCHITECTURES,
    TENON,
    THREAD_COUNTS,
    TWINS,
    Workload,
)

# A route that starts this many times slower than the best peer's needs no further starts.
HOPELESS = 2
# Starts after a pause take long, so they are only for peers that come this close to the best one.
CLOSE = 1.5

TITLES = {
    "speed": "Milliseconds per run",
    "start": "Milliseconds from loading to the first result",
    "growth": "Megabytes by which that makes the process grow, beside the weights' own size",
    "idle": "Milliseconds from loading to the first result, after the machine has been idle",
    "architectures": "Milliseconds per run of other architectures",
    "batches": "Tenon's milliseconds for one run at each of two batch sizes",
    "bfloat16": "Milliseconds per run in bfloat16, and the percent of error",
    "int8": "Milliseconds per run in int8, the percent of error, and the share of float32's memory",
    "generation": "Milliseconds to generate 32 tokens for each prompt",
    "saved": "Tenon's milliseconds per run of a model saved in low precision, and of its twin",
    "avx2": "Milliseconds per run with AVX2 alone, beside the peers that can be limited to it",
    "builds": "This build and the other, from Python: ms per run, ms to start, and MB of growth",
    "cases": "Milliseconds per run of each case",
}


def race(options: Options, workloads: list[Workload], only_avx2: bool = False) -> Iterator[Row]:
    peers = [p for p in options.peers if not only_avx2 or p in ("TensorFlow", "OpenVINO")]
    for workload in workloads:
        for threads in options.threads:
            timers = load_routes(routes_of(*peers), workload, threads, only_avx2)
            with TenonTimer([workload], threads, only_avx2) as tenon:
                turns = [tenon.time, *(timer.time for timer in timers)]
                ours, *times = take_turns(turns, options.seconds, threads)
            theirs = [(timer.peer, best) for timer, best in zip(timers, times, strict=True)]
            setting = {"Model": workload.name, "Batch": workload.batch_size, "Threads": threads}
            yield setting | comparison(ours, theirs, peers)


@functools.cache
def flops(name: str) -> float:
    workload = Workload.named(name)
    words = [str(workload.saved_model), *workload.input_flags(), "--profile", "--json"]
    return float(json.loads(subprocess.check_output([TENON, "bench", *words]))["profile"]["flops"])


def speed(options: Options) -> Tables:
    def with_rate(row: Row) -> Row:
        rate = flops(row["Model"]) / row["Tenon"] / 1e6
        return row | {"GFLOP/s": rate, "% of peak": 100 * rate / peak(row["Threads"])[0]}

    yield "speed", map(with_rate, race(options, prepare(options, BATCH_SIZES)))


def architectures(options: Options) -> Tables:
    yield "architectures", race(options, prepare(options, OTHER_ARCHITECTURES))


def avx2(options: Options) -> Tables:
    if not peak(1)[1].startswith("AVX3"):
        print("\nThis machine has no AVX-512, so there is nothing to limit to AVX2.")
        return
    workloads = prepare(options, (*BATCH_SIZES, *OTHER_ARCHITECTURES))
    yield "avx2", race(options, workloads, only_avx2=True)


class Starts:
    """Several starts of Tenon and of some routes, by turns and each in a new process."""

    def __init__(self, options: Options, workload: Workload, routes: list[str], pause: float):
        self.workload, self.threads = workload, max(options.threads)
        self.ours: list[Start] = []
        self.theirs: dict[str, list[Start]] = defaultdict(list)
        for _ in range(options.starts):
            with TenonTimer([workload], self.threads, pause=pause) as tenon:
                self.ours.append(tenon.start)
            for route in routes:
                self.start_route(route, pause)
            routes = self.contenders(HOPELESS)

    def start_route(self, route: str, pause: float) -> None:
        with new_process() as process:
            timer = RouteTimer(route, self.workload, self.threads, process, pause)
            works = timer.works()
        if works:
            self.theirs[route].append(timer.start)
        elif timer.fallback:
            self.start_route(timer.fallback, pause)

    def contenders(self, factor: float) -> list[str]:
        """The routes that take less than `factor` times as long as the quickest, which is first."""
        best = {route: min(starts).milliseconds for route, starts in self.theirs.items()}
        hopeful = [route for route in best if best[route] < factor * min(best.values())]
        return sorted(hopeful, key=best.__getitem__)

    def compare(self, figure: Callable[[list[Start]], float], peers: list[str]) -> Row:
        theirs = [(ROUTES[route].peer, figure(starts)) for route, starts in self.theirs.items()]
        return comparison(figure(self.ours), theirs, peers)


def start(options: Options) -> Tables:
    routes = [r for r in routes_of(*options.peers) if r != "TensorFlow's function"]  # It is slower.
    measured: list[Starts] = []

    def times() -> Iterator[Row]:
        for workload in prepare(options, BATCH_SIZES):
            measured.append(starts := Starts(options, workload, routes, pause=0))
            row = starts.compare(lambda each: min(each).milliseconds, options.peers)
            yield {"Model": workload.name, "Threads": starts.threads} | row

    def growth(starts: Starts) -> Row:
        row = starts.compare(lambda each: min(s.growth_megabytes for s in each), options.peers)
        return {"Model": starts.workload.name, "Weights": starts.workload.weight_megabytes()} | row

    def after_a_pause(warm: Starts) -> Row:
        quickest = {ROUTES[route].peer: route for route in reversed(warm.contenders(CLOSE))}
        starts = Starts(options, warm.workload, list(quickest.values()), options.pause)
        row = starts.compare(
            lambda each: statistics.median(s.milliseconds for s in each), options.peers
        )
        return {"Model": warm.workload.name, "Threads": starts.threads} | row

    yield "start", times()
    yield "growth", map(growth, measured)
    if options.pause:
        yield "idle", map(after_a_pause, measured)


def batches(options: Options) -> Tables:
    def measure(name: str) -> Row:
        with TenonTimer(Workload.at_each_batch_size(name), max(options.threads)) as tenon:
            turns = [
                functools.partial(tenon.time, inputs=inputs) for inputs in ((0,), (1,), (0, 1))
            ]
            small, large, both = take_turns(turns, options.seconds / 2)
        row = {"Steady": small + large, "Alternating": both, "Ratio": (small + large) / both}
        return {"Model": name, "Threads": max(options.threads)} | row

    names = [name for name in OTHER_ARCHITECTURES if name in (options.models or [name])]
    write_missing_models(names)
    yield "batches", map(measure, names)


def builds(options: Options) -> Tables:
    def in_new_processes(workload: Workload, threads: int) -> list[tuple[float, float, float]]:
        """For this build and the other: the time of a run, and the time and growth of the start."""
        with contextlib.ExitStack() as processes:
            timers, starts = [], []
            for build in (BUILD, options.against):
                process = processes.enter_context(new_process(build=build))
                timers.append(RouteTimer(TENON_MODULE, workload, threads, process))
                starts.append(timers[-1].start)
            times = take_turns(
                [timer.time for timer in timers], options.seconds / options.starts, threads
            )
        return [(taken, *start) for taken, start in zip(times, starts, strict=True)]

    def measure(workload: Workload, threads: int) -> Row:
        # Where a process's memory happens to lie moves its times by a few percent, so each build
        # gets several processes.
        trials = [in_new_processes(workload, threads) for _ in range(options.starts)]
        this, other = ([*map(min, zip(*each, strict=True))] for each in zip(*trials, strict=True))
        row = {"Model": workload.name, "Batch": workload.batch_size, "Threads": threads}
        row |= {"This": this[0], "Other": other[0], "Ratio": other[0] / this[0]}
        row |= {"This start": this[1], "Other start": other[1]}
        return row | {"This MB": this[2], "Other MB": other[2]}

    workloads = prepare(options, BATCH_SIZES, converts=False)
    yield "builds", (measure(each, threads) for each in workloads for threads in options.threads)


def cases(options: Options) -> Tables:
    def measure(folder: Path, threads: int) -> Row:
        ours, theirs = process_for("cases", threads).submit(time_case, folder, threads).result()
        row = comparison(ours, [("TensorFlow", theirs)], ["TensorFlow"])
        return {"Case": folder.name, "Threads": threads} | row

    folders = sorted(path.parent for path in options.cases.rglob("case.json"))
    yield "cases", (measure(folder, threads) for folder in folders for threads in options.threads)


USUAL_PARTS = (speed, start, architectures, batches, bfloat16, int8, generation, saved)
PARTS = {part.__name__: part for part in (*USUAL_PARTS, avx2, builds, cases)}


def describe_machine(options: Options) -> Row:
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    installed = {
        each.name.replace("_", "-"): each.version for each in importlib.metadata.distributions()
    }
    versions = {
        "TensorFlow": installed.get("tensorflow-cpu") or installed.get("tensorflow"),
        "ONNX Runtime": installed.get("onnxruntime"),
        "OpenVINO": installed.get("openvino"),
        "LiteRT": installed.get("ai-edge-litert"),
    }
    return {
        "processor": processors[0] if processors else "an unnamed processor",
        "instructions": peak(1)[1].replace("AVX3", "AVX-512"),
        "peak_gflops": peak(1)[0],
        "versions": versions,
        "options": " ".join(f"--{n} {vars(options)[n]:g}" for n in ("seconds", "starts", "pause")),
    }


def parse_options() -> Options:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    models = [*BATCH_SIZES, *OTHER_ARCHITECTURES, *GENERATORS, *TWINS]
    add = parser.add_argument
    add("words", nargs="*", metavar="PART|MODEL", help=f"the models are {', '.join(models)}")
    add("--threads", type=int, nargs="+", default=THREAD_COUNTS)
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="give none to time Tenon alone")
    add("--seconds", type=float, default=3, help="how long the rounds go on for each line")
    add("--starts", type=int, default=3, help="how often each runtime or build is started")
    add("--pause", type=float, default=4, help="seconds of idleness before a start, or 0 for none")
    add("--against", type=Path, metavar="FOLDER", help="another build folder of Tenon")
    add("--cases", type=Path, metavar="FOLDER")
    add("--results", type=Path, default=RESULTS, help="is updated by table")
    options = parser.parse_args()
    if unknown := [word for word in options.words if word not in (*PARTS, *models)]:
        parser.error(f"there is no part or model called {unknown[0]}")
    if options.starts < 1 or options.pause < 0:
        parser.error("--starts must be at least 1, and --pause at least 0")
    options.models = [word for word in options.words if word in models]
    options.parts = [word for word in options.words if word in PARTS]
    if options.against and "builds" not in options.parts:
        options.parts.append("builds")
    usual = ["speed"] if options.models else [part.__name__ for part in USUAL_PARTS]
    options.parts = options.parts or usual
    if "cases" in options.parts and not (options.cases and any(options.cases.rglob("case.json"))):
        parser.error("--cases must name a folder that holds cases")
    if "builds" in options.parts:
        for build in (BUILD, options.against):
            if not (build and (build / "python/tenon").is_dir()):
                parser.error("builds needs python/tenon in this build, and in --against FOLDER")
    return options


def main() -> None:
    options = parse_options()
    print("A ratio is the best of the other figures over Tenon's, so more than 1 is a win.")
    for part in options.parts:
        for name, rows in PARTS[part](options):
            save(name, print_table(TITLES[name], rows), options.results)
        # The stated peak must be the one that the speed table's shares are of.
        if part == "speed":
            save("machine", describe_machine(options), options.results)


if __name__ == "__main__":
    main()
