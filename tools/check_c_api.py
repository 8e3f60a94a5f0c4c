#!/usr/bin/env python3
"""Runs cases through the C API, as a client of libtensorflow would, and checks their results.

TensorFlow's Python package only parses messages here. The host is a demanding one: each input ends
where readable memory does and cannot be written, and the calls come from a thread with as little
stack as Erlang gives its own.
"""

import argparse
import ctypes
import mmap
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case, compare, find_cases
from google.protobuf import text_format  # type: ignore[import-untyped]
from tensorflow.core.framework import graph_pb2
from tensorflow.core.protobuf import meta_graph_pb2
from tensorflow.python.framework import dtypes

STACK_BYTES = 256 << 10
ALIGNMENT = 64
STRING = dtypes.string.as_datatype_enum
STRING_BYTES = 24
RESULT_TYPES = dict.fromkeys(["TF_GetCode", "TF_NumDims", "TF_TensorType"], c_int) | {
    "TF_Message": c_char_p,
    "TF_Dim": c_int64,
    "TF_StringGetSize": c_size_t,
    "TF_TensorByteSize": c_size_t,
}


class Handle(c_void_p):
    """A pointer that ctypes does not turn into an integer."""


class Output(ctypes.Structure):
    _fields_ = (("oper", Handle), ("index", c_int))


class Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


def array(kind: Any, items: Any) -> Any:
    return (kind * len(items))(*items)


class Client:
    """A graph and its session. What it makes is deleted when `cleanup` closes."""

    def __init__(self, library: ctypes.CDLL, cleanup: ExitStack) -> None:
        self.library = library
        self.cleanup = cleanup
        self.status = self.new("Status")
        self.graph = self.new("Graph")
        self.options = self.new("SessionOptions")

    def call(self, name: str, *arguments: Any) -> Any:
        function = getattr(self.library, name)
        function.restype = RESULT_TYPES.get(name, Handle)
        return function(*arguments)

    def checked(self, name: str, *arguments: Any) -> Any:
        result = self.call(name, *arguments, self.status)
        if self.call("TF_GetCode", self.status) != 0:
            raise ValueError(f"{name}: {self.call('TF_Message', self.status).decode()}")
        return result

    def own(self, kind: str, handle: Handle, *rest: Any) -> Handle:
        self.cleanup.callback(self.call, f"TF_Delete{kind}", handle, *rest)
        return handle

    def new(self, kind: str, *arguments: Any) -> Handle:
        return self.own(kind, self.call(f"TF_New{kind}", *arguments))

    def load_saved_model(self, folder: Path, tags: list[str]) -> Any:
        buffer = self.new("Buffer")
        names = array(c_char_p, [tag.encode() for tag in tags])
        arguments = (self.options, None, bytes(folder), names, len(tags), self.graph, buffer)
        session = self.checked("TF_LoadSessionFromSavedModel", *arguments)
        self.session = self.own("Session", session, self.status)
        filled = ctypes.cast(buffer, POINTER(Buffer)).contents
        return meta_graph_pb2.MetaGraphDef.FromString(ctypes.string_at(filled.data, filled.length))

    def import_graph(self, graph_def: bytes) -> None:
        buffer = self.call("TF_NewBufferFromString", graph_def, c_size_t(len(graph_def)))
        options = self.new("ImportGraphDefOptions")
        self.checked("TF_GraphImportGraphDef", self.graph, self.own("Buffer", buffer), options)
        session = self.checked("TF_NewSession", self.graph, self.options)
        self.session = self.own("Session", session, self.status)

    def output(self, name: str) -> Output:
        node, _, index = name.partition(":")
        operation = self.call("TF_GraphOperationByName", self.graph, node.encode())
        return Output(operation, int(index or 0))

    def fenced(self, data: bytes) -> c_void_p:
        """A read-only copy, as close before an unreadable page as its alignment allows."""
        page = mmap.PAGESIZE
        size = len(data) // page * page + page
        memory = self.cleanup.enter_context(mmap.mmap(-1, size + page))
        offset = (size - len(data)) // ALIGNMENT * ALIGNMENT
        memory[offset : offset + len(data)] = data
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        protect = ctypes.CDLL(None).mprotect
        protect(c_void_p(start), c_size_t(size), mmap.PROT_READ)
        protect(c_void_p(start + size), c_size_t(page), 0)
        return c_void_p(start + offset)

    def tensor(self, values: Any) -> Handle:
        if values.dtype.kind == "S":
            dtype = STRING
            strings = [ctypes.create_string_buffer(STRING_BYTES) for _ in values.flat]
            for string, text in zip(strings, map(bytes, values.flat), strict=True):
                self.call("TF_StringCopy", string, text, c_size_t(len(text)))
                self.cleanup.callback(self.call, "TF_StringDealloc", string)
            data = b"".join(string.raw for string in strings)
        else:
            dtype, data = dtypes.as_dtype(values.dtype).as_datatype_enum, values.tobytes()
        shape = (array(c_int64, values.shape), values.ndim)
        return self.new("Tensor", dtype, *shape, self.fenced(data), c_size_t(len(data)), None, None)

    def string_at(self, address: int) -> bytes:
        data = self.call("TF_StringGetDataPointer", c_void_p(address))
        return ctypes.string_at(data, self.call("TF_StringGetSize", c_void_p(address)))

    def values(self, tensor: Handle) -> Any:
        shape = [self.call("TF_Dim", tensor, i) for i in range(self.call("TF_NumDims", tensor))]
        dtype, start = self.call("TF_TensorType", tensor), self.call("TF_TensorData", tensor).value
        size = self.call("TF_TensorByteSize", tensor)
        if dtype == STRING:
            strings = map(self.string_at, range(start, start + size, STRING_BYTES))
            return np.array(list(strings), bytes).reshape(shape)
        element = dtypes.as_dtype(dtype).as_numpy_dtype
        return np.frombuffer(ctypes.string_at(start, size), element).reshape(shape)

    def run(self, feeds: dict[str, Any], fetches: list[str], targets: list[str]) -> list[Any]:
        results = (Handle * len(fetches))()
        self.checked(
            "TF_SessionRun",
            self.session,
            None,
            array(Output, [self.output(name) for name in feeds]),
            array(Handle, [self.tensor(values) for values in feeds.values()]),
            len(feeds),
            array(Output, [self.output(name) for name in fetches]),
            byref(results),
            len(fetches),
            array(Handle, [self.output(name).oper for name in targets]),
            len(targets),
            None,
        )
        return [self.values(self.own("Tensor", result)) for result in results]


