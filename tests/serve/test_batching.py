"""A batch here waits for minutes unless it is full, so which requests share one is never luck."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from serve.servers import ROOT, Server, refused_start, wait_for

FOUR_ROWS = "max_batch_size { value: 4 } batch_timeout_micros { value: 600000000 }"


@pytest.fixture
def start(base, tmp_path):
    def with_parameters(text, **flags):
        (path := tmp_path / "parameters").write_text(text)
        return Server(
            model_base_path=base, enable_batching=True, batching_parameters_file=path, **flags
        )

    return with_parameters


def together(server, signature, *inputs):
    def call(given):
        _, answer = server.rest("m:predict", {"signature_name": signature, "inputs": given})
        return answer.get("outputs", "error")

    with ThreadPoolExecutor(len(inputs)) as pool:
        return list(pool.map(call, inputs))


def test_each_request_gets_its_own_rows_of_one_run(start):
    with start(FOUR_ROWS, workers=1) as server:
        assert together(server, "rows", [[0]], [[0], [0]], [[0]]) == [[4], [4, 4], [4]]
        assert together(server, "string", ["a"], ["b", "c", "d"]) == [["a"], ["b", "c", "d"]]
        with ThreadPoolExecutor() as pool:
            over_grpc = pool.submit(server.predict, {"x": np.float32([[1], [2], [3]])})
            assert server.outputs([[7]]) == [[9]]
            assert over_grpc.result()["y"].tolist() == [[3], [4], [5]]
        assert server.metric('tenon_batches_total{model_name="m"}') == 3
        assert server.metric('tenon_batched_requests_total{model_name="m"}') == 7


def test_one_bad_request_fails_alone(start):
    with start(FOUR_ROWS) as server:
        assert together(server, "lookup", [0], [9], [1], [2]) == [[10], "error", [11], [12]]


def test_what_cannot_be_joined_still_runs(start):
    with start(FOUR_ROWS) as server:
        assert server.outputs(1) == 3
        assert server.outputs([1] * 5) == [3] * 5
        assert server.outputs([0], "count") == [1]
        assert together(server, "total", [[1], [2]], [[3], [4]]) == [3, 7]
        assert server.outputs([[5]], "total") == 5
        narrow, wide = [[0], [1]], [[0, 1], [2, 3]]
        results = together(server, "matrix", narrow, wide, narrow, wide)
        assert results == [np.add(given, 0.5).tolist() for given in (narrow, wide)] * 2


def test_padding(start):
    with start(FOUR_ROWS + " pad_variable_length_inputs: true") as server:
        results = together(server, "int32", [[[1, 2]], [[3, 4]]], [[[5], [6]], [[7], [8]]])
        assert results == [
            [[[1, 2], [1, 1]], [[3, 4], [1, 1]]],
            [[[5, 5], [6, 5]], [[7, 5], [8, 5]]],
        ]
    with start("max_batch_size { value: 8 } allowed_batch_sizes: [2, 4, 8]") as server:
        assert server.outputs([[0]] * 3, "rows") == [4] * 3


def test_a_full_queue_refuses_and_a_waiting_request_keeps_its_deadline(start):
    one_batch = FOUR_ROWS + " max_enqueued_batches { value: 1 }"
    with start(one_batch) as server:
        with ThreadPoolExecutor() as pool:
            calls = [pool.submit(server.rest, "m:predict", {"inputs": [1] * 3}) for _ in range(2)]
            wait_for(lambda: any(call.done() for call in calls))
            assert server.outputs([1]) == [3]
        assert sorted(call.result()[0] for call in calls) == [200, 503]
    with start(one_batch, rest_api_timeout_in_ms=50) as server:
        assert server.rest("m:predict", {"inputs": [1]})[0] == 504


def test_parameters_in_the_models_folder(start, base):
    (base / "1/batching_params.pbtxt").write_text(FOUR_ROWS)
    example = (ROOT / "serve/deploy/batching.config").read_text()
    with start(example, enable_per_model_batching_parameters=True) as server:
        assert together(server, "rows", [[0]], [[0]] * 3) == [[4], [4] * 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_batch_size { value: 0 }", "max_batch_size must be from 1"),
        ("max_execution_batch_size: 4", "BatchingParameters"),
        ("allowed_batch_sizes: 4", "end in the largest batch size"),
    ],
)
def test_bad_parameters_stop_the_start(base, tmp_path, text, message):
    (path := tmp_path / "parameters").write_text(text)
    flags = {"model_base_path": base, "enable_batching": True, "batching_parameters_file": path}
    assert message in refused_start(**flags)[1]
