"""Lays out an API reference in Markdown, whatever language it describes."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


@dataclass
class Entry:
    """A declaration with its documentation. One without a declaration is a remark."""

    name: str
    declaration: str
    doc: str = ""
    members: list["Entry"] = field(default_factory=list)

    def pattern(self) -> tuple[str, str]:
        """What is left without the name. It is equal for `sin` and `cos`."""
        name = re.compile(rf"(?<!\w){re.escape(self.name)}(?!\w)")
        return name.sub("", self.declaration, count=1), self.doc.replace(f".{self.name}`", ".`")


@dataclass
class Section:
    title: str
    doc: str
    entries: list[Entry]


def escaped(text: str) -> str:
    """Outside backquotes, Markdown would take some characters for markup."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = (re.sub(r"[<*\[]|(?<!\w)_", r"\\\g<0>", part) for part in parts[::2])
    return "".join(parts)


def blocks(doc: str) -> list[str]:
    """Its paragraphs, each on one line. An indented one is code, and "Args:" starts a list."""
    found = []
    for block in filter(str.strip, re.split(r"\n\s*\n", doc)):
        if block.startswith(" "):
            found.append(f"```\n{textwrap.dedent(block)}\n```")
        elif block.startswith("Args:\n"):
            arguments = re.split(r"\n(?=\S)", textwrap.dedent(block.removeprefix("Args:\n")))
            pairs = (" ".join(argument.split()).split(": ", 1) for argument in arguments)
            found.append("\n".join(f"- `{name}`: {escaped(text)}" for name, text in pairs))
        else:
            found.append(escaped(" ".join(block.split())))
    return found


def families(entries: list[Entry]) -> Iterator[list[Entry]]:
    """Neighbours that share a line: functions that differ only in name, and overloads."""
    family: list[Entry] = []
    for entry in entries:
        if family and not is_akin(family, entry):
            yield family
            family = []
        family.append(entry)
    if family:
        yield family


def is_akin(family: list[Entry], entry: Entry) -> bool:
    first = family[0]
    if (
        first.members
        or entry.members
        or not ("(" in first.declaration and "(" in entry.declaration)
    ):
        return False
    if entry.name == first.name:
        return not entry.doc and family[-1].name == first.name
    return all(each.pattern() == entry.pattern() for each in family)


def bullets(entries: list[Entry]) -> Iterator[str]:
    for first, *rest in families(entries):
        overloads = [each.declaration for each in (first, *rest) if each.name == first.name]
        head = ", ".join(f"`{declaration}`" for declaration in overloads if declaration)
        summary, *details = blocks(first.doc) or [""]
        line = f"{head}: {summary}" if head and summary else head or summary
        if others := [f"`{each.name}`" for each in rest if each.name != first.name]:
            line += (
                f"{' Likewise' if summary else '. With the same signature:'} {', '.join(others)}."
            )
        inner = "".join(f"\n{text}" if text[0] == "-" else f"\n\n{text}" for text in details)
        inner += "".join(f"\n{text}" for text in bullets(first.members))
        yield f"- {line}{textwrap.indent(inner, '  ')}"


def anchor(title: str) -> str:
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def page(introduction: str, sections: Iterable[Section]) -> str:
    shown = [section for section in sections if section.entries]
    parts = [introduction, " · ".join(f"[{each.title}](#{anchor(each.title)})" for each in shown)]
    for section in shown:
        parts += [f"## {section.title}", *blocks(section.doc), "\n".join(bullets(section.entries))]
    return "\n\n".join(parts) + "\n"
