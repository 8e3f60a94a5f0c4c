"""GraphDefs and MetaGraphs that Tenon writes, read by protobuf and run by TensorFlow."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from oracle import BUILD, COMPLEX, HALVES, NUMERIC, TenonError, sample
from oracle.command import results
from oracle.saving import take_steps

v1 = tf.compat.v1
ENDINGS = pytest.mark.parametrize("ending", [".pb", ".pbtxt"])
X = np.float32([[1, 1]])


def read(path, kind):
    content = Path(path).read_bytes()
    is_text = path.endswith(".pbtxt")
    return (
        text_format.Parse(content.decode("ascii"), kind()) if is_text else kind.FromString(content)
    )


def rewritten(graph_def, ending):
    Path("in.pb").write_bytes(graph_def.SerializeToString())
    take_steps("in.pb", ("save_graph", "out" + ending))
    return read("out" + ending, v1.GraphDef)


def test_example_exports_a_graph_that_tensorflow_runs():
    printed = subprocess.check_output([BUILD / "examples/export_graph", "out.pbtxt"], text=True)
    assert (printed.count("13"), printed.count("9")) == (9, 9)
    with tf.Graph().as_default(), v1.Session() as session:
        saver = v1.train.import_meta_graph(read("out.pbtxt", v1.MetaGraphDef))
        session.run(v1.global_variables_initializer())
        result = session.run(v1.get_collection("result")[0], {"x:0": np.ones((3, 3)), "y:0": 1})
        assert result.tolist() == [[9] * 3] * 3
        assert "result" in saver.export_meta_graph().collection_def


@ENDINGS
def test_constants_keep_every_bit(ending):
    arrays = [np.array([b"", b"\"'\\\n\0007", bytes(range(256))], object), np.array([True, False])]
    for dtype in {*NUMERIC, *HALVES, *COMPLEX}:
        arrays += [
            sample(2, 3, dtype=dtype),
            np.full([3], -3).astype(dtype),
            np.zeros([0, 2], dtype),
        ]
    awkward = [-0.0, np.inf, -np.inf, np.nan, 1e-45, 3.4028235e38, 0.1, 1 / 3, 7.038531e-26]
    arrays += [dtype(value) for dtype in (np.float32, np.float64) for value in awkward]
    arrays += [np.uint32([0x15AE43FD]).view(np.float32), np.int64(-(2**63)), np.full([2], True)]
    graph = v1.GraphDef()
    for number, array in enumerate(arrays):
        node = graph.node.add(name=f"c{number}", op="Const")
        node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array))
    for before, after in zip(graph.node, rewritten(graph, ending).node, strict=True):
        old, new = (tf.make_ndarray(node.attr["value"].tensor) for node in (before, after))
        assert (old.dtype, old.shape) == (new.dtype, new.shape)
        assert (
            old.tolist() == new.tolist() if old.dtype == object else old.tobytes() == new.tobytes()
        )


def test_a_uniform_constant_is_stored_once():
    with tf.Graph().as_default() as graph:
        tf.constant(np.full([1000, 1000], 2, np.float32))
    assert rewritten(graph.as_graph_def(), ".pb").ByteSize() < 200


UNUSUAL = """
node { name: "a" op: "Unheard" device: "/job:x/device:GPU:1"
  attr { key: "ref" value { type: DT_FLOAT_REF } }
  attr { key: "refs" value { list { type: [DT_INT32, DT_HALF_REF] } } }
  attr { key: "empty" value { list {} } }
  attr { key: "zeros" value { list { i: [0, -1] } } }
  attr { key: "truths" value { list { b: [false, true] } } }
  attr { key: "reals" value { list { f: [0, 0.1] } } }
  attr { key: "texts" value { list { s: ["", "a"] } } }
  attr { key: "shapes" value { list { shape {} shape { unknown_rank: true }
                                      shape { dim { size: -1 } dim {} } } } }
  attr { key: "f" value { func { name: "twice" attr { key: "T" value { placeholder: "U" } } } } }
  attr { key: "fs" value { list { func { name: "twice" } } } }
  attr { key: "variant" value { tensor { dtype: DT_VARIANT tensor_shape {}
                                         variant_val { type_name: "t" metadata: "m" } } } }
  experimental_type { type_id: TFT_PRODUCT args { type_id: TFT_ARRAY args { type_id: TFT_FLOAT } } }
}
node { name: "b" op: "_Private" input: ["a:2", "a", "^a"]
  attr { key: "_class" value { list { s: "loc:@a" } } } }
