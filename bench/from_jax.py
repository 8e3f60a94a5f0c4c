"""Times models that JAX exported: from_jax.py [MODEL...]

Tenon runs each beside its own run of the same Keras model exported from TensorFlow, and beside
jax.jit. Every measurement is a new process that is held to as many cores as it has threads.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import report
from workload import BUILD, MODELS, THREAD_COUNTS, TOLERANCE, Array

NAMES = ("resnet50", "mobilenet_v2", "transformer")
BACK_ENDS = ("jax", "tensorflow")
# Who runs the model, and the back end that exported it.
CONTESTANTS = (("tenon", "jax"), ("tenon", "tensorflow"), ("jit", "jax"))
TURNS = 3
SECONDS_PER_TURN = 0.7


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


def take_turn(runner: str, folder: Path) -> None:
    """Prints the milliseconds to the first result, imports included, and those of a later run."""
    x, expected = np.load(folder / "x.npy"), np.load(folder / "y.npy")
    start = time.perf_counter()
    run = load(runner, folder)
    result = run(x)
    first = time.perf_counter() - start
    if not np.allclose(result, expected, 0, TOLERANCE * np.abs(expected).max()):
        raise SystemExit(f"{runner} gives a wrong result for {folder.name}")
    times: list[float] = []
    while sum(times) < SECONDS_PER_TURN:
        start = time.perf_counter()
        run(x)
        times.append(time.perf_counter() - start)
    print(json.dumps([1e3 * first, 1e3 * statistics.median(times)]))


def in_new_process(*words: object, threads: int | None = None) -> Any:
    cores = sorted(os.sched_getaffinity(0))[:threads]
    command = [sys.executable, __file__, *map(str, words)]
    return subprocess.check_output(command, preexec_fn=partial(os.sched_setaffinity, 0, cores))


def measure(name: str, threads: int) -> report.Row:
    turns = [
        [
            json.loads(in_new_process("--time", runner, folder_of(name, back_end), threads=threads))
            for runner, back_end in CONTESTANTS
        ]
        for _ in range(TURNS)
    ]
    (first, ours), (_, from_tensorflow), (jit_first, jit) = np.median(turns, axis=0).tolist()
    times = {"from JAX": ours, "from TF": from_tensorflow, "jax.jit": jit}
    return {"model": name, "threads": threads, **times, "first": first, "JAX's first": jit_first}


def main(names: list[str]) -> None:
    for name in names:
        for back_end in BACK_ENDS:
            if not (folder_of(name, back_end) / "y.npy").exists():
                in_new_process("--export", name, back_end)
    rows = (measure(name, threads) for name in names for threads in THREAD_COUNTS)
    report.print_table("Models from JAX, in milliseconds", rows)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--export", name, back_end]:
            export(name, back_end)
        case ["--time", runner, folder]:
            take_turn(runner, Path(folder))
        case wanted:
            main(wanted or list(NAMES))
