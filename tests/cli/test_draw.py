"""`tenon draw`, judged by the text and the size of what Graphviz makes of it."""

import os
from pathlib import Path
from xml.etree import ElementTree

import tensorflow as tf

from oracle.command import launch, refusal, tenon

v1 = tf.compat.v1

BY = "\N{MULTIPLICATION SIGN}"


def drawn(model, *words, kind="node"):
    """The lines of each box, or of each arrow or frame."""
    assert tenon("draw", model, "--to", "out.svg", *words) == "Wrote out.svg\n"
    groups = ElementTree.parse("out.svg").iterfind(f".//{{*}}g[@class='{kind}']")
    return [[text.text.strip() for text in group.iterfind("{*}text")] for group in groups]


def titles(*words):
    return sorted(lines[0] for lines in drawn(*words))


def layers(names, residual=False, activation=tf.nn.relu):
    def build():
        skipped = x = v1.placeholder(tf.float32, [None, 4], "x")
        for i, name in enumerate(names):
            with tf.name_scope(f"net/{name}/"):
                x = activation(x @ tf.ones([x.shape[1], 4]))
                if residual and i % 3 == 2:
                    skipped = x = x + skipped
        tf.identity(x, "y")

    return build


def test_weights_are_folded_away_and_arrows_have_shapes(dense):
    assert ["product", "MatMul · 6 weights"] in drawn(dense)
    assert "weights" not in titles(dense) and "in/bias" in titles(dense)
    assert sorted(drawn(dense, "-o", "product", kind="edge")) == [[f"?{BY}2"], [f"?{BY}3"]]
    assert [f"1{BY}2"] in drawn(dense, "-i", "x=[[1,2,3]]", kind="edge")


def test_a_saved_model_is_drawn_from_its_signature_with_calls_opened(saved_model):
    assert titles(saved_model) == ["Neg", "mul", "negated", "pixels", "scaled"]
    assert ["mul", "Mul · 2 weights"] in drawn(saved_model)
    assert titles(saved_model, "--signature", "square") == ["mul", "n", "square"]


def test_depth(write_graph):
    model = write_graph(layers(["first", "second"]))
    assert ["first", "MatMul, Relu · 16 weights"] in drawn(model, "--depth", 1)
    assert titles(model, "--depth", "all") == ["Relu", "Relu", "matmul", "matmul", "x", "y"]
    assert drawn(model, kind="cluster") == [["first"], ["second"]]


def test_a_long_model_is_grouped_to_fit_a_page(write_graph):
    stages = [f"stage{stage}_layer{i}" for stage in range(8) for i in range(stage % 2 + 6)]
    blocks = write_graph(layers([f"dense{i}" for i in range(90)], residual=True))
    assert drawn(write_graph(layers(stages)))[1][0] == "stage0_layer0 … stage7_layer6"
    assert 3 <= len(drawn(blocks)) <= 30


def test_loops_and_unknown_ops(write_graph):
    def build():
        x = v1.placeholder(tf.float32, [], "x")
        tf.negative(tf.while_loop(lambda x: x < 9, lambda x: [tf.exp(x)], [x])[0], "y")

    def make_unknown(graph_def):
        graph_def.node[-1].op = "Mystery"

    model = write_graph(build, make_unknown)
    assert ["y", "Mystery"] in drawn(model, "-o", "y")
    assert "Exp" in str(drawn(model, "-o", "y", "--depth", "all"))


def test_memory_blocks(write_graph):
    unfused = layers("abcd", activation=tf.tan)
    boxes = drawn(write_graph(unfused), "--depth", 1, "--color", "memory")
    blocks = [lines[1].split("block ")[1] for lines in boxes if lines[0] in "abcd"]
    assert len(blocks) == 4 and blocks[0] != blocks[1] and len(set(blocks)) < 4


def test_names_stay_text(write_graph):
    name = '<i>"]; \\N &lt;'

    def rename(graph_def):
        graph_def.node[-1].name = name

    model = write_graph(lambda: -v1.placeholder(tf.float32, [], "x"), rename)
    assert titles(model) == [name, name, "x"]


def test_formats(dense):
    for name, start in [("-$(a) b.png", b"\x89PNG"), ("b.pdf", b"%PDF"), ("c.dot", b"digraph")]:
        tenon("draw", dense, f"--to={name}")
        assert Path(name).read_bytes().startswith(start)
    assert len(os.listdir()) == 3
    assert ".svg" in refusal("draw", dense, "--to", "out.txt", status=2)
    assert "--depth" in refusal("draw", dense, "--to", "out.svg", "--depth", 0, status=2)


def test_without_graphviz(dense):
    done = launch("draw", dense, "--to", "out.svg", env={"PATH": os.getcwd()})
    assert done.returncode == 1 and "apt install graphviz" in done.stderr
    assert os.listdir() == []
