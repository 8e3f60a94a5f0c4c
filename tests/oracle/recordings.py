"""Comparisons with TensorFlow Text and TensorFlow Decision Forests, from their recorded results.

Neither package loads into the TensorFlow that the tests use, and both have wheels for few
platforms. So a script beside each archive in `tests/data` runs the cases in an environment of its
own. A case is a GraphDef that holds its inputs and what the real ops gave for them.
"""

import zipfile
from pathlib import Path

import pytest
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry

from oracle.arrays import array, assert_same
from oracle.cases import Case, _Built, tensorflow_session
from oracle.coverage import record_compared
from oracle.driver import Session, TenonError

DATA = Path(__file__).parents[1] / "data"
OP_LIST = "ops.pb"


class Recorder:
    """Writes the archive `recorded.zip` into a folder. Use it in a `with` statement."""

    def __init__(self, folder):
        self.archive = zipfile.ZipFile(Path(folder) / "recorded.zip", "w")
        self.op_names = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # TensorFlow's own ops have functions in `raw_ops`.
        added = sorted(name for name in self.op_names if not hasattr(tf.raw_ops, name))
        ops = op_def_pb2.OpList(op=[op_def_registry.get(name) for name in added])
        for op in ops.op:
            for part in op, *op.input_arg, *op.output_arg, *op.attr:
                part.ClearField("description")
            op.ClearField("summary")
        self.write(OP_LIST, ops.SerializeToString())
        self.archive.close()

    def write(self, name, content):
        self.archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_LZMA)

    def case(self, name, build, *inputs, refusal=None, **options):
        """Records `build(*inputs, **options)`, after the graph's table initializers have run.

        If TensorFlow must refuse the case, `refusal` is a pattern for Tenon's message.
        """
        built = _Built(build, inputs, options)
        with built.graph.as_default():
            initializer = tf.compat.v1.tables_initializer("initialize")
            with tensorflow_session(built.graph) as session:
                session.run(initializer)
                if refusal:
                    with pytest.raises(tf.errors.OpError):
                        session.run(built.fetches)
                    tf.constant(refusal, name="refusal")
                expected = [] if refusal else session.run(built.fetches)
            for number, fetch in enumerate(built.fetches):
                tf.identity(built.graph.get_tensor_by_name(fetch), f"result_{number}")
            for number, (fetch, value) in enumerate(zip(built.fetches, expected, strict=False)):
                dtype = built.graph.get_tensor_by_name(fetch).dtype
                tf.constant(value, dtype, name=f"expected_{number}")
        graph = built.graph.as_graph_def()
        self.op_names.update(node.op for node in graph.node)
        self.write(f"{name}.graph", graph.SerializeToString(deterministic=True))


def open_recordings(topic):
    return zipfile.ZipFile(DATA / topic / "recorded.zip")


def recorded_op_defs():
    """The definitions of the recorded ops that TensorFlow lacks, by name."""
    op_defs = {}
    for path in DATA.glob("*/recorded.zip"):
        with zipfile.ZipFile(path) as archive:
            op_defs |= {
                op.name: op for op in op_def_pb2.OpList.FromString(archive.read(OP_LIST)).op
            }
    return op_defs


def recorded_names(topic):
    with open_recordings(topic) as archive:
        return [
            name.removesuffix(".graph") for name in archive.namelist() if name.endswith(".graph")
        ]


class Recorded:
    """One case of an archive. `check` runs it in each of the ways in which `Case` does."""

    def __init__(self, topic, name):
        with open_recordings(topic) as archive:
            self.graph = tf.compat.v1.GraphDef.FromString(archive.read(f"{name}.graph"))
        self.nodes = {node.name: node for node in self.graph.node}
        self.fetches = [name for name in self.nodes if name.startswith("result_")]
        inputs = [node for node in self.graph.node if node.op == "PlaceholderWithDefault"]
        self.feeds = {node.name: self.constant(node.input[0]) for node in inputs}

    def constant(self, name):
        return array(tf.make_ndarray(self.nodes[name].attr["value"].tensor))

    def set_constant(self, name, value):
        self.nodes[name].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))

    def run(self, **options):
        session = Session(self.graph, **options)
        session.run(targets=["initialize"])
        return session.run(self.fetches, self.feeds)

    def check(self, **fixed_options):
        if "refusal" in self.nodes:
            with pytest.raises(TenonError, match=self.constant("refusal").item().decode()):
                self.run(**fixed_options)
            return
        expected = [self.constant(name.replace("result", "expected")) for name in self.fetches]
        session = Session(self.graph)
        for feeds, options in list(Case._variants(self.feeds))[:3]:  # No op here uses SIMD.
            session.reopen(**fixed_options, **options)
            session.run(targets=["initialize"])
            for _ in range(Case.RUNS):
                results = session.run(self.fetches, feeds)
                for name, got, want in zip(self.fetches, results, expected, strict=True):
                    assert_same(got, want, context=f"{name}, fed {list(feeds)}, {options}")
        Case._check_inference(session, self, expected)
        record_compared(session)
