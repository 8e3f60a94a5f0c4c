"""Config files, version policies, labels, warm-up, and swapping versions while requests run."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from serve.servers import ROOT, Server, exchange, predict_request, refused_start, wait_for
from tensorflow_serving.apis import model_management_pb2, prediction_log_pb2


def slope(server, model="m"):
    return server.outputs(1, model=model) - 2


def config(base, more="", name="m"):
    model = f'name: "{name}" base_path: "{base}" model_platform: "tensorflow" {more}'
    return f"model_config_list {{ config {{ {model} }} }}"


def label(name, version):
    return f'version_labels {{ key: "{name}" value: {version} }}'


def specific(*versions):
    return f"model_version_policy {{ specific {{ versions: {list(versions)} }} }}"


def reload(server, text):
    request = model_management_pb2.ReloadConfigRequest()
    text_format.Parse(text, request.config)
    assert server.management.HandleReloadConfigRequest(request).status.error_code == 0


def test_a_new_version_takes_over_and_removing_it_rolls_back(model, base):
    with Server(model_base_path=base) as server:
        shutil.copytree(model(3), base / "3")
        (base / "temp-4").mkdir()
        wait_for(lambda: server.states() == {3: "AVAILABLE", 1: "END"})
        assert slope(server) == 3
        (base / "3").rename(base / "withdrawn")
        wait_for(lambda: server.states() == {3: "END", 1: "AVAILABLE"})
        assert slope(server) == 1


def test_a_half_copied_version_waits_until_it_is_whole(model, base):
    data = "variables/variables.data-00000-of-00001"
    shutil.copytree(model(3), base / "copy")
    (base / "copy" / data).write_bytes(b"\0")
    with Server(model_base_path=base) as server:
        (base / "copy").rename(base / "2")
        wait_for(lambda: server.states() == {2: "END", 1: "AVAILABLE"})
        (failed,) = server.rest("m/versions/2")[1]["model_version_status"]
        assert failed["status"]["error_code"] == "DATA_LOSS"
        assert slope(server) == 1
        shutil.copy(model(3) / data, base / "2" / data)
        wait_for(lambda: slope(server) == 3)


def test_a_version_with_an_unknown_op_does_not_take_over(model, base):
    shutil.copytree(model(3), base / "2")
    graph = base / "2/saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"AddV2", b"AddV9"))
    with Server(model_base_path=base) as server:
        assert server.states() == {2: "END", 1: "AVAILABLE"}
        assert "AddV9" in server.log()


def test_a_vocabulary_that_was_still_growing_is_read_again(tmp_path):
    (words := tmp_path / "words").write_text("a\nb\n")
    module = tf.Module()
    lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
    module.table = tf.lookup.StaticHashTable(lines, -1)
    find = tf.function(
        lambda x: module.table.lookup(x), input_signature=[tf.TensorSpec([], "string")]
    )
    tf.saved_model.save(module, str(tmp_path / "base/1"), find)
    (tmp_path / "base/1/assets/words").write_text("a\n")
    with Server(model_base_path=tmp_path / "base") as server:
        assert server.outputs("b") == -1
        shutil.copy(words, tmp_path / "base/1/assets/words")
        wait_for(lambda: server.outputs("b") == 1)


def test_the_server_waits_for_a_first_version_and_outlasts_its_storage(model, tmp_path):
    base = tmp_path / "base"
    with Server(model_base_path=base) as server:
        assert [exchange(server.port, path).status for path in ("/healthz", "/readyz")] == [
            200,
            503,
        ]
        check = server.channel.unary_unary("/grpc.health.v1.Health/Check")
        assert check(b"") == b"\x08\x02"
        shutil.copytree(model(1), base / "1")
        wait_for(lambda: exchange(server.port, "/readyz").status == 200)
        wait_for(lambda: check(b"") == b"\x08\x01")
        base.rename(tmp_path / "away")
        wait_for(lambda: server.log().count("Could not find base path") == 2)
        assert slope(server) == 1


@pytest.mark.parametrize(
    ("policy", "served"),
    [("", [3]), ("latest { num_versions: 2 }", [3, 2]), ("all {}", [3, 2, 1])],
)
def test_policies(model, base, tmp_path, policy, served):
    for version in "23":
        shutil.copytree(model(3), base / version)
    (tmp_path / "config").write_text(config(base, f"model_version_policy {{ {policy} }}"))
    with Server(model_config_file=tmp_path / "config") as server:
        assert server.states() == dict.fromkeys(served, "AVAILABLE")


def test_the_example_config(model, tmp_path):
    for folder, source in {"flowers/41": 1, "flowers/42": 3, "ranker/1": 1}.items():
        shutil.copytree(model(source), tmp_path / folder)
    text = (ROOT / "serve/deploy/models.config").read_text().replace("/models", str(tmp_path))
    (tmp_path / "config").write_text(text)
    with Server(model_config_file=tmp_path / "config") as server:
        paths = ["flowers", "flowers/labels/stable", "flowers/labels/canary", "ranker"]
        assert [slope(server, path) for path in paths] == [3, 1, 3, 1]
        assert server.predict({"x": np.float32(1)}, model="flowers", label="stable") == {"y": 3}


def test_reloading(model, base):
    shutil.copytree(model(3), base / "2")
    (base / "3").mkdir()
    with Server(model_base_path=base) as server:
        reload(server, config(base, specific(1) + label("stable", 1)))
        assert slope(server) == slope(server, "m/labels/stable") == 1

        # Neither a broken version nor a missing one takes the label or the traffic.
        for more in specific(3) + label("stable", 3), specific(1) + label("stable", 9):
            with pytest.raises(grpc.RpcError):
                reload(server, config(base, more))
            assert slope(server) == slope(server, "m/labels/stable") == 1

        reload(server, config(base, specific(2) + label("stable", 2)))
        assert slope(server, "m/labels/stable") == 3
        reload(server, config(base, name="a/b c"))
        assert slope(server, "a%2Fb%20c") == 3
        assert server.rest("m:predict", {"inputs": 1})[0] == 404


def test_the_config_file_is_polled_and_a_damaged_one_changes_nothing(base, tmp_path):
    (path := tmp_path / "config").write_text(config(base))
    with Server(model_config_file=path, model_config_file_poll_wait_seconds=0.02) as server:
        path.write_text(config(base, name="n")[:-3])
        wait_for(lambda: "Error parsing text-format" in server.log())
        assert slope(server) == 1
        path.write_text(config(base, name="n"))
        wait_for(lambda: server.states() == {1: "END"})
        assert slope(server, "n") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("no config", "Error parsing text-format tensorflow.serving.ModelServerConfig"),
        ("", "has no model_config_list"),
        (config("/m", "policy_of_versions {}"), "there is no field 'policy_of_versions'"),
        (config("/m", "logging_config {}"), "logs no requests"),
        (config("m"), "to have an absolute path"),
        (config("s3://bucket/m"), "is not on the disk"),
        (config("/m") * 2, "multiple times"),
        (config("BASE", label("new", 2)), "not currently available for inference"),
    ],
    ids=range(8),
)
def test_a_bad_config_stops_the_start(base, tmp_path, text, message):
    (tmp_path / "config").write_text(text.replace("BASE", str(base)))
    status, printed = refused_start(model_config_file=tmp_path / "config")
    assert status == 1 and message in printed


def write_warmup(folder, *requests):
    (folder / "assets.extra").mkdir(exist_ok=True)
    path = folder / "assets.extra/tf_serving_warmup_requests"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for request in requests:
            log = prediction_log_pb2.PredictionLog(predict_log={"request": request})
            writer.write(log.SerializeToString())
    return path


def test_warm_up_records_run_before_the_version_serves(base):
    count = predict_request({"ids": np.int32([0])}, "count", model="any name")
    nameless = predict_request({"x": np.float32(1)})
    nameless.ClearField("model_spec")
    path = write_warmup(base / "1", count, nameless, count)
    with Server(model_base_path=base, num_request_iterations_for_warmup=3) as server:
        assert server.outputs([0], "count") == [7]

    path.write_bytes(path.read_bytes()[:-1])
    assert "warmup_requests: record 3" in refused_start(model_base_path=base)[1]
    write_warmup(base / "1", predict_request({"ids": np.int32([9])}, "lookup"))
    assert "warmup_requests: record 1" in refused_start(model_base_path=base)[1]
    with Server(model_base_path=base, enable_model_warmup=False) as server:
        assert server.outputs([0], "count") == [1]


def test_200_swaps_under_load_fail_no_request_and_leave_memory_flat(model, tmp_path):
    sources = [model(1, ballast=1 << 20), model(3, ballast=1 << 20)]  # 4 MB each.
    base = tmp_path / "base"
    base.mkdir()
    (base / "0").symlink_to(sources[0])
    is_done = threading.Event()
    request = predict_request({"x": np.float32([[1]])})

    def call_grpc():
        versions = set()
        while not is_done.wait(0.001):
            response = server.prediction.Predict(request)
            versions.add(version := response.model_spec.version.value)
            assert response.outputs["y"].float_val == [5 if version % 2 else 3]
        return versions

    def call_rest():
        while not is_done.wait(0.001):
            assert slope(server) in (1, 3)

    with (
        Server(model_base_path=base, file_system_poll_wait_seconds=0.002) as server,
        ThreadPoolExecutor() as pool,
    ):
        clients = [pool.submit(call_grpc), pool.submit(call_rest)]
        megabytes = []
        try:
            for version in range(1, 201):
                (base / str(version)).symlink_to(sources[version % 2])
                wait_for(lambda old=version - 1: server.states()[old] == "END")
                megabytes.append(server.megabytes())
        finally:
            is_done.set()
        versions, _ = (client.result() for client in clients)
    assert len(versions) > 50
    early, late = np.median(megabytes[20:40]), np.median(megabytes[-20:])
    print(f"{early:.1f} MB after 30 swaps, and {late:.1f} MB after 190")
    assert late < early + 4
