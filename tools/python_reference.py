"""Reads the API reference's entries from a Python package and its docstrings."""

import dis
import enum
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from types import ModuleType
from typing import Any

from reference_page import Entry, Section


class Shown(str):
    """A default value that a signature prints as this text."""

    __repr__ = str.__str__


def parameters_of(function: Any, is_bound: bool = False) -> str:
    """Without annotations, and the same under every version of Python."""

    def plain(parameter: inspect.Parameter) -> inspect.Parameter:
        default = parameter.default
        if default is not parameter.empty:
            text = getattr(default, "__name__", None) or repr(default)
            default = Shown("..." if text.startswith("<") else text)
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = list(inspect.signature(function).parameters.values())[is_bound:]
    return str(inspect.Signature([*map(plain, parameters)]))


def doc_of(thing: Any) -> str:
    """Not an inherited one, nor the signature that Python or nanobind makes up for want of one."""
    doc = vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__
    is_made_up = re.match(r"\w*\(.*\)( ->.*)?$|Alias for field|An enumeration", doc or "", re.M)
    return "" if is_made_up else inspect.cleandoc(doc or "")


def is_own(thing: Any, package: str) -> bool:
    return str(getattr(thing, "__module__", "")).split(".")[0] == package


def members_of(kind: type, package: str) -> Iterator[Entry]:
    """Those of its private bases too, since no page shows those. Attributes share one line."""
    bases = [kind, *(b for b in kind.__mro__[1:] if is_own(b, package) and is_private(b))]
    attributes = [name for base in bases for name in inspect.get_annotations(base)]
    constructor = vars(kind).get("__init__")
    if inspect.isfunction(constructor):
        attributes += [
            step.argval for step in dis.get_instructions(constructor) if step.opname == "STORE_ATTR"
        ]
    for name in dict.fromkeys(name for base in bases for name in vars(base)):
        member = inspect.getattr_static(kind, name)
        function = getattr(member, "__func__", member)
        if name.startswith("_") and not (name == "__call__" and inspect.isfunction(function)):
            continue
        if inspect.isfunction(function):
            is_static = isinstance(member, staticmethod)
            owner = "" if function is member else kind.__name__
            declaration = f"{owner}.{name}{parameters_of(function, is_bound=not is_static)}"
            yield Entry(name, declaration, doc_of(function))
        elif isinstance(member, property | cached_property) and doc_of(member):
            yield Entry(name, f".{name}", doc_of(member))
        else:
            attributes.append(name)
    if public := [f"`{name}`" for name in dict.fromkeys(attributes) if not name.startswith("_")]:
        yield Entry("", "", f"Attributes: {', '.join(public)}.")


def is_private(kind: type) -> bool:
    return kind.__name__.startswith("_") or kind.__module__.endswith("._core")


def class_entry(name: str, kind: type, package: str) -> Entry:
    if issubclass(kind, enum.Enum):
        values = ", ".join(f"`{key}`" for key in kind.__members__)
        return Entry(name, f"class {name}", doc_of(kind), [Entry("", "", f"Values: {values}.")])
    declaration = f"class {name}"
    has_constructor = any(inspect.isfunction(getattr(kind, s)) for s in ("__new__", "__init__"))
    # A constructor that takes an object of the native module is the package's own business.
    if has_constructor and not re.search(r"\b(_?handle|_core)\b", str(inspect.signature(kind))):
        declaration += parameters_of(kind)
    bases = [f"`{b.__name__}`" for b in kind.__bases__ if is_own(b, package) and not is_private(b)]
    doc = doc_of(kind) + "".join(f"\n\nIt is a kind of {base}." for base in bases)
    return Entry(name, declaration, doc.strip(), list(members_of(kind, package)))


def entry_of(name: str, thing: Any, package: str) -> Entry:
    if inspect.isclass(thing) and is_own(thing, package):
        return class_entry(name, thing, package)
    if inspect.isfunction(thing):
        return Entry(name, name + parameters_of(thing), doc_of(thing))
    return Entry(name, name)


def defined_in(module: ModuleType) -> set[str]:
    """The names that its source defines, as against those that it imports."""
    if not str(module.__file__).endswith(".py"):
        return set()
    pattern = r"(?m)^(?:class|def) (\w+)|^(\w+) = "
    return {"".join(groups) for groups in re.findall(pattern, inspect.getsource(module))}


def section_of(title: str, module: ModuleType, names: Iterable[str], package: str) -> Section:
    """In the order in which the module defines them."""
    order = [*vars(module), *sorted(names)]
    entries = [entry_of(n, getattr(module, n), package) for n in sorted(names, key=order.index)]
    return Section(title, doc_of(module), entries)


def python_sections(package: ModuleType) -> Iterator[Section]:
    """One for each private module that defines names of the package, and for each submodule."""
    top = package.__name__
    parts = [part.name for part in pkgutil.iter_modules(package.__path__)]
    modules = {part: importlib.import_module(f"{top}.{part}") for part in parts}

    public = {name for name in dir(package) if name[0] != "_"} - {*parts}
    for part in (part for part in parts if part[0] == "_"):
        names = public & defined_in(modules[part])
        public -= names
        yield section_of(part.strip("_").replace("_", " ").capitalize(), modules[part], names, top)
    yield section_of(top, package, public, top)
    for part in (part for part in parts if part[0] != "_"):
        yield section_of(f"{top}.{part}", modules[part], modules[part].__all__, top)
