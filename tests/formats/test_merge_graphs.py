"""Graphs merged by the public API give, in Tenon and in TensorFlow, what they give apart."""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session
from oracle.cases import tensorflow_session
from oracle.driver import request
from oracle.graph_files import read_graph
from oracle.styles import in_style

v1 = tf.compat.v1
raw = tf.raw_ops
numbers = itertools.count()


def spec(build, inputs=1, init=True, edit=lambda graph_def: None):
    """`build` takes float placeholders. Its init op runs variables' and tables' initializers."""
    with tf.Graph().as_default() as graph:
        xs = [v1.placeholder(tf.float32, name="input") for _ in range(inputs)]
        ys = tf.nest.flatten(build(*xs))
        init_op = tf.group(v1.global_variables_initializer(), v1.tables_initializer())
    graph_def = graph.as_graph_def()
    edit(graph_def)
    path = Path(f"{next(numbers)}.pb").absolute()
    path.write_bytes(graph_def.SerializeToString())
    return {
        "path": str(path),
        "init_op": init_op.name if init else "",
        "inputs": [x.name for x in xs],
        "outputs": [y.name for y in ys],
    }


def merge(how, *specs):
    path = str(Path(f"{next(numbers)}.pb").absolute())
    return {"path": path, **request("merge", how=how, graphs=specs, path=path)}


def imported(merged):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(read_graph(merged["path"]), name="")
    return graph


def in_tensorflow(merged, *values, runs=1):
    feeds = dict(zip(merged["inputs"], map(np.float32, values), strict=True))
    with tensorflow_session(imported(merged)) as session:
        session.run(merged["init_op"])
        return [session.run(merged["outputs"], feeds) for _ in range(runs)]


def assert_gives(merged, values, *expected):
    """Each of `expected` is the outputs of one more run."""
    feeds = dict(zip(merged["inputs"], map(np.float32, values), strict=True))
    session = Session(read_graph(merged["path"]))
    session.run(targets=[merged["init_op"]])
    by_tenon = [session.run(merged["outputs"], feeds) for _ in expected]
    for results in (by_tenon, in_tensorflow(merged, *values, runs=len(expected))):
        np.testing.assert_allclose(results, expected, rtol=1e-5)


def function_names(merged):
    return sorted(f.signature.name for f in read_graph(merged["path"]).library.function)


@pytest.mark.parametrize("init", [True, False])
def test_two_add_one_graphs(init):
    one, two = (spec(lambda x: x + 1, init=init) for _ in range(2))
    merged = merge("concatenate", one, two)
    assert merged["input_names"] == [{"input:0": f"graph_{k}/input:0"} for k in range(2)]
    assert merged["output_names"] == [{"add:0": f"graph_{k}/add:0"} for k in range(2)]
    assert_gives(merged, [1, 2], [2, 3])


def test_graphs_with_no_inputs():
    one, two = spec(lambda: tf.constant(1.0), 0), spec(lambda: tf.constant(2.0), 0)
    assert_gives(merge("concatenate", one, two), [], [1, 2])


# Each of these makes a piece of graph whose names do not depend on `number`.


def accumulator(number, x, **options):
    total = v1.Variable(float(number), name="total", **options)
    with tf.control_dependencies([total.assign_add(x)]):
        return total.read_value() + 0


def ref_accumulator(number, x):
    return accumulator(number, x, use_resource=False)


def accumulator_in_container(number, x):
    with v1.container("shared"):
        return accumulator(number, x)


def unnamed_variable(number, x):
    written, read = (raw.VarHandleOp(dtype=tf.float32, shape=[]) for _ in range(2))
    assignment = raw.AssignVariableOp(resource=written, value=float(number))
    v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, assignment)
    return x + raw.ReadVariableOp(resource=read, dtype=tf.float32)


def table_shared_by_its_node_name(number, x):
    types = {"key_dtype": tf.int64, "value_dtype": tf.float32}
    table = raw.HashTableV2(use_node_name_sharing=True, name="table", **types)
    key = tf.constant([0], tf.int64)
    filling = raw.LookupTableImportV2(table_handle=table, keys=key, values=[float(number)])
    v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, filling)
    alias = raw.HashTableV2(shared_name=table.op.name, **types)
    return x + raw.LookupTableFindV2(table_handle=alias, keys=key, default_value=-1.0)[0]


