"""TFRecord files, as TensorFlow writes them."""

import numpy as np
import tensorflow as tf


def example(**features):
    record = tf.train.Example()
    for name, given in features.items():
        values, feature = np.ravel(given), record.features.feature[name]
        if values.dtype.kind == "U":
            feature.bytes_list.value.extend(text.encode() for text in values)
        else:
            kept = feature.float_list if values.dtype.kind == "f" else feature.int64_list
            kept.SetInParent()
            kept.value.extend(values.tolist())
    return record.SerializeToString()


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return path
