"""Branches and loops that are decided in a run, and Python code that a run calls.

States, slices and results may be nested in tuples, lists and dicts.
"""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from tenon import _errors, _tree
from tenon._function import Function, Results, Spec
from tenon._value import (
    Operand,
    PartialShape,
    Value,
    build,
    build_all,
    home_of,
    native,
    on_value,
    separate_values,
    snapshot,
    to_value,
)

__all__ = ["cond", "debug_print", "fold", "host_callback", "map", "scan", "while_loop"]


def cond(
    predicate: Operand, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """What the branch that a boolean scalar chooses makes of `operands`. Only its effects happen.

    The branches must agree in the nesting and dtypes of their results.
    """
    (chooser,) = separate_values([predicate], *_tree.leaves(operands))
    if chooser.is_eager and not native.is_tracing():
        result = (if_true if chooser else if_false)(*operands)
        return _tree.map_leaves(lambda x: snapshot(x) if isinstance(x, Value) else x, result)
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


def _state_and_tensors(initial: Any, xs: Any) -> tuple[list[Value], list[Value]]:
    state, tensors = _tree.leaves(initial), _tree.leaves(xs)
    if not tensors:
        raise ValueError("there is no tensor to take slices of")
    tensors = separate_values(tensors, *state)
    return [to_value(home_of(*tensors), item, tensors[0].dtype) for item in state], tensors


def _slice_spec(x: Value, axis: int) -> Spec:
    if not x.shape:
        return Spec(x.dtype)
    return Spec(x.dtype, [size for i, size in enumerate(x.shape) if i != axis % len(x.shape)])


def _slice_loop(
    name: str,
    step: Callable[[list[Value], list[Value]], list[Value]],
    first: list[Value],
    tensors: list[Value],
    axis: int,
    reverse: bool,
) -> list[Value]:
    """Calls the C++ builder "fold" or "scan", with a `step` that takes the state and the slices."""
    if tensors[0].is_eager and not native.is_tracing():
        # The step may use a graph's values, and then the loop belongs there. Tracing it tells.
        slices = [_slice_spec(x, axis) for x in tensors]
        state = [Spec(x.dtype, x.shape) for x in first] or (slices if name == "fold" else [])
        step = traced = Function(step).trace(state, slices)
        first, tensors = (separate_values(given, *traced.captures) for given in (first, tensors))

    def advance(arguments: list[Value]) -> list[Value]:
        return step(arguments[: -len(tensors)], arguments[-len(tensors) :])

    return build_all(name, advance, first, tensors, axis, reverse)


def fold(
    step: Callable[[Any, Any], Any], initial: Any, xs: Any, *, axis: int = 0, reverse: bool = False
) -> Any:
    """Replaces the state with `step(state, slice)` for each slice of `xs`, and gives the last.

    If `initial` is None, the first slice is the first state. Python's numbers in it take the dtype
    of the first of `xs` if they can.
    """
    first, tensors = _state_and_tensors(initial, xs)
    nesting = initial if first else xs

    def flat_step(state: list[Value], slices: list[Value]) -> list[Value]:
        result = step(_tree.rebuild(nesting, state), _tree.rebuild(xs, slices))
        return _next_state(result, nesting, state)

    return _tree.rebuild(nesting, _slice_loop("fold", flat_step, first, tensors, axis, reverse))


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    initial: Any,
    xs: Any,
    *,
    axis: int = 0,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """`fold` and `map` at once, as in JAX: `step` gives the next state and a result.

    Gives the last state, and the results stacked, each at the place of its slice. If `initial` is
    None, there is no state.
    """
    first, tensors = _state_and_tensors(initial, xs)
    results = Results()

    def flat_step(state: list[Value], slices: list[Value]) -> list[Value]:
        pair = step(_tree.rebuild(initial, state), _tree.rebuild(xs, slices))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("scan's step must return a pair: the next state and a result")
        return _next_state(pair[0], initial, state) + results.flatten(pair[1])

    outputs = _slice_loop("scan", flat_step, first, tensors, axis, reverse)
    last, stacked = outputs[: len(first)], outputs[len(first) :]
    if first and results.nesting is None:
        return _tree.rebuild(initial, last), None
    # `rebuild` needs at least one output of the loop to make an effect of, so the state is added.
    return _tree.rebuild(initial, last), results.rebuild(stacked + last)


def map(function: Callable[[Any], Any], xs: Any, *, axis: int = 0, reverse: bool = False) -> Any:
    """The results of `function` on each slice of `xs`, stacked along the same axis."""
    return scan(lambda _, x: (None, function(x)), None, xs, axis=axis, reverse=reverse)[1]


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


def debug_print(x: Operand, /, *, label: str = "", edge_items: int = 3) -> Value:
    """`x` itself, which is printed to standard error whenever it is computed."""
    return on_value("debug_print", x, label, edge_items)
