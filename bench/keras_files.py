"""Times each model's .keras file beside its SavedModel, and its first result beside Keras's."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from peers import warm_median
from racing import take_turns
from report import Row, print_table, save
from workload import BATCH_SIZES, BUILD, MODELS, OTHER_ARCHITECTURES, TOLERANCE, TRAINED

sys.path.insert(0, str(BUILD / "python"))
import tenon

NAMES = [name for name in (*BATCH_SIZES, *OTHER_ARCHITECTURES) if name not in TRAINED]
# Tenon's start is short enough for one pause of the host to matter, so it is the median of these.
TENON_STARTS = 5

# Each prints the seconds to its first result, from before its imports and from after them.
START = """import sys, time
import numpy as np
started = time.perf_counter()
import {module}
x = np.load(sys.argv[1] + "/x.npy")
imported = time.perf_counter()
{run}
print(time.perf_counter() - started, time.perf_counter() - imported)
"""
TENON_START = START.format(module="tenon", run='tenon.load(sys.argv[1] + "/model.keras")(x)')
KERAS_START = START.format(
    module="keras", run='keras.saving.load_model(sys.argv[1] + "/model.keras")(x).numpy()'
)


def write(name: str, folder: Path) -> None:
    import keras

    import models

    keras.utils.set_random_seed(1)
    # A .keras file cannot hold the function with which the other tables spell GELU.
    model = models.ARCHITECTURES[name](**({"gelu": "gelu"} if name == "transformer" else {}))
    models.imitate_training(model)
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / "model.keras")
    model.export(str(folder / "saved_model"), verbose=False)
    x = models.random_input(model, BATCH_SIZES.get(name, 1))
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", model(x, training=False))


def run_times(folder: Path, seconds: float) -> list[float]:
    """The milliseconds of both forms, which take turns on one thread."""
    x, y = np.load(folder / "x.npy"), np.load(folder / "y.npy")
    forms = [tenon.load(folder / form, threads=1) for form in ("model.keras", "saved_model")]
    for model in forms:
        [result] = model(x).values()
        np.testing.assert_allclose(result, y, 0, TOLERANCE * np.abs(y).max())
    return take_turns([partial(warm_median, partial(model, x)) for model in forms], seconds)


def start_times(code: str, folder: Path) -> list[float]:
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    command = [sys.executable, "-c", code, str(folder)]
    done = subprocess.run(command, env=environment, check=True, capture_output=True)
    return [1e3 * float(word) for word in done.stdout.split()]


def compare_runs(folders: list[Path], seconds: float) -> Iterator[Row]:
    for folder in folders:
        file, saved = run_times(folder, seconds)
        yield {"Model": folder.name, "Keras file": file, "SavedModel": saved, "Ratio": saved / file}


def compare_starts(folders: list[Path]) -> Iterator[Row]:
    start_times(KERAS_START, folders[0])  # Brings Keras from the disk, and compiles its modules.
    for folder in folders:
        starts = [start_times(TENON_START, folder) for _ in range(TENON_STARTS)]
        own, peer = np.median(starts, axis=0).tolist(), start_times(KERAS_START, folder)
        yield {
            "Model": folder.name,
            "Tenon": own[0],
            "Keras": peer[0],
            "Ratio": peer[0] / own[0],
            "Tenon, warm": own[1],
            "Keras, warm": peer[1],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seconds", type=float, default=2, help="for each model's runs")
    parser.add_argument("--only", choices=["runs", "starts"])
    arguments = parser.parse_args()
    folders = [MODELS / "keras" / name for name in arguments.names]
    for folder in folders:
        if not (folder / "y.npy").exists():
            write(folder.name, folder)
    if arguments.only != "starts":
        rows = compare_runs(folders, arguments.seconds)
        save("keras_runs", print_table("Milliseconds per run", rows))
    if arguments.only != "runs":
        rows = compare_starts(folders)
        save("keras_starts", print_table("Milliseconds to the first result", rows))


if __name__ == "__main__":
    main()
