"""Reaching a loaded model's layers by their own names."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tenon

X = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)


@pytest.mark.parametrize("form", ["saved_model", "model.keras"])
def test_each_layer_gives_what_it_gives_in_keras(form, tmp_path):
    layers = keras.layers
    x = keras.Input((4, 3), name="x")
    hidden = layers.Dense(3, "relu", name="dense")(x)
    hidden = layers.Add(name="skip")([x, layers.Dense(3, name="dense_1")(hidden)])
    hidden = layers.LSTM(5, return_sequences=True, name="memory")(hidden)
    pooled = layers.GlobalAveragePooling1D(name="pool")(hidden)
    source = keras.Model(x, layers.Dense(2, "softmax", name="head")(pooled))
    path = tmp_path / form
    source.save(path) if path.suffix else source.export(str(path), verbose=False)

    model, names = tenon.load(path), [layer.name for layer in source.layers[1:]]
    ends = [name.rpartition("/")[2] for name in model.layer_names()]
    assert [name for name in ends if name in names] == names
    expected = keras.Model(x, {name: source.get_layer(name).output for name in names})(X)
    for name, actual in model.session.run(model.layers(names, {"x": X})).items():
        np.testing.assert_allclose(actual, expected[name], atol=1e-6)
    assert len(tenon.trainable_variables(model.layer("skip"))) == 4
    with pytest.raises(tenon.Error, match="no layer 'pol'; did you mean 'pool'"):
        model.layer("pol")


def saved(folder, compute, **variables):
    module = tf.Module()
    module.all = {path: tf.Variable(x, name=path) for path, x in variables.items()}
    serve = tf.function(lambda x: {"y": compute(x, module.all)}, autograph=False)
    tf.saved_model.save(module, folder, serve.get_concrete_function(tf.TensorSpec([], name="x")))
    return tenon.load(folder)


def test_scopes_that_keras_numbered_go_by_their_variables(tmp_path):
    def compute(x, weights):
        for scope, path in [("dense_1", "dense/w"), ("dense_1_2", "dense_1/w"), ("pool_1", None)]:
            with tf.name_scope(f"model_1/{scope}/"):
                x = x * weights.get(path, 5.0)
        return x

    model = saved(tmp_path, compute, **{"dense/w": 2.0, "dense_1/w": 3.0})
    outputs = model.session.run(model.layers(["dense", "dense_1", "model/pool"], {"x": 1.0}))
    assert outputs == {"dense": 2, "dense_1": 6, "model/pool": 30}


def test_a_name_that_leaves_a_choice_is_refused(tmp_path):
    def compute(x, weights):
        with tf.name_scope("first/block/"):
            a, b = tf.sin(x), tf.exp(x)
        with tf.name_scope("second/block/"):
            y = a + b
        for scope in ("shared", "shared_1"):
            with tf.name_scope(scope + "/"):
                y = y * weights["shared/w"]
        return y

    model = saved(tmp_path, compute, **{"shared/w": 2.0})
    for name, message in [
        ("block", "'first/block' and 'second/block'; give more of its path"),
        (
            "first",
            "has 2 outputs; name one of their nodes, 'first/block/Sin' and 'first/block/Exp'",
        ),
        ("shared", "is called 2 times"),
    ]:
        with pytest.raises(tenon.Error, match=message):
            model.layer(name)
    assert model.session.run(model.layer("block/Exp", {"x": 0.0})) == 1
