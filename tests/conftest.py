import os

# Before TensorFlow loads: no log lines, and its own kernels, which define the ops, not oneDNN's.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
