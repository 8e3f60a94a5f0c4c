"""Converts models for ONNX Runtime and OpenVINO, with fixed shapes: conversions.py MODEL..."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
import tf2onnx
from peers import fixed_graph, import_openvino
from workload import INPUT_NODE, OUTPUT_NODE, Workload

OPSET = 18


def to_onnx(workload: Workload, path: Path) -> None:
    """From the frozen graph, since tf2onnx turns a SavedModel's captured tensors into inputs."""
    converted, _ = tf2onnx.convert.from_graph_def(
        fixed_graph(tf, workload, np.load(workload.input)),
        input_names=[f"{INPUT_NODE}:0"],
        output_names=[f"{OUTPUT_NODE}:0"],
        opset=OPSET,
    )
    path.write_bytes(converted.SerializeToString())


def to_ir(workload: Workload, source: Path, path: Path) -> None:
    openvino = import_openvino()
    model = openvino.Core().read_model(str(source))
    model.reshape(list(np.load(workload.input).shape))
    openvino.save_model(model, str(path), compress_to_fp16=False)


def convert(workload: Workload) -> None:
    """A conversion that fails leaves its reason in place of its file."""
    conversions: dict[Path, Callable[[Path], None]] = {
        workload.onnx: lambda path: to_onnx(workload, path),
        workload.ir_from_onnx: lambda path: to_ir(workload, workload.onnx, path),
        workload.ir_from_tensorflow: lambda path: to_ir(workload, workload.saved_model, path),
    }
    for path, write in conversions.items():
        try:
            write(path)
        except Exception as error:  # The converters raise many kinds.
            path.with_suffix(".failure").write_text(f"{error}\n")
    workload.converted.touch()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"Converting {name}", file=sys.stderr)
        for wanted in Workload.at_each_batch_size(name):
            convert(wanted)
