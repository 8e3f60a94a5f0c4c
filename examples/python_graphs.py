"""A tour of building in Python. It writes the model `line` into the current folder."""

import numpy as np

import tenon


def compute_at_once() -> None:
    x = tenon.array([[1.0, 2.0], [3.0, 4.0]])
    y = tenon.nn.softmax(np.eye(2, dtype="float32") @ x[:, ::-1] + 1)
    assert np.allclose(y.sum(axis=1), 1)


def evaluate_incrementally() -> None:
    graph = tenon.Graph()
    x = graph.input("x", "float32", (None, 3))
    offset = graph.input("offset", "float32", ())
    product = x @ np.ones((3, 3), "float32")
    z = 2 * (product + offset) + 1

    evaluator = tenon.Evaluator(z)
    evaluator[x], evaluator[offset] = np.ones((3, 3)), 3
    assert (evaluator[z] == 13).all()
    evaluator[offset] = 1
    assert (evaluator[z] == 9).all()
    assert evaluator.status(product).runs == 1


def trace_and_differentiate() -> None:
    @tenon.function
    def final_state(weights: dict[str, tenon.Value], rows: tenon.Value) -> tenon.Value:
        def cell(state: tenon.Value, row: tenon.Value) -> tenon.Value:
            return tenon.tanh(state @ weights["w"] + row)

        last: tenon.Value = tenon.fold(cell, tenon.zeros(2), rows)
        return last

    weights = {"w": np.eye(2, dtype="float32")}
    slopes = tenon.grad(final_state)(weights, np.ones((5, 2), "float32"))
    assert slopes["w"].shape == (2, 2)
    assert len(final_state.traces) == 1


def transform() -> None:
    def loss(weights: tenon.Value, x: tenon.Value, label: tenon.Value) -> tenon.Value:
        return tenon.nn.cross_entropy(x @ weights, label)

    per_example = tenon.function(tenon.vmap(tenon.grad(loss), in_axes=(None, 0, 0)))
    slopes = per_example(tenon.zeros((4, 3)), tenon.ones((2, 4)), tenon.array([0, 2]))
    assert slopes.shape == (2, 4, 3)

    @tenon.custom_vjp
    def rounded(x: tenon.Value) -> tenon.Value:
        return tenon.round(x)

    rounded.defvjp(lambda x: (rounded(x), x), lambda x, dy: (tenon.where(abs(x) < 1, dy, 0),))
    assert tenon.grad(rounded)(tenon.array([0.25, 2.75])).tolist() == [1, 0]


def train_and_save() -> None:
    graph = tenon.Graph()
    x, y = graph.input("x", "float32", (None,)), graph.input("y", "float32", (None,))
    guess = graph.variable("slope", 0.0) * x + graph.variable("intercept", 0.0)
    step = tenon.optimizers.Adam(0.1).minimize(tenon.square(guess - y).mean())

    session = tenon.Session(graph)
    for _ in range(300):
        session.run([], {x: [0, 1, 2], y: [1, 3, 5]}, targets=[step])
    tenon.save_model(session, "line", inputs={"x": x}, outputs={"y": guess})
    assert np.allclose(tenon.load("line")(x=[10])["y"], 21, atol=0.01)


compute_at_once()
evaluate_incrementally()
trace_and_differentiate()
transform()
train_and_save()
