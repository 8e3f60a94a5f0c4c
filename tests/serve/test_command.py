"""`tenon serve`, and the flags of tensorflow_model_server."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from serve.servers import HOST, ROOT, SERVER, Server, refused_start, wait_for

from oracle.command import TENON, refusal

DEMO = ROOT / "examples/demo"


def run_printed_line(server):
    line = wait_for(lambda: re.search(r"^  (curl .*)\n", server.log(), re.MULTILINE))[1]
    printed = subprocess.check_output(line, shell=True, env={"PATH": "/usr/bin:/bin"})
    return json.loads(printed)


def listening_addresses(port):
    """As the kernel lists them, in hexadecimal."""
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6")]
    lines = "".join(table.read_text() for table in tables if table.exists())
    return re.findall(rf"(\w+):{port:04X} \w+:0000 0A", lines)


@pytest.mark.parametrize("name", ["digits.pb", "digits.keras"])
def test_any_model_is_served_on_loopback_and_the_printed_line_works(name):
    with Server([TENON, "serve", DEMO / name]) as server:
        assert np.shape(run_printed_line(server)["outputs"]) == (1, 10)
        digit = np.load(DEMO / "digit.npy").tolist()
        assert np.argmax(server.outputs(digit, model="digits")) == 3
        for port in server.port, server.grpc_port:
            (address,) = listening_addresses(port)
            assert address.endswith("0100007F")


def test_a_folder_of_versions_with_options(base):
    options = ["--name", "it's", "--host", HOST, "--precision", "int8", "--batch", "--threads", "1"]
    with Server([TENON, "serve", base, *options]) as server:
        assert run_printed_line(server) == {"outputs": [[2]]}
        assert server.states("it's") == {1: "AVAILABLE"}


def test_the_printed_line_for_a_model_that_needs_real_inputs(tmp_path):
    decode = tf.function(
        lambda x: tf.io.decode_png(x), input_signature=[tf.TensorSpec([], "string")]
    )
    tf.saved_model.save(tf.Module(), str(tmp_path / "png"), decode)
    with Server([TENON, "serve", tmp_path / "png"]) as server:
        assert run_printed_line(server)["model_spec"]["name"] == "png"


def test_a_model_that_does_not_load_or_a_port_in_use_stops_the_start(server, base):
    assert "nothing.pb" in refusal("serve", "nothing.pb")
    for flags in {"port": server.grpc_port}, {"rest_api_port": server.port}:
        status, message = refused_start(model_base_path=base, **flags)
        assert status == 1 and "cannot listen" in message


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"prefer_tflite_model": "true"}, "--prefer_tflite_model: it is not supported"),
        ({"platform_config_file": "x"}, "--platform_config_file: it is not supported"),
        ({"rest_api_prot": 1}, "did you mean 'rest_api_port'"),
        ({"port": "http"}, "'http' is not a number"),
        ({"port": 0}, "only one of them may be 0"),
        ({"enable_batching": "yes"}, "either true or false"),
        ({"batching_parameters_file": "x"}, "needs --enable_batching"),
        ({"mixed_precision": "float8"}, "--mixed_precision"),
        ({"model_base_path": ""}, "a model is needed"),
    ],
)
def test_bad_flags(base, flags, message):
    status, printed = refused_start(**{"model_base_path": base, **flags})
    assert status == 2 and message in printed


def test_flags_that_cannot_matter_get_a_note(base):
    flags = {"per_process_gpu_memory_fraction": 0.5, "prefer_tflite_model": "false"}
    with Server(model_base_path=base, **flags) as server:
        assert "--per_process_gpu_memory_fraction has no effect" in server.log()
        assert server.outputs(1) == 3


def test_the_docs_and_the_deployment_files_name_only_real_flags():
    def flags_in(text):
        return set(re.findall(r"--([a-z]+(?:_[a-z]+)+)", text))

    real = flags_in(subprocess.check_output([SERVER, "--help"], text=True))
    for path in ROOT / "docs/serving.md", *(ROOT / "serve/deploy").iterdir():
        assert flags_in(path.read_text()) <= real, path


def test_the_command_links_no_network_library():
    needed = subprocess.check_output(["readelf", "--dynamic", TENON], text=True)
    assert "NEEDED" in needed and not re.search("grpc|microhttpd", needed)
