"""The runtimes that Tenon is compared with.

A peer has one or more routes, which are ways to run a workload, and is credited with the fastest.
Each route runs in a process of its own, since a thread pool is sized once.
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
from tenon_timers import MemoryWatch, Start
from workload import OUTPUT_NODE, Array, Inputs, Workload

Runner = Callable[[], Array]

WARM_UP_SHARE = 0.25
# The only route for a text generator, which cannot be frozen or converted.
TENSORFLOW_SIGNATURE = "TensorFlow's signature"
TENON_MODULE = "Tenon's Python module"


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


def tensor_names(inputs: Inputs) -> list[str]:
    return [f"{name}:0" for name in inputs]


def fixed_graph(tf: Any, workload: Workload, inputs: Inputs) -> Any:
    """The frozen graph, whose placeholders have the shapes of `inputs`."""
    graph_def = tf.compat.v1.GraphDef.FromString(workload.frozen.read_bytes())
    for node in graph_def.node:
        if node.name in inputs:
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(inputs[node.name].shape).as_proto())
    return graph_def


def import_frozen(tf: Any, workload: Workload, inputs: Inputs) -> None:
    tf.import_graph_def(fixed_graph(tf, workload, inputs), name="")


def fixed_function(tf: Any, workload: Workload, inputs: Inputs) -> Any:
    whole = tf.compat.v1.wrap_function(lambda: import_frozen(tf, workload, inputs), [])
    return whole.prune(tensor_names(inputs), f"{OUTPUT_NODE}:0")


def tensorflow_session(
    tf: Any, workload: Workload, inputs: Inputs, threads: int, fuses: bool = True
) -> Runner:
    config = session_config(tf, threads)
    if not fuses:
        rewrites = config.graph_options.rewrite_options
        rewrites.remapping = rewrites.OFF
    with tf.Graph().as_default():
        import_frozen(tf, workload, inputs)
        session = tf.compat.v1.Session(config=config)
    call = session_callable(session, tensor_names(inputs), [f"{OUTPUT_NODE}:0"])
    values = tuple(inputs.values())
    return lambda: call(*values)[0]


def tensorflow_function(tf: Any, workload: Workload, inputs: Inputs, threads: int) -> Runner:
    function, values = fixed_function(tf, workload, inputs), [*map(tf.constant, inputs.values())]
    return lambda: function(*values).numpy()


def tensorflow_signature(tf: Any, workload: Workload, inputs: Inputs, threads: int) -> Runner:
    model = tf.saved_model.load(str(workload.saved_model))
    values = {name: tf.constant(value) for name, value in inputs.items()}
    return lambda: model.signatures["serving_default"](**values)["y"].numpy()


def input_named(name: str, inputs: Inputs) -> Array:
    """A converter keeps a placeholder's name, with or without its ":0"."""
    return inputs[name.removesuffix(":0")]


def converted(path: Path) -> str:
    if not path.exists():
        raise FileNotFoundError(f"it was not converted; see {path.with_suffix('.failure')}")
    return str(path)


def import_onnx_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def onnx_runtime(ort: Any, model: Path, workload: Workload, inputs: Inputs, threads: int) -> Runner:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    session = ort.InferenceSession(converted(model), options, ["CPUExecutionProvider"])
    result: Array = np.empty_like(np.load(workload.expected))
    binding = session.io_binding()
    for port in session.get_inputs():
        binding.bind_cpu_input(port.name, input_named(port.name, inputs))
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


def openvino(core: Any, model: Path, inputs: Inputs, threads: int, numbers: str = "f32") -> Runner:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": numbers,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others.
        "ENABLE_CPU_PINNING": False,  # Pinning adds microseconds to each run.
    }
    request = core.compile_model(converted(model), "CPU", settings).create_infer_request()
    for port in request.model_inputs:
        request.get_tensor(port).data[...] = input_named(port.any_name, inputs)
    result: Array = request.get_output_tensor().data
    # The native method, without the Python wrapper's handling of inputs and outputs.
    infer = super(type(request), request).infer

    def run() -> Array:
        infer({}, True, False)
        return result

    return run


def import_litert() -> Any:
    from ai_edge_litert import interpreter

    return interpreter


