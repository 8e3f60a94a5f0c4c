import numpy as np
import tensorflow as tf

from oracle import Case, Refused, sample, table

PRECISIONS = [(np.complex64, np.float32), (np.complex128, np.float64)]

test_complex = table(
    [
        [
            Case("Complex", sample(3, 1, dtype=part), sample(5, dtype=part), Tout=whole),
            Case("Conj", sample(2, 5, dtype=whole)),
            [
                Case(op, sample(2, 5, dtype=whole), Tout=part)
                for op in ["Real", "Imag", "ComplexAbs", "Angle"]
            ],
        ]
        for whole, part in PRECISIONS
    ],
    Case("ComplexAbs", np.array([0, 3e30 + 4e30j, 3e-30j], np.complex64)),
    Refused("Real", sample(2, dtype=np.complex64), Tout=tf.float64, match="are not float64"),
    Refused("Complex", sample(2), sample(2), Tout=tf.complex128, match="are not float32"),
)
