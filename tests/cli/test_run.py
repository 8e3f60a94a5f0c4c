"""`tenon run`: names, values, and what it says when they are wrong."""

import json
import os
import re
import resource
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle.command import launch, refusal, results, tenon, tenon_json

v1 = tf.compat.v1

FEEDS = ["-i", "x=[[1,0,0],[0,1,0]]", "-i", "in/bias:0=[0.5,0]"]


def test_prints_each_output_under_its_name(dense):
    assert tenon("run", dense, *FEEDS, "-o", "scope/logits:0", "-o", "scale") == (
        "scope/logits:0  float32[2,2]\n[[1.5 2  ]\n [3.5 4  ]]\n\nscale  float32[]\n1\n"
    )


def test_options_may_come_before_the_model(dense):
    assert tenon("run", *FEEDS, dense) == tenon("run", dense, *FEEDS, "--threads", 1)


def test_a_name_may_be_left_out_where_only_one_is_possible(dense):
    assert results(dense, "-i", "[[1,0,0]]", "-o", "product")["product"].tolist() == [[1, 2]]
    assert results(dense, "-i", "[1,1]", "-i", "product=[[1,2]]")["scope/logits"].sum() == 5
    assert results(dense, *FEEDS, "-i", "-2")["scope/logits"][0, 0] == -3
    assert "'x' and 'in/bias'" in refusal("run", dense, "-i", "[1,1]")


def test_paths_may_hold_equals_signs(echo):
    model = echo(tf.int32)
    np.save("rate=1.npy", 7)
    assert results(model, "-i", "rate=1.npy")["y"] == results(model, "-i", "x=rate=1.npy")["y"] == 7


@pytest.mark.parametrize(
    ("dtype", "literal", "value"),
    [
        (tf.float32, " [[1, 2.5], [-3e2, +4,],] ", [[1, 2.5], [-300, 4]]),
        (tf.float32, "[nan,-inf,true]", [np.nan, -np.inf, 1]),
        (tf.float32, "[[],[]]", [[], []]),
        (tf.float64, "0.1", 0.1),
        (tf.int32, "[1.0,2e3]", [1, 2000]),
        (tf.int32, "[[11]]", [[11]]),
        (tf.int64, str(2**63 - 1), 2**63 - 1),
        (tf.uint64, str(2**64 - 1), 2**64 - 1),
        (tf.bool, "[true,False,1]", [True, False, True]),
        (tf.complex64, "2", 2),
        (tf.string, "it's plain, [really]", b"it's plain, [really]"),
        (tf.string, "a=b", b"a=b"),
        (tf.string, "long" * 200, b"long" * 200),
        (tf.string, "", b""),
        (tf.string, "'x.npy'", b"x.npy"),
        (tf.string, r"""["a,\"]", 'b\n\xff']""", [b'a,"]', b"b\n\xff"]),
        (tf.string, "[two words, 3]", [b"two words", b"3"]),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_literals(echo, dtype, literal, value):
    want = np.array(value, bytes if dtype == tf.string else dtype.as_numpy_dtype)
    got = results(echo(dtype), "-i", f"x={literal}")["y"]
    np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("dtype", "literal", "cause"),
    [
        (tf.float32, "[[1,2],[3]]", "differ in length"),
        (tf.float32, "[1,[2]]", "differ in length"),
        (tf.float32, "[[],1]", "differ in length"),
        (tf.float32, "[1,", "']' is missing"),
        (tf.float32, "[1]]", "unexpected"),
        (tf.float32, "[1,,2]", "value is missing"),
        (tf.float32, "[" * 5000, "too deeply"),
        (tf.float32, "cat", "neither a file nor a number"),
        (tf.float32, "cat.png", "No such file"),
        (tf.float32, "gone.npy", "No such file"),
        (tf.float32, "'text'", "takes float32, but 'text' is a string"),
        (tf.float32, "1e39", "cannot hold the value 1e39"),
        (tf.float16, "70000", "cannot hold"),
        (tf.int32, "[1,2.5]", "cannot hold the value 2.5"),
        (tf.int32, "nan", "cannot hold"),
        (tf.int32, "2147483648", "cannot hold"),
        (tf.uint64, "-1", "cannot hold"),
        (tf.bool, "2", "cannot hold"),
        (tf.string, "'open", "closing quote"),
        (tf.string, "gone.npy", "No such file"),
    ],
    ids=lambda item: getattr(item, "name", ""),
)
def test_bad_values_name_the_input(echo, dtype, literal, cause):
    message = refusal("run", echo(dtype), "-i", f"x={literal}")
    assert "input 'x'" in message and cause in message


def test_an_imaginary_part_is_not_dropped(echo):
    np.save("x.npy", [1, 2j])
    assert "cannot hold" in refusal("run", echo(tf.float32), "-i", "x.npy")


def test_a_string_input_takes_the_bytes_of_a_file(echo):
    Path("photo.jpg").write_bytes(b"\xff\xd8\0bytes")
    assert results(echo(tf.string, []), "-i", "photo.jpg")["y"] == b"\xff\xd8\0bytes"
    assert results(echo(tf.string, [None]), "-i", "photo.jpg")["y"].shape == (1,)
    assert "it is not an image" in refusal("run", echo(tf.float32), "-i", "photo.jpg")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([*FEEDS, "-o", "logits"], "did you mean 'scope/logits'"),
        ([*FEEDS, "-o", "product:1"], "has 1 output"),
        ([*FEEDS, "-i", "scal=1"], "did you mean 'scale'"),
        ([*FEEDS, "-i", "x:0=[[1,2,3]]"], "given twice"),
        ([*FEEDS, "--init", "nothing"], "'nothing'"),
        ([*FEEDS, "--signature", "predict"], "no signatures"),
        (["-i", "x=[[1,2,3]]"], "in/bias"),
        (["-i", "x=[1,2,3]", "-i", "in/bias=[0,0]"], "[?,3]"),
    ],
)
def test_a_refused_run_says_why_and_writes_nothing(dense, words, cause):
    assert cause in refusal("run", dense, *words, "--save", "out.npz")
    assert os.listdir() == []


