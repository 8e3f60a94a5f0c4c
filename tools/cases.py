"""Models with TensorFlow's results, for the checks that use them.

A case is a folder with inputs.npz, expected.npz and case.json, which has the model's path, its
checkpoint, tags, signature and init ops, the keys of its inputs and outputs, and a tolerance.
"""

import json
import os
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
from tensorflow.python.saved_model import loader_impl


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

    def feeds(self, tensors: dict[str, str]) -> dict[str, Any]:
        """The inputs' values, by the tensors that their names stand for."""
        arrays = np.load(self.folder / "inputs.npz")
        return {tensor: arrays[self.spec["inputs"][name]] for name, tensor in tensors.items()}


def find_cases(folders: list[Path]) -> list[Case]:
    paths = sorted(path for root in folders for path in root.rglob("case.json"))
    return [Case(path.parent) for path in paths]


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
