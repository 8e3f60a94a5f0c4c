"""The gradients of lookups cost only their rows, and give what the dense ones do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tenon

ROWS, WIDTH = 4096, 8
TABLE = np.random.default_rng(4).normal(size=(ROWS, WIDTH)).astype(np.float32)
BATCHES = [
    np.int32([[3, 7, 3], [ROWS - 1, 0, 7]]),
    np.int32([[5, 3, 9]]),
    np.int32([[8, 8, 8]] * 4),
]


def error(rows):
    return tenon.square(rows - 1).sum()


def in_a_loop(table, ids):
    return error(tenon.fold(lambda h, i: tenon.tanh(h + table[i]), tenon.zeros((3, WIDTH)), ids))


def in_nested_loops(table, ids):
    return tenon.map(lambda row: tenon.map(lambda i: error(table[i]), row), ids).sum()


LOSSES = {
    "once": lambda table, ids: error(table[ids]),
    "twice": lambda table, ids: error(table[ids] * table[ids[0] // 2]),
    "in_a_function": lambda table, ids: tenon.function(lambda i: error(table[i]))(ids),
    "in_a_branch": lambda table, ids: tenon.cond(
        ids[0, 0] < 6, lambda: error(table[ids]), lambda: tenon.array(0.0)
    ),
    "in_a_loop": in_a_loop,
    "in_nested_loops": in_nested_loops,
    "in_vmap": lambda table, ids: tenon.vmap(lambda i: error(table[i]))(ids).sum(),
}


def clipped_step(loss, table):
    slope = tenon.gradients(loss, table)
    # A plan knows no shapes after a loop, so the reshape tells it that the factor is a scalar.
    clipped = slope * tenon.minimum(1, 2 / tenon.sqrt(tenon.square(slope).sum())).reshape(())
    return tenon.optimizers.SGD(0.1).apply_gradients(clipped, table)


def subtracting_step(loss, table):
    change = tenon.gradients(loss, table) / 10
    if table.is_eager:
        return table.assign(table - change)
    return tenon.raw_op("AssignSubVariableOp", table.graph["table"], change)


def minimizing(optimizer):
    return lambda loss, table: optimizer.minimize(loss, [table])


STEPS = {
    "sgd": lambda: minimizing(tenon.optimizers.SGD(0.1)),
    "adagrad": lambda: minimizing(tenon.optimizers.Adagrad(0.1)),
    "clipped": lambda: clipped_step,
    "subtracting": lambda: subtracting_step,
}
DENSE_STEPS = {
    "momentum": lambda: minimizing(tenon.optimizers.SGD(0.1, momentum=0.9)),
    "adam": lambda: minimizing(tenon.optimizers.Adam(0.1)),
}


def train_eagerly(loss, step):
    """A tape has no plan, so its gradients are dense."""
    table = tenon.variable(TABLE)
    for ids in BATCHES:
        with tenon.Tape():
            step(loss(table, tenon.array(ids)), table)
    return table.numpy()


def train_in_a_graph(loss, step, is_sparse):
    graph = tenon.Graph()
    table, ids = graph.variable("table", TABLE), graph.input("ids", "int32", (None, 3))
    update = step(loss(table, ids), table)
    session = tenon.Session(graph)
    session.run(update, {ids: BATCHES[0]})
    # From now on, a step cannot make any tensor that is as large as the table.
    before = tenon.limits()["tensor_bytes"]
    tenon.set_limits(tensor_bytes=TABLE.nbytes // 2 if is_sparse else before)
    try:
        # The shapes differ from batch to batch, so the plan's buffers are checked anew.
        for batch in BATCHES[1:]:
            session.run(update, {ids: batch})
    finally:
        tenon.set_limits(tensor_bytes=before)
    return session.run(table)


@pytest.mark.parametrize("step", STEPS | DENSE_STEPS)
@pytest.mark.parametrize("loss", LOSSES)
def test_training(loss, step):
    make_step = (STEPS | DENSE_STEPS)[step]
    trained = train_in_a_graph(LOSSES[loss], make_step(), step in STEPS)
    assert not np.array_equal(trained, TABLE)
    assert_allclose(trained, train_eagerly(LOSSES[loss], make_step()), rtol=1e-5, atol=1e-6)


def test_a_table_that_is_also_used_whole():
    def tied(table, ids):
        return error(table[ids] @ table.T) / ROWS

    trained = train_in_a_graph(tied, STEPS["sgd"](), is_sparse=False)
    assert_allclose(trained, train_eagerly(tied, STEPS["sgd"]()), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_gradient_that_is_fetched_is_dense(loss):
    slope = tenon.grad(LOSSES[loss])
    expected = slope(tenon.array(TABLE), tenon.array(BATCHES[0]))
    assert_allclose(tenon.function(slope)(TABLE, BATCHES[0]), expected, rtol=1e-5, atol=1e-6)


def lazy_momentum_graph():
    """A step on `table` by the segment sums of `rows`, marked as lazy optimisers mark it."""
    shape = f"shape {{ dim {{ size: {ROWS} }} dim {{ size: {WIDTH} }} }}"
    floats = 'attr { key: "dtype" value { type: DT_FLOAT } }'
    integers = floats.replace("FLOAT", "INT32")
    variables = "".join(
        f'node {{ name: "{name}" op: "VarHandleOp" {floats} '
        f'attr {{ key: "shape" value {{ {shape} }} }} '
        f'attr {{ key: "shared_name" value {{ s: "{name}" }} }} }}'
        for name in ["table", "velocity"]
    )
    text = f"""{variables}
        node {{ name: "rows" op: "Placeholder" {floats} }}
        node {{ name: "half" op: "Placeholder" {floats} }}
        node {{ name: "ids" op: "Placeholder" {integers} }}
        node {{ name: "count" op: "Placeholder" {integers} }}
        node {{ name: "slope" op: "UnsortedSegmentSum" input: ["rows", "ids", "count"] }}
        node {{ name: "step" op: "ResourceApplyMomentum"
                input: ["table", "velocity", "half", "slope", "half"]
                attr {{ key: "_lazy" value {{ b: true }} }} }}"""
    return tenon.Graph.parse(text.encode())


# Fetching the gradient keeps it dense.
@pytest.mark.parametrize("fetches", [[], ["slope"]])
def test_a_lazy_step_leaves_rows_without_a_gradient_alone(fetches):
    graph = lazy_momentum_graph()
    session = tenon.Session(graph)
    for name in "table", "velocity":
        session.run(tenon.raw_op("AssignVariableOp", graph[name], TABLE))
    rows = np.float32([1, 2, 4, -4])[:, None] * np.ones(WIDTH, np.float32)
    feeds = {"rows": rows, "ids": np.int32([3, 3, 7, 7]), "count": ROWS, "half": 0.5}
    session.run(fetches, feeds, targets=["step"])

    expected = TABLE.copy()
    expected[3] -= (TABLE[3] / 2 + 3) / 2
    trained = session.run(tenon.raw_op("ReadVariableOp", graph["table"], dtype="float32"))
    assert_allclose(trained, expected, rtol=1e-6)
