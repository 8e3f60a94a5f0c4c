"""Typed computations, held against protobuf's encoder and run in TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from oracle import TenonError
from oracle.computations import Computation, block, in_tenon, run_in_tensorflow

FLOAT, LONG = tf.TensorSpec([], tf.float32), tf.TensorSpec([], tf.int64)
LONGS = tf.data.DatasetSpec(LONG)
ZERO = np.int64(0)


def add_one():
    return block(lambda x: x + 1, FLOAT)


def constant(value):
    return block(lambda: tf.constant(value))


def counter(start):
    """Adds its argument to a variable. Each has the same names."""

    def count(x):
        return tf.identity(tf.Variable(start, name="total").assign_add(x))

    return block(count, FLOAT)


def total():
    return block(lambda numbers: numbers.reduce(ZERO, tf.add), LONGS)


def sum_of_range():
    return block(lambda: tf.data.Dataset.range(5).reduce(ZERO, tf.add))


def check(action, blocks, type_text, argument, expected):
    """The merged block has this type, and gives this each time, in Tenon and in TensorFlow."""
    merged = in_tenon(action, blocks, argument, argument)
    assert (merged.type, merged.results) == (type_text, [expected, expected])
    message = Computation.FromString(merged.wire)
    assert run_in_tensorflow(message, argument) == tf.nest.flatten(expected)
    assert in_tenon("read", [message], argument).results == [expected]
    return message


def test_what_is_written_is_what_protobuf_writes():
    rows = {"y": tf.TensorSpec([None, 300], tf.string), "x": (LONG,)}
    parameter = {"b": tf.TensorSpec(None, tf.bool), "a": [(), tf.data.DatasetSpec(rows), FLOAT]}
    copied = lambda part: tf.identity(part) if tf.is_tensor(part) else part.take(-1)  # noqa: E731
    message = block(
        lambda given: (tf.nest.map_structure(copied, given["a"]), tf.Variable(1).read_value()),
        parameter,
    )
    rebuilt = in_tenon("rebuild", [message])
    assert rebuilt.type == (
        "(<b=bool(shape=None),a=<<>,<y=string[?,300],x=<int64>>*,float32>> -> "
        "<<<>,<y=string[?,300],x=<int64>>*,float32>,int32>)"
    )
    graph = Computation.FromString(rebuilt.wire).tensorflow.graph_def
    message.tensorflow.graph_def.value = graph.value
    assert rebuilt.wire == message.SerializeToString()


def test_a_result_that_is_the_parameter_is_not_both_fed_and_fetched():
    same = block(lambda x: (x, x + 1, x), FLOAT)
    for action, blocks in ("rebuild", [same]), ("concatenate", [same, constant(1.0)]):
        message = Computation.FromString(in_tenon(action, blocks).wire)
        assert run_in_tensorflow(message, 2.0)[:3] == [2, 3, 2]


def test_unknown_fields_survive():
    message = add_one()
    message.tensorflow.cache_key.id = 7
    for part in [message, message.type.function.result.tensor, message.tensorflow.result]:
        part.MergeFromString(b"\xa2\x06\x03new")
    assert in_tenon("read", [message], 1.0)[1:] == (message.SerializeToString(), [2.0])


def test_structs_and_sequences_go_in_and_out():
    # The names are out of order, and datasets sort them.
    rows = tf.data.DatasetSpec({"word": tf.TensorSpec([], tf.string), "count": LONG})

    def label(given):
        scale = tf.Variable(given["scale"])
        labelled = given["rows"].map(lambda row: {"z": row["count"] * scale, "a": row["word"]})
        return {"rows": labelled, "size": given["rows"].cardinality()}

    message = block(label, {"scale": LONG, "rows": rows})
    argument = [np.int64(10), [["x", np.int64(1)], ["y", np.int64(2)]]]
    outcome = in_tenon("read", [message], argument, [ZERO, []])
    assert outcome.type.endswith("-> <rows=<z=int64,a=string>*,size=int64>)")
    assert outcome.results == [[[[10, b"x"], [20, b"y"]], 2], [[], 0]]


def test_seeded_draws_start_again_at_each_call():
    message = block(lambda: tf.random.uniform([], seed=3))
    assert in_tenon("read", [message], None, None).results == run_in_tensorflow(message) * 2


def test_each_call_has_its_own_session_token():
    def with_token(function):
        message = block(lambda: function(tf.compat.v1.placeholder(tf.string, [], name="token")))
        message.tensorflow.session_token_tensor_name = "token:0"
        return message

    reader, other = with_token(tf.identity), with_token(lambda _: tf.constant(1))
    assert len(set(in_tenon("read", [reader], None, None).results)) == 2
    assert in_tenon("concatenate", [other, other], None).results == [[1, 1]]
    with pytest.raises(TenonError, match="computation 1, which reads its session token"):
        in_tenon("concatenate", [other, reader])


def test_concatenation_packs_the_parameter_no_more_than_necessary():
    one, two = constant(1.0), constant(2.0)
    pair = block(lambda x: (x[0] - x[1], x[0]), (FLOAT, FLOAT))
    bare = check("concatenate", [one, two], "( -> <float32,float32>)", None, [1, 2])
    assert not bare.tensorflow.HasField("parameter")
    assert not bare.type.function.HasField("parameter")
    check("concatenate", [one, add_one()], "(float32 -> <float32,float32>)", 4.0, [1, 5])
    both = "(<float32,float32> -> <float32,float32>)"
    check("concatenate", [add_one(), add_one()], both, [1.0, 2.0], [2, 3])
    check(
        "concatenate",
        [pair, bare, add_one()],
        "(<<float32,float32>,float32> -> <<float32,float32>,<float32,float32>,float32>)",
        [[5.0, 3.0], 7.0],
        [[2, 5], [1, 2], 8],
    )


def test_concatenated_variables_stay_apart():
    both = "(<float32,float32> -> <float32,float32>)"
    check("concatenate", [counter(1.0), counter(2.0)], both, [10.0, 20.0], [11, 22])


def test_concatenated_dataset_reductions():
    check("concatenate", [sum_of_range(), sum_of_range()], "( -> <int64,int64>)", None, [10, 10])
    outcome = in_tenon("concatenate", [total(), total()], [[np.int64(3)] * 2, []])
    assert (outcome.type, outcome.results) == ("(<int64*,int64*> -> <int64,int64>)", [[6, 0]])


def test_chains_run_in_the_order_that_data_flows():
    double = block(lambda x: x * 2, FLOAT)
    chained = check("chain", [add_one(), double, counter(1.0)], "(float32 -> float32)", 3.0, 9)
    check("chain", [constant(0.0), chained, chained], "( -> float32)", None, 9)
    swap = block(lambda x: (x[1], x[0]), (FLOAT, FLOAT))
    difference = block(lambda x: x[0] - x[1], (FLOAT, FLOAT))
    check("chain", [swap, difference], "(<float32,float32> -> float32)", [1.0, 5.0], 4)


def test_a_sequence_passes_along_a_chain():
    squares = block(lambda count: tf.data.Dataset.range(count).map(tf.square), LONG)
    check("chain", [squares, total()], "(int64 -> int64)", np.int64(4), 14)


@pytest.mark.parametrize("action", ["concatenate", "chain"])
@pytest.mark.parametrize("count", [0, 1])
def test_merging_takes_two(action, count):
    with pytest.raises(TenonError, match=f"at least two computations to {action}, not {count}"):
        in_tenon(action, [add_one()] * count)


def test_chains_check_types():
    named = block(lambda x: x["a"], {"a": FLOAT})
    for first, second, cause in [
        (constant(1), add_one(), "0 gives int32, but computation 1 takes float32"),
        (constant([1.0]), add_one(), r"gives float32\[1\], but computation 1 takes float32"),
        (add_one(), constant(1.0), "takes no argument"),
        (block(lambda x: (x,), FLOAT), named, "gives <float32>, but .* takes <a=float32>"),
    ]:
        with pytest.raises(TenonError, match=cause):
            in_tenon("chain", [first, second])


def nested(depth):
    message = Computation()
    part = message.type
    for _ in range(depth):
        part = part.sequence.element
    part.tensor.dtype = 1
    return message.type


DAMAGE = {
    "kind 'lambda'": lambda m: getattr(m, "lambda").SetInParent(),
    "kind 'xla'": lambda m: m.xla.SetInParent(),
    "body is missing": lambda m: m.ClearField("tensorflow"),
    "kind 'federated'": lambda m: m.type.function.result.federated.SetInParent(),
    "a type is missing": lambda m: m.ClearField("type"),
    "not a function type": lambda m: m.type.tensor.MergeFrom(m.type.function.result.tensor),
    "32 deep": lambda m: m.type.CopyFrom(nested(40)),
    "dtype 99": lambda m: setattr(m.type.function.result.tensor, "dtype", 99),
    "holds no GraphDef": lambda m: m.tensorflow.ClearField("graph_def"),
    "a binding is missing": lambda m: m.tensorflow.ClearField("parameter"),
    "no parameter to bind": lambda m: m.type.function.ClearField("parameter"),
    "float32 has a struct binding": lambda m: m.tensorflow.result.struct.SetInParent(),
    "'lost": lambda m: setattr(m.tensorflow.result.tensor, "tensor_name", "lost:0"),
    "'gone'": lambda m: setattr(m.tensorflow, "initialize_op", "gone"),
    "has int32 where 'add:0'": lambda m: setattr(m.type.function.result.tensor, "dtype", 3),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_refusals_name_the_cause(cause):
    message = add_one()
    DAMAGE[cause](message)
    with pytest.raises(TenonError, match=cause):
        in_tenon("read", [message])


def test_a_sequence_as_a_serialised_graph_is_refused():
    message = total()
    message.tensorflow.parameter.sequence.graph_def_tensor_name = "Placeholder:0"
    with pytest.raises(TenonError, match="bound by 'graph_def_tensor_name'"):
        in_tenon("read", [message])


def test_every_truncation_is_refused():
    wire = add_one().SerializeToString()
    for size in range(len(wire)):
        with pytest.raises(TenonError, match="cannot be read"):
            in_tenon("read", [wire[:size]])
