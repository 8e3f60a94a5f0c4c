"""Runs the Python module beside TensorFlow, which exports its own RE2, zlib, giflib and more."""

import re
from pathlib import Path

from install.user import run

IMPORT_ORDERS = ["tenon, tensorflow", "tensorflow, tenon"]

# An op of each library. Highway and fmt serve every op and every error.
PROGRAM = r"""
import io
import numpy as np
from PIL import Image

def run(op, value, **attributes):
    graph = tenon.Graph()
    x = graph.input("x", "string" if value.dtype == object else value.dtype.name, value.shape)
    return tenon.Session(graph).run(tenon.raw_op(op, x, **attributes), {x: value}).tolist()

def check(op, name, value, **attributes):
    expected = getattr(tensorflow.raw_ops, op)(**{name: value}, **attributes).numpy().tolist()
    assert run(op, value, **attributes) == expected, op

words = np.array([b"Hello, world!"], object)
check("StaticRegexReplace", "input", words, pattern="[!,.]", rewrite="")
check("StringToHashBucketFast", "input", words, num_buckets=1000)
check("Relu", "features", np.float32([-1, 2]))
for kind in ["Gif", "Jpeg", "Png"]:
    file = io.BytesIO()
    Image.new("RGB", (8, 8), "teal").save(file, kind)
    check(f"Decode{kind}", "contents", np.array(file.getvalue(), object))
print("files", tenon.__path__[0])
"""

# The C and C++ runtime is the host's by design, and so is Python. TensorFlow exports some templates
# of the standard library, which are the same in every copy.
SHARED = r"ld-.*|lib(c|m|gcc_s|stdc\+\+)\.so.*|(lib)?python.*"


def check_beside_tensorflow(python, order, folder, **variables):
    """Also asks the dynamic linker what each symbol was bound to, which covers any library."""
    trace = {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(folder / "bindings")}
    said = run(python, "-c", f"import {order}\n{PROGRAM}", **trace, **variables)
    package = re.escape(re.search(r"^files (.*)", said, re.MULTILINE)[1])
    pattern = re.compile(rf"file {package}/\S+ \[0] to (\S+) \[0]: \w+ symbol `(\S+)'(.*)")
    bindings = []
    for log in folder.glob("bindings.*"):
        with log.open() as lines:
            bindings += [found.groups() for found in map(pattern.search, lines) if found]
        log.unlink()
    assert any("libre2" in provider for provider, _, _ in bindings)
    foreign = [
        (provider, symbol)
        for provider, symbol, version in bindings
        if not re.match(f"{package}/", provider) and not re.fullmatch(SHARED, Path(provider).name)
        if "GLIBCXX" not in version and "CXXABI" not in version
    ]
    assert foreign == []
