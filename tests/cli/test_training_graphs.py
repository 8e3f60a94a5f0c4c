"""The inputs and outputs that the command finds in graphs that were built for training.

Each model returns the tensors that it must find. The line that `inspect` prints is then run, and
must give what TensorFlow does.
"""

import shlex
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle import assert_same
from oracle.cases import tensorflow_session
from oracle.command import results, tenon_json

v1 = tf.compat.v1
train = v1.train
MODELS = {}


def model(build):
    MODELS[build.__name__] = build
    return build


def floats(*shape):
    return v1.placeholder(tf.float32, [None, *shape])


def ints(*shape):
    return v1.placeholder(tf.int32, [None, *shape])


def weight(*shape):
    return v1.Variable(np.random.default_rng(0).normal(size=shape).astype(np.float32))


def dense(x, units):
    return tf.matmul(x, weight(x.shape[-1], units)) + weight(units)


def network(x, units=3):
    return dense(tf.nn.relu(dense(x, 5)), units)


def cross_entropy(logits, labels):
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def squared_error(a, b):
    return tf.reduce_mean(tf.square(a - b))


def accuracy(classes, labels):
    return tf.reduce_mean(tf.cast(tf.equal(classes, labels), tf.float32))


@model
def classifier_with_dropout_decay_and_summaries():
    x, labels, keep = floats(4), floats(3), v1.placeholder(tf.float32, [])
    logits = dense(v1.nn.dropout(dense(x, 5), keep), 3)
    loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, logits))
    loss += 0.1 * tf.add_n([tf.nn.l2_loss(w) for w in v1.trainable_variables()])
    rate = v1.placeholder(tf.float32, [])
    steps = v1.Variable(0.0, trainable=False)
    train.AdamOptimizer(rate).minimize(loss, steps)
    train.ExponentialMovingAverage(0.9, steps).apply([loss, *v1.trainable_variables()])
    probabilities = tf.nn.softmax(logits)
    classes = tf.argmax(probabilities, 1)
    v1.summary.scalar("accuracy", accuracy(classes, tf.argmax(labels, 1)))
    v1.metrics.mean(logits)
    return [x, keep], [logits, probabilities, classes]


@model
def cross_entropy_by_hand():
    x, labels = floats(4), floats(3)
    p = tf.nn.softmax(network(x))
    loss = -tf.reduce_sum(labels * tf.math.log(tf.clip_by_value(p, 1e-9, 1.0)))
    train.GradientDescentOptimizer(0.1).minimize(loss)
    return [x], [p]


@model
def binary_cross_entropy_by_hand():
    x, y = floats(4), floats(1)
    p = tf.sigmoid(network(x, 1))
    loss = -y * tf.math.log(p + 1e-7) - (1 - y) * tf.math.log(1 - p + 1e-7)
    train.MomentumOptimizer(0.1, 0.9).minimize(loss)
    return [x], [p]


@model
def sigmoid_loss_of_a_library():
    x, labels = floats(4), floats(3)
    logits = network(x)
    train.RMSPropOptimizer(0.1).minimize(v1.losses.sigmoid_cross_entropy(labels, logits))
    return [x], [logits, tf.sigmoid(logits)]


@model
def scalar_regression():
    x, y = v1.placeholder(tf.float32), v1.placeholder(tf.float32)
    line = x * weight() + weight()
    train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(tf.pow(line - y, 2)) / 20)
    return [x], [line]


@model
def optimiser_written_with_assignments():
    x, y = floats(4), floats(4)
    hidden = dense(x, 5)
    restored = x + tf.tanh(dense(hidden * tf.ones_like(hidden), 4)) * 2 + 1
    weights = v1.trainable_variables()
    gradients, _ = tf.clip_by_global_norm(tf.gradients(squared_error(restored, y), weights), 1)
    for w, gradient in zip(weights, gradients, strict=True):
        speed = v1.Variable(tf.zeros(w.shape))
        w.assign(w - speed.assign(0.9 * speed + gradient))
    return [x], [restored]


