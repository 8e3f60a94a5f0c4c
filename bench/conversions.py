"""Converts models for ONNX Runtime, OpenVINO and LiteRT: conversions.py MODEL...

Each conversion has fixed shapes and float32 weights. A trained model is also quantised to int8, by
each peer's own method that needs no calibration. A conversion that exists already is left alone.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf2onnx
from onnx import numpy_helper
from peers import fixed_graph, import_onnx_runtime, import_openvino, input_named, tensor_names
from workload import OUTPUT_NODE, TRAINED, Workload

OPSET = 18


def restore_gelu(graph: Any) -> None:
    """tf2onnx makes a product of GELU's division, but ONNX Runtime fuses only the division."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    erf_inputs = {node.input[0] for node in graph.node if node.op_type == "Erf"}
    for node in graph.node:
        if node.op_type == "Mul" and node.output[0] in erf_inputs and node.input[1] in constants:
            factor = numpy_helper.to_array(constants[node.input[1]])
            node.op_type, node.input[1] = "Div", f"{node.name}/divisor"
            graph.initializer.append(numpy_helper.from_array(np.array(1 / factor), node.input[1]))


def to_onnx(workload: Workload, path: Path) -> None:
    """From the frozen graph, since tf2onnx turns a SavedModel's captured tensors into inputs."""
    inputs = workload.inputs()
    converted, _ = tf2onnx.convert.from_graph_def(
        fixed_graph(tf, workload, inputs),
        input_names=tensor_names(inputs),
        output_names=[f"{OUTPUT_NODE}:0"],
        opset=OPSET,
    )
    restore_gelu(converted.graph)
    path.write_bytes(converted.SerializeToString())


def to_ir(workload: Workload, source: Path, path: Path) -> None:
    openvino, inputs = import_openvino(), workload.inputs()
    model = openvino.Core().read_model(str(source))
    model.reshape({port: list(input_named(port.any_name, inputs).shape) for port in model.inputs})
    openvino.save_model(model, str(path), compress_to_fp16=False)


def quantize_onnx(workload: Workload, path: Path) -> None:
    """With the transformer's ops fused beforehand, as ONNX Runtime's documentation advises."""
    import_onnx_runtime()
    from onnxruntime import quantization

    quantization.quant_pre_process(workload.onnx, path, skip_symbolic_shape=True)
    quantization.quantize_dynamic(path, path, per_channel=True)


def to_tflite(workload: Workload, path: Path, quantizes: bool = False) -> None:
    source = workload.fixed_loops if workload.fixed_loops.exists() else workload.frozen
    shapes = {name: list(value.shape) for name, value in workload.inputs().items()}
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        str(source), list(shapes), [OUTPUT_NODE], shapes
    )
    if quantizes:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    path.write_bytes(converter.convert())


def convert(workload: Workload) -> None:
    """A conversion that fails leaves its reason in place of its file."""
    # Of a trained model's two forms, only the frozen graph has the peers' spelling of GELU.
    original = workload.frozen if workload.name in TRAINED else workload.saved_model
    conversions: dict[Path, Callable[[Path], None]] = {
        workload.onnx: lambda path: to_onnx(workload, path),
        workload.ir_from_onnx: lambda path: to_ir(workload, workload.onnx, path),
        workload.ir_from_tensorflow: lambda path: to_ir(workload, original, path),
        workload.tflite: lambda path: to_tflite(workload, path),
        workload.onnx_int8: lambda path: quantize_onnx(workload, path),
        workload.tflite_int8: lambda path: to_tflite(workload, path, quantizes=True),
    }
    for path in workload.missing_conversions():
        try:
            conversions[path](path)
        except Exception as error:  # The converters raise many kinds.
            path.unlink(missing_ok=True)
            path.with_suffix(".failure").write_text(f"{error}\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"Converting {name}", file=sys.stderr)
        for wanted in Workload.at_each_batch_size(name):
            convert(wanted)
