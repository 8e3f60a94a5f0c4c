"""Deadlines, overload, metrics and shutdown."""

import contextlib
import json
import re
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from serve.servers import (
    HOST,
    ROOT,
    Server,
    exchange,
    free_ports,
    is_listening,
    predict_request,
    wait_for,
)

FOREVER = 1 << 60
SPIN = {"signature_name": "spin", "inputs": FOREVER}


def spin(server, timeout=None):
    """Starts a call that runs until it is stopped."""
    request = predict_request({"steps": np.int64(FOREVER)}, "spin")
    return server.prediction.Predict.future(request, timeout)


def test_deadlines_stop_the_run(base):
    with Server(model_base_path=base, rest_api_timeout_in_ms=300, grpc_timeout_in_ms=50) as server:
        # After quick runs, the thread that reads requests tries the next one itself.
        for _ in range(20):
            server.rest("m:predict", SPIN | {"inputs": 0})
        status, answer = server.rest("m:predict", SPIN)
        assert status == 504 and "deadline of 0.3 s" in answer["error"]
        assert "deadline of 0.05 s" in spin(server).details()
        assert spin(server, timeout=0.2).code() == grpc.StatusCode.DEADLINE_EXCEEDED
        wait_for(lambda: server.pending() == 0)


def test_a_client_that_leaves_frees_its_worker(base):
    with Server(model_base_path=base, rest_api_timeout_in_ms=0) as server:
        call = spin(server)
        with socket.create_connection((HOST, server.port)) as client:
            body = json.dumps(SPIN)
            head = f"POST /v1/models/m:predict HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
            client.sendall((head + body).encode())
            wait_for(lambda: server.pending() == 2)
        call.cancel()
        cancelled = ':tensorflow:serving:request_count{model_name="m",status="CANCELLED"}'
        wait_for(lambda: server.metric(cancelled) == 2)


@pytest.mark.parametrize(
    ("flags", "taken"), [({"max_pending_requests": 3}, 3), ({"max_queue_seconds": 0}, 17)]
)
def test_a_full_queue_sheds_load_and_recovers(base, flags, taken):
    with Server(model_base_path=base, workers=1, **flags) as server:
        server.predict({"x": np.float32(1)})
        server.predict({"x": np.float32(1)})
        calls = [spin(server) for _ in range(10 * taken)]
        wait_for(lambda: sum(call.done() for call in calls) == 9 * taken)
        assert {call.code() for call in calls if call.done()} == {grpc.StatusCode.UNAVAILABLE}
        assert server.rest("m:predict", SPIN) == (
            503,
            {"error": "the server's queue is full; try again later"},
        )
        assert exchange(server.port, "/healthz").status == 200
        assert server.states() == {1: "AVAILABLE"}
        for call in calls:
            call.cancel()
        wait_for(lambda: server.pending() == 0)
        assert server.outputs([1] * 5000) == [3] * 5000


def test_metrics(base, tmp_path):
    name = 'a"\\\n}'
    with Server(model_base_path=base, model_name=name) as server:
        server.predict({"x": np.float32(1)}, model=name)
        server.outputs(1, model="a%22%5C%0A%7D")
        server.rest("a%22%5C%0A%7D:predict", {})
        for number in range(3):
            server.rest(f"unknown{number}:predict", {})
        text = server.metrics()
        assert all(line.startswith("tenon: ") for line in server.log().splitlines())

    value = r'"(?:[^"\\\n]|\\["\\])*"'
    line = rf"# TYPE [\w:]+ \w+|[\w:]+(\{{(\w+={value},?)+\}})? [\d.e+-]+"
    assert all(re.fullmatch(line, each) for each in text.splitlines())
    model = r'model_name="a\"\\\\n}"'
    for expected in [
        f'request_count{{{model},status="OK"}} 2',
        f'request_count{{{model},status="INVALID_ARGUMENT"}} 1',
        'request_count{model_name="",status="NOT_FOUND"} 3',
        f'request_latency_count{{{model},API="Predict",entrypoint="GRPC"}} 1',
        f'request_latency_bucket{{{model},API="predict",entrypoint="REST",le="+Inf"}} 1',
    ]:
        assert f":tensorflow:serving:{expected}\n" in text

    (tmp_path / "config").write_text('prometheus_config { enable: true, path: "/metrics" }')
    with Server(model_base_path=base, monitoring_config_file=tmp_path / "config") as server:
        assert exchange(server.port, "/metrics").data.startswith(b"# TYPE")


