"""A model reaches only its own files. Each test's decoy lies beside the model's folder."""

import hashlib
import os
import shutil
from pathlib import Path

import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from oracle.command import launch, refusal, tenon

v1 = tf.compat.v1
DECOY = "the decoy's text"
DATA = "variables/variables.data-00000-of-00001"
INDEX = "variables/variables.index"


def save_reader(folder, source, number):
    """A model that gives its asset's text, a variable, and the text of any file."""
    with v1.Session(graph=tf.Graph()) as session:
        asset = tf.constant(str(source))
        text = v1.Variable("", name="text", collections=[])
        variable = v1.Variable(number, name="number")
        session.run(variable.initializer)
        path = v1.placeholder(tf.string, [], "path")
        tf.io.read_file(path, "read")
        tf.raw_ops.RestoreV2(
            prefix=path,
            tensor_names=["number"],
            shape_and_slices=[""],
            dtypes=[tf.int32],
            name="restored",
        )
        with tf.control_dependencies(
            [
                tf.raw_ops.SaveV2(
                    prefix=path, tensor_names=["number"], shape_and_slices=[""], tensors=[0]
                )
            ]
        ):
            tf.identity(path, "saved")
        with tf.control_dependencies(
            [
                tf.raw_ops.MergeV2Checkpoints(
                    checkpoint_prefixes=[path], destination_prefix=path + "-moved"
                )
            ]
        ):
            tf.identity(path, "moved")
        builder = v1.saved_model.Builder(str(folder))
        signature = v1.saved_model.predict_signature_def(
            {"unused": v1.placeholder_with_default(0, [])},
            {"text": text.read_value(), "number": variable.read_value()},
        )
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            assets_collection=[asset],
            main_op=text.assign(tf.io.read_file(asset)).op,
            saver=v1.train.Saver([variable]),
        )
        builder.save()


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    for name, text, number in [("model", "its own text", 1234), ("decoy", DECOY, 6789)]:
        (root / "words.txt").write_text(text)
        save_reader(root / name, root / "words.txt", number)
    return root


