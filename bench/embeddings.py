"""Times a step of SGD on a table of embeddings, in Tenon and in TensorFlow's tf.function.

A step reads 640 rows, at once or in the ten steps of a loop. Both run on one thread, and the rows
that they arrive at must agree.
"""

import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from peers import import_tensorflow, run_times
from report import Row, print_table, save
from workload import BUILD

WIDTH, STEPS, BATCH = 64, 10, 64
RATE = 0.5
SECONDS = 0.5

# Takes a step on some ids, and reads those rows.
Trainer = tuple[Callable[[Any], Any], Callable[[Any], Any]]


def in_tenon(rows: int, loops: bool) -> Trainer:
    import tenon

    graph = tenon.Graph()
    ids = graph.input("ids", "int32", (STEPS, BATCH))
    table = graph.variable("table", tenon.zeros((rows, WIDTH), graph=graph))

    def error(some: Any) -> Any:
        return tenon.square(table[some] - 1).mean()

    loss = tenon.map(error, ids).mean() if loops else error(ids)
    step, found = tenon.optimizers.SGD(RATE).minimize(loss), table[ids]
    session = tenon.Session(graph, threads=1)
    return lambda some: session.run(step, {ids: some}), lambda some: session.run(found, {ids: some})


def in_tensorflow(tf: Any, rows: int, loops: bool) -> Trainer:
    table = tf.Variable(tf.zeros((rows, WIDTH)))

    def error(some: Any) -> Any:
        return tf.reduce_mean(tf.square(tf.gather(table, some) - 1))

    def step(ids: Any) -> None:
        with tf.GradientTape() as tape:
            errors = tf.map_fn(error, ids, fn_output_signature=tf.float32) if loops else error(ids)
            loss = tf.reduce_mean(errors)
        slope = tape.gradient(loss, table)
        if isinstance(slope, tf.IndexedSlices):
            table.scatter_sub(tf.IndexedSlices(RATE * slope.values, slope.indices))
        else:
            table.assign_sub(RATE * slope)

    return tf.function(step, autograph=False), lambda some: tf.gather(table, some)


def measure(tf: Any) -> Iterator[Row]:
    for loops, rows in itertools.product([False, True], [1000, 1_000_000]):
        # Each step reads other rows, as in training, so those of a large table are not in cache.
        batches = np.random.default_rng(0).integers(0, rows, (1000, STEPS, BATCH), np.int32)
        row: Row = {"Lookups": "in a loop" if loops else "at once", "Rows": rows}
        results = []
        trainers = {"Tenon": in_tenon(rows, loops), "TensorFlow": in_tensorflow(tf, rows, loops)}
        for name, (step, read) in trainers.items():
            for _ in range(2):
                step(batches[0])
            results.append(read(batches[0]))
            row[name] = median_step(step, itertools.cycle(batches))
        np.testing.assert_allclose(results[0], results[1], rtol=1e-4)
        yield row


def median_step(step: Callable[[Any], Any], batches: Iterator[Any]) -> float:
    times, _ = run_times(lambda: step(next(batches)), SECONDS)
    return float(np.median(times)) * 1e3


def main() -> None:
    sys.path.insert(0, str(BUILD / "python"))
    save("embeddings", print_table("Milliseconds for a step", measure(import_tensorflow(1))))


if __name__ == "__main__":
    main()
