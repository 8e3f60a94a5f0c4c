#!/usr/bin/env python3
"""Gives a shared object private copies of the libraries that it needs.

The dynamic linker binds a symbol to the first definition in the process. A host that exports its
own RE2 or zlib, as TensorFlow and Node.js do, would so take over calls that were compiled for
another version. Static linking cannot prevent that: Debian's archives are not position-independent,
and some libraries have none.

So each library is copied beside the shared object under a new file name, and its symbols get a
prefix, in the copy and in all that refer to them. Only the C and C++ runtime stays shared. The
build runs this after linking, and it finds the libraries by itself.
"""

from __future__ import annotations

import argparse
import re
import struct
import sys
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import ClassVar, TypeVar

# A name has the same GNU hash (h = 33 h + c, from 5381) with this prefix as without it, so the
# libraries' hash tables stay valid.
PREFIX = "tenon_da5eaj4_"
MARK = "-tenon"

# What a process must have once: the C library, the C++ runtime, sanitizers and Python.
RUNTIME = re.compile(
    r"(ld-.*|libc\..*|lib(m|mvec|dl|rt|pthread|resolv|gcc_s|atomic|unwind|stdc\+\+|c\+\+|c\+\+abi"
    r"|[a-z]+san|clang_rt.*|python.*)\.so.*)"
)

PT_LOAD, PT_NOTE, PT_GNU_RELRO, PF_R = 1, 4, 0x6474E552, 4
SHT_DYNAMIC, SHT_DYNSYM = 6, 11
SHT_GNU_HASH, SHT_GNU_VERNEED, SHT_GNU_VERSYM = 0x6FFFFFF6, 0x6FFFFFFE, 0x6FFFFFFF
DT_NULL, DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SONAME, DT_RPATH, DT_RUNPATH = 0, 1, 5, 10, 14, 15, 29
SHN_UNDEF, SHN_ABS = 0, 0xFFF1


@dataclass
class Record:
    """A structure of 64-bit little-endian ELF, and where in the file it lies."""

    LAYOUT: ClassVar[str]
    position: int


@dataclass
class Segment(Record):
    LAYOUT = "<IIQQQQQQ"
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


@dataclass
class Section(Record):
    LAYOUT = "<IIQQQQIIQQ"
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


@dataclass
class DynamicEntry(Record):
    LAYOUT = "<QQ"
    tag: int
    value: int


@dataclass
class Symbol(Record):
    LAYOUT = "<IBBHQQ"
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int


@dataclass
class SymbolVersion(Record):
    LAYOUT = "<H"
    index: int


@dataclass
class VersionedLibrary(Record):
    LAYOUT = "<HHIII"
    revision: int
    count: int
    file: int
    first: int
    next: int


@dataclass
class NeededVersion(Record):
    LAYOUT = "<IHHII"
    hash: int
    flags: int
    index: int
    name: int
    next: int


R = TypeVar("R", bound=Record)


def private_name(library: str) -> str:
    stem, ending, version = library.partition(".so")
    return stem + MARK + ending + version


