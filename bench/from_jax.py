"""Times models that JAX exported.

Tenon runs each beside its own run of the same Keras model exported from TensorFlow, and beside
jax.jit. Each has a process that is held to as many cores as it has threads, and they take short
turns.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from peers import warm_median
from racing import take_turns
from report import Row, print_table, save
from workload import BUILD, MODELS, THREAD_COUNTS, TOLERANCE, Array

NAMES = ("resnet50", "mobilenet_v2", "transformer")
BACK_ENDS = ("jax", "tensorflow")
STARTS = 3


def folder_of(name: str, back_end: str) -> Path:
    return MODELS / f"{name}_on_{back_end}"


def export(name: str, back_end: str) -> None:
    os.environ["KERAS_BACKEND"] = back_end
    os.environ["JAX_EXPORT_CALLING_CONVENTION_VERSION"] = "9"  # What TensorFlow 2.19 can save.
    import keras

    import models

    keras.utils.set_random_seed(1)
    is_text = name == "transformer"
    model = models.text_encoder(gelu="gelu") if is_text else models.ARCHITECTURES[name]()
    models.imitate_training(model)
    folder, x = folder_of(name, back_end), models.random_input(model, 1)
    model.export(str(folder / "saved_model"), verbose=False)
    if back_end == "jax":
        import jax

        trained = [np.asarray(weight.value) for weight in model.trainable_variables]
        others = [np.asarray(weight.value) for weight in model.non_trainable_variables]
        apply = jax.jit(
            lambda x, *ws: model.stateless_call(ws[: len(trained)], ws[len(trained) :], x)[0]
        )
        exported = jax.export.export(apply)(x, *trained, *others)
        (folder / "exported.bin").write_bytes(exported.serialize())
        np.savez(folder / "weights.npz", *trained, *others)
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", model.predict(x, verbose=0))


def load(runner: str, folder: Path) -> Callable[[Array], Array]:
    """JAX starts from an exported function, so it neither imports Keras nor traces."""
    if runner == "tenon":
        sys.path.insert(0, str(BUILD / "python"))
        import tenon

        model = tenon.load(folder / "saved_model", threads=len(os.sched_getaffinity(0)))
        return lambda x: next(iter(model(x).values()))
    import jax

    call = jax.jit(jax.export.deserialize(bytearray((folder / "exported.bin").read_bytes())).call)
    weights = jax.device_put(list(np.load(folder / "weights.npz").values()))
    return lambda x: np.asarray(call(x, *weights))


def compete(runner: str, folder: Path) -> None:
    """Prints the milliseconds to the first result, imports included. Then each line of input gives
    the seconds of a turn, and is answered with the milliseconds of a run."""
    x, expected = np.load(folder / "x.npy"), np.load(folder / "y.npy")

    def check(result: Array) -> None:
        if not np.allclose(result, expected, 0, TOLERANCE * np.abs(expected).max()):
            raise SystemExit(f"{runner} gives a wrong result for {folder.name}")

    start = time.perf_counter()
    run = partial(load(runner, folder), x)
    result = run()
    first = time.perf_counter() - start
    check(result)
    print(1e3 * first, flush=True)
    for seconds in sys.stdin:
        print(warm_median(run, float(seconds), check), flush=True)


class Contestant:
    """A process that has its first result, and waits for its turns."""

    def __init__(self, runner: str, folder: Path, threads: int) -> None:
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--compete", runner, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=partial(os.sched_setaffinity, 0, sorted(os.sched_getaffinity(0))[:threads]),
        )
        self.start = self.answer()

    def __enter__(self) -> "Contestant":
        return self

    def __exit__(self, *error: object) -> None:
        self.process.communicate()

    def answer(self) -> float:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return float(line)
        raise SystemExit("A contestant has failed")

    def time(self, seconds: float) -> float:
        print(seconds, file=self.process.stdin, flush=True)
        return self.answer()


def compare_runs(name: str, threads: int, seconds: float) -> Row:
    entries = [("tenon", "jax"), ("tenon", "tensorflow"), ("jit", "jax")]
    with ExitStack() as stack:
        timers = [
            stack.enter_context(Contestant(runner, folder_of(name, back_end), threads)).time
            for runner, back_end in entries
        ]
        ours, from_tensorflow, jit = take_turns(timers, seconds)
    return {
        "Model": name,
        "Threads": threads,
        "From JAX": ours,
        "From TF": from_tensorflow,
        "JAX / TF": ours / from_tensorflow,
        "jax.jit": jit,
        "Ratio": jit / ours,
    }


def compare_starts(name: str, threads: int) -> Row:
    def start(runner: str) -> float:
        with Contestant(runner, folder_of(name, "jax"), threads) as contestant:
            return contestant.start

    rounds = [(start("tenon"), start("jit")) for _ in range(STARTS)]
    ours, jit = map(statistics.median, zip(*rounds, strict=True))
    return {"Model": name, "Threads": threads, "Tenon": ours, "JAX": jit, "Ratio": jit / ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seconds", type=float, default=8, help="for each row of runs")
    parser.add_argument("--threads", type=int, nargs="+", default=THREAD_COUNTS)
    parser.add_argument("--only", choices=["runs", "starts"])
    arguments = parser.parse_args()
    for name in arguments.names:
        for back_end in BACK_ENDS:
            if not (folder_of(name, back_end) / "y.npy").exists():
                subprocess.run([sys.executable, __file__, "--export", name, back_end], check=True)
    jobs = [(name, threads) for name in arguments.names for threads in arguments.threads]
    if arguments.only != "starts":
        rows = (compare_runs(*job, arguments.seconds) for job in jobs)
        save("jax_runs", print_table("Milliseconds per run", rows))
    if arguments.only != "runs":
        rows = (compare_starts(*job) for job in jobs)
        save("jax_starts", print_table("Milliseconds to the first result", rows))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--export", name, back_end]:
            export(name, back_end)
        case ["--compete", runner, folder]:
            compete(runner, Path(folder))
        case _:
            main()
