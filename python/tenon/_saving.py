"""Writing TensorFlow's formats. A failure leaves the old files whole."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tenon import _tree
from tenon._arguments import refuse
from tenon._errors import reading_files
from tenon._function import ConcreteFunction, Spec, function
from tenon._graph import Graph
from tenon._model import Model, Session
from tenon._value import Value, native
from tenon.optimizers import Optimizer

__all__ = ["restore_checkpoint", "save_checkpoint", "save_graph", "save_meta_graph", "save_model"]

Path: TypeAlias = str | os.PathLike[str]
Named: TypeAlias = Mapping[str, Value]
#: Eager variables: one, a list, or a tree of dicts, dataclasses and modules.
Variables: TypeAlias = Any


def _session_of(source: Session | Model | Graph) -> Session:
    if isinstance(source, Graph):
        return Session(source)
    return source.session if isinstance(source, Model) else source


def save_graph(graph: Graph, path: Path) -> None:
    """Writes a GraphDef, as text if `path` ends in ".pbtxt" or ".txt". It holds no state."""
    native.save_graph(graph, os.fspath(path))


def save_meta_graph(
    source: Graph | Session | Model,
    path: Path,
    *,
    collections: Mapping[str, Sequence[Value]] | None = None,
) -> None:
    """Writes a MetaGraph, as text if `path` ends in ".pbtxt" or ".txt".

    The variables of a session or a model go into a checkpoint, at `path` without its ending.
    """
    session = None if isinstance(source, Graph) else _session_of(source)
    graph = source if session is None else session.graph
    listed = {key: [x] if isinstance(x, Value) else x for key, x in (collections or {}).items()}
    native.save_meta_graph(graph, os.fspath(path), listed, session)


def _keyed(variables: Variables, argument: str) -> dict[str, Any]:
    """By checkpoint key: the path through the tree, or in a plain list the variable's name."""
    if isinstance(variables, Mapping):
        variables = dict(variables)
    found = []
    for path, item, test in _tree.walk(variables):
        is_variable = isinstance(item, Value) and native.is_variable(item)
        # An object may hold settings and constants, which its code makes again.
        if is_variable or (test is _tree.is_anything and isinstance(item, Value)):
            is_listed = isinstance(variables, Value | list | tuple) and "/" not in path
            found.append((item.name.rpartition(":")[0] if is_listed else path, item))
        elif test is _tree.is_anything and path and item is not None:
            refuse(f"{argument}[{path!r}]", "an eager variable", item)
        elif test is _tree.is_data and isinstance(item, Value | np.ndarray):
            refuse(f"{argument}[{path!r}]", "an eager variable, or a static field", item)
    if not found:
        refuse(argument, "a session, a model, or a tree that holds eager variables", variables)
    keyed = {}
    for key, item in found:
        if key in keyed:
            raise ValueError(f"two variables have the key {key!r}: name them, or pass a dict")
        keyed[key] = item
    return keyed


def _rule_of(optimizer: Optimizer | None) -> Any:
    if optimizer is not None and not isinstance(optimizer, Optimizer):
        refuse("optimizer", "one of tenon.optimizers", optimizer)
    return None if optimizer is None else optimizer._rule()


def save_checkpoint(
    source: Session | Model | Variables, prefix: Path, *, optimizer: Optimizer | None = None
) -> None:
    """Writes a V2 checkpoint of the variables, and of how far seeded random ops have drawn.

    Eager variables in a list are written under their names, and those in a dict, a dataclass or a
    module under their paths. `optimizer` adds what it remembers of them. A session holds that
    already.
    """
    if isinstance(source, Session | Model | Graph):
        native.save_checkpoint(_session_of(source), os.fspath(prefix))
    else:
        native.save_variables(_keyed(source, "source"), os.fspath(prefix), _rule_of(optimizer))


