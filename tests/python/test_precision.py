"""Models that are loaded in bfloat16 or int8."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tenon

# The least error shows that weights were rounded at all.
ERRORS = {"bfloat16": (5e-4, 0.01), "int8": (2e-3, 0.04)}
each_precision = pytest.mark.parametrize("precision", ERRORS)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


TABLE, MATRIX = normal(4100, 64), normal(64, 300) / 8
IDS = np.int32([[4099, 0, 7], [5, 5, 2048]])


def error_of(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


def assert_rounded(got, wanted, precision):
    least, most = ERRORS[precision]
    assert got.dtype == np.float32
    assert least < error_of(got, wanted) < most


def save(path, function, spec, **weights):
    module = tf.Module()
    module.weights = {name: tf.Variable(value) for name, value in weights.items()}
    serve = tf.function(lambda x: {"y": function(x, **module.weights)}).get_concrete_function(spec)
    tf.saved_model.save(module, path, serve)
    frozen = convert_variables_to_constants_v2(serve).graph.as_graph_def()
    (path / "frozen.pb").write_bytes(frozen.SerializeToString())
    return lambda x: serve(tf.constant(x))["y"].numpy()


@pytest.fixture
def lookup(tmp_path):
    """The folder of a model that multiplies a table's rows, and its exact result."""
    spec = tf.TensorSpec([None, None], tf.int32)
    exact = save(tmp_path, lambda x, a, b: tf.gather(a, x) @ b, spec, a=TABLE, b=MATRIX)
    return tmp_path, exact(IDS)


def only(outputs):
    [output] = outputs.values()
    return output


@each_precision
@pytest.mark.parametrize("name", ["", "frozen.pb"])
def test_a_table_and_a_product_are_rounded(lookup, precision, name):
    folder, exact = lookup
    assert_rounded(only(tenon.load(folder / name, precision=precision)(IDS)), exact, precision)
    assert error_of(only(tenon.load(folder / name)(IDS)), exact) < 1e-6


@each_precision
def test_a_table_that_a_product_reads_too(tmp_path, precision):
    def tied(x, table):
        return tf.matmul(tf.gather(table, x), table, transpose_b=True)

    exact = save(tmp_path, tied, tf.TensorSpec([None], tf.int32), table=TABLE)
    model = tenon.load(tmp_path, precision=precision)
    assert_rounded(model(IDS[0])["y"], exact(IDS[0]), precision)
    with pytest.raises(tenon.Error, match="4100"):
        model([4100])


@each_precision
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_convolutions_of_every_kind(tmp_path, precision, layout):
    def network(x, stem, expand, each, project, grouped):
        if layout == "NCHW":
            x = tf.transpose(x, [0, 2, 3, 1])
        x = tf.nn.relu(tf.nn.conv2d(x, stem, 2, "SAME") * 0.2 + 0.1)
        y = tf.nn.relu6(tf.nn.conv2d(x, expand, 1, "SAME") / 4)
        y = tf.nn.silu(tf.nn.depthwise_conv2d(y, each, [1] * 4, "SAME") / 3)
        x += tf.nn.conv2d(y, project, 1, "VALID") / 8
        return tf.nn.conv2d(x, grouped, 1, "SAME")

    shapes = {"stem": (3, 3, 3, 32), "expand": (1, 1, 32, 96), "each": (3, 3, 96, 1)}
    shapes |= {"project": (1, 1, 96, 32), "grouped": (3, 3, 16, 32)}
    images = normal(3, 90, 80, 3) * np.float32([1, 100, 0.01]).reshape(3, 1, 1, 1)
    images = images.transpose(0, 3, 1, 2).copy() if layout == "NCHW" else images
    weights = {name: normal(*shape) for name, shape in shapes.items()}
    exact = save(tmp_path, network, tf.TensorSpec([None, *images.shape[1:]]), **weights)
    model = tenon.load(tmp_path, precision=precision)
    together = model(images)["y"]
    for image, got, wanted in zip(images, together, exact(images), strict=True):
        assert_rounded(got, wanted, precision)
        assert error_of(model(image[None])["y"][0], got) < 1e-6
    assert model(images[:0])["y"].shape == (0, 45, 40, 32)


