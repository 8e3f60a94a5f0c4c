"""For the tests of ops that only move elements."""

import numpy as np

from oracle.arrays import bfloat16

# One dtype for each way that elements are stored.
STORED = [np.float32, bool, bfloat16, np.int64, np.complex128, bytes]
