#!/usr/bin/env python3
"""Writes the first inputs for tools/fuzz.py into FOLDER/TARGET.

They are the project's own test files, and small files by TensorFlow, NumPy and Pillow that use
each part of their formats.
"""

import gzip
import importlib
import io
import os
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow.core.protobuf import saved_model_pb2

v1 = tf.compat.v1
ROOT = Path(__file__).resolve().parents[1]


def own_files(*patterns: str) -> Iterator[bytes]:
    for folder in "tests/data", "examples/demo":
        for pattern in patterns:
            yield from (path.read_bytes() for path in sorted((ROOT / folder).rglob(pattern)))


def constants() -> None:
    for dtype in "float16", "float64", "int8", "int64", "uint32", "uint64", "bool", "complex64":
        tf.constant(np.arange(2).astype(dtype))
        tf.constant(1, dtype="int32" if dtype == "bool" else dtype, shape=[2, 3])
    v1.constant(["a", "\u00e9\n"], shape=[3])


def layers() -> None:
    image = v1.placeholder(tf.float32, [None, 4, 4, 1])
    with tf.name_scope("block_1"):
        features = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(image, [[[[1.0]]]], 1, "SAME"), [1.0]))
    left, right = tf.split(tf.reshape(features, [-1, 16]), 2, axis=1)
    tf.nn.softmax(tf.matmul(left, right, transpose_b=True))


def branch_and_loop() -> None:
    x = v1.placeholder(tf.int32, [])
    y = tf.cond(x > 0, lambda: x, lambda: -x)
    tf.while_loop(lambda i: i < y, lambda i: [i + 1], [0])


def dataflow() -> None:
    v1.disable_control_flow_v2()
    branch_and_loop()
    v1.enable_control_flow_v2()


def graphs() -> Iterator[Any]:
    for build in constants, layers, branch_and_loop, dataflow:
        with tf.Graph().as_default() as graph:
            build()
        yield graph.as_graph_def()


def read_saved_model(folder: Path) -> Any:
    model = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    # Tenon passes over this list, in which most mutations would otherwise fall.
    model.meta_graphs[0].meta_info_def.ClearField("stripped_op_list")
    return model


def saved_models(scratch: Path) -> Iterator[Any]:
    with tf.Graph().as_default(), v1.Session() as session:
        halves = v1.fixed_size_partitioner(2)
        weight = v1.get_variable("w", [4], None, tf.zeros_initializer(), partitioner=halves)
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
        sparse = v1.sparse_placeholder(tf.int64)
        result = table.lookup(sparse.values) * weight.as_tensor()
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(scratch / "v1"), {"x": sparse}, {"y": result})
    model = read_saved_model(scratch / "v1")
    yield from (model, model.meta_graphs[0])

    module = tf.Module()
    module.weight = tf.Variable([1.0, 2.0], trainable=False)
    spec = tf.RaggedTensorSpec([None, None], tf.float32)
    module.scale = tf.function(lambda x: x.values * module.weight, [spec], autograph=False)
    tf.saved_model.save(module, str(scratch / "v2"), module.scale)
    yield read_saved_model(scratch / "v2")


def example() -> bytes:
    record = tf.train.Example()
    record.features.feature["words"].bytes_list.value.extend([b"a", b""])
    record.features.feature["sizes"].float_list.value.extend([1.5, 2])
    record.features.feature["counts"].int64_list.value.extend([-1, 300])
    return bytes(record.SerializeToString())