def litert(library: Any, model: Path, inputs: Inputs, threads: int) -> Runner:
    """The interpreter hands all that it can to XNNPACK."""
    interpreter = library.Interpreter(
        converted(model),
        num_threads=threads,
        experimental_default_delegate_latest_features=True,
    )
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], input_named(port["name"], inputs))
    output = interpreter.tensor(interpreter.get_output_details()[0]["index"])
    # The native method, without the Python wrapper's check that no view of a tensor is held.
    invoke = interpreter._interpreter.Invoke

    def run() -> Array:
        invoke()
        result: Array = output()
        return result

    return run


def import_tenon() -> Any:
    import tenon

    return tenon


def tenon_module(tenon: Any, workload: Workload, inputs: Inputs, threads: int) -> Runner:
    model = tenon.load(workload.saved_model, threads=threads)
    [key] = model.signatures["serving_default"].outputs
    return lambda: model(inputs)[key]


@dataclass(frozen=True)
class Route:
    peer: str
    library: Callable[[int], Any]  # Imports it, for a number of threads.
    load: Callable[[Any, Workload, Inputs, int], Runner]
    fallback: str | None = None  # A slower route, which is tried only if this one fails.
    precision: str = "float32"


def onnx_runtime_route(model: str, precision: str = "float32") -> Route:
    """`model` is the attribute of a workload that names the file, here and below."""
    return Route(
        "ONNX Runtime",
        lambda _: import_onnx_runtime(),
        lambda ort, workload, *rest: onnx_runtime(ort, getattr(workload, model), workload, *rest),
        precision=precision,
    )


def openvino_route(model: str, precision: str = "float32") -> Route:
    numbers = {"float32": "f32", "bfloat16": "bf16"}[precision]
    return Route(
        "OpenVINO",
        lambda _: openvino_core(),
        lambda core, workload, inputs, threads: openvino(
            core, getattr(workload, model), inputs, threads, numbers
        ),
        precision=precision,
    )


def litert_route(model: str, precision: str = "float32") -> Route:
    return Route(
        "LiteRT",
        lambda _: import_litert(),
        lambda library, workload, *rest: litert(library, getattr(workload, model), *rest),
        precision=precision,
    )


ROUTES = {
    "TensorFlow's session": Route(
        "TensorFlow", import_tensorflow, tensorflow_session, fallback="TensorFlow without fusion"
    ),
    # With oneDNN, TensorFlow 2.19 fuses BERT's layer norm with the wrong epsilon.
    "TensorFlow without fusion": Route(
        "TensorFlow", import_tensorflow, functools.partial(tensorflow_session, fuses=False)
    ),
    "TensorFlow's function": Route("TensorFlow", import_tensorflow, tensorflow_function),
    "ONNX Runtime": onnx_runtime_route("onnx"),
    "ONNX Runtime in int8": onnx_runtime_route("onnx_int8", "int8"),
    "OpenVINO from TensorFlow": openvino_route("ir_from_tensorflow"),
    "OpenVINO from ONNX": openvino_route("ir_from_onnx"),
    "OpenVINO from TensorFlow in bfloat16": openvino_route("ir_from_tensorflow", "bfloat16"),
    "OpenVINO from ONNX in bfloat16": openvino_route("ir_from_onnx", "bfloat16"),
    "LiteRT": litert_route("tflite"),
    "LiteRT in int8": litert_route("tflite_int8", "int8"),
    TENSORFLOW_SIGNATURE: Route("TensorFlow's signature", import_tensorflow, tensorflow_signature),
    # Two builds of Tenon are compared through the module, since every release offers that alike.
    TENON_MODULE: Route("Tenon", lambda _: import_tenon(), tenon_module),
}
PEERS = ["TensorFlow", "ONNX Runtime", "OpenVINO", "LiteRT"]


