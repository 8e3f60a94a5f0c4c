"""Each expression of docs/operators.md, against its operator's meaning and against TensorFlow."""

import functools
import inspect
import itertools
import math
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import assert_same, sample
from oracle.cases import tensorflow_session
from oracle.driver import BUILD
from oracle.windows import Windows

PROGRAM = BUILD / "tests/operator_table"
PAGE = Path(__file__).parents[2] / "docs/operators.md"
OWL_OPERATOR_COUNT = 192

HOST_CALLBACKS = {"Delay", "DelayArray"}
NEED_KNOWN_SIZES = {"ToRows", "unstack"}

# For each operator, pairs of its meaning and its operands. A meaning takes the operands that it
# names, in float64. Operators in lower case are not Owl's.
CASES = {}


def case(operators, meaning, **operands):
    for operator in operators.split():
        CASES.setdefault(operator, []).append((meaning, operands))


class Satisfies:
    """What a random operator means: a property of its result."""

    def __init__(self, predicate):
        self.predicate = predicate


def scalar(number):
    return np.array(number, np.float32)


def replaced(x, where, values):
    result = x.copy()
    result[where] = values
    return result


X, Y, Z = (sample(4, 6, seed=seed) for seed in range(3))
CUBE = sample(3, 4, 5)
A, B = scalar(0.75), scalar(2.5)
SMOOTH = {"differentiate": 1}

# Inputs and creation

case("Var Const", lambda tensor: tensor, tensor=X, shape=X.shape)
case("Noop Copy", lambda x: x, x=X)
case("Empty Zeros", lambda shape: np.zeros(shape), shape=[2, 3])
case("Ones", lambda shape: np.ones(shape), shape=[2, 0, 3])
case("Ones", lambda shape: np.ones(shape), shape=[2, 3])
case("Reset", lambda: np.zeros(2), x=np.float32([np.nan, np.inf]))
case("Create", lambda shape, a: np.full(shape, a), shape=[2, 3], a=A)
case("Sequential", lambda: np.array([[0.75, 3.25], [5.75, 8.25]]), shape=[2, 2], a=A, b=B)
case("OfArray", lambda: X[:2, :2], parts=[scalar(x) for x in X[:2, :2].flat], shape=[2, 2])
case("OneHot", lambda: np.eye(4)[np.array([[3, 0, 1]])], x=np.float32([[3, 0, 1]]), n=4)
case("arange", lambda: np.array([2.5, 2, 1.5, 1]))


def is_drawn(result, mean, deviation):
    """Whether the moments are within five standard errors."""
    margin = 5 * deviation / math.sqrt(result.size)
    moments = [result.mean(), result.std()]
    return result.shape == (50, 80) and np.allclose(moments, [mean, deviation], 0, margin)


def uniform(a, b):
    mean, deviation = (a + b) / 2, (b - a) / math.sqrt(12)
    return Satisfies(lambda r: is_drawn(r, mean, deviation) and a <= r.min() and r.max() < b)


def bernoulli(a):
    return Satisfies(lambda r: is_drawn(r, a, math.sqrt(a - a * a)) and set(r.flat) == {0, 1})


def slices(x, axis):
    return [part.astype(np.float32).tobytes() for part in np.moveaxis(x, axis, 0)]


def draws_all(x, n, axis):
    return Satisfies(lambda r: r.shape[axis] == n and {*slices(r, axis)} == {*slices(x, axis)})


def draws_distinct(x, n, axis):
    return Satisfies(lambda r: r.shape[axis] == n == len({*slices(r, axis)} & {*slices(x, axis)}))


def dropout(x, a):
    def holds(result):
        kept = result != 0
        return bernoulli(1 - a).predicate(kept) and np.allclose(result, kept * x / (1 - a))

    return Satisfies(holds)


for seed in [0, 7]:
    case("Uniform", uniform, shape=[50, 80], a=A, b=B, seed=seed)
case("Gaussian", lambda a, b: Satisfies(lambda r: is_drawn(r, a, b)), shape=[50, 80], a=A, b=B)
case("Bernoulli", bernoulli, shape=[50, 80], a=A)
case("integers", lambda: Satisfies(lambda r: set(r.flat) == {-2, -1, 0, 1, 2}), x=CUBE)
case("dropout", dropout, x=sample(50, 80), a=A, **SMOOTH)
case("dropout", lambda x: x, x=X, a=scalar(0))
for axis in [0, -1]:
    case("Draw", draws_all, x=X, n=60, axis=axis)
    case("without_replacement", draws_distinct, x=X, n=4, axis=axis)

