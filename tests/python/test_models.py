"""Loading and calling models, and the values that cross."""

import decimal
import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import tenon

v1 = tf.compat.v1
DEMO = Path(__file__).parents[2] / "examples/demo"
NUMERIC = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
NUMERIC = [*NUMERIC.split(), "complex64", "complex128"]


@pytest.fixture(scope="module")
def echo(load_graph):
    """Gives a value back as it reached an input of the dtype."""

    def build():
        for name in [*NUMERIC, "string", "bfloat16", "float8_e4m3fn", "qint8"]:
            tf.identity(v1.placeholder(name, name=name), f"{name}_copy")

    session = load_graph(build).session
    return lambda value, dtype: session.run(f"{dtype}_copy", {dtype: value})


def test_the_documented_calls(houses):
    model = tenon.load(houses)
    outputs = model(area=[[50], [80]], town=["Bern", "Zürich"])
    assert outputs["price"].tolist() == [[100], [160]]

    table = pd.DataFrame({"town": ["Bern", "Basel"], "area": [50, 80], "floor": [1, 4]})
    assert model(table)["region"].tolist() == [0, -1]

    model.signatures["adjust"](rate=3, town="Bern", extra=10)
    outputs = model.run(table, outputs=["price"], timeout=60)
    assert outputs["price"].tolist() == [[160], [240]]
    assert list(outputs) == ["price"]


def test_a_call_matches_tensorflow(houses):
    inputs = {"area": np.float32([[1.5], [7]]), "town": np.array(["Zürich", "Chur"], object)}
    loaded = tf.saved_model.load(houses)
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    expected = loaded.signatures["serving_default"](**tensors)
    model = tenon.load(str(houses), tags="serve", threads=1)
    table = pd.DataFrame({"area": [1.5, 7], "town": pd.Categorical(inputs["town"])})
    for outputs in (
        model(**inputs),
        model(inputs),
        model(**tensors),
        model(**table),
        model(pa.Table.from_pandas(table)),
        model(table[["town"]], area=inputs["area"]),
        model.run(inputs, signature="serving_default"),
    ):
        assert outputs.keys() == expected.keys()
        for name, value in outputs.items():
            assert_array_equal(value, expected[name].numpy(), strict=True)


def test_signatures_are_described(houses):
    model = tenon.load(houses)
    area = model.signatures["serving_default"].inputs["area"]
    assert area == tenon.TensorInfo("serving_default_area:0", np.dtype(np.float32), (None, 1))
    assert repr(model).splitlines() == [
        "<tenon.Model",
        "  adjust(extra: float32[], rate: float32[], town: string[]) -> (rate: float32[])",
        "  serving_default(area: float32[?,1], town: string[?]) -> "
        "(price: float32[?,1], region: int64[?])>",
    ]


def test_a_graph_without_signatures_is_called_from_end_to_end():
    model = tenon.load(DEMO / "digits.pb")
    image = np.load(DEMO / "digit.npy").reshape(1, 8, 8, 1)
    (probabilities,) = model(image).values()
    assert probabilities.argmax() == 3


def test_any_tensor_is_fed_and_fetched(load_graph):
    def build():
        hidden = tf.add(v1.placeholder(tf.float32, [None, 2], "x"), 1.0, "layer/hidden")
        tf.multiply(hidden, 2.0, "y")
        tf.no_op("nothing")

    model = load_graph(build)
    assert model(pd.DataFrame({"a": [1], "b": [2]}))["y"].tolist() == [[4, 6]]
    assert model({"layer/hidden:0": [[5, 6]]})["y"].tolist() == [[10, 12]]
    assert model.run([[1, 2]], "layer/hidden")["layer/hidden"].tolist() == [[2, 3]]

    feeds = {"x": [[0, 0]]}
    assert model.session.run("y:0", feeds).tolist() == [[2, 2]]
    assert [value.sum() for value in model.session.run(["y", "layer/hidden"], feeds)] == [4, 2]
    assert type(model.session.run(("y",), feeds)) is tuple
    assert model.session.run({"twice": "y"}, feeds)["twice"].sum() == 4
    assert model.session.run(targets="nothing") == ()
    assert model.session.run(["nothing", "x"], feeds)[0] is None


