import numpy as np
import pytest
import tensorflow as tf

from oracle import COMPLEX, FLOATING, Case, Gradient, Refused, doubles, sample, table

SIZES = {"a": 2, "b": 5, "c": 3, "d": 4, "e": 7, "u": 1, "z": 0}


def shape_of(term):
    return [SIZES[label] for label in term]


def einsum(equation, dtype=np.float32):
    terms = equation.split("->")[0].split(",")
    operands = [sample(*shape_of(term), dtype=dtype, seed=i) for i, term in enumerate(terms)]
    return Case("Einsum", tuple(operands), equation=equation)


def on_shapes(equation, *shapes):
    return Case("Einsum", tuple(sample(*shape) for shape in shapes), equation=equation)


def refused(equation, *shapes, match):
    operands = tuple(sample(*shape) for shape in shapes)
    return Refused("Einsum", operands, equation=equation, match=match)


UNARY = "-> ab->ab abc->cab abc->b ab-> bb->b bb-> b->bb bab->ab abb->aa az->a uu->u"
PRODUCTS = "ab,bc->ac ba,bc->ac ab,cb->ac ba,cb->ca b,b-> a,b->ba ,ab->ba ,-> ab,ab->a ab,ab->ba"
ATTENTION = "abc,cde->abde aecd,abcd->acbe acbe,aecd->abcd abcd,cde->abe"
UNUSUAL = "abc,cbd->ad abe,bcd->ac abb,bcc->ac ab,bc->aca az,zb->ab az,b->ab ab,bz->az aub,buc->uac"

test_einsum = table(
    [einsum(equation) for equation in f"{UNARY} {PRODUCTS} {ATTENTION} {UNUSUAL}".split()],
    [einsum("abc,adc->dab", t) for t in [*FLOATING, *COMPLEX, np.int32, np.int64]],
    [einsum("abc->b", t) for t in [np.complex64, np.int32]],
    on_shapes("aecd,abcd->acbe", (2, 37, 4, 16), (2, 41, 4, 16)),
    on_shapes("...b,bC->...C", (2, 3, 5), (5, 4)),
    on_shapes("...ab,...bc->...ac", (3, 1, 2, 5), (4, 5, 3)),
    on_shapes("a...b,b...->...a", (2, 1, 1, 4, 5), (5, 1, 3, 1)),
    on_shapes("...a,...a->...", (1, 1, 3), (4, 5, 3)),
    on_shapes("...a,...a->...", (0, 3), (1, 3)),
    on_shapes("a...->...a", (2, 3, 4)),
    on_shapes("...a->a", (3,)),
    refused("ab,bc->ac", (2, 3), (1, 4), match="'b' has both the sizes 3 and 1"),
    refused("aa->a", (2, 3), match="both the sizes"),
    refused("ab->a", (2, 3, 4), match="do not fit the shape"),
    refused("...a->a", (2, 3), match="needs an ellipsis"),
    refused("...,...->...", (2,), (3,), match="broadcast"),
)


@pytest.mark.parametrize("seed", range(8))
def test_random_equations(seed):
    rng = np.random.default_rng(seed)
    terms = ["".join(rng.choice(list("abcdu"), rng.integers(2, 5))) for _ in range(2)]
    labels = sorted(set("".join(terms)))
    outputs = ["".join(rng.permutation(labels)[: rng.integers(len(labels) + 1)]) for _ in range(12)]
    equations = [f"{','.join(terms)}->{output}" for output in outputs]

    def products(*operands):
        return [tf.raw_ops.Einsum(inputs=operands, equation=equation) for equation in equations]

    Case(products, *(sample(*shape_of(term), dtype=np.int32) for term in terms)).check()


def derivative(equation, *shapes):
    shapes = shapes or map(shape_of, equation.split("->")[0].split(","))
    inputs = tuple(doubles(*shape, seed=i) for i, shape in enumerate(shapes))
    return Gradient("Einsum", inputs, equation=equation)


DIFFERENTIATED = "abc->cab abc->b cc-> c->cc ab,bc->ac ,ab->ba acd,abd->abc ace,cd->a acc,cd->ad"


test_derivatives = table(
    [derivative(equation) for equation in DIFFERENTIATED.split()],
    derivative("...ab,...bc->...ac", (2, 1, 2, 3), (4, 3, 2)),
    derivative("a...b,b...->a...", (2, 1, 3), (3, 4, 2)),
    derivative("...a,ab->...b", (2, 4, 3), (3, 2)),
    derivative("ac,b...a->...b", (3, 2), (2, 4, 3)),
    derivative("a...b->...a", (2, 4, 3)),
    derivative("...a,a->", (3,), (3,)),
)
