"""Trains small forests and records their predictions, for tests/ops/test_forest.py.

It needs tensorflow 2.19.0 (not tensorflow-cpu), tensorflow_decision_forests 1.12.0, ydf 0.11.0
and pytest.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
import ydf
from tensorflow_decision_forests.tensorflow.ops.inference import op

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from oracle.recordings import Recorder  # noqa: E402

ROWS = 400
NO_METADATA = ydf.ModelMetadata(owner="", created_date=0, uid=1, framework="")
Boosted, Random = ydf.GradientBoostedTreesLearner, ydf.RandomForestLearner


def training_data():
    """Each feature matters to the labels, and some have missing values."""
    generator = np.random.default_rng(0)
    x, y = generator.standard_normal((2, ROWS), np.float32)
    flag, colour, town = (generator.integers(count, size=ROWS) for count in (2, 5, 70))
    words = [generator.choice(list("abcdefgh"), generator.integers(4)).tolist() for _ in x]
    is_lost = generator.random((3, ROWS)) < 0.15
    score = x - y / 2 + 2 * flag + colour % 2 + 3 * (town == 7) + 3 * is_lost[0] - 2
    score += [("a" in row) * 2.0 - ("c" in row) for row in words]
    return {
        "x": np.where(is_lost[0], np.nan, x),
        "y": np.where(is_lost[1], np.nan, y),
        "flag": flag == 1,
        "colour": np.where(is_lost[2], "", colour.astype(str)),
        "town": town.astype(str),
        "words": words,
        "score": score,
        "count": np.exp(score / 3).round(),
        "sign": np.where(score > 0, "more", "less"),
        "band": np.digitize(score, [-1, 1]),
        "grade": np.digitize(score, [-1, 0, 1, 2]),
        "query": np.arange(ROWS) // 10,
        "treated": (np.arange(ROWS) % 2).astype(str),
    }


SEMANTICS = {
    "x": ydf.Semantic.NUMERICAL,
    "y": ydf.Semantic.NUMERICAL,
    "flag": ydf.Semantic.BOOLEAN,
    "colour": ydf.Semantic.CATEGORICAL,
    "town": ydf.Semantic.CATEGORICAL,
    "words": ydf.Semantic.CATEGORICAL_SET,
}
BINNED = {**SEMANTICS, "x": ydf.Semantic.DISCRETIZED_NUMERICAL}
NUMBERS = {name: SEMANTICS[name] for name in "xy"}
REGRESSION = {"label": "score", "task": ydf.Task.REGRESSION}

# Each has its learner, features, number of outputs and options.
FORESTS = {
    "boosted_binary": (Boosted, SEMANTICS, 2, {"label": "sign"}),
    "boosted_classes": (Boosted, SEMANTICS, 3, {"label": "band"}),
    "boosted_focal": (Boosted, NUMBERS, 2, {"label": "sign", "loss": "BINARY_FOCAL_LOSS"}),
    "boosted_logit": (Boosted, SEMANTICS, 1, {"label": "sign", "apply_link_function": False}),
    "boosted_logits": (Boosted, NUMBERS, 3, {"label": "band", "apply_link_function": False}),
    "boosted_regression": (Boosted, BINNED, 1, REGRESSION),
    "boosted_poisson": (Boosted, NUMBERS, 1, {**REGRESSION, "label": "count", "loss": "POISSON"}),
    "boosted_ranking": (
        Boosted,
        SEMANTICS,
        1,
        {"label": "grade", "task": ydf.Task.RANKING, "ranking_group": "query"},
    ),
    "boosted_oblique": (Boosted, SEMANTICS, 1, {**REGRESSION, "split_axis": "SPARSE_OBLIQUE"}),
    "random_votes": (Random, SEMANTICS, 3, {"label": "band"}),
    "random_probabilities": (Random, SEMANTICS, 2, {"label": "sign", "winner_take_all": False}),
    "random_missing": (
        Random,
        SEMANTICS,
        1,
        {**REGRESSION, "allow_na_conditions": True, "missing_value_policy": "LOCAL_IMPUTATION"},
    ),
    "random_uplift": (
        Random,
        NUMBERS,
        1,
        {"label": "sign", "task": ydf.Task.CATEGORICAL_UPLIFT, "uplift_treatment": "treated"},
    ),
}


def features_to_score(semantics, rows=60):
    """As the ops take them. Some are missing, and some categories are unknown."""
    generator = np.random.default_rng(1)
    numbers = generator.standard_normal((rows, 2), np.float32)
    numbers[generator.random(numbers.shape) < 0.2] = np.nan
    if semantics is NUMBERS:
        none = np.zeros((0, 0), np.float32)
        return numbers, none, none.astype(np.int32), np.int32([]), np.int64([0]), np.int64([0])
    booleans = generator.choice(np.float32([0, 1, np.nan]), (rows, 1))
    categories = generator.integers(-2, [7, 75], (rows, 2), np.int32)
    sets = [sorted(generator.integers(11, size=generator.integers(4))) for _ in range(rows)]
    sets[::7] = [[-1]] * len(sets[::7])
    items = np.int32([item for row in sets for item in row])
    splits = np.cumsum([0, *map(len, sets)])
    return numbers, booleans, categories, items, splits, np.arange(rows + 1)


def predict(*features, folder, width):
    path = tf.constant(folder, name="folder")
    handles = [op.SimpleMLCreateModelResource() for _ in range(2)]
    for handle, outputs in zip(handles, [[], ["LEAVES"]], strict=True):
        load = op.SimpleMLLoadModelFromPathWithHandle(
            model_handle=handle, path=path, output_types=outputs, file_prefix="p_"
        )
        tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS, load)
    return (
        *op.simple_ml_inference_op_with_handle(*features, handles[0], dense_output_dim=width),
        op.simple_ml_inference_leaf_index_op_with_handle(*features, handles[1]),
    )


def export(recorder, data):
    """A whole SavedModel, with its predictions for some inputs."""
    model = Boosted(label="band", features=["x", "town"], num_trees=5).train(data, verbose=0)
    model.set_metadata(NO_METADATA)
    model.to_tensorflow_saved_model("exported", mode="tf")
    for path in sorted(filter(Path.is_file, Path("exported").rglob("*"))):
        recorder.write(str(path), path.read_bytes())
    inputs = {"x": [0.5, -1.5, 2.0], "town": ["7", "nowhere", ""]}
    loaded = tf.saved_model.load("exported")
    tensors = {key: tf.constant(values) for key, values in inputs.items()}
    (output,) = loaded.signatures["serving_default"](**tensors).values()
    recorder.write(
        "exported.json", json.dumps({"inputs": inputs, "output": output.numpy().tolist()})
    )


def main(recorder):
    data = training_data()
    export(recorder, data)
    for name, (learner, semantics, width, options) in FORESTS.items():
        columns = [ydf.Column(*item) for item in semantics.items()]
        model = learner(
            features=columns, num_trees=5, max_depth=6, min_vocab_frequency=1, **options
        ).train(data, verbose=0)
        model.set_metadata(NO_METADATA)
        if name == "random_votes":
            model.set_node_format(ydf.NodeFormat.BLOB_SEQUENCE_GZIP)
        model.save(name, ydf.ModelIOOptions(file_prefix="p_"))
        for path in sorted(Path(name).iterdir()):
            recorder.write(str(path), path.read_bytes())
        recorder.case(name, predict, *features_to_score(semantics), folder=name, width=width)
    features = features_to_score(SEMANTICS)
    for name, folder, width, refusal in [
        ("wrong_width", "boosted_binary", 3, "the forest gives 2"),
        ("wrong_features", "boosted_focal", 2, "has 0 boolean features"),
    ]:
        recorder.case(name, predict, *features, folder=folder, width=width, refusal=refusal)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Recorder(HERE) as archive:
        os.chdir(scratch)
        main(archive)