# Slices and shapes

OWL_SLICE = np.ix_([1, 2], [4, 2])
case("Get", lambda x, i, j: x[i, j], x=X, i=2, j=5, **SMOOTH)
case("Set", lambda x, i, j, a: replaced(x, (i, j), a), x=X, i=2, j=-1, a=A, **SMOOTH)
case("GetSlice", lambda x: x[OWL_SLICE], x=X, **SMOOTH)
case("SetSlice", lambda x, y: replaced(x, OWL_SLICE, y), x=X, y=Y[:2, :2], **SMOOTH)
case("Row", lambda x: x[2:3], x=X, i=2)
case("Rows", lambda x, indices: x[indices], x=X, indices=[3, 0, 0, -2], **SMOOTH)
case("CopyRowTo", lambda x, y: replaced(x, 3, y[0]), x=X, y=Y[:1], i=3)
case("CopyColTo", lambda x, y: replaced(x, np.s_[:, 1], y[:, 0]), x=X, y=Y[:, :1], j=1)
case("RowNum", lambda: np.int32(4), x=X)
case("ColNum", lambda: np.int32(6), x=X)
case("ToRows", lambda x: list(x[:, None]), x=X)
case("OfRows", lambda: X, parts=list(X[:, None]))
case("Concatenate", lambda parts: np.hstack(parts), parts=[X, Y[:, :2]], axis=1)
case("Split", lambda x: [x[:, :1], x[:, 1:4], x[:, 4:]], x=X, counts=[1, 3, 2], axis=1, **SMOOTH)
case("Reshape", lambda x, shape: x.reshape(shape), x=X, shape=[3, 2, 4])
case("Transpose", lambda x, axes: x.transpose(axes), x=CUBE, axes=[1, 2, 0])
case("Reverse", lambda x: x.ravel()[::-1].reshape(x.shape), x=CUBE, **SMOOTH)
for counts in [[2], [2, 3], [2, 1, 2]]:
    case("Tile", lambda x, counts: np.tile(x, counts), x=X, counts=counts, **SMOOTH)
case("Repeat", lambda x, counts: np.kron(x, np.ones(counts)), x=X, counts=[2, 3], **SMOOTH)
case("Pad", lambda x, a: np.pad(x, [(1, 2), (0, 3)], constant_values=a), x=X, a=A, **SMOOTH)
case("reflect", lambda x: np.pad(x, (2, 1), "reflect"), x=X, **SMOOTH)
case("symmetric", lambda x: np.pad(x, (2, 1), "symmetric"), x=X, **SMOOTH)
case("subscript", lambda x: x[None, -1, ..., ::-1], x=CUBE, **SMOOTH)
case("broadcast_update", lambda x, y: replaced(x, np.s_[..., -2:], y), x=CUBE, y=Y[:, :1])
case("take", lambda x, y: x[:, y.astype(int)], x=CUBE, y=np.float32([[-1, 2]]), axis=-2, **SMOOTH)
case("unstack", lambda x: list(x.T), x=X, axis=-1, **SMOOTH)
case("flip", lambda x: x[::-1, :, ::-1], x=CUBE, axes=[0, -1])

# Closures


def f(x):
    return np.sin(x) + 2 * x


def g(so_far, x):
    return so_far / 2 - x


def fold(x, a, axis):
    return np.expand_dims(np.apply_along_axis(lambda v: functools.reduce(g, v, a), axis, x), axis)


def scan(x, axis):
    return np.apply_along_axis(lambda v: np.array(list(itertools.accumulate(v, g))), axis, x)


case("Init", lambda: f(np.arange(12.0)).reshape(3, 4), shape=[3, 4])
case("Map", f, x=CUBE, **SMOOTH)
for axis in [0, 1, -1]:
    case("Fold", fold, x=CUBE, a=A, axis=axis, **SMOOTH)
    case("Scan", scan, x=CUBE, axis=axis, **SMOOTH)
case("Delay", lambda x: x.cumsum().reshape(x.shape), x=X)
case("DelayArray", lambda parts: np.append(*parts).cumsum(), parts=[X, Y[0]], shape=[30])
case("LazyPrint", lambda x: x, x=np.arange(8, dtype=np.float32), n=2, **SMOOTH)

# Elementwise

