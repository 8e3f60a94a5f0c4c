"""Whole SavedModels from JAX, Flax and Keras on JAX: running, converting and training them."""

import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax import lax
from jax.experimental import jax2tf

import tenon
from oracle import command
from oracle.driver import Session
from oracle.jax_modules import assert_same, endpoints, module_graph

DATA = Path(__file__).parents[1] / "data/stablehlo"
KERAS_MODELS = ["resnet50", "mobilenet_v2", "unet", "lstm", "gru", "convnet_1d"]
DEEP_TOLERANCE = 1e-4
WORDS = 50


def only(outputs):
    [value] = outputs.values()
    return value


def steps_of(model, x, folder):
    """The ops of the steps of a run."""
    np.save(folder / "x.npy", x)
    report = command.tenon_json("bench", model, "-i", folder / "x.npy", "--profile")
    return {step["op"] for step in report["profile"]["ops"]}


@pytest.fixture(scope="module")
def keras_exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    script = Path(__file__).with_name("export_keras.py")
    subprocess.run([sys.executable, script, folder, *KERAS_MODELS], check=True)
    return folder


def keras_case(folder, name):
    with np.load(folder / f"{name}.npz") as arrays:
        return folder / name, arrays["x"], arrays["y"]


@pytest.mark.parametrize("name", KERAS_MODELS)
def test_keras_on_jax(keras_exports, name):
    path, x, y = keras_case(keras_exports, name)
    model = tenon.load(path)
    for size in 3, 1:
        assert_same([only(model(x[:size]))], y[:size], DEEP_TOLERANCE)


@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2"])
def test_batch_norms_biases_and_activations_are_folded(keras_exports, name, tmp_path):
    path, x, _ = keras_case(keras_exports, name)
    unfused = {"Conv2D", "DepthwiseConv2dNative", "MatMul", "AddV2", "Mul", "Maximum", "Rsqrt"}
    assert not steps_of(path, x, tmp_path) & {*unfused, "BroadcastTo", "AssignVariableOp"}


@pytest.mark.parametrize("flags", [["--optimize"], ["--optimize", "--freeze"]])
@pytest.mark.parametrize("name", ["unet", "lstm", "convnet_1d"])
def test_converted_models_run_in_tensorflow_without_xla(keras_exports, name, flags, tmp_path):
    path, x, y = keras_case(keras_exports, name)
    command.tenon("convert", path, "--to", tmp_path / "plain", *flags)
    assert not [
        op for op in command.tenon_json("inspect", tmp_path / "plain")["ops"] if "Xla" in op
    ]
    loaded = tf.saved_model.load(tmp_path / "plain")
    assert_same(
        [only(loaded.signatures["serving_default"](tf.constant(x))).numpy()], y, DEEP_TOLERANCE
    )


@pytest.mark.parametrize("flags", [[], ["--freeze"]])
def test_saving_keeps_the_module(keras_exports, flags, tmp_path):
    path, x, y = keras_case(keras_exports, "convnet_1d")
    command.tenon("convert", path, "--to", tmp_path / "copy", *flags)
    ops = [
        command.tenon_json("inspect", model)["stablehlo_ops"] for model in (path, tmp_path / "copy")
    ]
    assert ops[0] == ops[1] and "convolution" in ops[0]
    assert_same([only(tenon.load(tmp_path / "copy")(x))], y)


def test_a_drawing_shows_what_is_inside(keras_exports, tmp_path):
    command.tenon(
        "draw", keras_exports / "convnet_1d", "--depth=all", "--to", tmp_path / "model.dot"
    )
    assert "MaxPool" in (tmp_path / "model.dot").read_text()


def save(apply, parameters, x, shape, folder):
    """A SavedModel of `apply(parameters, x)`, with the parameters as its variables."""
    module = tf.Module()
    leaves, tree = jax.tree.flatten(parameters)
    module.leaves = [tf.Variable(np.asarray(leaf)) for leaf in leaves]
    converted = jax2tf.convert(
        lambda leaves, x: apply(tree.unflatten(leaves), x), polymorphic_shapes=[None, shape]
    )
    sizes = [
        size if text.strip() == "_" else None
        for size, text in zip(x.shape, shape.split(","), strict=True)
    ]
    serve = tf.function(lambda x: {"y": converted(list(module.leaves), x)}, autograph=False)
    tf.saved_model.save(
        module, folder, serve.get_concrete_function(tf.TensorSpec(sizes, x.dtype, "x"))
    )
    return tenon.load(folder)


class Transformer(nn.Module):
    is_causal: bool

    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(WORDS, 16)(tokens) + jnp.sin(
            jnp.arange(tokens.shape[1])[:, None] / np.arange(1, 17)
        )
        mask = nn.make_causal_mask(tokens) if self.is_causal else None
        for _ in range(2):
            x += nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x), mask=mask)
            x += nn.Dense(16)(nn.gelu(nn.Dense(32)(nn.RMSNorm()(x)), approximate=False))
        return nn.Dense(WORDS)(x)


def tokens(*shape):
    return np.random.default_rng(shape).integers(WORDS, size=shape, dtype="int32")


