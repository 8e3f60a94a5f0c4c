"""The layers of tenon.nn, against Keras's with the same weights."""

import numpy as np
import pytest
from keras import layers

import tenon
from tenon import nn


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def last_of(cell, x, *state):
    return nn.recurrent(cell, x, [np.zeros(shape, np.float32) for shape in state], sequences=False)[
        0
    ]


CASES = {
    "dense": (layers.Dense(3), (2, 4), nn.dense),
    "depthwise": (layers.DepthwiseConv2D(2, use_bias=False), (1, 4, 5, 3), nn.depthwise_conv),
    "grouped": (
        layers.Conv2D(4, 2, groups=2, use_bias=False),
        (1, 4, 5, 6),
        lambda x, w: nn.grouped_conv(x, w, 2),
    ),
    "batch norm": (
        layers.BatchNormalization(),
        (2, 4),
        lambda x, g, b, m, v: nn.batch_norm(x, m, v, scale=g, offset=b),
    ),
    "layer norm": (
        layers.LayerNormalization(),
        (2, 4),
        lambda x, g, b: nn.layer_norm(x, scale=g, offset=b),
    ),
    "rms norm": (
        layers.RMSNormalization(epsilon=1e-3),
        (2, 4),
        lambda x, g: nn.rms_norm(x, scale=g),
    ),
    "group norm": (
        layers.GroupNormalization(2),
        (2, 3, 4),
        lambda x, g, b: nn.group_norm(x, 2, scale=g, offset=b),
    ),
    "rnn": (
        layers.SimpleRNN(3),
        (2, 5, 4),
        lambda x, *w: last_of(nn.simple_rnn_cell(*w), x, (2, 3)),
    ),
    "gru": (layers.GRU(3), (2, 5, 4), lambda x, k, r, b: last_of(nn.gru_cell(k, r, *b), x, (2, 3))),
    "lstm": (layers.LSTM(3), (2, 5, 4), lambda x, *w: last_of(nn.lstm_cell(*w), x, (2, 3), (2, 3))),
    "conv lstm": (
        layers.ConvLSTM1D(3, 2),
        (2, 4, 5, 2),
        lambda x, *w: last_of(nn.conv_lstm_cell(*w), x, (2, 4, 3), (2, 4, 3)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_layer_gives_what_keras_gives(name):
    layer, shape, ours = CASES[name]
    x = normal(*shape)
    layer(x)
    weights = [abs(normal(i + 1, *w.shape)[i]) / 2 for i, w in enumerate(layer.get_weights())]
    layer.set_weights(weights)
    np.testing.assert_allclose(ours(x, *weights).numpy(), layer(x), atol=1e-5)
    graph = tenon.Graph()
    fed = graph.input("x", "float32", shape)
    np.testing.assert_allclose(
        tenon.Session(graph).run(ours(fed, *weights), {fed: x}), layer(x), atol=1e-5
    )


def test_causal_attention_over_embeddings():
    table = normal(9, 8)
    x = nn.embedding([[3, 0, 8]], table).reshape(1, 3, 2, 4)
    heads = table[[3, 0, 8]].reshape(3, 2, 4)
    powers = np.tril(np.exp(np.einsum("qhf,khf->hqk", heads, heads) / 2))
    wanted = np.einsum("hqk,khf->qhf", powers / powers.sum(-1, keepdims=True), heads)
    got = nn.attention(x, x, x, mask=nn.causal_mask(x, x))
    np.testing.assert_allclose(got.numpy()[0], wanted, atol=1e-5)
