"""Gradients and optimiser steps on loaded models, against TensorFlow's."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, assert_same, sample
from oracle.cases import tensorflow_session
from oracle.driver import _decode, _encode, request

v1 = tf.compat.v1
RATE, STEPS, TOLERANCE = 0.05, 4, 1e-4
OPTIMIZERS = {
    "sgd": lambda: v1.train.GradientDescentOptimizer(RATE),
    "momentum": lambda: v1.train.MomentumOptimizer(RATE, 0.9),
    "nesterov": lambda: v1.train.MomentumOptimizer(RATE, 0.8, use_nesterov=True),
    "adagrad": lambda: v1.train.AdagradOptimizer(RATE),
    "rmsprop": lambda: v1.train.RMSPropOptimizer(RATE, momentum=0.5, epsilon=1e-7),
    "adam": lambda: v1.train.AdamOptimizer(RATE, epsilon=1e-7),
}


def train(path, x, call=True, optimizer="sgd", **options):
    """The losses, and the first gradients and last values by the variables' names."""
    options |= {"call": call, "optimizer": optimizer, "rate": RATE, "steps": STEPS}
    reply = request("train", path=str(path), input=_encode(x), **options)
    names = [name.split("/Read")[0].removesuffix(":0") for name in reply["names"]]
    losses, *by_variable = (map(_decode, reply[key]) for key in ("losses", "gradients", "values"))
    return list(losses), *(dict(zip(names, found, strict=True)) for found in by_variable)


def assert_all_same(got, expected):
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        assert_same(got[name], np.asarray(value), TOLERANCE, name)


def save_and_train_v1(path, x, optimizer, use_resource):
    def variable(name, *shape, **options):
        initial = sample(*shape, dtype=x.dtype, seed=len(name)) / 4
        return v1.Variable(initial, name=name, use_resource=use_resource, **options)

    with tf.Graph().as_default() as graph, tensorflow_session(graph) as session:
        rows = v1.placeholder(x.dtype, [None, 3])
        weights = {"w": variable("w", 3, 3), "bias": variable("bias", 3)}
        centre = variable("centre", 3, trainable=False)
        variable("unused", 2)
        y = tf.tanh((rows - centre) @ weights["w"] + weights["bias"]) @ weights["w"]
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(path), {"x": rows}, {"y": y})

        loss = tf.reduce_mean(tf.square(y))
        slopes = dict(zip(weights, tf.gradients(loss, list(weights.values())), strict=True))
        made = OPTIMIZERS[optimizer]()
        with tf.control_dependencies(list(slopes.values())):
            step = made.apply_gradients([(slopes[name], weights[name]) for name in weights])
        session.run(v1.global_variables_initializer())
        for weight in weights.values() if optimizer == "rmsprop" else ():
            squares = made.get_slot(weight, "rms")  # From zeros as in Keras, not from ones.
            session.run(squares.assign(tf.zeros_like(squares)))
        gradients = session.run(slopes, {rows: x})
        losses = []
        for _ in range(STEPS):
            losses.append(session.run(loss, {rows: x}))
            session.run(step, {rows: x})
        return losses, gradients, session.run(weights)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(("use_resource", "dtype"), [(True, np.float64), (False, np.float32)])
def test_optimizers_follow_tensorflow(tmp_path, optimizer, use_resource, dtype):
    x = sample(5, 3, dtype=dtype)
    expected = save_and_train_v1(tmp_path / "model", x, optimizer, use_resource)
    for call in (False, True):
        losses, gradients, values = train(tmp_path / "model", x, call, optimizer)
        assert_same(np.array(losses), np.array(expected[0]), TOLERANCE)
        assert_all_same(gradients, expected[1])
        assert_all_same(values, expected[2])


def train_in_tensorflow(prefix, x):
    """The losses of the step that Tenon exported."""
    with tf.Graph().as_default() as graph, tensorflow_session(graph) as session:
        v1.train.import_meta_graph(f"{prefix}.meta").restore(session, str(prefix))
        return [session.run(["loss:0", "step"], {"batch:0": x})[0] for _ in range(STEPS)]


@pytest.mark.parametrize("use_resource", [True, False])
def test_an_exported_step_trains_alike_in_tensorflow(tmp_path, use_resource):
    x = sample(5, 3)
    expected = save_and_train_v1(tmp_path / "model", x, "adam", use_resource)[0]
    train(tmp_path / "model", x, optimizer="adam", export=f"{tmp_path}/step.meta")
    assert_same(np.array(train_in_tensorflow(tmp_path / "step", x)), np.array(expected), TOLERANCE)