def test_a_timeout_stops_an_endless_loop_in_each_command_that_would_meet_it(write_graph, dense):
    def build():
        endless = tf.while_loop(lambda x: x < 1, lambda x: [x * x], [0.5])
        tf.identity(endless[0], "y")

    def is_stopped(*words):
        return refusal(*words, "--timeout", 0.05).endswith(": the run did not end within 0.05 s\n")

    model = write_graph(build)
    assert is_stopped("run", model, "--save", "out.npz")
    assert is_stopped("bench", model)
    assert is_stopped("draw", model, "--color", "memory", "--to", "out.dot")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        build()
        builder = v1.saved_model.Builder("stuck")
        builder.add_meta_graph_and_variables(
            session, ["serve"], main_op=graph.get_operation_by_name("y")
        )
        builder.save()
    assert is_stopped("convert", "stuck", "--to", "out")
    assert is_stopped("merge", "concat", "stuck", "stuck", "--to", "out")
    assert os.listdir() == ["stuck"]
    assert tenon("run", dense, *FEEDS, "--timeout", 1e6) == tenon("run", dense, *FEEDS)


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.jsonl"])
def test_countless_empty_rows_are_not_written_as_text(write_graph, name):
    model = write_graph(lambda: tf.reshape(tf.zeros([0]), tf.constant([1 << 40, 0], tf.int64), "y"))
    assert "too many empty rows" in refusal("run", model, "--save", name)


def test_missing_model():
    assert "gone.pb" in refusal("run", "gone.pb")


def test_signatures(saved_model):
    outputs = results(saved_model, "-i", "[[1,2]]")
    assert {key: value.tolist() for key, value in outputs.items()} == {
        "negated": [[-1, -2]],
        "scaled": [[2, 6]],
    }
    assert results(saved_model, "--signature", "square", "-i", "n=5") == {"square": 25}
    by_tensor = results(saved_model, "-i", "serving_default_pixels:0=[[1,2]]", "-o", "scaled")
    assert list(by_tensor) == ["scaled"]


def test_signature_mistakes(saved_model, saved_model_without_default):
    assert "did you mean 'pixels'" in refusal("run", saved_model, "-i", "pixel=[[1,2]]")
    assert "'negated' and 'scaled'" in refusal("run", saved_model, "-o", "answer")
    assert "called without 'pixels'" in refusal("run", saved_model)
    assert "given float32[1,3] for 'pixels'" in refusal("run", saved_model, "-i", "[[1,2,3]]")
    assert "'serving_default' and 'square'" in refusal("run", saved_model, "--signature", "x")
    assert "'scale' and 'square'" in refusal("run", saved_model_without_default, "-i", "1")


def test_a_vector_is_a_column_for_an_input_of_one_column():
    module = tf.Module()
    module.double = tf.function(lambda x: {"y": 2 * x}, input_signature=[tf.TensorSpec([None, 1])])
    tf.saved_model.save(module, "model", module.double)
    assert results("model", "-i", "[1,2]")["y"].tolist() == [[2], [4]]


def test_tags_choose_a_graph_and_may_be_empty():
    builder = v1.saved_model.Builder("model")
    for number, tags in enumerate([["serve"], ["serve", "gpu"], []]):
        with tf.Graph().as_default(), v1.Session() as session:
            tf.constant(number, name="y")
            if number == 0:
                builder.add_meta_graph_and_variables(session, tags)
            else:
                builder.add_meta_graph(tags)
    builder.save()
    choices = [[], ["--tags", "gpu,serve"], ["--tags", ""]]
    assert [results("model", *words)["y"] for words in choices] == [0, 1, 2]


def test_init_ops_and_targets(write_graph):
    def build():
        total = v1.Variable(v1.placeholder(tf.int32, [], "start"), name="total")
        v1.global_variables_initializer()
        tf.group(total.assign_add(10), name="step")
        tf.identity(total.read_value(), "y")
        tf.raw_ops.Assert(condition=v1.placeholder(tf.bool, [], "ok"), data=["no"], name="check")

    model = write_graph(build)
    assert results(model, "-i", "1", "--init", "init", "--init", "step", "-o", "y") == {"y": 11}
    assert tenon("run", model, "-i", "true", "-o", "check") == ""
    assert "check" in refusal("run", model, "-i", "false", "-o", "check")


