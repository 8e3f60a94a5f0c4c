import subprocess

import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import FLOATING, sample
from oracle.cases import Case, Refused, table, tensorflow_session
from oracle.driver import BUILD, Session, TenonError
from oracle.gradients import Gradient

test_assert = table(
    Case("Assert", True, ("fine", sample(3))),
    Refused("Assert", False, ("x is", [True, False]), match=r"failed: \[x is\] \[1 0\]"),
    Refused("Assert", [True, True], ("why",), match="condition must have rank 0"),
)

test_check_numerics = table(
    [Case("CheckNumerics", sample(2, 3, dtype=t), message="m") for t in FLOATING],
    Case("CheckNumerics", sample(0), message="m"),
    Refused("CheckNumerics", [1.0, np.nan], message="loss", match="loss: the tensor has NaN"),
    Refused("CheckNumerics", np.float16([np.inf]), message="", match="has Inf values"),
    Refused("CheckNumerics", [-np.inf, np.nan], message="", match="Inf and NaN"),
)

test_quiet_printing = table(
    Case("Print", sample(2), (sample(3),), first_n=0),
    Case("PrintV2", "", end=""),
    Refused("PrintV2", ["a", "b"], match="rank 0"),
    Refused("PrintV2", "a", output_stream="printer", match="not an output stream"),
)


@pytest.mark.parametrize("summarize", [-1, 0, 1, 3, 4, 6, 7])
def test_failed_assertion_shows_data_as_tensorflow_does(summarize):
    shapes = [(), (0,), (5,), (2, 3), (2, 0), (2, 2, 3), (3, 1, 1)]
    with tf.Graph().as_default() as graph:
        data = [*(sample(*shape) for shape in shapes), ["a\n", "é"], np.int8([-3])]
        check = tf.raw_ops.Assert(condition=False, data=data, summarize=summarize)
    with pytest.raises(tf.errors.OpError) as expected, tensorflow_session(graph) as session:
        session.run(check)
    with pytest.raises(TenonError) as got:
        Session(graph).run(targets=[check])
    line = next(line for line in expected.value.message.splitlines() if "assertion failed" in line)
    assert line[line.index("assertion failed") :] in str(got.value)


def test_printing_never_writes_a_file(tmp_path):
    with tf.Graph().as_default() as graph:
        printing = tf.raw_ops.PrintV2(input="a", output_stream=f"file://{tmp_path}/log")
    with pytest.raises(TenonError, match="may print to stdout or stderr"):
        Session(graph, allow_files=True).run(targets=[printing])
    assert not list(tmp_path.iterdir())


def test_printing_goes_to_the_stream_asked_for(tmp_path):
    def step(i):
        return tf.raw_ops.Print(input=i + 1, data=[i, [1.5, 2]], message="i: ", first_n=2)

    with tf.Graph().as_default() as graph:
        out = tf.raw_ops.PrintV2(input="to out", output_stream="stdout", end="!\n")
        count = tf.while_loop(lambda i: i < 4, lambda i: [step(i)], [0])[0]
        with tf.control_dependencies([out]):
            tf.identity(count, "count")
    model = tmp_path / "graph.pb"
    model.write_bytes(graph.as_graph_def().SerializeToString())
    command = [BUILD / "tenon", "run", model, "-o", "count"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("to out!\n")
    assert done.stderr == "i: [0][1.5 2]\ni: [1][1.5 2]\n"


test_derivatives = table(
    Gradient("CheckNumerics", sample(2, 3, dtype=np.float64), message="m"),
    Gradient("Print", sample(2, dtype=np.float64), (sample(3, dtype=np.float64),), first_n=0),
)
