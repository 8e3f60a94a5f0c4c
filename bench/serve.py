"""The server's rate, start and memory, and how it takes overload. The load is on the same machine.

It needs wrk and nginx. The baseline is a Python server around TensorFlow: tensorflow_server.py.
"""

import argparse
import contextlib
import http.client
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from preparation import write_missing_models
from report import Row, print_table
from workload import BUILD, TENON, Workload

HOST = "127.0.0.1"
PREDICT = "/v1/models/default:predict"
PARTS = ("small", "large", "batching", "start", "overload")


@dataclass
class Running:
    process: subprocess.Popen[bytes]
    grpc_port: int
    port: int
    ready_seconds: float


@contextlib.contextmanager
def running(command: Callable[[int, int], Sequence[object]]) -> Iterator[Running]:
    """`command` takes a port for gRPC and one for HTTP."""
    with socket.create_server((HOST, 0)) as first, socket.create_server((HOST, 0)) as second:
        grpc_port, port = first.getsockname()[1], second.getsockname()[1]
    words = list(map(str, command(grpc_port, port)))
    start = time.perf_counter()
    process = subprocess.Popen(words, stderr=subprocess.DEVNULL)
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex((HOST, port)) == 0:
                    break
            time.sleep(0.001)
        else:
            raise SystemExit(f"cannot start {' '.join(words)}")
        yield Running(process, grpc_port, port, time.perf_counter() - start)
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def tenon_server(workload: Workload, *flags: str) -> Iterator[Running]:
    with tempfile.TemporaryDirectory() as base:
        Path(base, "1").symlink_to(workload.saved_model.resolve())
        words = [BUILD / "compat/tensorflow_model_server", f"--model_base_path={base}", *flags]
        words.append(f"--host={HOST}")
        with running(lambda a, b: [*words, f"--port={a}", f"--rest_api_port={b}"]) as server:
            yield server


def python_server(workload: Workload) -> contextlib.AbstractContextManager[Running]:
    script = Path(__file__).with_name("tensorflow_server.py")
    return running(lambda _, port: [sys.executable, script, workload.saved_model, port])


@contextlib.contextmanager
def nginx(reply: str) -> Iterator[Running]:
    with tempfile.TemporaryDirectory() as folder:

        def command(_: int, port: int) -> list[str]:
            kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
            paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
            Path(folder, "config").write_text(
                f"daemon off; worker_processes auto; pid {folder}/pid; events {{}}"
                f" http {{ access_log off; keepalive_requests 100000000; {paths}"
                f" server {{ listen {HOST}:{port}; return 200 '{reply}'; }} }}"
            )
            return ["/usr/sbin/nginx", "-e", f"{folder}/log", "-c", f"{folder}/config"]

        with running(command) as server:
            yield server


def json_body(workload: Workload) -> str:
    """As a Python client writes it, with all the digits of a float64."""
    row = {key: value[0].tolist() for key, value in workload.inputs().items()}
    return json.dumps({"instances": [row]})


def checked_reply(server: Running, workload: Workload) -> str:
    connection = http.client.HTTPConnection(HOST, server.port)
    connection.request("POST", PREDICT, json_body(workload))
    reply = connection.getresponse().read().decode()
    connection.close()
    workload.check(np.array(json.loads(reply)["predictions"], np.float32), "The server")
    return reply


def rest_rate(server: Running, workload: Workload, clients: int, seconds: int) -> float:
    checked_reply(server, workload)
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f'wrk.method = "POST"\nwrk.body = [==[{json_body(workload)}]==]\n')
        script.flush()
        words = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}", "--timeout=30", "-s", script.name]
        printed = subprocess.check_output(
            [*words, f"http://{HOST}:{server.port}{PREDICT}"], text=True
        )
    if "Non-2xx" in printed or "Socket errors" in printed:
        raise SystemExit(f"some requests failed:\n{printed}")
    return float(printed.split("Requests/sec:")[1].split()[0])


@contextlib.contextmanager
def grpc_predict(server: Running, workload: Workload) -> Iterator[tuple[Any, bytes]]:
    """The method, and a request that is serialised once, so that the client takes little time."""
    from tensorflow import make_ndarray, make_tensor_proto
    from tensorflow_serving.apis import predict_pb2

    tensors = {key: make_tensor_proto(value) for key, value in workload.inputs().items()}
    request = predict_pb2.PredictRequest(model_spec={"name": "default"}, inputs=tensors)
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(f"{HOST}:{server.grpc_port}", options) as channel:
        method = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
        response = predict_pb2.PredictResponse.FromString(method(request.SerializeToString()))
        workload.check(make_ndarray(*response.outputs.values()), "The server")
        yield method, request.SerializeToString()


def grpc_rate(server: Running, workload: Workload, clients: int, seconds: int) -> float:
    with grpc_predict(server, workload) as (method, request), ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()

        def call_repeatedly(_: int) -> int:
            count = 0
            while time.perf_counter() < start + seconds:
                method(request)
                count += 1
            return count

        return sum(pool.map(call_repeatedly, range(clients))) / (time.perf_counter() - start)


