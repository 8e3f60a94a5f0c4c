"""Sweeps each float32 vector function over all magnitudes, against float64, on each SIMD target."""

import math

import numpy as np
import pytest
import tensorflow as tf

from oracle import SPECIAL_FLOATS, Session
from oracle.batches import raw_op
from oracle.driver import simd_targets

LIMITS = np.finfo(np.float32)
SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def elu(x, alpha=1.0):
    return np.where(x < 0, alpha * np.expm1(x), x)


# For each op, its value in float64 and the error allowed, in units in the last place.
FUNCTIONS = {
    "Exp": (np.exp, 1.5),
    "Expm1": (np.expm1, 2),
    "Log": (np.log, 1.5),
    "Log1p": (np.log1p, 2),
    "Sin": (np.sin, 3),
    "Cos": (np.cos, 3),
    "Atan": (np.arctan, 3),
    "Tanh": (np.tanh, 6),
    "Erf": (np.vectorize(math.erf), 7),
    "Erfc": (np.vectorize(math.erfc), 6),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 3),
    "Softplus": (lambda x: np.logaddexp(x, 0), 3),
    "Softsign": (lambda x: x / (1 + np.abs(x)), 1.5),
    "Elu": (elu, 2),
    "Selu": (lambda x: SELU_SCALE * elu(x, SELU_ALPHA), 3),
    "Sqrt": (np.sqrt, 0.5),
    "Rsqrt": (lambda x: 1 / np.sqrt(x), 1.5),
    "Floor": (np.floor, 0),
    "Ceil": (np.ceil, 0),
    "Round": (np.rint, 0),
}


def arguments():
    first, last = np.array([LIMITS.tiny, LIMITS.max]).view(np.int32)
    rng = np.random.default_rng(0)
    magnitudes = [
        np.linspace(first, last, 6000).astype(np.int32).view(np.float32),
        rng.uniform(0, 2, 3000),
        rng.uniform(2, 11, 3000),
        rng.uniform(11, 90, 1000),
        np.linspace(87, 89, 500),  # Where exp leaves the range of float32.
        np.arange(1, 3000, 7) * (np.pi / 2),
        1 - np.geomspace(1e-7, 0.1, 100),
    ]
    positive = np.concatenate(magnitudes).astype(np.float32)
    return np.concatenate([positive, -positive, SPECIAL_FLOATS])


@pytest.mark.parametrize("op", FUNCTIONS)
def test_error_is_a_few_units_in_the_last_place(op):
    function, allowed = FUNCTIONS[op]
    x = arguments()
    with tf.Graph().as_default() as graph:
        source = tf.compat.v1.placeholder(tf.float32)
        y = raw_op(op, source)
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    unit = np.ldexp(1.0, np.frexp(exact[finite])[1] - 24)

    session = Session(graph)
    for target in simd_targets():
        session.reopen(simd=target)
        (got,) = session.run([y], {source: x})
        np.testing.assert_array_equal(got[~finite], rounded[~finite], err_msg=target)
        with np.errstate(divide="ignore"):  # The unit underflows where results are flushed.
            errors = np.abs(got[finite] - exact[finite]) / unit
        errors[(got[finite] == 0) & (np.abs(exact[finite]) <= LIMITS.tiny)] = 0  # Flushed.
        worst = np.argmax(errors)
        assert errors[worst] <= allowed, f"{target}: {errors[worst]} at {x[finite][worst]!r}"


def on_each_target(op, x):
    with tf.Graph().as_default() as graph:
        source = tf.compat.v1.placeholder(x.dtype)
        y = raw_op(op, source)
    session = Session(graph)
    for target in simd_targets():
        session.reopen(simd=target)
        yield session.run([y], {source: x})[0]


@pytest.mark.parametrize("op", FUNCTIONS)
def test_round_results_are_exact(op):
    """Programs compare with values such as cos(0) and tanh(20)."""
    points = [0, 1e-30, 1e-6, 1, 4, 20, 100, 1e30, np.inf, *np.arange(1, 9) * np.pi / 2]
    x = np.float32([*points, *np.negative(points)])
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[op][0](x.astype(np.float64))
        rounded = exact.astype(np.float32)
        is_round = np.isin(rounded, [-1, 0, 0.5, 1, 2]) & (np.abs(exact - rounded) < 1e-9)
    for got in on_each_target(op, x):
        np.testing.assert_array_equal(got[is_round], rounded[is_round])


def test_exp_in_float64():
    x = np.concatenate([np.linspace(-708, 709.78, 5001), arguments(), [709.79, -746, 1e308]])
    x = x[~((x > -746) & (x < -708))]  # Denormal results are flushed.
    with np.errstate(over="ignore"):
        exact = np.exp(x)
    for got in on_each_target("Exp", x):
        np.testing.assert_allclose(got, exact, rtol=2 * np.finfo(np.float64).eps)
