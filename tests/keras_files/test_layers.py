"""Each layer and its options, in each format, against the Keras that saved it."""

import os
import pickle
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tenon
from oracle.keras_cases import CASES

WRITER = Path(__file__).parents[1] / "oracle/keras_writer.py"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folder of a version's files. Those in $KERAS_CASES are kept from run to run."""
    root = Path(os.environ.get("KERAS_CASES") or tmp_path_factory.mktemp("keras"))

    def folder_of(version):
        folder = root / str(version)
        if not folder.exists():
            folder.mkdir(parents=True)
            command = [sys.executable, WRITER, str(version), folder]
            subprocess.run(command, check=True, capture_output=True)
        return folder

    return folder_of


def keys_of(layers):
    repeats = Counter()
    keys = []
    for layer in layers:
        key = layer
        while key in keys:
            repeats[layer] += 1
            key = f"{layer}_{repeats[layer]}"
        keys.append(key)
    return keys


@pytest.mark.parametrize(
    ("number", "version", "ending"),
    [
        pytest.param(number, version, ending, id=f"{number}-{version}-{ending}-{case.code[:40]}")
        for number, case in enumerate(CASES)
        for version in case.versions
        for ending in case.formats
    ],
)
def test_layer(saved, number, version, ending):
    result = pickle.loads((saved(version) / f"{number}.pickle").read_bytes())
    assert not isinstance(result, str), result
    inputs, layers, expected = result
    outputs = tenon.load(saved(version) / f"{number}.{ending}")(**inputs)
    assert sorted(outputs) == sorted(keys_of(layers))
    for key, wanted in zip(keys_of(layers), expected, strict=True):
        got = outputs[key]
        assert got.shape == wanted.shape, key
        if wanted.dtype == object:
            assert [
                bytes(text, "utf-8") if isinstance(text, str) else text for text in got.flat
            ] == list(wanted.flat)
            continue
        assert got.dtype == wanted.dtype, key
        bound = CASES[number].tolerance * np.abs(wanted.astype(float)).max()
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), 0, bound, err_msg=key)
