import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import FLOATING, assert_same, sample
from oracle.cases import Case, Refused, table, tensorflow_session
from oracle.driver import Session
from oracle.gradients import Gradient

SEEDS = {"seed": 11, "seed2": 22}
KEY, COUNTER = np.uint64([0x123456789ABCDEF]), np.uint64([2**64 - 2, 7])
LOGITS = [[0.5, -np.inf, 2.0, np.nan], [1.0, 1.0, -3.0, 0.0], [-np.inf] * 4]
WORDS = [np.int32, np.int64, np.uint32, np.uint64]
FLOAT_OPS = ["RandomUniform", "RandomStandardNormal", "TruncatedNormal"]
STATELESS_OPS = ["StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"]

test_stateful = table(
    [Case(op, [3, 23], dtype=t, **SEEDS) for op in FLOAT_OPS for t in FLOATING],
    [Case(op, np.int64([5001]), dtype=np.float32, seed=-5, seed2=2**40) for op in FLOAT_OPS],
    Case("RandomUniform", np.int32([]), dtype=np.float32, seed=0, seed2=1),
    Case("RandomUniform", [0, 3], dtype=np.float32, **SEEDS),
    Case("RandomUniformInt", [3, 5], -4, 9, **SEEDS),
    Case("RandomUniformInt", [7], -(2**31), 2**31 - 1, **SEEDS),
    Case("RandomUniformInt", [7], np.int64(-(2**62)), np.int64(2**63 - 1), **SEEDS),
    Case("RandomUniformInt", [0], 3, 3, **SEEDS),
    Refused("RandomUniformInt", [2], 3, 3, match="minval must be less than maxval"),
    Refused("RandomUniformInt", [2], [0, 1], 3, match="minval must have rank 0"),
    Refused("RandomUniform", [2, -3], dtype=np.float32, match="negative size"),
)

test_shuffle = table(
    [Case("RandomShuffle", sample(*s), **SEEDS) for s in [(), (1, 3), (9,), (10,), (7, 2), (4, 0)]],
    Case("RandomShuffle", sample(6, dtype=bytes), **SEEDS),
    Case("StatelessShuffle", sample(7, 2), KEY, COUNTER, 1),
)

test_multinomial = table(
    [Case("Multinomial", sample(3, 6, dtype=t), 5, **SEEDS) for t in FLOATING[:3]],
    Case("Multinomial", LOGITS, 9, output_dtype=np.int32, **SEEDS),
    Case("Multinomial", sample(2, 3), 0, **SEEDS),
    Case("StatelessMultinomial", sample(3, 6), 5, [1, 2]),
    Refused("Multinomial", sample(2, 0), 1, match="at least one class"),
    Refused("Multinomial", sample(2, 2), -1, match="negative"),
    Refused("Multinomial", sample(2), 1, match="rank 2"),
)

test_stateless = table(
    [Case(f"{op}V2", [3, 7], KEY, COUNTER, 1, dtype=t) for op in STATELESS_OPS for t in FLOATING],
    [Case(op, [9], [-3, 4]) for op in STATELESS_OPS],
    Case("StatelessRandomUniformInt", [9], np.int64([2**40, 4]), 2, 50),
    [Case("StatelessRandomUniformIntV2", [9], KEY, COUNTER, 3, t(-2), t(50)) for t in WORDS[:2]],
    [Case("StatelessRandomUniformFullIntV2", [9], KEY, COUNTER, 1, dtype=t) for t in WORDS],
    Case("StatelessRandomGetKeyCounter", [-1, 2]),
    Case("StatelessRandomGetKeyCounterAlg", np.int64([2**50, 2])),
    Case("StatelessRandomGetAlg"),
    Case(lambda seed: tf.random.stateless_normal([5], seed), [1, 2]),
    Refused("StatelessRandomGetKeyCounter", [1, 2, 3], match=r"seed must have the shape \[2\]"),
    Refused("StatelessRandomUniformV2", [2], KEY, COUNTER[0], 1, match="counter must be"),
    Refused("StatelessRandomUniformV2", [2], COUNTER, COUNTER, 1, match="key must have"),
    Refused("StatelessRandomUniformV2", [2], KEY, COUNTER, 2, match="must be Philox"),
)


@pytest.mark.parametrize("dtype", FLOATING)
def test_uniform_values_are_exact_as_sizes_change(dtype):
    with tf.Graph().as_default() as graph:
        shape = tf.compat.v1.placeholder(tf.int32, [1])
        values = tf.raw_ops.RandomUniform(shape=shape, dtype=dtype, **SEEDS)
    session = Session(graph, threads=2)
    with tensorflow_session(graph) as oracle:
        for size in [3, 0, 10_001, 1]:
            feeds = {shape: [size]}
            assert_same(session.run([values], feeds)[0], oracle.run(values, feeds), tolerance=0)


def test_without_seeds_each_node_run_and_session_differs():
    with tf.Graph().as_default() as graph:
        pair = [tf.raw_ops.RandomUniform(shape=[4], dtype=tf.float64) for _ in range(2)]
    session = Session(graph)
    results = session.run(pair) + session.run(pair) + Session(graph).run(pair)
    assert np.unique(results).size == 24


test_derivatives = table(
    Gradient("StatelessShuffle", sample(5, 2, dtype=np.float64), KEY, COUNTER, 1)
)


def generated(count):
    generator = tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[3], shared_name="generator")
    with tf.control_dependencies(
        [tf.raw_ops.AssignVariableOp(resource=generator, value=np.int64([-9, 5, 7]))]
    ):
        first = tf.raw_ops.RngReadAndSkip(resource=generator, alg=1, delta=count)
    with tf.control_dependencies([first]):
        skip = tf.raw_ops.RngSkip(resource=generator, algorithm=1, delta=2)
    with tf.control_dependencies([skip]):
        return first, tf.raw_ops.RngReadAndSkip(resource=generator, alg=1, delta=count)


ALPHAS, RATES = [0.1, 1.0, 2.5, 40.0], [0.0, 0.7, 9.5, 10.0, 3000.0]

test_rejection = table(
    [
        Case("StatelessRandomGammaV3", [30, 4], KEY, COUNTER, 1, t(ALPHAS))
        for t in (np.float16, np.float64)
    ],
    Case("StatelessRandomGammaV2", [2, 3], [1, 2], 0.5),
    Case("RandomGamma", [2, 3], ALPHAS, **SEEDS),
    [
        Case("StatelessRandomPoisson", [40, 5], [3, 4], RATES, dtype=t)
        for t in (tf.int32, tf.float32)
    ],
    Case("RandomPoissonV2", [7], np.int32([[2], [20]]), **SEEDS),
    Refused("StatelessRandomGammaV2", [4, 3], [1, 2], ALPHAS, match="must end with"),
)

test_generator = table(Case(generated, np.uint64(3)))