@model
def detector_with_two_heads():
    x, boxes, labels = floats(4), floats(4), ints()
    trunk = dense(x, 5)
    grid, logits = tf.reshape(dense(trunk, 4), [-1, 2, 2]), dense(trunk, 3)
    loss = squared_error(tf.sigmoid(grid[:, 0]), boxes[:, :2])
    loss += squared_error(tf.exp(grid[:, 1]), boxes[:, 2:]) + cross_entropy(logits, labels)
    train.AdagradOptimizer(0.1).minimize(loss)
    return [x], [grid, logits]


@model
def q_network():
    state, action, target = floats(4), ints(), floats()
    values = network(state)
    chosen = tf.reduce_sum(values * tf.one_hot(action, 3), 1)
    train.AdamOptimizer().minimize(v1.losses.huber_loss(target, chosen))
    return [state], [values, tf.argmax(values, 1)]


@model
def recurrent_tagger():
    words, tags = ints(2), ints(2)
    embedded = tf.nn.embedding_lookup(weight(7, 4), tf.transpose(words))
    kernel = weight(4, 4)
    states = tf.scan(lambda state, x: tf.tanh(tf.matmul(state, kernel) + x), embedded)
    logits = tf.einsum("tbh,hc->btc", states, weight(4, 3))
    train.AdamOptimizer().minimize(cross_entropy(logits, tags))
    return [words], [logits]


@model
def training_switch():
    x, y, is_training = floats(4), floats(3), v1.placeholder(tf.bool, [])
    hidden = dense(x, 5)

    def noisy():
        tf.square(hidden)  # Nothing uses it, and only one branch computes it.
        return tf.nn.dropout(hidden, 0.5)

    result = dense(tf.cond(is_training, noisy, lambda: hidden), 3)
    train.AdamOptimizer().minimize(squared_error(result, y))
    return [x, is_training], [result]


@model
def autoencoder():
    x = floats(4)
    copy = tf.sigmoid(network(x, 4))
    train.AdamOptimizer().minimize(squared_error(x, copy))
    return [x], [copy]


@model
def adversarial():
    noise, real = floats(2), floats(4)
    fake = tf.tanh(network(noise, 4))
    first, second = weight(4, 5), weight(5, 1)
    on_real, on_fake = (tf.matmul(tf.nn.relu(tf.matmul(x, first)), second) for x in (real, fake))
    loss = tf.nn.sigmoid_cross_entropy_with_logits
    judge = loss(tf.ones_like(on_real), on_real) + loss(tf.zeros_like(on_fake), on_fake)
    train.AdamOptimizer().minimize(tf.reduce_mean(judge), var_list=[first, second])
    forger = tf.reduce_mean(loss(tf.ones_like(on_fake), on_fake))
    train.AdamOptimizer().minimize(forger, var_list=v1.trainable_variables()[:4])
    return [noise], [fake]


@model
def evaluation_without_an_optimiser():
    x, labels = floats(4), ints()
    logits = network(x)
    cross_entropy(logits, labels)
    classes = tf.argmax(logits, 1, tf.int32)
    accuracy(classes, labels)
    return [x], [logits, classes]


@model
def squared_error_without_an_optimiser():
    x = floats(4)
    result = network(x)
    squared_error(result, floats(3))
    return [x], [result]


@model
def distance_that_is_no_loss():
    x, known = floats(4), floats(3)
    return [x, known], [tf.reduce_sum(tf.square(network(x) - known), 1)]


@model
def sampled_softmax():
    words, context = ints(), v1.placeholder(tf.int64, [None, 1])
    vectors = tf.gather(weight(9, 4), words)
    loss = tf.nn.nce_loss(weight(9, 4), weight(9), context, vectors, 3, 9)
    train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(loss))
    return [words], [vectors]


@model
def penalty_and_an_unused_branch():
    x, y = floats(4), floats(3)
    hidden = dense(x, 5)
    tf.transpose(hidden)
    result = dense(hidden, 3)
    train.AdamOptimizer().minimize(squared_error(result, y) + tf.reduce_mean(tf.abs(hidden)))
    return [x], [result]


@model
def loss_in_a_branch_with_weights_of_its_own():
    x, tags = floats(4), ints()
    logits, prior = network(x), weight(3)
    chosen = tf.cond(
        tf.shape(logits)[0] > 1,
        lambda: tf.gather(tf.reshape(logits, [-1]), tags) + tf.gather(prior, tags),
        lambda: tf.gather(logits[0], tags),
    )
    train.AdamOptimizer().minimize(tf.reduce_mean(tf.reduce_logsumexp(logits, 1) - chosen))
    return [x], [logits]


