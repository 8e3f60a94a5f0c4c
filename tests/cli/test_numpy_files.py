"""Reading and writing .npy and .npz files, against NumPy itself."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle import COMPLEX, INTEGER, sample
from oracle.command import launch, refusal, results, tenon

PLAIN = [*INTEGER, *COMPLEX, np.float16, np.float32, np.float64, np.bool_]


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def assert_equal(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", PLAIN)
def test_every_dtype_in_every_order(echo, dtype):
    model, value = echo(dtype), sample(2, 3, 4, dtype=dtype)
    for byte_order in "<>":
        for memory_order in "CF":
            np.save("x.npy", value.astype(value.dtype.newbyteorder(byte_order), memory_order))
            assert_equal(results(model, "-i", "x.npy")["y"], value)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (1,) * 20])
def test_versions_and_shapes(echo, version, shape):
    Path("x.npy").write_bytes(npy_bytes(sample(*shape), version))
    assert_equal(results(echo(tf.float32), "-i", "x.npy")["y"], sample(*shape))


def test_bytes_lose_only_trailing_nuls(echo):
    value = np.asfortranarray([[b"a\0b", b""], [b"\0\xff ", b"longest"]])
    np.save("x.npy", value)
    assert_equal(results(echo(tf.string), "-i", "x.npy")["y"], value)


@pytest.mark.parametrize("dtype", ["<U4", ">U4"])
def test_unicode_becomes_utf8(echo, dtype):
    words = ["a", "été", "模型", "🙂!", ""]
    np.save("x.npy", np.array(words, dtype))
    assert results(echo(tf.string), "-i", "x.npy")["y"].tolist() == [w.encode() for w in words]


@pytest.mark.parametrize(("dtype", "saved"), [(tf.bfloat16, np.float32), (tf.quint8, np.uint8)])
def test_dtypes_that_numpy_lacks(echo, dtype, saved):
    assert_equal(results(echo(dtype), "-i", "[1,200]")["y"], np.array([1, 200], saved))


def test_float8_is_read_from_an_array_and_shown_as_float32(echo):
    model = echo(tf.dtypes.experimental.float8_e5m2)
    np.save("in.npy", np.float32([0.3, -200]))
    assert_equal(results(model, "-i", "in.npy")["y"], np.float32([0.3125, -192]))
    assert "cannot be given as text" in refusal("run", model, "-i", "[1,2]")


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (np.array([b"a", None], object), "astype"),
        (np.zeros(2, [("a", "f4"), ("b", "i4")]), "structured"),
        (np.zeros(2, "datetime64[s]"), "M8"),
    ],
)
def test_arrays_that_are_not_tensors(echo, value, advice):
    np.save("x.npy", value)
    message = refusal("run", echo(tf.string), "-i", "x.npy")
    assert "x.npy" in message and advice in message


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_archive_feeds_by_its_names(dense, save):
    save("in.npz", **{"x:0": [[1, 0, 0]], "in/bias": [10, 20]})
    assert results(dense, "-i", "in.npz")["scope/logits"].tolist() == [[11, 22]]


def test_one_array_of_an_archive(echo):
    model = echo(tf.int32)
    np.savez("many.npz", unreadable=np.array([None]), x=2)
    np.savez("one.npz", 3)
    np.savez("others.npz", a=1, b=2)
    assert results(model, "-i", "x:0=many.npz")["y"] == 2
    assert results(model, "-i", "x=one.npz")["y"] == results(model, "-i", "one.npz")["y"] == 3
    assert "'a' and 'b'" in refusal("run", model, "-i", "x=others.npz")
    assert "others.npz" in refusal("run", model, "-i", "others.npz")


def test_saved_archive_is_sound_and_can_be_fed(echo):
    model = echo(tf.int32)
    tenon("run", model, "-i", "[1,2]", "-o", "x:0", "-o", "y", "-o", "y", "--save", "out.npz")
    with zipfile.ZipFile("out.npz") as archive:
        assert archive.testzip() is None
        assert archive.namelist() == ["x:0.npy", "y.npy"]
    assert results(model, "-i", "x=out.npz")["y"].tolist() == [1, 2]


def test_one_output_can_be_saved_as_npy(echo):
    words = ["run", echo(tf.int32), "-i", "[1,2]", "--save", "out.npy", "-o", "y"]
    assert ".npz" in refusal(*words, "-o", "x")
    tenon(*words)
    assert np.load("out.npy").tolist() == [1, 2]


@pytest.mark.parametrize("shape", [b"(9, 9), }", b"(-1,), }", b"(4294967296, 4294967296)}", b"(2"])
def test_header_that_lies_about_the_shape(echo, shape):
    sound = npy_bytes(sample(2, 2))
    start = sound.index(b"(2, 2), }")
    Path("x.npy").write_bytes(sound[:start] + shape.ljust(30) + sound[start + 30 :])
    assert "x.npy" in refusal("run", echo(tf.float32), "-i", "x.npy")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_damage_never_crashes(echo, save):
    model, stream = echo(tf.float32), io.BytesIO()
    save(stream, sample(2, 2))
    sound, path = stream.getvalue(), Path("x.npy")
    for i in range(0, len(sound), 3):
        path.write_bytes(sound[:i])
        assert "x.npy" in refusal("run", model, "-i", path)
        path.write_bytes(sound[:i] + b"\xff\xff" + sound[i + 2 :])
        assert launch("run", model, "-i", path).returncode in (0, 1)
