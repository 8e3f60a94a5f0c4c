"""Times a step of training of examples/char_transformer.py, beside tf.function and jax.jit.

All three get the same first weights and batch, and clip the gradients and take a step of AdamW.
Their first losses must agree. Each runs in a process that is held to as many cores as it has
threads. They take turns, and each is given its best turn's median.
"""

import functools
import math
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from peers import import_tensorflow, process_for, run_times
from report import Row, print_table, save
from workload import BUILD, THREAD_COUNTS, TOLERANCE, Array

sys.path[:0] = [str(BUILD / "python"), str(Path(__file__).parents[1] / "examples")]

RATE, WEIGHT_DECAY, EPSILON = 0.003, 0.1, 1e-7
CHECKED_STEPS, TURNS, SECONDS_PER_TURN = 5, 4, 0.7

Step = Callable[[], Any]


def example() -> tuple[Any, dict[str, Array], Array]:
    """The model, its weights by path, and a batch of windows."""
    import char_transformer as source

    import tenon

    with tenon.nn.parameters(seed=0):
        model = source.Transformer()
    text = np.fromfile(source.__file__, np.uint8).astype(np.int32)
    windows = text[: source.BATCH * (source.CONTEXT + 1)].reshape(source.BATCH, -1)
    return model, {path: weight.numpy() for path, weight in model.variables().items()}, windows


