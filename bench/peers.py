"""The runtimes that Tenon is compared with.

A peer has one or more routes, which are ways to run a workload, and is credited with the fastest.
Each peer runs in a process of its own, since a thread pool is sized once.
"""

import functools
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from workload import INPUT_NODE, OUTPUT_NODE, Array, MemoryWatch, Start, Workload

Runner = Callable[[], Array]

WARM_UP_SHARE = 0.25


@functools.cache
def import_tensorflow(threads: int) -> Any:
    """TensorFlow with oneDNN on. A process can do this for only one number of threads."""
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="1", CUDA_VISIBLE_DEVICES="")
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return tf


def session_config(tf: Any, threads: int) -> Any:
    # A negative count runs ops on the caller's thread, which saves two hand-overs per run.
    return tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads,
        inter_op_parallelism_threads=-1,
        allow_soft_placement=True,
    )


def session_callable(session: Any, feeds: list[str], fetches: list[str]) -> Any:
    """The public make_callable falls back to the slower Session.run as soon as there is a feed."""
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    return session._make_callable_from_options(CallableOptions(feed=feeds, fetch=fetches))


def fixed_graph(tf: Any, workload: Workload, value: Array) -> Any:
    """The frozen graph, whose input has the shape of `value`."""
    graph_def = tf.compat.v1.GraphDef.FromString(workload.frozen.read_bytes())
    placeholder = next(node for node in graph_def.node if node.name == INPUT_NODE)
    placeholder.attr["shape"].shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
    return graph_def


def import_frozen(tf: Any, workload: Workload, value: Array) -> None:
    tf.import_graph_def(fixed_graph(tf, workload, value), name="")


def tensorflow_session(tf: Any, workload: Workload, value: Array, threads: int) -> Runner:
    with tf.Graph().as_default():
        import_frozen(tf, workload, value)
        session = tf.compat.v1.Session(config=session_config(tf, threads))
    call = session_callable(session, [f"{INPUT_NODE}:0"], [f"{OUTPUT_NODE}:0"])
    return lambda: call(value)[0]


def tensorflow_function(tf: Any, workload: Workload, value: Array, threads: int) -> Runner:
    whole = tf.compat.v1.wrap_function(lambda: import_frozen(tf, workload, value), [])
    function, tensor = whole.prune(f"{INPUT_NODE}:0", f"{OUTPUT_NODE}:0"), tf.constant(value)
    return lambda: function(tensor).numpy()


def converted(path: Path) -> str:
    if not path.exists():
        raise FileNotFoundError(f"it was not converted; see {path.with_suffix('.failure')}")
    return str(path)


def import_onnx_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def onnx_runtime(ort: Any, workload: Workload, value: Array, threads: int) -> Runner:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    session = ort.InferenceSession(converted(workload.onnx), options, ["CPUExecutionProvider"])
    result: Array = np.empty_like(np.load(workload.expected))
    binding = session.io_binding()
    binding.bind_cpu_input(session.get_inputs()[0].name, value)
    binding.bind_output(
        session.get_outputs()[0].name, "cpu", 0, result.dtype, result.shape, result.ctypes.data
    )

    def run() -> Array:
        session.run_with_iobinding(binding)
        return result

    return run


def import_openvino() -> Any:
    # Importing its converter sends telemetry. This makes that import fail, which OpenVINO allows.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    return openvino


@functools.cache
def openvino_core() -> Any:
    """With the CPU's plugin loaded, which counts as part of importing the library."""
    core = import_openvino().Core()
    core.get_property("CPU", "FULL_DEVICE_NAME")
    return core


def openvino(core: Any, model: Path, value: Array, threads: int) -> Runner:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others.
        "ENABLE_CPU_PINNING": False,  # Pinning adds microseconds to each run.
    }
    request = core.compile_model(converted(model), "CPU", settings).create_infer_request()
    request.get_input_tensor().data[...] = value
    result: Array = request.get_output_tensor().data
    # The native method, without the Python wrapper's handling of inputs and outputs.
    infer = super(type(request), request).infer

    def run() -> Array:
        infer({}, True, False)
        return result

    return run