@pytest.mark.parametrize("is_causal", [False, True])
def test_a_flax_transformer_with_an_open_length(is_causal, tmp_path):
    network = Transformer(is_causal)
    parameters = jax.jit(network.init)(jax.random.key(0), tokens(1, 4))
    model = save(network.apply, parameters, tokens(1, 4), "b, n", tmp_path / "model")
    for x in tokens(1, 7), tokens(3, 12):
        assert_same([model(x)["y"]], jax.jit(network.apply)(parameters, x))
    steps = steps_of(tmp_path / "model", x, tmp_path)
    assert ("Softmax" if is_causal else "_Attention") in steps and "Exp" not in steps


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.max_pool(nn.relu(nn.Conv(6, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.silu(nn.Conv(6, (3, 3), 2, feature_group_count=6)(x))
        return nn.Dense(3)(x.mean((1, 2)))


@pytest.mark.parametrize("is_converted", [False, True])
def test_a_flax_convnet_is_fine_tuned_as_in_jax(is_converted, tmp_path):
    images = np.random.default_rng(0).standard_normal((5, 8, 8, 2), "float32")
    network, rate = Classifier(), 0.1
    parameters = jax.jit(network.init)(jax.random.key(0), images)
    model = save(network.apply, parameters, images, "b, _, _, _", tmp_path / "model")
    if is_converted:
        command.tenon("convert", tmp_path / "model", "--to", tmp_path / "plain", "--optimize")
        assert "XlaCallModule" not in command.tenon_json("inspect", tmp_path / "plain")["ops"]
        model = tenon.load(tmp_path / "plain")
    before = model(images[:2])["y"]
    assert_same([before], network.apply(parameters, images[:2]))

    x = model.graph.input("images", "float32", (None, 8, 8, 2))
    step = tenon.optimizers.SGD(rate).minimize(tenon.square(model.call({"x": x})["y"] - 1).mean())
    slope = jax.jit(jax.grad(lambda p: jnp.square(network.apply(p, images) - 1).mean()))
    for _ in range(5):
        model.session.run([], {x: images}, targets=[step])
        parameters = jax.tree.map(lambda p, g: p - rate * g, parameters, slope(parameters))
    assert_same([model(images)["y"]], network.apply(parameters, images))
    assert np.abs(model(images[:2])["y"] - before).min() > 0.1


def generate(weights, prompt, length=10):
    """Samples from one layer of attention, whose keys and values are kept in a cache."""
    table, mixing = weights

    def step(place, state):
        text, keys, values, seed = state
        x = table[text[:, place]]
        query, key, value = jnp.split(x @ mixing, 3, -1)
        keys, values = (
            keys.at[:, place].set(key),
            lax.dynamic_update_index_in_dim(values, value, place, 1),
        )
        scores = jnp.where(
            jnp.arange(length) <= place, jnp.einsum("bd,bnd->bn", query, keys), -np.inf
        )
        logits = (x + jnp.einsum("bn,bnd->bd", jax.nn.softmax(scores), values)) @ table.T
        seed, use = jax.random.split(seed)
        allowed = jnp.where(logits >= lax.top_k(logits, 8)[0][:, -1:], logits / 4, -np.inf)
        word = jnp.where(
            place + 1 < prompt.shape[1], text[:, place + 1], jax.random.categorical(use, allowed)
        )
        return text.at[:, place + 1].set(word), keys, values, seed

    cache = jnp.zeros((prompt.shape[0], length, table.shape[1]))
    text = jnp.pad(prompt, ((0, 0), (0, length - prompt.shape[1])))
    return lax.fori_loop(0, length - 1, step, (text, cache, cache, jax.random.key(7)))[0]


def test_a_sampling_loop_with_a_cache(tmp_path):
    random = np.random.default_rng(0)
    weights = [random.standard_normal(shape, "float32") for shape in [(WORDS, 8), (8, 24)]]
    model = save(generate, weights, tokens(1, 3), "b, _", tmp_path)
    for prompt in tokens(1, 3), tokens(4, 3):
        assert_same([model(prompt)["y"]], jax.jit(generate)(weights, prompt))


def test_a_model_from_an_older_jax():
    with np.load(DATA / "older_jax.npz") as arrays:
        module, x, *expected = (arrays[key] for key in ["module", "x", "scores", "classes"])
    specs = [tf.TensorSpec((None, *value.shape[1:]), value.dtype) for value in [x, *expected]]
    graph_def = module_graph(module.tobytes(), specs[:1], specs[1:], version=9)
    session = Session(graph_def)
    for size in 3, 1:
        assert_same(session.run(*endpoints(graph_def, [x[:size]])), [y[:size] for y in expected])


def test_linear_algebra_from_an_older_jax():
    with np.load(DATA / "older_lapack.npz") as arrays:
        module, x, *expected = arrays.values()
    specs = [tf.TensorSpec((None, *value.shape[1:]), value.dtype) for value in [x, *expected]]
    assert b"lapack_sgeqrf" in module.tobytes() and b"_ffi" not in module.tobytes()
    graph_def = module_graph(module.tobytes(), specs[:1], specs[1:], version=9)
    assert_same(Session(graph_def).run(*endpoints(graph_def, [x])), expected)
