"""Times Tenon and TensorFlow on a case, which tools/cases.py describes."""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import import_tensorflow, session_callable, session_config, warm_median
from workload import TENON

sys.path.append(str(Path(__file__).resolve().parents[1] / "tools"))

TIMED_SECONDS = 0.5  # As long as `tenon bench` takes.
# A busy spell on the machine can double a time, so a race that is this close gets more rounds.
CLOSE_RATIO = 2.5
MOST_ROUNDS = 5


def tenon(*words: object) -> bytes:
    done = subprocess.run([TENON, *map(str, words)], capture_output=True)
    if done.returncode != 0:
        raise SystemExit(done.stderr.decode())
    return done.stdout


def time_case(folder: Path, threads: int, optimize: bool = True) -> tuple[float, float]:
    """Tenon's median and TensorFlow's, in milliseconds. Each one's first result is checked."""
    tf = import_tensorflow(threads)  # Before the tools import it with their own settings.
    from cases import Case, compare
    from check_conversions import load

    case = Case(folder)
    init_ops = case.spec.get("init", [])
    config = session_config(tf, threads)
    config.graph_options.rewrite_options.disable_meta_optimizer = not optimize
    with tempfile.TemporaryDirectory() as scratch, tf.Graph().as_default():
        words = [case.model, *case.options(), "--threads", threads]
        words += [f"--init={op}" for op in init_ops]
        words += [f"--output={name}" for name in case.spec["outputs"]]
        for name, key in case.spec.get("inputs", {}).items():
            np.save(f"{scratch}/{key}.npy", np.load(folder / "inputs.npz")[key])
            words.append(f"--input={name}={scratch}/{key}.npy")
        tenon("run", *words, "--save", f"{scratch}/result.npz")
        compare(np.load(f"{scratch}/result.npz"), case)

        # This is the same graph, in a form that TensorFlow opens however the original was saved.
        copy = Path(scratch, f"copy{case.own_ending()}")
        tenon("convert", case.model, "--to", copy, *case.options())
        with tf.compat.v1.Session(config=config) as session:
            names = case.tensor_names(load(session, copy, case))
            feeds, fetches = case.feeds(names["inputs"]), names["outputs"]
            for op in init_ops:
                session.run(op, feeds)
            arrays = [a.astype(object) if a.dtype.kind == "S" else a for a in feeds.values()]
            call = session_callable(session, list(feeds), list(fetches.values()))
            try:
                compare(dict(zip(fetches, call(*arrays), strict=True)), case)
            except tf.errors.OpError:
                if not optimize:
                    raise
                # Grappler can make a training graph wait for the source of a fed tensor.
                return time_case(folder, threads, optimize=False)
            ours = theirs = float("inf")
            for _ in range(MOST_ROUNDS):
                ours = min(ours, json.loads(tenon("bench", *words, "--json"))["median_ms"])
                theirs = min(theirs, warm_median(functools.partial(call, *arrays), TIMED_SECONDS))
                if theirs > CLOSE_RATIO * ours:
                    break
            return ours, theirs
