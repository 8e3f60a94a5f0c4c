"""Timeouts, cancelling and Ctrl-C."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

import tenon

v1 = tf.compat.v1


def loop(end):
    return tf.while_loop(lambda i: tf.not_equal(i, end), lambda i: [i + 1], [end * 0])[0]


def recursion(end):
    """Calls itself twice at each level, 200 levels deep if `end` is negative."""

    @tf.function(autograph=False)
    def stand_in(depth):
        return depth

    @tf.function(autograph=False)
    def tree(depth):
        return tf.cond(
            depth > 0, lambda: stand_in(depth - 1) + stand_in(depth + -1), lambda: depth + 1
        )

    return tree(tf.where(end < 0, end * -200, end - 2)) + 1


def call_tree_for_stand_in(graph_def):
    functions = graph_def.library.function
    for node in (node for caller in functions for node in caller.node_def if "f" in node.attr):
        node.attr["f"].func.name = next(
            callee.signature.name for callee in functions if "tree" in callee.signature.name
        )


def dataset(end):
    """Skips for ever without calling a function, if `end` is negative."""
    numbers = tf.data.Dataset.range(4).repeat().skip(tf.where(end < 0, end * -(2**62), end))
    return numbers.take(1).get_single_element()


@pytest.fixture(scope="module", params=[loop, recursion, dataset])
def endless(request, load_graph):
    """A model that never ends on -1, and gives 3 for 3."""
    return load_graph(
        lambda: tf.identity(request.param(v1.placeholder(tf.int64, [], "end")), "y"),
        call_tree_for_stand_in,
    )


def test_a_timeout_stops_a_run(endless):
    with pytest.raises(TimeoutError, match=r"did not end within 0\.02 s") as raised:
        endless.run({"end": -1}, "y", timeout=0.02)
    assert raised.value.code == tenon.Code.DEADLINE_EXCEEDED
    assert endless.run({"end": 3}, "y", timeout=float("inf"))["y"] == 3


def test_an_event_stops_a_run_that_has_released_the_gil(endless):
    cancel = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(endless.session.run, "y", {"end": -1}, cancel=cancel)
        threading.Timer(0.02, cancel.set).start()
        assert running.exception().code == tenon.Code.CANCELLED
    with pytest.raises(tenon.Error, match="cancelled"):
        endless.run({"end": 3}, "y", cancel=cancel)
    assert endless.session.run("y", {"end": 3}) == 3


def test_a_timeout_stops_an_endless_initialiser(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        endless = tf.group(loop(tf.constant(-1, tf.int64)))
        builder.add_meta_graph_and_variables(session, ["serve"], main_op=endless)
        builder.save()
    with pytest.raises(TimeoutError):
        tenon.load(tmp_path / "model", timeout=0.05)


def test_an_iterator_that_was_stopped_must_be_started_again(load_graph):
    def build():
        numbers = tf.data.Dataset.range(4).repeat().skip(v1.placeholder(tf.int64, [], "skipped"))
        iterator = v1.data.make_initializable_iterator(numbers)
        tf.group(iterator.initializer, name="restart")
        tf.identity(iterator.get_next(), "next")

    session = load_graph(build).session
    session.run(feeds={"skipped": 2**62}, targets="restart")
    with pytest.raises(TimeoutError):
        session.run("next", timeout=0.2)
    with pytest.raises(tenon.Error, match="run its initializer again"):
        session.run("next")
    session.run(feeds={"skipped": 2}, targets="restart")
    assert session.run("next") == 2


def test_ctrl_c_stops_a_run_and_a_daemon_does_not_spoil_the_exit(python, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.identity(loop(v1.placeholder(tf.int64, [], "end")), "y")
    tf.io.write_graph(graph, str(tmp_path), "loop.pb", as_text=False)
    code = """if True:
        import os, signal, sys, tenon, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = tenon.load(sys.argv[1])
        try:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            model(end=-1)
        except KeyboardInterrupt:
            print(model(end=3)["y"])

        def keep_running():
            while True:
                model(end=1000)

        threading.Thread(target=keep_running, daemon=True).start()
    """
    assert python(code, tmp_path / "loop.pb") == "3\n"
