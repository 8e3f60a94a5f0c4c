"""The gRPC services, through TensorFlow Serving's own client."""

import subprocess

import grpc
import numpy as np
import pytest
import tensorflow as tf
from serve.servers import HOST, NUMERIC, PATIENCE, Server, predict_request
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    input_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

Code = grpc.StatusCode
ONE = {"x": np.float32([[1]])}


def assert_fails(call, request, code, message):
    with pytest.raises(grpc.RpcError) as failure:
        call(request, PATIENCE)
    assert failure.value.code() == code
    assert message in failure.value.details()


def test_predict_names_the_model_and_lists_the_values(server):
    response = server.prediction.Predict(predict_request({"x": np.float32([[1], [1]])}))
    spec = response.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("m", 7, "serving_default")
    assert response.outputs["y"].float_val == [5, 5]


@pytest.mark.parametrize("dtype", NUMERIC)
def test_each_dtype_comes_back(server, dtype):
    values = np.array([[0, 1, -1], [100, -128, 127]]).astype(tf.as_dtype(dtype).as_numpy_dtype)
    for given in (values, values[0, 2], values[:0]):
        result = server.predict({"x": given}, dtype)["y"]
        assert (result.dtype, result.shape) == (given.dtype, given.shape)
        assert result.tobytes() == given.tobytes()


def test_strings_filters_and_defaults(server):
    assert server.predict({"x": [b"\xff\0", b""]}, "string")["y"].tolist() == [b"\xff\0", b""]
    pair = {"a": np.float32([[5]]), "b": np.float32([[1]])}
    assert server.predict(pair, "pair") == {"sum": 6, "difference": 4}
    assert server.predict(pair, "pair", outputs=["sum"]) == {"sum": 6}
    assert server.predict(ONE, "with_default") == {"sum": 11}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ({"model": "other"}, Code.NOT_FOUND, "Servable not found for request: Latest(other)"),
        ({"model": ""}, Code.INVALID_ARGUMENT, "ModelSpec has no name specified."),
        ({"version": 0}, Code.NOT_FOUND, "Specific(m, 0)"),
        ({"label": "new"}, Code.INVALID_ARGUMENT, "Unrecognized servable version label"),
        ({"signature": "z"}, Code.FAILED_PRECONDITION, 'Serving signature key "z" not found.'),
        ({"signature": "pair"}, Code.INVALID_ARGUMENT, "extra: {x}. Missing but required: {a,b}."),
        ({"signature": "lookup"}, Code.INVALID_ARGUMENT, "input tensor alias not found"),
        ({"signature": "int32"}, Code.INVALID_ARGUMENT, "given float32[1,1] for 'x'"),
        ({"outputs": ["z"]}, Code.INVALID_ARGUMENT, "output tensor alias not found in signature"),
        ({"outputs": ["y", "y"]}, Code.INVALID_ARGUMENT, "duplicate output tensor alias: y"),
        ({"signature": "z" * 100_000}, Code.FAILED_PRECONDITION, "zzz...TRUNCATED"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors(server, arguments, code, message):
    assert_fails(server.prediction.Predict, predict_request(ONE, **arguments), code, message)


def test_damaged_requests_and_unknown_methods(server):
    predict = server.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
    assert_fails(predict, b"\x0a\x7f", Code.INVALID_ARGUMENT, "not a valid message")
    assert_fails(predict, b"", Code.INVALID_ARGUMENT, "Missing ModelSpec")
    assert_fails(server.channel.unary_unary("/a/b"), b"", Code.UNIMPLEMENTED, "no such method")


def test_the_limit_holds_for_what_a_request_stands_for(server):
    predict = server.prediction.Predict
    zeros = predict_request({"x": np.zeros([1 << 19], np.float32)})
    assert_fails(predict, zeros, Code.RESOURCE_EXHAUSTED, "larger than max")

    repeated = predict_request(ONE)
    repeated.inputs["x"].tensor_shape.dim[0].size = 1 << 30
    assert_fails(predict, repeated, Code.RESOURCE_EXHAUSTED, "max_request_bytes")
    repeated = predict_request({"x": [b"a" * 10_000]}, "string")
    repeated.inputs["x"].tensor_shape.dim[0].size = 1000
    assert_fails(predict, repeated, Code.RESOURCE_EXHAUSTED, "max_request_bytes")


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_requests(server, compression):
    def predict(request, timeout):
        return server.prediction.Predict(request, timeout, compression=compression)

    small, large = (predict_request({"x": np.zeros([size], np.float32)}) for size in (999, 1 << 19))
    assert predict(small, PATIENCE).outputs["y"].float_val == [2] * 999
    assert_fails(predict, large, Code.RESOURCE_EXHAUSTED, "max_request_bytes")


def examples():
    given = input_pb2.Input()
    both = given.example_list_with_context
    both.context.features.feature["n"].int64_list.value.append(10)
    for x in (1, 2):
        both.examples.add().features.feature["x"].float_list.value.append(x)
    both.examples[1].features.feature["n"].int64_list.value.append(1)
    return given


def assert_classes(result):
    classes = [[(each.label, each.score) for each in row.classes] for row in result.classifications]
    assert classes == [[("none", 13), ("none!", -13)], [("none", 7), ("none!", -7)]]


def test_classify_regress_and_both_at_once(server):
    classify, regress = ({"name": "m", "signature_name": key} for key in ("classify", "regress"))
    request = classification_pb2.ClassificationRequest(model_spec=classify, input=examples())
    assert_classes(server.prediction.Classify(request).result)
    request = regression_pb2.RegressionRequest(model_spec=regress, input=examples())
    assert [each.value for each in server.prediction.Regress(request).result.regressions] == [13, 7]
    request.input.Clear()
    assert_fails(server.prediction.Regress, request, Code.INVALID_ARGUMENT, "Input is empty.")

    tasks = [
        {"model_spec": spec, "method_name": f"tensorflow/serving/{spec['signature_name']}"}
        for spec in (regress, classify)
    ]
    request = inference_pb2.MultiInferenceRequest(tasks=tasks, input=examples())
    first, second = server.prediction.MultiInference(request).results
    assert [each.value for each in first.regression_result.regressions] == [13, 7]
    assert second.model_spec.signature_name == "classify"
    assert_classes(second.classification_result)
    request.tasks.append(request.tasks[0])
    assert_fails(server.prediction.MultiInference, request, Code.INVALID_ARGUMENT, "Duplicate")


def test_metadata_and_status(server, model):
    request = get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": "m"})
    assert_fails(server.prediction.GetModelMetadata, request, Code.INVALID_ARGUMENT, "at least one")
    request.metadata_field.append("signature_def")
    signatures = get_model_metadata_pb2.SignatureDefMap()
    assert server.prediction.GetModelMetadata(request).metadata["signature_def"].Unpack(signatures)
    saved = saved_model_pb2.SavedModel.FromString((model(3) / "saved_model.pb").read_bytes())
    assert dict(signatures.signature_def) == dict(saved.meta_graphs[0].signature_def)

    request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "m"})
    (status,) = server.management.GetModelStatus(request).model_version_status
    assert (status.version, status.state, status.status.error_code) == (7, status.AVAILABLE, 0)