@dataclass(frozen=True)
class Route:
    peer: str
    library: Callable[[int], Any]  # Imports it, for a number of threads.
    load: Callable[[Any, Workload, Array, int], Runner]


ROUTES = {
    "TensorFlow's session": Route("TensorFlow", import_tensorflow, tensorflow_session),
    "TensorFlow's function": Route("TensorFlow", import_tensorflow, tensorflow_function),
    "ONNX Runtime": Route("ONNX Runtime", lambda _: import_onnx_runtime(), onnx_runtime),
    "OpenVINO from TensorFlow": Route(
        "OpenVINO",
        lambda _: openvino_core(),
        lambda core, workload, *rest: openvino(core, workload.ir_from_tensorflow, *rest),
    ),
    "OpenVINO from ONNX": Route(
        "OpenVINO",
        lambda _: openvino_core(),
        lambda core, workload, *rest: openvino(core, workload.ir_from_onnx, *rest),
    ),
}
PEERS = list(dict.fromkeys(route.peer for route in ROUTES.values()))


def run_times(run: Callable[[], object], seconds: float, least_runs: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < least_runs:
        run()
        times.append(time.perf_counter() - start)
    return times


def warm_median(run: Callable[[], object], seconds: float) -> float:
    """In milliseconds. It returns once this process's threads have stopped spinning."""
    run_times(run, WARM_UP_SHARE * seconds, 1)
    median = statistics.median(run_times(run, seconds, 1))
    nap, deadline = 0.005, time.perf_counter() + 2
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(nap)  # Longer than a tick, at which other threads' time is counted.
        if time.process_time() - used < 0.1 * nap:
            break
    return 1e3 * median


# In a peer's process, the latest workload of each route.
_runners: dict[str, Runner] = {}


def _load(name: str, workload: Workload, threads: int) -> Start:
    _runners.pop(name, None)
    library, value = ROUTES[name].library(threads), np.load(workload.input)
    memory, began = MemoryWatch(os.getpid()), time.perf_counter()
    try:
        run = ROUTES[name].load(library, workload, value, threads)
        result = run()
    except Exception as error:  # The peers' own kinds cannot all be sent to the parent.
        raise SystemExit(f"{name} cannot run {workload.name}: {error}") from None
    start = memory.finish(1e3 * (time.perf_counter() - began))
    workload.check(result, name)
    _runners[name] = run
    return start


def _time(name: str, seconds: float) -> float:
    return warm_median(_runners[name], seconds)


def _set_up(only_avx2: bool) -> None:
    """Logs would break up the table. An exception still reaches the parent."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    if only_avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"  # Both TensorFlow and OpenVINO obey it.


def new_process(only_avx2: bool = False) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _set_up, (only_avx2,))


@functools.cache
def process_for(peer: str, threads: int, only_avx2: bool = False) -> ProcessPoolExecutor:
    return new_process(only_avx2)


class PeerTimer:
    """A route with a workload loaded and checked, until the process loads that route again."""

    def __init__(
        self, route: str, workload: Workload, threads: int, process: ProcessPoolExecutor
    ) -> None:
        self.route, self.process = route, process
        self.start = process.submit(_load, route, workload, threads).result()

    def time(self, seconds: float) -> float:
        return self.process.submit(_time, self.route, seconds).result()


def routes_of(peer: str) -> list[str]:
    return [name for name, route in ROUTES.items() if route.peer == peer]


def time_peer(peer: str, workload: Workload, threads: int) -> float:
    """The median of warm runs by the faster route, in milliseconds."""
    process = process_for(peer, threads)
    return min(PeerTimer(route, workload, threads, process).time(0.5) for route in routes_of(peer))
