"""Tensor lists and optionals, by themselves and in the loops and gradients that use them."""

import numpy as np
import tensorflow as tf

from oracle import Session
from oracle.arrays import sample
from oracle.cases import Case, Refused, table
from oracle.gradients import Gradient, doubles

raw = tf.raw_ops
FLOAT = {"element_dtype": tf.float32}


def from_tensor(x, shape=-1):
    return raw.TensorListFromTensor(tensor=x, element_shape=shape)


def reserve(count, shape=-1):
    return raw.TensorListReserve(element_shape=shape, num_elements=count, **FLOAT)


def stack(items, shape=-1, dtype=tf.float32, **attrs):
    return raw.TensorListStack(
        input_handle=items, element_shape=shape, element_dtype=dtype, **attrs
    )


def get(items, index, shape=-1, dtype=tf.float32):
    return raw.TensorListGetItem(
        input_handle=items, index=index, element_shape=shape, element_dtype=dtype
    )


def put(items, index, item, **attrs):
    return raw.TensorListSetItem(input_handle=items, index=index, item=item, **attrs)


def push(items, item):
    return raw.TensorListPushBack(input_handle=items, tensor=item)


def pop(items, shape=-1, dtype=tf.float32):
    return raw.TensorListPopBack(input_handle=items, element_shape=shape, element_dtype=dtype)


def empty(limit=-1, dtype=tf.float32):
    return raw.EmptyTensorList(element_shape=-1, max_num_elements=limit, element_dtype=dtype)


def concat(items, shape=-1, leading=()):
    leading = np.array(leading, np.int64)
    return raw.TensorListConcatV2(
        input_handle=items, element_shape=shape, leading_dims=leading, **FLOAT
    )


def round_trip(x):
    items = from_tensor(x, tf.shape(x)[1:])
    return stack(items, dtype=x.dtype), raw.TensorListLength(input_handle=items)


def lists_are_values(x, item):
    first = from_tensor(x)
    second = put(first, 1, item)
    third, last = pop(push(put(second, 0, item), -item))
    return stack(third), last, stack(second), stack(first), get(first, 1)


def unset_items(item):
    items = put(reserve(3), 1, item)
    return (
        stack(items),
        get(items, 2),
        pop(items, [2, 3])[1],
        get(reserve(1), 0, [2]),
        stack(reserve(2, [3, -1]), [-1, 2]),
    )


def element_shapes(shape):
    items = reserve(2, shape)
    return [
        raw.TensorListElementShape(input_handle=items, shape_type=t) for t in (tf.int32, tf.int64)
    ]


def scatters(x, indices):
    lists = [
        raw.TensorListScatter(tensor=x, indices=indices, element_shape=-1),
        raw.TensorListScatterV2(tensor=x, indices=indices, element_shape=-1, num_elements=7),
        raw.TensorListScatterIntoExistingList(
            input_handle=from_tensor(-x), tensor=x, indices=indices
        ),
    ]
    return [stack(items) for items in lists]


def gather(x, indices):
    return raw.TensorListGather(
        input_handle=from_tensor(x, [3]), indices=indices, element_shape=-1, **FLOAT
    )


def split_and_join(x, lengths):
    items = raw.TensorListSplit(tensor=x, element_shape=-1, lengths=lengths)
    return get(items, 2), concat(items), raw.TensorListConcat(input_handle=items, **FLOAT)


def resize(x, size):
    return stack(raw.TensorListResize(input_handle=from_tensor(x, [3]), size=size))


def nested(x):
    outer, inner = pop(
        push(push(empty(dtype=tf.variant), from_tensor(x)), from_tensor(-x)), dtype=tf.variant
    )
    return stack(inner), stack(
        get(tf.add_n([outer, outer, raw.ZerosLike(x=outer)]), 0, dtype=tf.variant)
    )


def arithmetic(a, b):
    left, right = put(put(reserve(4), 0, a), 1, a), put(put(reserve(4), 1, b), 2, b)
    return stack(tf.add_n([left, right, left])), stack(raw.ZerosLike(x=left)), stack(left)


def optionals(a, b):
    some, none = raw.OptionalFromValue(components=[a, b]), raw.OptionalNone()
    types = {"output_types": [a.dtype, b.dtype], "output_shapes": [a.shape, None]}
    return [
        [
            raw.OptionalGetValue(optional=o, **types)
            for o in (some, raw.ZerosLike(x=some), tf.add_n([some, some]))
        ],
        [
            raw.OptionalHasValue(optional=o)
            for o in (some, none, raw.ZerosLike(x=none), tf.add_n([none, none]))
        ],
    ]


def get_optional(optional):
    return raw.OptionalGetValue(optional=optional, output_types=[tf.float32], output_shapes=[[2]])


