"""Rules that the repository keeps as a whole."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = ["base", "tensor", "kernels", "weights", "codecs", "graph", "ops", "builders"]
LAYERS += ["transforms", "runtime", "protos", "models", "drawing", "api", "layers"]
LAYERS += ["containers", "keras", "readers", "io"]
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def includes(path):
    return re.findall(r'^#include ["<]([^">]+)[">]', path.read_text(), re.MULTILINE)


def test_each_layer_includes_only_those_before_it():
    assert sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir()) == sorted(LAYERS)
    upward = [
        f"{path.relative_to(ROOT)} includes {name}"
        for position, layer in enumerate(LAYERS)
        for path in (ROOT / "src" / layer).rglob("*.[ch]*")
        for name in includes(path)
        if name.split("/")[0] in LAYERS[position + 1 :]
    ]
    assert upward == []


def test_the_python_modules_import_each_other_in_no_circle():
    def imported(node):
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            return
        if isinstance(node, ast.ImportFrom) and node.module == "tenon":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("tenon."):
            yield node.module.removeprefix("tenon.")
        for child in ast.iter_child_nodes(node):
            yield from imported(child)

    modules = (ROOT / "python/tenon").glob("*.py")
    imports = {path.stem: set(imported(ast.parse(path.read_text()))) for path in modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("_value") < order.index("_math")


def test_public_headers_need_only_the_standard_library():
    foreign = [
        f"{path.name} includes {name}"
        for path in (ROOT / "include/tenon").iterdir()
        for name in includes(path)
        if not re.fullmatch(r"tenon/\w+\.h|[a-z_]+", name)
    ]
    assert foreign == []


def test_code_that_docs_quote_is_in_the_files_they_name():
    pattern = re.compile(r"<!-- from (\S+) -->\n```\w*\n(.*?)```", re.DOTALL)
    quotes = [quote for page in PAGES for quote in pattern.findall(page.read_text())]
    assert quotes
    for name, code in quotes:
        assert code.split() and " ".join(code.split()) in " ".join(
            (ROOT / name).read_text().split()
        )


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """The files that a page links to, each with an anchor, which may be empty."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    local = re.findall(r"]\((?!\w+:)([^)#]*)#?([^)]*)\)", text)
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in local]


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_in_the_docs_lead_somewhere():
    broken = [
        f"{page.name} links to {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *others = (page.resolve() for page in PAGES)
    assert set(others) - {target for target, _ in links(readme)} == set()
