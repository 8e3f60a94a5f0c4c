import numpy as np

from oracle import Case, Gradient, Refused, doubles, sample, table
from oracle.storage import STORED

test_partition = table(
    [
        Case("DynamicPartition", sample(4, 2, dtype=t), [2, 0, 2, 0], num_partitions=3)
        for t in STORED
    ],
    Case("DynamicPartition", sample(2, 2), [[1, 0], [0, 0]], num_partitions=2),
    Case("DynamicPartition", sample(3), 1, num_partitions=2),
    Case("DynamicPartition", sample(2, 0), [1, 1], num_partitions=2),
    Refused("DynamicPartition", sample(2), [0, 2], num_partitions=2, match="= 2 is out of range"),
    Refused("DynamicPartition", sample(2), [0], num_partitions=2, match="must start with"),
)

test_stitch = table(
    [
        Case("DynamicStitch", ([2, 0], [1, 2]), (sample(2, dtype=t), sample(2, dtype=t, seed=1)))
        for t in STORED
    ],
    [
        Case(op, (4, [[0, 3], [2, 1]]), (sample(3), sample(2, 2, 3)))
        for op in ["DynamicStitch", "ParallelDynamicStitch"]
    ],
    Case("DynamicStitch", (np.zeros(0, np.int32),), (sample(0, 2),)),
    Refused("DynamicStitch", ([0, -1],), (sample(2),), match="-1 is out of range"),
    Refused("DynamicStitch", ([0], [1]), (sample(1, 2), sample(1, 3)), match="rows"),
)


test_derivatives = table(
    Gradient("DynamicPartition", doubles(2, 2, 3), [[2, 0], [0, 2]], num_partitions=3),
    Gradient("DynamicPartition", doubles(4), [1, 0, 1, 1], num_partitions=2, outputs=1),
    [
        Gradient(op, (2, [[0, 4]]), (doubles(3), doubles(1, 2, 3)))
        for op in ["DynamicStitch", "ParallelDynamicStitch"]
    ],
)
