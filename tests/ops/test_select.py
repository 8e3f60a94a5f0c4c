import numpy as np

from oracle import Gradient, Refused, bfloat16, doubles, sample, table
from oracle.batches import each

DTYPES = [np.float32, np.int32, bool, bfloat16, np.int64, np.complex128, bytes]


def choice(condition, first, second, dtype=np.float32):
    return (
        sample(*condition, dtype=bool),
        sample(*first, dtype=dtype),
        sample(*second, dtype=dtype, seed=1),
    )


test_select = table(
    [
        each("Select", [choice(condition, (5, 5), (5, 5), t) for t in DTYPES])
        for condition in [(5, 5), (5,)]
    ],
    each("Select", [(truth, sample(2, 3), sample(2, 3, seed=1)) for truth in (True, False)]),
    each("Select", [choice((n,), (n, 2, 70), (n, 2, 70)) for n in (0, 1, 9)]),
    Refused("Select", *choice((1,), (2,), (2,)), match="conditions and of rows"),
    Refused("Select", *choice((), (2,), (1,)), match="branches' shapes"),
    Refused("Select", *choice((2, 1), (2, 2), (2, 2)), match="condition and the branches"),
    Refused("Select", *choice((2,), (), ()), match="rank 1 or more"),
)

test_select_v2 = table(
    each("SelectV2", [choice((5,), (3, 1), (2, 3, 5), t) for t in DTYPES]),
    each("SelectV2", [choice((1500,), (1500,), ()), choice((2, 1, 130), (), (2, 3, 130))]),
    each("SelectV2", [(truth, sample(3), sample(2, 3)) for truth in (True, False, [[[True]]])]),
    each("SelectV2", [choice((), (), ()), choice((0,), (), (1,))]),
    Refused("SelectV2", *choice((2,), (3,), (3,)), match="do not broadcast"),
)


test_derivatives = table(
    [
        Gradient("Select", sample(*shape, dtype=bool), doubles(4, 3), doubles(4, 3, seed=1))
        for shape in [(), (4,), (4, 3)]
    ],
    Gradient("SelectV2", sample(4, 1, 1, dtype=bool), doubles(2, 3), doubles(3)),
    Gradient("SelectV2", sample(4, 3, dtype=bool), doubles(4, 3), doubles()),
)
