"""The runtimes that Tenon is compared with.

A peer is one function in `PEERS`. It returns the ways in which it can run a workload, and is
credited with the fastest. Each runs in a process of its own, since a thread pool is sized once.
"""

import functools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from workload import INPUT_NODE, OUTPUT_NODE, Array, Workload

Runner = Callable[[], Array]

WARM_UP_SECONDS = 0.05
TIMED_SECONDS = 0.2
LEAST_RUNS = 3


@functools.cache
def import_tensorflow(threads: int) -> Any:
    """TensorFlow with oneDNN on. A process can do this for only one number of threads."""
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="1", CUDA_VISIBLE_DEVICES="")
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return tf


def tensorflow(workload: Workload, threads: int) -> list[Runner]:
    """A session's callable and a concrete function, both of the frozen graph."""
    tf = import_tensorflow(threads)
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    graph_def = tf.compat.v1.GraphDef.FromString(workload.frozen.read_bytes())
    feed, fetch = f"{INPUT_NODE}:0", f"{OUTPUT_NODE}:0"
    value = np.load(workload.input)

    def import_graph() -> None:
        tf.import_graph_def(graph_def, name="")

    function = tf.compat.v1.wrap_function(import_graph, []).prune(feed, fetch)
    tensor = tf.constant(value)

    with tf.Graph().as_default():
        import_graph()
        # A negative count runs ops on the caller's thread, which saves two hand-overs per run.
        session = tf.compat.v1.Session(
            config=tf.compat.v1.ConfigProto(
                intra_op_parallelism_threads=threads, inter_op_parallelism_threads=-1
            )
        )
    # The public make_callable falls back to the slower Session.run as soon as there is a feed.
    call = session._make_callable_from_options(CallableOptions(feed=[feed], fetch=[fetch]))
    return [lambda: call(value)[0], lambda: function(tensor).numpy()]


PEERS: dict[str, Callable[[Workload, int], list[Runner]]] = {"TensorFlow": tensorflow}


def run_times(run: Runner, seconds: float, least_runs: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < least_runs:
        run()
        times.append(time.perf_counter() - start)
    return times


@functools.lru_cache(maxsize=1)
def _checked_runners(peer: str, folder: Path, threads: int) -> list[Runner]:
    workload = Workload(folder)
    runners = PEERS[peer](workload, threads)
    for run in runners:
        workload.check(run(), peer)
    return runners


def _best_median(peer: str, folder: Path, threads: int) -> float:
    medians = []
    for run in _checked_runners(peer, folder, threads):
        run_times(run, WARM_UP_SECONDS, 1)
        medians.append(statistics.median(run_times(run, TIMED_SECONDS, LEAST_RUNS)))
    return min(medians)


def _silence_logs() -> None:
    """They would break up the table. An exception still reaches the parent."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


@functools.cache
def process_for(peer: str, threads: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _silence_logs)


def time_peer(peer: str, workload: Workload, threads: int) -> float:
    """The median of warm runs, in milliseconds. The latest workload stays loaded."""
    job = process_for(peer, threads).submit(_best_median, peer, workload.folder, threads)
    return 1e3 * job.result()
