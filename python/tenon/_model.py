"""Loading models, and running them and graphs.

The modules that build graphs take long to import, so they are imported only where a value or a
graph is at hand.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import numpy as np

from tenon import _core
from tenon._arrays import Array, dtype_name
from tenon._errors import reading_files

if TYPE_CHECKING:
    from threading import Event

    from tenon._graph import Graph
    from tenon._value import Value

Precision = Literal["float32", "bfloat16", "int8"]


class TensorInfo(NamedTuple):
    """An input or output of a signature.

    `tensor` is its name in the graph. `dtype` is NumPy's, with `object` for strings, or else
    TensorFlow's name for it. `shape` has None for an unknown size, and is None for an unknown rank.
    """

    tensor: str
    dtype: Any
    shape: tuple[int | None, ...] | None

    def __str__(self) -> str:
        sizes = ("...",) if self.shape is None else self.shape
        name = self.dtype if isinstance(self.dtype, str) else dtype_name(self.dtype)
        return f"{name}[{','.join('?' if size is None else str(size) for size in sizes)}]"


class Signature:
    """One way to call a model. Call it as you would the model."""

    def __init__(self, _model: _core.Model, _key: str, _sides: Sequence[Any], /) -> None:
        self._model, self._key = _model, _key
        inputs, outputs = ({name: TensorInfo(*side[name]) for name in side} for side in _sides)
        self.inputs: Mapping[str, TensorInfo] = inputs
        self.outputs: Mapping[str, TensorInfo] = outputs

    def __call__(self, inputs: Any = None, /, **named: Any) -> dict[str, Array]:
        if inputs is not None:
            named = _by_name(self._model, self._key, inputs, named)
        return _call(self._model, self._key, named)

    def __reduce__(self) -> tuple[Any, ...]:
        return _signature_of, (Model(self._model), self._key)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {info}" for name, info in side.items())
            for side in (self.inputs, self.outputs)
        )
        return f"{self._key}({inputs}) -> ({outputs})"


class Model(_core.Model):
    """A model with its variables restored and its tables filled, as `load` gives it.

    Any number of threads may run it at once. It pickles with its current weights and its assets.
    """

    def __call__(self, inputs: Any = None, /, **named: Any) -> dict[str, Array]:
        """Runs the default signature, and gives its outputs by key.

        Give the inputs as keywords, as a mapping, or as a data frame whose columns have their
        names. A signature's only input needs no name.

        Within `grad`, a `Tape` or a `function`, values as inputs give values as outputs, which can
        be differentiated by those inputs.
        """
        if inputs is not None:
            named = _by_name(self, "", inputs, named)
        return _call(self, "", named)

    def run(
        self,
        inputs: Any = None,
        outputs: str | Iterable[str] | None = None,
        *,
        signature: str | None = None,
        timeout: float | None = None,
        cancel: Event | None = None,
    ) -> dict[str, Array]:
        """As a call, with choices.

        Inputs and `outputs` are named by the signature's keys, or as any tensor of the graph. The
        run stops with an `Error` after `timeout` seconds, or once `cancel` is set.
        """
        key = signature or ""
        named = {} if inputs is None else _by_name(self, key, inputs, {})
        return self._run(
            key, named, None if outputs is None else _names(outputs, self), timeout, cancel
        )

    def call(
        self, inputs: Mapping[str, Any] | None = None, *, signature: str | None = None
    ) -> dict[str, Value]:
        """Adds a signature's computation to `graph`, to build on or to train.

        It shares the model's variables. An input that is left out is the signature's own tensor.
        """
        from tenon._value import native

        return dict(native.call_model(self, signature, self._in_graph(inputs)))

    def layer(
        self, name: str, inputs: Mapping[str, Any] | None = None, *, signature: str | None = None
    ) -> Value:
        """As `call`, but gives the output of an inner layer, and adds only what that needs.

        `name` is the layer's own, such as "pool", or any longer end of its path.
        """
        return self.layers([name], inputs, signature=signature)[name]

    def layers(
        self,
        names: Sequence[str],
        inputs: Mapping[str, Any] | None = None,
        *,
        signature: str | None = None,
    ) -> dict[str, Value]:
        """As `layer`, for several, which share their computation."""
        from tenon._value import native

        return dict(native.model_layers(self, names, self._in_graph(inputs), signature or ""))

    def layer_names(self, *, signature: str | None = None) -> list[str]:
        """The whole paths of the layers, each before those that it feeds or holds."""
        from tenon._value import native

        return list(native.layer_names(self, signature or ""))

    def _in_graph(self, inputs: Mapping[str, Any] | None) -> dict[str, Value]:
        from tenon._value import to_value

        return {key: to_value(self.graph, item) for key, item in (inputs or {}).items()}

    @cached_property
    def signatures(self) -> Mapping[str, Signature]:
        """By key."""
        # The signatures get a separate handle. A reference to `self` would make a cycle, which
        # would keep the weights alive until the garbage collector runs.
        handle = _core.Model(self)
        described = self._signatures().items()
        return MappingProxyType({key: Signature(handle, key, sides) for key, sides in described})

    @cached_property
    def session(self) -> Session:
        """The session that holds the model's variables and tables."""
        session = Session.__new__(Session)
        _core.Session.__init__(session, self)
        return session

    @property
    def graph(self) -> Graph:
        return self.session.graph

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, self._pack()

    def __repr__(self) -> str:
        lines = "".join(f"\n  {signature!r}" for signature in self.signatures.values())
        return f"<tenon.Model{lines or ' without signatures'}>"

    def _repr_svg_(self) -> str | None:
        from tenon._drawing import draw

        return draw(self)._repr_svg_()


