"""The REST API, against what TensorFlow Serving's source defines."""

import base64
import gzip
import json
import socket

import numpy as np
import pytest
from google.protobuf import json_format
from serve.servers import HOST, PATIENCE, Server, exchange
from tensorflow.core.protobuf import saved_model_pb2


def b64(data):
    return {"b64": base64.b64encode(data).decode()}


PAIRS = [{"a": [5], "b": [1]}, {"b": [2], "a": [7]}]


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ({"instances": [[1], [2.5]]}, {"predictions": [[5.0], [9.5]]}),
        ({"instances": [1, 2]}, {"predictions": [5.0, 8.0]}),
        ({"instances": [{"x": [1]}, {"x": [2]}]}, {"predictions": [[5.0], [8.0]]}),
        ({"inputs": [[1]], "other": {"inputs": [None]}}, {"outputs": [[5.0]]}),
        ({"inputs": {"x": 1, "ignored": [{}]}}, {"outputs": 5.0}),
        ({"inputs": []}, {"outputs": []}),
        (
            {"instances": PAIRS, "signature_name": "pair"},
            {
                "predictions": [
                    {"difference": [4.0], "sum": [6.0]},
                    {"difference": [5.0], "sum": [9.0]},
                ]
            },
        ),
        (
            {"signature_name": "pair", "inputs": {"a": [[5]], "b": [[1]]}},
            {"outputs": {"difference": [[4.0]], "sum": [[6.0]]}},
        ),
        ({"signature_name": "two_keys", "inputs": {"b": 1}}, {"outputs": -1.0}),
        ({"signature_name": "with_default", "instances": [{"x": [1]}]}, {"predictions": [[11.0]]}),
        ({"signature_name": "string", "instances": [b64(b"a"), "é"]}, {"predictions": ["a", "é"]}),
        ({"signature_name": "string", "inputs": b64(b"\xff")}, {"outputs": b64(b"\xff")}),
        ({"signature_name": "string", "instances": [{"x": [b64(b"a")]}]}, {"predictions": [["a"]]}),
        ({"signature_name": "binary", "inputs": {"x": ["a"]}}, {"outputs": [b64(b"a")]}),
        ({"signature_name": "string", "inputs": {"b64": "YW\nJj\n"}}, {"outputs": "abc"}),
        ('{"inputs": [1], "signature\\u005fname": "int32"}', {"outputs": [1]}),
    ],
)
def test_predict(server, body, answer):
    status, given = server.rest("m:predict", body)
    # As text, 1 and 1.0 differ.
    assert (status, json.dumps(given)) == (200, json.dumps(answer))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_floats_come_back_exactly(server, dtype):
    bits = np.random.default_rng(0).bytes(4000)
    values = np.concatenate([np.frombuffer(bits, dtype), [np.nan, np.inf, -np.inf, 0]], dtype=dtype)
    np.testing.assert_array_equal(np.array(server.outputs(values.tolist(), dtype), dtype), values)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64", "uint8", "uint32", "uint64"])
def test_integers_come_back_exactly(server, dtype):
    values = [[np.iinfo(dtype).min], [np.iinfo(dtype).max]]
    assert server.outputs(values, dtype) == values


def test_classify_and_regress(server):
    examples = [{"x": 1.0, "word": b64(b"cat")}, {"x": [2e0], "n": True, "unused": []}]
    body = {"signature_name": "classify", "examples": examples}
    results = [[["cat", 3], ["cat!", -3]], [["none", 7], ["none!", -7]]]
    assert server.rest("m:classify", body) == (200, {"results": results})
    body |= {"signature_name": "regress", "context": {"n": 10}}
    assert server.rest("m/versions/7:regress", body) == (200, {"results": [13, 7]})


