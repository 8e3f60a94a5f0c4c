"""Meets each limit of docs/limits.md, in a process with a cap on its memory and its time."""

import gzip
import io
import os
import re
import resource
import struct
import subprocess
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from oracle import BUILD
from oracle.command import TENON

v1 = tf.compat.v1
PAGE = Path(__file__).parents[2] / "docs/limits.md"
MEMORY_CAP = 512 << 20
SECONDS_CAP = 10

tested = set()


def meets(limit):
    """Marks the test of the row of the page that starts with these words."""
    tested.add(limit)
    return lambda test: test


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def capped(*command, limits="", memory=MEMORY_CAP, stack=8 << 20):
    def set_caps():
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))
        resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))

    settings = {**os.environ, "TENON_LIMITS": limits}
    return subprocess.run(
        command, env=settings, preexec_fn=set_caps, capture_output=True, encoding="utf-8"
    )


def run(model, *words, **caps):
    """Runs the node `y` of a GraphDef, or of its text."""
    Path("model").write_bytes(
        model.encode() if isinstance(model, str) else model.SerializeToString()
    )
    return capped(TENON, "run", "model", "-o", "y", "--threads", "1", *words, **caps)


def assert_refused(model, pattern, *words, **caps):
    done = run(model, *words, **caps)
    assert done.returncode == 1, done.stderr
    assert re.search(pattern, done.stderr), done.stderr


def assert_runs(model, **caps):
    done = run(model, **caps)
    assert (done.returncode, done.stderr) == (0, "")


def assert_unit_test_passes(name, **caps):
    done = capped(BUILD / "tests/unit_tests", f"--gtest_filter={name}", **caps)
    assert "[  PASSED  ] 1 test." in done.stdout, done.stdout + done.stderr


def limit_of(name, value):
    return f"the limit is {name}={value}, which TENON_LIMITS or set_limits can raise"


def graph_of(build):
    with tf.Graph().as_default() as graph:
        tf.identity(build(), "y")
    return graph.as_graph_def()


def hidden(value):
    """A constant whose value TensorFlow's shape inference does not see."""
    return v1.placeholder_with_default(value, None)


def node_named(graph_def, name):
    return next(node for node in graph_def.node if node.name == name)


def call(name, function, argument):
    return f"node_def {{ name: '{name}' op: '{function}' input: '{argument}' }}"


def function(name, body, result):
    return f"""function {{
      signature {{
        name: '{name}'
        input_arg {{ name: 'x' type: DT_INT32 }}
        output_arg {{ name: 'y' type: DT_INT32 }}
      }}
      {body} ret {{ key: 'y' value: '{result}' }}
    }}"""


def calling(first, functions, argument=1):
    value = f"attr {{ key: 'value' value {{ tensor {{ dtype: DT_INT32 int_val: {argument} }} }} }}"
    return f"""
      node {{ name: 'x' op: 'Const' attr {{ key: 'dtype' value {{ type: DT_INT32 }} }} {value} }}
      node {{ name: 'y' op: '{first}' input: 'x' }}
      library {{ {" ".join(functions)} }}"""


def doubling_calls(depth):
    """Each function calls the next twice."""
    functions = [
        function(f"f{n}", call("a", f"f{n + 1}", "x") + call("b", f"f{n + 1}", "a:y:0"), "b:y:0")
        for n in range(depth)
    ]
    return calling("f0", [*functions, function(f"f{depth}", "", "x")])


def recursion(depth):
    """Counts down to zero, with a call for each step."""
    integers = "attr { key: 'T' value { type: DT_INT32 } }"
    choose = """node_def { name: 'a' op: 'If' input: 'x' input: 'x'
      attr { key: 'Tcond' value { type: DT_INT32 } }
      attr { key: 'Tin' value { list { type: DT_INT32 } } }
      attr { key: 'Tout' value { list { type: DT_INT32 } } }
      attr { key: 'then_branch' value { func { name: 'step' } } }
      attr { key: 'else_branch' value { func { name: 'stop' } } } }"""
    step = f"""node_def {{ name: 'one' op: 'OnesLike' input: 'x' {integers} }}
      node_def {{ name: 'less' op: 'Sub' input: 'x' input: 'one:y:0' {integers} }}"""
    functions = [
        function("count", choose, "a:output:0"),
        function("step", step + call("a", "count", "less:z:0"), "a:y:0"),
        function("stop", "", "x"),
    ]
    return calling("count", functions, depth)


