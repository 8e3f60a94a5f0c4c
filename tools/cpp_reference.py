"""Reads the API reference's entries from C++ headers and their comments."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clang.cindex import AccessSpecifier, CursorKind  # type: ignore[import-untyped]
from declarations import FUNCTIONS, HIDDEN_NAMESPACES, IDLE, TYPES, parse, text_of
from reference_page import Entry, Section


@functools.cache
def lines_of(path: str) -> list[str]:
    return Path(path).read_text("utf-8").splitlines()


def comment_above(cursor: Any, marker: str) -> str:
    """The lines just above that start with `marker`: "///" documents, and "//" heads a group."""
    found: list[str] = []
    for line in reversed(lines_of(cursor.location.file.name)[: cursor.extent.start.line - 1]):
        comment = re.fullmatch(r"\s*(///?) ?(.*)", line)
        if not comment:
            if line or found or marker == "///":
                break
            continue  # A blank line may follow a group's heading.
        if comment[1] == marker and not re.match("clang-format|NOLINT", comment[2]):
            found.insert(0, comment[2])
    return "\n".join(found)


def opening_comment(path: Path) -> str:
    head = path.read_text("utf-8").split("#pragma once")[0]
    return re.sub(r"(?m)^// ?", "", head).strip()


def declaration_of(cursor: Any) -> str:
    text = text_of(cursor, keeps_names=True).replace("std::", "")
    text = re.sub(r"(?<=[=,(\[{] -) |(?<=[(\[{]-) ", "", text)  # A minus sign.
    text = re.sub(r"\.\.\.(?=\w)", "... ", text).replace("! ", "!")
    return re.sub(r"(?<=operator) (?=\W)", "", text)


def is_boilerplate(cursor: Any) -> bool:
    """Copying, moving, destroying and specialising need no entry, unless they have a comment."""
    is_special = cursor.kind == CursorKind.DESTRUCTOR or cursor.spelling == "operator="
    is_special |= text_of(cursor).startswith("template<>")
    if cursor.kind == CursorKind.CONSTRUCTOR:
        is_special = cursor.is_copy_constructor() or cursor.is_move_constructor()
    return is_special and not comment_above(cursor, "///")


def is_declared_again(friend: Any) -> bool:
    """A friend with neither a body nor a comment has both outside its class."""
    last_line = lines_of(friend.location.file.name)[friend.extent.end.line - 1]
    return bool(re.search(r"(?<!default);$", last_line)) and not comment_above(friend, "///")


def public_children(parent: Any) -> Iterator[Any]:
    for cursor in parent.get_children():
        if cursor.kind == CursorKind.FRIEND_DECL:
            friends = (friend for friend in cursor.get_children() if friend.kind in FUNCTIONS)
            yield from (friend for friend in friends if not is_declared_again(friend))
        elif cursor.kind == CursorKind.NAMESPACE:
            if cursor.spelling not in HIDDEN_NAMESPACES:
                yield from public_children(cursor)
        elif (
            cursor.kind.is_declaration()
            and cursor.kind not in IDLE
            and cursor.access_specifier != AccessSpecifier.PRIVATE
            and (cursor.kind not in TYPES or cursor.is_definition())
            and not is_boilerplate(cursor)
        ):
            yield cursor


def entries_of(cursor: Any) -> Iterator[Entry]:
    if remark := comment_above(cursor, "//"):
        yield Entry("", "", remark)
    entry = Entry(cursor.spelling, declaration_of(cursor), comment_above(cursor, "///"))
    children = list(public_children(cursor)) if cursor.kind in TYPES else []
    if cursor.kind == CursorKind.ENUM_DECL:
        entry.declaration += f" {{{', '.join(child.spelling for child in children)}}}"
        own_lines = [c for c in children if c.location.line != cursor.location.line]
        children = [child for child in own_lines if comment_above(child, "///")]
    entry.members = [member for child in children for member in entries_of(child)]
    yield entry


def cpp_sections(folder: Path) -> list[Section]:
    """One for each header under `folder`."""
    entries: dict[Path, list[Entry]] = defaultdict(list)
    for namespace in parse(folder, "c++").cursor.get_children():
        path = Path(namespace.location.file.name) if namespace.location.file else None
        if path and path.is_relative_to(folder) and namespace.kind == CursorKind.NAMESPACE:
            entries[path] += [e for child in public_children(namespace) for e in entries_of(child)]
    return [
        Section(str(path.relative_to(folder)), opening_comment(path), entries[path])
        for path in sorted(entries)
    ]
