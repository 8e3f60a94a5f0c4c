from oracle import NUMERIC, Case, Gradient, Refused, doubles, sample, table
from oracle.batches import each

SHAPES = [(2, 3, 5), (2, 4, 5, 3), (2, 3, 12, 12), (2, 3, 2, 2, 130), (0, 3, 2), (2, 0, 0)]
FORMATS = {"NHWC": -1, "NCHW": 1}

test_bias_add = table(
    each("BiasAdd", [(sample(4, 3, dtype=t), sample(3, dtype=t)) for t in NUMERIC]),
    [
        each("BiasAdd", [(sample(*s), sample(s[axis])) for s in SHAPES], data_format=name)
        for name, axis in FORMATS.items()
    ],
    Case("BiasAddV1", sample(2, 3, 5), sample(5)),
    Refused("BiasAdd", sample(2, 3), sample(1), match="channels and of biases"),
    Refused("BiasAdd", sample(3), sample(3), match="rank 2 or more"),
    Refused("BiasAdd", sample(2, 3), sample(1, 3), match="bias must have rank 1"),
)

test_bias_add_grad = table(
    each("BiasAddGrad", [sample(4, 3, dtype=t) for t in NUMERIC]),
    [each("BiasAddGrad", [sample(*s) for s in SHAPES], data_format=name) for name in FORMATS],
    Refused("BiasAddGrad", sample(3), match="rank 2 or more"),
)


test_derivatives = table(
    [Gradient("BiasAdd", doubles(2, 3, 4, 3), doubles(3), data_format=f) for f in FORMATS],
    [Gradient("BiasAddGrad", doubles(2, 3, 4, 5), data_format=f) for f in FORMATS],
    Gradient("BiasAddV1", doubles(2, 3), doubles(3)),
)
