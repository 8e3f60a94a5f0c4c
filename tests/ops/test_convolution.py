"""Each convolution is checked with both its gradients.

TensorFlow's CPU kernels lack some mixtures of dilations, groups and layouts. The reference for
those is a sum over the filter's taps, which TensorFlow differentiates.
"""

import itertools

import numpy as np
import tensorflow as tf

from oracle import FLOATING, Case, Gradient, Refused, sample, table

GRADIENTS = {
    "Conv2D": ("Conv2DBackpropInput", "Conv2DBackpropFilter"),
    "Conv3D": ("Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"),
    "DepthwiseConv2dNative": (
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
    ),
}


class Convolution:
    """`image` has its channels last. `padding` is a name, or a pair for each spatial axis."""

    def __init__(self, op, image, taps, padding="SAME", strides=None, dilations=None, first=False):
        self.op, self.image, self.taps, self.padding = op, image, taps, padding
        self.rank = len(image) - 2
        self.strides = strides or [1] * self.rank
        self.dilations = dilations or [1] * self.rank
        self.order = [0, self.rank + 1, *range(1, self.rank + 1)] if first else range(len(image))
        self.is_depthwise = op == "DepthwiseConv2dNative"
        self.channels = taps[-1] * (taps[-2] if self.is_depthwise else 1)

    def arrange(self, entries):
        return [entries[axis] for axis in self.order]

    def attrs(self):
        attrs = {
            "strides": self.arrange([1, *self.strides, 1]),
            "dilations": self.arrange([1, *self.dilations, 1]),
            "data_format": "".join(self.arrange("NHWC" if self.rank == 2 else "NDHWC")),
            "padding": self.padding,
        }
        if not isinstance(self.padding, str):
            pairs = self.arrange([(0, 0), *self.padding, (0, 0)])
            attrs.update(padding="EXPLICIT", explicit_paddings=tf.nest.flatten(pairs))
        return attrs

    def axes(self):
        """The padding and the size of the output along each spatial axis."""
        for i, (size, stride) in enumerate(zip(self.image[1:-1], self.strides, strict=True)):
            extent = (self.taps[i] - 1) * self.dilations[i] + 1
            if self.padding == "SAME":
                total = max(0, (size - 1) // stride * stride + extent - size)
                pair = (total // 2, total - total // 2)
            else:
                pair = (0, 0) if self.padding == "VALID" else self.padding[i]
            yield pair, (size + sum(pair) - extent) // stride + 1

    def by_taps(self, x, w):
        pairs, sizes = zip(*self.axes(), strict=True)
        x = tf.pad(tf.transpose(x, np.argsort(self.order)), [(0, 0), *pairs, (0, 0)])
        inputs = 1 if self.is_depthwise else self.taps[-2]
        groups = self.image[-1] // inputs
        for axis, size in enumerate(sizes):
            reach = np.arange(self.taps[axis]) * self.dilations[axis]
            x = tf.gather(
                x, np.arange(size)[:, None] * self.strides[axis] + reach, axis=2 * axis + 1
            )
        spatial = range(1, 2 * self.rank + 1)
        x = tf.transpose(x, [0, *spatial[::2], *spatial[1::2], 2 * self.rank + 1])
        count = int(np.prod(self.taps[:-2]))
        x = tf.reshape(x, [-1, count, groups, inputs])
        w = tf.reshape(w, [count, inputs, groups, -1])
        y = tf.reshape(tf.einsum("ptgi,tigo->pgo", x, w), [-1, *sizes, self.channels])
        return tf.transpose(y, self.order)

    def inputs(self, dtype):
        """An image, a filter and a gradient of the output."""
        out = [self.image[0], *(size for _, size in self.axes()), self.channels]
        shapes = [self.arrange(self.image), self.taps, self.arrange(out)]
        return [sample(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes)]

    def with_gradients(self):
        """The three ops, and their reference."""
        shape = self.arrange(self.image)
        to_input, to_filter = (getattr(tf.raw_ops, name) for name in GRADIENTS[self.op])

        def with_gradients(x, w, dy, **attrs):
            return [
                getattr(tf.raw_ops, self.op)(input=x, filter=w, **attrs),
                to_input(input_sizes=shape, filter=w, out_backprop=dy, **attrs),
                to_filter(input=x, filter_sizes=self.taps, out_backprop=dy, **attrs),
            ]

        def reference(x, w, dy):
            y = self.by_taps(x, w)
            return [y, *map(tf.convert_to_tensor, tf.gradients(y, [x, w], dy))]

        with_gradients.__name__ = self.op
        return with_gradients, reference

    def case(self, dtype=np.float32, native=False, kind=Case):
        ops, reference = self.with_gradients()
        return kind(
            ops, *self.inputs(dtype), reference=None if native else reference, **self.attrs()
        )

    def derivatives(self, native=False):
        return self.case(np.float64, native, Gradient)


def conv(image, taps, *args, **options):
    return Convolution("Conv2D" if len(image) == 4 else "Conv3D", image, taps, *args, **options)


def depthwise(*args, **options):
    return Convolution("DepthwiseConv2dNative", *args, **options)


test_against_tensorflows_kernels = table(
    [
        make(image, taps, padding, [stride] * (len(image) - 2)).case(native=True)
        for make, image, taps in [
            (conv, (2, 9, 20, 3), (3, 4, 3, 21)),
            (conv, (2, 5, 6, 7, 2), (2, 3, 3, 2, 5)),
            (depthwise, (2, 8, 19, 21), (3, 3, 21, 1)),
        ]
        for padding, stride in itertools.product(["SAME", "VALID"], [1, 2])
    ],
    conv((1, 6, 7, 3), (3, 3, 3, 4), [(1, 4), (2, 0)]).case(native=True),
    depthwise((1, 6, 7, 3), (3, 3, 3, 2), [(1, 2), (2, 0)]).case(native=True),
    conv((2, 5, 5, 18), (1, 1, 18, 24)).case(native=True),
    conv((2, 5, 5, 18), (1, 1, 18, 24), strides=[2, 3]).case(native=True),
    conv((1, 5, 5, 4), (1, 1, 4, 8), [(1, 0), (0, 2)]).case(native=True),
    conv((2, 1, 30, 5), (1, 5, 5, 16)).case(native=True),
    conv((1, 2, 2, 3), (5, 5, 3, 4)).case(native=True),
)

test_blocks = table(
    conv((1, 7, 9, 70), (3, 3, 70, 33)).case(native=True),
    conv((1, 3, 3, 530), (1, 2, 530, 5)).case(native=True),
    conv((2, 36, 38, 3), (7, 7, 3, 16), strides=[2, 2]).case(native=True),
    conv((1, 26, 26, 1), (24, 24, 1, 2)).case(),
    depthwise((1, 24, 30, 40), (3, 3, 40, 1)).case(native=True),
)

test_ways_of_sharing_the_gradients = table(
    conv((5, 12, 13, 17), (3, 3, 17, 9)).case(native=True),
    conv((5, 12, 13, 17), (3, 3, 17, 9), strides=[2, 2]).case(native=True),
    conv((1, 3, 3, 180), (3, 3, 180, 170)).case(native=True),
    conv((2, 6, 7, 16), (2, 3, 16, 3), [(2, 0), (3, 1)]).case(native=True),
    conv((1, 4, 9, 8, 16), (2, 3, 2, 16, 3), dilations=[1, 2, 3]).case(),
    conv((3, 2, 600, 1), (1, 3, 1, 4)).case(native=True),
    depthwise((5, 14, 15, 35), (3, 3, 35, 1), strides=[2, 2]).case(native=True),
)

test_dilations_groups_and_layouts = table(
    conv((2, 9, 11, 3), (3, 2, 3, 5), dilations=[2, 3]).case(),
    conv((1, 9, 11, 3), (2, 3, 3, 5), "VALID", [2, 1], [3, 2]).case(),
    conv((1, 5, 6, 7, 2), (2, 2, 3, 2, 4), dilations=[2, 1, 2], first=True).case(),
    conv((2, 6, 7, 3), (3, 2, 3, 5), [(1, 2), (0, 3)], [2, 1], first=True).case(),
    [conv((1, 5, 6, 6), (3, 3, 2, 3 * outputs)).case() for outputs in (1, 5, 8, 16, 28)],
    conv((1, 5, 6, 4), (1, 1, 2, 200)).case(),
    conv((1, 5, 6, 4), (2, 2, 1, 8)).case(),
    depthwise((1, 9, 11, 17), (3, 3, 17, 1), dilations=[2, 3]).case(),
    depthwise((2, 6, 7, 6), (2, 3, 6, 3), first=True).case(),
)


def with_a_nan_in_one_group(x, w):
    y = tf.nn.conv2d(x + np.float32([0, 0, np.nan, 0, 0, 0, 0, 0]), w, 1, "SAME")
    return tf.math.is_nan(y)


test_narrow_groups = table(
    [
        conv((2, 5, 7, 11 * inputs), (3, 3, inputs, 11 * outputs)).case()
        for inputs, outputs in [(1, 1), (2, 2), (4, 4), (8, 8), (3, 5), (7, 2)]
    ],
    conv((1, 9, 11, 20), (3, 2, 4, 20), "VALID", [2, 1], [1, 2]).case(),
    conv((1, 20, 21, 40), (1, 1, 4, 40)).case(),
    conv((1, 3, 4, 5, 6), (2, 2, 3, 1, 6)).case(),
    conv((2, 6, 70, 1), (5, 4, 1, 1)).case(),
    conv((1, 9, 40, 1), (3, 3, 1, 1), "VALID", [2, 1], [1, 2]).case(),
    conv((1, 1, 4, 20, 1), (1, 2, 3, 1, 1)).case(),
    Case(with_a_nan_in_one_group, sample(1, 4, 4, 8), sample(3, 3, 2, 8)),
)

test_depthwise_windows = table(
    [
        depthwise((1, 6, 18, 19), (3, size, 19, 1), strides=[1, stride]).case()
        for size, stride in [(1, 1), (2, 1), (3, 3), (5, 1), (5, 2), (7, 1), (7, 2)]
    ],
    [depthwise((1, 3, width, 16), (3, 3, 16, 1)).case(native=True) for width in range(1, 9)],
    depthwise((1, 2, 2, 16), (3, 3, 16, 1), [(4, 4), (4, 4)]).case(),
)

ONES = {"strides": [1, 1, 1, 1], "padding": "SAME"}
VALID = {**ONES, "padding": "VALID"}

test_dtypes = table(
    [make((1, 4, 5, 2), (2, 2, 2, 3)).case(np.float64, native=True) for make in (conv, depthwise)],
    conv((1, 3, 4, 5, 2), (2, 2, 2, 2, 3)).case(np.float64, native=True),
    conv((1, 4, 5, 4), (2, 2, 2, 6)).case(np.float64),
    [
        Case("Conv2D", sample(1, 4, 5, 2, dtype=t), sample(2, 1, 2, 3, dtype=t), **ONES)
        for t in [*FLOATING, np.int32]
    ],
    Case(
        "Conv2DBackpropInput",
        [1, 4, 5, 2],
        sample(2, 2, 2, 3, dtype=np.int32),
        sample(1, 4, 5, 3, dtype=np.int32),
        **ONES,
    ),
)

test_odd_sizes = table(
    conv((0, 4, 4, 2), (3, 3, 2, 3)).case(native=True),
    Case("DepthwiseConv2dNative", sample(0, 4, 4, 2), sample(3, 3, 2, 3), **ONES),
    Case("Conv2D", sample(1, 2, 4, 2), sample(3, 3, 2, 3), **VALID),
    Case("Conv2DBackpropInput", [4, 5], sample(2, 2, 2, 3), sample(2, 4, 5, 3), **ONES),
)

test_refusals = table(
    Refused("Conv2D", sample(4, 4, 2), sample(3, 3, 2, 3), **ONES, match="rank 4"),
    Refused("Conv2D", sample(1, 4, 4, 2), sample(3, 2, 3), **ONES, match="rank 4"),
    Refused("Conv2D", sample(1, 4, 4, 3), sample(3, 3, 2, 3), **ONES, match="3 channels"),
    Refused("Conv2D", sample(1, 4, 4, 3), sample(3, 3, 0, 3), **ONES, match="3 channels"),
    Refused("Conv2D", sample(1, 4, 4, 4), sample(3, 3, 2, 3), **ONES, match="2 groups"),
    Refused("Conv2D", sample(1, 2, 2, 2), sample(5, 5, 2, 3), **VALID, match="does not fit"),
    Refused(
        "DepthwiseConv2dNative", sample(1, 4, 4, 4), sample(3, 3, 2, 1), **ONES, match="channels"
    ),
    Refused(
        "Conv2DBackpropInput",
        [1, 4, 4, 2],
        sample(3, 3, 2, 3),
        sample(1, 5, 4, 3),
        **ONES,
        match="out_backprop",
    ),
    Refused(
        "Conv2DBackpropFilter",
        sample(1, 4, 4, 2),
        [3, 3, 2, 4],
        sample(1, 4, 4, 3),
        **ONES,
        match="out_backprop",
    ),
)


test_derivatives = table(
    conv((2, 5, 6, 2), (3, 2, 2, 3), strides=[2, 1]).derivatives(native=True),
    conv((2, 3, 4, 5, 2), (2, 2, 3, 2, 3), "VALID", [1, 2, 1]).derivatives(native=True),
    depthwise((2, 5, 6, 3), (3, 2, 3, 2), strides=[2, 2]).derivatives(native=True),
    conv((1, 6, 5, 4), (2, 2, 2, 6), [(1, 2), (0, 1)], [1, 2], [2, 1], first=True).derivatives(),
    conv((1, 3, 4, 5, 2), (2, 2, 2, 2, 2), dilations=[2, 1, 2], first=True).derivatives(),
    depthwise((1, 5, 6, 2), (2, 2, 2, 2), [(1, 0), (2, 1)], None, [2, 3], first=True).derivatives(),
)
