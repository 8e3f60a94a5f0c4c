"""Times a step of training in Tenon and in TensorFlow's tf.function.

Both take the same network, weights, batch and Adam's method, and their first losses must agree.
They take turns, and each is given its best round's median.
"""

import argparse
import functools
import json
import math
import statistics
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from peers import import_tensorflow, process_for, run_times
from preparation import write_missing_models
from report import Row, print_table, save
from workload import BUILD, THREAD_COUNTS, TOLERANCE, Array, Workload

# As in train_step.cc. A convolution is followed by pooling, and the first shape is the input's.
NETWORKS: dict[str, list[tuple[int, ...]]] = {
    "mlp": [(128, 784), (784, 256), (256, 128), (128, 10)],
    "convnet": [(50, 20, 20, 1), (3, 3, 1, 16), (3, 3, 16, 32), (800, 64), (64, 10)],
    "resnet50": [(4, 224, 224, 3)],
}
LOADED = "resnet50"  # It is fine-tuned from its SavedModel.
CHECKED_STEPS = 5
TIMED_SECONDS = 0.5


def pattern(shape: tuple[int, ...], scale: float) -> Array:
    prime = 65521
    i = np.arange(math.prod(shape), dtype=np.int64) + math.prod(shape)
    return np.asarray(scale * (2 * (i * i * 7919 % prime) / prime - 1), np.float32).reshape(shape)


def build_network(tf: Any, shapes: list[tuple[int, ...]]) -> tuple[Callable[[Any], Any], list[Any]]:
    """The function from inputs to logits, and its variables."""
    kernels = [
        tf.Variable(pattern(shape, math.sqrt(3 / math.prod(shape[:-1])))) for shape in shapes
    ]
    biases = [tf.Variable(tf.zeros(shape[-1])) for shape in shapes]

    def predict(x: Any) -> Any:
        for kernel, bias in zip(kernels, biases, strict=True):
            if kernel.shape.rank == 4:
                x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias))
                x = tf.nn.max_pool2d(x, 2, 2, "VALID")
            else:
                x = tf.nn.bias_add(tf.reshape(x, [-1, kernel.shape[0]]) @ kernel, bias)
                x = x if kernel is kernels[-1] else tf.nn.relu(x)
        return x

    return predict, kernels + biases


def load_network(tf: Any, name: str) -> tuple[Callable[[Any], Any], list[Any]]:
    model = tf.saved_model.load(Workload.named(name).saved_model)
    return lambda x: model.serve(x), list(model.trainable_variables)


@functools.lru_cache(maxsize=1)
def tensorflow_step(name: str, threads: int) -> tuple[Callable[[], Array], list[float]]:
    """The step and its first losses. It uses the fused Adam op, which is quicker than Keras's."""
    tf = import_tensorflow(threads)
    batch, *shapes = NETWORKS[name]
    predict, variables = load_network(tf, name) if name == LOADED else build_network(tf, shapes)
    optimizer = tf.compat.v1.train.AdamOptimizer(1e-8 if name == LOADED else 1e-3, epsilon=1e-7)

    def train(x: Any, labels: Any) -> Any:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, predict(x))
            loss = tf.reduce_mean(losses)
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    arguments = tf.constant(pattern(batch, 1)), tf.range(batch[0]) % 10
    function = tf.function(train, autograph=False).get_concrete_function(*arguments)

    def step() -> Array:
        return np.asarray(function(*arguments))

    return step, [float(step()) for _ in range(CHECKED_STEPS)]


def time_tensorflow(name: str, threads: int) -> tuple[float, list[float]]:
    step, losses = tensorflow_step(name, threads)
    return 1e3 * statistics.median(run_times(step, TIMED_SECONDS)[0]), losses


def time_round(name: str, threads: int) -> tuple[float, float]:
    network = Workload.named(name).saved_model if name == LOADED else name
    command = [BUILD / "bench/train_step", network, NETWORKS[name][0][0], threads]
    ours = json.loads(subprocess.check_output([str(word) for word in command]))
    theirs, losses = (
        process_for("training", threads).submit(time_tensorflow, name, threads).result()
    )
    if not np.allclose(ours["losses"], losses, rtol=TOLERANCE):
        raise SystemExit(f"the losses of {name} differ: {ours['losses']} and {losses}")
    return ours["milliseconds"], theirs


def compare(rounds: int) -> Iterator[Row]:
    for name, (batch, *_) in NETWORKS.items():
        for threads in THREAD_COUNTS:
            times = [time_round(name, threads) for _ in range(rounds)]
            ours, theirs = map(min, zip(*times, strict=True))
            setting = {"Network": name, "Batch": batch[0], "Threads": threads}
            yield setting | {"Tenon": ours, "TensorFlow": theirs, "Ratio": theirs / ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    write_missing_models([LOADED])
    save("training", print_table("Milliseconds per step of training", compare(rounds)))


if __name__ == "__main__":
    main()
