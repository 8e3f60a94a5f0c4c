"""Ops that plans turn into others, and the rest of what other tools leave in graphs."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from oracle import (
    Case,
    Gradient,
    Refused,
    Session,
    TenonError,
    assert_same,
    bfloat16,
    doubles,
    sample,
    table,
)
from oracle.cases import tensorflow_session
from oracle.coverage import record_compared

test_conv = table(
    Case("Conv", sample(2, 9, 5, 3), sample(3, 2, 3, 4), strides=[1, 2, 1, 1], padding="SAME"),
    Case(
        "Conv",
        sample(2, 4, 6, 7),
        sample(3, 2, 2, 6),
        strides=[1] * 4,
        padding="VALID",
        groups=2,
        data_format="CHANNELS_FIRST",
        reference=lambda x, w: tf.transpose(
            tf.nn.conv2d(tf.transpose(x, [0, 2, 3, 1]), w, 1, "VALID"), [0, 3, 1, 2]
        ),
    ),
    Case("Conv", sample(2, 4, 5, 4, 2), sample(2, 2, 2, 2, 3), strides=[1] * 5, padding="SAME"),
    Case(
        "Conv",
        sample(2, 3, 5, 5, 2),
        sample(2, 2, 2, 3),
        strides=[1] * 4,
        padding="VALID",
        batch_dims=2,
    ),
    Case(
        "Conv",
        sample(1, 9, 3, 2),
        sample(2, 2, 2, 3),
        strides=[1] * 4,
        dilations=[1, 2, 1, 1],
        padding="EXPLICIT",
        explicit_paddings=[0, 0, 1, 2, 0, 1, 0, 0],
    ),
    Refused(
        "Conv",
        sample(1, 5, 5, 3),
        sample(2, 2, 2, 3),
        strides=[1] * 4,
        padding="SAME",
        match="channels",
    ),
)

test_sparse_matmul = table(
    Case("SparseMatMul", sample(3, 5), sample(4, 5), transpose_b=True, a_is_sparse=True),
    Case("SparseMatMul", sample(5, 3, dtype=bfloat16), sample(5, 4), transpose_a=True),
    Gradient("SparseMatMul", sample(3, 5), sample(5, 4)),
)


PADDINGS = [[0, 0], [1, 2], [2, 1], [0, 0]]


def padded_conv(x, weights, kind, **attrs):
    """TensorFlow needs the paddings to be a constant."""
    return getattr(tf.raw_ops, kind)(
        input=x, paddings=PADDINGS, filter=weights, strides=[1, 1, 2, 1], **attrs
    )


IMAGES_AND_FILTER = (sample(1, 5, 6, 3), sample(3, 3, 3, 4))

test_padded_conv = table(
    [
        [
            Case(padded_conv, *IMAGES_AND_FILTER, mode=mode, padding=padding, **attrs)
            for attrs in [
                {"kind": "FusedPadConv2D"},
                {
                    "kind": "FusedResizeAndPadConv2D",
                    "size": [7, 9],
                    "resize_align_corners": padding == "SAME",
                },
            ]
        ]
        for mode, padding in [("REFLECT", "VALID"), ("SYMMETRIC", "SAME")]
    ],
    # With small images, TensorFlow's kernel gives each the result of the first.
    Case(
        padded_conv,
        sample(3, 5, 6, 3),
        sample(3, 3, 3, 4),
        kind="FusedPadConv2D",
        mode="REFLECT",
        padding="VALID",
        reference=lambda x, w: tf.nn.conv2d(tf.pad(x, PADDINGS, "REFLECT"), w, [1, 2], "VALID"),
    ),
)


def graph_with(op, inputs, attrs):
    """A graph whose node "y" is the op. Its first input is fed, and `attrs` are protobuf's text."""
    with tf.Graph().as_default() as graph:
        tensors = [tf.compat.v1.placeholder(inputs[0].dtype, inputs[0].shape, "x")]
        tensors += [tf.constant(value) for value in inputs[1:]]
    graph_def = graph.as_graph_def()
    node = graph_def.node.add(name="y", op=op, input=[tensor.op.name for tensor in tensors])
    for name, text in attrs.items():
        text_format.Parse(text, node.attr[name])
    return graph_def


def run(graph_def, x, fetches=("y:0",)):
    session = Session(graph_def)
    results = session.run(fetches, {"x:0": x})
    record_compared(session)
    return results, session.steps


def listed(field, items):
    return f"list {{ {field}: {list(items)} }}"


