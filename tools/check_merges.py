#!/usr/bin/env python3
"""Concatenates SavedModels with themselves by `tenon merge`, and runs what it writes.

Both halves must give the expected result in Tenon and under each of TensorFlow's loaders that
opens the original. The second must still give it once the first one's variables are overwritten.
The cases are those of check_conversions.py that have a signature.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import tensorflow as tf
from cases import Case, compare
from check_conversions import call, check_cases

v1 = tf.compat.v1

HALVES = ("graph_0_", "graph_1_")


def run(*words: object) -> None:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr}")


def in_tenon(program: Path, model: Path, inputs: dict[str, Any]) -> dict[str, Any]:
    np.savez(model.parent / "inputs.npz", **inputs)
    words = ["-i", model.parent / "inputs.npz"] if inputs else []
    run(program, "run", model, *words, "--save", model.parent / "outputs.npz")
    return dict(np.load(model.parent / "outputs.npz"))


def in_session(model: Path, inputs: dict[str, Any], spoils_first: bool = False) -> dict[str, Any]:
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], str(model)).signature_def
        ends = signature["serving_default"]
        if spoils_first:
            first = v1.global_variables("graph_0/")
            session.run([v.assign(tf.ones_like(v)) for v in first if v.dtype.is_floating])
        feeds = {ends.inputs[key].name: array for key, array in inputs.items()}
        return call(session, feeds, {key: info.name for key, info in ends.outputs.items()})


def loads_as_function(case: Case) -> bool:
    """TensorFlow 2 refuses some signatures, such as one whose output is a ref variable."""
    try:
        tf.saved_model.load(str(case.model), case.spec["tags"])
    except tf.errors.InvalidArgumentError:
        return False
    return True


def in_function(model: Path, inputs: dict[str, Any]) -> dict[str, Any]:
    loaded = tf.saved_model.load(str(model))
    arguments = {key: tf.constant(array) for key, array in inputs.items()}
    return {k: v.numpy() for k, v in loaded.signatures["serving_default"](**arguments).items()}


def check_merge(program: Path, case: Case) -> None:
    arrays = np.load(case.folder / "inputs.npz")
    given = case.spec.get("inputs", {}).items()
    inputs = {half + key: arrays[name] for half in HALVES for key, name in given}
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "merged"
        run(program, "merge", "concat", case.model, case.model, "--to", model, *case.options())
        runs: list[tuple[str, dict[str, Any], tuple[str, ...]]] = [
            ("Tenon", in_tenon(program, model, inputs), HALVES),
            ("TensorFlow 1", in_session(model, inputs), HALVES),
            ("after a change", in_session(model, inputs, spoils_first=True), HALVES[1:]),
        ]
        try:
            runs.append(("TensorFlow 2", in_function(model, inputs), HALVES))
        except tf.errors.InvalidArgumentError:
            if loads_as_function(case):
                raise
        for runner, results, halves in runs:
            for half in halves:
                try:
                    compare({key: results[half + key] for key in case.spec["outputs"]}, case)
                except (AssertionError, ValueError) as error:
                    raise ValueError(f"{runner}, {half}: {error}") from error


def problems(program: Path, case: Case) -> Iterator[str | None]:
    if case.model.is_dir() and "signature" in case.spec:
        try:
            check_merge(program, case)
            yield None
        except Exception as error:  # TensorFlow raises many kinds, and any is a failure.
            yield f"- {type(error).__name__}: {error}"


if __name__ == "__main__":
    sys.exit(check_cases(__doc__, problems))
