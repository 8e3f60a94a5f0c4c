import numpy as np
import tensorflow as tf

from oracle import Case, Gradient, Refused, doubles, sample, table
from oracle.storage import STORED

ALIGNMENTS = ["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]
BANDS = [0, [2], -2, [-2, 1], [1, 2], [-2, -1], [-2, 2]]
DTYPES = [t for t in STORED if t is not bytes]


def take_and_put_back(x, shape, align):
    # TensorFlow cannot build MatrixSetDiag of a band on a partly known shape.
    x = tf.ensure_shape(x, shape)
    rows, columns = shape[-2:]
    results = []
    for k in BANDS:
        band = tf.raw_ops.MatrixDiagPartV3(input=x, k=k, padding_value=9.0, align=align)
        sizes = {"num_rows": rows, "num_cols": columns}
        results += [
            band,
            tf.raw_ops.MatrixDiagV3(diagonal=band, k=k, padding_value=7.0, align=align, **sizes),
            tf.raw_ops.MatrixSetDiagV3(input=-x, diagonal=band, k=k, align=align),
        ]
    return results


test_bands = table(
    [
        Case(take_and_put_back, sample(*shape), shape=list(shape), align=align)
        for shape in [(2, 3, 5), (5, 3), (4, 4)]
        for align in ALIGNMENTS
    ]
)

test_matrix_diag = table(
    [Case("MatrixDiag", sample(2, 3, dtype=t)) for t in DTYPES],
    Case("MatrixDiag", sample(2, 0)),
    Case("MatrixDiagV3", sample(3, 0), [2, 4], -1, -1, 1.0),
    [
        Case("MatrixDiagV2", sample(2, 3), k, rows, columns, 1.0)
        for k, rows, columns in [(1, -1, -1), ([-1, 0], -1, -1), (-1, -1, 5), ([1, 2], 3, -1)]
    ],
    Refused("MatrixDiagV3", sample(3), 0, 2, 3, 0.0, match="do not fit"),
    Refused("MatrixDiagV3", sample(3), 0, 4, 4, 0.0, match="do not fit"),
    Refused("MatrixDiagV3", sample(3, 3), [0, 1], -1, -1, 0.0, match="numbers of diagonals"),
    Refused("MatrixDiagV3", sample(2, 3), [1, 0], -1, -1, 0.0, match="rising"),
    [Case("MatrixDiagV3", sample(2, 5, 3), k, 3, -1, 0.0) for k in ([0, 4], [-4, 0])],
)

test_matrix_diag_part = table(
    [Case("MatrixDiagPart", sample(2, 3, 4, dtype=t)) for t in DTYPES],
    Case("MatrixDiagPart", sample(0, 3)),
    Case("MatrixDiagPartV2", sample(3, 4), [-1, 2], 5.0),
    Refused("MatrixDiagPartV3", sample(3, 4), 4, 0.0, match="diagonal 4 is out of range"),
    Refused("MatrixDiagPartV3", sample(3, 4), [0, 1, 2], 0.0, match="one number or two"),
    Refused("MatrixDiagPart", sample(3), match="rank 2"),
)

test_matrix_set_diag = table(
    Case("MatrixSetDiag", sample(2, 3, 4), sample(2, 3)),
    Case(
        lambda x: tf.raw_ops.MatrixSetDiagV2(
            input=tf.ensure_shape(x, [3, 4]), diagonal=sample(4, 3), k=[-1, 2]
        ),
        sample(3, 4),
    ),
    Refused("MatrixSetDiagV3", sample(3, 4), sample(4), 0, match="shapes of the band"),
)

test_diag = table(
    [Case("Diag", sample(*shape)) for shape in [(1,), (4,), (2, 3), (0,)]],
    [Case("DiagPart", sample(*shape, dtype=np.int64)) for shape in [(1, 1), (2, 3, 2, 3)]],
    Refused("Diag", 1.0, match="rank 1"),
    Refused("DiagPart", sample(2, 3), match="halves"),
    Refused("DiagPart", sample(2), match="even rank"),
)

test_band_part = table(
    [
        Case("MatrixBandPart", sample(*shape), lower, upper)
        for shape in [(2, 3, 5), (6, 3)]
        for lower, upper in [(-1, 0), (0, -1), (0, 0), (1, 2), (-1, -1), (3, 3)]
    ],
    [Case("MatrixBandPart", sample(3, 3, dtype=t), np.int64(1), np.int64(0)) for t in DTYPES],
    Refused("MatrixBandPart", sample(3, 3), 4, 0, match="num_lower is 4"),
)


test_derivatives = table(
    Gradient("MatrixDiag", doubles(2, 3)),
    Gradient("MatrixDiagPart", doubles(2, 3, 4)),
    Gradient("MatrixSetDiag", doubles(2, 3, 4), doubles(2, 3)),
    [
        [
            # TensorFlow gives the padding value no gradient.
            Gradient(
                f"MatrixDiag{version}",
                doubles(2, 4, 3),
                [-1, 2],
                3,
                4,
                doubles(),
                use_differences=True,
                **attrs,
            ),
            Gradient(
                f"MatrixDiagPart{version}",
                doubles(2, 3, 4),
                [-1, 2],
                doubles(),
                use_differences=True,
                **attrs,
            ),
            # TensorFlow's gradient of V2 aligns the band as V3 does.
            Gradient(
                f"MatrixSetDiag{version}",
                doubles(2, 3, 4),
                doubles(2, 4, 3),
                [-1, 2],
                use_differences=version == "V2",
                **attrs,
            ),
        ]
        for version, attrs in [("V2", {}), ("V3", {}), ("V3", {"align": "LEFT_RIGHT"})]
    ],
    Gradient("Diag", doubles(2, 3)),
    Gradient("DiagPart", doubles(2, 3, 2, 3)),
    Gradient("MatrixBandPart", doubles(2, 3, 4), 0, 1),
)