def nested_messages(depth):
    """What Tenon does not know of, it skips, but it must still find the end."""
    return doubling_calls(0) + "unknown {" * depth + "}" * depth


def nested_optionals(depth):
    def build():
        value = tf.constant(1.0)
        for _ in range(depth):
            value = tf.raw_ops.OptionalFromValue(components=[value])
        return tf.raw_ops.OptionalHasValue(optional=tf.raw_ops.AddN(inputs=[value, value]))

    return graph_of(build)


def sum_of_ones(count):
    return graph_of(lambda: tf.reduce_sum(tf.fill(hidden(np.array([count], np.int64)), 1.0)))


@meets("tensor_bytes")
def test_tensor_bytes():
    assert_refused(sum_of_ones(2**45), "140.7 TB is too large: " + limit_of("tensor_bytes", r"\d+"))
    assert_runs(sum_of_ones(2**18), limits="tensor_bytes=1M")
    assert_refused(
        sum_of_ones(2**18 + 1), limit_of("tensor_bytes", 2**20), limits="tensor_bytes=1M"
    )


@meets("memory_bytes")
def test_memory_bytes():
    def hoard():
        def push(items, row):
            return tf.raw_ops.TensorListPushBack(input_handle=items, tensor=row), row + 1

        empty = tf.raw_ops.EmptyTensorList(
            element_shape=[2**16], max_num_elements=-1, element_dtype=tf.float32
        )
        items, _ = tf.while_loop(lambda _, row: row[0] >= 0, push, [empty, tf.zeros([2**16])])
        return tf.raw_ops.TensorListLength(input_handle=items)

    def reserve():
        items = tf.raw_ops.TensorListReserve(
            element_shape=[1], num_elements=2**30, element_dtype=tf.float32
        )
        return tf.raw_ops.TensorListLength(input_handle=items)

    for build in (hoard, reserve):
        assert_refused(graph_of(build), limit_of("memory_bytes", 2**26), limits="memory_bytes=64M")


def test_a_small_memory_limit_lets_a_small_model_run():
    weights = np.random.default_rng(0).random((256, 256), np.float32)
    model = graph_of(lambda: tf.reduce_sum(tf.ones([1, 256]) @ weights @ weights.T))
    assert_runs(model, limits="tensor_bytes=1M,memory_bytes=2M")


def test_a_cap_below_the_limits_is_an_error_too():
    assert_refused(
        sum_of_ones(2**28),
        "too large for the available memory",
        limits="tensor_bytes=2G,memory_bytes=2G",
    )


@meets("graph_nodes")
def test_graph_nodes():
    assert_refused(doubling_calls(70), limit_of("graph_nodes", 8_000_000))
    assert_runs(doubling_calls(8))
    assert_refused(doubling_calls(8), limit_of("graph_nodes", 1000), limits="graph_nodes=1000")


def test_outputs_count_as_nodes():
    graph = graph_of(lambda: sum(tf.split(tf.zeros([400]), 400)[0] for _ in range(3)))
    assert_runs(graph, limits="graph_nodes=1200")
    assert_refused(graph, "outputs.*" + limit_of("graph_nodes", 1000), limits="graph_nodes=1000")


@meets("call_depth")
def test_call_depth():
    assert_runs(recursion(1000))
    assert_refused(recursion(1001), "'count' recurses.*" + limit_of("call_depth", 1000))
    assert_runs(recursion(1001), limits="call_depth=1001")


@meets("nesting")
@pytest.mark.parametrize("nest", [nested_messages, nested_optionals])
def test_nesting(nest):
    assert_runs(nest(100))
    assert_refused(nest(102), limit_of("nesting", 100))
    assert_runs(nest(102), limits="nesting=102")