STEPS = {
    "Relu": tf.nn.relu,
    "Relu6": tf.nn.relu6,
    "Elu": tf.nn.elu,
    "Tanh": tf.tanh,
    "Sigmoid": tf.sigmoid,
    "LeakyRelu": lambda x: tf.nn.leaky_relu(x, 0.3),
    "GeluExact": tf.nn.gelu,
    "GeluApproximate": lambda x: tf.nn.gelu(x, approximate=True),
    "_MklSwish": tf.nn.silu,
    "_MklFusedMish": lambda x: x * tf.tanh(tf.nn.softplus(x)),
}
WINDOW = {"strides": listed("i", [1, 2, 2, 1]), "padding": "s: 'SAME'"}
PRODUCTS = {
    "_FusedMatMul": ((3, 5), (4, 5), {"transpose_b": "b: true"}, lambda a, b: a @ b.T),
    "_MklFusedBatchMatMulV2": (
        (2, 5, 3),
        (2, 5, 4),
        {"adj_x": "b: true"},
        lambda a, b: a.swapaxes(1, 2) @ b,
    ),
    "_FusedConv2D": (
        (2, 6, 7, 3),
        (3, 3, 3, 4),
        WINDOW,
        lambda x, w: tf.nn.conv2d(x, w, 2, "SAME"),
    ),
    "_FusedDepthwiseConv2dNative": (
        (2, 6, 7, 2),
        (3, 3, 2, 2),
        WINDOW,
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
    ),
    "_FusedConv3D": (
        (1, 3, 4, 4, 2),
        (2, 2, 2, 2, 4),
        {"strides": listed("i", [1] * 5), "padding": "s: 'VALID'"},
        lambda x, w: tf.nn.conv3d(x, w, [1] * 5, "VALID"),
    ),
}


@pytest.mark.parametrize(
    ("op", "steps"),
    [
        *((op, ["BiasAdd", "Add", "Relu"]) for op in PRODUCTS),
        *(("_FusedMatMul", ["BiasAdd", step]) for step in STEPS),
        ("_FusedConv2D", ["FusedBatchNorm", "Relu6"]),
        ("_MklFusedBatchMatMulV2", ["Mul", "Add"]),
    ],
)
def test_fused_products(op, steps):
    x_shape, weights_shape, attrs, product = PRODUCTS[op]
    inputs = [sample(*x_shape), sample(*weights_shape, seed=1)]
    y = product(*inputs)
    for step in steps:
        if step == "FusedBatchNorm":
            inputs += [sample(4, low=0.5, high=2, seed=seed) for seed in range(4)]
            scale, offset, mean, variance = inputs[-4:]
            y = (y - mean) / np.sqrt(variance + np.float32(0.01)) * scale + offset
        elif step in STEPS:
            y = STEPS[step](y)
        else:
            inputs.append(sample(*{"BiasAdd": [4], "Add": y.shape, "Mul": []}[step]))
            y = y * inputs[-1] if step == "Mul" else y + inputs[-1]
    attrs = attrs | {
        "T": "type: DT_FLOAT",
        "num_args": f"i: {len(inputs) - 2}",
        "fused_ops": listed("s", steps),
    }
    attrs |= {"epsilon": "f: 0.01", "leakyrelu_alpha": "f: 0.3"}
    (result,), _ = run(graph_with(op, inputs, attrs), inputs[0])
    assert_same(result, np.array(y))


def test_what_grappler_fused_is_one_step_again_and_is_written_back_as_it_was():
    inputs = [sample(2, 6, 7, 3), sample(3, 3, 3, 4), sample(4)]
    attrs = WINDOW | {"T": "type: DT_FLOAT", "TArgs": "list { type: DT_FLOAT }", "num_args": "i: 1"}
    graph_def = graph_with(
        "_FusedConv2D", inputs, attrs | {"fused_ops": listed("s", ["BiasAdd", "Relu"])}
    )
    (result,), steps = run(graph_def, inputs[0])
    assert len(steps) == 1
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(Session(graph_def).graph_def(), name="")
    with tensorflow_session(graph) as oracle:
        assert_same(result, oracle.run("y:0", {"x:0": inputs[0]}))


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (["BiasAdd", "Requantize"], "step 'Requantize'"),
        (["BiasAdd", "Add"], "more than 1"),
        ([], "not 1"),
    ],
)
def test_steps_must_be_known_and_have_their_arguments(steps, cause):
    inputs = [sample(2, 3), sample(3, 4), sample(4)]
    attrs = {"T": "type: DT_FLOAT", "num_args": "i: 1", "fused_ops": listed("s", steps)}
    with pytest.raises(TenonError, match=cause):
        run(graph_with("_FusedMatMul", inputs, attrs), inputs[0])