def named_function(name, body):
    """Each TensorFlow function has a number in its name, which `without_numbers` takes off."""
    body.__name__ = name
    return tf.function(body, autograph=False)


def without_numbers(graph_def):
    names = {}
    for function in graph_def.library.function:
        name = function.signature.name.rsplit("_", 1)[0]
        while name in names.values():
            name += "_"
        names[function.signature.name] = name
        function.signature.name = names[function.signature.name]
    for node in itertools.chain(graph_def.node, *(f.node_def for f in graph_def.library.function)):
        for value in node.attr.values():
            for callee in [value.func, *value.list.func]:
                if callee.name:
                    callee.name = names[callee.name]


def nested_calls(number, x):
    inner = named_function("inner", lambda y: y * number)
    return named_function("outer", lambda y: inner(y) + 1)(x)


def variable_named_in_a_function(number, x):
    name = v1.Variable(float(number), name="hidden").op.name

    def read(y):
        handle = raw.VarHandleOp(dtype=tf.float32, shape=[], shared_name=name)
        return y + raw.ReadVariableOp(resource=handle, dtype=tf.float32)

    return named_function("read", read)(x)


def seeded_draw(_, x):
    def draw(y):
        return y + raw.RandomUniform(shape=[1], dtype=tf.float32, seed=1, seed2=2)[0]

    return named_function("draw", draw)(x)


def loop(number, x):
    return tf.while_loop(lambda i, _: i < number, lambda i, y: (i + 1, y * 2), (0, x))[1]


def branches(number, x):
    return tf.switch_case(tf.cast(x > 2, tf.int32), [lambda: x + number, lambda: x - number / 8])


def waits_for_its_input(number, x):
    with v1.colocate_with(x), tf.control_dependencies([x]):
        return tf.constant(float(number))


PIECES = [
    accumulator,
    ref_accumulator,
    accumulator_in_container,
    unnamed_variable,
    table_shared_by_its_node_name,
    nested_calls,
    variable_named_in_a_function,
    seeded_draw,
    waits_for_its_input,
    *(in_style(style, piece) for style in ("v1", "v2", "function") for piece in (loop, branches)),
]


def piece_spec(piece, number):
    return spec(lambda x: piece(number, x), edit=without_numbers)


def apart(graph, values):
    """What one session of the graph gives for each of the values in turn."""
    with tensorflow_session(imported(graph)) as session:
        session.run(graph["init_op"])
        return [session.run(graph["outputs"][0], {graph["inputs"][0]: x}) for x in values]


@pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.__name__)
def test_graphs_with_the_same_names_stay_apart(piece):
    two, three = piece_spec(piece, 2), piece_spec(piece, 3)
    expected = zip(apart(two, [1, 1]), apart(three, [5, 5]), apart(two, [4, 4]), strict=True)
    assert_gives(merge("concatenate", two, three, two), [1, 5, 4], *expected)


def random_merge(generator, leaves, depth):
    """A graph of one input, and a function from the inputs of several runs to their outputs."""
    if depth == 0:
        leaf = generator.choice(leaves)
        return leaf, lambda values: apart(leaf, values)
    parts = [random_merge(generator, leaves, generator.randrange(depth)) for _ in range(3)]

    def in_turn(values):
        for _, run in parts:
            values = run(values)
        return values

    return merge("chain", *(graph for graph, _ in parts)), in_turn


@pytest.mark.parametrize("seed", range(6))
def test_merged_equals_separate(seed):
    generator = random.Random(seed)
    # A graph that ignores its input does not run those before it, so their state would lag.
    pieces = generator.sample([piece for piece in PIECES if piece is not waits_for_its_input], 3)
    leaves = [piece_spec(piece, number) for piece in pieces for number in (2, 3)]
    parts = [random_merge(generator, leaves, depth) for depth in (0, 2, 3)]
    values = [generator.uniform(1, 4) for _ in parts]
    expected = zip(*(run([x, x]) for (_, run), x in zip(parts, values, strict=True)), strict=True)
    assert_gives(merge("concatenate", *(graph for graph, _ in parts)), values, *expected)


