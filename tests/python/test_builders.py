"""The builders and operators against NumPy, on eager values and in graphs."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from numpy import s_

import tenon

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0.1, 0.9, (2, 3, 4)).astype(np.float32)
Y = RANDOM.uniform(0.1, 0.9, (3, 4)).astype(np.float32)
SQUARE = Y[:, :3] + np.eye(3, dtype=np.float32)


def check(code, expected, *arrays):
    """`code` must give `expected` both at once and through a graph."""
    graph = tenon.Graph()
    inputs = [graph.input(f"x{i}", x.dtype, [None] * x.ndim) for i, x in enumerate(arrays)]
    result = code(*inputs)
    evaluator = tenon.Evaluator(result)
    for value, x in zip(inputs, arrays, strict=True):
        evaluator[value] = x
    for actual in evaluator.evaluate(), code(*map(tenon.array, arrays)).numpy():
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


def each(pattern, names):
    return [pattern.format(name) for name in names.split()]


OPERATORS = "+ - * / // % ** < <= > >= == !="
AS_IN_NUMPY = [
    *each("m.{}(x - 0.5)", "abs copy sign square negative zeros_like ones_like"),
    *each("m.{}(x * 9)", "floor ceil round reciprocal"),
    *each("m.{}(x)", "sqrt exp expm1 log log1p log2 log10 sin cos tan"),
    *each("m.{}(x)", "arcsin arccos arctan sinh cosh tanh arcsinh arctanh"),
    *each("m.{}(x, y)", "power arctan2 hypot maximum minimum mod"),
    *each("m.{}(x, y)", "greater greater_equal less less_equal"),
    *each("m.{}(x, (0, -1), keepdims=True)", "sum mean prod min max"),
    *each("x.{}()", "sum mean max argmin argmax cumsum"),
    *each("x.{}(axis=1)", "prod min argmin argmax cumsum"),
    *each("x {} y", OPERATORS), *each("x {} 2", OPERATORS), *each("0.3 {} x", OPERATORS),
    *each("Y {} x", OPERATORS), *each("np.float32(2) {} x", OPERATORS),
    "m.stack([[0, 1], [x[0, 0, 0], 2]]).astype('float32')",
    "m.concatenate([y, Y.astype(int)])", "m.arccosh(x + 1)",
    "x @ y.T", "Y.T @ x", "-x", "+x", "abs(-x)", "x.sum(())",
    "(x > 0.5) & (y < 0.5)", "(x > 0.5) | (Y < 0.5)", "~(x > 0.5)", "x + Y.astype(np.float64)",
    "x.astype(np.int8) + 1", "(x * 9).astype('int32') / 2", "m.where(x > 0.5, y, 0)",
    "m.where(Y > 0.5, 1, x)", "m.clip(x, 0.3, 0.6)", "x.clip(max=0.4)", "x.clip(min=y)",
    "x.reshape(4, -1)", "x.reshape((6, 4))", "m.reshape(x, -1)", "m.reshape(x, m.shape(x))",
    "m.reshape(x, (m.shape(x)[0], -1))", "m.broadcast_to(y, (2, 3, 4))",
    "m.broadcast_to(y, m.shape(x))", "m.expand_dims(x, -1)", "x[:1].squeeze(0)",
    "x.transpose(1, 0, 2)", "x.transpose()", "m.flip(x)", "m.flip(x, 1)",
    "m.concatenate([y, Y], axis=1)", "m.stack([Y, y], -1)", "m.split(x, 2, axis=2)[1]",
    "m.split(x, [1, 3], axis=-1)[1]", "m.split(x, [1], axis=1)[1]", "m.take(x, [5, -1])",
    "m.take(x, [[0, 2]], axis=1)", "m.tile(y, (2, 1, 2))", "m.repeat(x, 2, axis=1)",
    "m.repeat(y, 2)", "m.pad(y, 1, constant_values=7)", "m.pad(y, (1, 2), 'reflect')",
    "m.pad(y, [(0, 1), (2, 0)], mode='symmetric')", "m.full(m.shape(y), 2, 'int64')",
    "y + m.ones((3, 4), 'float32')", "y + m.arange(4, dtype='float32')",
    "y + m.fromfunction(lambda i, j: i * 4 + j, (3, 4), dtype='float32')",
    "m.linalg.norm(x)", "m.linalg.norm(x, 1, axis=1, keepdims=True)",
    "m.linalg.inv(y[:, :3] + SQUARE)", "m.linalg.solve(SQUARE, y)", "m.linalg.trace(y)",
]  # fmt: skip


@pytest.mark.parametrize("expression", AS_IN_NUMPY)
def test_an_expression_means_what_it_does_in_numpy(expression):
    def compute(m, x, y):
        return eval(expression, globals(), {"m": m, "x": x, "y": y})

    check(lambda x, y: compute(tenon, x, y), compute(np, X, Y), X, Y)


SUBSCRIPTS = [
    s_[1], s_[-1, 2, 0], s_[:, 1:], s_[..., ::-2], s_[None, 0, ..., None], s_[()], s_[np.int64(1)],
    s_[5:], s_[[1, 0, -1]], s_[:, [[0], [2]]], s_[..., [3]], s_[[0, 1], [2, -1]],
    s_[:, [0, 1], [[2], [3]]], s_[[0, 1], :, [1, 2]], s_[1, :, [1, 2]], s_[None, ..., 0, [1, 2]],
    s_[X > 0.5], s_[:, Y > 0.5], s_[[True, False]], s_[[]], s_[:, [0, 1], ..., [1, 2]],
]  # fmt: skip


@pytest.mark.parametrize("subscript", SUBSCRIPTS, ids=range(len(SUBSCRIPTS)))
def test_a_subscript_selects_as_in_numpy(subscript):
    check(lambda x: x[subscript], X[subscript], X)


def test_a_subscript_may_hold_values():
    n = np.array(-2)
    check(lambda x, n: x[:, n], X[:, n], X, n)
    check(lambda x, n: x[1, :n], X[1, :n], X, n)
    check(lambda x, n: x[..., n::-1], X[..., n::-1], X, n)
    check(lambda x: x[x > 0.5], X[X > 0.5], X)


def test_at_gives_a_changed_copy():
    expected = X.copy()
    expected[1, ::2] = 5
    expected[..., 0] += 1
    check(lambda x: x.at[1, ::2].set(5).at[..., 0].add(1), expected, X)


def test_python_data_becomes_32_bits_unless_it_stands_beside_another_dtype():
    assert tenon.array([1, 2]).dtype == np.int32
    assert tenon.sin(1.0).dtype == tenon.arange(2.0).dtype == np.float32
    assert tenon.where(True, 1, 0.5).dtype == tenon.maximum(1, 2.5).dtype == np.float32
    assert tenon.array(np.float64(1)).dtype == np.float64
    assert (tenon.array([0.0], "float64") + [0.1]).item() == 0.1  # noqa: RUF005
    assert tenon.array([tenon.array(1.0), 2]).tolist() == [1, 2]
    assert tenon.array(["a", "é"]).tolist() == [b"a", "é".encode()]
    assert tenon.array([1.5], "bfloat16").dtype == "bfloat16"


def test_eager_values_pass_for_arrays():
    y = tenon.array(Y)
    assert np.sum(y) == Y.sum()
    assert np.array_equal(np.concatenate([y, y]), np.concatenate([Y, Y]))
    assert np.array_equal([row.numpy() for row in y], Y)
    assert (len(y), float(y[0, 0]), f"{y[0, 0]:.2f}") == (3, Y[0, 0], f"{Y[0, 0]:.2f}")
    assert repr(tenon.array([1, 2])) == "tenon.array([1, 2], dtype=int32)"
    assert np.array_equal(pickle.loads(pickle.dumps(y)), Y)
    assert y != None  # noqa: E711


def test_raw_ops_take_attributes_as_their_schemas_say():
    largest, places = tenon.raw_op("TopKV2", Y, 2, sorted=True)
    assert np.array_equal(places, np.argsort(-Y)[:, :2])
    assert np.array_equal(largest, -np.sort(-Y)[:, :2])
    assert tenon.raw_op("Cast", Y * 9, DstT=np.uint8).dtype == np.uint8
    assert tenon.raw_op("LeakyRelu", [-1.0], alpha=2).item() == -2
    assert tenon.raw_op("StringJoin", "a", "b", separator="-").item() == b"a-b"
    assert tenon.raw_op("Placeholder", graph=tenon.Graph(), dtype=int, shape=[None]).shape == (
        None,
    )


def test_random_values_follow_their_parameters():
    shape = (100, 100)
    normal = tenon.random.normal(shape, loc=3, scale=2, seed=1).numpy()
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.1)
    uniform = tenon.random.uniform(shape, low=-1, high=0, seed=1).numpy()
    assert (uniform.min(), uniform.max()) == pytest.approx((-1, 0), abs=0.01)
    assert tenon.random.bernoulli(shape, p=0.2, seed=1).numpy().mean() == pytest.approx(0.2, 0.1)
    assert set(tenon.random.randint(2, 5, 100, seed=1).tolist()) == {2, 3, 4}
    assert sorted(tenon.random.choice(np.arange(5), 5, replace=False).tolist()) == [0, 1, 2, 3, 4]
    assert set(tenon.nn.dropout(tenon.ones(100), 0.5, seed=1).tolist()) == {0, 2}
    noise = tenon.Evaluator(tenon.random.normal(9, graph=tenon.Graph()))
    assert not np.array_equal(noise.evaluate(), noise.evaluate())


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        (lambda x: bool(x > 0), TypeError, "tenon.cond"),
        (lambda x: len(x), TypeError, "no known length"),
        (lambda x: x.numpy(), tenon.Error, "belongs to a graph"),
        (lambda x: x + np.ones(4), ValueError, "Add"),
        (lambda x: x + tenon.Graph().constant(1.0), ValueError, "another graph"),
        (lambda x: x + tenon.variable(1.0), TypeError, "eager variable"),
        (lambda x: x + object(), TypeError, "unsupported operand"),
        (lambda x: x[:, [True, False]], IndexError, "mask of length 2"),
        (lambda x: x[1.5], IndexError, "subscript"),
        (lambda x: x.sum(axis=[0.5]), TypeError, "expected an integer, but got 0.5"),
        (lambda x: x.reshape(x.shape), ValueError, "tenon.shape"),
        (lambda x: x.astype("float33"), TypeError, "float33"),
        (lambda x: tenon.pad(x, 1, "wrap"), ValueError, "'reflect'"),
        (lambda x: tenon.raw_op("Softmax", x, axes=1), ValueError, "no attribute 'axes'"),
        (lambda x: tenon.raw_op("Sofmax", x), tenon.Error, "Sofmax"),
    ],
)
def test_a_mistake_is_explained(code, kind, message):
    with pytest.raises(kind, match=message):
        code(tenon.Graph().input("x", "float32", (None, 3)))


# Where Python has another word for a C++ function, or another way.
RESPELLED = {
    "parse_precision": "load",  # Which takes the name itself.
    **{f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]},
    "pow": "power", "stddev": "std", "jacobians": "jacobian",
    "scatter": "Value.at", "scatter_add": "Value.at",
    "save_function": "save_model", "save_functions": "save_model",
    "running_fold": "scan",
    "apply_gradients": "optimizers.Adam.apply_gradients", "assign": "Value.assign",
    "cast": "astype", "from_function": "fromfunction",
    "gradient": "gradients", "is_eager": "Value.is_eager",
    "minimize": "optimizers.Adam.minimize", "named": "Value.named", "operator": "Value.__add__",
    "shape_of": "shape", "slice": "Value.__getitem__",
    "slice_update": "Value.at", "split_sizes": "split", "to_dot": "Graph.to_dot",
    "to_string": "Value.__repr__", "to_tensor": "Value.numpy",
}  # fmt: skip


def test_every_function_of_the_headers_is_there():
    headers = (Path(__file__).parents[2] / "include/tenon").glob("*.h")
    pattern = re.compile(r"^(?!using|inline|template)\w[\w:<>]* (\w+)\(", re.MULTILINE)
    names = {name for header in headers for name in pattern.findall(header.read_text())}
    assert len(names) > 130

    def is_there(name):
        path = RESPELLED.get(name, name.replace("random_", "random."))
        homes = [tenon, tenon.nn, tenon.linalg, tenon.federated, tenon.optimizers]
        for part in path.split("."):
            homes = [getattr(home, part) for home in homes if hasattr(home, part)]
        return homes

    assert sorted(name for name in names if not is_there(name)) == []


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint16])
@pytest.mark.parametrize("name", ["sum", "prod", "cumsum"])
def test_narrow_integers_do_not_overflow_as_they_add_up(name, dtype):
    x = np.full(3, np.iinfo(dtype).max, dtype)
    assert getattr(tenon, name)(x).tolist() == getattr(np, name)(x).tolist()


@pytest.mark.parametrize(("value", "op"), [(0, "Pad"), (0.0, "Pad"), (-0.0, "PadV2"), (1, "PadV2")])
def test_padding_with_zeros_is_the_op_that_convolutions_absorb(value, op):
    x = tenon.Graph().input("x", "float32", (2,))
    assert tenon.pad(x, 1, constant_values=value).name.split(":")[0] == op