@pytest.mark.parametrize(
    ("op", "count", "attrs", "reference"),
    [
        *((op, 0, {}, STEPS[op]) for op in ["_MklSwish", "_MklFusedMish"]),
        (
            "_UnaryOpsComposition",
            0,
            {"op_names": listed("s", ["Abs", "Sqrt"])},
            lambda x: np.sqrt(abs(x)),
        ),
        (
            "_MklFusedInstanceNorm",
            2,
            {"reduction_axes": listed("i", [1, 2]), "fused_ops": listed("s", ["Relu"])},
            lambda x, scale, offset: tf.nn.relu(
                tf.nn.batch_normalization(
                    x, *tf.nn.moments(x, [1, 2], keepdims=True), offset, scale, 1e-4
                )
            ),
        ),
        (
            "_FusedBatchNormEx",
            4,
            {"U": "type: DT_FLOAT", "is_training": "b: false", "activation_mode": "s: 'Relu'"},
            lambda x, scale, offset, *moments: tf.nn.relu(
                tf.nn.batch_normalization(x, *moments, offset, scale, 1e-4)
            ),
        ),
        (
            "_MklLayerNorm",
            2,
            {},
            lambda x, scale, offset: tf.nn.batch_normalization(
                x, *tf.nn.moments(x, [-1], keepdims=True), offset, scale, 1e-3
            ),
        ),
    ],
)
def test_fused_activations(op, count, attrs, reference):
    inputs = [sample(2, 3, 2, 8), *(sample(8, low=0.5, high=2, seed=seed) for seed in range(count))]
    (result,), _ = run(graph_with(op, inputs, attrs | {"T": "type: DT_FLOAT"}), inputs[0])
    assert_same(result, np.array(reference(*inputs)))


@pytest.mark.parametrize("attr", ["segment_func", "segment_funcdef_name", None])
def test_a_tensorrt_engine_runs_its_native_function(attr):
    inputs = [sample(2, 3), sample(3, 4)]
    native = tf.function(lambda a, b: (tf.nn.relu(a @ b), -a)).get_concrete_function(*inputs)
    name = native.function_def.signature.name
    attrs = dict.fromkeys(["InT", "OutT"], "list { type: [DT_FLOAT, DT_FLOAT] }")
    attrs["serialized_segment"] = "s: 'an engine'"
    if attr:
        attrs[attr] = f"func {{ name: '{name}' }}" if attr == "segment_func" else f"s: '{name}'"
    graph_def = graph_with("TRTEngineOp", inputs, attrs)
    graph_def.library.function.append(native.function_def)
    if attr is None:
        with pytest.raises(TenonError, match="only a TensorRT engine"):
            run(graph_def, inputs[0])
        return
    for got, want in zip(
        run(graph_def, inputs[0], ["y:0", "y:1"])[0], native(*inputs), strict=True
    ):
        assert_same(got, want.numpy())


@pytest.mark.parametrize("op", ["Addons>GatherTree", "GatherTree"])
def test_gather_tree(op):
    tokens, parents = (
        sample(6, 4, 3, dtype=np.int32, low=0),
        sample(6, 4, 3, dtype=np.int32, low=0, high=3),
    )
    lengths, end = np.int32([6, 3, 0, 9]), np.int32(7)
    expected = np.full_like(tokens, end)
    for example, beam in np.ndindex(4, 3):
        path, at = [], beam
        for step in reversed(range(min(lengths[example], 6))):
            path.insert(0, tokens[step, example, at])
            at = parents[step, example, at]
        length = [*path, end].index(end)
        expected[:length, example, beam] = path[:length]
    attrs = {"T": "type: DT_INT32"}
    assert_same(run(graph_with(op, [tokens, parents, lengths, end], attrs), tokens)[0][0], expected)
    with pytest.raises(TenonError, match="parent 3 is not in"):
        run(graph_with(op, [tokens, parents * 0 + 3, lengths, end], attrs), tokens)