def record_files(path: Path) -> Iterator[bytes]:
    for compression in ("", "GZIP", "ZLIB"):
        with tf.io.TFRecordWriter(str(path), compression) as writer:
            writer.write(example())
            writer.write(b"")
        yield path.read_bytes()


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def read_varint(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | read_varint(stream) << 7


def table_forms(table: bytes) -> Iterator[bytes]:
    """A sorted table of one block, in each way that tests/fuzz/checkpoint.cc takes one."""
    block = table[: read_varint(io.BytesIO(table[-48:])) - 5]
    (restarts,) = struct.unpack("<I", block[-4:])
    stream = io.BytesIO(block)
    key = entries = b""
    while stream.tell() < len(block) - 4 * (restarts + 1):
        shared, unshared, size = (read_varint(stream) for _ in range(3))
        key = key[:shared] + stream.read(unshared)
        entries += field(1, field(1, key) + field(2, stream.read(size)))
    yield entries
    yield field(2, block + b"\0")
    # In Snappy's format: a literal, and a copy of one byte for the last of the zeros at the end.
    literal = b"\xf4" + struct.pack("<H", len(block) - 2) + block[:-1]
    yield field(2, varint(len(block)) + literal + b"\2\1\0" + b"\1")
    yield field(3, table)


def checkpoints(scratch: Path) -> Iterator[bytes]:
    tensors = [
        tf.ones([2, 3]),
        tf.zeros([1, 3]),
        tf.constant(["a", "bc"]),
        tf.constant([True, False]),
        tf.constant(7, tf.int64),
    ]
    names = ["parts", "parts", "words", "flags", "step"]
    slices = ["3 3 0,2:-", "3 3 2,1:-", "", "", ""]
    state = field(5, b'model_checkpoint_path: "C:\\\\runs\\\\model.ckpt"\n')
    tf.raw_ops.SaveSlices(
        filename=str(scratch / "old"), tensor_names=names, shapes_and_slices=slices, data=tensors
    )
    yield from (form + state for form in table_forms((scratch / "old").read_bytes()))
    tf.raw_ops.SaveV2(
        prefix=str(scratch / "new"), tensor_names=names, shape_and_slices=slices, tensors=tensors
    )
    data = field(4, (scratch / "new.data-00000-of-00001").read_bytes())
    yield from (form + data + state for form in table_forms((scratch / "new.index").read_bytes()))


def written(write: Any, *arguments: Any, **options: Any) -> bytes:
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def arrays() -> Iterator[bytes]:
    yield from own_files("*.npy")
    grid = np.arange(6).reshape(2, 3)
    for dtype in "?", "<f2", ">i4", ">c8", "S3", "<U2", ">U1":
        yield written(np.save, grid.astype(dtype))
        yield written(np.save, grid.astype(dtype).T)
    yield written(np.lib.format.write_array, grid, version=(3, 0))
    for save in np.savez, np.savez_compressed:
        yield written(save, a=grid, b=np.float32(1))
    for text in (
        'x,y,name\r\n1.5,-2e3,"a ""b"", c"\r\n\r\n"1,234.5",nan,=1+1\r\n',
        "sep=;\nx;y\n1.234,5;1\u00a0000\ntrue;\u00c9t\u00e9 \u03a3\u03a3 \U0001f600\n",
        "x\ty\r\u22121\tinf\r",
    ):
        for encoding in "utf-8-sig", "utf-16", "utf-16-be", "cp1252":
            yield text.encode(encoding, "replace")
        yield gzip.compress(text.encode(), mtime=0)


JSON_SEEDS = [
    b"[[1, -2.5e3, 9007199254740993.0], [NaN, -Infinity, true]] // rows",
    b'[{"x": [1], "name": "a\\"\\u00e9"}, /* none */ {"x": null, "name": {"b64": "/w=="}}]',
    b'{"words": ["a", {"b64": "AAE="}], "n": 1e999}',
]


def wav(encoding: int, bits: int, extension: bytes = b"") -> bytes:
    layout = struct.pack("<HHIIHH", encoding, 2, 8000, 2000 * bits, bits // 4, bits) + extension
    chunks = [(b"fmt ", layout), (b"LIST", b"INFO"), (b"data", bytes(range(48)))]
    body = b"".join(name + struct.pack("<I", len(data)) + data for name, data in chunks)
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body


def images() -> Iterator[bytes]:
    yield from own_files("*.png", "*.jpg")
    picture = Image.fromarray(np.arange(9 * 10 * 3, dtype=np.uint8).reshape(9, 10, 3))
    exif = Image.Exif()
    exif[0x112] = 6
    for mode in "1", "L", "LA", "P", "RGB", "RGBA", "I;16":
        yield written(picture.convert("L").convert(mode).save, "PNG", exif=exif)
    yield written(picture.convert("P").save, "PNG", transparency=0)
    for mode in "L", "RGB", "CMYK":
        yield written(picture.convert(mode).save, "JPEG", exif=exif, progressive=mode == "RGB")
    for mode in "L", "RGB", "RGBA":
        yield written(picture.convert(mode).save, "BMP")
    frames = [picture.rotate(90), picture.resize((4, 4))]
    yield written(picture.save, "GIF", save_all=True, append_images=frames, transparency=1)
    for lossless in False, True:
        yield written(picture.save, "WEBP", lossless=lossless)
        yield written(
            picture.save, "WEBP", lossless=lossless, save_all=True, append_images=frames[:1]
        )
    yield written(picture.resize((16, 16)).quantize(4).save, "GIF", interlace=True)


def media() -> Iterator[bytes]:
    yield from (wav(1, 8), wav(1, 16), wav(3, 32), wav(3, 64))
    yield wav(0xFFFE, 24, struct.pack("<HHIH14x", 22, 24, 3, 1))
    yield from (image + b"\0" for image in images())  # The last byte chooses the options.


def stablehlo_modules() -> Iterator[bytes]:
    """The functions of the op tests, without the tracebacks that would be most of a module."""
    sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests/stablehlo")]
    tests = importlib.import_module("test_stablehlo_ops")
    tests.jax.config.update("jax_traceback_in_locations_limit", 0)
    for function in tests.FUNCTIONS.values():
        exported = tests.export(function, tests.sample(1, 6, 5, 4), shapes=["b, ..."])
        yield exported.mlir_module_serialized
    yield np.load(ROOT / "tests/data/stablehlo/older_jax.npz")["module"].tobytes()


def archives() -> Iterator[bytes]:
    name = "model/" + "long" * 30
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", method) as archive:
            archive.writestr(name, "content" * 9)
            with archive.open("large", "w", force_zip64=True) as member:
                member.write(b"x")
        yield stream.getvalue()
    for form in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        header = tarfile.TarInfo(name.replace("gl", "/", 9))
        header.size = 3
        whole = header.tobuf(form) + b"abc".ljust(1536, b"\0")
        yield from (whole, gzip.compress(whole, mtime=0))


def keras_configs() -> Iterator[bytes]:
    """Those of the tests' table of layers, from both versions of Keras."""
    writer = Path(__file__).resolve().parents[1] / "tests/oracle/keras_writer.py"
    for version in "23":
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run([sys.executable, writer, version, scratch], check=True)
            for path in sorted(Path(scratch).glob("*.keras")):
                with zipfile.ZipFile(path) as archive:
                    yield archive.read("config.json")


def forests() -> Iterator[bytes]:
    with zipfile.ZipFile(ROOT / "tests/data/forests/recorded.zip") as archive:
        names = archive.namelist()
        for start in (name.removesuffix("done") for name in names if name.endswith("/p_done")):
            kind = "random_forest" if start.startswith("random") else "gradient_boosted_trees"
            parts = "header.pb", "data_spec.pb", f"{kind}_header.pb", "nodes-00000-of-00001"
            yield b"\n----\n".join(archive.read(start + part) for part in parts)


def tokenizers() -> Iterator[bytes]:
    """Each model among the recorded cases, after some text."""
    models = set()
    with zipfile.ZipFile(ROOT / "tests/data/text/recorded.zip") as archive:
        for name in archive.namelist():
            nodes = v1.GraphDef.FromString(archive.read(name)).node if ".graph" in name else []
            for node in nodes:
                if node.op == "SentencepieceOp":
                    models.add(node.attr["model"].s)
                elif node.op == "Const" and node.attr["dtype"].type == tf.uint8:
                    models.add(node.attr["value"].tensor.tensor_content)
    yield from ("The ﬁne, thick ##e\u0301 日本\0".encode() + model for model in sorted(models))


def serving_requests() -> Iterator[bytes]:
    """Of REST and gRPC, for the model in tests/fuzz/serving.cc, and the server's config files."""
    yield b"/v1/models/m%20/versions/1:predict"
    yield b'{"instances": [{"x": [1, NaN], "text": {"b64": "/w=="}}, {"text": "", "x": [2, 3]}]}'
    yield b'{"signature_name": "integers", "inputs": [[1], [-2]]}'
    yield b'{"signature_name": "examples", "context": {"n": 1}, "examples": [{"x": [0.5]}]}'

    def spec(signature: bytes) -> bytes:
        return field(1, field(1, b"m") + field(3, signature))

    tensor = b"\x08\x09" + field(2, field(2, b"\x08\x02")) + field(10, b"\x01")
    predict = spec(b"integers") + field(2, field(1, b"n") + field(2, tensor))
    examples = field(2, field(2, field(1, example()) + field(2, example())))
    yield from (predict, gzip.compress(predict), spec(b"examples") + examples)
    yield field(1, spec(b"examples") + field(2, b"tensorflow/serving/classify")) + examples
    deploy = ROOT / "serve/deploy"
    yield from (path.read_bytes() for path in sorted(deploy.glob("*.config")))


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        models = [*graphs(), *saved_models(Path(scratch))]
        saved = list(checkpoints(Path(scratch)))
        records = list(record_files(Path(scratch) / "records"))
    texts = [" ".join(str(model).split()) for model in models]
    seeds = {
        "arrays": list(arrays()),
        "archives": list(archives()),
        "checkpoint": saved,
        "forest": list(forests()),
        "json": JSON_SEEDS,
        "keras": list(keras_configs()),
        "media": list(media()),
        "ops": [np.random.default_rng(seed).bytes(32) for seed in range(500)],
        "serving": list(serving_requests()),
        "records": [example(), *records],
        "stablehlo": list(stablehlo_modules()),
        "text": [*own_files("*.pbtxt"), *map(str.encode, texts), texts[0].encode("utf-16")],
        "tokenizers": list(tokenizers()),
        "wire": [
            *own_files("*.pb", "*.meta"),
            *(model.SerializeToString() for model in models),
            example(),
            field(1, tf.make_tensor_proto(0).DESCRIPTOR.file.serialized_pb),
        ],
    }
    for target, contents in seeds.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(contents):
            (folder / target / f"{number:03}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
