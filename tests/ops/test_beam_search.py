import numpy as np

from oracle import Case, Refused, sample, table

DECODER = "CTCBeamSearchDecoder"

test_beam_search = table(
    [
        Case(DECODER, 2 * sample(20, 4, classes), [20, 7, 13, 3], **sizes, merge_repeated=merge)
        for classes in (3, 12)
        for sizes in [{"beam_width": w, "top_paths": p} for w, p in [(1, 1), (4, 3), (100, 2)]]
        for merge in (False, True)
    ],
    # TensorFlow adds probabilities in float32, whatever the dtype.
    Case(DECODER, np.float64(sample(5, 2, 4)), [5, 0], beam_width=3, top_paths=1, tolerance=1e-6),
    Case(DECODER, sample(5, 1, 1), [5], beam_width=3, top_paths=1),
    Refused(DECODER, sample(5, 1, 4), [6], beam_width=3, top_paths=1, match="length 6"),
    Refused(DECODER, sample(5, 1, 4), [5], beam_width=1, top_paths=2, match="beam width"),
    Refused(DECODER, sample(5, 1, 2), [1], beam_width=9, top_paths=3, match="has only 2"),
)