def restore_checkpoint(
    target: Session | Model | Variables, path: Path, *, optimizer: Optimizer | None = None
) -> None:
    """Restores what `save_checkpoint` writes.

    A session's variables that the checkpoint lacks keep their values. Eager ones must all be there,
    and so must the state of `optimizer`, which need not have taken a step yet.
    """
    if isinstance(target, Graph):
        raise TypeError("a graph holds no values: restore a session or a model")
    with reading_files():
        if isinstance(target, Session | Model):
            native.restore_checkpoint(_session_of(target), os.fspath(path))
        else:
            native.restore_variables(_keyed(target, "target"), os.fspath(path), _rule_of(optimizer))


def _saved(traced: ConcreteFunction, inputs: Sequence[str] = ()) -> Any:
    """A result's key is its path, and "output_N" if that is only a position."""
    if not isinstance(traced, ConcreteFunction):
        refuse("each signature", "a traced function, as `function(code).trace(...)` gives", traced)
    nesting = None if traced._results is None else traced._results.nesting
    paths = [path or "0" for path, mark, _ in _tree.walk(nesting) if mark is _tree.Mark.TENSOR]
    keys = [f"output_{path}" if path[0].isdigit() else path for path in paths]
    return native.saved_function(traced, inputs, keys)


def _traced(code: Callable[..., Any], inputs: Mapping[str, Any] | None) -> Any:
    if not isinstance(inputs, Mapping):
        refuse("inputs", "a dict with a tenon.Spec for each of the function's arguments", inputs)
    for key, spec in inputs.items():
        if not hasattr(spec, "dtype") or not hasattr(spec, "shape"):
            refuse(f"inputs[{key!r}]", "a tenon.Spec or an array", spec)
    takes = inspect.signature(code).parameters
    by_name = any(key in takes for key in inputs) or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values()
    )

    def serve(given: dict[str, Value]) -> Any:
        return code(**given) if by_name else code(*given.values())

    specs = {key: Spec(spec.dtype, spec.shape) for key, spec in inputs.items()}
    return _saved(function(serve).trace(specs), _tree.leaves({key: key for key in inputs}))


def save_model(
    source: Session | Model | Graph | Callable[..., Any] | Mapping[str, ConcreteFunction],
    folder: Path,
    *,
    inputs: Mapping[str, Any] | None = None,
    outputs: Named | None = None,
    signatures: Mapping[str, tuple[Named, Named]] | None = None,
    tags: Sequence[str] = (),
    setup: Sequence[Value] = (),
    assets: Sequence[Value] = (),
) -> None:
    """Writes a SavedModel, with the variables' current values, or a graph's first ones.

    `inputs` and `outputs` make the signature "serving_default", and `signatures` holds such pairs
    by key. Without any, a loaded model keeps its own. `setup` are effects that a loader runs once,
    and `assets` are string constants that hold the paths of files to copy into the model.

    `source` may also be a function or a module that uses eager variables. `inputs` then has a
    `Spec` for each argument, by name or else in order, and the outputs take the keys of the dict
    that it returns. A dict of traced functions gives a signature for each.
    """
    if not isinstance(source, Session | Model | Graph):
        if outputs or signatures or tags or setup or assets:
            raise TypeError("a function is saved with no option but inputs")
        if isinstance(source, Mapping):
            functions = {key: _saved(traced) for key, traced in source.items()}
        elif isinstance(source, ConcreteFunction):
            functions = {"serving_default": _saved(source, list(inputs or ()))}
        elif callable(source):
            functions = {"serving_default": _traced(source, inputs)}
        else:
            refuse("source", "a session, a model, a graph or a function", source)
        native.save_functions(functions, os.fspath(folder))
        return
    every = dict(signatures or {})
    if inputs is not None or outputs is not None:
        if "serving_default" in every:
            raise ValueError("the signature 'serving_default' is given twice")
        every["serving_default"] = inputs or {}, outputs or {}
    native.save_model(_session_of(source), os.fspath(folder), every, tags, setup, assets)