def rates(reference: str, found: dict[str, float]) -> Iterator[Row]:
    for name, rate in found.items():
        yield {"server": name, "requests/s": rate, "ratio": rate / found[reference]}


def baseline(workload: Workload, clients: int, seconds: int) -> dict[str, float]:
    with python_server(workload) as server:
        return {"Python, JSON": rest_rate(server, workload, clients, seconds)}


def small(seconds: int) -> None:
    workload, clients = Workload.named("mlp"), 32
    with tenon_server(workload) as server:
        found = {"Tenon, JSON": rest_rate(server, workload, clients, seconds)}
        reply = checked_reply(server, workload)
    with nginx(reply) as server:
        found["nginx"] = rest_rate(server, workload, clients, seconds)
    found |= baseline(workload, clients, seconds)
    print_table(f"mlp, with {clients} clients", rates("nginx", found))


def in_process(workload: Workload) -> Any:
    words = [str(TENON), "bench", str(workload.saved_model), "--json", *workload.input_flags()]
    return json.loads(subprocess.check_output(words))


def large(seconds: int) -> None:
    workload, clients = Workload.named("resnet50"), 4
    found = {"in process": 1000 / in_process(workload)["median_ms"]}
    with tenon_server(workload) as server:
        found["Tenon, gRPC"] = grpc_rate(server, workload, clients, seconds)
        found["Tenon, JSON"] = rest_rate(server, workload, clients, seconds)
    found |= baseline(workload, clients, seconds)
    print_table(f"resnet50, with {clients} clients", rates("in process", found))


def batching(seconds: int) -> None:
    workload, clients = Workload.named("minilm_short"), 16
    found = {}
    for name, flags in {"Tenon, JSON": [], "Tenon, batched": ["--enable_batching"]}.items():
        with tenon_server(workload, *flags) as server:
            found[name] = rest_rate(server, workload, clients, seconds)
    found |= baseline(workload, clients, seconds)
    print_table(f"minilm_short, with {clients} clients", rates("Tenon, JSON", found))


def resident_megabytes(server: Running) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) * 1024 / 1e6


def start_of(workload: Workload) -> Row:
    loads, starts = [], []
    for _ in range(5):
        began = time.perf_counter()
        words = [str(TENON), "run", str(workload.saved_model), *workload.input_flags()]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        loads.append(time.perf_counter() - began)
        with tenon_server(workload) as server:
            starts.append(server.ready_seconds)
    with tenon_server(workload) as server:
        checked_reply(server, workload)
        time.sleep(4)  # An idle server gives back what its runs have used.
        idle = resident_megabytes(server)
    return {
        "model": workload.name,
        "tenon run ms": statistics.median(loads) * 1000,
        "ready ms": statistics.median(starts) * 1000,
        "weights MB": workload.weight_megabytes(),
        "command MB": in_process(workload)["peak_memory_bytes"] / 1e6,
        "idle MB": idle,
    }


def start(_: int) -> None:
    workloads = map(Workload.named, ("mlp", "minilm_short", "resnet50"))
    print_table("From the start of the process, and resident memory", map(start_of, workloads))


def overload(seconds: int) -> None:
    """Requests come at ten times the rate that the server can answer, whether or not it has."""
    workload, clients = Workload.named("minilm"), 4
    with tenon_server(workload) as server:
        before = grpc_rate(server, workload, clients, seconds)
        waits: dict[Any, list[float]] = {grpc.StatusCode.OK: [], grpc.StatusCode.UNAVAILABLE: []}
        with grpc_predict(server, workload) as (method, request):
            began, calls = time.perf_counter(), []
            for number in range(count := int(10 * before * seconds)):
                time.sleep(max(0, began + number / (10 * before) - time.perf_counter()))
                sent = time.perf_counter()
                calls.append(method.future(request))
                calls[-1].add_done_callback(
                    lambda call, sent=sent: waits[call.code()].append(time.perf_counter() - sent)
                )
            offered = count / (time.perf_counter() - began)
            if {call.code() for call in calls} != set(waits):
                raise SystemExit("the server must answer some requests, and refuse the others")
        after = grpc_rate(server, workload, clients, seconds)
    rows = [
        {"outcome": code.name, "requests": len(times)}
        | {f"{rank}% ms": float(np.percentile(times, rank)) * 1000 for rank in (50, 99)}
        for code, times in waits.items()
    ]
    title = f"minilm: {before:.0f} requests/s before, {offered:.0f} offered, {after:.0f} after"
    print_table(title, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seconds", type=int, default=5, help="of each measurement")
    arguments = parser.parse_args()
    parts = dict(zip(PARTS, (small, large, batching, start, overload), strict=True))
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    write_missing_models(["mlp", "resnet50", "minilm", "minilm_short"])
    for name in arguments.parts or PARTS:
        parts[name](arguments.seconds)


if __name__ == "__main__":
    main()
