"""The ops of TensorFlow Decision Forests. The cases are in tests/data/forests/write.py."""

import json
import random
import shutil

import numpy as np
import pytest

from oracle.command import results, tenon
from oracle.driver import TenonError
from oracle.recordings import Recorded, open_recordings, recorded_names


@pytest.fixture(scope="module")
def forests(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forests")
    with open_recordings("forests") as archive:
        archive.extractall(folder)
    return folder


def case_in(folder, name):
    case = Recorded("forests", name)
    case.set_constant("folder", str(folder / case.constant("folder").item().decode()))
    return case


@pytest.mark.parametrize("name", recorded_names("forests"))
def test_recorded(forests, name):
    case_in(forests, name).check(allow_files=True)


def test_an_exported_model_runs_alone_and_merged(forests, tmp_path):
    recorded = json.loads((forests / "exported.json").read_text())
    model, merged = forests / "exported", tmp_path / "merged"
    tenon("merge", "concat", model, model, "--to", merged)
    for path, prefixes in (model, [""]), (merged, ["graph_0_", "graph_1_"]):
        words = [
            f"--input={prefix}{key}={json.dumps(values)}"
            for prefix in prefixes
            for key, values in recorded["inputs"].items()
        ]
        outputs = list(results(path, *words).values())
        np.testing.assert_allclose(outputs, [recorded["output"]] * len(prefixes), rtol=1e-5)


def test_a_forest_outside_the_models_own_files_is_refused(forests):
    with pytest.raises(TenonError, match=r"cannot read .*p_header\.pb"):
        case_in(forests, "boosted_binary").run()


@pytest.mark.parametrize("name", ["boosted_oblique", "random_votes", "random_probabilities"])
def test_damage_is_refused_or_harmless(forests, tmp_path, name):
    generator, refusals = random.Random(0), 0
    case = case_in(tmp_path, name)
    for path in sorted(shutil.copytree(forests / name, tmp_path / name).iterdir()):
        sound = path.read_bytes()
        for _ in range(25 if sound else 0):
            damaged = bytearray(sound)
            damaged[generator.randrange(len(sound))] ^= 1 << generator.randrange(8)
            path.write_bytes(damaged)
            try:
                case.run(allow_files=True)
            except TenonError:
                refusals += 1
        path.write_bytes(sound)
    assert refusals > 0


def test_missing_nodes_are_refused(forests, tmp_path):
    nodes = (
        shutil.copytree(forests / "boosted_binary", tmp_path / "boosted_binary")
        / "p_nodes-00000-of-00001"
    )
    nodes.write_bytes(nodes.read_bytes()[:8])
    with pytest.raises(TenonError, match="the nodes end before its 5 trees do"):
        case_in(tmp_path, "boosted_binary").run(allow_files=True)