def logits_of(xp: Any, nn: Any, w: dict[str, Any], embedded: Any) -> Any:
    """The example's model after its lookup, for `jax.numpy` or TensorFlow's functions."""
    from char_transformer import CONTEXT, DEPTH, HEADS, WIDTH

    def dense(x: Any, name: str) -> Any:
        return xp.matmul(x, w[f"{name}/kernel"]) + w[f"{name}/bias"]

    def norm(x: Any, name: str) -> Any:
        centered = x - xp.mean(x, -1, keepdims=True)
        spread = xp.sqrt(xp.mean(centered * centered, -1, keepdims=True) + 1e-3)
        return centered * (1 / spread) * w[f"{name}/scale"] + w[f"{name}/offset"]

    hidden = np.triu(np.full((CONTEXT, CONTEXT), -1e30, np.float32), 1)
    x = xp.reshape(embedded + w["positions"], (-1, WIDTH))
    for block in (f"blocks/{number}" for number in range(DEPTH)):
        y = norm(x, f"{block}/norms/0")
        query, key, value = (
            xp.reshape(dense(y, f"{block}/attention/{name}"), (-1, CONTEXT, HEADS, WIDTH // HEADS))
            for name in ("query", "key", "value")
        )
        scores = xp.einsum("bqhd,bkhd->bhqk", query, key) / math.sqrt(WIDTH // HEADS) + hidden
        y = xp.reshape(xp.einsum("bhqk,bkhd->bqhd", nn.softmax(scores), value), (-1, WIDTH))
        x = x + dense(y, f"{block}/attention/output")
        y = nn.gelu(dense(norm(x, f"{block}/norms/1"), f"{block}/up"), approximate=False)
        x = x + dense(y, f"{block}/down")
    return dense(norm(x, "norm"), "head")


def tenon_step(threads: int) -> Step:
    import tenon

    model, _, windows = example()
    optimizer = tenon.optimizers.AdamW(
        RATE, weight_decay=WEIGHT_DECAY, decays=lambda w: w.ndim == 2, clip_norm=1
    )

    @tenon.function
    def step(batch: tenon.Value) -> tenon.Value:
        loss = tenon.nn.cross_entropy(model(batch[:, :-1])["logits"], batch[:, 1:]).mean()
        optimizer.minimize(loss, model)
        return loss

    return lambda: float(step(windows))


def tensorflow_step(threads: int) -> Step:
    """It uses the fused Adam op, which is quicker than Keras's."""
    from types import SimpleNamespace

    tf = import_tensorflow(threads)
    _, first, windows = example()
    w = {path: tf.Variable(weight) for path, weight in first.items()}
    xp = SimpleNamespace(**vars(tf), mean=tf.reduce_mean)
    optimizer = tf.compat.v1.train.AdamOptimizer(RATE, epsilon=EPSILON)

    def train(batch: Any) -> Any:
        with tf.GradientTape() as tape:
            logits = logits_of(xp, tf.nn, w, tf.gather(w["letters/table"], batch[:, :-1]))
            labels = tf.reshape(batch[:, 1:], [-1])
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        slopes = [tf.convert_to_tensor(slope) for slope in tape.gradient(loss, list(w.values()))]
        slopes, _ = tf.clip_by_global_norm(slopes, 1)
        for weight in w.values():
            if weight.shape.rank == 2:
                weight.assign_sub(RATE * WEIGHT_DECAY * weight)
        optimizer.apply_gradients(zip(slopes, w.values(), strict=True))
        return loss

    batch = tf.constant(windows)
    function = tf.function(train, autograph=False).get_concrete_function(batch)
    return lambda: float(function(batch))


def jax_step(threads: int) -> Step:
    import jax

    xp = jax.numpy
    _, first, windows = example()

    def loss_of(w: dict[str, Any], batch: Any) -> Any:
        logits = logits_of(xp, jax.nn, w, w["letters/table"][batch[:, :-1]])
        labels = batch[:, 1:].reshape(-1, 1)
        return -xp.take_along_axis(jax.nn.log_softmax(logits), labels, 1).mean()

    # Optax adds epsilon after it corrects the bias, which would give other losses.
    @functools.partial(jax.jit, donate_argnums=0)
    def train(state: Any, batch: Any) -> Any:
        w, means, squares, count = state
        loss, slopes = jax.value_and_grad(loss_of)(w, batch)
        factor = xp.minimum(1, jax.lax.rsqrt(sum(xp.sum(g * g) for g in slopes.values())))
        count += 1
        rate = RATE * xp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        for path, slope in slopes.items():
            means[path] += 0.1 * (factor * slope - means[path])
            squares[path] += 0.001 * (xp.square(factor * slope) - squares[path])
            kept = 1 - RATE * WEIGHT_DECAY * (slope.ndim == 2)
            w[path] = kept * w[path] - rate * means[path] / (xp.sqrt(squares[path]) + EPSILON)
        return (w, means, squares, count), loss

    makers = xp.array, xp.zeros_like, xp.zeros_like
    state = (*(jax.tree.map(make, first) for make in makers), xp.float32(0))
    batch = xp.array(windows)

    def step() -> float:
        nonlocal state
        state, loss = jax.block_until_ready(train(state, batch))
        return float(loss)

    return step


RUNNERS = {"Tenon": tenon_step, "tf.function": tensorflow_step, "jax.jit": jax_step}


@functools.cache
def prepared(runner: str, threads: int) -> tuple[Step, list[float]]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    step = RUNNERS[runner](threads)
    return step, [step() for _ in range(CHECKED_STEPS)]


def take_turn(runner: str, threads: int) -> tuple[float, list[float]]:
    step, losses = prepared(runner, threads)
    return 1e3 * statistics.median(run_times(step, SECONDS_PER_TURN)[0]), losses


def compare() -> Iterator[Row]:
    for threads in THREAD_COUNTS:
        best = dict.fromkeys(RUNNERS, math.inf)
        expected: list[float] = []
        for runner in [*RUNNERS] * TURNS:
            time, losses = process_for(runner, threads).submit(take_turn, runner, threads).result()
            expected = expected or losses
            if not np.allclose(losses, expected, rtol=TOLERANCE):
                raise SystemExit(f"{runner}'s losses are {losses}, but Tenon's are {expected}")
            best[runner] = min(best[runner], time)
        ratio = min(best["tf.function"], best["jax.jit"]) / best["Tenon"]
        yield {"Threads": threads} | best | {"Ratio": ratio}


if __name__ == "__main__":
    save("transformer_step", print_table("Milliseconds per step of the transformer", compare()))