def test_the_health_service(server):
    check = server.channel.unary_unary("/grpc.health.v1.Health/Check")
    serving = b"\x08\x01"
    assert check(b"") == check(b"\x0a\x11PredictionService") == serving


def test_a_unix_socket_and_the_flags_for_responses(base, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "socket"
    flags = {"enable_serialization_as_tensor_content": 1, "enable_signature_method_name_check": 1}
    with (
        Server(model_base_path=base, grpc_socket_path=path, **flags),
        grpc.insecure_channel(f"unix:{path}") as channel,
    ):
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        result = stub.Predict(predict_request(ONE)).outputs["y"]
        assert result.tensor_content == np.float32(3).tobytes()
        request = regression_pb2.RegressionRequest(model_spec={"name": "m"}, input=examples())
        assert_fails(stub.Regress, request, Code.INVALID_ARGUMENT, "method_name to be")


def test_tls_with_client_certificates(base, tmp_path):
    key_path, certificate_path = tmp_path / "key", tmp_path / "certificate"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    words += f" -addext subjectAltName=IP:{HOST}"
    files = ["-keyout", key_path, "-out", certificate_path]
    subprocess.run([*words.split(), *files], check=True, capture_output=True)
    key, certificate = key_path.read_text(), certificate_path.read_text()
    (tmp_path / "ssl").write_text(
        f"server_key: {key!r} server_cert: {certificate!r} custom_ca: {certificate!r}"
        " client_verify: true"
    )

    with Server(model_base_path=base, ssl_config_file=tmp_path / "ssl") as server:

        def predict_with(*pems):
            credentials = grpc.ssl_channel_credentials(*map(str.encode, pems))
            options = [("grpc.enable_http_proxy", 0)]
            channel = grpc.secure_channel(f"{HOST}:{server.grpc_port}", credentials, options)
            return prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict

        request = predict_request(ONE)
        assert predict_with(certificate, key, certificate)(request).outputs["y"].float_val == [3]
        assert_fails(predict_with(certificate), request, Code.UNAVAILABLE, "")
        assert_fails(server.prediction.Predict, request, Code.UNAVAILABLE, "")
