"""Small SavedModels written by TensorFlow, and running those that Tenon writes."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from oracle.command import results

v1 = tf.compat.v1


def save_scaler(path, factors=(2.0, 3.0), spare=True):
    module = tf.Module()
    module.factors = tf.Variable(factors)
    if spare:
        module.spare = tf.Variable(0)
    scale = tf.function(lambda x: {"y": x * module.factors})
    tf.saved_model.save(module, path, scale.get_concrete_function(tf.TensorSpec([None], name="x")))


def vocabulary_table():
    Path("words.txt").write_text("zero\none\ntwo\n")
    index = tf.lookup.TextFileIndex
    lines = tf.lookup.TextFileInitializer(
        "words.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    return tf.lookup.StaticHashTable(lines, -1)


def save_v1_vocabulary(path):
    with tf.Graph().as_default(), v1.Session() as session:
        words = v1.placeholder(tf.string, [None])
        offset = v1.get_variable("offset", initializer=np.int64(10))
        ids = vocabulary_table().lookup(words) + offset
        session.run(offset.initializer)
        builder = v1.saved_model.Builder(path)
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"lookup": v1.saved_model.predict_signature_def({"words": words}, {"ids": ids})},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save()


def save_v2_vocabulary(path):
    module = tf.Module()
    module.table, module.offset = vocabulary_table(), tf.Variable(np.int64(10))
    lookup = tf.function(lambda words: {"ids": module.table.lookup(words) + module.offset})
    spec = tf.TensorSpec([None], tf.string, "words")
    tf.saved_model.save(module, path, lookup.get_concrete_function(spec))


def assert_all_loaders_give(folder, inputs, expected, key="serving_default"):
    model = tf.saved_model.load(folder)
    by_v2 = model.signatures[key](**{name: tf.constant(value) for name, value in inputs.items()})
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], folder).signature_def[key]
        by_v1 = session.run(
            {name: output.name for name, output in signature.outputs.items()},
            {signature.inputs[name].name: value for name, value in inputs.items()},
        )
    words = []
    for name, value in inputs.items():
        np.save(name, value.astype(bytes) if value.dtype == object else value)
        words += ["-i", f"{name}={name}.npy"]
    for outputs in (by_v2, by_v1, results(folder, "--signature", key, *words)):
        assert outputs.keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(outputs[name], value, rtol=1e-5, atol=1e-6)
