"""What C or C++ headers declare for their users, as lines of text.

libclang only finds the declarations. The text is the headers' own tokens, without comments, bodies
and parameters' names, so it is the same with any compiler and standard library.
"""

import functools
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clang.cindex import (  # type: ignore[import-untyped]
    AccessSpecifier,
    CursorKind,
    Diagnostic,
    Index,
    TokenKind,
    TranslationUnit,
)

HIDDEN_NAMESPACES = ("core", "detail")
IDLE_WORDS = ("inline", "friend", "TF_CAPI_EXPORT")
TYPES = (
    CursorKind.CLASS_DECL,
    CursorKind.CLASS_TEMPLATE,
    CursorKind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION,
    CursorKind.ENUM_DECL,
    CursorKind.STRUCT_DECL,
    CursorKind.UNION_DECL,
)
FUNCTIONS = (
    CursorKind.CONSTRUCTOR,
    CursorKind.CONVERSION_FUNCTION,
    CursorKind.CXX_METHOD,
    CursorKind.DESTRUCTOR,
    CursorKind.FUNCTION_DECL,
    CursorKind.FUNCTION_TEMPLATE,
)
# The head of a template is in its line already.
IDLE = (
    CursorKind.CXX_ACCESS_SPEC_DECL,
    CursorKind.STATIC_ASSERT,
    CursorKind.TEMPLATE_NON_TYPE_PARAMETER,
    CursorKind.TEMPLATE_TYPE_PARAMETER,
)


@functools.cache
def system_folders(language: str) -> list[str]:
    """Where the machine's compiler has the standard headers, of which libclang brings none."""
    words = ["c++", "-x", language, "-E", "-v", "-"]
    log = subprocess.run(words, input="", capture_output=True, text=True, check=True).stderr
    return log.split("<...> search starts here:")[1].split("End of search list")[0].split()


def parse(folder: Path, language: str) -> Any:
    source = "".join(f'#include "{path}"\n' for path in sorted(folder.rglob("*.h")))
    flags = ["-x", language, "-std=c++20" if language == "c++" else "-std=c11", f"-I{folder}"]
    flags += ["-ferror-limit=0", *(f"-isystem{path}" for path in system_folders(language))]
    options = TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    unit = Index.create().parse("all", flags, [("all", source)], options)
    for problem in unit.diagnostics:
        # A standard library may be newer than libclang.
        if problem.severity >= Diagnostic.Error and not problem.location.is_in_system_header:
            raise ValueError(str(problem))
    return unit


def parameter_names(cursor: Any) -> set[int]:
    """Their places in the file, also within the types of functions."""
    places = set()
    for child in cursor.get_children():
        if child.kind == CursorKind.PARM_DECL:
            places |= parameter_names(child)
            if child.spelling:
                places.add(child.location.offset)
    return places


def text_of(cursor: Any, keeps_names: bool = False) -> str:
    """The declaration without its body, and without its parameters' names unless asked."""
    unit, start, end = cursor.translation_unit, cursor.extent.start, cursor.extent.end
    # By offsets, since a declaration's own extent may start in a macro's definition.
    extent = unit.get_extent(start.file.name, (start.offset, end.offset))
    body_starts = {"{", ":"} if cursor.kind in FUNCTIONS else {"{"} if cursor.kind in TYPES else ()
    names = set() if keeps_names else parameter_names(cursor)
    words, depth = [], 0
    for token in unit.get_tokens(extent=extent):
        word = token.spelling
        if depth == 0 and word in body_starts:
            break
        depth += (word == "(") - (word == ")")
        is_idle = token.kind == TokenKind.COMMENT or word in IDLE_WORDS
        if not is_idle and token.location.offset not in names:
            words.append(word)
    text = re.sub(r"(?<=[(\[{<~.]) | (?=[)\]}<>(\[,*&.;])| ?(::) ?", r"\1", " ".join(words))
    return text.removesuffix(";").removesuffix(" = default")


def scope_of(cursor: Any) -> str:
    names: list[str] = []
    while cursor.kind != CursorKind.TRANSLATION_UNIT:
        names[:0] = [] if cursor.is_anonymous() else [cursor.spelling]
        cursor = cursor.semantic_parent
    return "::".join(names)


def members(parent: Any, folder: Path) -> Iterator[str]:
    scope, fields = scope_of(parent), 0
    for cursor in parent.get_children():
        path = Path(cursor.location.file.name) if cursor.location.file else None
        if path is None or not path.is_relative_to(folder):
            continue
        kind, header = cursor.kind, path.relative_to(folder)
        place = f"{header} {scope}".strip()
        if not kind.is_declaration() or kind in IDLE:
            continue
        if kind == CursorKind.FRIEND_DECL:
            # A function is no member, and as public as its namespace, wherever it is befriended.
            for friend in cursor.get_children():
                if friend.kind in FUNCTIONS:
                    yield f"{header} {scope_of(friend.semantic_parent)}: {text_of(friend)}"
        elif cursor.access_specifier == AccessSpecifier.PRIVATE:
            continue
        elif kind == CursorKind.NAMESPACE or kind in TYPES:
            is_named = not cursor.is_anonymous()
            if cursor.spelling in HIDDEN_NAMESPACES or not cursor.is_definition():
                continue
            if kind in TYPES and is_named:
                yield f"{place}: {text_of(cursor)}"
            if is_named or kind == CursorKind.ENUM_DECL:
                yield from members(cursor, folder)
        elif kind == CursorKind.ENUM_CONSTANT_DECL:
            yield f"{place}: {cursor.spelling} = {cursor.enum_value}"
        elif kind == CursorKind.FIELD_DECL:
            yield f"{place}: #{fields} {text_of(cursor)}"
            fields += 1
        elif kind == CursorKind.TYPEDEF_DECL:
            yield f"{place}: {re.sub(r' {.*}', '', text_of(cursor))}"
        else:
            yield f"{place}: {text_of(cursor)}"


def declarations(folder: Path, language: str) -> list[str]:
    """Each line is "HEADER SCOPE: DECLARATION". A field has its position, as "#0"."""
    return list(members(parse(folder, language).cursor, folder))
