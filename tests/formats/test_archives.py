"""Models inside zip and tar archives."""

import io
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tenon
from oracle.command import launch, refusal, results
from oracle.command import tenon as succeed

DEMO = Path(__file__).parents[2] / "examples/demo"
FORMS = {"zip": "zip", "tar": "tar", "gztar": "tar.gz"}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_model_with_an_asset(form):
    Path("note.txt").write_text("hello")
    module = tf.Module()
    module.weight, module.note = tf.Variable(2.0), tf.saved_model.Asset("note.txt")
    serve = tf.function(lambda x: {"y": x * module.weight, "note": tf.io.read_file(module.note)})
    folder = f"packed/{'long' * 40}/1"
    tf.saved_model.save(module, folder, serve.get_concrete_function(tf.TensorSpec([])))
    archive = shutil.make_archive("model", form, "packed")
    shutil.rmtree("packed")

    succeed("convert", archive, "--to", "copy/")
    models = [tenon.load(archive), tenon.load("copy")]
    os.remove(archive)
    for model in models:
        outputs = model(x=3.0)
        assert outputs["y"] == 6 and outputs["note"].item() in ("hello", b"hello")


@pytest.mark.parametrize("name", ["digits.pb", "digits.keras"])
@pytest.mark.parametrize("form", FORMS)
def test_a_single_file(name, form):
    archive = shutil.make_archive("model", form, DEMO, name)
    [scores] = results(archive, "-i", DEMO / "digit.npy").values()
    assert np.argmax(scores) == 3


def test_a_zip_with_64_bit_sizes(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr("README", "a model of digits")
        archive.write(DEMO / "digits.pb", "digits.pb")
    assert "probabilities" in succeed("inspect", "model.zip")


@pytest.mark.parametrize("name", ["../model.pb", "/model.pb", "a/../../model.pb"])
def test_a_member_that_climbs_out(name):
    with zipfile.ZipFile("model.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "")
    with tarfile.open("model.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo(name))
    for path in ("model.zip", "model.tar.gz"):
        assert "outside the archive" in refusal("inspect", path)


def test_a_link():
    member = tarfile.TarInfo("saved_model.pb")
    member.type, member.linkname = tarfile.SYMTYPE, "../other.pb"
    with tarfile.open("model.tar", "w") as archive:
        archive.addfile(member)
    assert "is a link" in refusal("inspect", "model.tar")


def test_a_member_that_expands_past_the_limits():
    content = bytes(20 << 20)
    with zipfile.ZipFile("model.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.pb", content)
    member = tarfile.TarInfo("model.pb")
    member.size = len(content)
    with tarfile.open("model.tar.gz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    for path in ("model.zip", "model.tar.gz"):
        done = launch("inspect", path, env=os.environ | {"TENON_LIMITS": "memory_bytes=8M"})
        assert done.returncode == 1 and "memory_bytes" in done.stderr


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_damage(form):
    path = Path(shutil.make_archive("model", form, DEMO, "digits.pb"))
    whole = path.read_bytes()
    path.write_bytes(whole[:-999])
    assert "truncated" in refusal("inspect", path)
    path.write_bytes(whole[:9999] + bytes([whole[9999] ^ 1]) + whole[10000:])
    assert "damaged" in refusal("inspect", path)