class SharedObject:
    """A shared object in memory. New strings go at the end of a copy of its string table."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data = bytearray(path.read_bytes())
        if not self.data.startswith(b"\x7fELF\2\1"):
            sys.exit(f"{path} is not a 64-bit little-endian ELF file")
        segments_at, sections_at = struct.unpack_from("<QQ", self.data, 32)
        segment_count, _, section_count = struct.unpack_from("<HHH", self.data, 56)
        self.segments = self.read_array(Segment, segments_at, segment_count)
        sections = self.read_array(Section, sections_at, section_count)
        self.sections = {section.type: section for section in sections}
        if SHT_GNU_HASH not in self.sections:
            sys.exit(f"{path} has no GNU hash table; link it with --hash-style=gnu")
        self.string_section = table = sections[self.sections[SHT_DYNSYM].link]
        self.strings = self.data[table.offset : table.offset + table.size]
        self.dynamic = self.read_section(DynamicEntry, SHT_DYNAMIC)
        self.symbols = self.read_section(Symbol, SHT_DYNSYM)

    def read(self, kind: type[R], position: int) -> R:
        return kind(position, *struct.unpack_from(kind.LAYOUT, self.data, position))

    def read_array(self, kind: type[R], position: int, count: int) -> list[R]:
        return [self.read(kind, position + i * struct.calcsize(kind.LAYOUT)) for i in range(count)]

    def read_section(self, kind: type[R], section_type: int) -> list[R]:
        if (section := self.sections.get(section_type)) is None:
            return []
        return self.read_array(kind, section.offset, section.size // struct.calcsize(kind.LAYOUT))

    def write(self, position: int, *records: Record) -> None:
        for record in records:
            struct.pack_into(record.LAYOUT, self.data, position, *astuple(record)[1:])
            position += struct.calcsize(record.LAYOUT)

    def string(self, offset: int) -> str:
        return self.strings[offset : self.strings.index(0, offset)].decode()

    def add_string(self, text: str) -> int:
        offset = len(self.strings)
        self.strings += text.encode() + b"\0"
        return offset

    def entries(self, *tags: int) -> list[str]:
        return [self.string(entry.value) for entry in self.dynamic if entry.tag in tags]

    def third_party_libraries(self) -> list[str]:
        return [name for name in self.entries(DT_NEEDED) if not RUNTIME.fullmatch(name)]

    def search_path(self) -> list[Path]:
        folders = ":".join(self.entries(DT_RUNPATH, DT_RPATH)).split(":")
        return [Path(re.sub(r"\$\{?ORIGIN}?", str(self.path.parent), f)) for f in folders if f]

    def needed_versions(self) -> Iterator[tuple[VersionedLibrary, NeededVersion]]:
        if (section := self.sections.get(SHT_GNU_VERNEED)) is None:
            return
        position = section.offset
        for _ in range(section.info):
            library = self.read(VersionedLibrary, position)
            inner = position + library.first
            for _ in range(library.count):
                version = self.read(NeededVersion, inner)
                yield library, version
                inner += version.next
            position += library.next

    def own_and_third_party_symbols(self) -> list[Symbol]:
        """Leaves out the names of versions, and what a version ties to the runtime."""
        of_runtime = {
            version.index
            for library, version in self.needed_versions()
            if RUNTIME.fullmatch(self.string(library.file))
        }
        versions = self.read_section(SymbolVersion, SHT_GNU_VERSYM)
        return [
            symbol
            for i, symbol in enumerate(self.symbols)
            if symbol.name and symbol.section != SHN_ABS
            if not versions or versions[i].index not in of_runtime
        ]

    def exports(self) -> set[str]:
        symbols = self.own_and_third_party_symbols()
        return {self.string(symbol.name) for symbol in symbols if symbol.section != SHN_UNDEF}

    def imports(self) -> set[str]:
        symbols = self.own_and_third_party_symbols()
        return {self.string(symbol.name) for symbol in symbols if symbol.section == SHN_UNDEF}

    def drop_library(self, name: str) -> None:
        self.dynamic = [
            entry
            for entry in self.dynamic
            if entry.tag != DT_NEEDED or self.string(entry.value) != name
        ] + [DynamicEntry(0, DT_NULL, 0)]

    def use_private_names(self, names: set[str]) -> None:
        """Renames these symbols, and each library that is not the runtime."""
        for symbol in self.own_and_third_party_symbols():
            if (name := self.string(symbol.name)) in names:
                symbol.name = self.add_string(PREFIX + name)
                self.write(symbol.position, symbol)
        renamed = {
            name: self.add_string(private_name(name)) for name in self.third_party_libraries()
        }
        for entry in self.dynamic:
            if entry.tag == DT_NEEDED:
                entry.value = renamed.get(self.string(entry.value), entry.value)
        for library, _ in list(self.needed_versions()):
            library.file = renamed.get(self.string(library.file), library.file)
            self.write(library.position, library)

    def become_private_copy(self) -> None:
        """A copy is known by its file's name, which frees its SONAME's entry for a search path."""
        for entry in self.dynamic:
            if entry.tag in (DT_SONAME, DT_RPATH, DT_RUNPATH):
                entry.tag, entry.value = DT_RUNPATH, self.add_string("$ORIGIN")

    def append_strings(self) -> None:
        """Maps the longer string table from the end of the file. There is no room for one more
        program header, so its segment takes the place of one that loading does not need."""
        loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        alignment = max(segment.alignment for segment in loads)
        end = max(segment.address + segment.memory_size for segment in loads)
        offset, size = len(self.data), len(self.strings)
        address = -(-end // alignment) * alignment + offset % alignment
        self.data += self.strings

        spare = [s for kind in (PT_NOTE, PT_GNU_RELRO) for s in self.segments if s.type == kind]
        if not spare:
            sys.exit(f"{self.path} has no program header to spare; link it with --build-id")
        segments = [segment for segment in self.segments if segment is not spare[0]]
        added = Segment(0, PT_LOAD, PF_R, offset, address, address, size, size, alignment)
        segments.insert(segments.index(loads[-1]) + 1, added)
        self.write(self.segments[0].position, *segments)

        table = self.string_section
        table.address, table.offset, table.size = address, offset, size
        self.write(table.position, table)
        for entry in self.dynamic:
            entry.value = {DT_STRTAB: address, DT_STRSZ: size}.get(entry.tag, entry.value)

    def save(self, path: Path) -> None:
        """Replaces the file in one step, since a running program may have the old one mapped."""
        self.append_strings()
        self.write(self.sections[SHT_DYNAMIC].offset, *self.dynamic)
        draft = path.with_name(f".{path.name}.new")
        draft.write_bytes(self.data)
        draft.chmod(0o755)
        draft.replace(path)


def find_library(name: str, user: SharedObject, folders: list[Path]) -> SharedObject:
    for folder in user.search_path() + folders:
        if (folder / name).exists():
            return SharedObject(folder / name)
    sys.exit(f"cannot find {name}, which {user.path} needs")


def isolate(path: Path, folders: list[Path]) -> None:
    target = SharedObject(path)
    folders = target.search_path() + folders
    # The linker lists a library even when it then discards all the code that calls it.
    for name in target.third_party_libraries():
        if target.imports().isdisjoint(find_library(name, target, folders).exports()):
            target.drop_library(name)

    libraries: dict[str, SharedObject] = {}
    pending = [target]
    while pending:
        user = pending.pop()
        for name in user.third_party_libraries():
            if name not in libraries:
                libraries[name] = find_library(name, user, folders)
                pending.append(libraries[name])

    names = {name for library in libraries.values() for name in library.exports()}
    copies = {path.with_name(private_name(name)): library for name, library in libraries.items()}
    for copy, library in copies.items():
        library.use_private_names(names)
        library.become_private_copy()
        library.save(copy)
    target.use_private_names(names - target.exports())
    target.save(path)
    for stale in set(path.parent.glob(f"*{MARK}.so*")) - set(copies):
        stale.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="the shared object, which is changed in place")
    parser.add_argument("folders", type=Path, nargs="*", help="where the system's libraries are")
    arguments = parser.parse_args()
    isolate(arguments.file, arguments.folders)


if __name__ == "__main__":
    main()
