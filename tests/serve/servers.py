"""Starts servers on loopback, and calls them with plain HTTP and TensorFlow Serving's client."""

import http.client
import json
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import grpc
import tensorflow as tf
from tensorflow_serving.apis import (
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

from oracle import BUILD

ROOT = Path(__file__).parents[2]
SERVER = BUILD / "compat/tensorflow_model_server"
HOST = "127.0.0.1"
# Only a test that would otherwise hang meets this.
PATIENCE = 120
# The model of conftest.py has a signature of each of these names, which gives its input back.
NUMERIC = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NUMERIC += ["float16", "bfloat16", "float32", "float64", "complex64", "bool"]


def free_ports(count):
    listeners = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def exchange(port, path, body=None, headers=None, verb=None):
    """A response, with its bytes in `data`. A body that is not bytes or text is sent as JSON."""
    if isinstance(body, dict | list):
        body = json.dumps(body)
    connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE)
    try:
        connection.request(verb or ("GET" if body is None else "POST"), path, body, headers or {})
        response = connection.getresponse()
        response.data = response.read()
        return response
    finally:
        connection.close()


def flag_words(flags):
    return [f"--{name}={value}" for name, value in flags.items()]


def refused_start(**flags):
    """The exit status and the message of a server that must not start."""
    flags = {"host": HOST, "port": free_ports(1)[0], **flags}
    done = subprocess.run(
        [SERVER, *flag_words(flags)], capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode > 0, done.stderr
    return done.returncode, done.stderr


def predict_request(inputs, signature="", model="m", version=None, label=None, outputs=()):
    request = predict_pb2.PredictRequest(output_filter=outputs)
    request.model_spec.name, request.model_spec.signature_name = model, signature
    if version is not None:
        request.model_spec.version.value = version
    if label is not None:
        request.model_spec.version_label = label
    for key, value in inputs.items():
        request.inputs[key].CopyFrom(tf.make_tensor_proto(value))
    return request


class Server:
    """Keywords are flags. `command` is the start of a `tenon serve` line to run instead."""

    def __init__(self, command=None, ports=None, **flags):
        self.grpc_port, self.port = ports or free_ports(2)
        if command:
            words = [*command, f"--port={self.grpc_port}", f"--rest-port={self.port}"]
        else:
            flags = {"model_name": "m", "file_system_poll_wait_seconds": 0.02, **flags}
            flags |= {"host": HOST, "port": self.grpc_port, "rest_api_port": self.port}
            words = [SERVER, *flag_words(flags)]
        self.output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(words, stdout=self.output, stderr=self.output)
        wait_for(lambda: self.process.poll() is not None or is_listening(self.port))
        assert self.process.poll() is None, self.log()
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(f"{HOST}:{self.grpc_port}", options)
        self.prediction = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        self.management = model_service_pb2_grpc.ModelServiceStub(self.channel)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()
        if self.process.poll() is None:
            self.process.terminate()
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.process.kill()
            self.output.close()

    def log(self):
        return Path(self.output.name).read_text()

    def rest(self, path, body=None, **options):
        """The status and the JSON of a request for a path under /v1/models/."""
        response = exchange(self.port, f"/v1/models/{path}", body, **options)
        assert response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(response.data)

    def outputs(self, inputs, signature="", model="m"):
        body = {"inputs": inputs} | ({"signature_name": signature} if signature else {})
        status, answer = self.rest(f"{model}:predict", body)
        assert status == 200, answer
        return answer["outputs"]

    def predict(self, inputs, *arguments, **options):
        """Over gRPC."""
        response = self.prediction.Predict(predict_request(inputs, *arguments, **options), PATIENCE)
        return {key: tf.make_ndarray(tensor) for key, tensor in response.outputs.items()}

    def states(self, model="m"):
        versions = self.rest(model)[1].get("model_version_status", [])
        return {int(version["version"]): version["state"] for version in versions}

    def metrics(self):
        return exchange(self.port, "/monitoring/prometheus/metrics").data.decode()

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.metrics(), re.MULTILINE)
        return float(found[1]) if found else 0

    def pending(self):
        return self.metric("tenon_pending_requests")

    def megabytes(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024
