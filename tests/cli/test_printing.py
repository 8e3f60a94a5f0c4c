"""How tensors are shown."""

import numpy as np
import pytest
import tensorflow as tf

from oracle.command import tenon


def shown(model, value):
    np.save("x.npy", value)
    return tenon("run", model, "-i", "x.npy").split("\n", 1)[1].removesuffix("\n")


@pytest.mark.parametrize(
    "shape", [(), (0,), (5,), (2, 3), (2, 2, 3), (2000,), (40, 50), (7, 9, 20)]
)
def test_integers_look_as_in_numpy(echo, shape):
    value = np.arange(np.prod(shape), dtype=np.int32).reshape(shape) - 3
    assert shown(echo(tf.int32), value) == str(value)


def test_long_rows_wrap(echo):
    value = np.arange(200, dtype=np.int32).reshape(2, 100)
    text = shown(echo(tf.int32), value)
    assert max(map(len, text.splitlines())) <= 80
    assert text.split() == str(value).split()


@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [
        (tf.float32, [[0.1, -20], [np.nan, 3.25]], "[[  0.1  -20   ]\n [nan      3.25]]"),
        (tf.float32, [1e-7, -np.inf], "[   1e-07 -inf    ]"),
        (tf.float64, 1 / 3, "0.333333333"),
        (tf.float16, [0.5, 65504], "[    0.5 65504  ]"),
        (tf.bfloat16, 1.5, "1.5"),
        (tf.complex64, [1 - 2j, 0.5j], "[  1-2j 0+0.5j]"),
        (tf.bool, [True, False], "[ true false]"),
        (tf.int8, [-128, 65], "[-128   65]"),
        (tf.qint8, [-128, 65], "[-128   65]"),
        (tf.uint64, np.uint64(2**64 - 1), str(2**64 - 1)),
        (tf.string, ["é 模", 'a"\\\n'], r'["é 模" "a\"\\\n"]'),
        (tf.string, b"\x1b[0m\xc2\x9b\xff\xe2\x80\xae", r'"\x1b[0m\xc2\x9b\xff\xe2\x80\xae"'),
        (tf.string, b"a" * 5000, '"' + "a" * 1000 + '"... (5000 bytes)'),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_dtypes(echo, dtype, value, text):
    assert shown(echo(dtype), value) == text