@each_precision
@pytest.mark.parametrize("shape", [(2, 61, 47), (3, 7, 7), (1, 1, 1)], ids=str)
def test_residual_blocks(tmp_path, precision, shape):
    """In bfloat16, what passes between these layers is held in that format."""

    def conv(x, kernel, stride=1):
        return tf.nn.conv2d(x, kernel / np.prod(kernel.shape[:3]) ** 0.5, stride, "SAME")

    def network(x, stem, reduce, spatial, expand, pooled, head):
        x = tf.nn.max_pool2d(conv(x, stem), 2, 1, "SAME")
        for activation in (tf.nn.relu, tf.nn.gelu):
            y = activation(conv(activation(conv(x, reduce)), spatial))
            x = activation(conv(y, expand) + x)
        # The product has one pixel, which the residual broadcasts.
        x = tf.nn.relu(conv(x, pooled, 64) + x)
        return conv(x, head, 2)

    shapes = {"stem": (3, 3, 3, 88), "reduce": (1, 1, 88, 32), "spatial": (3, 3, 32, 32)}
    shapes |= {"expand": (1, 1, 32, 88), "pooled": (1, 1, 88, 88), "head": (3, 3, 88, 16)}
    weights = {name: normal(*shape) for name, shape in shapes.items()}
    exact = save(tmp_path, network, tf.TensorSpec([None, None, None, 3]), **weights)
    images = normal(*shape, 3)
    results = [tenon.load(tmp_path, precision=precision, threads=n)(images)["y"] for n in (1, 3)]
    assert_rounded(results[0], exact(images), precision)
    np.testing.assert_array_equal(*results)


def test_pooling_of_a_padded_image_between_products(tmp_path):
    def network(x, first, second):
        x = tf.pad(tf.nn.conv2d(x, first, 1, "SAME") - 6, [[0, 0], [1, 1], [1, 1], [0, 0]])
        return tf.nn.conv2d(tf.nn.max_pool2d(x, 3, 2, "VALID"), second, 1, "SAME")

    weights = {"first": normal(3, 3, 3, 40), "second": normal(1, 1, 40, 16)}
    exact = save(tmp_path, network, tf.TensorSpec([None, 9, 8, 3]), **weights)
    images = normal(2, 9, 8, 3)
    got = tenon.load(tmp_path, precision="bfloat16")(images)["y"]
    assert_rounded(got, exact(images), "bfloat16")


@each_precision
def test_a_last_layer_with_few_outputs_stays_exact(tmp_path, precision):
    exact = save(tmp_path, lambda x, w: x @ w, tf.TensorSpec([None, 4100]), w=TABLE[:, :3])
    x = normal(2, 4100)
    assert error_of(tenon.load(tmp_path, precision=precision)(x)["y"], exact(x)) < 1e-6


@each_precision
@pytest.mark.parametrize("name", ["", "frozen.pb"])
def test_saving_and_pickling_keep_the_exact_weights(lookup, precision, name):
    folder, exact = lookup
    model = tenon.load(folder / name, precision=precision)
    rounded = only(model(IDS))
    if name:
        tenon.save_graph(model.graph, folder / "copy")
    else:
        tenon.save_model(model, folder / "copy")
    assert error_of(only(tenon.load(folder / "copy")(IDS)), exact) < 1e-6
    np.testing.assert_array_equal(only(pickle.loads(pickle.dumps(model))(IDS)), rounded)


@pytest.mark.parametrize("name", ["", "frozen.pb"])
@pytest.mark.parametrize("damage", [lambda size: b"", lambda size: b"x" * size])
def test_runs_need_no_file_but_saves_do(lookup, name, damage):
    folder, exact = lookup
    model = tenon.load(folder / name, precision="int8")
    for path in folder.rglob("*"):
        if path.is_file():
            path.write_bytes(damage(path.stat().st_size))
    assert_rounded(only(model(IDS)), exact, "int8")
    with pytest.raises(tenon.Error, match="has changed since the model was loaded"):
        pickle.dumps(model)


def test_a_damaged_checkpoint_does_not_load(lookup):
    folder, _ = lookup
    [data] = folder.glob("variables/*.data-*")
    content = bytearray(data.read_bytes())
    content[len(content) // 2] ^= 1
    data.write_bytes(content)
    with pytest.raises(tenon.Error, match="checksum"):
        tenon.load(folder, precision="int8")


@each_precision
def test_an_assignment_reaches_the_rounded_weights(precision):
    graph = tenon.Graph()
    weights, x = graph.variable("w", MATRIX), graph.input("x", "float32", (None, 64))
    session = tenon.Session(graph, precision=precision)
    y, halve = x @ weights, weights.assign(weights / 2)
    assert_rounded(session.run(y, {x: TABLE[:5]}), TABLE[:5] @ MATRIX, precision)
    session.run(halve)
    assert_rounded(session.run(y, {x: TABLE[:5]}), TABLE[:5] @ MATRIX / 2, precision)
    np.testing.assert_array_equal(session.run(weights), MATRIX / 2)


def test_an_unknown_precision_is_refused(lookup):
    with pytest.raises(tenon.Error, match="float32, bfloat16 or int8, not 'float16'"):
        tenon.load(lookup[0], precision="float16")
