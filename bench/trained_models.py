"""Writes the trained benchmark models, from the Hugging Face hub: trained_models.py [MODEL...]

Tenon gets the SavedModel as Transformers traces it. The peers get a frozen graph of the same model
with GELU in the form that they run fastest. Both are checked against the SavedModel's result.
A text generator has only the SavedModel, since no converter takes its loop.
"""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
import transformers
from freezing import erf_gelu, freeze, total_bytes
from workload import GENERATORS, NEW_TOKENS, Inputs, Workload

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RESNET = "microsoft/resnet-50"
DISTILGPT2 = "distilbert/distilgpt2"
T5 = "google-t5/t5-small"
SENTENCE = "A carpenter cuts the joint a little too tight, and then pares it until it slides home. "
PROMPTS = (
    SENTENCE,
    "When the river rose in the spring, the miller moved his sacks of flour to the upper floor. ",
    "The night train to the coast stops at every village, and nobody on board seems to mind. ",
)
PROMPT_LENGTH = 32


@dataclass
class Trained:
    network: Any  # The Keras model that holds the weights.
    predict: Callable[..., Any]  # From the inputs, by name, to the result.
    shape: tuple[int | None, ...]  # Of each input, as the signature declares it.
    inputs: Inputs


def sentence_encoder(length: int) -> Trained:
    """The unit-length mean of the tokens' states, as Sentence Transformers computes it."""
    network = transformers.TFAutoModel.from_pretrained(MINILM)

    def predict(input_ids: Any, attention_mask: Any) -> Any:
        states = network(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        counted = tf.expand_dims(tf.cast(attention_mask, states.dtype), -1)
        return tf.math.l2_normalize(tf.reduce_sum(states * counted, axis=1), axis=-1)

    tokenize = transformers.AutoTokenizer.from_pretrained(MINILM)
    tokens = tokenize([SENTENCE * length], max_length=length, truncation=True)
    inputs = {key: np.array(tokens[key], np.int32) for key in ("input_ids", "attention_mask")}
    return Trained(network, predict, (None, None), inputs)


def image_classifier(size: int = 224) -> Trained:
    """It takes channels first, as the hub's image models do."""
    network = transformers.TFAutoModelForImageClassification.from_pretrained(RESNET)
    # Smooth waves are nearer to a photograph than noise is.
    rows, columns = np.mgrid[:size, :size] / size
    planes = [np.sin(9 * k * rows) + np.cos(23 * rows * columns + k) for k in (1, 2, 3)]
    return Trained(
        network,
        lambda pixel_values: network(pixel_values=pixel_values).logits,
        (None, len(planes), size, size),
        {"pixel_values": np.array([planes], np.float32)},
    )


def text_generator(source: str, kind: Any, task: str = "") -> Trained:
    """Greedy decoding with a cache of fixed size, as Transformers traces it."""
    network = kind.from_pretrained(source)
    tokenize = transformers.AutoTokenizer.from_pretrained(source)
    prompts = [task + prompt * 3 for prompt in PROMPTS]
    tokens = tokenize(prompts, max_length=PROMPT_LENGTH, truncation=True)
    padding = tokenize.eos_token_id if tokenize.pad_token_id is None else tokenize.pad_token_id
    return Trained(
        network,
        partial(network.generate, max_new_tokens=NEW_TOKENS, pad_token_id=padding),
        (None, PROMPT_LENGTH),
        {key: np.array(tokens[key], np.int32) for key in ("input_ids", "attention_mask")},
    )


MODELS: dict[str, Callable[[], Trained]] = {
    "minilm": partial(sentence_encoder, length=128),
    "minilm_short": partial(sentence_encoder, length=16),
    "resnet50_trained": image_classifier,
    "distilgpt2_generate": partial(text_generator, DISTILGPT2, transformers.TFAutoModelForCausalLM),
    "t5_generate": partial(
        text_generator, T5, transformers.TFAutoModelForSeq2SeqLM, "translate English to French: "
    ),
}


def use_erf_gelu(network: Any) -> None:
    usual = transformers.activations_tf.get_tf_activation("gelu")
    for layer in network._flatten_layers():
        for name in [name for name, value in vars(layer).items() if value is usual]:
            setattr(layer, name, erf_gelu)


def generate(name: str) -> None:
    model, workload = MODELS[name](), Workload.named(name)
    specs = {key: tf.TensorSpec(model.shape, x.dtype, key) for key, x in model.inputs.items()}

    def trace() -> Any:
        function = tf.function(lambda **inputs: {"y": model.predict(**inputs)})
        return function.get_concrete_function(**specs)

    shutil.rmtree(workload.folder, ignore_errors=True)
    # Saving the Keras model itself would add a function for each of its layers.
    root, signature = tf.Module(), trace()
    root.weights = list(model.network.weights)
    tf.saved_model.save(root, str(workload.saved_model), signatures=signature)

    def result_of(inputs: Inputs) -> Any:
        return signature(**tf.nest.map_structure(tf.constant, inputs))["y"].numpy()

    if name in GENERATORS:
        for each in Workload.at_each_batch_size(name):
            inputs = {key: rows[: each.batch_size] for key, rows in model.inputs.items()}
            each.write(b"", inputs, result_of(inputs), total_bytes(root.weights))
        return
    expected = result_of(model.inputs)
    use_erf_gelu(model.network)
    workload.write(freeze(trace()), model.inputs, expected, total_bytes(root.weights))


if __name__ == "__main__":
    for wanted in sys.argv[1:] or MODELS:
        print(f"Writing {wanted}", file=sys.stderr)
        generate(wanted)
