"""Holds a fused graph against TensorFlow and against itself unfused, and checks its steps."""

import tensorflow as tf

from . import Session, assert_same, sample
from .cases import tensorflow_session
from .driver import simd_targets

PRODUCT, CONVOLUTION, DEPTHWISE = "_FusedProduct", "_FusedConvolution", "_FusedDepthwise"
CHAIN, FORMULA, CONTRACTION, ATTENTION = "_Chain", "_Formula", "_Contraction", "_Attention"
FUSED = {PRODUCT, CONVOLUTION, DEPTHWISE, CHAIN, FORMULA, CONTRACTION, ATTENTION, "_PaddedMaxPool"}


def weight(*shape, seed=0):
    return tf.constant(sample(*shape, seed=seed))


def positive(*shape):
    return tf.constant(sample(*shape, low=0.5, high=2))


def build(function, inputs, declared=False):
    """Unless the inputs' shapes are `declared`, fusion can rely on their ranks alone."""
    with tf.Graph().as_default() as graph:
        fed = [
            tf.compat.v1.placeholder(x.dtype, [None, *x.shape[1:]][: x.ndim] if declared else None)
            for x in inputs
        ]
        return graph, dict(zip(fed, inputs, strict=True)), tf.nest.flatten(function(*fed))


def expect(function, inputs, declared=False):
    graph, feeds, fetches = build(function, inputs, declared)
    with tensorflow_session(graph) as session:
        return session.run(fetches, feeds)


def check(function, *inputs, steps=None, reference=None, declared=False):
    """Returns the steps, which must be `steps` if those are given."""
    expected = expect(reference or function, inputs, declared)
    graph, feeds, fetches = build(function, inputs, declared)
    session = Session(graph, fuse=False)
    unfused = session.run(fetches, feeds)
    assert FUSED.isdisjoint(session.steps)
    targets = simd_targets()
    for target, threads in [*((target, 1) for target in targets), (targets[0], 3)]:
        session.reopen(simd=target, threads=threads)
        for _ in range(2):
            results = session.run(fetches, feeds)
            for got, plain, want in zip(results, unfused, expected, strict=True):
                assert_same(got, want, context=target)
                assert_same(got, plain, context=target)
        assert steps is None or session.steps == steps
    return session.steps
