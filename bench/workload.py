"""The benchmark models, and the files that are kept for each."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Inputs = dict[str, Array]

BUILD = Path(os.environ.get("TENON_BUILD", Path(__file__).resolve().parents[1] / "build"))
TENON = BUILD / "tenon"
MODELS = Path(os.environ.get("TENON_BENCH_MODELS", BUILD / "bench/models"))

# The main models, which every table covers.
BATCH_SIZES = {
    "resnet50": 1,
    "resnet50_trained": 1,
    "mobilenet_v2": 1,
    "efficientnet_b0": 1,
    "transformer": 1,
    "minilm": 1,
    "minilm_short": 1,
    "lstm": 1,
    "mlp": 1,
    "mlp_batch": 4096,
}

# trained_models.py writes these and the generators, and models.py all the others.
TRAINED = ("resnet50_trained", "minilm", "minilm_short")

# Language models with their whole `generate` loop, and the numbers of prompts that each is given.
GENERATORS = {"distilgpt2_generate": (1, 3), "t5_generate": (3,)}
NEW_TOKENS = 32

# These show whether speed carries over to other kinds of model. Each is run at both batch sizes.
OTHER_ARCHITECTURES = ("inception_v3", "mobilenet_v3", "unet", "gru", "convnet_1d")
OTHER_BATCH_SIZES = (1, 8)

# Models that are saved in low precision, each with its twin in float32.
TWINS = {
    "mobilenet_float16": "mobilenet_v2",
    "resnet_float16": "resnet50",
    "resnet_bfloat16": "resnet50",
    "transformer_int8": "transformer",
    "mobilenet_aware": "mobilenet_v2",
}

THREAD_COUNTS = (1, 2)

# A frozen graph's placeholders are named as the signature's inputs. This is its only output.
OUTPUT_NODE = "Identity"

# A result may be off by this times its largest magnitude.
TOLERANCE = 1e-3
# In bfloat16 or int8 the error is reported, and a result is wrong if that is larger than this.
LARGEST_REDUCED_ERROR = 0.25


class Workload:
    """A model with one batch of inputs. Its folder may hold batches of other sizes too."""

    def __init__(self, folder: Path, batch_size: int = 1) -> None:
        self.folder = folder
        self.name = folder.name
        self.batch_size = batch_size
        self.saved_model = folder / "saved_model"
        self.frozen = folder / "frozen.pb"
        # LiteRT converts a loop only if it was traced at one batch size. Other models lack this.
        self.fixed_loops = folder / f"fixed_loops_{batch_size}.pb"
        self.weight_bytes = folder / "weight_bytes.txt"
        self.input_folder = folder / f"inputs_{batch_size}"  # Holds NAME.npy for each input.
        self.expected = folder / f"result_{batch_size}.npy"
        self.onnx = folder / f"onnx_{batch_size}.onnx"
        self.ir_from_onnx = folder / f"from_onnx_{batch_size}.xml"
        self.ir_from_tensorflow = folder / f"from_tensorflow_{batch_size}.xml"
        self.tflite = folder / f"litert_{batch_size}.tflite"
        self.onnx_int8 = folder / f"onnx_int8_{batch_size}.onnx"
        self.tflite_int8 = folder / f"litert_int8_{batch_size}.tflite"

    @classmethod
    def named(cls, name: str) -> "Workload":
        return cls(MODELS / name, BATCH_SIZES.get(name, 1))

    @classmethod
    def at_each_batch_size(cls, name: str) -> list["Workload"]:
        if name in OTHER_ARCHITECTURES:
            return [cls(MODELS / name, size) for size in OTHER_BATCH_SIZES]
        if name in GENERATORS:
            return [cls(MODELS / name, size) for size in GENERATORS[name]]
        return [cls.named(name)]

    def is_written(self) -> bool:
        return self.expected.exists()

    def write(self, frozen: bytes, inputs: Inputs, expected: Array, weight_bytes: int) -> None:
        self.input_folder.mkdir(parents=True, exist_ok=True)
        self.frozen.write_bytes(frozen)
        self.weight_bytes.write_text(f"{weight_bytes}\n")
        for name, value in inputs.items():
            np.save(self.input_folder / f"{name}.npy", value)
        np.save(self.expected, expected)  # Last, since it marks the folder as complete.

    def missing_conversions(self) -> list[Path]:
        """The peers' files that were never attempted. A failed attempt leaves a .failure file."""
        paths = [self.onnx, self.ir_from_onnx, self.ir_from_tensorflow, self.tflite]
        if self.name in TRAINED:
            paths += [self.onnx_int8, self.tflite_int8]
        return [p for p in paths if not (p.exists() or p.with_suffix(".failure").exists())]

    def inputs(self) -> Inputs:
        return {path.stem: np.load(path) for path in sorted(self.input_folder.iterdir())}

    def input_flags(self) -> list[str]:
        """The inputs as the `tenon` command takes them."""
        return [f"--input={path.stem}={path}" for path in sorted(self.input_folder.iterdir())]

    def weight_megabytes(self) -> float:
        return int(self.weight_bytes.read_text()) / 1e6

    def check(self, result: Array, runtime: str, precision: str = "float32") -> float:
        """Gives the relative error, by the L2 norm. Of tokens, it is the share that differ.

        The time of a wrong answer means nothing, so one ends the benchmark.
        """
        expected = np.load(self.expected)
        if result.shape != expected.shape:
            raise SystemExit(f"{runtime} gives the shape {result.shape} for {self.name}")
        if self.name in GENERATORS:
            # With less precision, one other token changes all that follow it.
            error = float(np.mean(result != expected))
            is_right = error == 0 or precision != "float32"
        else:
            error = float(np.linalg.norm(result - expected) / np.linalg.norm(expected))
            is_close = np.allclose(result, expected, 0, TOLERANCE * np.abs(expected).max())
            is_exact = precision == "float32" and self.name not in TWINS
            is_right = is_close if is_exact else error <= LARGEST_REDUCED_ERROR
        if not is_right:
            raise SystemExit(f"{runtime} gives a wrong result for {self.name}: off by {error:.1%}")
        return error
