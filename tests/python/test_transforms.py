"""Functions, control flow, derivatives, optimisers, callbacks and the evaluator."""

import gc
import weakref
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenon

ROWS = np.arange(1, 7, dtype=np.float32).reshape(3, 2)


class MineError(Exception):
    pass


def refuse(*_):
    raise MineError("mine")


@pytest.fixture(params=["eager", "graph", "function"])
def run(request):
    """Calls code on arrays in one of three ways, and gives its tuple of results as arrays."""

    def in_graph(code, *arrays):
        graph = tenon.Graph()
        inputs = [graph.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(arrays)]
        evaluator = tenon.Evaluator(code(*inputs))
        for value, x in zip(inputs, arrays, strict=True):
            evaluator[value] = x
        return evaluator.evaluate()

    return {
        "eager": lambda code, *arrays: code(*map(tenon.array, arrays)),
        "graph": in_graph,
        "function": lambda code, *arrays: tenon.function(code)(*arrays),
    }[request.param]


def test_a_function_is_traced_once_for_each_signature():
    @tenon.function
    def scale(x, factor=2):
        return x * factor

    graph = tenon.Graph()
    assert_allclose(scale(ROWS), ROWS * 2)
    assert_allclose(scale(factor=2, x=tenon.array(ROWS + 1)), ROWS * 2 + 2)
    assert scale(graph.input("x", "float32", (3, 2))).graph == graph
    assert len(scale.traces) == 1
    scale(ROWS[0]), scale(ROWS.astype(np.float64)), scale(ROWS, 3), scale(ROWS, 3.0)
    assert len(scale.traces) == 5
    assert list(graph.functions()) == [scale.traces[0].name]


def test_arguments_and_results_may_be_nested():
    Pair = namedtuple("Pair", "low high")

    @tenon.function
    def shuffle(given, *rest, **named):
        return {"pair": Pair(given["a"] - given["b"][0], None), "list": [rest[0], named["z"], 1.5]}

    for given in {"a": ROWS, "b": [ROWS * 3]}, {"b": [ROWS * 3], "a": ROWS}:
        result = shuffle(given, ROWS[0], z=ROWS[1])
        assert_allclose(result["pair"].low, ROWS * -2)
        assert result["pair"].high is None
        assert [item.tolist() for item in result["list"]] == [[1, 2], [3, 4], 1.5]
    assert len(shuffle.traces) == 1


def test_a_method_sees_and_changes_its_own_variables():
    class Counter:
        def __init__(self):
            self.count = tenon.variable(0)

        @tenon.function
        def add(self, step):
            self.count.assign(self.count + step)

    first, second = Counter(), Counter()
    assert first.add(np.int32(2)) is None
    first.add(np.int32(3)), second.add(np.int32(7))
    assert (first.count.item(), second.count.item()) == (5, 7)
    assert len(first.add.traces) == 1

    double = tenon.function(lambda variable: variable.assign(variable * 2))
    double(first.count), double(second.count), double(first.count)
    assert (first.count.item(), second.count.item(), len(double.traces)) == (20, 14, 2)
    watcher = weakref.ref(first)
    del first
    gc.collect()
    assert watcher() is None


def test_captures_of_a_graph_take_the_call_there():
    graph = tenon.Graph()
    total = graph.variable("total", 1.0)
    effect = tenon.function(lambda x: total.assign(total + x.sum()))(ROWS)
    evaluator = tenon.Evaluator(effect)
    assert evaluator.evaluate() is None
    assert evaluator[total] == 22


def test_a_trace_survives_as_a_function_def():
    concrete = tenon.function(lambda x: x + 1).trace(tenon.Spec("float32", (None, 2)))
    parsed = tenon.ConcreteFunction.parse(concrete.serialize())
    assert parsed.arguments == parsed.results == [tenon.Spec(np.dtype("float32"), (None, 2))]
    assert_allclose(parsed(ROWS), ROWS + 1)


def test_cond(run):
    def code(x):
        return tenon.cond(x.sum() > 0, lambda y: {"a": y * 2}, lambda y: {"a": -x}, x)["a"]

    assert_allclose(run(code, ROWS), ROWS * 2)
    assert_allclose(run(code, -ROWS), ROWS)


