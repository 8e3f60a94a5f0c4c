"""StableHLO's ops, as JAX writes them, against JAX. Each function is tried with known and with open
sizes, and is also converted to plain ops and run by TensorFlow."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax import lax

from oracle.command import tenon
from oracle.driver import Session
from oracle.jax_modules import assert_same, compare, endpoints, export, graph_of

FLOATS = ["float32", "float64", "float16", "bfloat16"]
INTEGERS = ["int8", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
COMPLEX = ["complex64", "complex128"]


def sample(*shape, dtype="float32", seed=0):
    random, dtype = np.random.default_rng([seed, *shape]), jnp.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    values = random.standard_normal(shape)
    if dtype.kind == "c":
        values = values + 1j * random.standard_normal(shape)
    return np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)


def at_two_sizes(function, dtype, *rest):
    """Calls it with two arrays, whose first axis is open."""
    batches = [[sample(size, *rest, dtype=dtype, seed=seed) for seed in (1, 2)] for size in (3, 1)]
    compare(function, *batches, shapes=["b, ..."] * 2)


def comparisons(x, y):
    return [x == y, x != x, x < y, x <= x, x > y, x >= y, jnp.where(x < y, x, y)]


def smooth(x, y):
    functions = [lax.neg, lax.abs, lax.sign, lax.exp, lax.expm1, lax.sin, lax.cos, lax.tanh]
    functions += [lax.logistic, jnp.real, jnp.imag, jnp.conj]
    positive = x * x + 1
    results = [f(positive) for f in (lax.log, lax.log1p, lax.sqrt, lax.rsqrt)]
    results += [x + y, x - y, x * y, y / positive, positive**y, x**3, lax.tan(x / 4)]
    return results + [f(x) for f in functions] + [lax.max(x, y), lax.min(x, y)]


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
def test_functions_of_inexact_numbers(dtype):
    at_two_sizes(lambda x, y: smooth(x, y) + comparisons(x, y), dtype, 5)


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_real_numbers(dtype):
    def function(x, y):
        functions = [lax.floor, lax.ceil, lax.cbrt, lax.erf, lax.erfc, lax.is_finite, lax.asinh]
        functions += [lax.sinh, lax.cosh, lax.atan, jax.nn.leaky_relu, jax.nn.softplus]
        ties = jnp.floor(x * 4) / 2
        results = [lax.round(ties), jnp.round(ties), lax.rem(x, y), lax.atan2(x, y)]
        results += [lax.clamp(-abs(y), x, abs(y)), lax.reduce_precision(x * 64, 4, 3)]
        return results + [lax.nextafter(x, y), lax.asin(x / 4)] + [f(x) for f in functions]

    at_two_sizes(function, dtype, 2, 7)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype):
    def function(x, y):
        small, count = y % 3, y % 80 - 4
        shifts = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
        results = [x + y, x - y, x * y, -x, abs(x), lax.sign(x), x & y, x | y, x ^ y, ~x, x**small]
        results += [lax.div(x, small - 1), lax.rem(x, small - 1), lax.population_count(x)]
        results += [lax.clz(x >> (y % 8)), lax.bitcast_convert_type(x, "uint8"), lax.max(x, y)]
        return results + [shift(x, count) for shift in shifts] + comparisons(x, y)

    at_two_sizes(function, dtype, 20)


def test_booleans():
    def function(x, y):
        results = [x & y, x | y, x ^ y, ~x, lax.max(x, y), x.any(0), y.all(1), x @ y.T]
        return [*results, x & (np.arange(11) % 3 == 0), *comparisons(x, y)]

    at_two_sizes(function, "bool", 11)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_floats_that_no_integer_holds_saturate(dtype):
    x = np.array([np.nan, np.inf, -np.inf, -1.5, 2.5, 200, -300, 65000], dtype)
    targets = ["int8", "uint8", "int32", "uint32", "bool", "complex64", "bfloat16"]
    compare(lambda x, _: [x.astype(to) for to in [*targets, "int64", "uint64"]], [x, np.zeros(())])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "uint32", "int64", "complex64"])
def test_moves_reductions_and_indexing(dtype):
    def function(x, y):
        rows, zero = np.array([2, 0, 2]), jnp.zeros((), dtype)
        results = [x.sum(1, dtype), x.prod(2, dtype), x.max((0, 2)), jnp.cumsum(x, 1, dtype)]
        results += [lax.pad(x, zero + 1, [(0, 1, 0), (-1, 2, 1), (2, -1, 0)]), x[:, ::-2, 1:]]
        results += [x[:, rows], x.at[:, rows].add(y[:, :3]), x.at[:, rows].mul(y[:, :3])]
        results += [x.at[:, rows].max(y[:, :3]), jnp.sort(x, 1), jnp.einsum("bij,bkj->bki", x, y)]
        return [*results, jnp.concatenate([x, y], 1).transpose(2, 0, 1).reshape(3, -1)]

    at_two_sizes(function, dtype, 4, 3)


def convolution(shape, layout=("NHWC", "HWIO", "NHWC"), strides=(1, 1), padding="SAME", **options):
    kernel = sample(*shape)
    general = partial(lax.conv_general_dilated, dimension_numbers=layout, **options)
    return lambda x: general(x, kernel, strides, padding)


def window(initial, body, sizes, strides=(1, 1, 1, 1), padding="VALID", **options):
    return lambda x: lax.reduce_window(x, initial, body, sizes, strides, padding, **options)


def gradient(function):
    return jax.grad(lambda x: (function(x) ** 2).sum())


def positions(x, limit):
    """Integers that depend on `x`, some of which are out of range."""
    return (x * limit).astype("int32")


def matrices(x):
    return x[:, 0, :4] @ x[:, 0, :4].mT + np.eye(4, dtype="float32")


def spectra(x):
    values, vectors = jnp.linalg.eigh(matrices(x))
    u, s, vt = jnp.linalg.svd(x[:, 0], full_matrices=False)
    return values, abs(vectors), s, u * s[:, None] @ vt


def general_spectra(x):
    """Eigenvalues have no set order, and eigenvectors no set sign."""
    a = x[:, 0, :4]
    values, left, right = lax.linalg.eig(a)
    order = jnp.argsort(values.real + values.imag / 7)
    largest = jnp.take_along_axis(right, abs(right).argmax(1, keepdims=True), 1)
    return (
        jnp.take_along_axis(values, order, 1),
        (right * values[:, None] - a @ right) + 1,
        (left * values[:, None].conj() - a.mT @ left) + 1,
        jnp.linalg.norm(jnp.stack([left, right]), axis=2) + largest[:, 0].imag,
    )


def qr(x):
    tall, wide = x[:, 0], x[:, 1].mT
    triangular = jnp.triu(wide).at[:, 1, 1].set(0)
    return (
        [
            jnp.linalg.qr(a)
            for a in (tall, wide, triangular, tall * 1e25, lax.complex(tall, wide.mT))
        ],
        jnp.linalg.qr(tall, mode="complete"),
        jnp.linalg.qr(tall, mode="raw"),
    )


def scan(x):
    def step(state, row):
        state = jnp.tanh(state @ sample(4, 4) + row)
        return state, state.sum(-1)

    return lax.scan(step, x[:, 0], x.swapaxes(0, 1), reverse=True)


def random_bits(algorithm, dtype, shape):
    key = np.array([1, 2, 2**32 - 2, 2**32 - 1], "uint32")
    generate = partial(lax.rng_bit_generator, shape=shape, dtype=dtype, algorithm=algorithm)
    return lambda x: generate(key + (x.max() > 100))


MARGINS = ((0, 0), (2, 1), (0, 3), (0, 0))
MAX_POOL = window(-np.inf, lax.max, (1, 3, 2, 1), (1, 2, 2, 1), "SAME")
Algorithm = lax.RandomAlgorithm

# Each takes an array of the shape [?,6,5,4].
FUNCTIONS = {
    "broadcasts": lambda x: (x[:, :1] * x[0, :, :1], jnp.broadcast_to(x[..., :1], x.shape).sum(3)),
    "transposed operands": lambda x: (
        x.transpose(3, 0, 2, 1) + x.mean(1).transpose(2, 0, 1)[..., None]
    ),
    "sizes as values": lambda x: (x.reshape(-1, 8) / x.shape[0], jnp.arange(2 * x.shape[0])),
    "open slices": lambda x: (x[1:], x[::-2], jnp.pad(x, 1), jnp.tile(x, (2, 1, 1, 1)), x[:, :0]),
    "open interior padding": lambda x: lax.pad(x, 2.0, [(x.shape[0], 0, 2), *[(0, 0, 0)] * 3]),
    "parts": lambda x: [part * 2 for part in jnp.split(x, 2, -1)],
    "softmax": lambda x: (jax.nn.softmax(x), jax.nn.softmax(x, 1), jax.nn.log_softmax(x, (1, 2))),
    "activations": lambda x: (jax.nn.gelu(x, False), jax.nn.gelu(x), jax.nn.silu(x), jax.nn.elu(x)),
    "dot with a matrix": lambda x: (x @ sample(4, 3), sample(2, 5) @ x, x @ sample(4)),
    "dot over two axes": lambda x: jnp.einsum("bhwc,cwij->bijh", x, sample(4, 5, 2, 3)),
    "dot over the batch": lambda x: (jnp.einsum("bhwc,bhwd->cd", x, x), jnp.vdot(x, x)),
    "dot of batches": lambda x: jnp.einsum("bhwc,bkvc->cbhwkv", x, x + 1),
    "widening dot": lambda x: jnp.matmul(
        *[(x * 30).astype("int8")[:, :, :4]] * 2, preferred_element_type="int32"
    ),
    "convolution": convolution((3, 3, 4, 2), strides=(2, 2)),
    "cropping convolution": convolution((2, 3, 4, 2), padding=((-1, 2), (3, -1))),
    "dilated convolution": convolution((3, 2, 4, 2), strides=(2, 1), rhs_dilation=(2, 3)),
    "transposed convolution": convolution(
        (3, 2, 4, 3), padding=((1, 3), (0, 1)), lhs_dilation=(2, 3)
    ),
    "spread and strided": convolution(
        (3, 2, 4, 3), strides=(3, 2), padding=MARGINS[1:3], lhs_dilation=(2, 2)
    ),
    "grouped convolution": convolution((3, 3, 2, 6), feature_group_count=2),
    "depthwise convolution": convolution((3, 3, 1, 8), feature_group_count=4),
    "dilated depthwise": convolution((3, 3, 1, 4), feature_group_count=4, rhs_dilation=(2, 2)),
    "channels first": convolution((2, 6, 3, 3), ("NCHW", "OIHW", "CNWH"), (1, 2)),
    "one spatial axis": lambda x: convolution(
        (3, 1, 4), ("NWC", "WIO", "NWC"), (2,), feature_group_count=4
    )(x[:, 0]),
    "three spatial axes": lambda x: convolution(
        (2, 2, 2, 1, 4),
        ("NDHWC", "DHWIO", "NDHWC"),
        (1, 2, 1),
        feature_group_count=2,
        rhs_dilation=(2, 1, 1),
    )(jnp.stack([x, -x], -1)),
    "groups of the batch": lambda x: jax.grad(
        lambda w: (
            lax.conv_general_dilated(x, w, (2, 2), "SAME", None, None, ("NHWC", "HWIO", "NHWC"), 2)
            ** 2
        ).sum()
    )(sample(3, 3, 2, 6)),
    "extremes": lambda x: [
        f(jnp.where(x > 2, np.nan, x.round()), 2) for f in (jnp.argmax, jnp.argmin)
    ],
    "any reduction": lambda x: lax.reduce(x / 9, 0.0, lambda a, b: a + b + a * b, (0, 2)),
    "reduction of two": lambda x: lax.reduce(
        (x, -x), (0.0, 1.0), lambda a, b: (a[0] + b[0], lax.max(a[1], b[1])), (1, 2)
    ),
    "reduction of bits": lambda x: jnp.bitwise_xor.reduce(positions(x, 99), 0),
    "max pool": MAX_POOL,
    "sum pool": window(0.0, lax.add, (1, 3, 2, 1), (1, 1, 2, 1), MARGINS),
    "pool with channels first": window(-np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2)),
    "dilated window": window(
        np.inf,
        lax.min,
        (1, 3, 2, 3),
        (1, 2, 1, 1),
        MARGINS,
        base_dilation=(1, 2, 1, 1),
        window_dilation=(1, 1, 3, 1),
    ),
    "scans": lambda x: (
        jnp.cumsum(x, 0),
        lax.cumprod(x, 2, True),
        lax.cummax(x, 0),
        lax.cumlogsumexp(x, 1),
    ),
    "select and scatter": gradient(MAX_POOL),
    "lookup": lambda x: jnp.take(sample(7, 3), positions(x, 4), 0),
    "gather of points": lambda x: x[:, positions(x[0, 0], 4), positions(x[0, 1], 3)],
    "gather in batches": lambda x: jnp.take_along_axis(x, positions(x[:, :2], 2), 1),
    "gather of windows": jax.vmap(
        lambda x: lax.dynamic_slice(x, positions(x[0, 0, :3], 3), (2, 5, 3))
    ),
    "scatter of windows": jax.vmap(
        lambda x: lax.dynamic_update_slice(x, -x[:2, :3], positions(x[0, 0, :3], 3))
    ),
    "scatter out of range": lambda x: x.at[:, positions(x[0, 0, :, 0], 6), 1:3].add(1.5),
    "scatter with any body": lambda x: x.at[:, np.array([1, 4])].apply(
        jnp.sin, unique_indices=True
    ),
    "dynamic slices": lambda x: lax.dynamic_update_slice_in_dim(
        x, lax.dynamic_slice_in_dim(x, x.argmax(), 2, 1), -x.argmin(), 1
    ),
    "sort": lambda x: (
        jnp.sort(jnp.where(x > 2, np.nan, x), 0),
        jnp.argsort(x.round(), 1, descending=True),
    ),
    "sort by two keys": lambda x: lax.sort(
        (x.round().ravel(), (x * 2).round().ravel() % 2, x.ravel()), num_keys=2
    ),
    "top k": lambda x: (
        lax.top_k(x.round(), 3),
        lax.top_k(x.T, x.shape[0]),
        lax.approx_min_k(x, 2, 1),
    ),
    "scan": scan,
    "while": lambda x: lax.while_loop(lambda y: abs(y).max() < 50, lambda y: y * 2 + x, x),
    "cond": lambda x: [
        lax.cond(test, jnp.sin, lambda y: x * y, x) for test in (x.max() > 0, x.min() > 0)
    ],
    "switch": lambda x: lax.switch(x.argmax() % 3, [jnp.sin, jnp.cos, jnp.tanh], x),
    "random numbers": lambda x: jax.random.normal(jax.random.key(x.argmax()), x.shape),
    "philox": random_bits(Algorithm.RNG_PHILOX, "uint32", (3, 5)),
    "narrow default bits": random_bits(Algorithm.RNG_DEFAULT, "uint8", (7,)),
    "threefry": random_bits(Algorithm.RNG_THREE_FRY, "uint32", (3, 5)),
    "open random bits": lambda x: jax.random.bits(jax.random.key(x.argmax(), impl="rbg"), x.shape),
    "fft": lambda x: (
        jnp.fft.fftn(x, axes=(1, 2, 3)),
        jnp.fft.ifft(x),
        jnp.fft.rfft2(x),
        jnp.fft.irfft2(x),
    ),
    "cholesky": lambda x: jax.scipy.linalg.cho_solve(
        (jnp.linalg.cholesky(matrices(x)), True), x[:, 1, :4]
    ),
    "lu": lambda x: (jnp.linalg.solve(matrices(x)[:, ::-1], x[:, 1, :4]), lax.linalg.lu(x[:, 0])),
    "spectra": spectra,
    "general spectra": general_spectra,
    "spectra that are not finite": lambda x: [
        solve(matrices(x).at[0].set(np.nan)).real.sum(1)
        for solve in (jnp.linalg.eigvals, jnp.linalg.eigvalsh, jnp.linalg.svdvals)
    ],
    "qr": qr,
    "tridiagonal solve": lambda x: lax.linalg.tridiagonal_solve(
        x[:, 0, :, 0].at[:, 0].set(0), x[:, 1, :, 0] + 5, x[:, 2, :, 0].at[:, 4].set(0), x[:, 3]
    ),
    "empty": lambda x: lax.empty((2, 4), "float32").at[:].set(x[0, 0, :2]),
    "barrier": lambda x: lax.optimization_barrier(x) + 1,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_with_known_sizes(name):
    compare(FUNCTIONS[name], [sample(1, 6, 5, 4)])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_with_an_open_batch_and_converted(name, tmp_path):
    function, x, shapes = FUNCTIONS[name], sample(3, 6, 5, 4), ["b, ..."]
    graph_def = compare(function, [x], [sample(1, 6, 5, 4)], shapes=shapes).loaded
    fetches, feeds = endpoints(graph_def, [x])
    (tmp_path / "module.pb").write_bytes(graph_def.SerializeToString())
    outputs = [f"--output={fetch}" for fetch in fetches]
    tenon("convert", tmp_path / "module.pb", "--to", tmp_path / "plain.pb", "--optimize", *outputs)
    plain = (tmp_path / "plain.pb").read_bytes()
    assert b"Xla" not in plain
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(plain), name="")
        assert_same(session.run(fetches, feeds), jax.jit(function)(x))


@pytest.mark.parametrize(
    "name", ["depthwise convolution", "transposed convolution", "sum pool", "scans"]
)
def test_with_open_image_sizes(name):
    batches = [sample(2, 6, 5, 4)], [sample(1, 9, 8, 4)]
    compare(FUNCTIONS[name], *batches, shapes=["b, h + 3, w + 3, 4"])


@pytest.mark.parametrize(
    "name", ["softmax", "convolution", "max pool", "sort by two keys", "scan", "cond"]
)
def test_a_module_without_a_saved_gradient_is_differentiated(name):
    def function(x):
        return sum((y**2).sum() for y in jax.tree.leaves(FUNCTIONS[name](x)))

    x = sample(2, 6, 5, 4)
    graph_def = graph_of(export(function, x, shapes=["b, ..."]))
    graph_def.node.add(name="seed", op="Placeholder").attr["dtype"].type = 1
    session = Session(graph_def)
    gradients = session.differentiate("vjp", ["call:0"], ["x0:0"], ["seed:0"])
    results = session.run(gradients, {"x0:0": x, "seed:0": np.float32(1)})
    assert_same(results, jax.jit(jax.grad(function))(x))