def test_running_the_init_op_again_resets_the_state():
    merged = merge("chain", piece_spec(accumulator, 1), piece_spec(accumulator, 10))
    session = Session(read_graph(merged["path"]))
    for _ in range(2):
        session.run(targets=[merged["init_op"]])
        runs = [session.run(merged["outputs"], {merged["inputs"][0]: np.float32(1)}) for _ in "ab"]
        assert runs == [[12], [15]]


def test_functions_are_shared_only_if_their_callees_are_equal_and_they_have_no_state():
    calls = [piece_spec(nested_calls, number) for number in (2, 3, 3, 2)]
    names = ["__inference_inner", "__inference_outer"]
    assert function_names(merge("concatenate", calls[0], calls[3])) == names
    assert function_names(merge("concatenate", *calls)) == sorted(
        names + [f"{name}_graph_1" for name in names]
    )
    for piece in (variable_named_in_a_function, seeded_draw):
        assert len(function_names(merge("concatenate", *[piece_spec(piece, 2)] * 2))) == 2


def test_functions_that_recurse_or_are_used_as_ops():
    def power(base):
        @tf.function(input_signature=[tf.TensorSpec([])], autograph=False)
        def stand_in(n):
            return n + 0

        def step(n):
            return tf.cond(n > 0, lambda: base * stand_in(n - 1), lambda: 1.0)

        def recurse(graph_def):
            without_numbers(graph_def)
            for node in itertools.chain(*(f.node_def for f in graph_def.library.function)):
                if node.op == "PartitionedCall":
                    node.attr["f"].func.name = "__inference_step"
            (call,) = (node for node in graph_def.node if node.op == "PartitionedCall")
            call.op = "__inference_step"
            call.ClearField("attr")

        return spec(named_function("step", step), edit=recurse)

    # TensorFlow would inline such a function without end, so it only imports this graph.
    merged = merge("concatenate", power(2.0), power(3.0))
    assert imported(merged).get_operations()[-1].name == "merged_init"
    feeds = dict(zip(merged["inputs"], np.float32([3, 2]), strict=True))
    assert Session(read_graph(merged["path"])).run(merged["outputs"], feeds) == [8, 9]


def test_hints_follow_their_nodes():
    graph = piece_spec(waits_for_its_input, 2)
    nodes = {node.name: node for node in read_graph(merge("chain", graph, graph)["path"]).node}
    assert nodes["graph_1/Const"].attr["_class"].list.s == [b"loc:@graph_1/input"]


def test_any_tensor_may_be_an_input_or_pass_straight_through():
    halves = spec(lambda x: sum(tf.unstack(tf.stack([x, x]), 2, name="split")), 1)
    second = {**halves, "inputs": ["split:1", "input"], "outputs": [*halves["outputs"], "split:1"]}
    assert_gives(merge("chain", spec(lambda x: [x * 10, x]), second), [2], [22, 20])


def test_graphs_of_different_versions_keep_their_meaning():
    def as_old(graph_def):
        """An empty shape stood for any, and BatchMatrixInverse was not yet retired."""
        graph_def.versions.producer = 12
        nodes = {node.name: node for node in graph_def.node}
        nodes["input"].attr["shape"].shape.Clear()
        nodes["MatrixInverse"].op = "BatchMatrixInverse"

    def as_scalar(graph_def):
        graph_def.node[0].attr["shape"].shape.Clear()

    old = spec(lambda x: tf.reduce_sum(tf.linalg.inv(x)), edit=as_old)
    merged = merge("concatenate", old, merge("concatenate", spec(lambda x: x + 1, edit=as_scalar)))
    graph = imported(merged)
    assert [graph.get_tensor_by_name(name).shape.rank for name in merged["inputs"]] == [None, 0]
    assert in_tensorflow(merged, [[0.25]], 1) == [[4, 2]]