def keras_model():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((8, 8, 2)),
            layers.Conv2D(9, 3, padding="same", name="first"),
            layers.BatchNormalization(name="norm"),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.DepthwiseConv2D(3, padding="same", name="depthwise"),
            layers.Conv2D(4, 3, strides=2, activation="tanh", name="second"),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(3, name="head"),
        ],
        name="net",
    )
    # Biases and statistics start as zeros and ones, which would hide mistakes.
    model.set_weights([w + 0.1 if w.ndim == 1 else w for w in model.get_weights()])
    return model


@pytest.mark.parametrize("is_export", [True, False])
def test_keras_models_have_tensorflows_gradients(tmp_path, is_export):
    model, x = keras_model(), sample(3, 8, 8, 2)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x)))
    if is_export:
        model.get_layer("second").trainable = False
        model.export(tmp_path, verbose=False)
    else:
        tf.saved_model.save(model, tmp_path)
    expected = tape.gradient(loss, {w.path: w.value for w in model.trainable_variables})
    for call in (False, True):
        losses, gradients, _ = train(tmp_path, x, call, export=f"{tmp_path}/step.meta")
        assert_same(losses[0], loss.numpy(), TOLERANCE)
        assert_all_same(gradients, expected)
        assert losses[-1] < losses[0]
    assert_same(np.array(train_in_tensorflow(tmp_path / "step", x)), np.array(losses), TOLERANCE)


def save_module(path, compute):
    module = tf.Module()
    module.scale = tf.Variable([1.5, -2.0], name="scale")
    module.count = tf.Variable(0.0, name="count", trainable=False)
    function = tf.function(lambda x: compute(module, x), autograph=False)
    tf.saved_model.save(module, path, function.get_concrete_function(tf.TensorSpec([2])))


def counting(module, x):
    module.count.assign_add(1)
    return module.scale * x * module.count


@pytest.mark.parametrize("call", [False, True])
def test_a_function_with_effects_runs_once_for_each_step(tmp_path, call):
    save_module(tmp_path, counting)
    x, scale = np.float32([3, 4]), np.float32([1.5, -2])
    losses, gradients, _ = train(tmp_path, x, call)
    assert_all_same(gradients, {"scale": scale * x * x})
    assert_same(losses[0], np.mean(np.square(scale * x * 2)), TOLERANCE)


def test_a_recurrent_keras_model_has_tensorflows_gradients(tmp_path):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    recurrent = [layers.LSTM(4, return_sequences=True, name="lstm"), layers.GRU(3, name="gru")]
    model = keras.Sequential([keras.Input((None, 2)), *recurrent], name="net")
    model.export(tmp_path, verbose=False)
    x = sample(3, 5, 2)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x)))
    expected = tape.gradient(loss, {w.path: w.value for w in model.trainable_variables})
    for call in (False, True):
        losses, gradients, _ = train(tmp_path, x, call, export=f"{tmp_path}/step.meta")
        assert_all_same(gradients, expected)
        assert losses[-1] < losses[0]
    assert_same(np.array(train_in_tensorflow(tmp_path / "step", x)), np.array(losses), TOLERANCE)


def test_control_flow_off_the_way_just_runs(tmp_path):
    def compute(module, x):
        doubled = tf.while_loop(lambda v: v[0] < 10, lambda v: [2 * v], [x])[0]
        return module.scale * doubled

    save_module(tmp_path, compute)
    for call in (False, True):
        gradients = train(tmp_path, np.float32([3, 0.5]), call)[1]
        assert_all_same(gradients, {"scale": np.float32([1.5 * 12**2, -2 * 2**2])})


@pytest.mark.parametrize("is_direct", [False, True])
def test_both_modes_and_higher_orders_pass_through_nested_calls(is_direct):
    inner = tf.function(lambda a, b: (tf.sin(a) * b, b), autograph=False)
    outer = tf.function(lambda a, b: tf.add_n(inner(a * b, a)), autograph=False)
    with tf.Graph().as_default() as graph, tensorflow_session(graph) as session:
        x = v1.placeholder(tf.float64, [3])
        y, ones, feeds = outer(x, x), tf.ones_like(x), {x: sample(3, dtype=np.float64)}
        graph_def = graph.as_graph_def()
        first = tf.gradients(y, x)
        expected = session.run(first + first + tf.gradients(first, x), feeds)
    for node in graph_def.node:
        if is_direct and node.op == "PartitionedCall":
            node.op = node.attr["f"].func.name
            node.ClearField("attr")
    session = Session(graph_def)
    found = [session.differentiate(mode, [y], [x], [ones])[0] for mode in ("vjp", "jvp")]
    found += session.differentiate("vjp", found[:1], [x], [ones])
    results = session.run(found, {x.name: feeds[x]})
    for got, want in zip(results, expected, strict=True):
        assert_same(got, want)
