import numpy as np
import tensorflow as tf

from oracle import Case, Refused, sample, table

NUMBERS = ([7], np.int64(-1), [0.5], np.array([], np.float64))
TEXTS = (["a"], ["b"])

test_decode_csv = table(
    Case("DecodeCSV", ["1,2,3.5,4", ",,,1e-3", ' -5 ,"6",inf,+2'], NUMBERS),
    Case("DecodeCSV", [['x,"y,""z"""', ","], ['"","\n"', 'p,"q"']], TEXTS),
    Case("DecodeCSV", "\nx,y", TEXTS),
    Case("DecodeCSV", np.array([], object), TEXTS),
    Case("DecodeCSV", ['"x;NA'], TEXTS, field_delim=";", use_quote_delim=False, na_value="NA"),
    Case("DecodeCSV", ['0,1,2,3,un"read', "0,1,2,"], TEXTS, select_cols=[1, 3]),
    Refused("DecodeCSV", ["x,y,z"], TEXTS, match="expected 2 fields.* has 3"),
    Refused("DecodeCSV", [""], TEXTS[:1], match="has 0"),
    Refused("DecodeCSV", ["1,2,3,"], NUMBERS, match="column 3 has no default"),
    Refused("DecodeCSV", ["1.5,2,3,4"], NUMBERS, match="column 0.*'1.5' as int32"),
    [Refused("DecodeCSV", [r], TEXTS, match="must be quoted") for r in ('x,y"', "x,y\n")],
    Refused("DecodeCSV", ['x,"y'], TEXTS, match="does not end"),
    Refused("DecodeCSV", ['"x"y,z'], TEXTS, match="doubled"),
    Refused("DecodeCSV", ["x"], (["a", "b"],), match="one value or none"),
    Refused("DecodeCSV", ["x,y"], TEXTS, select_cols=[1, 0], match="rising"),
    Refused("DecodeCSV", ["x,y"], TEXTS, field_delim=",,", match="one byte"),
)

join = tf.strings.unsorted_segment_join

test_segment_join = table(
    Case(join, sample(4, 3, dtype=bytes), [2, 0, 2, 2], 4, separator=", "),
    Case(join, sample(2, 2, dtype=bytes), np.int64([[1, 0], [1, 1]]), np.int64(2)),
    Case(join, ["", "a", "", "b", ""], [0, 0, 0, 0, 0], 1, separator="-"),
    Case(join, np.array([], object), np.int32([]), 2),
    Refused(join, ["a", "b"], [0, 2], 2, match="not in"),
    Refused(join, ["a", "b"], [0, -1], 2, match="not in"),
    Refused(join, ["a", "b"], [0], 2, match="dimensions"),
)
