"""What a session runs, what it checks, and what it computes only once."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, TenonError, assert_same, sample

v1 = tf.compat.v1


@pytest.fixture
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def with_op_replaced(graph, **ops):
    graph_def = graph.as_graph_def()
    for node in graph_def.node:
        node.op = ops.get(node.name, node.op)
    return graph_def


def test_any_tensor_can_be_fed_or_fetched(graph):
    x = v1.placeholder(tf.float32, [2])
    hidden = tf.exp(x)
    y = -hidden
    session = Session(graph)
    assert_same(session.run([y], {hidden: [1.0, 2.0]})[0], [-1.0, -2.0])
    assert session.steps == ["Neg"]
    assert_same(session.run([hidden, x], {x: [0.0, 0.0]}), np.float32([[1, 1], [0, 0]]))


def test_one_output_of_a_node_can_be_fed(graph):
    first, second = tf.unstack(tf.constant([1.0, 2.0]))
    total = first + second
    assert Session(graph).run([total], {first: 10.0}) == [12]


def test_only_what_is_needed_is_checked(graph):
    x = v1.placeholder(tf.float32, name="x")
    tf.negative(x, name="custom")
    tf.add(x, v1.placeholder(tf.float32), name="needs_more")
    tf.square(x, name="y")
    session = Session(with_op_replaced(graph, custom="AcmeOp"))
    assert session.run(["y"], {"x": 3.0}) == [9]


def test_all_unsupported_ops_are_listed_at_once(graph):
    x = v1.placeholder(tf.float32, name="x")
    tf.add(tf.negative(x, name="a"), tf.square(x, name="b"), name="y")
    session = Session(with_op_replaced(graph, a="AcmeOne", b="AcmeTwo"))
    with pytest.raises(TenonError, match=r"AcmeOne \(node 'a'\), AcmeTwo \(node 'b'\)"):
        session.run(["y"], {"x": 1.0})
    assert session.run(["y"], {"a": 1.0, "b": 2.0}) == [3]


def test_an_unsupported_op_in_a_branch_that_is_never_taken_is_harmless(graph):
    x = v1.placeholder(tf.float32, name="x")
    training = v1.placeholder_with_default(False, [], name="training")
    sides = tf.raw_ops.Switch(data=x, pred=training)
    tf.raw_ops.Merge(inputs=[sides[0], tf.negative(sides[1], name="custom")], name="y")
    session = Session(with_op_replaced(graph, custom="AcmeOp"))
    assert session.run(["y"], {"x": 2.0}) == [2]
    with pytest.raises(TenonError, match="AcmeOp"):
        session.run(["y"], {"x": 2.0, "training": True})


@pytest.mark.parametrize(
    ("feeds", "fetch", "message"),
    [
        ({}, "logits", r"inputs 'pixels' \(float32\[1,4\]\), 'keep_prob'"),
        ({}, "logit", "no node named 'logit'; did you mean 'logits'"),
        ({}, "logits:1", "has 1 output"),
        ({"pixel": 1.0}, "logits", "did you mean 'pixels'"),
        ({"pixels": [[1, 2, 3, 4]]}, "pixels", "'pixels' must be float32, but was given int32"),
        ({"pixels": sample(4)}, "pixels", r"'pixels' .* \[1,4\], but was given \[4\]; add a first"),
        ({"pixels": sample(1, 5)}, "pixels", r"'pixels' .* \[1,4\], but was given \[1,5\]$"),
        ({"pixels": sample(1, 4), "pixels:0": sample(1, 4)}, "pixels", "fed twice"),
        (
            {"pixels": sample(1, 4), "keep_prob": sample(3)},
            "logits",
            r"node 'logits' \(Mul\) on float32\[1,4\], float32\[3\]: .* do not broadcast",
        ),
    ],
)
def test_a_wrong_request_is_named(graph, feeds, fetch, message):
    pixels = v1.placeholder(tf.float32, [1, 4], name="pixels")
    tf.multiply(pixels, v1.placeholder(tf.float32, name="keep_prob"), name="logits")
    session = Session(graph)
    with pytest.raises(TenonError, match=message):
        session.run([fetch], feeds)
    assert session.run(["logits"], {"pixels": sample(1, 4), "keep_prob": 0.0})[0].sum() == 0


def test_the_batch_size_may_differ_from_the_placeholders(graph):
    x = v1.placeholder(tf.float32, [1, 4])
    y = tf.reshape(x, [tf.raw_ops.Shape(input=x)[0], 2, 2])
    session = Session(graph)
    for batch in [3, 1, 0, 3]:
        assert_same(session.run([y], {x: sample(batch, 4)})[0], sample(batch, 4).reshape(-1, 2, 2))


def test_a_cycle_is_refused(graph):
    tf.square(tf.negative(v1.placeholder(tf.float32), name="a"), name="b")
    graph_def = graph.as_graph_def()
    graph_def.node[1].input[0] = "b"
    with pytest.raises(TenonError, match=r"cycle .* 'a' and 'b'"):
        Session(graph_def).run(["b"])


def test_an_input_of_the_wrong_type_is_refused(graph):
    tf.square(v1.placeholder(tf.float32, name="x"), name="y")
    graph_def = graph.as_graph_def()
    graph_def.node[1].attr["T"].type = tf.int64.as_datatype_enum
    with pytest.raises(
        TenonError, match=r"'y' \(Square\): input 0 .* must be int64, but is float32"
    ):
        Session(graph_def).run(["y"], {"x": 1.0})


def test_plans_beyond_the_cache_are_made_again(graph):
    x = v1.placeholder(tf.int32)
    sums = [x + k for k in range(80)]
    session = Session(graph)
    assert [session.run([y], {x: 1})[0] for y in sums * 2] == [*range(1, 81)] * 2


@pytest.mark.parametrize("use_resource", [True, False])
def test_an_unwritten_variable_is_folded_until_it_is_assigned(graph, use_resource):
    x = v1.placeholder(tf.float32)
    scale = v1.get_variable("scale", initializer=4.0, use_resource=use_resource)
    y = x * tf.sqrt(scale)
    assign = scale.assign(x)
    session = Session(graph)
    with pytest.raises(TenonError, match="the variable 'scale' has no value"):
        session.run([y], {x: 1.0})
    session.run(targets=[scale.initializer])
    assert session.run([y], {x: 1.0}) == [2]
    assert session.steps == ["Mul"]
    session.run(feeds={x: 9.0}, targets=[assign.op])
    assert session.run([y], {x: 1.0}) == [3]


def test_a_constant_target_raises_its_error(graph):
    index = v1.placeholder_with_default(5, [])
    beyond = tf.gather([1.0, 2.0], index)
    with pytest.raises(TenonError, match="5"):
        Session(graph).run(targets=[beyond.op])
    Session(graph).run(feeds={index: 1}, targets=[beyond.op])


def test_weights_are_hoisted_out_of_calls_and_loops(graph):
    x = v1.placeholder(tf.float32)
    scale = v1.get_variable("scale", initializer=4.0, use_resource=True)

    @tf.function(autograph=False)
    def repeat(y):
        return tf.while_loop(lambda y: y < 100, lambda y: [y * tf.sqrt(scale)], [y])

    result = repeat(x)
    session = Session(graph)
    session.run(targets=[scale.initializer])
    assert session.run(result, {x: 1.0}) == [128]
    assert not {"Sqrt", "ReadVariableOp", "StatefulPartitionedCall"} & set(session.steps)


def test_a_variable_that_the_run_writes_is_read_afresh(graph):
    count = v1.get_variable("count", initializer=0, use_resource=True)
    with tf.control_dependencies([count.assign_add(1)]):
        doubled = count.read_value() * 2
    session = Session(graph)
    session.run(targets=[count.initializer])
    assert [session.run([doubled])[0] for _ in range(3)] == [2, 4, 6]


def test_shapes_are_inferred_through_calls_and_computed_sizes(graph):
    x = v1.placeholder(tf.float32, [None, 6])
    halves = tf.function(lambda x: tf.split(x, 2, 1), autograph=False)(x)
    y = tf.tile(halves[0], tf.stack([1, tf.abs(-2)]))
    session = Session(graph)
    assert session.infer([y], {}) == [[-1, 6]]
    assert session.infer([y], {x: [5, 8]}) == [[5, 8]]
