"""Graphs whose variables come from a checkpoint, named in all the ways that people name one."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle import assert_same, sample
from oracle.command import refusal, results

v1 = tf.compat.v1

X = "x=[[1,2,3,4,5]]"


def train(prefix, *, width=2, resource=False, parts=1, seed=0, scope="layer", saver=None):
    """Writes a checkpoint and a training MetaGraph, and returns what `y` is for X."""
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as run:
        x = v1.placeholder(tf.float32, [None, 5], "x")
        partitioner = v1.fixed_size_partitioner(parts) if parts > 1 else None
        with v1.variable_scope(scope, use_resource=resource):
            normal = v1.random_normal_initializer(seed=seed + 1)
            kernel = v1.get_variable("kernel", [5, width], None, normal, partitioner=partitioner)
            with tf.device("/cpu:1"):
                bias = v1.get_variable("bias", initializer=sample(width, seed=seed))
        y = tf.add(tf.matmul(x, kernel), bias, "y")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y), name="step")
        run.run(v1.global_variables_initializer())
        Path(prefix).parent.mkdir(parents=True, exist_ok=True)
        (saver or v1.train.Saver)().save(run, f"./{prefix}")
        return run.run(y, {x: [[1, 2, 3, 4, 5]]})


def y_of(model, checkpoint=None):
    words = ["--checkpoint", checkpoint] if checkpoint else []
    return results(model, *words, "-i", X, "-oy")["y"]


def refused(model, checkpoint):
    return refusal("run", model, "--checkpoint", checkpoint, "-i", X, "-oy")


def keep_only_graph(meta_path, graph_path, keep_saver):
    graph_def = v1.MetaGraphDef.FromString(Path(meta_path).read_bytes()).graph_def
    if not keep_saver:
        graph_def = v1.graph_util.extract_sub_graph(graph_def, ["y"])
    Path(graph_path).write_bytes(graph_def.SerializeToString())


def test_ways_to_name_a_checkpoint():
    want = train("run [1]/model-7")
    for ending in ["", ".index", ".meta", ".data-00000-of-00001"]:
        assert_same(y_of("run [1]/model-7.meta", f"run [1]/model-7{ending}"), want)
    for checkpoint in ["run [1]", "run [1]/", "run [1]/checkpoint", None]:
        assert_same(y_of("run [1]/model-7.meta", checkpoint), want)
    assert_same(y_of("run [1]"), want)


@pytest.mark.parametrize("foreign", ["/home/someone/run/", r"D:\\run\\", ""])
def test_the_state_file_picks_among_steps(foreign):
    want = train("run/model-9")
    train("run/model-10", seed=1)
    Path("run/checkpoint").write_text(f'model_checkpoint_path: "{foreign}model-9"\r\n')
    assert_same(y_of("run/model-10.meta", "run"), want)
    Path("run/checkpoint").unlink()
    assert "'run/model-10' and 'run/model-9'" in refused("run/model-9.meta", "run")
    assert "'run/model-10' and 'run/model-9'" in refused("run/model-9.meta", "run/model")


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("sharded", [False, True])
def test_layouts(resource, version, sharded):
    def saver():
        return v1.train.Saver(write_version=version, sharded=sharded)

    want = train("model", resource=resource, parts=2, saver=saver)
    names = ["model", ".", None] + (["model-00001-of-00002"] if sharded and version == 1 else [])
    for checkpoint in names:
        assert_same(y_of("model.meta", checkpoint), want)


@pytest.mark.parametrize("keep_saver", [False, True])
@pytest.mark.parametrize("resource", [False, True])
def test_a_graph_def_takes_a_checkpoint(keep_saver, resource):
    want = train("model", resource=resource, parts=3)
    keep_only_graph("model.meta", "graph.pb", keep_saver)
    assert_same(y_of("graph.pb", "model"), want)


def test_the_saver_may_rename_and_reshape():
    def saver():
        renamed = {f"stored/{v.op.name}": v for v in v1.global_variables()}
        return v1.train.Saver(renamed, reshape=True)

    want = train("model", saver=saver)
    assert_same(y_of("model.meta"), want)


@pytest.mark.parametrize("reshape", [False, True])
def test_dropped_slots_block_only_training(reshape):
    train("full", saver=lambda: v1.train.Saver(reshape=reshape))
    want = train("lean", seed=1, saver=lambda: v1.train.Saver(v1.trainable_variables()))
    assert_same(y_of("full.meta", "lean"), want)
    message = refusal("run", "full.meta", "--checkpoint=lean", "-i", X, "-ostep")
    assert "has no value; the checkpoint 'lean' lacks it" in message


def test_a_table_is_restored():
    with tf.Graph().as_default(), v1.Session() as session:
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
        tf.identity(table.lookup(tf.constant(["b", "c"])), "y")
        session.run(table.insert(["a", "b"], np.int64([4, 5])))
        v1.train.Saver().save(session, "./model")
    assert_same(results("model.meta", "-oy")["y"], np.int64([5, -1]))


def test_another_models_checkpoint():
    train("model")
    train("wider", width=3)
    train("renamed", scope="other", saver=lambda: v1.train.Saver(v1.trainable_variables()))
    message = refused("model.meta", "wider")
    assert re.search(
        r"'layer/\w+' is float32\S*2], but the checkpoint 'wider' holds \S*3]", message
    )
    message = refused("model.meta", "renamed")
    assert all(part in message for part in ["'layer/kernel'", "'renamed'", "'other/kernel'"])


def test_damaged_checkpoints():
    train("model")
    data = Path("model.data-00000-of-00001")
    data.write_bytes(bytes(data.stat().st_size))
    assert "checksum" in refused("model.meta", "model")
    data.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refused("model.meta", "model")
    shutil.copy(data, "model.index")
    assert "git lfs pull" in refused("model.meta", "model")
    Path("model.index").unlink()
    assert "'model.index' is missing" in refused("model.meta", "model")


@pytest.mark.parametrize("ending", ["", ".index", ".data-00000-of-00001"])
def test_a_checkpoint_is_not_a_model(ending):
    train("model")
    assert "give 'model.meta' as the model" in refusal("run", f"model{ending}")
    Path("model.meta").unlink()
    for path in [f"model{ending}", "checkpoint", "."]:
        assert "weights but no graph" in refusal("run", path)
