"""The parts of compare.py that are about bfloat16 and int8."""

import contextlib
from collections.abc import Iterable, Iterator

from peers import TENSORFLOW_SIGNATURE, routes_of
from preparation import write_missing_models
from racing import Options, Tables, comparison, load_routes, memory_speed, prepare, take_turns
from report import Row
from tenon_timers import TenonTimer
from workload import BATCH_SIZES, GENERATORS, NEW_TOKENS, TRAINED, TWINS, Workload

PRECISIONS = ("float32", "bfloat16", "int8")


def race_at(
    options: Options, workload: Workload, threads: int, precision: str, peers: list[str]
) -> Row:
    peers = [peer for peer in peers if peer in options.peers]
    timers = load_routes(routes_of(*peers, precision=precision), workload, threads, False)
    with TenonTimer([workload], threads, precision=precision) as tenon:
        ours, *times = take_turns(
            [tenon.time, *(timer.time for timer in timers)], options.seconds, threads
        )
    theirs = [(timer.peer, best) for timer, best in zip(timers, times, strict=True)]
    row = {"Model": workload.name, "Threads": threads} | comparison(ours, theirs, peers)
    least_error = min((100 * timer.error() for timer in timers), default=None)
    return row | {"Error": 100 * tenon.error, "Peer's error": least_error}


def bfloat16(options: Options) -> Tables:
    # A call of the smallest model takes microseconds, whatever its precision.
    workloads = prepare(options, [name for name in BATCH_SIZES if name != "mlp"])
    yield (
        "bfloat16",
        (
            race_at(options, workload, threads, "bfloat16", ["OpenVINO"])
            for workload in workloads
            for threads in options.threads
        ),
    )


def int8(options: Options) -> Tables:
    def growth(workload: Workload, threads: int, precision: str) -> float:
        with TenonTimer([workload], threads, precision=precision) as tenon:
            return tenon.start.growth_megabytes

    def measure(workload: Workload, threads: int) -> Row:
        share = growth(workload, threads, "int8") / growth(workload, threads, "float32")
        row = race_at(options, workload, threads, "int8", ["ONNX Runtime", "LiteRT"])
        return row | {"% memory": 100 * share}

    workloads = prepare(options, TRAINED)
    yield "int8", (measure(each, threads) for each in workloads for threads in options.threads)


def chosen(options: Options, names: Iterable[str]) -> list[str]:
    return [name for name in names if name in (options.models or [name])]


def generation(options: Options) -> Tables:
    def measure(workload: Workload, threads: int) -> Row:
        routes = [TENSORFLOW_SIGNATURE] if "TensorFlow" in options.peers else []
        theirs = load_routes(routes, workload, threads, False)
        with contextlib.ExitStack() as stack:
            ours = [
                stack.enter_context(TenonTimer([workload], threads, precision=precision))
                for precision in PRECISIONS
            ]
            turns = [*(timer.time for timer in ours), *(timer.time for timer in theirs)]
            times = take_turns(turns, options.seconds, threads)
        row: Row = {"Model": workload.name, "Prompts": workload.batch_size, "Threads": threads}
        row |= dict(zip(PRECISIONS, times, strict=False))
        row["TensorFlow"] = times[-1] if theirs else None
        row["Ratio"] = row["TensorFlow"] and row["TensorFlow"] / times[0]
        # Every token needs all the weights of a model that has only a decoder.
        is_decoder = "gpt" in workload.name
        least = NEW_TOKENS * workload.weight_megabytes() / memory_speed(threads)
        return row | {"Memory allows": least if is_decoder else None}

    def rows() -> Iterator[Row]:
        for name in chosen(options, GENERATORS):
            write_missing_models([name])
            for workload in Workload.at_each_batch_size(name):
                yield from (measure(workload, threads) for threads in options.threads)

    yield "generation", rows()


def saved(options: Options) -> Tables:
    def measure(name: str, threads: int) -> Row:
        write_missing_models([name, TWINS[name]])
        with (
            TenonTimer([Workload.named(name)], threads) as model,
            TenonTimer([Workload.named(TWINS[name])], threads) as twin,
        ):
            time, twins_time = take_turns([model.time, twin.time], options.seconds / 2, threads)
        row = {"Model": name, "Threads": threads, "Tenon": time, "Twin": twins_time}
        return row | {"Ratio": twins_time / time, "Error": 100 * model.error}

    names = chosen(options, TWINS)
    yield "saved", (measure(name, threads) for name in names for threads in options.threads)