@pytest.mark.parametrize("dtype", NUMERIC)
def test_every_layout_of_every_dtype_crosses(echo, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    unaligned = np.frombuffer(b"\0" + array.tobytes(), dtype, offset=1)
    swapped = array.astype(array.dtype.newbyteorder())
    repeated = np.broadcast_to(array[0], array.shape)
    for value in (array, array.T, array[::-1, 1], unaligned, swapped, repeated, array[:0]):
        assert_array_equal(echo(value, dtype), value.astype(dtype), strict=True)
    assert_array_equal(echo(array[0, 0, 1], dtype), np.ones((), dtype), strict=True)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (0.1, "float32", np.float32(0.1)),
        ([1, True], "float64", np.float64([1, 1])),
        ([np.inf, np.nan], "float16", np.float16([np.inf, np.nan])),
        ([2.0, 255], "uint8", np.uint8([2, 255])),
        (np.longlong([2**62 + 1]), "int64", np.int64([2**62 + 1])),
        ([2**63 + 1, 1, decimal.Decimal(2)], "uint64", np.uint64([2**63 + 1, 1, 2])),
        ([2**60 + 1, 1.0], "int64", np.int64([2**60 + 1, 1])),
        ([0, 1], "bool", np.array([False, True])),
        ([], "int32", np.int32([])),
        ([decimal.Decimal("1.5"), 2**70], "float64", np.float64([1.5, 2.0**70])),
        ([1.5, 257], "bfloat16", np.float32([1.5, 256])),
        ([1.5, 257], "float8_e4m3fn", np.float32([1.5, 256])),
        (np.ones(1, tf.bfloat16.as_numpy_dtype), "float32", np.float32([1])),
        ([-3], "qint8", np.int8([-3])),
        (pd.Series([[1, 2], [3, 4]]), "int32", np.int32([[1, 2], [3, 4]])),
        (pd.Series([1, 2], dtype="Int64"), "int32", np.int32([1, 2])),
        ("ü", "string", np.array("ü".encode(), object)),
        (bytearray(b"ab"), "string", np.array(b"ab", object)),
        ([b"a\0", "b\0"], "string", np.array([b"a\0", b"b\0"], object)),
        (np.array([["a"], ["bc"]]).T, "string", np.array([[b"a", b"bc"]], object)),
        (pd.Series([["a"], ["b"]]), "string", np.array([[b"a"], [b"b"]], object)),
        ([], "string", np.array([], object)),
    ],
)
def test_values_are_converted(echo, value, dtype, expected):
    assert_array_equal(echo(value, dtype), expected, strict=True)


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        ([1, 2.5], "int32", "int32 cannot hold the value 2.5"),
        (np.nan, "int64", "int64 cannot hold the value nan"),
        (2.0**63, "int64", "int64 cannot hold the value 9.2"),
        (256, "uint8", "uint8 cannot hold the value 256"),
        (-1, "uint64", "uint64 cannot hold the value -1"),
        (2**70, "int64", "int64 cannot hold the value 118"),
        (2, "bool", "bool cannot hold the value 2"),
        (1e300, "float32", "float32 cannot hold the value 1e"),
        (1j, "float32", "expected float32, but got complex128"),
        (["1"], "float32", "expected float32, but got string"),
        ([1, None], "float32", "expected float32, but got None"),
        ([[1], [2, 3]], "float32", "the value is not a rectangular array"),
        (np.ma.array([1, 2], mask=[0, 1]), "int32", "some of the values are masked"),
        (3, "string", "expected str or bytes, but got 3"),
        (pd.Series(["a", None]), "string", "expected str or bytes, but got (nan|None)"),
    ],
)
def test_a_value_that_would_change_is_refused(echo, value, dtype, message):
    with pytest.raises(ValueError, match=f"the input '{dtype}': {message}") as raised:
        echo(value, dtype)
    assert raised.value.code == tenon.Code.INVALID_ARGUMENT


