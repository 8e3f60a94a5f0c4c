"""The programs of programs.cc and their gradients, in Tenon and exported, against tf.function."""

import subprocess

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from oracle.arrays import sample
from oracle.driver import BUILD

X = sample(5, 3)
ROWS = tf.TensorSpec([None, 3])


def first_weights():
    return tf.Variable(np.sin(np.arange(9, dtype=np.float32)).reshape(3, 3))


def layer(x, w):
    return tf.tanh(tf.tensordot(x, w, 1))


def recurrent(x, w):
    bias = tf.reduce_mean(x)
    return tf.while_loop(lambda i, _: i < 4, lambda i, h: [i + 1, layer(h, w) + bias], [0, x])[1:]


def branches(x, w):
    def choose(row):
        total = tf.reduce_sum(row)
        return tf.cond(total > 0, lambda: layer(row, w), lambda: row * tf.reduce_mean(x))

    return [tf.map_fn(choose, x)]


def nested_loops(x, w):
    def step(state, row):
        return tf.while_loop(
            lambda h: tf.reduce_sum(h * h) > 0.25,
            lambda h: [layer(h, w) / 2],
            [state + row],
            maximum_iterations=2,
        )[0]

    return [tf.scan(step, x, tf.ones(3), reverse=True)]


def slices(x, w):
    def step(state, item):
        return state / 2 - tf.sin(item)

    y = layer(x, w)
    return [
        tf.transpose(tf.scan(step, tf.transpose(y))),
        tf.scan(step, y, reverse=True),
        tf.foldl(step, y),
        x * y,
        tf.reduce_sum(x - y, 1),
    ]


def growing(x, w):
    return tf.while_loop(
        lambda h: tf.shape(h)[0] < 12,
        lambda h: [tf.concat([h, layer(h, w)], 0)],
        [x[:2]],
        shape_invariants=[ROWS.shape],
    )


COUNT = tf.Variable(1.0, trainable=False)


def effects(x, w):
    before = COUNT * x
    COUNT.assign_add(1)
    tf.cond(COUNT > 2, lambda: COUNT.assign(COUNT * 2), COUNT.read_value)
    tf.map_fn(lambda _: COUNT.assign_add(1), x)
    return [layer(before, w) * COUNT]


def inner_gradient(x, w):
    return tf.gradients(recurrent(x, w)[0] * layer(x, w), [x, w])


def foreign(x, w):
    return tf.nn.softmax(x @ w) * x


def loaded(x, w):
    return [tf.transpose(foreign(x, w))]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder that the program wrote, and its errors by program."""
    folder = tmp_path_factory.mktemp("functions")
    np.savez(folder / "x.npz", x=X)
    w = first_weights()
    inner = tf.function(lambda x: foreign(x, w), autograph=False)
    outer = tf.function(lambda x: inner(x), autograph=False).get_concrete_function(ROWS)
    (folder / "library.pb").write_bytes(outer.graph.as_graph_def().SerializeToString())
    printed = subprocess.check_output([BUILD / "tests/function_programs", folder], text=True)
    return folder, dict(line.split("\t", 1) for line in printed.splitlines())


@pytest.mark.parametrize(
    "program", [recurrent, branches, nested_loops, slices, growing, effects, inner_gradient, loaded]
)
def test_program_and_its_gradient_match_tf_function_here_and_once_exported(built, program):
    folder, errors = built
    name = program.__name__
    assert name not in errors, errors[name]
    w = first_weights()

    @tf.function(input_signature=[ROWS], autograph=False)
    def reference(x):
        ys = list(program(x, w))
        return ys if program is inner_gradient else ys + tf.gradients(ys, [x, w], ys)

    model = tf.saved_model.load(str(folder / name))
    expected, exported = [], []
    for _ in range(2):
        expected += [tf.convert_to_tensor(y) for y in reference(X)]
        outputs = model.signatures["serving_default"](x=tf.constant(X))
        exported += [outputs[key] for key in sorted(outputs)]
    ours = list(np.load(folder / f"{name}.npz").values())
    for wanted, *results in zip(expected, ours, exported, strict=True):
        for result in results:
            assert result.shape == wanted.shape
            np.testing.assert_allclose(result, wanted, atol=1e-5 * np.abs(wanted).max())


def test_tensorflow_differentiates_an_exported_loop(built):
    model = tf.saved_model.load(str(built[0] / "slices_forward"))
    x, w = tf.constant(X), first_weights()
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        exported = model.signatures["serving_default"](x=x)["y0"]
        expected = slices(x, w)[0]
    np.testing.assert_allclose(tape.gradient(exported, x), tape.gradient(expected, x), atol=1e-5)


def test_exported_functions_say_what_tensorflow_needs(built):
    model = saved_model_pb2.SavedModel.FromString(
        (built[0] / "effects/saved_model.pb").read_bytes()
    )
    graph = model.meta_graphs[0].graph_def
    assert graph.versions.min_consumer == 12
    (forward,) = [
        f for f in graph.library.function if f.signature.name.startswith("__forward_effects")
    ]
    assert forward.signature.is_stateful
    assert forward.control_ret


def test_example_writes_a_loop_and_its_gradient(tmp_path):
    subprocess.run([BUILD / "examples/trace_function", tmp_path / "model"], check=True)
    outputs = tf.saved_model.load(str(tmp_path / "model")).signatures["serving_default"](rows=X)
    weight = tf.Variable(tf.fill([3, 3], 0.25))
    with tf.GradientTape() as tape:
        last = tf.foldl(lambda h, row: tf.tanh(tf.tensordot(h, weight, 1) + row), X, tf.zeros(3))
    np.testing.assert_allclose(outputs["last"], last, atol=1e-6)
    np.testing.assert_allclose(outputs["slope"], tape.gradient(last, weight), atol=1e-6)
