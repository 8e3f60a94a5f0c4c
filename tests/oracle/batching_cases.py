"""For each op that has a batching rule, code that uses it, and the same in JAX."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

import tenon
from tenon import raw_op

BATCH = 3
RANDOM = np.random.default_rng(2)


def real(*shape, low=-2.0, high=2.0):
    """A batch of examples of this shape."""
    return RANDOM.uniform(low, high, (BATCH, *shape)).astype(np.float32)


def unit(*shape):
    return real(*shape, low=0.1, high=0.9)


def whole(limit, *shape):
    return RANDOM.integers(0, limit, (BATCH, *shape), np.int32)


def truth(*shape):
    return real(*shape) > 0


def complex_(*shape):
    return real(*shape) + 1j * real(*shape)


@dataclass
class Case:
    #: The ops whose rules it tests, with spaces between them.
    ops: str
    ours: Callable
    theirs: Callable
    batches: tuple
    #: The arguments that the rule covers only if the examples share them.
    shared: tuple = ()


CASES = []


def case(op, theirs, *inputs, shared=(), **attributes):
    """One op. Its NumPy inputs are batches, and the others are constants."""
    batches = tuple(x for x in inputs if isinstance(x, np.ndarray))

    def ours(*arguments):
        given = iter(arguments)
        operands = [next(given) if isinstance(x, np.ndarray) else x for x in inputs]
        return raw_op(op, *operands, **attributes)

    CASES.append(Case(op, ours, theirs, batches, shared))


def program(ops, ours, theirs, *batches):
    CASES.append(Case(ops, ours, theirs, batches))


def pullback(function, x, cotangent):
    return jax.vjp(function, x)[1](cotangent)[0]


def names(text):
    return text.split()


def identity(x):
    return x


# Elementwise

for op in names("Abs Sign Floor Ceil Round Rint Square Exp Expm1 Sin Cos Sinh Cosh Tanh"):
    case(op, getattr(jnp, op.lower()), real(2, 3))
for op in names("Sqrt Rsqrt Log Log1p Tan Asin Acos Atan Asinh Atanh Erf Erfc Lgamma Digamma"):
    case(op, getattr(lax, op.lower()), unit(2, 3))
for op in names("Relu Relu6 Elu Selu Softplus Sigmoid Softmax"):
    case(op, getattr(jax.nn, op.lower()), real(2, 3))
for op in names("Identity Snapshot"):
    case(op, identity, real(2, 3))
for op in names("Reciprocal Inv"):
    case(op, jnp.reciprocal, unit(2, 3))
for op in names("IsNan IsInf IsFinite"):
    case(op, getattr(jnp, op.lower()), RANDOM.choice([np.nan, np.inf, 1], (BATCH, 4)).astype("f"))
for op in names("Real Imag Angle Conj"):
    case(op, getattr(jnp, op.lower()), complex_(2))
case("ComplexAbs", jnp.abs, complex_(2))
case("Complex", lambda a, b: a + 1j * b, real(3), real(2, 3))
case("Neg", jnp.negative, real())
case("Acosh", jnp.arccosh, unit(2) + 1)
case("Softsign", jax.nn.soft_sign, real(2))
case("LeakyRelu", lambda x: jax.nn.leaky_relu(x, 0.3), real(2), alpha=0.3)
case("LogSoftmax", jax.nn.log_softmax, real(4))
case("StopGradient", lax.stop_gradient, real(2))
case("PreventGradient", identity, real(2))
case("CheckNumerics", identity, real(2), message="")
case("EnsureShape", identity, real(2, 3), shape=(2, None))
case("IdentityN", lambda *xs: xs, real(2), real(3, 1))
case("Cast", lambda x: x.astype("int32"), real(4), DstT="int32")
case("LogicalNot", jnp.logical_not, truth(4))
case("Invert", jnp.invert, whole(9, 4))

for ops, function in {
    "Add AddV2": jnp.add,
    "Sub": jnp.subtract,
    "Mul MulNoNan": jnp.multiply,
    "Div RealDiv DivNoNan Xdivy": jnp.divide,
    "SquaredDifference": lambda a, b: (a - b) ** 2,
    "FloorDiv": lambda a, b: jnp.floor(a / b),
    "TruncateDiv": lambda a, b: jnp.trunc(a / b),
    "FloorMod Mod TruncateMod": jnp.mod,
    "Xlogy": special.xlogy,
    "Xlog1py": special.xlog1py,
    "Pow": jnp.power,
    "Atan2": jnp.arctan2,
    "Maximum": jnp.maximum,
    "Minimum": jnp.minimum,
}.items():
    for op in names(ops):
        case(op, function, unit(3), unit(2, 1))
for op, function in {
    "Equal": jnp.equal,
    "NotEqual": jnp.not_equal,
    "Less": jnp.less,
    "LessEqual": jnp.less_equal,
    "Greater": jnp.greater,
    "GreaterEqual": jnp.greater_equal,
    "BitwiseAnd": jnp.bitwise_and,
    "BitwiseOr": jnp.bitwise_or,
    "BitwiseXor": jnp.bitwise_xor,
    "LeftShift": jnp.left_shift,
    "RightShift": jnp.right_shift,
}.items():
    case(op, function, whole(4, 3, 3), whole(4))
case("LogicalAnd", jnp.logical_and, truth(3), truth(3, 3))
case("LogicalOr", jnp.logical_or, truth(3), truth(3, 3))
case("ApproximateEqual", lambda a, b: abs(a - b) < 1, real(5), real(5), tolerance=1.0)
case("AddN", lambda *xs: sum(xs), real(2), real(2), real(2))
case("ClipByValue", jnp.clip, real(2, 3), -unit(), unit())
case("Select", lambda c, a, b: jnp.where(c[:, None], a, b), truth(3), real(3, 3), real(3, 3))
case("Select", jnp.where, truth(), real(3, 3), real(3, 3))
case("SelectV2", jnp.where, truth(3), real(3, 1), real())

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
for op, slope in {
    "ReluGrad": lambda x: x > 0,
    "Relu6Grad": lambda x: (x > 0) & (x < 6),
    "LeakyReluGrad": lambda x: jnp.where(x > 0, 1, 0.2),
    "EluGrad": lambda y: jnp.where(y < 0, y + 1, 1),
    "SeluGrad": lambda y: jnp.where(y < 0, y + SELU_SCALE * SELU_ALPHA, SELU_SCALE),
    "SoftplusGrad": jax.nn.sigmoid,
    "SoftsignGrad": lambda x: (1 + abs(x)) ** -2,
}.items():
    case(op, lambda dy, x, slope=slope: dy * slope(x), real(4), real(4))
for op, slope in {
    "SigmoidGrad": lambda y: y * (1 - y),
    "TanhGrad": lambda y: 1 - y * y,
    "SqrtGrad": lambda y: 0.5 / y,
    "RsqrtGrad": lambda y: -0.5 * y**3,
    "ReciprocalGrad": lambda y: -y * y,
    "InvGrad": lambda y: -y * y,
}.items():
    case(op, lambda y, dy, slope=slope: dy * slope(y), unit(4), real(4))

# Along axes

for op in names("Sum Mean Prod Min Max"):
    case(op, lambda x, op=op: getattr(jnp, op.lower())(x, (0, -1)), real(2, 3, 4), [0, -1])
case("Sum", lambda x: x.sum(1, keepdims=True), real(2, 3), 1, keep_dims=True)
case("All", lambda x: x.all(0), truth(2, 4), 0)
case("Any", lambda x: x.any(0), truth(2, 4), 0)
case("EuclideanNorm", lambda x: jnp.linalg.norm(x, axis=0), real(2, 4), 0)
case("L2Loss", lambda x: (x * x).sum() / 2, real(2, 4))
case("Cumsum", lambda x: jnp.cumsum(x, 0), real(2, 4), 0)
case("Cumprod", lambda x: lax.cumprod(x, 1, reverse=True), unit(2, 4), -1, reverse=True)
case("ArgMax", lambda x: x.argmax(0), real(2, 4), 0)
case("ArgMin", lambda x: x.argmin(-1), real(2, 4), -1)
case("TopKV2", lambda x: lax.top_k(x, 2), real(2, 4), 2)
case("ReverseV2", lambda x: x[::-1], real(2, 4), [0])
case("Roll", lambda x: jnp.roll(x, (1, 2), (0, 1)), real(2, 4), [1, 2], [0, -1])

# Shapes

case("Shape", lambda x: jnp.array(x.shape), real(2, 4))
case("ShapeN", lambda *xs: [jnp.array(x.shape) for x in xs], real(2, 4), real(5))
case("Size", lambda x: x.size, real(2, 4))
case("Rank", lambda x: x.ndim, real(2, 4))
case("ZerosLike", jnp.zeros_like, real(2, 4))
case("OnesLike", jnp.ones_like, real(2, 4))
case("Fill", lambda x: jnp.full((2, 3), x), [2, 3], real())
case("BroadcastTo", lambda x: jnp.broadcast_to(x, (3, 2, 4)), real(2, 1), [3, 2, 4])
case("Tile", lambda x: jnp.tile(x, (2, 3)), real(2, 4), [2, 3])
case("OneHot", lambda i: jax.nn.one_hot(i, 4, axis=0), whole(4, 2), 4, 1.0, 0.0, axis=0)
case("OneHot", lambda i: jax.nn.one_hot(i, 4), whole(4), 4, 1.0, 0.0)
case("Reshape", lambda x: x.reshape(4, 2), real(2, 4), [-1, 2])
case("ExpandDims", lambda x: x[None], real(2), 0)
case("Squeeze", lambda x: x[0], real(1, 2, 1), squeeze_dims=[0])
case("Transpose", lambda x: x.transpose(1, 2, 0), real(2, 3, 4), [1, 2, 0])
case("ConjugateTranspose", lambda x: x.T.conj(), complex_(2, 3), [1, 0])
case("Concat", lambda *xs: jnp.concatenate(xs), 0, real(2, 3), real(1, 3))
case("ConcatV2", lambda *xs: jnp.concatenate(xs, -1), real(2, 3), real(2, 1), -1)
case("Pack", lambda *xs: jnp.stack(xs), real(3), real(3))
case("Split", lambda x: jnp.split(x, 2), 0, real(4, 3), num_split=2)
case("SplitV", lambda x: jnp.split(x, [1], 1), real(2, 3), [1, -1], 1, num_split=2)
case("Unpack", lambda x: list(x.T), real(3, 2), num=2, axis=1)
WIDTHS = [[1, 0], [1, 2]]
case("Pad", lambda x: jnp.pad(x, WIDTHS), real(2, 3), WIDTHS)
case("PadV2", lambda x: jnp.pad(x, WIDTHS, constant_values=7), real(2, 3), WIDTHS, 7.0)
case("MirrorPad", lambda x: jnp.pad(x, WIDTHS, "reflect"), real(2, 3), WIDTHS, mode="REFLECT")
case(
    "MirrorPadGrad",
    lambda dy: pullback(lambda x: jnp.pad(x, WIDTHS, "reflect"), jnp.zeros((2, 3)), dy),
    *(real(3, 6), WIDTHS),
    mode="REFLECT",
)

# Indexing

SUBSCRIPT = [1, 0, 0, 3], [0, 0, 0, 0], [1, 1, 1, -2]
MASKS = {"shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4, "end_mask": 8}
PLACE = np.s_[1, None, ..., 3::-2]
case("Slice", lambda x: x[1:, :2], real(3, 3), [1, 0], [-1, 2])
case("StridedSlice", lambda x: x[PLACE], real(2, 3, 4), *SUBSCRIPT, **MASKS)
case(
    "StridedSliceGrad",
    lambda dy: jnp.zeros((2, 3, 4)).at[PLACE].set(dy),
    *([2, 3, 4], *SUBSCRIPT, real(1, 3, 2)),
    **MASKS,
)
case(
    "TensorStridedSliceUpdate",
    lambda x, y: x.at[PLACE].set(y),
    *(real(2, 3, 4), *SUBSCRIPT, real(2)),
    **MASKS,
)
case("Gather", lambda x, i: x[i], real(4, 2), whole(4, 3))
case("GatherV2", lambda x, i: x[:, i], real(2, 4, 3), whole(4, 2, 2), -2)
case("GatherV2", jax.vmap(lambda x, i: x[i]), real(2, 4), whole(4, 2, 5), 1, batch_dims=-1)
case("GatherNd", lambda x, i: x[i[:, 0], i[:, 1]], real(3, 3, 2), whole(3, 4, 2))
case(
    "ScatterNd",
    lambda i, y: jnp.zeros((3, 2)).at[i[:, 0]].add(y),
    whole(3, 4, 1),
    real(4, 2),
    [3, 2],
)
DISTINCT = np.stack([RANDOM.permutation(4)[:3, None] for _ in range(BATCH)]).astype(np.int32)
for op, how in {
    "Update": "set",
    "Add": "add",
    "Sub": "subtract",
    "Min": "min",
    "Max": "max",
}.items():
    case(
        f"TensorScatter{op}",
        lambda x, i, y, how=how: getattr(x.at[i[:, 0]], how)(y),
        *(real(4, 2), DISTINCT, real(3, 2)),
    )
# The id -1 is in no segment, and no segment is empty.
SEGMENTS = np.stack([RANDOM.permutation([-1, 0, 0, 1, 2]) for _ in range(BATCH)]).astype(np.int32)
case(
    "UnsortedSegmentProd",
    lambda x, i: jnp.where((i == jnp.arange(3)[:, None])[..., None], x, 1).prod(1),
    unit(5, 2),
    SEGMENTS,
    3,
)
for op in names("Sum Min Max"):
    reduce = getattr(jax.ops, f"segment_{op.lower()}")
    case(f"UnsortedSegment{op}", lambda x, i, f=reduce: f(x, i, 3), unit(5, 2), SEGMENTS, 3)

# Matrices

case("MatMul", jnp.matmul, real(2, 3), real(3, 4))
case("MatMul", lambda a, b: a.T @ b.T, real(3, 2), real(4, 3), transpose_a=True, transpose_b=True)
case("BatchMatMul", jnp.matmul, real(2, 2, 3), real(2, 3, 4))
case("BatchMatMulV2", lambda a, b: a.T @ b, real(3, 2), real(2, 3, 4), adj_x=True)
case("BatchMatMulV3", jnp.matmul, real(2, 2, 3), real(3, 4), Tout="float32")
case("Einsum", lambda a, b: a @ b, real(2, 2, 3), real(3, 4), equation="...iz,zy->...iy")
DEFINITE = real(3, 3, low=-0.3, high=0.3)
DEFINITE = DEFINITE + DEFINITE.transpose(0, 2, 1) + 3 * np.eye(3, dtype=np.float32)
case("MatrixInverse", jnp.linalg.inv, DEFINITE)
case("MatrixSolve", jnp.linalg.solve, DEFINITE, real(3, 2))
case("MatrixDeterminant", jnp.linalg.det, DEFINITE)
case("Cholesky", jnp.linalg.cholesky, DEFINITE)
case("MatrixBandPart", jnp.tril, real(3, 3), -1, 0)
case("MatrixDiag", jnp.diag, real(3))
case("MatrixDiagPart", jnp.diag, real(3, 3))
case("MatrixSetDiag", lambda x, d: x.at[[0, 1], [0, 1]].set(d), real(2, 3), real(2))
for version in "V2", "V3":
    case(f"MatrixDiag{version}", lambda d: jnp.diag(d, 1), real(3), 1, -1, -1, 0.0)
    case(f"MatrixDiagPart{version}", lambda x: jnp.diag(x, 1), real(3, 3), 1, 0.0)
    case(
        f"MatrixSetDiag{version}", lambda x, d: x.at[[0, 1], [1, 2]].set(d), real(2, 3), real(2), 1
    )

# Layers

case("BiasAdd", jnp.add, real(2, 3), real(3))
case("BiasAdd", lambda x, b: x + b[:, None, None], real(2, 3, 2, 2), real(3), data_format="NCHW")
case("BiasAddV1", jnp.add, real(2, 3), real(3))
case("BiasAddGrad", lambda dy: dy.sum((0, 1)), real(2, 4, 3))
case("BiasAddGrad", lambda dy: dy.sum((0, 2, 3)), real(2, 3, 2, 2), data_format="NCHW")


def cross_entropy(logits, labels):
    return -(labels * jax.nn.log_softmax(logits)).sum(1), jax.nn.softmax(logits) - labels


CASES.append(
    Case(
        "SoftmaxCrossEntropyWithLogits",
        lambda x, y: raw_op("SoftmaxCrossEntropyWithLogits", x, tenon.nn.softmax(y)),
        lambda x, y: cross_entropy(x, jax.nn.softmax(y)),
        (real(2, 4), real(2, 4)),
    )
)
case(
    "SparseSoftmaxCrossEntropyWithLogits",
    lambda x, i: cross_entropy(x, jax.nn.one_hot(i, 4)),
    *(real(2, 4), whole(4, 2)),
)
for op in "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3":
    CASES.append(
        Case(
            op,
            lambda *xs, op=op: raw_op(op, *xs, is_training=False, epsilon=0.01)[0],
            lambda x, scale, offset, mean, var: (x - mean) * lax.rsqrt(var + 0.01) * scale + offset,
            (real(2, 2, 2, 3), real(3), real(3), real(3), unit(3)),
            shared=(1, 2, 3, 4),
        )
    )
case(
    "LRN",
    lambda x: x * lax.rsqrt(1 + (x * x).sum(-1, keepdims=True)),
    real(2, 2, 2, 3),
)


def convolution(x, w, groups=1):
    spatial = "DHW"[5 - x.ndim :]
    layouts = f"N{spatial}C", f"{spatial}IO", f"N{spatial}C"
    strides = [2] * len(spatial)
    return lax.conv_general_dilated(x, w, strides, "SAME", None, None, layouts, groups)


def depthwise(x, w):
    return convolution(x, w.reshape(*w.shape[:2], 1, -1), w.shape[2])


for op, version, function, image, kernel, result in [
    ("Conv2D", "", convolution, [2, 4, 5, 2], [3, 2, 2, 3], [2, 2, 3, 3]),
    ("DepthwiseConv2dNative", "", depthwise, [2, 4, 5, 2], [3, 2, 2, 2], [2, 2, 3, 4]),
    ("Conv3D", "V2", convolution, [2, 3, 3, 3, 1], [2, 2, 2, 1, 2], [2, 2, 2, 2, 2]),
]:
    window = {"strides": [1, *[2] * (len(image) - 2), 1], "padding": "SAME"}
    case(op, function, real(*image), real(*kernel), shared=(1,) if version else (), **window)
    case(
        f"{op}BackpropInput{version}",
        lambda w, dy, f=function, s=image: pullback(lambda x: f(x, w), jnp.zeros(s), dy),
        *(image, real(*kernel), real(*result)),
        shared=(0,) if function is convolution else (),
        **window,
    )
    case(
        f"{op}BackpropFilter{version}",
        lambda x, dy, f=function, s=kernel: pullback(lambda w: f(x, w), jnp.zeros(s), dy),
        *(real(*image), kernel, real(*result)),
        shared=(0,) if version else (),
        **window,
    )


def pool(x, reduce):
    """Windows of two elements along each spatial axis."""
    halves = [size for length in x.shape[1:-1] for size in (length // 2, 2)]
    return reduce(x.reshape(len(x), *halves, -1), tuple(range(2, len(halves) + 1, 2)))


def max_pool(x):
    return pool(x, jnp.max)


def avg_pool(x):
    return pool(x, jnp.mean)


for kind, version, image in [
    ("", "", [2, 4, 2, 2]),
    ("", "V2", [2, 4, 2, 2]),
    ("3D", "", [2, 2, 4, 2, 1]),
]:
    sizes = [1, *[2] * (len(image) - 2), 1]
    result = [length // size for length, size in zip(image, sizes, strict=True)]
    extra = [sizes, sizes] if version else []
    window = {"padding": "VALID"} | ({} if version else {"ksize": sizes, "strides": sizes})
    case(f"MaxPool{kind}{version}", max_pool, real(*image), *extra, **window)
    for name, function, shape in [
        ("Grad", lambda x, dy: pullback(max_pool, x, dy), result),
        ("GradGrad", lambda x, dx: jax.jvp(max_pool, (x,), (dx,))[1], image),
    ]:

        def ours(x, dy, ops=(f"MaxPool{kind}", name, version), extra=extra, window=window):
            y = raw_op(ops[0] + ops[2], x, *extra, **window)
            return raw_op("".join(ops), x, y, dy, *extra, **window)

        program(f"MaxPool{kind}{name}{version}", ours, function, real(*image), real(*shape))
    if not version:
        case(f"AvgPool{kind}", avg_pool, real(*image), **window)
        case(
            f"AvgPool{kind}Grad",
            lambda dy, image=image: pullback(avg_pool, jnp.zeros(image), dy),
            *(image, real(*result)),
            **window,
        )


def blocks(x):
    """The axes are the image, the block's row and column, the place in the block, the channel."""
    return x.reshape(2, 2, 2, 1, 2, 3).transpose(0, 1, 3, 2, 4, 5)


