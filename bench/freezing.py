"""What both generators of models need from TensorFlow."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def erf_gelu(value: Any) -> Any:
    """GELU as BERT's graphs spell it, which is the form that the peers recognise and fuse.

    TensorFlow's own GELU uses Erfc, which tf2onnx leaves unconverted.
    """
    return 0.5 * value * (1.0 + tf.math.erf(value / np.sqrt(2.0).item()))


def freeze(concrete_function: Any) -> bytes:
    """The function as a GraphDef, with constants in place of its variables."""
    frozen = convert_variables_to_constants_v2(concrete_function, lower_control_flow=False)
    return bytes(frozen.graph.as_graph_def().SerializeToString())


def total_bytes(variables: Iterable[Any]) -> int:
    return sum(variable.numpy().nbytes for variable in variables)
