"""Runs the `tenon` command as a user would."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from oracle.driver import BUILD

TENON = BUILD / "tenon"


def launch(*words, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([TENON, *map(str, words)], encoding="utf-8", **options)


def tenon(*words):
    """The standard output of a command that must succeed and have nothing to complain of."""
    done = launch(*words)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def tenon_json(*words):
    return json.loads(tenon(*words, "--json"))


def refusal(*words, status=1):
    """The message of a command that must fail and print no result."""
    done = launch(*words)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert done.stderr.startswith("tenon: "), done.stderr
    return done.stderr


def results(*words):
    """The outputs of `tenon run`, by name."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "results.npz"
        tenon("run", *words, "--save", path)
        with np.load(path) as archive:
            return dict(archive)
