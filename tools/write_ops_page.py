"""Prints docs/ops.md from the ops that a build has: write_ops_page.py build/tenon > docs/ops.md"""

import itertools
import subprocess
import sys
import textwrap

INTRODUCTION = """\
# Ops

Tenon runs these {count} ops. Each has TensorFlow's name, attributes and meaning, as `tf.raw_ops`
documents them. A model may hold other ops as long as a run does not need them, and
`tenon inspect MODEL` lists any that it holds.

This page is generated: `python3 tools/write_ops_page.py build/tenon > docs/ops.md`."""


def page(names: list[str]) -> str:
    parts = [INTRODUCTION.format(count=len(names))]
    for letter, group in itertools.groupby(sorted(names, key=str.lower), lambda name: name[0]):
        parts += [f"## {letter}", textwrap.fill(", ".join(f"`{name}`" for name in group), 100)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(page(subprocess.check_output([sys.argv[1], "ops"], text=True).split()))