POINTS = np.float32([-7.3, -2.5, -1, -0.5, -0.3, 0, 0.49999997, 0.5, 0.8, 1, 1.5, 2.5, 9, np.nan])
UNARY = {
    "Neg": np.negative,
    "Sqr": np.square,
    "Signum": np.sign,
    "Round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Relu": lambda x: np.maximum(x, 0),
}
for name in ["Abs", "Floor", "Ceil", "Sqrt", "Exp", "Log", "Log2", "Log10"]:
    UNARY[name] = getattr(np, name.lower())
for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]:
    UNARY |= {name.title(): getattr(np, name), f"A{name}": getattr(np, f"arc{name}")}
for name, function in UNARY.items():
    case(name, lambda x, function=function: function(x), x=POINTS)
    case(f"Scalar_{name}", lambda x, function=function: function(x), x=B if name == "Acosh" else A)


def binary(operator, function, left, right):
    case(operator, lambda x, y: function(x, y).astype(float), x=left, y=right)


COLUMN = POINTS[:-1, None]
ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
for name, function in (ARITHMETIC | {"Pow": np.power, "Atan2": np.arctan2}).items():
    binary(name, function, COLUMN, POINTS)
    binary(f"{name}Scalar", function, POINTS, B)
    binary(f"Scalar{name}", function, B, POINTS)
    binary(f"Scalar_{name}", function, A, B)
for name, function in {"Hypot": np.hypot, "Min2": np.minimum, "Max2": np.maximum}.items():
    binary(name, function, COLUMN, POINTS[:-1])
for name in ["equal", "not_equal", "less", "greater", "less_equal", "greater_equal"]:
    operator = "Elt" + name.title().replace("_", "")
    binary(operator, getattr(np, name), COLUMN, POINTS)
    binary(f"{operator}Scalar", getattr(np, name), POINTS, B)
case("ClipByValue", lambda x, a, b: np.clip(x, a, b), x=POINTS, a=A, b=B)
case("FMA", lambda x, y, z: x * y + z, x=X, y=Y, z=Z[0])
case("Fused_Adagrad", lambda x, a, b: a / np.sqrt(x + b), x=X * X, a=A, b=scalar(1e-8))


def elu(x, scale=1):
    return np.where(x > 0, x, scale * np.expm1(x))


def log_softmax(x, axis=-1):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


for name, function in {
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x: np.maximum(x, 0.1 * x),
    "elu": elu,
    "selu": lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
}.items():
    case(name, function, x=POINTS[:-1], **SMOOTH)
for axis in [-1, 0, 2]:
    case("softmax", lambda x, axis: np.exp(log_softmax(x, axis)), x=CUBE, axis=axis, **SMOOTH)
    case("log_softmax", log_softmax, x=CUBE, axis=axis, **SMOOTH)


def cross_entropy(x, y):
    targets = y if y.shape == x.shape else np.eye(x.shape[-1])[y.astype(int)]
    return -(targets * log_softmax(x)).sum(-1)


for logits in [CUBE, CUBE[0], CUBE[0, 0]]:
    labels = sample(*logits.shape[:-1], dtype=np.int32, low=0, high=5)
    smoothed = np.eye(5, dtype=np.float32)[labels] * 0.375 + 0.125
    case("sparse_cross_entropy", cross_entropy, x=logits, y=labels.astype(np.float32), **SMOOTH)
    case("cross_entropy", cross_entropy, x=logits, y=smoothed, **SMOOTH)

# Reductions and matrices

for name, function in {"Min": np.min, "Max": np.max, "Sum": np.sum}.items():
    case(f"{name}'", lambda x, function=function: function(x), x=CUBE)
    for axis in [1, -1]:
        case(name, lambda x, axis, f=function: f(x, axis, keepdims=True), x=CUBE, axis=axis)
case("SumReduce", lambda x: x.sum((0, 2), keepdims=True), x=CUBE, axes=[0, 2])
case("L1norm'", lambda x: np.linalg.norm(x.ravel(), 1), x=CUBE, **SMOOTH)
case("L2norm'", lambda x: np.linalg.norm(x.ravel()), x=CUBE, **SMOOTH)
case("L2NormSqr'", lambda x: np.vdot(x, x), x=CUBE)
case("norm", lambda x: np.linalg.norm(x, 3, 1, keepdims=True), x=CUBE, axes=[1], **SMOOTH)
case("largest", lambda x: np.abs(x).max(), x=CUBE, **SMOOTH)
case("ClipByL2norm", lambda x, a: x * a / np.linalg.norm(x), x=X, a=B)
case("ClipByL2norm", lambda x: x, x=X / 100, a=B, **SMOOTH)
case("ClipByL2norm", lambda x: x, x=X * 0, a=B, **SMOOTH)
for flip_x, flip_y in itertools.product([0, 1], repeat=2):
    left, right = X.T if flip_x else X, Y if flip_y else Y.T
    operands = {"x": left, "y": right, "z": Z[:, :4], "flip_x": flip_x, "flip_y": flip_y}
    case("Dot", lambda z: 0.75 * (X.astype(float) @ Y.T) + 2.5 * z, a=A, b=B, **operands)