def run_times(run: Callable[[], Any], seconds: float) -> tuple[list[float], Any]:
    """The seconds that each run took, of at least one, and the last one's result."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        result = run()
        end = time.perf_counter()
        times.append(end - start)
        if end >= deadline:
            return times, result
        del result  # So that the next run can reuse its memory.


def warm_median(
    run: Callable[[], Any], seconds: float, check: Callable[[Any], object] | None = None
) -> float:
    """In milliseconds. It returns once this process's threads have stopped spinning.

    `check` gets the last result, which shows whether earlier runs spoilt an input or some state.
    """
    run_times(run, WARM_UP_SHARE * seconds)
    times, result = run_times(run, seconds)
    if check:
        check(result)
    nap, deadline = 0.005, time.perf_counter() + 2
    while time.perf_counter() < deadline:
        used = time.process_time()
        time.sleep(nap)  # Longer than a tick, at which other threads' time is counted.
        if time.process_time() - used < 0.1 * nap:
            break
    return 1e3 * statistics.median(times)


# In a route's process: the route, its latest workload, and what runs that.
_loaded: tuple[str, Workload, Runner] | None = None


def _load(name: str, workload: Workload, threads: int, pause: float) -> Start:
    global _loaded
    _loaded = None
    library, inputs = ROUTES[name].library(threads), workload.inputs()
    time.sleep(pause)
    memory, began = MemoryWatch(os.getpid()), time.perf_counter()
    try:
        run = ROUTES[name].load(library, workload, inputs, threads)
        result = run()
    except Exception as error:  # The peers' own kinds cannot all be sent to the parent.
        raise SystemExit(f"{name} cannot run {workload.name}: {error}") from None
    start = memory.finish(1e3 * (time.perf_counter() - began))
    workload.check(result, name, ROUTES[name].precision)
    _loaded = name, workload, run
    return start


def _time(seconds: float) -> float:
    assert _loaded
    name, workload, run = _loaded
    return warm_median(
        run, seconds, lambda result: workload.check(result, name, ROUTES[name].precision)
    )


def _error() -> float:
    assert _loaded
    name, workload, run = _loaded
    return workload.check(run(), name, ROUTES[name].precision)


def _set_up(only_avx2: bool, build: Path | None) -> None:
    """Logs would break up the table. An exception still reaches the parent."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    if only_avx2:
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"  # Both TensorFlow and OpenVINO obey it.
    if build:
        sys.path.insert(0, str(build / "python"))


def new_process(only_avx2: bool = False, build: Path | None = None) -> ProcessPoolExecutor:
    """`build` is the build folder whose Python module the process imports as `tenon`."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, _set_up, (only_avx2, build))


@functools.cache
def process_for(route: str, threads: int, only_avx2: bool = False) -> ProcessPoolExecutor:
    return new_process(only_avx2)


class RouteTimer:
    """A route with a workload loaded and checked, until its process loads another.

    Loading goes on in the background, after `pause` seconds, so several routes can load at once.
    """

    def __init__(
        self,
        route: str,
        workload: Workload,
        threads: int,
        process: ProcessPoolExecutor,
        pause: float = 0,
    ) -> None:
        self.peer, self.fallback = ROUTES[route].peer, ROUTES[route].fallback
        self.process = process
        self.loading = process.submit(_load, route, workload, threads, pause)

    @property
    def start(self) -> Start:
        """Waits for the first result, and raises SystemExit if there is none or it is wrong."""
        return self.loading.result()

    def works(self) -> bool:
        """Waits for the first result. A route that fails, or gives a wrong one, is reported."""
        if failure := self.loading.exception():
            print(f"  ({' '.join(str(failure).split())[:200]})")
        return failure is None

    def time(self, seconds: float) -> float:
        self.loading.result()
        return self.process.submit(_time, seconds).result()

    def error(self) -> float:
        """The relative error of its result."""
        return self.process.submit(_error).result()


def routes_of(*peers: str, precision: str = "float32") -> list[str]:
    """Without their fallbacks."""
    fallbacks = {route.fallback for route in ROUTES.values()}
    return [
        name
        for name, route in ROUTES.items()
        if route.peer in peers and route.precision == precision and name not in fallbacks
    ]


def time_peer(peer: str, workload: Workload, threads: int) -> float:
    """The median of warm runs by the faster route, in milliseconds."""
    return min(
        RouteTimer(route, workload, threads, process_for(route, threads)).time(0.5)
        for route in routes_of(peer)
    )