def test_while_loop(run):
    def code(x, limit=None):
        return tenon.while_loop(
            lambda state: state[1].max() < 40,
            lambda state: (state[0] + 1, state[1] * 2),
            (0, x),
            max_iterations=limit,
        )

    steps, last = run(code, ROWS)
    assert (steps, last.tolist()) == (3, (ROWS * 8).tolist())
    assert run(lambda x: code(x, 2), ROWS)[0] == 2


def test_map_and_fold(run):
    assert_allclose(run(lambda x: tenon.map(lambda p: p[0] @ p[1], (x, x)), ROWS), [5, 25, 61])
    assert_allclose(run(lambda x: tenon.map(tenon.sum, x, axis=-1), ROWS), [9, 12])
    assert run(lambda x: tenon.fold(lambda s, row: s + row.sum(), 0, x), ROWS) == 21
    assert_allclose(run(lambda x: tenon.fold(tenon.subtract, None, x, reverse=True), ROWS), [1, 0])


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_and_its_gradient(run, reverse):
    def scan(x):
        return tenon.scan(lambda s, row: (s + row.sum(), row * s), 1.0, x, reverse=reverse)

    last, rows = run(scan, ROWS)
    before = np.array([[19], [12], [1]] if reverse else [[1], [4], [11]])
    assert last == 22
    assert_allclose(rows, ROWS * before)
    later = np.array([[0], [3], [10]] if reverse else [[18], [11], [0]])
    assert_allclose(run(tenon.grad(lambda x: scan(x)[1]), ROWS), np.tile(before + later, 2))


def test_scan_goes_along_any_axis_of_unknown_length():
    x = tenon.Graph().input("x", "float32", (3, None))
    _, sums = tenon.scan(lambda s, column: (s + column,) * 2, tenon.zeros(3), x, axis=-1)
    evaluator = tenon.Evaluator(sums)
    for given in ROWS, ROWS[:, :0]:
        evaluator[x] = given
        assert_allclose(evaluator[sums], given.cumsum(1), strict=True)


def test_a_loop_over_arrays_joins_the_graph_that_its_step_uses():
    w = tenon.Graph().input("w", "float32", ())
    mapped = tenon.map(lambda row: row * w, ROWS)
    folded = tenon.fold(lambda s, row: s + row * w, None, ROWS)
    last, nothing = tenon.scan(lambda s, row: (s + row.sum() * w, None), 0, ROWS)
    assert nothing is None
    results = tenon.Session(w.graph).run([mapped, folded, last], {w: 2})
    assert [x.tolist() for x in results] == [(ROWS * 2).tolist(), [17, 22], 42]


def test_a_loop_may_run_for_its_effects_alone():
    total = tenon.variable(0.0)
    assert tenon.map(lambda row: total.assign(total + row.sum()), ROWS).dtype is None
    steps, _ = tenon.scan(lambda i, row: (i + 1, total.assign(total + i)), 0, ROWS)
    assert (steps, total) == (3, 24)


def test_derivatives(run):
    assert_allclose(run(tenon.grad(lambda x: x**3), ROWS), 3 * ROWS**2, 1e-6)
    assert_allclose(run(tenon.grad(tenon.grad(lambda x: x**3)), ROWS), 6 * ROWS, 1e-6)
    assert_allclose(run(lambda y: tenon.grad(lambda x: x * y)(y), ROWS), ROWS)
    assert_allclose(run(tenon.grad(tenon.function(tenon.square)), ROWS), 2 * ROWS)
    assert_allclose(run(lambda x: tenon.vjp(tenon.square, [x], x)[1][0], ROWS), 2 * ROWS**2)
    assert_allclose(
        run(lambda x: tenon.jvp(lambda y: y[0] * y, [x], [x])[1], ROWS), 2 * ROWS[0] * ROWS
    )