REGULAR = X[:, :4] + 5 * np.eye(4, dtype=np.float32)
case("Inv", lambda x: np.linalg.inv(x), x=REGULAR, **SMOOTH)
case("Trace", lambda x: np.trace(x), x=REGULAR, **SMOOTH)
for right in [Y, Y[:, 0]]:
    case("solve", lambda x, y: np.linalg.solve(x, y), x=REGULAR, y=right, **SMOOTH)

# Convolution and pooling


def convolution_cases(name, x, w, forward, backward_input, backward_kernel, **options):
    operands = {"x": x, "w": w, "dy": sample(*forward(x, w).shape), **options}
    case(name, forward, **operands)
    case(f"{name}BackwardInput", backward_input, **operands)
    case(f"{name}BackwardKernel", backward_kernel, **operands)


def plain_cases(name, x, window, **options):
    on = Windows(x.shape, window, **options)
    meanings = on.conv, on.conv_backward_input, on.conv_backward_kernel
    convolution_cases(name, x, sample(*window, x.shape[-1], 2), *meanings, **options)


def transposed_cases(name, x, window, strides, same):
    sizes = np.multiply(x.shape[1:-1], strides)
    sizes += 0 if same else np.maximum(np.subtract(window, strides), 0)
    on = Windows((len(x), *sizes, 2), window, strides, same)
    meanings = (
        lambda x, w: on.conv_backward_input(w, x),
        lambda w, dy: on.conv(dy, w),
        lambda x, dy: on.conv_backward_kernel(dy, x),
    )
    w = sample(*window, 2, x.shape[-1])
    convolution_cases(name, x, w, *meanings, strides=strides, same=same)


def pool_cases(name, weights, x, **options):
    on = Windows(x.shape, **options)
    case(name, lambda x: (weights(on, x) * on.gather(x)).sum(0), x=x, **options)
    dy = sample(len(x), *on.counts, x.shape[-1])
    case(f"{name}Backward", lambda x, dy: on.scatter(weights(on, x) * dy), x=x, dy=dy, **options)


for rank, same, all_strides in itertools.product([1, 2, 3], [0, 1], [[1, 1, 1], [2, 3, 1]]):
    image, window = sample(2, *[8, 7, 5][:rank], 3), [3, 2, 2][:rank]
    options = {"strides": all_strides[:rank], "same": same}
    plain_cases(f"Conv{rank}d", image, window, **options)
    plain_cases(f"DilatedConv{rank}d", image, window, rates=[3, 2, 1][:rank], **options)
    transposed_cases(f"TransposeConv{rank}d", image, window, **options)
    pool_cases(f"MaxPool{rank}d", Windows.max_weights, image, window=window, **options)
    pool_cases(f"AvgPool{rank}d", Windows.mean_weights, image, window=window, **options)

SMALL, LARGE = sample(2, 3, 4, 2), sample(2, 6, 12, 2)
case("UpSampling2d", lambda x: x.repeat(2, 1).repeat(3, 2), x=SMALL, counts=[2, 3])
case(
    "UpSampling2dBackward",
    lambda dy: dy.reshape(2, 3, 2, 4, 3, 2).sum((2, 4)),
    x=SMALL,
    dy=LARGE,
    counts=[2, 3],
)


def as_dtype(operand, dtype):
    """Arrays take the dtype. Plain integers are parameters, and stay."""
    if isinstance(operand, list):
        return [as_dtype(item, dtype) for item in operand]
    return operand.astype(dtype) if isinstance(operand, np.ndarray) else operand


def job_name(operator, index):
    return f"{operator.replace(chr(39), '.all')}-{index}/"


