"""Reads and runs, in real TensorFlow, the graphs that Tenon writes."""

from pathlib import Path

import tensorflow as tf

from oracle.cases import tensorflow_session

v1 = tf.compat.v1


def read_graph(path):
    return v1.GraphDef.FromString(Path(path).read_bytes())


def run_in_tensorflow(graph_def, fetches, feeds=None):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    with tensorflow_session(graph) as session:
        return session.run(fetches, feeds)
