"""Writing TensorFlow's formats. A failure leaves the old files whole."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tenon._errors import reading_files
from tenon._graph import Graph
from tenon._model import Model, Session
from tenon._value import Value, native

__all__ = ["restore_checkpoint", "save_checkpoint", "save_graph", "save_meta_graph", "save_model"]

Path: TypeAlias = str | os.PathLike[str]
Named: TypeAlias = Mapping[str, Value]
#: Eager variables: one, a list, or a dict in which they may be nested further.
Variables: TypeAlias = Value | Sequence[Value] | Mapping[str, Any]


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


def _keyed(variables: Variables) -> dict[str, Any]:
    """By checkpoint key: the path through a dict, joined with "/", or else the variable's name."""
    pending: list[tuple[str, Any]]
    if isinstance(variables, Mapping):
        pending = [(str(key), item) for key, item in variables.items()]
    else:
        listed = [variables] if isinstance(variables, Value) else list(variables)
        if not all(isinstance(item, Value) for item in listed):
            raise TypeError("expected a session, a model, or a list or dict of eager variables")
        pending = [(item.name.rpartition(":")[0], item) for item in listed]
    keyed = {}
    while pending:
        key, item = pending.pop()
        if isinstance(item, Mapping | list | tuple):
            children = item.items() if isinstance(item, Mapping) else enumerate(item)
            pending += [(f"{key}/{name}", child) for name, child in children]
        elif key in keyed:
            raise ValueError(f"two variables have the key {key!r}: name them, or pass a dict")
        else:
            keyed[key] = item
    return keyed


def save_checkpoint(source: Session | Model | Variables, prefix: Path) -> None:
    """Writes a V2 checkpoint of the variables, and of how far seeded random ops have drawn.

    Eager variables in a list are written under their names, and those in a dict under their keys.
    """
    if isinstance(source, Session | Model | Graph):
        native.save_checkpoint(_session_of(source), os.fspath(prefix))
    else:
        native.save_variables(_keyed(source), os.fspath(prefix))


def restore_checkpoint(target: Session | Model | Variables, path: Path) -> None:
    """Restores what `save_checkpoint` writes.

    A session's variables that the checkpoint lacks keep their values. Eager ones must all be there.
    """
    if isinstance(target, Graph):
        raise TypeError("a graph holds no values: restore a session or a model")
    with reading_files():
        if isinstance(target, Session | Model):
            native.restore_checkpoint(_session_of(target), os.fspath(path))
        else:
            native.restore_variables(_keyed(target), os.fspath(path))


def save_model(
    source: Session | Model | Graph,
    folder: Path,
    *,
    inputs: Named | None = None,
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
    """
    every = dict(signatures or {})
    if inputs is not None or outputs is not None:
        if "serving_default" in every:
            raise ValueError("the signature 'serving_default' is given twice")
        every["serving_default"] = inputs or {}, outputs or {}
    native.save_model(_session_of(source), os.fspath(folder), every, tags, setup, assets)