class Session(_core.Session):
    """A graph with its variables and tables. Any number of threads may run it at once.

    `threads`, `precision` and `check_feed_shapes` are as for `load`.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        threads: int = 0,
        precision: Precision = "float32",
        check_feed_shapes: bool = True,
    ) -> None:
        from tenon._graph import Graph

        if not isinstance(graph, Graph):
            raise TypeError(f"a session needs a tenon.Graph, not {type(graph).__name__}")
        super().__init__(graph, threads, check_feed_shapes, precision)

    def run(
        self,
        fetches: Any = (),
        feeds: Mapping[Any, Any] | None = None,
        *,
        targets: Any = (),
        timeout: float | None = None,
        cancel: Event | None = None,
    ) -> Any:
        """Computes `fetches`, and runs the nodes in `targets` for their effects.

        `fetches` is a value or a tensor's name, or a list, tuple or dict of them, and the result
        has the same form. An effect among them gives None. Any tensor may be fed. A value of
        another graph is refused: pass its `name` to mean this graph's tensor of that name.
        `timeout` and `cancel` are as for `Model.run`.
        """
        wanted = _items(fetches.values() if isinstance(fetches, Mapping) else fetches)
        tensors = [fetch for fetch in wanted if not _is_effect(fetch)]
        effects = _names(targets, self) + _names(filter(_is_effect, wanted), self)
        fed = {_name(key, self): value for key, value in (feeds or {}).items()}
        arrays = iter(self._run(fed, _names(tensors, self), effects, timeout, cancel))
        results = [None if _is_effect(fetch) else next(arrays) for fetch in wanted]
        if isinstance(fetches, Mapping):
            return dict(zip(fetches, results, strict=True))
        if _is_single(fetches):
            return results[0]
        return tuple(results) if isinstance(fetches, tuple) else results

    @property
    def graph(self) -> Graph:
        return cast("Graph", self._graph())


def load(
    path: str | os.PathLike[str],
    *,
    tags: str | Iterable[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    threads: int = 0,
    precision: Precision = "float32",
    check_feed_shapes: bool = True,
    map_weights: bool = False,
    timeout: float | None = None,
    cancel: Event | None = None,
) -> Model:
    """Loads a SavedModel, a MetaGraph or a GraphDef, binary or text, or a Keras model.

    It may be inside a zip or tar archive.

    A file without signatures gets "serving_default", with the inputs and outputs that
    `tenon inspect` shows.

    Args:
        tags: Which graph of a SavedModel. By default the only one, or the one tagged "serve".
        checkpoint: A checkpoint's prefix, file or folder, in place of the model's own.
        threads: The most that one run uses, its caller's included. Zero means one for each core.
        precision: Of the larger convolutions, dense layers and embedding tables. "bfloat16" and
            "int8" are faster and smaller than "float32", and less exact.
        check_feed_shapes: Refuse an input whose rank, or any size but the first, is not as
            declared.
        map_weights: Leave a checkpoint's large tensors in its files, mapped into memory, so that
            processes share them. The files must then not be changed in place while the model lives.
        timeout, cancel: As for `Model.run`. They stop the ops that loading runs.
    """
    chosen = None if tags is None else [tags] if isinstance(tags, str) else list(tags)
    with reading_files():
        return Model(
            _core.load_model(
                path,
                checkpoint,
                chosen,
                threads,
                check_feed_shapes,
                precision,
                map_weights,
                timeout,
                cancel,
            )
        )


def _unpack(
    files: dict[bytes, bytes],
    threads: int,
    check_feed_shapes: bool,
    precision: Precision = "float32",
) -> Model:
    """A pickle of format 1 has no precision."""
    return Model(_core.unpack_model(files, threads, check_feed_shapes, precision))


def _signature_of(model: Model, key: str) -> Signature:
    return model.signatures[key]


def _is_value(thing: Any) -> bool:
    return hasattr(thing, "_is_recorded")


def _call(model: _core.Model, key: str, inputs: dict[str, Any]) -> dict[str, Any]:
    for item in inputs.values():
        if type(item) is not np.ndarray and _is_value(item) and item._is_recorded():
            from tenon._value import eager_graph, native

            if not item.is_eager and not native.is_tracing():
                raise TypeError(f"{item!r} belongs to a graph: use model.call to build on a model")
            return dict(native.call_model_eagerly(model, key, inputs, eager_graph()))
    return model._run(key, inputs, None, None, None)


def _by_name(model: _core.Model, key: str, inputs: Any, named: dict[str, Any]) -> dict[str, Any]:
    """`named`, with the inputs that were given as one argument."""
    if hasattr(inputs, "columns"):
        columns = list(getattr(inputs, "column_names", inputs.columns))
        keys = model._input_keys(key)
        if len(keys) != 1 or keys[0] in columns:
            inputs = {name: inputs[name] for name in keys if name in columns and name not in named}
    if not hasattr(inputs, "keys") or hasattr(inputs, "__array__"):
        return {"": inputs, **named}
    given = {_name(name, model): inputs[name] for name in inputs}
    if twice := given.keys() & named.keys():
        raise TypeError(f"the input {min(twice)!r} is given twice")
    return given | named


def _is_single(things: Any) -> bool:
    return isinstance(things, str) or hasattr(things, "name")


def _is_effect(fetch: Any) -> bool:
    return getattr(fetch, "dtype", True) is None


def _items(things: Any) -> list[Any]:
    return [things] if _is_single(things) else list(things)


def _name(thing: Any, owner: _core.Model | _core.Session) -> str:
    if isinstance(thing, str):
        return thing
    if _is_value(thing):
        from tenon._value import native

        session = _core.Session(owner) if isinstance(owner, _core.Model) else owner
        return str(native.name_in_session(thing, session))
    name = getattr(thing, "name", None)
    if not isinstance(name, str):
        raise TypeError(f"expected a name or a tenon.Value, but got {type(thing).__name__}")
    return name


def _names(things: Any, owner: _core.Model | _core.Session) -> list[str]:
    return [_name(thing, owner) for thing in _items(things)]
