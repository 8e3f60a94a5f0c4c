"""Models in other processes: pickling, multiprocessing and Spark."""

import copy
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyspark
import pytest
import tensorflow as tf

import tenon

v1 = tf.compat.v1
ROOT = Path(__file__).parents[2]
INPUTS = {"area": [1, 1], "town": ["Zürich", "Chur"]}


def test_a_pickle_holds_the_current_weights_the_tables_and_the_assets(houses, tmp_path):
    model = tenon.load(shutil.copytree(houses, tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    model.signatures["adjust"](rate=5, town="Chur", extra=100)
    once = pickle.loads(pickle.dumps(model))
    others = [
        once,
        copy.deepcopy(once),
        pickle.loads(pickle.dumps(model.signatures["serving_default"])),
    ]
    model.signatures["adjust"](rate=0, town="Chur", extra=0)
    for other in others:
        outputs = other(**INPUTS)
        assert outputs["price"].tolist() == [[5], [105]]
        assert outputs["region"].tolist() == [1, -1]
    assert repr(once) == repr(model)


def test_a_graph_pickles_before_and_after_its_variables_have_values(load_graph):
    def build():
        scale = v1.get_variable("scale", initializer=3.0)
        tf.multiply(v1.placeholder(tf.float32, name="x"), scale, "y")
        v1.global_variables_initializer()

    model = load_graph(build)
    with pytest.raises(tenon.Error, match="scale") as raised:
        copy.deepcopy(model)(x=2)
    assert raised.value.code == tenon.Code.FAILED_PRECONDITION
    model.session.run(targets="init")
    assert copy.deepcopy(copy.deepcopy(model))(x=2) == {"y": 6}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(python, method):
    code = """if True:
        import multiprocessing, sys, numpy, tenon
        model = tenon.load(sys.argv[2], threads=2)
        batches = list(numpy.random.default_rng(0).random((3, 256, 8, 8, 1), numpy.float32))
        expected = [model(batch) for batch in batches]
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
            results = pool.map(model, batches)
        numpy.testing.assert_equal(results, expected)
        print(len(results))
    """
    assert python(code, method, ROOT / "examples/demo/digits.pb") == "3\n"


# Runs the example. The model's files go once it is loaded, and each worker that unpickles it notes
# its executor's folder and its own process.
SPARK_JOB = """
import os, runpy, shutil, sys, tenon

reduce = tenon.Model.__reduce__

def arrive(unpack, arguments):
    with open(os.path.join(os.path.dirname(__file__), "arrivals"), "a") as file:
        print(os.path.basename(os.getcwd()), os.getpid(), file=file)
    return unpack(*arguments)

def leave(model):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    return arrive, reduce(model)

def main():
    tenon.Model.__reduce__ = leave
    runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
SPARK_SETTINGS = {
    "master": "local-cluster[2,1,512]",
    "driver.bindAddress": "127.0.0.1",
    "driver.host": "127.0.0.1",
    "ui.enabled": "false",
    "cores.max": 2,
    "executor.memory": "512m",
    "scheduler.minRegisteredResourcesRatio": 1,
    "scheduler.maxRegisteredResourcesWaitingTime": "200s",
    "sql.files.minPartitionNum": 6,
    "sql.execution.arrow.maxRecordsPerBatch": 200,
}


@pytest.fixture
def spark_on_loopback(tmp_path, monkeypatch):
    """Spark's home, where its executors work, is in the test's folder."""
    home = tmp_path / "spark"
    (home / "conf").mkdir(parents=True)
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    settings = "".join(f"spark.{key} {value}\n" for key, value in SPARK_SETTINGS.items())
    (home / "conf/spark-defaults.conf").write_text(settings)
    for name, value in {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.chdir(tmp_path)


def test_spark_scores_as_one_process_does(python, houses, spark_on_loopback):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(3000), "area": random.uniform(20, 200, 3000)})
    rows["town"] = random.choice(["Bern", "Zürich", "Chur"], len(rows))
    Path("rows").mkdir()
    for start in range(0, len(rows), 500):
        rows[start : start + 500].to_parquet(f"rows/{start}.parquet", index=False)
    Path("job.py").write_text(SPARK_JOB)
    shutil.copytree(houses, "model")

    python("import job; job.main()", ROOT / "examples/spark_scoring.py", "model", "rows", "scores")

    scores = pd.read_parquet("scores").sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(scores[rows.columns], rows)
    for name, expected in tenon.load(houses)(rows).items():
        np.testing.assert_array_equal(np.stack(scores[name]), expected, strict=True)
    arrivals = [line.split() for line in Path("arrivals").read_text().splitlines()]
    assert sorted(executor for executor, _ in arrivals) == ["0", "1"]
