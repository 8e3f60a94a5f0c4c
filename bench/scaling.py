"""Shows how Tenon's cost grows: with a loop's iterations, a graph's nodes and a merge's graphs."""

import argparse
import functools
import subprocess
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from peers import time_peer
from workload import INPUT_NODE, OUTPUT_NODE, TENON, Workload, print_row, time_tenon

v1 = tf.compat.v1
FLOAT = v1.AttrValue(type=tf.float32.as_datatype_enum)


def scalar_loop(version: int, iterations: int) -> Workload:
    """Counts in floating point: with Switch and Merge in version 1, with While in version 2."""
    (v1.disable_control_flow_v2 if version == 1 else v1.enable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        limit = v1.placeholder(tf.int32, [], INPUT_NODE)
        _, total = tf.while_loop(lambda i, _: i < limit, lambda i, x: (i + 1, x + 1), (0, 0.0))
        tf.identity(total, OUTPUT_NODE)
    workload = Workload.named(f"loop_v{version}_{iterations}")
    frozen = graph.as_graph_def().SerializeToString()
    workload.write(frozen, np.array(iterations, np.int32), np.array(iterations, np.float32))
    return workload


def additions(length: int) -> Any:
    """Each node adds the input to the sum so far."""
    graph = v1.GraphDef()
    last = graph.node.add(name=INPUT_NODE, op="Placeholder", attr={"dtype": FLOAT})
    for index in range(1, length):
        inputs = [last.name, INPUT_NODE]
        last = graph.node.add(name=f"sum_{index}", op="AddV2", input=inputs, attr={"T": FLOAT})
    last.name = OUTPUT_NODE
    return graph


def chain(length: int) -> Workload:
    workload = Workload.named(f"chain_{length}")
    frozen = additions(length).SerializeToString()
    workload.write(frozen, np.array(1, np.float32), np.array(length, np.float32))
    return workload


def show_loops(sizes: list[int]) -> None:
    print("A scalar loop on one thread, in milliseconds per run.\n")
    print_row("loop", "iterations", "Tenon", "peak MB", "TensorFlow", "speed-up")
    for version in (1, 2):
        for size in sizes:
            workload = scalar_loop(version, size)
            tenon = time_tenon(workload, workload.frozen, threads=1)
            memory = tenon.peak_memory_bytes / 1e6 if tenon.peak_memory_bytes else "?"
            cells: list[object] = [size, tenon.milliseconds, memory]
            if size == sizes[0]:
                peer = time_peer("TensorFlow", workload, threads=1)
                cells += [peer, f"{peer / tenon.milliseconds:.1f}x"]
            print_row(f"v{version}", *cells)


def show_chains(sizes: list[int]) -> None:
    print("\nA chain of nodes, loaded, run and freed by `tenon run`.\n")
    print_row("graph", "nodes", "ms", "us per node")
    for size in sizes:
        workload = chain(size)
        result = workload.folder / "result.npy"
        start = time.perf_counter()
        subprocess.check_output([TENON, "run", workload.frozen, "-i", "1", "--save", result])
        seconds = time.perf_counter() - start
        workload.check(np.load(result), "Tenon")
        print_row("chain", size, 1e3 * seconds, 1e6 * seconds / size)


def member(number: int) -> bytes:
    """Additions, and then a function that has the same name in each graph but another body."""
    graph = additions(50)
    last = graph.node[-1]
    last.op = "scale"
    del last.input[1:]
    last.ClearField("attr")
    function = graph.library.function.add(ret={"y": "scaled:activations:0"})
    function.signature.name = last.op
    function.signature.input_arg.add(name="x", type=FLOAT.type)
    function.signature.output_arg.add(name="y", type=FLOAT.type)
    attributes = {"T": FLOAT, "alpha": v1.AttrValue(f=number)}
    function.node_def.add(name="scaled", op="LeakyRelu", input=["x"], attr=attributes)
    return bytes(graph.SerializeToString())


def show_merges(sizes: list[int]) -> None:
    print("\nGraphs of 50 nodes and a function, read, merged and written by `tenon merge`.\n")
    print_row("merge", "graphs", "ms", "growth")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.pb") for number in range(max(sizes))]
        for number, path in enumerate(paths):
            path.write_bytes(member(number))
        for how in ("concat", "compose"):
            times = []
            for size in sizes:
                words = [TENON, "merge", how, *paths[:size], "--to", Path(folder, "merged.pb")]
                merge = functools.partial(subprocess.check_output, list(map(str, words)))
                times.append(min(timeit.repeat(merge, number=1)))
                print_row(how, size, 1e3 * times[-1], times[-1] / times[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="is run, and ten times as much")
    size = parser.parse_args().size
    show_loops([size, 10 * size])
    show_chains([size, 10 * size])
    show_merges([100, 1000])


if __name__ == "__main__":
    main()