def test_sigterm_finishes_what_is_in_flight(base, tmp_path):
    # The request over gRPC waits for its batch to fill, which takes the rest of the other's body.
    (path := tmp_path / "parameters").write_text(
        "max_batch_size { value: 2 } batch_timeout_micros { value: 600000000 }"
    )
    with (
        Server(model_base_path=base, enable_batching=1, batching_parameters_file=path) as server,
        socket.create_connection((HOST, server.port)) as client,
    ):
        client.sendall(
            b"POST /v1/models/m:predict HTTP/1.1\r\nHost: m\r\nContent-Length: 15\r\n\r\n"
        )
        call = server.prediction.Predict.future(predict_request({"x": np.float32([1])}))
        watch = server.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(watch) == b"\x08\x01"
        wait_for(lambda: server.pending() == 1)
        server.process.terminate()
        assert next(watch) == b"\x08\x02"
        wait_for(lambda: not is_listening(server.port))
        client.sendall(b'{"inputs": [5]}')
        with client.makefile("rb") as stream:
            response = stream.read()
        assert b"Connection: close" in response and response.endswith(b'{"outputs": [7.0]}\n')
        assert call.result().outputs["y"].float_val == [3]
        assert server.process.wait() == 0


def test_a_run_that_outlasts_the_shutdown_gets_an_error(base):
    with (
        Server(model_base_path=base, shutdown_timeout_seconds=0.1) as server,
        ThreadPoolExecutor() as pool,
    ):
        call, over_rest = spin(server), pool.submit(server.rest, "m:predict", SPIN)
        wait_for(lambda: server.pending() == 2)
        server.process.terminate()
        assert over_rest.result() == (503, {"error": "the server is shutting down"})
        assert call.code() == grpc.StatusCode.UNAVAILABLE
        assert server.process.wait() == 0


@contextlib.contextmanager
def nginx(folder, port, replica_ports):
    proxy = (ROOT / "serve/deploy/nginx.conf").read_text()
    proxy = proxy.replace("listen 127.0.0.1:8080", f"listen {HOST}:{port}")
    for example, replica in zip((8501, 8601), replica_ports, strict=True):
        proxy = proxy.replace(f":{example} ", f":{replica} ")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        f" http {{ access_log off; {paths}\n{proxy} }}"
    )
    process = subprocess.Popen(
        ["/usr/sbin/nginx", "-e", folder / "log", "-c", folder / "nginx.conf"]
    )
    try:
        wait_for(lambda: is_listening(port))
        yield
    finally:
        process.terminate()
        process.wait()


def test_replicas_behind_nginx_restart_in_turn_and_fail_no_request(base, tmp_path):
    port, *ports = free_ports(5)
    replica_ports = [ports[:2], ports[2:]]
    is_done = threading.Event()

    def call():
        while not is_done.is_set():
            response = exchange(port, "/v1/models/m:predict", {"instances": [1]})
            assert (response.status, response.data) == (200, b'{"predictions": [3.0]}\n')

    def has_served(replica):
        return replica.metric(':tensorflow:serving:request_count{model_name="m",status="OK"}') > 50

    with contextlib.ExitStack() as stack:

        def start(index):
            return stack.enter_context(Server(ports=replica_ports[index], model_base_path=base))

        replicas = [start(0), start(1)]
        stack.enter_context(nginx(tmp_path, port, [replica.port for replica in replicas]))
        pool = stack.enter_context(ThreadPoolExecutor())
        clients = [pool.submit(call) for _ in range(4)]
        try:
            for index in (0, 1) * 3:
                wait_for(lambda: all(map(has_served, replicas)) or any(c.done() for c in clients))
                replicas[index].process.terminate()
                assert replicas[index].process.wait() == 0
                replicas[index] = start(index)
        finally:
            is_done.set()
        for client in clients:
            client.result()
