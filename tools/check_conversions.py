#!/usr/bin/env python3
"""Converts models with `tenon convert`, and runs what it writes in real TensorFlow.

Each case is converted to its own format. A SavedModel whose outputs need no table and change no
variable is also frozen, with and without --optimize. Every result must be the expected one.

A case is a folder with inputs.npz, expected.npz and case.json, which has the model's path, its
checkpoint, tags, signature and init ops, the keys of its inputs and outputs, and a tolerance.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import tensorflow as tf
from google.protobuf import text_format  # type: ignore[import-untyped]
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.saved_model import loader_impl

v1 = tf.compat.v1

STATEFUL_OP = re.compile(
    r"HashTable|^Assign|^(Resource)?(Sparse)?Apply|^(Resource)?CountUpTo|^ResourceScatter"
    r"|^Scatter(Nd)?(Add|Sub|Mul|Div|Min|Max|Update)$"
)


class Case:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spec: dict[str, Any] = json.loads((folder / "case.json").read_text())
        self.model: Path = folder / self.spec["model"]

    def own_ending(self) -> str:
        if self.model.is_dir():
            return ""
        return self.model.suffix if self.model.suffix in (".meta", ".pbtxt") else ".pb"

    def options(self) -> list[str]:
        words = []
        if "checkpoint" in self.spec:
            words += ["--checkpoint", str(self.folder / self.spec["checkpoint"])]
        if "tags" in self.spec:
            words += ["--tags", ",".join(self.spec["tags"])]
        if "signature" in self.spec:
            words += ["--signature", self.spec["signature"]]
        return words

    def meta_graph(self) -> Any:
        graphs = loader_impl.parse_saved_model(str(self.model)).meta_graphs
        return next(g for g in graphs if set(g.meta_info_def.tags) == set(self.spec["tags"]))

    def tensor_names(self, meta_graph: Any) -> dict[str, dict[str, str]]:
        """For "inputs" and for "outputs", the tensor that each of the case's names stands for."""
        key = self.spec.get("signature")
        return {
            side: {
                name: getattr(meta_graph.signature_def[key], side)[name].name if key else name
                for name in self.spec.get(side, {})
            }
            for side in ("inputs", "outputs")
        }

    def can_freeze(self) -> bool:
        if not self.model.is_dir():
            return False
        meta_graph = self.meta_graph()
        outputs = self.tensor_names(meta_graph)["outputs"].values()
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


def run_in_tensorflow(path: Path, case: Case) -> dict[str, Any]:
    config = v1.ConfigProto(allow_soft_placement=True)
    # Grappler can make a training graph wait for the source of a fed tensor, converted or not.
    config.graph_options.rewrite_options.disable_meta_optimizer = path.suffix == ".meta"
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        names = case.tensor_names(load(session, path, case))
        arrays = np.load(case.folder / "inputs.npz")
        feeds = {t: arrays[case.spec["inputs"][name]] for name, t in names["inputs"].items()}
        feeds = {t: a.astype(object) if a.dtype.kind == "S" else a for t, a in feeds.items()}
        for op in case.spec.get("init", []):
            session.run(op, feeds)
        # Session.run would refuse a batch size other than the declared one; the C API does not.
        call = session._make_callable_from_options(
            config_pb2.CallableOptions(feed=list(feeds), fetch=list(names["outputs"].values()))
        )
        return dict(zip(names["outputs"], call(*feeds.values()), strict=True))


def compare(results: dict[str, Any], case: Case) -> None:
    expected = np.load(case.folder / "expected.npz")
    for name, key in case.spec["outputs"].items():
        want = expected[key]
        got = np.asarray(results[name], bytes if want.dtype.kind == "S" else None)
        if got.shape != want.shape or (got.dtype != want.dtype and want.dtype.kind != "S"):
            raise ValueError(f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}")
        if want.dtype.kind in "fc":
            largest = np.abs(want[np.isfinite(want)]).max(initial=1e-3)
            allowed = case.spec["tolerance"] * largest
            np.testing.assert_allclose(got, want, rtol=0, atol=allowed, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="cases, or folders of cases")
    parser.add_argument("--program", type=Path, default=Path(__file__).parents[1] / "build/tenon")
    arguments = parser.parse_args()
    v1.logging.set_verbosity(v1.logging.ERROR)

    passed = failed = 0
    for path in sorted(path for root in arguments.folders for path in root.rglob("case.json")):
        case = Case(path.parent)
        conversions: list[tuple[str, list[str]]] = [(case.own_ending(), [])]
        if case.can_freeze():
            conversions += [(".pb", ["--freeze"]), (".pb", ["--freeze", "--optimize"])]
        for ending, flags in conversions:
            if why := problem(arguments.program, case, ending, flags):
                failed += 1
                print(case.folder.name, *flags, "-", " ".join(why.split())[:400], flush=True)
            else:
                passed += 1
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