@meets("A thread's stack")
@pytest.mark.parametrize("deep", [recursion, nested_messages])
def test_no_setting_overflows_a_small_stack(deep):
    limits = "call_depth=1G,nesting=1G"
    assert_refused(deep(100_000), "fill this thread's stack", limits=limits, stack=256 << 10)


@pytest.mark.parametrize(
    ("setting", "pattern"),
    [
        ("memory=2G", "names 'memory', but the limits are 'tensor_bytes', "),
        ("nesting", "holds 'nesting', but a limit is a whole number"),
        *(
            (f"nesting=9,memory_bytes={value}", f"holds 'memory_bytes={value}'")
            for value in ["", "0", "-1", "1.5G", "2X", "G", "9999999T", "9" * 30]
        ),
    ],
)
def test_a_malformed_setting_is_refused(setting, pattern):
    assert_refused(doubling_calls(0), f"^tenon: TENON_LIMITS {pattern}", limits=setting)


@meets("A tensor's rank")
def test_rank():
    assert_runs(graph_of(lambda: tf.size(tf.reshape(1.0, hidden([1] * 254)), out_type=tf.int64)))
    assert_refused(graph_of(lambda: tf.reshape(1.0, hidden([1] * 255))), "254")


@meets("An empty tensor that an op works on")
def test_empty_tensor():
    def sum_of_nothing(columns):
        return graph_of(lambda: tf.reduce_sum(tf.fill(hidden([0, columns]), 1.0)))

    assert_runs(sum_of_nothing(2**18), limits="tensor_bytes=1M")
    assert_refused(
        sum_of_nothing(2**18 + 1),
        "though it has no elements: " + limit_of("tensor_bytes", 2**20),
        limits="tensor_bytes=1M",
    )


@meets("A graph's file")
def test_message_size():
    assert_unit_test_passes("WireWriter.RefusesAMessageOverTwoGigabytes", memory=3 << 30)


@meets("Tensors in one input or output of an op")
def test_tensors_of_an_op():
    model = graph_of(lambda: tf.split([1.0], 1, name="split")[0])
    node_named(model, "split").attr["num_split"].i = 2**20 + 1
    assert_refused(model, "'num_split' cannot be 1048577")


@meets("Entries of a slice")
def test_slice_entries():
    def build():
        zeros, ones = hidden([0] * 33), hidden([1] * 33)
        return tf.strided_slice(hidden(1.0), zeros, ones, ones)

    assert_refused(graph_of(build), "a slice may have 32 entries")


@meets("Nesting of function attributes")
def test_function_attributes():
    model = graph_of(lambda: 1.0)
    attribute = node_named(model, "y").attr["f"]
    for _ in range(33):
        attribute = attribute.func.attr["f"]
    attribute.i = 1
    assert_refused(model, "nest more than 32 deep")


@meets("Nesting of a computation's types")
def test_types():
    assert_unit_test_passes("Type.RefusesWhatTheFormatCannotHold")


@meets("Nesting of traces")
def test_traces():
    assert_unit_test_passes("Trace.RefusesWhatCannotBeAFunction")


