#!/usr/bin/env python3
"""Converts models with `tenon convert`, and runs what it writes in real TensorFlow.

Each case is converted to its own format. A SavedModel whose outputs need no table and change no
variable is also frozen, with and without --optimize. Every result must be the expected one.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow as tf
from cases import Case, compare, find_cases
from google.protobuf import text_format  # type: ignore[import-untyped]
from tensorflow.core.protobuf import config_pb2

v1 = tf.compat.v1

STATEFUL_OP = re.compile(
    r"HashTable|^Assign|^(Resource)?(Sparse)?Apply|^(Resource)?CountUpTo|^ResourceScatter"
    r"|^Scatter(Nd)?(Add|Sub|Mul|Div|Min|Max|Update)$"
)


def can_freeze(case: Case) -> bool:
    if not case.model.is_dir():
        return False
    meta_graph = case.meta_graph()
    outputs = case.tensor_names(meta_graph)["outputs"].values()
    return not any(map(STATEFUL_OP.search, needed_ops(meta_graph.graph_def, list(outputs))))


def needed_ops(graph_def: Any, tensors: list[str]) -> Iterator[str]:
    """The ops of the nodes that the tensors need, and of the functions that those call."""
    nodes = {node.name: node for node in graph_def.node}
    functions = {f.signature.name: f for f in graph_def.library.function}
    pending = []
    while tensors:
        if node := nodes.pop(tensors.pop().lstrip("^").split(":")[0], None):
            pending.append(node)
            tensors += node.input
    while pending:
        node = pending.pop()
        yield node.op
        called = [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
        for name in (node.op, *called):
            if function := functions.pop(name, None):
                pending += function.node_def


def load(session: Any, path: Path, case: Case) -> Any:
    """Loads what Tenon wrote, and gives the MetaGraph that has its signatures, if there is one."""
    if path.is_dir():
        return v1.saved_model.load(session, case.spec["tags"], str(path))
    if path.suffix == ".meta":
        saver = v1.train.import_meta_graph(str(path), clear_devices=True)
        if path.with_suffix(".index").exists():
            saver.restore(session, str(path.with_suffix("")))
        return None
    graph_def = v1.GraphDef()
    if path.suffix == ".pbtxt":
        text_format.Parse(path.read_text(), graph_def)
    else:
        graph_def.ParseFromString(path.read_bytes())
    tf.import_graph_def(graph_def, name="")
    return case.meta_graph() if case.model.is_dir() else None


def call(session: Any, feeds: dict[str, Any], fetches: dict[str, str]) -> dict[str, Any]:
    """Session.run would refuse a batch size other than the declared one; the C API does not."""
    options = config_pb2.CallableOptions(feed=list(feeds), fetch=list(fetches.values()))
    arrays = [a.astype(object) if a.dtype.kind == "S" else a for a in feeds.values()]
    return dict(zip(fetches, session._make_callable_from_options(options)(*arrays), strict=True))


def run_in_tensorflow(path: Path, case: Case) -> dict[str, Any]:
    config = v1.ConfigProto(allow_soft_placement=True)
    # Grappler can make a training graph wait for the source of a fed tensor, converted or not.
    config.graph_options.rewrite_options.disable_meta_optimizer = path.suffix == ".meta"
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        names = case.tensor_names(load(session, path, case))
        feeds = case.feeds(names["inputs"])
        for op in case.spec.get("init", []):
            session.run(op, feeds)
        return call(session, feeds, names["outputs"])


def problem(program: Path, case: Case, ending: str, flags: list[str]) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / f"converted{ending}"
        words = [str(program), "convert", str(case.model), "--to", str(path), *case.options()]
        done = subprocess.run([*words, *flags], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return f"exit status {done.returncode}: {done.stderr}"
        try:
            compare(run_in_tensorflow(path, case), case)
        except Exception as error:  # TensorFlow raises many kinds, and any is a failure.
            return f"{type(error).__name__}: {error}"
    return None


def problems(program: Path, case: Case) -> Iterator[str | None]:
    conversions: list[tuple[str, list[str]]] = [(case.own_ending(), [])]
    if can_freeze(case):
        conversions += [(".pb", ["--freeze"]), (".pb", ["--freeze", "--optimize"])]
    for ending, flags in conversions:
        why = problem(program, case, ending, flags)
        yield why and " ".join([*flags, "-", why])


def check_cases(about: str, check: Callable[[Path, Case], Iterator[str | None]]) -> int:
    """`check` yields, for each thing that it tries with a case, what went wrong or None."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("folders", type=Path, nargs="+", help="cases, or folders of cases")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/tenon")
    arguments = parser.parse_args()
    v1.logging.set_verbosity(v1.logging.ERROR)

    passed = failed = 0
    for case in find_cases(arguments.folders):
        for why in check(arguments.program, case):
            if why:
                failed += 1
                print(case.folder.name, " ".join(why.split())[:400], flush=True)
            else:
                passed += 1
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(check_cases(__doc__, problems))