def named(signature, **members):
    return {"signature_name": signature, **members}


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("other:predict", {"inputs": 1}, 404, "Servable not found for request: Latest(other)"),
        ("m/versions/8:predict", {"inputs": 1}, 404, "for request: Specific(m, 8)"),
        ("m/labels/new:predict", {"inputs": 1}, 400, "Unrecognized servable version label: new"),
        ("other", None, 404, "Could not find any versions of model other"),
        ("m/versions/8", None, 404, "Could not find version 8 of model m"),
        ("m:predict", None, 400, "Malformed request: GET /v1/models/m:predict"),
        ("m:guess", {}, 400, "Malformed request: POST"),
        ("m/versions/99999999999999999999", None, 400, "Malformed request"),
        ("%ff%0a:predict", {}, 404, "Latest(\\xff\\n)"),
        ("m:predict", "", 400, "JSON Parse error: The document is empty"),
        ("m:predict", '{"inputs": [1', 400, "JSON Parse error"),
        ("m:predict", [1], 400, "Is not object"),
        ("m:predict", {}, 400, "Missing 'inputs' or 'instances' key"),
        ("m:predict", {"inputs": 1, "instances": [1]}, 400, "only one of"),
        ("m:predict", {"instances": 1}, 400, "to be an list/array"),
        ("m:predict", {"instances": []}, 400, "No values in 'instances' array"),
        ("m:predict", {"instances": [[1], [1, 2]]}, 400, "element: 1 key: x"),
        ("m:predict", {"instances": ["1"]}, 400, "Type: String is not of expected type: float"),
        ("m:predict", {"instances": [None]}, 400, "Type: Null is not of expected type"),
        ("m:predict", {"instances": [True]}, 400, "Type: True is not of expected type"),
        ("m:predict", {"instances": [{"z": 1}]}, 400, "does not have named input: z"),
        ("m:predict", '{"instances": [{"x": 1, "x": 2}]}', 400, "exactly once"),
        ("m:predict", '{"inputs": ' + "[" * 100_000, 400, "nested too deeply"),
        ("m:predict", named("int32", inputs=1.5), 400, "is not of expected type: int32"),
        ("m:predict", named("int8", inputs=300), 400, "cannot hold the value 300"),
        ("m:predict", named("string", inputs=1), 400, "is not of expected type: string"),
        ("m:predict", named("string", inputs={"b64": "*"}), 400, "base64"),
        ("m:predict", named("pair", instances=[1]), 400, "instances is a plain list"),
        ("m:predict", named("pair", inputs={"a": 1}), 400, "Missing named input: b in 'inputs'"),
        ("m:predict", named("pair", instances=[*PAIRS, {"a": [1]}]), 400, "element: 2"),
        ("m:predict", named("total", instances=[[1]]), 400, "has no shape information"),
        ("m:predict", named("two_keys", inputs={}), 400, "Missing but required: {a,b}"),
        ("m:predict", named("two_keys", inputs={"a": 1, "b": 2}), 400, "different values"),
        ("m:predict", named("lookup", instances=[3]), 400, "signature 'lookup'"),
        ("m:predict", named("x", inputs=1), 400, 'signature name: "x" not found in signature def'),
        ("m:predict", named(1, inputs=1), 400, "'signature_name' key must be a string"),
        ("m:regress", named("regress"), 400, "'examples' is expected"),
        ("m:regress", named("regress", examples=[1]), 400, "Example must be JSON object"),
        ("m:regress", named("regress", examples=[{"x": [1.0, 1]}]), 400, "expecting type: float"),
        ("m:regress", named("regress", examples=[{"x": [[1.0]]}]), 400, "JSON type: Array"),
        ("m:regress", named("classify", examples=[{"x": 1.0}]), 400, "Expected one output Tensor"),
        ("m:classify", {"examples": [{"x": 1.0}]}, 400, "No classification inputs found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors(server, path, body, status, message):
    given, answer = server.rest(path, body)
    assert (given, list(answer)) == (status, ["error"])
    assert message in answer["error"]


def test_status(server):
    status = {"error_code": "OK", "error_message": ""}
    versions = [{"version": "7", "state": "AVAILABLE", "status": status}]
    for path in ("m", "m/versions/7", "%6D"):
        assert server.rest(path) == (200, {"model_version_status": versions})


def test_metadata_is_protobufs_json(server, model):
    saved = saved_model_pb2.SavedModel.FromString((model(3) / "saved_model.pb").read_bytes())
    expected = {
        key: json_format.MessageToDict(
            signature, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        for key, signature in saved.meta_graphs[0].signature_def.items()
    }
    _, answer = server.rest("m/metadata")
    assert answer["model_spec"] == {"name": "m", "signature_name": "", "version": "7"}
    given = answer["metadata"]["signature_def"]["signature_def"]
    assert list(given.pop("with_default")["defaults"]) == list(
        expected.pop("with_default")["defaults"]
    )
    assert given == expected


def test_gzip(server):
    zipped = {"Content-Encoding": "gzip"}
    body = gzip.compress(b'{"instances"') + gzip.compress(b": [1]}")
    assert server.rest("m:predict", body, headers=zipped) == (200, {"predictions": [5]})
    assert server.rest("m:predict", body[:-9], headers=zipped)[0] == 400
    status, answer = server.rest("m:predict", gzip.compress(bytes(2 << 20)), headers=zipped)
    assert status == 429 and "max_request_bytes" in answer["error"]


def test_a_large_request_is_refused_before_its_body_is_sent(server):
    status, answer = server.rest("m:predict", b"", headers={"Content-Length": str(1 << 40)})
    assert status == 413 and "max_request_bytes" in answer["error"]


def test_chunks_count_towards_the_limit(server):
    def chunks(count):
        return iter([b'{"inputs": 1}', *[b" " * (1 << 16)] * count])

    assert server.rest("m:predict", chunks(15)) == (200, {"outputs": 5})
    assert server.rest("m:predict", chunks(17))[0] == 413


def test_a_context_counts_once_for_each_example(server):
    body = named("regress", context={"word": "a" * 10_000}, examples=[{"x": 1.0}] * 200)
    assert server.rest("m:regress", body)[0] == 429


def test_slow_clients_hold_no_worker(server):
    clients = [socket.create_connection((HOST, server.port), PATIENCE) for _ in range(100)]
    for client in clients:
        client.sendall(b'POST /v1/models/m:predict HTTP/1.0\r\nContent-Length: 13\r\n\r\n{"inputs"')
    assert server.outputs([1] * 10_000) == [5] * 10_000
    assert server.pending() == 0
    clients[0].sendall(b": 2}")
    with clients[0].makefile("rb") as response:
        assert response.read().endswith(b'{"outputs": 8.0}\n')
    for client in clients:
        client.close()


def test_cors_is_off_unless_it_is_asked_for(server, base):
    def preflight(port, **headers):
        return exchange(port, "/v1/models/m:predict", headers=headers, verb="OPTIONS")

    allowed = "Access-Control-Allow-Origin"
    assert preflight(server.port, Origin="http://localhost").getheader(allowed) is None
    with Server(model_base_path=base, rest_api_enable_cors_support=True) as open_server:
        response = preflight(open_server.port, Origin="http://localhost")
        assert (response.status, response.getheader(allowed)) == (200, "*")
        assert preflight(open_server.port).status == 400