@pytest.fixture(autouse=True)
def _beside_a_decoy(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_is_whole(*words):
    output = tenon("run", *words)
    assert "its own text" in output and "1234" in output


def assert_decoy_stays_unread():
    """Neither in a result or a message, nor by way of a copy of the model."""
    for words in [("run", "model"), ("convert", "model", "--to", "copy")]:
        done = launch(*words)
        assert done.returncode in (0, 1)
        assert DECOY not in done.stdout + done.stderr and "6789" not in done.stdout
    assert not any(DECOY.encode() in content for content in contents("copy").values())


def rename_asset(name):
    path = Path("model/saved_model.pb")
    model = SavedModel.FromString(path.read_bytes())
    packed = model.meta_graphs[0].collection_def["saved_model_assets"].any_list.value[0]
    asset = v1.MetaGraphDef().asset_file_def.add()
    packed.Unpack(asset)
    asset.filename = name
    packed.Pack(asset)
    path.write_bytes(model.SerializeToString())


def link(name, target):
    path = Path(name)
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


@pytest.mark.parametrize(
    "name", ["../../words.txt", "x/../../../words.txt", "{}/words.txt", "../..", "..", "/"]
)
def test_an_assets_name_stays_in_its_folder(name):
    rename_asset(name.format(Path.cwd()))
    assert_decoy_stays_unread()
    if name.endswith("words.txt"):
        assert_is_whole("model")


def test_an_assets_name_cannot_climb_out_through_a_link():
    Path("model/inner").mkdir()
    Path("model/inner/top").symlink_to("..")
    link("model/assets/up", "model/inner")
    rename_asset("up/top/../words.txt")
    assert_decoy_stays_unread()


@pytest.mark.parametrize("part", ["assets/words.txt", "assets", "variables", DATA, INDEX])
def test_a_link_out_of_the_folder_is_refused(part):
    link(f"model/{part}", f"decoy/{part}")
    assert "a symbolic link leads out of the model's folder" in refusal("run", "model")
    assert_decoy_stays_unread()


def as_versions():
    Path("versions").mkdir()
    Path("model").rename("versions/1")
    Path("decoy").rename("versions/2")


@pytest.mark.parametrize("parts", [["variables", "assets"], [DATA, INDEX, "assets/words.txt"]])
def test_a_version_may_link_to_the_same_part_of_another(parts):
    as_versions()
    for part in parts:
        link(f"versions/2/{part}", f"versions/1/{part}")
    assert_is_whole("versions")
    tenon("convert", "versions/2", "--to", "versions/2")
    shutil.rmtree("versions/1")
    assert_is_whole("versions")


@pytest.mark.parametrize(
    "target", ["1/words.txt", "words.txt", "7/assets/words.txt", "old/assets/words.txt"]
)
def test_a_version_may_link_to_nothing_else_beside_it(target):
    as_versions()
    shutil.copytree("versions/1", "versions/old")
    Path("versions", target).parent.mkdir(parents=True, exist_ok=True)
    Path("versions", target).write_text(DECOY)
    link("versions/2/assets/words.txt", f"versions/{target}")
    assert "to allow that, put a copy in place of the link" in refusal("run", "versions/2")


def test_a_link_among_the_extra_assets_is_neither_copied_nor_lost():
    Path("model/assets.extra").mkdir()
    link("model/assets.extra/words.txt", "words.txt")
    assert_is_whole("model")
    assert "leads out" in refusal("convert", "model", "--to", "copy")
    tenon("convert", "model", "--to", "model")
    assert Path("model/assets.extra/words.txt").is_symlink()


def test_a_link_is_not_copied_into_a_new_model():
    link("model/keras_metadata.pb", "words.txt")
    assert_decoy_stays_unread()


def test_the_folder_that_a_model_was_unpacked_in_is_no_store():
    Path("model/saved_model.pb").rename("graph")
    link("model/saved_model.pb", "graph")
    assert_is_whole("model")
    link("model/assets/words.txt", "words.txt")
    assert "leads out" in refusal("run", "model")


def test_links_in_a_circle_are_refused():
    link("model/assets/again", "model/assets")
    assert "twice" in refusal("convert", "model", "--to", "copy")


def test_a_checkpoint_that_the_user_names_may_lie_anywhere():
    link("model/variables", "decoy/variables")
    assert "--checkpoint" in refusal("run", "model")
    assert "6789" in tenon("run", "model", "--checkpoint", "model/variables/variables")
    link(f"decoy/{DATA}", "words.txt")
    assert "leads out" in refusal("run", "model", "--checkpoint", "decoy/variables/variables")


@pytest.mark.parametrize("name", ["../decoy/variables/variables", "{}/decoy/variables/variables"])
def test_a_state_file_names_no_checkpoint_outside_its_folder(name):
    Path("run").mkdir()
    Path("run/checkpoint").write_text(f'model_checkpoint_path: "{name.format(Path.cwd())}"')
    assert "holds no checkpoint" in refusal("run", "model", "--checkpoint", "run")


@pytest.mark.parametrize(
    "place",
    [
        "cache/blobs/{hash:.8}",
        "cache/objects/{hash:.2}/{hash}/{hash}",
        "source/{name}",
        "model/..data/{name}",
    ],
    ids=["Hugging Face", "git-annex", "Bazel", "Kubernetes"],
)
def test_a_cache_of_links_is_an_ordinary_model(place):
    for path, content in contents("model").items():
        digest = hashlib.sha256(content).hexdigest()
        stored = Path(place.format(hash=digest, name=path.relative_to("model")))
        stored.parent.mkdir(parents=True, exist_ok=True)
        stored.write_bytes(content)
        link(path, stored)
    link("latest", "model")
    assert_is_whole("latest")
    tenon("convert", "latest", "--to", "copy")
    assert_is_whole("copy")
    link("model/assets/words.txt", "words.txt")
    assert "leads out" in refusal("run", "latest")


@pytest.mark.parametrize(
    ("op", "name"),
    [
        ("read", "words.txt"),
        *((op, "decoy/variables/variables") for op in ["restored", "saved", "moved"]),
    ],
)
@pytest.mark.parametrize("start", ["", "{}/", "model/assets/../../"])
def test_file_ops_reach_nothing_outside(op, name, start):
    before = contents(".")
    path = f'path="{start.format(Path.cwd())}{name}"'
    assert "unless file access is allowed" in refusal("run", "model", "-i", path, "-o", op)
    assert contents(".") == before


def test_file_ops_read_the_models_own_files_and_change_none():
    before = contents(".")
    assert "its own text" in tenon(
        "run", "model", "-i", 'path="model/assets/words.txt"', "-o", "read"
    )
    own = 'path="model/variables/variables"'
    assert "1234" in tenon("run", "model", "-i", own, "-o", "restored")
    for op in ("saved", "moved"):
        assert "unless file access is allowed" in refusal("run", "model", "-i", own, "-o", op)
    assert contents(".") == before
