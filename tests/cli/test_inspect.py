"""`tenon inspect` and `tenon ops`."""

import os
import re
import subprocess

import numpy as np
import pytest
import tensorflow as tf

from oracle import BUILD
from oracle.command import refusal, tenon, tenon_json

v1 = tf.compat.v1


def run_suggested_line(model, *words):
    line = tenon("inspect", model, *words).splitlines()[-1]
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    return subprocess.check_output(["bash", "-c", line], env=environment, text=True)


def test_text(dense):
    assert (
        tenon("inspect", dense, "--nodes")
        == f"""\
Model       {dense}
Format      GraphDef
Nodes       8
Parameters  6 in 1 constant (24 B)

Inputs
  x        float32[?,3]
  in/bias  float32[2]
  scale    float32[]     optional

Outputs
  scope/logits  float32[?,2]

Ops
  2  Const
  2  Placeholder
  1  AddV2
  1  MatMul
  1  Mul
  1  PlaceholderWithDefault

Nodes
  x             Placeholder
  in/bias       Placeholder
  scale/input   Const
  scale         PlaceholderWithDefault
  weights       Const
  product       MatMul
  add           AddV2
  scope/logits  Mul

To run it
  tenon run {dense} -i x=x.npy -i in/bias=in_bias.npy -o scope/logits
"""
    )


def test_json(dense):
    report = tenon_json("inspect", dense, "--nodes")
    assert report["outputs"] == [
        {"name": "scope/logits", "dtype": "float32", "shape": [None, 2], "tensor": "scope/logits:0"}
    ]
    assert [item["optional"] for item in report["inputs"]] == [False, False, True]
    assert report["parameters"]["constants"] == {"tensors": 1, "elements": 6, "bytes": 24}
    assert report["nodes"][5] == {"name": "product", "op": "MatMul"}
    assert (report["unsupported_ops"], report["faults"]) == ([], [])


def test_saved_model(saved_model):
    report = tenon_json("inspect", saved_model)
    assert (report["format"], report["tags"]) == ("SavedModel", ["serve"])
    assert list(report["signatures"]) == ["serving_default", "square"]
    assert [item["name"] for item in report["outputs"]] == ["negated", "scaled"]
    assert report["parameters"]["variables"]["elements"] == 2
    assert report["ops"]["Neg"] >= 1  # It is only inside functions.


def test_the_suggested_line_runs(saved_model, saved_model_without_default):
    np.save("pixels.npy", [[1, 2]])
    np.save("n.npy", 6)
    assert "[[2 6]]" in run_suggested_line(saved_model)
    assert "36" in run_suggested_line(saved_model, "--signature", "square", "--tags", "serve")
    assert "[[2 6]]" in run_suggested_line(saved_model_without_default)


def test_unsupported_ops_and_faults(write_graph):
    def build():
        x = v1.placeholder(tf.float32, name="x")
        tf.identity(tf.identity(x, "custom"), "y")
        tf.identity(tf.constant(1.0, name="spare"), "broken")

    def edit(graph_def):
        graph_def.node[1].op = "AcmeActivation"
        graph_def.node[3].op = "AcmeSource"
        graph_def.node[4].input[0] = "deleted"

    model = write_graph(build, edit)
    report = tenon_json("inspect", model)
    assert report["unsupported_ops"] == [
        {"name": "AcmeActivation", "needed": True},
        {"name": "AcmeSource", "needed": False},
    ]
    [fault] = report["faults"]
    assert "broken" in fault and "deleted" in fault
    assert fault in tenon("inspect", model)


def test_unsupported_dtypes(write_graph):
    def build():
        x = v1.placeholder(tf.float32, name="x")
        tf.nn.relu(x, "y")
        tf.nn.softmax([1.0], name="spare")

    def edit(graph_def):
        graph_def.node[1].attr["T"].type = tf.string.as_datatype_enum
        graph_def.node[3].attr["T"].type = tf.bool.as_datatype_enum

    model = write_graph(build, edit)
    assert tenon_json("inspect", model)["unsupported_dtypes"] == [
        {"op": "Relu", "dtype": "string", "needed": True},
        {"op": "Softmax", "dtype": "bool", "needed": False},
    ]
    assert "Unsupported dtypes\n  Relu of string\n" in tenon("inspect", model)