UNITS = 4
GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def keras_cell(mode, features, seed):
    """A cell with random weights, and its matrices and biases as Keras hands them to cuDNN."""
    cell = {
        "lstm": lambda: keras.layers.LSTMCell(UNITS),
        "gru": lambda: keras.layers.GRUCell(UNITS),
    }.get(mode, lambda: keras.layers.SimpleRNNCell(UNITS, mode.removeprefix("rnn_")))()
    cell.build((None, features))
    width = GATES[mode] * UNITS
    kernels = [sample(features, width, seed=seed) / 2, sample(UNITS, width, seed=seed + 9) / 2]
    biases = sample(2, width, seed=seed)
    cell.set_weights([*kernels, biases if mode == "gru" else biases.sum(0)])
    order = np.arange(width).reshape(-1, UNITS)[[1, 0, 2] if mode == "gru" else slice(None)].ravel()
    return cell, [kernel.T[order].ravel() for kernel in kernels], biases[:, order].ravel()


def keras_stack(mode, x, states, lengths, directions):
    """The parameters, and the outputs for them, of layers that are applied a step at a time."""
    matrices, biases, finals = [], [], []
    for first in range(0, len(states[0]), directions):
        y = np.zeros((*x.shape[:2], directions, UNITS), np.float32)
        for direction in range(directions):
            cell, its_matrices, its_biases = keras_cell(mode, x.shape[-1], first + direction)
            matrices += its_matrices
            biases.append(its_biases)
            state = [part[first + direction] for part in states]
            for t in range(len(x))[:: -1 if direction else 1]:
                output, after = cell(x[t], state)
                is_live = (t < lengths)[:, None]
                y[t, :, direction] = np.where(is_live, output, 0)
                state = [np.where(is_live, *pair) for pair in zip(after, state, strict=True)]
            finals.append(state)
        x = y.reshape(*x.shape[:2], -1)
    return np.concatenate(matrices + biases), [x, *np.stack(finals, 1)]


@pytest.mark.parametrize(
    ("op", "mode", "layers", "directions", "time_major"),
    [
        ("CudnnRNN", "lstm", 1, 1, True),
        ("CudnnRNN", "rnn_relu", 2, 1, True),
        ("CudnnRNNV2", "rnn_tanh", 1, 2, True),
        ("CudnnRNNV3", "gru", 1, 1, False),
        ("CudnnRNNV3", "lstm", 2, 2, False),
        ("CudnnRNNV3", "gru", 2, 2, True),
    ],
)
def test_cudnn_layers_compute_what_keras_does(op, mode, layers, directions, time_major):
    x = sample(5, 3, 6)
    states = [
        sample(layers * directions, 3, UNITS, seed=seed) for seed in range(1 + (mode == "lstm"))
    ]
    lengths = np.int32([5, 2, 4] if op == "CudnnRNNV3" else [5] * 3)
    parameters, expected = keras_stack(mode, x, states, lengths, directions)

    def laid_out(value):
        return value if time_major else value.swapaxes(0, 1)

    attrs = {"sequence_lengths": lengths, "time_major": time_major} if op == "CudnnRNNV3" else {}
    with tf.Graph().as_default() as graph:
        outputs = getattr(tf.raw_ops, op)(
            input=tf.compat.v1.placeholder(tf.float32, [None, None, 6], "x"),
            input_h=tf.compat.v1.placeholder_with_default(laid_out(states[0]), [None, None, UNITS]),
            input_c=laid_out(states[1]) if mode == "lstm" else 0.0,
            params=parameters,
            rnn_mode=mode,
            direction=["unidirectional", "bidirectional"][directions - 1],
            **attrs,
        )
    results, _ = run(graph.as_graph_def(), laid_out(x), outputs[: len(expected)])
    for got, want in zip(results, expected, strict=True):
        assert_same(got, laid_out(want))


def cudnn_tanh(x, state, parameters):
    parameters = tf.ensure_shape(parameters, [12])
    return tf.raw_ops.CudnnRNN(
        input=x, input_h=state, input_c=np.float64(0), params=parameters, rnn_mode="rnn_tanh"
    )[:2]


def plain_tanh(x, state, parameters):
    kernel, recurrent_kernel, biases = (
        tf.reshape(part, [2, 2]) for part in tf.split(parameters, 3)
    )
    outputs = [state[0]]
    for t in range(3):
        total = x[t] @ tf.transpose(kernel) + outputs[-1] @ tf.transpose(recurrent_kernel)
        outputs.append(tf.tanh(total + biases[0] + biases[1]))
    return tf.stack(outputs[1:]), outputs[-1][None]


test_cudnn_derivatives = table(
    Gradient(
        cudnn_tanh,
        doubles(3, 1, 2),
        doubles(1, 1, 2),
        doubles(12),
        reference=plain_tanh,
        views=["shapes"],
    )
)
