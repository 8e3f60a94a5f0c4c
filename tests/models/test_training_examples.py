"""The examples that train, with TensorFlow as the judge of what they save."""

import re
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from oracle import BUILD, assert_same
from oracle.command import results


def run_example(name, *words):
    return subprocess.check_output([BUILD / "examples" / name, *words], encoding="utf-8")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The saved model, what its training printed, and the held-out images and labels."""
    folder = tmp_path_factory.mktemp("digits")
    printed = run_example("train_digits", folder / "model", folder / "held_out.pgm")
    images = np.float32(Image.open(folder / "held_out.pgm")).reshape(-1, 20, 20, 1) / 255
    return folder / "model", printed, images, np.arange(len(images)) % 10


def predict(path, images):
    model = tf.saved_model.load(path)
    [output] = model.signatures["serving_default"](tf.constant(images)).values()
    return output.numpy()


def test_a_network_trained_from_scratch_predicts_the_same_in_tensorflow(trained, tmp_path):
    path, printed, images, labels = trained
    scores = np.float64(re.findall(r"loss (\S+), accuracy (\S+)%", printed))
    assert scores[0, 1] < 20 and scores[-1, 1] > 97

    probabilities = predict(path, images)
    loss = -np.log(probabilities[np.arange(len(labels)), labels]).mean()
    accuracy = 100 * np.mean(probabilities.argmax(1) == labels)
    np.testing.assert_allclose([loss, accuracy], scores[-1], rtol=1e-3)
    np.save(tmp_path / "images.npy", images)
    assert_same(results(path, "-i", tmp_path / "images.npy")["probabilities"], probabilities, 1e-4)


@pytest.mark.parametrize("layer", ["", "head"])
def test_a_fine_tuned_keras_model_has_a_lower_loss_in_tensorflow(trained, tmp_path, layer):
    *_, images, labels = trained
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((20, 20, 1)),
            keras.layers.Conv2D(16, 5, name="features"),
            keras.layers.BatchNormalization(name="norm"),
            keras.layers.ReLU(),
            keras.layers.MaxPooling2D(4),
            keras.layers.Flatten(),
            keras.layers.Dense(10, name="head"),
        ]
    )
    model.export(tmp_path / "before", verbose=False)
    run_example("fine_tune", tmp_path / "before", tmp_path / "after", layer)

    before, after = (
        np.mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, predict(path, images)))
        for path in (tmp_path / "before", tmp_path / "after")
    )
    assert after < (0.9 if layer else 0.5) * before

    old, new = (
        tf.train.load_checkpoint(str(tmp_path / name / "variables/variables"))
        for name in ("before", "after")
    )
    keys = [f"variables/{i}/.ATTRIBUTES/VARIABLE_VALUE" for i in range(len(model.variables))]
    changed = [not np.array_equal(old.get_tensor(key), new.get_tensor(key)) for key in keys]
    assert changed == [weight.trainable and layer in weight.path for weight in model.variables]


def test_the_eager_example_finds_its_line():
    assert run_example("eager") == "y = 3 x + 2\n"
