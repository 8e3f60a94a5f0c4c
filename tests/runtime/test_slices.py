"""Slices that undo a join, or that take a few rows of a product."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, sample
from oracle.fusion import PRODUCT, build, check, weight

JOINS = {"ConcatV2", "Pack", "StridedSlice"}


@pytest.mark.parametrize(
    ("part", "is_half"),
    [
        (np.s_[:, :-2], True),
        (np.s_[:, -2:], True),
        (np.s_[:, 0:5], True),
        (np.s_[..., 5:, :], True),
        (np.s_[:, :-1], False),
        (np.s_[:, 1:5], False),
        (np.s_[:, -2:-1], False),
        (np.s_[:, -2], False),
        (np.s_[:, :5:2], False),
        (np.s_[:, :, :-2], False),
        (np.s_[:1, :-2], False),
        (np.s_[:, None, :-2], False),
    ],
    ids=str,
)
def test_a_slice_of_a_join(part, is_half):
    def cut(a, b):
        return -tf.concat([a, b], -2)[part]

    steps = check(cut, sample(2, 5, 3), sample(2, 2, 3), declared=True)
    assert JOINS.isdisjoint(steps) == is_half


@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=str)
def test_a_cache_that_is_joined_and_cut_again_is_not_copied(order):
    def step(cache, new):
        past = tf.unstack(tf.ensure_shape(cache, [2, 4, 3]))
        present = tf.stack([tf.concat([past[i], new], 0) for i in order])
        return -present[:, :-1], -present[:, -1:]

    def whole_rows(cache, new):
        return step(cache, tf.reshape(new, [1, 3]))

    steps = check(whole_rows, sample(2, 4, 3), sample(1, 3), declared=True)
    assert "ConcatV2" not in steps
    assert steps.count("Pack") == (1 if order == (0, 1) else 2)


def test_a_cache_in_a_loop():
    def generate(cache, new):
        def body(i, cache):
            past = tf.unstack(cache)
            row = tf.reshape(new * tf.cast(i, tf.float32), [1, 3])
            present = tf.stack([tf.concat([each, row], 0) for each in past])
            return i + 1, present[:, :-1] + present[:, -1:]

        return tf.while_loop(lambda i, _: i < 3, body, [0, tf.reshape(cache, [2, 4, 3])])[1]

    assert "ConcatV2" not in check(generate, sample(2, 4, 3), sample(1, 3), declared=True)


def test_a_half_stays_dead_with_the_other():
    def branch(a, b, flag):
        dead, _ = tf.raw_ops.Switch(data=b, pred=flag)
        _, live = tf.raw_ops.Switch(data=-a, pred=flag)
        return tf.raw_ops.Merge(inputs=[tf.concat([a, dead], 1)[:, :-2], live])[0]

    for flag in (False, True):
        check(branch, sample(2, 5), sample(2, 2), np.array(flag), declared=True)


def flattened(x):
    rows = tf.matmul(tf.reshape(x, [-1, 6]), weight(20, 6), transpose_b=True)
    return tf.reshape(rows, [tf.shape(x)[0], 5, 20])


LAYERS = {
    "flattened": flattened,
    "with a bias": lambda x: tf.nn.bias_add(flattened(x), weight(20)),
    "batched": lambda x: tf.raw_ops.BatchMatMulV2(x=x, y=weight(6, 20)),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("part", "is_rows"),
    [(np.s_[:, -1], True), (np.s_[..., 1:3, :], True), (np.s_[1:], True), (np.s_[..., 2], False)],
    ids=str,
)
def test_only_the_rows_that_are_taken_are_multiplied(layer, part, is_rows):
    steps = check(lambda x: LAYERS[layer](x)[part], sample(3, 5, 6), declared=True)
    assert steps[-1] == (PRODUCT if is_rows else "StridedSlice")


def test_rows_that_a_reshape_has_cut_up_are_all_multiplied():
    def heads(x):
        return tf.reshape(x @ weight(6, 20), [-1, 4, 5])[:, -1]

    graph, feeds, fetches = build(heads, [sample(3, 6)], declared=True)
    session = Session(graph)
    assert session.run(fetches, feeds)[0].shape == (3, 5)
    assert session.steps[-1] == "StridedSlice"