def test_default_outputs_leave_out_saving_summaries_and_leftovers(write_graph):
    def build():
        x = v1.placeholder(tf.float32, [3], "x")
        v1.placeholder(tf.float32, name="unused")
        tf.constant(1.0)
        v1.train.Saver([v1.Variable(1.0)])
        v1.summary.histogram("x", x)
        tf.raw_ops.Shape(input=x)
        tf.while_loop(lambda y: y < 1, lambda y: [y + 1], [x[0]])
        tf.math.top_k(x, name="best")

    outputs = results(write_graph(build), "-i", "[1,5,2]")
    assert outputs == {"best:0": [5], "best:1": [1]}


def test_the_default_output_of_a_training_graph_is_not_its_loss(write_graph):
    def build():
        error = tf.multiply(v1.placeholder(tf.float32, [], "x"), v1.Variable(2.0), "error")
        v1.train.GradientDescentOptimizer(0.1).minimize(tf.square(error, "loss"))
        v1.global_variables_initializer()

    assert results(write_graph(build), "-i", "3", "--init", "init") == {"error": 6}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "the commands are 'run', 'inspect', "),
        (["inspct", "model.pb"], "did you mean 'inspect'"),
        (["run"], "MODEL"),
        (["run", "model.pb", "extra"], "extra"),
        (["run", "model.pb", "--fast"], "--fast"),
        (["run", "model.pb", "-i"], "--input"),
        (["run", "model.pb", "--threads", "0"], "--threads"),
        (["run", "model.pb", "--threads", "many"], "--threads"),
        (["run", "model.pb", "--threads", "0x2"], "'0x2' is not a whole number"),
        (["help", "run"], "there is no command 'help'"),
        (["run", "model.pb", "--lables=x"], "did you mean '--labels'"),
        (["run", "model.pb", "--save", ""], "--save: it is empty"),
        (["run", "model.pb", "--scale", "/2"], "'/2' is not a number"),
        (["run", "model.pb", "--mean", ""], "'' is not a number"),
        (["run", "model.pb", "--timeout", "0"], "seconds above 0"),
        (["run", "model.pb", "--timeout", "5s"], "'5s' is not a number of seconds"),
    ],
)
def test_bad_usage(words, cause):
    assert cause in refusal(*words, status=2)


def test_the_help_of_every_command_has_examples_that_it_accepts():
    commands = re.findall(r"^  (\w+)  ", tenon("--help"), re.MULTILINE)
    assert {"run", "draw", "ops"} <= set(commands)
    for command in commands:
        examples = re.findall(rf"^  tenon ({command}\b[^|\n]*)", tenon(command, "--help"), re.M)
        assert examples, command
        for example in examples:
            assert launch(*example.split()).returncode != 2, example


def test_version():
    assert tenon("--version").startswith("tenon 0.")


def test_a_reader_that_has_left_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = launch("ops", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")


def test_full_disk(dense):
    def allow_only_tiny_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))

    with open("printed.txt", "w") as file:
        done = launch("ops", stdout=file, preexec_fn=allow_only_tiny_files)
    assert done.returncode == 1 and "standard output" in done.stderr

    Path("out.npz").write_text("old")
    done = launch("run", dense, *FEEDS, "--save", "out.npz", preexec_fn=allow_only_tiny_files)
    assert done.returncode == 1 and "out.npz" in done.stderr
    assert Path("out.npz").read_text() == "old"
    assert sorted(os.listdir()) == ["out.npz", "printed.txt"]


def test_a_chain_of_a_million_nodes():
    count = 1_000_000
    first = v1.GraphDef()
    first.node.add(name="n0000000", op="Placeholder").attr["dtype"].type = tf.int32.as_datatype_enum
    first.node.add(name="one", op="Placeholder", attr=first.node[0].attr)
    link = v1.GraphDef()
    link.node.add(name="%s______", op="AddV2", input=["%s______", "one"])
    link.node[0].attr["T"].type = tf.int32.as_datatype_enum
    # Serialised graphs concatenate, and names of one length leave the framing as it is.
    pattern = link.SerializeToString().replace(b"%s______", b"n%07d")
    links = b"".join(pattern % (i + 1, i) for i in range(count))
    Path("chain.pb").write_bytes(first.SerializeToString() + links)

    assert results("chain.pb", "-i", "n0000000=5", "-i", "one=1") == {"n1000000": count + 5}
    assert tenon_json("inspect", "chain.pb")["ops"]["AddV2"] == count


def test_strings_may_be_typed_as_json_writes_them(echo):
    words = ["é😀\x01", "日本"]
    model = echo(tf.string)
    outputs = results(model, "-i", json.dumps(words))
    assert [word.decode() for word in outputs["y"]] == words
    assert "four hexadecimal digits" in refusal("run", model, "-i", r'"\ud83d alone"')