library {
  function { signature { name: "slope" } }
  function {
    signature { name: "twice" input_arg { name: "x" type: DT_FLOAT }
                output_arg { name: "y" type: DT_FLOAT } is_stateful: true }
    node_def { name: "n" op: "Unheard" input: "x" }
    ret { key: "y" value: "n:second:1" }
    arg_attr { key: 0 value { attr { key: "_user_specified_name" value { s: "x" } } } }
  }
  gradient { function_name: "twice" gradient_func: "slope" }
  registered_gradients { gradient_func: "slope" registered_op_type: "Custom" }
}
versions { producer: 1234 min_consumer: 12 }
"""


@ENDINGS
def test_what_tenon_does_not_use_survives(ending):
    graph = text_format.Parse(UNUSUAL, v1.GraphDef())
    assert rewritten(graph, ending) == graph


def test_text_is_read_back_as_it_was_written():
    graph = text_format.Parse(UNUSUAL, v1.GraphDef())
    rewritten(graph, ".pbtxt")
    take_steps("out.pbtxt", ("save_graph", "again.pb"))
    assert read("again.pb", v1.GraphDef) == graph


def test_an_old_placeholder_still_takes_any_shape():
    text = """node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
                     attr { key: "shape" value { shape {} } } }"""
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(rewritten(text_format.Parse(text, v1.GraphDef()), ".pb"), name="")
    assert graph.get_tensor_by_name("x:0").shape.rank is None


def test_a_faulty_node_is_refused_by_name():
    graph = v1.GraphDef()
    graph.node.add(name="orphan", op="Identity", input=["gone"])
    with pytest.raises(TenonError, match=r"out\.pb.*'orphan'.*'gone'"):
        rewritten(graph, ".pb")
    assert not Path("out.pb").exists()


@ENDINGS
def test_built_variables_are_initialised_saved_and_restored_by_tensorflow(ending):
    steps = [("train", {"x": X}), ("run", {"x": X}), ("save_meta_graph", "model" + ending)]
    (trained,) = take_steps(None, *steps)
    with tf.Graph().as_default(), v1.Session() as session:
        saver = v1.train.import_meta_graph(read("model" + ending, v1.MetaGraphDef))
        assert [variable.name for variable in v1.trainable_variables()] == ["weight:0", "bias:0"]
        session.run(v1.global_variables_initializer())
        assert session.run("y:0", {"x:0": X}).tolist() == [[4.5, 6.5]]
        saver.save(session, "./first")
        saver.restore(session, "./model")
        np.testing.assert_allclose(session.run("y:0", {"x:0": X}), trained["y"], rtol=1e-6)
    (restored,) = take_steps(None, steps[0], ("restore_checkpoint", "first"), steps[1])
    assert restored["y"].tolist() == [[4.5, 6.5]]


def test_a_meta_graph_without_a_session_has_no_checkpoint():
    take_steps(None, ("save_bare_meta_graph", "model.meta"))
    assert [path.name for path in Path().iterdir()] == ["model.meta"]
    with tf.Graph().as_default():
        assert v1.train.import_meta_graph("model.meta") is not None
        assert len(v1.global_variables()) == 2


def save_v1_training_graph(saver_version):
    with tf.Graph().as_default(), v1.Session() as session:
        partitioner = v1.fixed_size_partitioner(2)
        first = v1.constant_initializer(2)
        table = v1.get_variable("table", [4], initializer=first, partitioner=partitioner)
        old = v1.get_variable("old", initializer=3.0, use_resource=False)
        total = tf.reduce_sum(table) * old
        tf.identity(tf.cond(total > 0, lambda: total, lambda: -total), name="y")
        v1.add_to_collection("train_op", v1.train.AdamOptimizer().minimize(total))
        for key, value in {"ints": 3, "floats": 0.5, "texts": "a", "result": total}.items():
            v1.add_to_collection(key, value)
        session.run(v1.global_variables_initializer())
        v1.train.Saver(write_version=saver_version).save(session, "./in")


@pytest.mark.parametrize("saver_version", [1, 2])
def test_a_training_graph_keeps_its_collections_and_its_checkpoint(saver_version):
    save_v1_training_graph(saver_version)
    take_steps("in.meta", ("save_meta_graph", "out.meta"))
    before, after = (read(path, v1.MetaGraphDef) for path in ("in.meta", "out.meta"))
    assert after.collection_def == before.collection_def
    assert after.saver_def == before.saver_def
    assert sorted(tf.train.list_variables("./out")) == sorted(tf.train.list_variables("./in"))
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph("out.meta").restore(session, "./out")
        assert session.run("y:0") == 24
        session.run(v1.get_collection("train_op"))
    assert results("out.meta", "-o", "y")["y"] == 24


def test_a_version_that_tensorflow_cannot_parse_is_cut_to_its_numbers():
    save_v1_training_graph(2)
    meta_graph = read("in.meta", v1.MetaGraphDef)
    meta_graph.meta_info_def.tensorflow_version = "0.12.head"
    Path("in.meta").write_bytes(meta_graph.SerializeToString())
    take_steps("in.meta", ("save_meta_graph", "out.meta"))
    assert read("out.meta", v1.MetaGraphDef).meta_info_def.tensorflow_version == "0.12"


def test_a_saver_that_reads_only_v1_checkpoints_is_replaced():
    with tf.Graph().as_default(), v1.Session() as session:
        old = v1.get_variable("old", initializer=3.0, use_resource=False)
        path = tf.constant("in")
        save = tf.raw_ops.Save(filename=path, tensor_names=["old"], data=[old])
        stored = tf.raw_ops.Restore(file_pattern=path, tensor_name="old", dt=tf.float32)
        saver = v1.train.SaverDef(
            filename_tensor_name=path.name,
            save_tensor_name=path.name,
            restore_op_name=v1.assign(old, stored).op.name,
        )
        session.run(old.initializer)
        session.run(save)
        v1.train.export_meta_graph("in.meta", saver_def=saver)
    take_steps("in.meta", ("save_meta_graph", "out.meta"))
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph("out.meta").restore(session, "./out")
        assert session.run("old:0") == 3