class Outcome:
    """What Tenon makes of all the cases of these operators, built into one graph."""

    def __init__(self, operators, dtype, hides_sizes):
        self.arrays = {}
        for operator in operators:
            for index, (_, given) in enumerate(CASES[operator]):
                operands = {key: as_dtype(value, dtype) for key, value in given.items()}
                operands |= {f"part{i}": part for i, part in enumerate(operands.pop("parts", []))}
                operands[f"is/{operator}"] = 1
                operands["dtype"] = tf.as_dtype(dtype).as_datatype_enum
                operands["hides_sizes"] = int(hides_sizes and operator not in NEED_KNOWN_SIZES)
                self.arrays |= {job_name(operator, index) + k: v for k, v in operands.items()}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            np.savez(folder / "jobs.npz", **self.arrays)
            self.process = subprocess.run([PROGRAM, folder], capture_output=True, text=True)
            assert (folder / "results.npz").exists(), self.process.stderr
            self.results = dict(np.load(folder / "results.npz"))
            self.exported = [path.read_bytes() for path in folder.glob("graph.pb")]
        self.errors = dict(line.split("\t") for line in self.process.stdout.splitlines())

    def of(self, job):
        assert job not in self.errors, self.errors[job]
        return {name: result for name, result in self.results.items() if name.startswith(job)}

    @functools.cached_property
    def in_tensorflow(self):
        assert self.exported, self.process.stderr
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(self.exported[0]), name="")
        inputs = [op.name for op in graph.get_operations() if op.type == "Placeholder"]
        feeds = {f"{name}:0": self.arrays[name] for name in inputs}
        with tensorflow_session(graph) as session:
            return session.run({name: f"{name}:0" for name in self.results}, feeds)


@functools.cache
def outcome(is_callback, dtype, hides_sizes):
    operators = [name for name in CASES if (name in HOST_CALLBACKS) == is_callback]
    return Outcome(operators, dtype, hides_sizes)


def assert_means(results, meaning, operands, dtype, job):
    names = inspect.signature(meaning).parameters
    with np.errstate(all="ignore"):
        want = meaning(**{key: as_dtype(operands[key], float) for key in names if key in operands})
    if isinstance(want, Satisfies):
        assert len(results) == 1 and want.predicate(results[0]), job
        return
    for got, one in zip(results, want if isinstance(want, list) else [want], strict=True):
        assert_same(got, one.astype(dtype) if one.dtype.kind == "f" else one, context=job)


# One test for each graph, so that parallel workers do not each build them all.
every_graph = pytest.mark.parametrize(
    ("dtype", "hides_sizes"), list(itertools.product([np.float32, np.float64], [False, True]))
)


def check_operator(operator, dtype, hides_sizes):
    made = outcome(operator in HOST_CALLBACKS, dtype, hides_sizes)
    for index, (meaning, operands) in enumerate(CASES[operator]):
        job = job_name(operator, index)
        results = made.of(job)
        count = len(results) - operands.get("differentiate", 0)
        assert_means(list(results.values())[:count], meaning, operands, dtype, job)
        if operator not in HOST_CALLBACKS:
            for name, result in results.items():
                assert_same(made.in_tensorflow[name], result, context=f"{name} in TensorFlow")


@every_graph
def test_each_expression_has_its_meaning_here_and_in_tensorflow(dtype, hides_sizes):
    assert outcome(False, dtype, hides_sizes).in_tensorflow
    failures = []
    for operator in CASES:
        try:
            check_operator(operator, dtype, hides_sizes)
        except AssertionError as error:
            failures.append(f"{operator}: {error}")
    assert not failures, "\n".join(failures)


def test_exporting_a_host_callback_is_refused_by_name():
    made = outcome(True, np.float32, False)
    assert not made.exported
    assert "'HostCallback'" in made.process.stderr


def test_printing_happens_when_the_graph_runs_and_once_more_eagerly():
    assert Outcome(["LazyPrint"], np.float32, False).process.stderr == 2 * "x is [0 1 ... 6 7]\n"


def test_the_page_holds_the_tested_expressions():
    lines = subprocess.check_output([PROGRAM], text=True).splitlines()
    rows = [line.split("\t") for line in lines]
    tested = [(name, text) for names, text in rows for name in names.split()]
    rows = re.findall(r"^\| (.+) \| `(.+)` \|$", PAGE.read_text(), re.MULTILINE)
    documented = [(name, text) for names, text in rows for name in names.split(", ")]
    assert documented == [(name, text) for name, text in tested if name[0].isupper()]
    assert sorted(name for name, _ in tested) == sorted(CASES)
    assert len(documented) == OWL_OPERATOR_COUNT