@model
def what_recurrent_layers_leave():
    x, lengths = floats(4), ints()
    tf.expand_dims(tf.shape(x)[0], 0)
    tf.reduce_min(lengths)
    return [x, lengths], [network(x)[: tf.reduce_max(lengths)]]


@model
def behind_a_queue():
    example, label = v1.placeholder(tf.float32, [4]), v1.placeholder(tf.int32, [])
    x, labels = train.shuffle_batch([example, label], 8, 100, 10)
    x = tf.identity(x)
    logits = network(x)
    train.AdamOptimizer().minimize(cross_entropy(logits, labels))
    return [x], [logits]


@model
def behind_an_iterator_that_is_chosen_by_a_string():
    dataset = tf.data.Dataset.from_tensors((np.ones(4, np.float32), 1)).batch(2)
    v1.data.make_initializable_iterator(dataset).string_handle()
    x, labels = v1.data.Iterator.from_string_handle(
        v1.placeholder(tf.string, []), (tf.float32, tf.int32), ([None, 4], [None])
    ).get_next()
    logits = network(x)
    train.AdamOptimizer().minimize(cross_entropy(logits, labels))
    return [x], [logits]


@model
def behind_an_iterator_with_its_own_data():
    dataset = tf.data.Dataset.from_tensors((np.ones(4, np.float32), 1)).batch(2)
    x, labels = v1.data.make_one_shot_iterator(dataset).get_next()
    logits = network(x)
    train.AdamOptimizer().minimize(cross_entropy(logits, labels))
    return [x], [logits]


@model
def second_copy_for_inference():
    examples, labels = tf.queue.FIFOQueue(9, [tf.float32, tf.int32], [[4], []]).dequeue_many(2)
    kernel, x = weight(4, 3), floats(4)
    train.AdamOptimizer().minimize(cross_entropy(tf.matmul(examples, kernel), labels))
    return [x], [tf.nn.softmax(tf.matmul(x, kernel))]


@model
def with_a_vocabulary():
    words, y = v1.placeholder(tf.string, [None]), floats(3)
    entries = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2])
    ids = tf.lookup.StaticHashTable(entries, 0).lookup(words)
    result = dense(tf.nn.embedding_lookup(weight(3, 4), ids), 3)
    train.GradientDescentOptimizer(0.1).minimize(squared_error(result, y))
    return [words], [result]


def example_for(tensor):
    shape = [2 if size is None else size for size in tensor.shape] if tensor.shape else []
    constants = {tf.string: b"b", tf.bool: False, tf.int32: np.int32(1)}
    if tensor.dtype in constants:
        return np.full(shape, constants[tensor.dtype])
    # A scalar may be the share of a dropout's units to keep.
    return np.linspace(1, -1, np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


@pytest.fixture(params=["old style", "new style"])
def style(request):
    """Ref variables and dataflow loops, or resource variables and functions."""
    if request.param == "old style":
        v1.disable_resource_variables()
        v1.disable_control_flow_v2()
    yield
    v1.enable_resource_variables()
    v1.enable_control_flow_v2()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.usefixtures("style")
def test_the_printed_line_gives_the_prediction(name):
    with tf.Graph().as_default() as graph:
        inputs, outputs = MODELS[name]()
        feeds = {tensor.name: example_for(tensor) for tensor in inputs}
        saver, start = train.Saver(), [v1.global_variables_initializer(), v1.tables_initializer()]
        with tensorflow_session(graph) as session:
            session.run(start)
            saver.save(session, "./model")
            expected = session.run({tensor.name: tensor for tensor in outputs}, feeds)

    report = tenon_json("inspect", "model.meta")
    assert {entry["tensor"] for entry in report["outputs"]} == expected.keys()
    assert {entry["tensor"] for entry in report["inputs"]} == feeds.keys()
    words = shlex.split(report["run"])
    files = dict(word.split("=") for word in words if word.endswith(".npy"))
    for entry in report["inputs"]:
        np.save(Path(files[entry["name"]]), feeds[entry["tensor"]])
    got = results(*words[2:])
    for entry in report["outputs"]:
        assert_same(got[entry["name"]], expected[entry["tensor"]])
