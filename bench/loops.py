"""Times a scalar loop in both styles of control flow, beside TensorFlow."""

import argparse

import numpy as np
import tensorflow as tf
from peers import time_peer
from workload import INPUT_NODE, OUTPUT_NODE, Workload, print_row, time_tenon

v1 = tf.compat.v1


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="is run, and ten times as much")
    size = parser.parse_args().size
    show_loops([size, 10 * size])


if __name__ == "__main__":
    main()
