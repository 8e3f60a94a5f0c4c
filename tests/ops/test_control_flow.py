"""Branches, loops and calls, both as dataflow (v1) and as functions (v2)."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import function as legacy_function

from oracle import Case, Gradient, Refused, Session, TenonError, sample, table
from oracle.styles import in_style

v1 = tf.compat.v1


def both_styles(build, *inputs, styles=("v1", "v2", "function")):
    return [Case(in_style(style, build), *inputs) for style in styles]


def branch(x, flag):
    return tf.cond(flag, lambda: (x * 2, tf.constant(1)), lambda: (x - 1, tf.constant(2)))


def nested_branches(x, a, b):
    return tf.cond(a, lambda: tf.cond(b, lambda: x + 1, lambda: x * 3), lambda: -x)


def branch_that_would_fail(x, flag):
    return tf.cond(flag, lambda: x + tf.gather(tf.ones([2]), tf.abs(5)), lambda: x)


def branch_gradient(x, flag):
    return tf.gradients(tf.cond(flag, lambda: x * x, lambda: tf.exp(x)), x)


def count_up(x, limit):
    return tf.while_loop(lambda i, _: i < limit, lambda i, y: (i + 1, y * 0.5 + x), (0, x))


def constant_step(limit):
    return tf.while_loop(lambda i, _: i < limit, lambda i, _: (i + 1, tf.constant(7)), (0, 1))


def swap(a, b, limit):
    return tf.while_loop(lambda i, *_: i < limit, lambda i, a, b: (i + 1, b, a), (0, a, b))


def nested_loops(x, limit):
    def outer(i, y):
        return i + 1, tf.while_loop(lambda j, _: j < i, lambda j, z: (j + 1, z * x), (0, y))[1] + 1

    return tf.while_loop(lambda i, _: i < limit, outer, (0, x))[1]


def branch_in_loop(x, limit):
    def step(i, y):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: y * x, lambda: tf.sin(y))

    return tf.while_loop(lambda i, _: i < limit, step, (0, x))[1]


def loop_in_branch(x, limit):
    return tf.cond(limit > 2, lambda: count_up(x, limit)[1], lambda: x * 3)


def call_in_loop(x, limit):
    step = tf.function(lambda y: (y * 2 + 1, tf.constant(1)), autograph=False)
    return tf.while_loop(lambda i, _: i < limit, lambda i, y: (i + step(y)[1], step(y)[0]), (0, x))


def growing_value(x, limit):
    return tf.while_loop(
        lambda i, _: i < limit,
        lambda i, y: (i + 1, tf.concat([y, y * 2], 0)),
        (0, x),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
    )


def gradient_of(build):
    @functools.wraps(build)
    def gradient(x, limit):
        return tf.gradients(build(x, limit), x)

    gradient.__name__ += "_gradient"
    return gradient


LOOPS = [nested_loops, branch_in_loop, loop_in_branch]

test_branches = table(
    [
        both_styles(build, sample(3), flag)
        for build in [branch, branch_gradient]
        for flag in [True, False]
    ],
    [both_styles(nested_branches, sample(3), a, b) for a in [True, False] for b in [True, False]],
    both_styles(branch_that_would_fail, sample(3), False),
    [
        Refused(in_style(style, branch_that_would_fail), sample(3), True, match="out of range")
        for style in ["v1", "v2"]
    ],
)

test_loops = table(
    [
        both_styles(build, sample(3), limit)
        for build in [count_up, call_in_loop, growing_value, *LOOPS]
        for limit in [0, 4]
    ],
    [both_styles(gradient_of(build), sample(3), limit) for build in LOOPS for limit in [1, 4]],
    [both_styles(constant_step, limit) for limit in [0, 3]],
    both_styles(swap, sample(2), sample(2, seed=1), 3),
)


def concrete(body, *specs):
    return tf.function(body, autograph=False).get_concrete_function(*specs)


VECTOR = tf.TensorSpec([None])


def raw_if(op):
    def build(condition, x):
        return op(
            cond=condition,
            input=[x],
            Tout=[tf.float32],
            then_branch=concrete(lambda x: x + 1, VECTOR),
            else_branch=concrete(lambda x: x * 2, VECTOR),
        )

    return build


def raw_case(op):
    def build(index, x):
        branches = [concrete(lambda x, k=k: x + k, VECTOR) for k in range(3)]
        return op(branch_index=index, input=[x], Tout=[tf.float32], branches=branches)

    return build


def raw_while(op, condition):
    def build(x):
        return op(
            input=[x], cond=concrete(condition, VECTOR), body=concrete(lambda x: x[1:], VECTOR)
        )

    return build


CONDITIONS = [True, False, 0, 3, 0.0, 0.5, "", "no", [0], [False], np.zeros(0, np.float32)]

test_functional_ops = table(
    [Case(raw_if(tf.raw_ops.If), condition, sample(2)) for condition in CONDITIONS],
    Case(raw_if(tf.raw_ops.StatelessIf), True, sample(2)),
    [Case(raw_case(tf.raw_ops.Case), index, sample(2)) for index in [0, 1, 2, 3, -1]],
    Case(raw_case(tf.raw_ops.StatelessCase), 1, sample(2)),
    Case(raw_while(tf.raw_ops.While, lambda x: tf.size(x) > 2), sample(5)),
    Case(raw_while(tf.raw_ops.StatelessWhile, lambda x: tf.size(x) - 1), sample(5)),
    [Case("ToBool", condition) for condition in CONDITIONS],
)


def direct_call(x):
    return legacy_function.Defun(tf.float32, func_name="pair")(lambda y: (y + 1, y * y))(x)


def stateful_call(x):
    total = v1.get_variable("total", initializer=1.0, use_resource=True)

    @tf.function(autograph=False)
    def add_twice(y):
        before = total.read_value()
        total.assign_add(y)
        between = total.read_value()
        total.assign_add(y)
        return before, between

    with tf.control_dependencies([total.initializer]):
        results = add_twice(x)
    with tf.control_dependencies(results):
        return results, total.read_value()


test_calls = table(
    Case(tf.function(lambda x, y: (y, x + y, x), autograph=False), sample(2), sample(2, seed=1)),
    Case(direct_call, sample(3)),
    Case(stateful_call, 2.0),
)


def merge_of_switch(x, flag):
    false_side, true_side = tf.raw_ops.Switch(data=x, pred=flag)
    return tf.raw_ops.Merge(inputs=[-false_side, true_side + 1])


def dead_control_input(x, flag):
    sides = tf.raw_ops.Switch(data=x, pred=flag)
    constants = []
    for value, side in enumerate(sides):
        with tf.control_dependencies([tf.identity(side)]):
            constants.append(tf.constant(value + 10))
    return tf.raw_ops.Merge(inputs=constants)


def trigger_after_dead_node(x, flag):
    with tf.control_dependencies([tf.identity(tf.raw_ops.Switch(data=x, pred=flag)[1])]):
        trigger = tf.raw_ops.ControlTrigger()
    with tf.control_dependencies([trigger]):
        return x + 1


def dead_target(x, flag):
    return x, tf.identity(tf.raw_ops.Switch(data=x, pred=flag)[1]).op


test_deadness = table(
    [
        Case(build, sample(2), flag)
        for build in [merge_of_switch, dead_control_input, trigger_after_dead_node, dead_target]
        for flag in [True, False]
    ],
    Refused("Switch", sample(2), True, match="branch that was not taken"),
    Refused(merge_of_switch, sample(2), [True, False], match="scalar"),
)


def initialized_ref():
    variable = tf.raw_ops.VariableV2(shape=[], dtype=tf.float32)
    return tf.raw_ops.Assign(ref=variable, value=1.0)


def assign_in_branch(x, flag):
    ref = initialized_ref()
    return tf.cond(flag, lambda: v1.assign_add(ref, x), lambda: v1.assign_sub(ref, x))


def assign_in_loop(x, limit):
    ref = initialized_ref()

    def step(i):
        with tf.control_dependencies([v1.assign_add(ref, x)]):
            return i + 1

    with tf.control_dependencies([v1.while_loop(lambda i: i < limit, step, [0])]):
        return tf.raw_ops.RefIdentity(input=ref) + 0


def ref_as_loop_variable(x, limit):
    def step(i, ref):
        return i + 1, tf.raw_ops.AssignAdd(ref=ref, value=x)

    return v1.while_loop(lambda i, _: i < limit, step, [0, initialized_ref()])


def identity_sees_later_update(x):
    ref = initialized_ref()
    before = tf.identity(ref)
    with tf.control_dependencies([before]):
        return before, v1.assign_add(ref, x)


test_refs = table(
    [both_styles(assign_in_branch, 2.0, flag, styles=["v1"]) for flag in [True, False]],
    both_styles(assign_in_loop, 2.0, 3, styles=["v1"]),
    both_styles(ref_as_loop_variable, 2.0, 3, styles=["v1"]),
    Case(identity_sees_later_update, 2.0),
)


def factorial_graph(stops):
    """A graph whose function `factorial` calls itself, and if not `stops`, does so for ever."""
    with tf.Graph().as_default() as graph:

        @tf.function(autograph=False)
        def stand_in(n):
            return n

        @tf.function(autograph=False)
        def factorial(n):
            if not stops:
                return n * stand_in(n - 1)
            return tf.cond(n > 1, lambda: n * stand_in(n - 1), lambda: 1)

        tf.identity(factorial(v1.placeholder(tf.int32, [], name="n")), name="result")
    graph_def = graph.as_graph_def()
    functions = graph_def.library.function
    (name,) = [f.signature.name for f in functions if "factorial" in f.signature.name]
    for node in [node for function in functions for node in function.node_def]:
        if "f" in node.attr:
            node.attr["f"].func.name = name
    return graph_def


def test_a_function_may_recurse():
    assert Session(factorial_graph(stops=True)).run(["result"], {"n": 10}) == [3628800]


def test_endless_recursion_is_refused_in_few_words():
    with pytest.raises(TenonError, match=r"^the function '\w*factorial\w*' recurses: calls are"):
        Session(factorial_graph(stops=False)).run(["result"], {"n": 10})


def test_a_tensor_inside_a_loop_cannot_be_fetched():
    with tf.Graph().as_default() as graph:
        in_style("v1", count_up)(tf.ones([2]), tf.constant(3))
    with pytest.raises(TenonError, match="'while/Merge' cannot be fetched"):
        Session(graph).run(["while/Merge:0"])


def lopsided_branches(x, y, a, b):
    return (
        tf.cond(
            a,
            lambda: tf.cond(b, lambda: x * y * y, lambda: tf.sin(x)),
            lambda: tf.ones([3], x.dtype),
        )
        * x
    )


VECTORS = [sample(3, dtype=np.float64, seed=n) for n in range(2)]

test_derivatives = table(
    [
        Gradient(in_style("v1", lopsided_branches), *VECTORS, a, b)
        for a, b in [(True, True), (True, False), (False, True)]
    ]
)


def test_a_loop_has_no_derivative():
    with pytest.raises(TenonError, match=r"\(Exit\): the op has no gradient"):
        Gradient(in_style("v1", count_up), VECTORS[0], 3).check()


def loop_whose_predicate_enters_once(start):
    never = tf.raw_ops.Enter(data=False, frame_name="loop")
    entered = tf.raw_ops.Enter(data=start, frame_name="loop")
    merged = tf.raw_ops.Merge(inputs=[entered, entered]).output
    leaving = tf.raw_ops.Switch(data=merged, pred=never).output_false
    merged.op._update_input(1, tf.raw_ops.NextIteration(data=leaving))
    return tf.raw_ops.Exit(data=leaving)


test_a_value_enters_for_the_first_iteration_only = table(Case(loop_whose_predicate_enters_once, 10))


def loop_with_a_control_edge_from_an_entry(start, *, through_identity):
    def enter(value, **attrs):
        return tf.raw_ops.Enter(data=value, frame_name="loop", **attrs)

    entered = enter(start)
    merged = tf.raw_ops.Merge(inputs=[entered, entered]).output
    goes_on = tf.raw_ops.LoopCond(input=merged < enter(5, is_constant=True))
    last, current = tf.raw_ops.Switch(data=merged, pred=goes_on)
    following = tf.raw_ops.NextIteration(data=current + enter(1, is_constant=True))
    merged.op._update_input(1, following)
    with tf.control_dependencies([tf.identity(entered) if through_identity else entered]):
        once = tf.negative(merged)
    return tf.raw_ops.Exit(data=once), tf.raw_ops.Exit(data=last)


test_a_control_edge_enters_for_the_first_iteration_only = table(
    [Case(loop_with_a_control_edge_from_an_entry, 2, through_identity=t) for t in (False, True)]
)