def load(client: Client, case: Case) -> Any:
    """Makes the client's session ready, and gives the model's MetaGraph if it has signatures."""
    if case.model.is_dir():
        return client.load_saved_model(case.model, case.spec["tags"])
    content = case.model.read_bytes()
    if case.model.suffix == ".pbtxt":
        client.import_graph(text_format.Parse(content, graph_pb2.GraphDef()).SerializeToString())
    elif case.model.suffix == ".meta":
        meta_graph = meta_graph_pb2.MetaGraphDef.FromString(content)
        client.import_graph(meta_graph.graph_def.SerializeToString())
        if "checkpoint" in case.spec:
            saver = meta_graph.saver_def
            prefix = np.array(bytes(case.folder / case.spec["checkpoint"]))
            client.run({saver.filename_tensor_name: prefix}, [], [saver.restore_op_name])
    else:
        client.import_graph(content)
    return None


def check(library: ctypes.CDLL, case: Case) -> None:
    with ExitStack() as cleanup:
        client = Client(library, cleanup)
        names = case.tensor_names(load(client, case))
        feeds = case.feeds(names["inputs"])
        for op in case.spec.get("init", []):
            client.run(feeds, [], [op])
        results = client.run(feeds, list(names["outputs"].values()), [])
        compare(dict(zip(names["outputs"], results, strict=True)), case)


def main() -> int:
    built = Path(__file__).parents[1] / "build/compat/libtensorflow.so.2"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="cases, or folders of cases")
    parser.add_argument("--library", type=Path, default=built)
    arguments = parser.parse_args()
    library = ctypes.CDLL(str(arguments.library))

    cases = find_cases(arguments.folders)
    failed = 0
    threading.stack_size(STACK_BYTES)
    with ThreadPoolExecutor(1) as host:
        for case in cases:
            if error := host.submit(check, library, case).exception():
                failed += 1
                print(case.folder.name, "-", " ".join(str(error).split())[:400], flush=True)
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 0 if cases and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
