"""Building one graph with each of TensorFlow's styles of control flow."""

import functools

import tensorflow as tf
from tensorflow.python.ops import control_flow_util


def in_style(style, build):
    """`build` with dataflow ops, with functional ops, or with those inside a function."""

    @functools.wraps(build)
    def styled(*inputs):
        if style == "function":
            return tf.function(build, autograph=False)(*inputs)
        before = control_flow_util.ENABLE_CONTROL_FLOW_V2
        control_flow_util.ENABLE_CONTROL_FLOW_V2 = style == "v2"
        try:
            return build(*inputs)
        finally:
            control_flow_util.ENABLE_CONTROL_FLOW_V2 = before

    styled.__name__ = f"{build.__name__}-{style}"
    return styled
