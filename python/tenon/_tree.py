"""Nested tuples, lists and dicts, taken apart into their leaves and put together again."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting around other leaves. None is no leaf, and dicts go in key order."""
    if tree is None:
        return None
    if isinstance(tree, dict):
        mapped = {key: map_leaves(function, tree[key]) for key in sorted(tree, key=repr)}
        return {key: mapped[key] for key in tree}
    if isinstance(tree, tuple | list):
        items = [map_leaves(function, item) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), tree)


def structure(tree: Any) -> Hashable:
    """Equal for trees whose leaves correspond. A tuple and a list are alike."""
    if isinstance(tree, dict):
        return frozenset((key, structure(item)) for key, item in tree.items())
    if isinstance(tree, tuple | list):
        return tuple(structure(item) for item in tree)
    return None if tree is None else "*"


def check_alike(first: Any, second: Any, what: str) -> None:
    if structure(first) != structure(second):
        one, other = (map_leaves(lambda _: "*", tree) for tree in (first, second))
        raise TypeError(f"{what} must be nested alike, but are {one} and {other}")