@meets("A decoded image")
def test_image_pixels():
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = b"IHDR" + struct.pack(">IIBBBBB", 2**15, 2**14 + 1, 8, 0, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT") + chunk(b"IEND")
    assert_refused(graph_of(lambda: tf.io.decode_png(png)), "pixels is too large")


@meets("Scans of a progressive JPEG")
def test_jpeg_scans():
    file = io.BytesIO()
    Image.new("L", (8, 8)).save(file, "JPEG", progressive=True)
    jpeg = file.getvalue()
    last_scan = jpeg[jpeg.rindex(b"\xff\xda") : -2]
    longer = jpeg[:-2] + last_scan * 500 + jpeg[-2:]
    assert_refused(graph_of(lambda: tf.io.decode_jpeg(longer)), "over 500 scans")


@meets("A resized image's side")
def test_image_side():
    def build():
        return tf.raw_ops.ResizeBilinear(images=tf.ones([1, 1, 1, 1]), size=[1, 2**24 + 1])

    assert_refused(graph_of(build), "sides from 1 to 16777216")


@meets("An FFT's length")
def test_fft_length():
    model = graph_of(
        lambda: tf.raw_ops.AudioSpectrogram(input=[[1.0]], window_size=2**27 + 1, stride=1)
    )
    assert_refused(model, "must be from 2 to 134217728")


@meets("MFCC bands")
def test_bands():
    def build():
        return tf.raw_ops.Mfcc(
            spectrogram=tf.ones([1, 1, 9]), sample_rate=8000, filterbank_channel_count=4097
        )

    assert_refused(graph_of(build), "from 1 to 4096")


@meets("An n-gram's width")
def test_ngram_width():
    assert_refused(graph_of(lambda: tf.strings.ngrams(["a"], 4097)), r"in \[1, 4096\]")


@meets("AsString's width and precision")
@pytest.mark.parametrize("attribute", ["width", "precision"])
def test_as_string(attribute):
    model = graph_of(lambda: tf.strings.as_string(1.0, **{attribute: 65537}))
    assert_refused(model, "65536 at most")


@meets("A quoted cell of a CSV file")
def test_csv_cell():
    with Path("rows.csv").open("wb") as file:
        file.write(b'x\n"' + b"a" * (64 << 20) + b'a"\n')
    model = graph_of(lambda: v1.placeholder(tf.string, [None], "x"))
    assert_refused(model, "quote is never closed", "-i", "rows.csv")


@pytest.mark.parametrize(
    ("name", "start", "part"),
    [
        ("in.csv", "x\n", "1,"),
        ("in.csv", "x\n", "11"),
        ("in.jsonl", "[", "1,"),
        ("in.json", "[", "1,"),
    ],
)
@pytest.mark.parametrize("ending", ["", ".gz"])
def test_a_row_must_fit_in_memory(name, start, part, ending):
    content = (start + part * 20_000_000).encode()
    Path(name + ending).write_bytes(gzip.compress(content, 1) if ending else content)
    model = graph_of(lambda: v1.placeholder(tf.float32, None, "x"))
    caps = {"limits": "memory_bytes=64M", "memory": 160 << 20}
    assert_refused(model, "memory_bytes", "-i", name + ending, **caps)


@pytest.mark.parametrize(
    ("name", "form"), [("in.json", "{}"), ("in.jsonl", '{{"x": {}}}'), ("in.csv", 'x\n"{}"')]
)
def test_a_list_of_a_million_numbers_is_read_within_the_caps(name, form):
    Path(name).write_text(form.format([1.5] * 1_000_000))
    model = graph_of(lambda: tf.reduce_sum(v1.placeholder(tf.float64, None, "x")))
    done = run(model, "-i", name)
    assert done.returncode == 0 and float(done.stdout.split()[-1]) == 1_500_000


@meets("Listing an HDF5 file")
def test_an_hdf5_file_with_endlessly_many_paths():
    with h5py.File("model.h5", "w") as file:
        file.attrs["model_config"] = "{}"
        file["filler"] = np.zeros(500_000, np.float32)
        group = file.create_group("model_weights")
        for _ in range(28):
            group["again"] = group.create_group("next")
            group = group["next"]
    done = capped(TENON, "run", "model.h5")
    assert done.returncode == 1 and "the HDF5 file is" in done.stderr, done.stderr


def test_each_limit_of_the_page_is_met():
    sections = re.findall(r"^## .*[Ll]imits.*\n(?:(?!## ).*\n)*", PAGE.read_text(), re.MULTILINE)
    rows = re.findall(r"^\| (.*?) \|.*\n(?!\|-)", "".join(sections), re.MULTILINE)
    assert {row.replace("`", "") for row in rows} == tested
    header = (PAGE.parents[1] / "include/tenon/limits.h").read_text()
    assert set(re.findall(r"int64_t (\w+) = 0", header)) < tested
