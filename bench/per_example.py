"""Times the gradient of each of 128 examples: through vmap, in a loop, and in JAX.

The loop calls a traced function once for each example. The results of all three must agree.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from peers import run_times
from report import Row, print_table, save
from workload import BUILD

EXAMPLES, CLASSES = 128, 10
TURNS, SECONDS = 4, 0.3


def perceptron(m: Any, weights: list[Any], x: Any) -> Any:
    for matrix in weights[:-1]:
        x = m.maximum(x @ matrix, 0)
    return x @ weights[-1]


def convnet(m: Any, weights: list[Any], x: Any) -> Any:
    for kernel in weights[:-1]:
        if m.__name__ == "tenon":
            x = m.nn.conv(x[None], kernel, strides=2, padding="same")[0]
        else:
            layouts = "NHWC", "HWIO", "NHWC"
            convolve = sys.modules["jax"].lax.conv_general_dilated
            x = convolve(x[None], kernel, (2, 2), "SAME", dimension_numbers=layouts)[0]
        x = m.maximum(x, 0)
    return x.reshape(-1) @ weights[-1]


def attention(m: Any, weights: list[Any], x: Any) -> Any:
    queries, keys, values = (x @ matrix for matrix in weights[:-1])
    scores = m.exp(queries @ keys.T / 8)
    return (scores / scores.sum(1, keepdims=True) @ values).mean(0) @ weights[-1]


# Each with the shape of an example, and then those of its weights.
MODELS: dict[str, tuple[Callable[..., Any], list[tuple[int, ...]]]] = {
    "small mlp": (perceptron, [(32,), (32, 64), (64, CLASSES)]),
    "mlp": (perceptron, [(784,), (784, 128), (128, CLASSES)]),
    "convnet": (convnet, [(16, 16, 1), (3, 3, 1, 8), (3, 3, 8, 16), (256, CLASSES)]),
    "attention": (attention, [(16, 32), (32, 32), (32, 32), (32, 32), (32, CLASSES)]),
}


def milliseconds(run: Callable[[], Any]) -> tuple[float, Any]:
    run()
    times, result = run_times(run, SECONDS)
    return float(np.median(times)) * 1e3, result


def measure(name: str) -> Row:
    import jax

    import tenon

    model, (example, *shapes) = MODELS[name]
    random = np.random.default_rng(0)
    weights = [random.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]
    xs = random.normal(size=(EXAMPLES, *example)).astype(np.float32)
    ys = np.eye(CLASSES, dtype=np.float32)[random.integers(0, CLASSES, EXAMPLES)]

    def loss(m: Any) -> Callable[..., Any]:
        return lambda weights, x, y: m.square(model(m, weights, x) - y).sum()

    ours = jax.tree.map(tenon.array, (weights, xs, ys))
    batched = tenon.function(tenon.vmap(tenon.grad(loss(tenon)), (None, 0, 0)))
    single = tenon.function(tenon.grad(loss(tenon)))
    examples = list(zip(ours[1], ours[2], strict=True))
    # They take turns, and each is given its best, since the machine's speed varies.
    vmap_time = loop_time = float("inf")
    for _ in range(TURNS):
        first, stacked = milliseconds(lambda: batched(*ours))
        second, each = milliseconds(lambda: [single(ours[0], x, y) for x, y in examples])
        vmap_time, loop_time = min(vmap_time, first), min(loop_time, second)

    theirs = jax.device_put((weights, xs, ys))
    compiled = jax.jit(jax.vmap(jax.grad(loss(jax.numpy)), (None, 0, 0)))
    jax_time, expected = milliseconds(lambda: jax.block_until_ready(compiled(*theirs)))
    for i, slopes in enumerate(expected):
        np.testing.assert_allclose(stacked[i], slopes, rtol=1e-3, atol=1e-4)
        np.testing.assert_allclose(each[-1][i], slopes[-1], rtol=1e-3, atol=1e-4)
    return {
        "Model": name,
        "vmap": vmap_time,
        "Loop": loop_time,
        "Loop / vmap": loop_time / vmap_time,
        "JAX's vmap": jax_time,
    }


def main() -> None:
    sys.path.insert(0, str(BUILD / "python"))
    title = f"Milliseconds for the gradients of {EXAMPLES} examples"
    save("per_example", print_table(title, map(measure, MODELS)))


if __name__ == "__main__":
    main()
