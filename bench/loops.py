"""Times a scalar loop in both styles of control flow, beside TensorFlow."""

import argparse
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from peers import time_peer
from report import Row, print_table, save
from tenon_timers import time_tenon
from workload import OUTPUT_NODE, Workload

v1 = tf.compat.v1


def scalar_loop(version: int, iterations: int) -> Workload:
    """Counts in floating point: with Switch and Merge in version 1, with While in version 2."""
    (v1.disable_control_flow_v2 if version == 1 else v1.enable_control_flow_v2)()
    with tf.Graph().as_default() as graph:
        limit = v1.placeholder(tf.int32, [], "x")
        _, total = tf.while_loop(lambda i, _: i < limit, lambda i, x: (i + 1, x + 1), (0, 0.0))
        tf.identity(total, OUTPUT_NODE)
    workload = Workload.named(f"loop_v{version}_{iterations}")
    frozen = graph.as_graph_def().SerializeToString()
    inputs, expected = {"x": np.array(iterations, np.int32)}, np.array(iterations, np.float32)
    workload.write(frozen, inputs, expected, weight_bytes=0)
    return workload


def compare(sizes: list[int]) -> Iterator[Row]:
    """TensorFlow runs only the first size, since it is slow."""
    for version, form in ((1, "Switch, Merge"), (2, "While")):
        for size in sizes:
            workload = scalar_loop(version, size)
            tenon = time_tenon(workload, workload.frozen, threads=1)
            peer = time_peer("TensorFlow", workload, threads=1) if size == sizes[0] else None
            yield {
                "Form": form,
                "Steps": size,
                "Tenon": tenon.milliseconds,
                "TensorFlow": peer,
                "Ratio": peer and peer / tenon.milliseconds,
                "Peak MB": tenon.peak_memory_bytes and tenon.peak_memory_bytes / 1e6,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000, help="is run, and ten times as much")
    size = parser.parse_args().size
    title = "Milliseconds per run of a scalar loop, on one thread"
    save("loops", print_table(title, compare([size, 10 * size])))


if __name__ == "__main__":
    main()