def test_parts_of_a_pipeline_are_never_outputs(write_graph):
    def build():
        queue = tf.queue.FIFOQueue(9, tf.float32, [[3]])
        queue.enqueue(v1.placeholder(tf.float32, [3]))
        queue.size()
        v1.data.make_initializable_iterator(tf.data.Dataset.range(3)).string_handle()
        batch = queue.dequeue_up_to(v1.placeholder(tf.int32, []))
        tf.negative(tf.identity(tf.identity(batch), "input"), "y")

    def use_an_op_that_tenon_lacks(graph_def):
        [enqueue] = [node for node in graph_def.node if node.op == "QueueEnqueueV2"]
        enqueue.op = "QueueEnqueueV9"

    report = tenon_json("inspect", write_graph(build, use_an_op_that_tenon_lacks))
    assert report["run"].endswith(".pb -i input=input.npy -o y")
    assert report["outputs"][0]["shape"] == [None, 3]


def test_two_keys_for_one_tensor():
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None])
        y = -x
        v1.saved_model.simple_save(session, "model", {"a": x, "b": x}, {"c": y, "d": y})
    report = tenon_json("inspect", "model")
    assert [entry["name"] for entry in report["inputs"]] == ["a", "b"]
    assert report["run"] == "tenon run model -i a=a.npy"
    expected = "c  float32[1]\n[-2]\n\nd  float32[1]\n[-2]\n"
    assert tenon("run", "model", "-i", "b=[2]") == expected
    assert tenon("run", "model", "-i", "a=[2]", "-i", "b=[2]") == expected
    assert "different values" in refusal("run", "model", "-i", "a=[2]", "-i", "b=[3]")


def test_names_in_a_model_cannot_control_the_terminal(write_graph):
    name = "it's\x1b[2J\x9b\n$(x)"

    def edit(graph_def):
        graph_def.node[0].name = name
        graph_def.node.add(name=name + "2", op=name, input=[name, "gone\x07"])

    plain = write_graph(lambda: tf.constant(7), lambda g: setattr(g.node[0], "name", name))
    broken = write_graph(lambda: tf.constant(7), edit)
    printed = [
        run_suggested_line(plain),
        tenon("inspect", broken, "--nodes"),
        tenon("inspect", broken, "--nodes", "--json"),
        refusal("run", broken),
    ]
    for text in printed:
        assert "2J" in text and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
    assert tenon_json("inspect", broken, "--nodes")["nodes"][0]["name"] == name


@pytest.mark.parametrize("content", [b"", b"\x0a\x7fcut short"])
def test_damaged_file(tmp_path, content):
    (tmp_path / "model.pb").write_bytes(content)
    assert "model.pb" in refusal("inspect", "model.pb")


def test_ops():
    lines = [line.split() for line in tenon("ops").splitlines()]
    names = [line[0] for line in lines]
    assert ["MatMul", "gradient"] in lines and ["StringJoin"] in lines
    assert names == sorted(names) and "MatMul" in names
    assert not any(name.startswith("_") for name in names)
    assert tenon_json("ops") == [{"name": name, "gradient": bool(mark)} for name, *mark in lines]


def test_the_variables_of_a_checkpoint(saved_model):
    values = {f"v{i:02}": tf.Variable(tf.zeros([i, 2])) for i in range(12)}
    prefix = v1.train.Saver(values).save(None, "run/model.ckpt")
    listed = [{"name": f"v{i:02}", "dtype": "float32", "shape": [i, 2]} for i in range(12)]
    for path in prefix, prefix + ".index", "run", "run/checkpoint":
        assert tenon_json("inspect", path)["variables"] == listed
    assert "  v11  float32[11,2]\n" in tenon("inspect", prefix)

    assert "factors/.ATTRIBUTES/VARIABLE_VALUE  float32[2]" in tenon("inspect", saved_model)
    words = ["inspect", saved_model, "--checkpoint", prefix]
    assert "and 2 more" in tenon(*words) and "v11" in tenon(*words, "--variables")


def test_a_typed_computation_is_described_but_is_no_model():
    path = BUILD.parent / "tests/data/written/computation.pb"
    facts = tenon_json("inspect", path)
    assert facts["format"] == "Computation"
    assert facts["type"] == "(<x=float32[?],bias=float32> -> float32)"
    assert [entry["shape"] for entry in facts["inputs"] + facts["outputs"]] == [[None], [], []]
    assert (facts["ops"]["Sum"], facts["run"]) == (1, None)
    assert facts["type"] in tenon("inspect", path)
    assert "is a typed computation" in refusal("run", path)
    with open("cut.pb", "wb") as file:
        file.write(path.read_bytes()[:200])
    assert "'cut.pb'" in refusal("inspect", "cut.pb")
