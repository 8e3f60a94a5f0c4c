"""Batched products that read through transposes, and attention as one step."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from oracle import Session, TenonError, sample
from oracle.fusion import ATTENTION, CONTRACTION, build, check

HEADS_FIRST = [0, 2, 1, 3]


@pytest.mark.parametrize("order", itertools.permutations(range(3)), ids=str)
def test_transposes_around_a_product(order):
    undo = np.argsort(order)
    a, b = sample(4, 7, 19).transpose(undo), sample(4, 19, 21).transpose(undo)

    def product(a, b):
        return tf.transpose(tf.transpose(a, order) @ tf.transpose(b, order), order)

    # Only a tensor whose last axis makes the batch has to be copied.
    copies = 2 * (order[0] == 2) + (order[2] == 0)
    assert sorted(check(product, a, b)) == ["Transpose"] * copies + [CONTRACTION]


@pytest.mark.parametrize(
    ("a", "b"), [((1, 3, 5, 4), (2, 1, 6, 4)), ((2, 3, 1, 1), (2, 3, 1, 1)), ((2, 5, 0), (2, 6, 0))]
)
def test_batches_that_broadcast_and_small_matrices(a, b):
    check(
        lambda a, b: tf.matmul(a, b, transpose_b=True), sample(*a), sample(*b), steps=[CONTRACTION]
    )


def by_einsum(q, k, v, finish):
    weights = tf.nn.softmax(finish(tf.einsum("BTNH,BSNH->BNTS", q, k)))
    return tf.einsum("BNTS,BSNH->BTNH", weights, v)


def by_einsum_from_keys(q, k, v, finish):
    weights = tf.nn.softmax(finish(tf.einsum("aecd,abcd->acbe", k, q)))
    return tf.einsum("acbe,aecd->abcd", weights, v)


def by_transposes(q, k, v, finish):
    q, k, v = (tf.transpose(x, HEADS_FIRST) for x in (q, k, v))
    weights = tf.nn.softmax(finish(q @ tf.transpose(k, [0, 1, 3, 2])))
    return tf.transpose(weights @ v, HEADS_FIRST)


def heads(rows, positions, batch=2):
    shapes = [(batch, rows, 3, 10), (batch, positions, 3, 10), (batch, positions, 3, 18)]
    return [sample(*shape, seed=seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("form", [by_einsum, by_einsum_from_keys, by_transposes])
@pytest.mark.parametrize(("rows", "positions"), [(1, 1), (5, 9), (50, 200), (7, 700)])
def test_forms_of_attention(form, rows, positions):
    def attention(q, k, v):
        return form(q, k, v, lambda scores: 0.5 * scores / 1.7)

    check(attention, *heads(rows, positions), declared=True, steps=[ATTENTION])


@pytest.mark.parametrize(
    "shape", [(2, 1, 1, 20), (13, 20), (2, 3, 13, 20), (2, 1, 13, 1), ()], ids=str
)
def test_masks(shape):
    def attention(q, k, v, mask):
        return by_transposes(q, k, v, lambda scores: mask + scores * 0.3 + 1e-9)

    mask = sample(*shape)
    if shape[-1:] == (20,):
        mask[..., 15:] = -np.inf
    check(attention, *heads(13, 20), mask, steps=[ATTENTION])


def test_a_mask_may_be_larger_than_the_scores():
    def attention(q, k, v, mask):
        return by_transposes(q, k, v, lambda scores: scores + mask)

    check(attention, *heads(1, 20, batch=1), sample(4, 1, 9, 20), steps=[ATTENTION])


def test_threads_share_one_head():
    def attention(q, k, v):
        return tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * 0.1) @ v

    check(attention, *(sample(1, 100, 32, seed=seed) for seed in range(3)), steps=[ATTENTION])


@pytest.mark.parametrize(
    "finish", [tf.tanh, lambda scores: 1 / (scores + 99), lambda s: (s + 1) * 2]
)
def test_scores_that_attention_cannot_take(finish):
    steps = check(lambda *x: by_transposes(*x, finish), *heads(5, 9))
    assert steps.count(CONTRACTION) == 2
    assert "Transpose" not in steps


def test_keys_and_values_must_agree():
    q, k, v = heads(5, 9)
    graph, feeds, fetches = build(lambda *x: by_transposes(*x, tf.identity), [q, k, v[:, 1:]])
    with pytest.raises(TenonError, match="inner dimensions"):
        Session(graph).run(fetches, feeds)


@pytest.mark.parametrize(
    "shapes", [[(21,)], [(21,), ()], [(70, 21)], [(70, 1), (21,)], [(2, 1, 70, 21), ()]], ids=str
)
def test_masks_of_many_queries(shapes):
    def attention(q, k, v, *masks):
        return by_einsum(q, k, v, lambda scores: sum(masks, scores * 0.3))

    masks = [sample(*shape) for shape in shapes]
    assert ATTENTION in check(attention, *heads(70, 21), *masks, declared=True)
