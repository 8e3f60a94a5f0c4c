"""Branches and loops that are decided in a run, and Python code that a run calls.

States, slices and results may be nested in tuples, lists and dicts.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenon import _errors, _tree
from tenon._function import Function, Results, Spec
from tenon._indexing import known_rank, move_axes
from tenon._shaping import shape as shape_of
from tenon._value import (
    Operand,
    PartialShape,
    Value,
    build,
    build_all,
    home_of,
    native,
    on_value,
    raw_op,
    separate_values,
    to_value,
)


def cond(
    predicate: Operand, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """What the branch that a boolean scalar chooses makes of `operands`. Only its effects happen.

    The branches must agree in the nesting and dtypes of their results.
    """
    (chooser,) = separate_values([predicate], *_tree.leaves(operands))
    if chooser.is_eager and not native.is_tracing():
        return (if_true if chooser else if_false)(*operands)
    first, second = Results(), Results()

    def second_branch(_: list[Value]) -> list[Value]:
        outputs = second.flatten(if_false(*operands))
        _tree.check_alike(first.nesting, second.nesting, "the results of the branches")
        return outputs

    outputs = build_all("cond", chooser, lambda _: first.flatten(if_true(*operands)), second_branch)
    return first.rebuild(outputs)


def _next_state(result: Any, initial: Any, state: Sequence[Value]) -> list[Value]:
    _tree.check_alike(initial, result, "a loop's first state and its next")
    pairs = zip(_tree.leaves(result), state, strict=True)
    return [to_value(home_of(old), new, old.dtype) for new, old in pairs]


def while_loop(
    condition: Callable[[Any], Operand],
    body: Callable[[Any], Any],
    initial: Any,
    *,
    max_iterations: int | None = None,
    shapes: Sequence[PartialShape] = (),
) -> Any:
    """Replaces the state with `body(state)` for as long as `condition(state)`, and gives the last.

    If the state's shapes change, `shapes` says what stays true of each of its tensors. For a loop
    in a graph, one of them must be a value of that graph.
    """

    def checked(results: list[Value], state: list[Value]) -> list[Value]:
        if state[0].is_eager and not all(result.is_eager for result in results):
            raise TypeError("the loop uses values of a graph, so its first state needs one too")
        return results

    def test(state: list[Value]) -> list[Value]:
        return checked(separate_values([condition(_tree.rebuild(initial, state))]), state)

    def step(state: list[Value]) -> list[Value]:
        return checked(_next_state(body(_tree.rebuild(initial, state)), initial, state), state)

    first = separate_values(_tree.leaves(initial))
    if not first:
        raise ValueError("a loop's state needs at least one tensor")
    return _tree.rebuild(
        initial, build_all("while_loop", test, step, first, max_iterations, shapes)
    )


def map(function: Callable[[Any], Any], xs: Any, *, axis: int = 0, reverse: bool = False) -> Any:
    """The results of `function` on each slice of `xs`, stacked along the same axis."""
    results = Results()

    def step(slices: list[Value]) -> list[Value]:
        return results.flatten(function(_tree.rebuild(xs, slices)))

    return results.rebuild(build_all("map", step, separate_values(_tree.leaves(xs)), axis, reverse))


def _state_and_tensors(initial: Any, xs: Any) -> tuple[list[Value], list[Value]]:
    state, tensors = _tree.leaves(initial), _tree.leaves(xs)
    if not tensors:
        raise ValueError("there is no tensor to take slices of")
    tensors = separate_values(tensors, *state)
    return [to_value(home_of(*tensors), item, tensors[0].dtype) for item in state], tensors


def fold(
    step: Callable[[Any, Any], Any], initial: Any, xs: Any, *, axis: int = 0, reverse: bool = False
) -> Any:
    """Replaces the state with `step(state, slice)` for each slice of `xs`, and gives the last.

    If `initial` is None, the first slice is the first state. Python's numbers in it take the dtype
    of the first of `xs` if they can.
    """
    first, tensors = _state_and_tensors(initial, xs)
    nesting = initial if first else xs

    def advance(arguments: list[Value]) -> list[Value]:
        state, slices = arguments[: -len(tensors)], arguments[-len(tensors) :]
        result = step(_tree.rebuild(nesting, state), _tree.rebuild(xs, slices))
        return _next_state(result, nesting, state)

    return _tree.rebuild(nesting, build_all("fold", advance, first, tensors, axis, reverse))


def _from_start(axis: int, x: Value) -> int:
    return axis if axis >= 0 else axis + known_rank(x, "a negative axis")


def _slice_spec(x: Value, axis: int) -> Spec:
    if x.shape is None:
        return Spec(x.dtype)
    return Spec(x.dtype, [size for i, size in enumerate(x.shape) if i != _from_start(axis, x)])


def _sizes(spec: Spec) -> int | list[int]:
    return -1 if spec.shape is None else [-1 if size is None else size for size in spec.shape]


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    initial: Any,
    xs: Any,
    *,
    axis: int = 0,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """As `fold`, but `step` gives the next state and a result, as in JAX.

    Gives the last state, and the results stacked, each at the place of its slice.
    """
    first, tensors = _state_and_tensors(initial, xs)
    results = Results()

    def flat_step(state: list[Value], slices: list[Value]) -> list[Value]:
        pair = step(_tree.rebuild(initial, state), _tree.rebuild(xs, slices))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("scan's step must return a pair: the next state and a result")
        return _next_state(pair[0], initial, state) + results.flatten(pair[1])

    # The lists that gather the results need their dtypes, so the step is traced beforehand.
    traced = Function(flat_step).trace(
        [Spec(x.dtype, x.shape) for x in first], [_slice_spec(x, axis) for x in tensors]
    )
    specs = traced.results[len(first) :]
    tensors = separate_values(tensors, *traced.captures)
    length = shape_of(tensors[0])[axis]
    lists = [
        raw_op("TensorListReserve", _sizes(spec), length, element_dtype=spec.dtype)
        for spec in specs
    ]

    def advance(carried: Any, slices: list[Value]) -> Any:
        place, state, gathered = carried
        outputs = traced(state, slices)
        pairs = zip(gathered, outputs[len(state) :], strict=True)
        gathered = [raw_op("TensorListSetItem", items, place, item) for items, item in pairs]
        return place + (-1 if reverse else 1), outputs[: len(state)], gathered

    start = length - 1 if reverse else np.int32(0)
    _, last, lists = fold(advance, (start, first, lists), tensors, axis=axis, reverse=reverse)
    known = None if tensors[0].shape is None else tensors[0].shape[axis]
    count = -1 if known is None else known
    stacked = []
    for items, spec in zip(lists, specs, strict=True):
        rows = raw_op(
            "TensorListStack", items, _sizes(spec), element_dtype=spec.dtype, num_elements=count
        )
        stacked.append(move_axes(rows, 0, 1, _from_start(axis, rows)))
    return _tree.rebuild(initial, last), _tree.rebuild(results.nesting, stacked)


def host_callback(
    function: Callable[..., Any],
    *inputs: Operand,
    dtype: DTypeLike = None,
    shape: PartialShape = None,
) -> Value:
    """What `function` makes of NumPy copies of `inputs`, whenever a run computes it.

    Without a `dtype`, the result has that of the first input, and by default its shape. It has no
    gradient, and a graph that holds it cannot be saved. What `function` raises, the run raises.
    """
    if not inputs:
        raise TypeError("a host callback needs at least one input")
    given = separate_values(inputs)
    if dtype is None:
        dtype, shape = given[0].dtype, given[0].shape if shape is None else shape

    def call(*arrays: Any) -> Any:
        try:
            return function(*arrays)
        except BaseException as error:
            raise RuntimeError(_errors.send_through_run(error)) from None

    return build("host_callback", given, dtype, shape, native.share(call))


def debug_print(x: Operand, /, label: str = "", *, edge_items: int = 3) -> Value:
    """`x` itself, which is printed to standard error whenever it is computed."""
    return on_value("debug_print", x, label, edge_items)