def test_dlpack_goes_both_ways(echo):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    result = echo(Foreign(np.float32([1, 2])), "float32")
    assert tf.experimental.dlpack.from_dlpack(result.__dlpack__()).numpy().tolist() == [1, 2]


def test_arrays_are_not_copied(load_graph):
    model = load_graph(lambda: tf.negative(v1.placeholder(tf.float32, name="x"), "y"))
    x = np.ones(1 << 20, np.float32)
    x.flags.writeable = False
    tracemalloc.start()
    y = model(x)["y"]
    _, allocated_by_numpy = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_by_numpy < x.nbytes / 10
    assert y.flags.writeable and not y.flags.owndata
    del model
    gc.collect()
    assert (x == 1).all() and (y == -1).all()


def test_nothing_shares_memory_with_an_input_or_a_result(load_graph):
    def build():
        x = v1.placeholder(tf.float32, [2], "x")
        kept = v1.get_variable("kept", [2])
        tf.group(kept.assign(x), name="keep")
        tf.identity(kept, "read")
        tf.reshape(x, [1, 2], "view")

    session = load_graph(build).session
    x = np.float32([1, 2])
    session.run(feeds={"x": x}, targets=["keep"])
    view = session.run("view", {"x": x})
    x[:] = 0
    session.run("read")[:] = 0
    assert view.tolist() == [[1, 2]]
    assert session.run("read").tolist() == [1, 2]


def test_threads_share_a_model(houses):
    model = tenon.load(houses)
    with ThreadPoolExecutor(4) as pool:
        prices = pool.map(lambda i: model(area=[i], town=["Bern"])["price"].item(), range(200))
    assert list(prices) == list(range(0, 400, 2))


def test_errors_are_ordinary_exceptions(houses, load_graph, tmp_path):
    model = tenon.load(houses)
    huge = load_graph(lambda: tf.fill(v1.placeholder(tf.int64, [1]), 1.0))
    for call, kind, message in [
        (lambda: tenon.load(tmp_path / "absent"), FileNotFoundError, "absent"),
        (lambda: tenon.load(houses, threads=-1), ValueError, "threads"),
        (lambda: model(aera=[1]), LookupError, "did you mean 'area'"),
        (lambda: model(area=[1]), ValueError, "called without 'town'"),
        (lambda: model([1]), ValueError, "several inputs"),
        (lambda: model(area=[[1, 2]], town=["a"]), ValueError, r"must have the shape \[\?,1\]"),
        (lambda: model.run(signature="predict"), LookupError, "no signature 'predict'"),
        (lambda: model.run(outputs="prize"), LookupError, "did you mean 'price'"),
        (lambda: huge([2**50]), MemoryError, "too large"),
    ]:
        with pytest.raises(kind, match=message) as raised:
            call()
        copy = pickle.loads(pickle.dumps(raised.value))
        assert isinstance(copy, tenon.Error) and isinstance(copy, kind)
        assert (copy.code, str(copy)) == (raised.value.code, str(raised.value))


@pytest.mark.parametrize("modules", ["tenon, tensorflow", "tensorflow, tenon"])
def test_it_runs_beside_tensorflow(python, houses, modules):
    code = f"""if True:
        import sys, {modules}
        inputs = dict(area=tensorflow.constant([[4.0]]), town=tensorflow.constant(["Bern"]))
        theirs = tensorflow.saved_model.load(sys.argv[1])
        for model in (tenon.load(sys.argv[1]), theirs.signatures["serving_default"]):
            print(float(model(**inputs)["price"][0, 0]))
    """
    assert python(code, houses).split() == ["8.0", "8.0"]


def test_it_imports_no_other_package_than_numpy(python):
    code = """if True:
        import sys, numpy
        before = set(sys.modules)
        import tenon
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert set(python(code).split()) <= {"tenon", "numpy"}


def test_a_wrong_name_is_not_a_missing_file(houses):
    with pytest.raises(LookupError) as raised:
        tenon.load(houses)(aera=[1])
    assert not isinstance(raised.value, OSError)
