"""Layers that hold their weights, their initializers and the losses, against Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tenon
from tenon import nn, optimizers

rng = np.random.default_rng(0)
SEQUENCES = rng.normal(size=(3, 5, 8)).astype(np.float32)
IMAGES = rng.normal(size=(2, 7, 6, 3)).astype(np.float32)


def scrambled(layer):
    for weight in layer.variables().values():
        weight.assign(rng.uniform(0.1, 0.6, weight.shape))
    return layer


def close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=2e-5, atol=2e-5)


def twin(layer, x, *weights, **options):
    layer(x, **options)
    shapes = [weight.shape for weight in layer.weights]
    layer.set_weights([np.reshape(w, shape) for w, shape in zip(weights, shapes, strict=True)])
    return layer


def test_dense_conv_embedding_and_layer_norm():
    dense = scrambled(nn.Dense(8, 4))
    close(
        dense(SEQUENCES),
        twin(keras.layers.Dense(4), SEQUENCES, dense.kernel, dense.bias)(SEQUENCES),
    )
    conv = scrambled(nn.Conv(3, 4, (3, 2), strides=2, padding="same", use_bias=False))
    theirs = keras.layers.Conv2D(4, (3, 2), 2, "same", use_bias=False)
    close(conv(IMAGES), twin(theirs, IMAGES, conv.kernel)(IMAGES))
    ids, table = np.int32([[1, 4], [0, 1]]), nn.Embedding(5, 3)
    close(table(ids), table.table.numpy()[ids])
    norm, theirs = scrambled(nn.LayerNorm(8)), keras.layers.LayerNormalization()
    close(norm(SEQUENCES), twin(theirs, SEQUENCES, norm.scale, norm.offset)(SEQUENCES))


def test_attention():
    layer, context = scrambled(nn.MultiHeadAttention(8, 2)), SEQUENCES[:, :4] * 0.3
    parts = layer.query, layer.key, layer.value, layer.output
    weights = [weight for part in parts for weight in (part.kernel, part.bias)]
    theirs = twin(keras.layers.MultiHeadAttention(2, 4), SEQUENCES, *weights, value=SEQUENCES)
    close(layer(SEQUENCES, causal=True), theirs(SEQUENCES, SEQUENCES, use_causal_mask=True))
    mask = (rng.random((3, 5, 4)) < 0.5) | (np.arange(4) == 0)
    ours = layer(SEQUENCES, context, mask=mask[:, None])
    close(ours, theirs(SEQUENCES, context, attention_mask=mask))


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_recurrent_layers(kind):
    layer = getattr(nn, kind)(8, 4)
    theirs = getattr(keras.layers, kind)(4, return_sequences=True, return_state=True)
    theirs(SEQUENCES)

    def biases():
        return (
            layer.bias.numpy() if kind == "LSTM" else np.stack([layer.bias, layer.recurrent_bias])
        )

    close(biases(), theirs.get_weights()[2])
    scrambled(layer)
    twin(theirs, SEQUENCES, layer.kernel, layer.recurrent_kernel, biases())
    for ours, expected in zip(layer(SEQUENCES), theirs(SEQUENCES), strict=True):
        close(ours, expected)


@pytest.mark.parametrize("way", ["eager", "grad", "traced", "graph"])
def test_batch_norm_moves_its_statistics_only_in_training(way):
    graph = tenon.Graph() if way == "graph" else None
    with nn.parameters(graph=graph):
        layer = nn.BatchNorm(3, momentum=0.5)
    read = tenon.Session(graph).run if graph else np.asarray
    theirs = keras.layers.BatchNormalization(momentum=0.5)

    def train(layer, x):
        return layer(x, training=True)

    def with_gradient(layer, x):
        return tenon.grad(lambda layer: (train(layer, x),) * 2, has_aux=True)(layer)[1]

    run = {"traced": tenon.function(train), "grad": with_gradient}.get(way, train)
    for x in (IMAGES, 2 * IMAGES + 1):
        close(read(run(layer, x)), theirs(x, training=True))
    close(read(layer(IMAGES)), theirs(IMAGES))
    close(read(layer.moving_variance), theirs.moving_variance)


class Network(nn.Module):
    def __init__(self):
        self.layers = [nn.Dense(3, 4), nn.BatchNorm(4), nn.relu, nn.Dense(4, 1)]
        self.offset, self.width, self.label = tenon.array([0.5]), 4, "net"

    def __call__(self, x):
        for layer in self.layers:
            x = layer(x)
        return x + self.offset


def test_a_module_is_stepped_whole_but_for_its_settings_and_statistics():
    x, results = IMAGES[0, 0], []
    for by_grad in (False, True):
        with nn.parameters(seed=3):
            model = Network()
        optimizer = optimizers.AdamW(0.1, weight_decay=0.5)
        if by_grad:
            optimizer.apply_gradients(tenon.grad(lambda model: model(x).sum())(model), model)
        else:
            with tenon.Tape():
                optimizer.minimize(model(x).sum(), model)
        results.append({path: weight.numpy() for path, weight in model.variables().items()})
    assert results[0]["layers/1/moving_variance"].tolist() == [1] * 4
    close(results[0]["layers/3/bias"], [-0.1])
    for path, weight in results[0].items():
        close(results[1][path], weight)


def test_a_function_is_traced_again_for_another_module_or_setting():
    run, first, second = (
        tenon.function(lambda model, x: model(x) * model.width),
        Network(),
        Network(),
    )
    x = IMAGES[0, 0]
    close(run(first, x), first(x) * 4)
    close(run(first, x), first(x) * 4)
    assert len(run.traces) == 1
    close(run(second, x), second(x) * 4)
    first.width = 5
    close(run(first, x), first(x) * 5)


def test_a_seed_gives_the_same_weights_eagerly_and_in_a_graph():
    def kernels(**options):
        with nn.parameters(**options):
            return [nn.Dense(4, 4).kernel for _ in range(2)]

    first, second = (kernel.numpy() for kernel in kernels(seed=1))
    assert not np.allclose(first, second)
    np.testing.assert_array_equal(kernels(seed=1)[0], first)
    assert not np.allclose(kernels(seed=2)[0], first)
    assert not np.allclose(kernels()[0], kernels()[0])
    graph = tenon.Graph()
    close(tenon.Session(graph).run(kernels(seed=1, graph=graph)), [first, second])
    assert len({weight.name for weight in kernels(graph=graph) + graph.variables()}) == 8


@pytest.mark.parametrize(
    "name", ["glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_normal"]
)
@pytest.mark.parametrize("shape", [(300, 100), (3, 3, 20, 160), (30000,)])
def test_initializers_spread_as_keras_does(name, shape):
    ours = getattr(nn, name)()(shape, seed=0).numpy()
    theirs = np.asarray(getattr(keras.initializers, name)(seed=0)(shape))
    for measure in (np.std, np.max, np.min):
        assert measure(ours) == pytest.approx(measure(theirs), rel=0.03)


def test_other_initializers():
    for shape in [(6, 3), (3, 6), (2, 2, 3)]:
        matrix = nn.orthogonal(2)(shape, seed=0).numpy().reshape(-1, shape[-1])
        close(np.linalg.svd(matrix)[1], [2] * 3)
    assert nn.normal_initializer(3)([20000], seed=0).numpy().std() == pytest.approx(3, rel=0.03)
    assert nn.uniform_initializer(2)([2000], seed=0).numpy().min() == pytest.approx(-2, rel=0.01)
    assert nn.parameter([2], nn.constant_initializer(7)).tolist() == [7, 7]
    assert nn.Embedding(1, 2, initializer=np.array([[1.0, 2.0]])).table.tolist() == [[1, 2]]


SCORES = np.float32([[0, 40, -40], [0.5, -1.5, 3]])
LABELS = np.float32([[1, 0, 0], [0.25, 0.75, 0]])
LOSSES = {
    "squared_error": lambda y, x: keras.losses.mean_squared_error(y[..., None], x[..., None]),
    "absolute_error": lambda y, x: keras.losses.mean_absolute_error(y[..., None], x[..., None]),
    "huber_loss": lambda y, x: keras.losses.huber(y[..., None], x[..., None]),
    "binary_cross_entropy": tf.nn.sigmoid_cross_entropy_with_logits,
    "hinge_loss": lambda y, x: keras.losses.hinge(np.float32(y > 0)[..., None], x[..., None]),
    "kl_divergence": lambda y, x: tf.reduce_sum(tf.math.xlogy(y, y) - y * tf.nn.log_softmax(x), -1),
    "cosine_similarity": lambda y, x: -keras.losses.cosine_similarity(y, x),
}


@pytest.mark.parametrize("name", LOSSES)
def test_losses(name):
    scores, loss = tf.constant(SCORES), getattr(nn, name)
    with tf.GradientTape() as tape:
        tape.watch(scores)
        expected = LOSSES[name](LABELS, scores)
    close(loss(SCORES, LABELS), expected)
    close(tenon.grad(loss)(SCORES, LABELS), tape.gradient(expected, scores))
    with pytest.raises(tenon.Error, match=r"shape \[3,1\], not \[3\]"):
        loss(np.zeros((3, 1), np.float32), np.zeros(3))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Dense(3, 2.5), "units must be an integer, not 2.5"),
        (lambda: nn.Dense(0, 2), "inputs must be above 0"),
        (lambda: nn.Dense(3, 2, initializer=nn.he_normal), "initializer must be an array, or an"),
        (lambda: nn.Dense(3, 2, initializer=np.ones((2, 3))), r"shape \[2,3\], not \[3,2\]"),
        (lambda: nn.Conv(3, 2, 3), "window must be a size for each spatial axis"),
        (lambda: nn.MultiHeadAttention(10, 3), "10 features cannot be shared out among 3 heads"),
        (lambda: nn.LayerNorm(1)(SEQUENCES), r"takes 1 features .* \[3,5,8\]"),
        (lambda: nn.LSTM(8, 2)(SEQUENCES, [np.zeros((3, 2))]), "must be 2 values, not 1"),
        (tenon.function(lambda: nn.Dense(2, 2)), "cannot be made inside a traced function"),
    ],
)
def test_a_wrong_argument_is_named(make, message):
    with pytest.raises((TypeError, tenon.Error), match=message):
        make()
