#!/usr/bin/env python3
"""Serves each case's SavedModel, and calls it with TensorFlow Serving's client and plain HTTP."""

import argparse
import base64
import contextlib
import http.client
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import numpy as np
from cases import Case, compare, find_cases
from tensorflow import make_ndarray, make_tensor_proto
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

SERVER = Path(__file__).resolve().parents[1] / "build/compat/tensorflow_model_server"
HOST = "127.0.0.1"
Arrays = dict[str, Any]


@contextlib.contextmanager
def serving(case: Case, flag: str) -> Iterator[int]:
    """A fresh server, since a call may change a model. `flag` names the one port that it opens."""
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as base, tempfile.TemporaryFile("w+") as log:
        Path(base, "1").symlink_to(case.model.resolve())
        flags = [f"--host={HOST}", "--port=0", f"--{flag}={port}", f"--model_base_path={base}"]
        flags.append(f"--saved_model_tags={','.join(case.spec['tags'])}")
        process = subprocess.Popen([SERVER, *flags], stderr=log)
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex((HOST, port)) == 0:
                        break
                time.sleep(0.01)
            else:
                log.seek(0)
                raise ValueError(log.read())
            yield port
        finally:
            process.terminate()
            process.wait()


def over_grpc(case: Case, inputs: Arrays) -> Arrays:
    spec = {"name": "default", "signature_name": case.spec["signature"]}
    tensors = {key: make_tensor_proto(value) for key, value in inputs.items()}
    request = predict_pb2.PredictRequest(model_spec=spec, inputs=tensors)
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with serving(case, "port") as port, grpc.insecure_channel(f"{HOST}:{port}", options) as channel:
        response = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request)
    return {key: make_ndarray(tensor) for key, tensor in response.outputs.items()}


def as_bytes(value: Any) -> Any:
    if isinstance(value, list):
        return [as_bytes(item) for item in value]
    return base64.b64decode(value["b64"]) if isinstance(value, dict) else value.encode()


def over_rest(case: Case, inputs: Arrays) -> Arrays:
    columns = {key: value.tolist() for key, value in inputs.items()}
    body = json.dumps(
        {"signature_name": case.spec["signature"], "inputs": columns},
        default=lambda data: {"b64": base64.b64encode(data).decode()},
    )
    with serving(case, "rest_api_port") as port:
        connection = http.client.HTTPConnection(HOST, port)
        connection.request("POST", "/v1/models/default:predict", body)
        answer = json.load(connection.getresponse())
        connection.close()
    if "error" in answer:
        raise ValueError(answer["error"])
    outputs = answer["outputs"]
    if len(case.meta_graph().signature_def[case.spec["signature"]].outputs) == 1:
        outputs = dict.fromkeys(case.spec["outputs"], outputs)
    expected = np.load(case.folder / "expected.npz")
    dtypes = {name: expected[key].dtype for name, key in case.spec["outputs"].items()}
    return {
        name: as_bytes(outputs[name]) if dtype.kind == "S" else np.array(outputs[name], dtype)
        for name, dtype in dtypes.items()
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="of cases")
    cases = [case for case in find_cases(parser.parse_args().folders) if "signature" in case.spec]
    failures = 0
    for case in cases:
        inputs = case.feeds({key: key for key in case.spec["inputs"]})
        for call in over_grpc, over_rest:
            try:
                compare(call(case, inputs), case)
            except (AssertionError, ValueError, grpc.RpcError) as error:
                failures += 1
                print(f"{case.folder.name}, {call.__name__}: {error}")
    print(f"{2 * len(cases) - failures} of {2 * len(cases)} calls of {len(cases)} models are right")
    return 1 if failures or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