def to_depth(x):
    return blocks(x).reshape(2, 2, 1, 12)


def to_batch(x):
    return blocks(x).transpose(3, 4, 0, 1, 2, 5).reshape(8, 2, 1, 3)


IMAGE, NO_MARGINS = jnp.zeros((2, 4, 2, 3)), [[0, 0], [0, 0]]
TWOS = {"ksizes": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "rates": [1] * 4, "padding": "VALID"}
case("SpaceToDepth", to_depth, real(2, 4, 2, 3), block_size=2)
case("ExtractImagePatches", to_depth, real(2, 4, 2, 3), **TWOS)
case("DepthToSpace", lambda y: pullback(to_depth, IMAGE, y), real(2, 2, 1, 12), block_size=2)
case("SpaceToBatchND", to_batch, real(2, 4, 2, 3), [2, 2], NO_MARGINS)
case("BatchToSpaceND", lambda y: pullback(to_batch, IMAGE, y), real(8, 2, 1, 3), [2, 2], NO_MARGINS)

# Lists


def use_lists(rows, item):
    dtype = {"element_dtype": "float32"}
    items = raw_op("TensorListSetItem", raw_op("TensorListFromTensor", rows, [2]), 1, item)
    items = raw_op("TensorListPushBack", items, raw_op("TensorListGetItem", items, 0, [2], **dtype))
    items, last = raw_op("TensorListPopBack", raw_op("TensorListResize", items, 5), [2], **dtype)
    return raw_op("TensorListStack", items, [2], **dtype) + last, raw_op("TensorListLength", items)


