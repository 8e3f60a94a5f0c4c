"""Exports BERT's tokenizer as a SavedModel: export_tokenizer.py VOCABULARY FOLDER

It needs TensorFlow Text. Running the result in Tenon does not.
"""

import sys
from pathlib import Path

import tensorflow as tf
import tensorflow_text as text

MOST_TOKENS = 256


def export_tokenizer(vocabulary: Path, folder: Path) -> None:
    pieces = vocabulary.read_text(encoding="utf-8").split("\n")
    module = tf.Module()
    module.tokenizer = text.BertTokenizer(str(vocabulary), lower_case=True)

    def tokenize(sentences: tf.Tensor) -> dict[str, tf.Tensor]:
        words = module.tokenizer.tokenize(sentences)
        ids = tf.cast(words.merge_dims(1, 2)[:, : MOST_TOKENS - 2], tf.int32)
        ids, _ = text.combine_segments([ids], pieces.index("[CLS]"), pieces.index("[SEP]"))
        return {"input_ids": ids.to_tensor(), "attention_mask": tf.ones_like(ids).to_tensor()}

    signature = tf.function(tokenize).get_concrete_function(tf.TensorSpec([None], tf.string))
    tf.saved_model.save(module, str(folder), signature)


if __name__ == "__main__":
    export_tokenizer(Path(sys.argv[1]), Path(sys.argv[2]))
