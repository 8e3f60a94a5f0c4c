"""Trains the demo's classifier with TensorFlow, and writes it here with one held-out image.

The data is the copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin, 1998; UCI Machine
Learning Repository) that comes with scikit-learn: 1,797 images of 8 by 8 pixels, from 0 to 16.
"""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

HERE = Path(__file__).parent
SIDE = 8
FULL_INK = 16
SHOWN_DIGIT = 3


def train(images: NDArray[np.float32], labels: NDArray[np.int64]) -> Any:
    model = keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 1), name="image"),
            layers.Conv2D(16, 3, padding="same", activation="relu", name="conv1"),
            layers.Conv2D(32, 3, padding="same", activation="relu", name="conv2"),
            layers.MaxPooling2D(name="pool"),
            layers.Flatten(),
            layers.Dropout(0.25),
            layers.Dense(10, activation="softmax", name="classifier"),
        ],
        name="digits",
    )
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    model.fit(images, labels, epochs=15, verbose=0)
    return model


def freeze(model: Any) -> Any:
    """A GraphDef from `image` to `probabilities`, with the weights as constants."""
    predict = tf.function(lambda image: tf.identity(model(image, training=False), "probabilities"))
    traced = predict.get_concrete_function(tf.TensorSpec(model.input_shape, name="image"))
    graph_def = convert_variables_to_constants_v2(traced).graph.as_graph_def()
    return tf.compat.v1.graph_util.extract_sub_graph(graph_def, ["probabilities"])


def write_image(image: NDArray[np.float32]) -> None:
    np.save(HERE / "digit.npy", image[np.newaxis])
    Image.fromarray(np.round(255 * image[..., 0]).astype(np.uint8)).save(HERE / "digit.png")
    rows = [" ".join(f"{round(FULL_INK * ink):2}" for ink in row.flat) for row in image]
    (HERE / "digit.pgm").write_text("\n".join(["P2", f"{SIDE} {SIDE}", f"{FULL_INK}", *rows, ""]))
    paper = Image.fromarray((255 - 255 * image[..., 0]).astype(np.uint8))
    photo = paper.resize((8 * SIDE, 8 * SIDE), Image.Resampling.NEAREST)
    photo.save(HERE / "digit.jpg", quality=90)


def main() -> None:
    keras.utils.set_random_seed(0)
    tf.config.experimental.enable_op_determinism()
    digits = load_digits()
    pixels = (digits.images[..., np.newaxis] / FULL_INK).astype(np.float32)
    images, held_out, labels, held_out_labels = train_test_split(
        pixels, digits.target, test_size=0.2, random_state=0
    )
    model = train(images, labels)
    accuracy = np.mean(np.argmax(model(held_out), axis=1) == held_out_labels)
    print(f"{accuracy:.1%} of {len(held_out)} held-out images are classified correctly")
    (HERE / "digits.pb").write_bytes(freeze(model).SerializeToString())
    model.save(HERE / "digits.keras")
    write_image(held_out[held_out_labels == SHOWN_DIGIT][0])


if __name__ == "__main__":
    main()
