"""Runs graphs in Tenon, through the program in tests/driver."""

import contextlib
import functools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import tensorflow as tf

from oracle.arrays import array

BUILD = Path(os.environ.get("TENON_BUILD", Path(__file__).parents[2] / "build")).resolve()

INTERNAL = 13


class TenonError(Exception):
    def __init__(self, message, code):
        super().__init__(message)
        self.code = code


@functools.cache
def _process():
    pipe = subprocess.PIPE
    return subprocess.Popen([BUILD / "tests/driver"], stdin=pipe, stdout=pipe, text=True)


def request(command, **arguments):
    process = _process()
    print(json.dumps({"command": command, **arguments}), file=process.stdin, flush=True)
    line = process.stdout.readline()
    if not line:
        _process.cache_clear()
        raise AssertionError(f"Tenon crashed with status {process.wait()}")
    reply = json.loads(line)
    if "error" in reply:
        assert reply["code"] != INTERNAL, reply["error"]
        raise TenonError(reply["error"], reply["code"])
    return reply["result"]


@contextlib.contextmanager
def limited(**limits):
    """Holds the process to `memory_bytes`, or each run to `seconds`."""
    request("limit", **limits)
    try:
        yield
    finally:
        request("limit")


@functools.cache
def simd_targets():
    """The targets that this machine can run, best first."""
    targets = request("targets")
    return sorted(targets, key=targets.get)


def _encode(value):
    value = array(value)
    is_text = value.dtype == object
    return {
        "dtype": tf.as_dtype(value.dtype).as_datatype_enum,
        "shape": value.shape,
        "data": [text.hex() for text in value.flat] if is_text else value.tobytes().hex(),
    }


def _decode(tensor):
    dtype = tf.as_dtype(tensor["dtype"])
    if dtype == tf.string:
        flat = np.array([bytes.fromhex(text) for text in tensor["data"]], object)
    else:
        flat = np.frombuffer(bytes.fromhex(tensor["data"]), dtype.as_numpy_dtype)
    return flat.reshape(tensor["shape"])


def _name(item):
    return getattr(item, "name", item)


class Session:
    """A Tenon session. Only the newest one may be used.

    `graph` is a tf.Graph or a GraphDef. The options are threads, check_feed_shapes, fuse,
    reuse_buffers, simd and allow_files. Tensors and ops are given as themselves or by name.
    """

    def __init__(self, graph, **options):
        graph_def = graph.as_graph_def() if isinstance(graph, tf.Graph) else graph
        request("load", graph=graph_def.SerializeToString().hex())
        # Of the runs that succeeded, for `record_compared`.
        self.loaded, self.requests, self.ops_that_ran = graph_def, set(), set()
        self.reopen(**options)

    def reopen(self, **options):
        """Starts again on the same graph, with no state and no plans."""
        request("open", **options)
        self.steps = []

    def run(self, fetches=(), feeds=None, targets=()):
        """Returns a list of arrays. `steps` then has the op of each step that ran."""
        reply = request(
            "run",
            feeds={_name(key): _encode(value) for key, value in (feeds or {}).items()},
            fetches=[_name(fetch) for fetch in fetches],
            targets=[_name(target) for target in targets],
        )
        self.steps = [op for op, count in reply["steps"] if count]
        self.ops_that_ran.update(self.steps)
        roots = frozenset(map(_name, [*fetches, *targets]))
        self.requests.add((roots, frozenset(map(_name, feeds or {}))))
        return [_decode(tensor) for tensor in reply["tensors"]]

    def infer(self, fetches, shapes):
        """Shapes as lists with -1 for an unknown size, or None for an unknown rank."""
        feeds = {_name(key): shape for key, shape in shapes.items()}
        return request("infer", feeds=feeds, fetches=[_name(fetch) for fetch in fetches])

    def graph_def(self):
        """The graph as Tenon writes it, with all that was added."""
        return tf.compat.v1.GraphDef.FromString(bytes.fromhex(request("encode")))

    def differentiate(self, mode, ys, xs, seeds):
        """Adds a "vjp" or a "jvp" to the graph, and returns the names of its results."""
        ys, xs, seeds = ([_name(item) for item in items] for items in (ys, xs, seeds))
        return request(mode, ys=ys, xs=xs, seeds=seeds)
