"""Prints docs/ops.md from the ops that a build has: write_ops_page.py build/tenon > docs/ops.md"""

import itertools
import json
import subprocess
import sys
import textwrap

INTRODUCTION = """\
# Ops

Tenon runs these {count} ops. Each has TensorFlow's name, attributes and meaning, as `tf.raw_ops`
documents them. A model may hold other ops as long as a run does not need them, and
`tenon inspect MODEL` lists any that it holds. The {differentiable} in bold have a gradient.

This page is generated: `python3 tools/write_ops_page.py build/tenon > docs/ops.md`."""


def page(has_gradient: dict[str, bool]) -> str:
    parts = [
        INTRODUCTION.format(count=len(has_gradient), differentiable=sum(has_gradient.values()))
    ]
    names = sorted(has_gradient, key=str.lower)
    for letter, group in itertools.groupby(names, lambda name: name[0]):
        entries = [f"**`{name}`**" if has_gradient[name] else f"`{name}`" for name in group]
        parts += [f"## {letter}", textwrap.fill(", ".join(entries), 100)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    ops = json.loads(subprocess.check_output([sys.argv[1], "ops", "--json"]))
    print(page({op["name"]: op["gradient"] for op in ops}))
