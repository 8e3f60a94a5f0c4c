"""The pages on the command and the ops say what the build does."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

from oracle import BUILD
from oracle.command import TENON

ROOT = Path(__file__).parents[2]


def rounded(text):
    """The last digits of a float depend on the processor."""
    return re.sub(r"\d\.\d+(e-\d+)?", lambda number: f"{float(number[0]):.2f}", text)


def test_the_examples_of_the_command_page():
    """In an example's output, `...` stands for any text."""
    Path("examples").symlink_to(ROOT / "examples")
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    page = (ROOT / "docs/command.md").read_text()
    examples = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", page, re.MULTILINE)
    assert len(examples) >= 5
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for command, shown in examples:
        done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
        printed = done.stdout + done.stderr
        assert (done.returncode != 0) == shown.startswith("tenon: "), f"{command}\n{printed}"
        matches = doctest.OutputChecker().check_output(rounded(shown), rounded(printed), flags)
        assert matches, f"{command}\n{printed}"


def test_the_ops_page_is_current():
    script = ROOT / "tools/write_ops_page.py"
    page = subprocess.check_output([sys.executable, script, TENON], text=True)
    assert (ROOT / "docs/ops.md").read_text() == page, f"run {script.name} again"