test_ops = table(
    [
        Case(round_trip, sample(4, 3, dtype=t))
        for t in (np.float32, np.float16, np.int64, bool, bytes)
    ],
    [Case(round_trip, sample(*shape)) for shape in [(5,), (0, 3), (3, 0)]],
    Case(lists_are_values, sample(3, 2), sample(2)),
    Case(unset_items, sample(2, 3)),
    [Case(element_shapes, shape) for shape in ([2, -1], np.zeros([0], np.int64))],
    Case(lambda: element_shapes(-1)),
    Case(scatters, sample(3, 2), [3, 0, 2]),
    [Case(gather, sample(4, 3), np.array(indices, np.int32)) for indices in ([3, 0, 3], [])],
    Case(split_and_join, sample(6, 2), np.array([1, 0, 5])),
    Case(lambda x: concat(put(reserve(3), 1, x), leading=[1, 2, 4]), sample(2, 3)),
    Case(lambda x: concat(put(reserve(3, [2, 3]), 1, x)), sample(2, 3)),
    Case(lambda count: concat(reserve(count), [-1, 3]), 0),
    Case(lambda x: stack(put(reserve(1), 3, x, resize_if_index_out_of_bounds=True)), sample(2)),
    [Case(resize, sample(4, 3), size) for size in (0, 2, 6)],
    Case(nested, sample(3, 2)),
    [Case(arithmetic, sample(19), sample(19, seed=1))],
    Case(optionals, sample(2, 3), sample(4, dtype=np.int64)),
    Case(
        lambda shape: tf.raw_ops.TensorListConcatV2(
            input_handle=tf.raw_ops.TensorListReserve(
                element_shape=-1, num_elements=3, element_dtype=tf.float32
            ),
            element_shape=shape,
            leading_dims=np.int64([]),
            element_dtype=tf.float32,
        ),
        [2, 3],
    ),
)


def gather_twice(x):
    items = from_tensor(x)
    return raw.TensorListGather(
        input_handle=items, indices=[3, 0, 3], element_shape=-1, element_dtype=x.dtype
    )


def grow(x):
    items = put(from_tensor(x), 4, x[0] * x[1], resize_if_index_out_of_bounds=True)
    return stack(items, dtype=x.dtype)


def through_optional(a, b):
    some = raw.OptionalFromValue(components=[a * b, tf.size(a), b])
    types = {"output_types": [a.dtype, tf.int32, b.dtype], "output_shapes": [None] * 3}
    return [raw.OptionalGetValue(optional=some, **types)[i] * a for i in (0, 2)]


def squared(build):
    """Makes the second order other than zero."""
    return lambda *inputs: [y * y for y in tf.nest.flatten(build(*inputs)) if y.dtype.is_floating]


test_derivatives = table(
    [Gradient(squared(round_trip), sample(*shape)) for shape in [(4, 3), (0, 3)]],
    Gradient(squared(lists_are_values), sample(3, 2), sample(2)),
    Gradient(squared(scatters), sample(3, 2), [1, 0, 2]),
    Gradient(squared(gather), sample(4, 3), [3, 0]),
    Gradient(squared(split_and_join), sample(6, 2), np.array([1, 0, 5])),
    [Gradient(squared(resize), sample(4, 3), size) for size in (2, 6)],
    # TensorFlow keeps only one row's gradient for an item that is read twice, does not shorten a
    # list that has grown, and cannot differentiate an optional that holds an integer.
    [Gradient(squared(f), doubles(4, 3), use_differences=True) for f in (gather_twice, grow)],
    Gradient(through_optional, doubles(3), doubles(3, seed=1), use_differences=True),
)

test_refusals = table(
    [Refused(lambda x, i: get(from_tensor(x), i), sample(3), i, match="outside") for i in (3, -1)],
    [Refused(lambda x, i: stack(put(reserve(3), i, x)), 1.0, i, match="outside") for i in (3, -1)],
    Refused(lambda x: stack(from_tensor(x)), 1.0, match="rank 1 or more"),
    Refused(lambda x: stack(from_tensor(x, [4])), sample(2, 3), match="does not fit"),
    Refused(lambda x: stack(put(reserve(1, [2]), 0, x)), sample(3), match="does not fit"),
    Refused(lambda x: stack(push(push(empty(1), x), x)), 1.0, match="full"),
    Refused(
        lambda a, b: stack(push(push(empty(), a), b)), sample(2), sample(3), match="must be equal"
    ),
    Refused(lambda x: stack(from_tensor(x), num_elements=2), sample(3), match="3 items, not 2"),
    Refused(lambda n: stack(reserve(n)), 2, match="state an element shape"),
    Refused(lambda n: stack(reserve(n, [1])), -2, match="cannot have -2 items"),
    Refused(lambda n: pop(reserve(n, [1]))[1], 0, match="empty list"),
    Refused(element_shapes, [[1]], match="element shape"),
    Refused(gather, sample(4, 3), [4], match="outside"),
    Refused(lambda x, i: scatters(x, i)[0], sample(3, 2), [0, -1, 2], match="outside"),
    Refused(lambda x, i: scatters(x, i)[0], sample(3, 2), [0, 1], match="a row for each"),
    Refused(split_and_join, sample(6, 2), np.array([1, 1, 5]), match="add up to 7"),
    Refused(split_and_join, sample(6, 2), np.array([-1, 2, 5]), match="length -1"),
    Refused(lambda x: concat(from_tensor(x)), sample(3), match="rank 1 or more"),
    Refused(
        lambda n: stack(tf.add_n([reserve(n, [1]), reserve(3, [1])])), 2, match="2 and 3 items"
    ),
    Refused(lambda _: get_optional(raw.OptionalNone()), 0, match="no value"),
    Refused(
        lambda x: get_optional(raw.OptionalFromValue(components=[x])),
        sample(3),
        match="component 0",
    ),
)


def test_an_item_with_an_int64_shape():
    """Later releases of TensorFlow than the oracle write this."""
    with tf.Graph().as_default() as graph:
        shape = tf.constant([1], tf.int64)
        item = get(from_tensor([[5.0], [6.0]]), 1, [1])
    graph_def = graph.as_graph_def()
    [node] = [node for node in graph_def.node if node.name == item.op.name]
    node.input[2], node.attr["Tshape"].type = shape.name, tf.int64.as_datatype_enum
    assert Session(graph_def).run([item]) == [[6.0]]
