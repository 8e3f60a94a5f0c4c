"""Trees: nested tuples, lists, dicts, dataclasses and modules, and the leaves that they hold.

In a tuple, list or dict everything but None is a leaf. Inside an object, only some things are: the
rest are settings, which stay as they are when the leaves are replaced.
"""

import copy
import dataclasses
import enum
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

#: Tells a leaf from a setting.
Test: TypeAlias = Callable[[Any], bool]


class Mark(enum.Enum):
    """Stands for a leaf in a tree that is kept only for its nesting."""

    TENSOR = enum.auto()
    EFFECT = enum.auto()

    def __repr__(self) -> str:
        return "'*'"


def is_anything(item: object) -> bool:
    return item is not None


def is_nothing(item: object) -> bool:
    return False


def is_data(item: object) -> bool:
    """The leaves of a dataclass: numbers, arrays, values and what stands for those."""
    has_dtype = hasattr(item, "dtype") and not isinstance(item, type)
    return has_dtype or isinstance(item, int | float | complex | Mark)


@functools.lru_cache(maxsize=256)
def _test_of(kind: type) -> Test | None:
    """For what such an object holds, or None if it is not a tree. A class may set `_leaf_test`."""
    return getattr(kind, "_leaf_test", is_data if dataclasses.is_dataclass(kind) else None)


def _attributes(node: Any, outer: Test) -> Iterator[tuple[str, Any, Test]]:
    """The name, content and test of each. Nothing further in loosens a module's test."""
    test = (_test_of(node.__class__) or outer) if outer in (is_anything, is_data) else outer
    fields = dataclasses.fields(node) if dataclasses.is_dataclass(node) else ()
    static = {field.name for field in fields if field.metadata.get("static")}
    names = {field.name for field in fields if hasattr(node, field.name)}
    for name in sorted(names | set(getattr(node, "__dict__", ()))):
        yield name, getattr(node, name), is_nothing if name in static else test


def map_leaves(function: Callable[[Any], Any], tree: Any, test: Test = is_anything) -> Any:
    """The same nesting around other leaves. Dicts and objects go in the order of their keys."""
    if isinstance(tree, dict):
        mapped = {key: map_leaves(function, tree[key], test) for key in sorted(tree, key=repr)}
        return {key: mapped[key] for key in tree}
    if isinstance(tree, tuple | list):
        items = [map_leaves(function, item, test) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if _test_of(tree.__class__) is None:
        return function(tree) if test(tree) else tree
    result = tree
    for name, item, inner in _attributes(tree, test):
        if inner is not is_nothing and (new := map_leaves(function, item, inner)) is not item:
            result = copy.copy(tree) if result is tree else result
            object.__setattr__(result, name, new)  # It may be frozen.
    return result


def walk(tree: Any, test: Test = is_anything, path: str = "") -> Iterator[tuple[str, Any, Test]]:
    """Each leaf and setting in the order of `leaves`, with a path such as "a/0/b" and its test."""
    children: Iterable[tuple[object, Any, Test]]
    if isinstance(tree, dict):
        children = ((key, tree[key], test) for key in sorted(tree, key=repr))
    elif isinstance(tree, tuple | list):
        children = ((index, item, test) for index, item in enumerate(tree))
    elif _test_of(tree.__class__) is not None:
        children = _attributes(tree, test)
    else:
        yield path, tree, test
        return
    for name, item, inner in children:
        yield from walk(item, inner, f"{path}/{name}" if path else str(name))


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []

    def note(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    map_leaves(note, tree)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)


class _Identity:
    """Compares by identity, and keeps its object alive so that no other takes its place."""

    def __init__(self, item: object) -> None:
        self.item = item

    def __hash__(self) -> int:
        return id(self.item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.item is self.item


def structure(tree: Any, test: Test = is_anything) -> Hashable:
    """Equal for trees whose leaves correspond and whose settings agree. A tuple is like a list."""
    if isinstance(tree, dict):
        return frozenset((key, structure(item, test)) for key, item in tree.items())
    if isinstance(tree, tuple | list):
        return tuple(structure(item, test) for item in tree)
    if _test_of(tree.__class__) is not None:
        inside = _attributes(tree, test)
        return type(tree), *((name, structure(item, inner)) for name, item, inner in inside)
    if test(tree):
        return "*"
    is_plain = isinstance(tree, Hashable) and not hasattr(tree, "is_eager")
    return (tree.__class__, tree) if is_plain else _Identity(tree)


def check_alike(first: Any, second: Any, what: str) -> None:
    if structure(first) != structure(second):
        one, other = (map_leaves(lambda _: Mark.TENSOR, tree) for tree in (first, second))
        raise TypeError(f"{what} must be nested alike, but are {one} and {other}")