CASES.append(
    Case(
        "TensorListFromTensor TensorListSetItem TensorListGetItem TensorListPushBack "
        "TensorListPopBack TensorListResize TensorListStack TensorListLength",
        lambda rows: use_lists(rows, rows[2] * 2),
        lambda rows: (jnp.concatenate([rows.at[1].set(rows[2] * 2), rows[:1]]), 4),
        (real(3, 2),),
    )
)

# Special functions

for op, function in {
    "Ndtri": special.ndtri,
    "Erfinv": special.erfinv,
    "BesselI0": special.i0,
    "BesselI0e": special.i0e,
    "BesselI1": special.i1,
    "BesselI1e": special.i1e,
}.items():
    case(op, function, unit(2, 3))
case("Igamma", lambda x: special.gammainc(1.5, x), 1.5, unit(3))
case("Igammac", lambda x: special.gammaincc(1.5, x), 1.5, unit(3))
case("IgammaGradA", lax.igamma_grad_a, unit(1, 3) + 1, unit(2, 1))
case("Betainc", lambda x: special.betainc(1.5, 2.5, x), 1.5, 2.5, unit(3))
# Near zero these two are so large that the sine of a float32 result means nothing.
case("Polygamma", lambda x: special.polygamma(1, x), 1.0, unit(3) + 1)
case("Zeta", lambda q: special.zeta(2.5, q), 2.5, unit(3) + 1)
case("NextAfter", lambda x: x + jnp.spacing(lax.stop_gradient(x)), unit(3), 2.0)
case("PopulationCount", jnp.bitwise_count, whole(99, 4))
