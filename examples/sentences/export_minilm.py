"""Downloads MiniLM, and writes the SavedModel `encoder` and its vocabulary `vocab.txt`.

It needs version 4 of transformers, and tf-keras.
"""

import tensorflow as tf
import transformers

NAME = "sentence-transformers/all-MiniLM-L6-v2"
network = transformers.TFAutoModel.from_pretrained(NAME)


def embed(input_ids: tf.Tensor, attention_mask: tf.Tensor) -> dict[str, tf.Tensor]:
    """The mean of the tokens' states, scaled to unit length."""
    states = network(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
    total = tf.einsum("bt,btd->bd", tf.cast(attention_mask, tf.float32), states)
    return {"embeddings": tf.math.l2_normalize(total, axis=-1)}


module = tf.Module()
module.weights = list(network.weights)
tokens = tf.TensorSpec([None, None], tf.int32)
tf.saved_model.save(module, "encoder", tf.function(embed).get_concrete_function(tokens, tokens))
transformers.AutoTokenizer.from_pretrained(NAME).save_vocabulary(".")
