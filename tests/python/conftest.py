import os
import subprocess
import sys
from pathlib import Path

import pytest

import tenon


@pytest.fixture
def python(monkeypatch):
    """Runs code in a new interpreter, and gives what it prints. Other children find tenon too."""
    monkeypatch.setenv("PYTHONPATH", str(Path(tenon.__file__).parents[1]), prepend=os.pathsep)

    def run(code, *arguments):
        command = [sys.executable, "-c", code, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def houses(tmp_path_factory):
    """A SavedModel with a variable, a table that is filled from an asset, and a mutable one."""
    import tensorflow as tf

    folder = tmp_path_factory.mktemp("houses")
    (folder / "towns.txt").write_text("Bern\nZürich\n", encoding="utf-8")
    index = tf.lookup.TextFileIndex
    lines = tf.lookup.TextFileInitializer(
        str(folder / "towns.txt"), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    module = tf.Module()
    module.towns = tf.lookup.StaticHashTable(lines, -1)
    module.extras = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    module.rate = tf.Variable(2.0)

    def price(area, town):
        value = area * module.rate + module.extras.lookup(town)[:, None]
        return {"price": value, "region": module.towns.lookup(town)}

    def adjust(rate, town, extra):
        module.extras.insert(town, extra)
        return {"rate": module.rate.assign(rate)}

    spec = tf.TensorSpec
    signatures = {
        "serving_default": tf.function(price).get_concrete_function(
            spec([None, 1]), spec([None], tf.string)
        ),
        "adjust": tf.function(adjust).get_concrete_function(
            spec([]), spec([], tf.string), spec([])
        ),
    }
    tf.saved_model.save(module, folder / "model", signatures)
    (folder / "towns.txt").unlink()
    return folder / "model"


@pytest.fixture(scope="session")
def load_graph(tmp_path_factory):
    """Loads the GraphDef of what a function builds with TensorFlow 1's API."""
    import tensorflow as tf

    def load(build, edit=lambda graph_def: None):
        with tf.Graph().as_default() as graph:
            build()
        graph_def = graph.as_graph_def()
        edit(graph_def)
        path = tmp_path_factory.mktemp("graph") / "graph.pb"
        path.write_bytes(graph_def.SerializeToString())
        return tenon.load(path)

    return load