def test_grad_of_nested_arguments_with_more_results():
    def loss(weights, x):
        return (weights["w"] * x + weights["b"]).sum(), "more"

    both = tenon.value_and_grad(loss, (0, 1), has_aux=True)
    (value, more), (weights, x) = both({"w": 2.0, "b": 1.0}, ROWS)
    assert (value, more, weights["w"], weights["b"]) == (48, "more", 21, 6)
    assert_allclose(x, np.full((3, 2), 2))


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (tenon.optimizers.SGD(0.1), 0.81),
        (tenon.optimizers.SGD(0.1, momentum=0.5), 0.76),
        (tenon.optimizers.SGD(0.1, momentum=0.5, nesterov=True), 0.6975),
        (tenon.optimizers.Adagrad(0.1, initial_accumulator=3), 0.95 - 0.095 / 4.9025**0.5),
        (tenon.optimizers.RMSprop(0.1, decay=0.75, momentum=0.5), 0.7 - 0.08 / 0.3475**0.5),
        (
            tenon.optimizers.Adam(0.1, beta1=0.5, beta2=0.75),
            0.9 - 0.28 / 3 / (0.39 / 0.4375) ** 0.5,
        ),
    ],
)
def test_two_steps_of_an_optimizer(optimizer, expected):
    built = tenon.Graph().variable("w", 1.0)
    evaluator = tenon.Evaluator(optimizer.minimize(built**2 / 2))
    taped, traced, direct = (tenon.variable(1.0) for _ in range(3))
    step = tenon.function(lambda: optimizer.minimize(traced**2 / 2))
    for _ in range(2):
        evaluator.evaluate()
        step()
        with tenon.Tape():
            optimizer.minimize(taped**2 / 2, taped)
        optimizer.apply_gradients({"w": direct.numpy()}, {"w": direct})
    assert_allclose([evaluator[built], taped.item(), traced.item(), direct.item()], expected, 1e-5)


def test_host_callbacks_get_arrays_on_any_thread(run):
    def code(x):
        return tenon.host_callback(np.median, tenon.host_callback(np.flip, x)[0], shape=())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda i: run(code, ROWS + i).item(), range(8))) == [
            *np.arange(8) + 5.5
        ]


def test_a_host_callback_keeps_denormal_floats():
    assert tenon.host_callback(lambda x: np.float32(1e-30) * x > 0, 1e-10, dtype=bool, shape=())


@pytest.mark.parametrize(
    "code",
    [
        lambda x: tenon.host_callback(refuse, x),
        lambda x: tenon.map(lambda row: tenon.host_callback(refuse, row), x),
        lambda x: tenon.function(refuse)(x),
        lambda x: tenon.cond(x.sum() > 0, refuse, refuse),
        lambda x: tenon.while_loop(lambda _: True, refuse, x),
        lambda x: tenon.scan(refuse, 0, x),
    ],
)
def test_an_exception_comes_back_as_itself(run, code):
    with pytest.raises(MineError, match=r"^mine$") as caught:
        run(code, ROWS)
    assert caught.traceback[-1].name == "refuse"
    assert tenon.sin(0.0).is_eager


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (lambda x: tenon.cond(x > 0, lambda: (x, x), lambda: x), "nested alike"),
        (lambda x: tenon.while_loop(lambda i: i < x, lambda i: i + 1, 0.0), "first state needs"),
        (lambda x: tenon.scan(lambda s, row: s, 0, x[None]), "must return a pair"),
        (lambda x: tenon.function(lambda names: x)({"a"}), "hashable"),
        (lambda x: tenon.grad(tenon.sin, 1)(x), "argnums"),
    ],
)
def test_a_mistake_is_explained(code, message):
    with pytest.raises(TypeError, match=message):
        code(tenon.Graph().input("x", "float32", ()))


def test_the_evaluator_freezes_and_feeds_back():
    x = tenon.Graph().input("x", "int64", ())
    doubled = x * 2
    evaluator = tenon.Evaluator([doubled + 1])
    evaluator.feed_back(doubled, x)
    evaluator[x] = 1
    assert [evaluator.step() for _ in range(3)] == [[3], [5], [9]]
    evaluator.freeze(doubled)
    evaluator[x] = 0
    assert evaluator.evaluate() == [17]
    assert evaluator.status(doubled).is_frozen
    evaluator.unfreeze(doubled)
    assert evaluator.evaluate() == [1]
    with pytest.raises(ValueError, match="cannot hold"):
        evaluator[x] = 0.5
