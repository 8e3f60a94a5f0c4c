import sys
import unicodedata

import numpy as np
import tensorflow as tf

from oracle.arrays import COMPLEX, FLOATING, INTEGER, SPECIAL_FLOATS, sample
from oracle.cases import Case, Refused, table

TEXTS = [["Hello, World", "", " \t pad\r\n"], ["naïve Ünï", "日本語😀", "a\0b"]]
NO_TEXTS = np.array([], object)
MALFORMED = [b"a\xffb", b"\xe2\x82", b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80", b"\x01z"]
UNITS = ["BYTE", "UTF8_CHAR"]
# Those that Unicode has had for long, so that the versions of its data do not matter.
CASED_LETTERS = " ".join(
    letter
    for letter in map(chr, range(sys.maxunicode + 1))
    if letter.swapcase() != letter and unicodedata.ucd_3_2_0.category(letter) != "Cn"
)

test_basics = table(
    [Case("StringLength", TEXTS, unit=unit) for unit in UNITS],
    Case("StringLength", MALFORMED, unit="UTF8_CHAR"),
    Case("StringStrip", TEXTS),
    Case("StringStrip", " \v\f"),
    Case("StringStrip", NO_TEXTS),
    [
        [
            Case(op, TEXTS),
            Case(op, [CASED_LETTERS, "日本語😀", ""], encoding="utf-8"),
            Case(op, ["ΟΔΟΣ", "ΦΩΣ. Σ ΩΣΩ Ω'Σ ΩΣ'Ω", "İstanbul Straße"], encoding="utf-8"),
            Case(op, MALFORMED, encoding="utf-8"),
            Refused(op, "a", encoding="latin-1", match="not 'latin-1'"),
        ]
        for op in ["StringLower", "StringUpper"]
    ],
)

test_scripts = table(
    Case(
        "UnicodeScript",
        np.int32(
            [c for c in range(0, 0x1F000, 3) if unicodedata.ucd_3_2_0.category(chr(c)) != "Cn"]
        ),
    ),
    Case("UnicodeScript", np.int32([[-1, 0x110000, 0x10FFFF], [0x1E900, 0x11F, 0x1D800]])),
)

test_substr = table(
    [
        Case("Substr", ["hello", "日本語😀"], position, length, unit=unit)
        for unit in UNITS
        for position, length in [(0, 2), (1, 99), (4, 1), (-3, 2), (-4, 9), (1, 0), (1, -1)]
    ],
    Case("Substr", ["hello", "world"], np.int64([1, 2]), np.int64([3, 1])),
    Case("Substr", "hello", [0, 1, 2], [1, 2, 3]),
    Case("Substr", [["hello"], ["world"]], [0, 1, 2], [1, 2, 3]),
    Refused("Substr", "abc", 4, 1, match="pos 4 is out of range"),
    Refused("Substr", "日本", -3, 1, unit="UTF8_CHAR", match="pos -3 is out of range"),
    Refused("Substr", ["a", "b"], [0, 0], [1], match="pos and len"),
)

test_join = table(
    Case("StringJoin", (TEXTS, "-", TEXTS), separator=", "),
    Case("StringJoin", ("a", "b")),
    Case("StringJoin", (NO_TEXTS, "b")),
    Refused("StringJoin", (["a"], ["a", "b"]), match="must be equal"),
    [
        Case("ReduceJoin", sample(2, 3, 2, dtype=bytes), np.int32(axes), separator="|")
        for axes in [0, [-1], [0, 1], [1, 0], [2, 0, 1], []]
    ],
    Case("ReduceJoin", TEXTS, [1], keep_dims=True),
    Case("ReduceJoin", sample(2, 0, dtype=bytes), [1], separator="|"),
    Refused("ReduceJoin", TEXTS, [1, -1], match="twice"),
    Refused("ReduceJoin", TEXTS, [2], match="axis 2"),
)

LINES = ["a b  c", "", " lead, trail ,", "one", "  ", "a,,b<>c<><>"]


def ngrams(splits=(0, 4, 4, 5), kind=Case, **attrs):
    defaults = {
        "separator": " ",
        "left_pad": "<",
        "right_pad": ">",
        "pad_width": 0,
        "preserve_short_sequences": False,
    }
    return kind("StringNGrams", list("abcde"), np.int64(splits), **defaults | attrs)


test_tokens = table(
    [
        Case("StringSplit", LINES, delimiter, skip_empty=skip)
        for delimiter in ["", " ", " ,"]
        for skip in [True, False]
    ],
    [
        Case("StringSplitV2", LINES, separator, maxsplit=limit)
        for separator in ["", ",", "<>"]
        for limit in [-1, 0, 1, 3]
    ],
    Case("StringSplitV2", NO_TEXTS, ""),
    Refused("StringSplitV2", TEXTS, "", match="rank 1"),
    Refused("StringSplit", LINES, ["a", "b"], match="rank 0"),
    [ngrams(ngram_widths=[1, 2, 3], pad_width=width) for width in [-1, 0, 1, 5]],
    [ngrams(ngram_widths=[5], pad_width=width, preserve_short_sequences=True) for width in [0, 1]],
    ngrams((0, 9), Refused, ngram_widths=[1], match="row splits"),
    ngrams(kind=Refused, ngram_widths=[0], match="width must be"),
)

test_regex = table(
    [
        [
            Case("RegexReplace", TEXTS, pattern, rewrite, replace_global=everywhere),
            Case(
                "StaticRegexReplace",
                TEXTS,
                pattern=pattern,
                rewrite=rewrite,
                replace_global=everywhere,
            ),
        ]
        for pattern, rewrite in [(r"(\pL)(\pL)", r"\2\1"), ("[[:punct:]]|x*", "_"), ("l", r"\3")]
        for everywhere in [True, False]
    ],
    [
        Case(
            "RegexReplace",
            ["", "hello aaa", "é aab <br /> l " * 1400],
            pattern,
            rewrite,
            replace_global=all_,
        )
        for pattern, rewrite in [
            ("aa", "a"),
            ("<br />", ""),
            ("l", r"\0\\"),
            (r"(a+)(x)?b", r"\2\1"),
            (r"^é|\bb| $", "_"),
            ("a*", "-"),
            ("", "-"),
            ("b", r"\1"),
        ]
        for all_ in [True, False]
    ],
    Case("RegexFullMatch", TEXTS, r"[\pL ]*"),
    Case("StaticRegexFullMatch", TEXTS, pattern="(?i)hello.*"),
    Refused("RegexReplace", "a", "(", "", match="pattern '.' is invalid: missing"),
    Refused("RegexFullMatch", "a", ["a", "b"], match="rank 0"),
)

EVERY_LENGTH = [bytes(range(255, 255 - size, -1)) for size in range(140)]

test_hashes = table(
    Case("StringToHashBucket", EVERY_LENGTH, num_buckets=2**62 + 1),
    Case("StringToHashBucketFast", EVERY_LENGTH, num_buckets=2**62 + 1),
    Case("StringToHashBucketFast", TEXTS, num_buckets=7),
    Case("StringToHashBucketStrong", EVERY_LENGTH, num_buckets=2**62 + 1, key=[-5, 2**40]),
    Refused("StringToHashBucketStrong", "a", num_buckets=3, key=[1], match="two numbers"),
)

AS_STRING_STYLES = [
    {},
    {"precision": 0},
    {"precision": 2, "scientific": True},
    {"shortest": True},
    {"shortest": True, "precision": 3, "width": 9},
    *({"precision": 1, "width": 8, "fill": fill} for fill in " +-0#"),
]
NUMBERS = [
    "1",
    " -2.5e3 ",
    "+.5",
    "7.",
    "inf",
    "-Infinity",
    "NaN",
    "1e999",
    "-1e-999",
    "0x1A",
    "1e39",
]

test_numbers = table(
    [Case("AsString", sample(2, 3, dtype=t)) for t in FLOATING + INTEGER + COMPLEX + [bool]],
    [Case("AsString", SPECIAL_FLOATS, **style) for style in AS_STRING_STYLES],
    [
        Case("AsString", t([3, 100]), width=4, fill=fill)
        for t in [np.int8, np.uint8]
        for fill in "+-0"
    ],
    [Case("AsString", ["é", "longer"], width=4, fill=fill) for fill in ["", "-"]],
    Case("AsString", [True, False], width=7),
    Refused("AsString", 1, precision=2, match="do not apply to int32"),
    Refused("AsString", 1.0, fill="x", match="fill must be"),
    Refused("AsString", 1.0, shortest=True, scientific=True, match="exclude"),
    [Case("StringToNumber", NUMBERS, out_type=t) for t in FLOATING[:2]],
    Case("StringToNumber", ["-2147483648", " 7 ", "007", "+5"], out_type=np.int32),
    Case("StringToNumber", [["9223372036854775807"]], out_type=np.int64),
    Case("StringToNumber", "4294967295", out_type=np.uint32),
    Case("StringToNumber", "18446744073709551615", out_type=np.uint64),
    [
        Refused("StringToNumber", text, match="cannot read")
        for text in ["", "1x", "--1", "1 2", "e"]
    ],
    [
        Refused("StringToNumber", text, out_type=np.int32, match="as int32")
        for text in ["2147483648", "1.0", "", "0x1", "+-1"]
    ],
)

test_format = table(
    [
        Case("StringFormat", (sample(*shape, dtype=np.int32),), summarize=summarize)
        for shape in [(), (0,), (2, 0), (9,), (5, 7), (3, 2, 5)]
        for summarize in [-1, 0, 2]
    ],
    [Case("StringFormat", (sample(4, dtype=t),)) for t in [*FLOATING, np.uint8, np.int8, bool]],
    Case("StringFormat", (SPECIAL_FLOATS,), summarize=-1),
    Case("StringFormat", (TEXTS, "it's"), template="{} and {}.", placeholder="{}"),
)


def through_base64(texts, pad):
    encoded = tf.io.encode_base64(texts, pad)
    return encoded, tf.io.decode_base64(encoded)


RAW = [bytes(range(1, 17)), bytes(range(40, 56))]

test_encodings = table(
    [Case(through_base64, EVERY_LENGTH[:9], pad=pad) for pad in [True, False]],
    Refused("DecodeBase64", "ab+/", match="0x2b is not a digit"),
    Refused("DecodeBase64", "abcde", match="cannot have 5 digits"),
    [
        Case("DecodeRaw", RAW, out_type=t, little_endian=little)
        for t in [*FLOATING, *COMPLEX, np.uint8, np.int16, np.int64]
        for little in [True, False]
    ],
    Case("DecodeRaw", b"\0\1", out_type=bool),
    Case("DecodeRaw", ["", ""], out_type=np.int32),
    Case("DecodeRaw", NO_TEXTS, out_type=np.int32),
    Refused("DecodeRaw", ["ab", "abc"], out_type=np.uint8, match="one length"),
    Refused("DecodeRaw", "abc", out_type=np.int16, match="whole number"),
)

CODES = [65, 0xE9, 0x65E5, 0x1F600, 0xD800, -1, 0x110000, 0xFFFE]

test_unicode = table(
    Case("UnicodeDecode", TEXTS[1], input_encoding="UTF-8", Tsplits=np.int32),
    [
        Case("UnicodeDecodeWithOffsets", MALFORMED, input_encoding="utf8", **attrs)
        for attrs in [
            {},
            {"errors": "ignore"},
            {"replace_control_characters": True, "replacement_char": 63},
        ]
    ],
    Refused("UnicodeDecode", MALFORMED, input_encoding="UTF-8", errors="strict", match="invalid"),
    [
        Case("UnicodeEncode", CODES, [0, 3, 3, 8], output_encoding=encoding)
        for encoding in ["UTF-8", "UTF-16-BE", "UTF-32-BE"]
    ],
    Refused(
        "UnicodeEncode", CODES, [0, 8], output_encoding="UTF-8", errors="strict", match="invalid"
    ),
    Refused("UnicodeEncode", CODES, [0, 9], output_encoding="UTF-8", match="row splits"),
    Case(lambda texts: tf.strings.unicode_split(texts, "UTF-8"), TEXTS[1]),
    Case(
        "UnicodeEncode",
        [72, 2**31 - 1, -1, 0xD83D, 0xDE00, 0xDC00, 0xFDD0, 0xFFFF, 0x110000, 0xD800],
        np.int64([0, 10]),
        output_encoding="UTF-8",
        errors="ignore",
    ),
)

MIXED = "a\t\xe9\u4e2d\U0001f600"
ENCODED = {
    "UTF-8": MALFORMED,
    "UTF-16-BE": [MIXED.encode("utf-16-be"), b"", b"\xd8\x00\x00a", b"\xdc\x00\x00a\x00"],
    "utf-16le": [MIXED.encode("utf-16-le")],
    "UTF-32-BE": [MIXED.encode("utf-32-be"), b"\x00\x11\x00\x00\x00\x00\x00a\x00"],
    "UTF-32-LE": [MIXED.encode("utf-32-le")],
    "ISO-8859-1": [b"caf\xe9\x80"],
}

test_transcode = table(
    [
        Case("UnicodeTranscode", texts, input_encoding=name, output_encoding="UTF-8")
        for name, texts in ENCODED.items()
    ],
    [
        Case("UnicodeTranscode", MALFORMED, input_encoding="UTF-8", **attrs)
        for attrs in [
            {"output_encoding": "UTF-16-BE", "errors": "ignore"},
            {"output_encoding": "UTF-32-BE", "replace_control_characters": True},
        ]
    ],
    Case("UnicodeDecodeWithOffsets", ENCODED["utf-16le"], input_encoding="UTF-16-LE"),
    Refused("UnicodeTranscode", "a", input_encoding="?", output_encoding="UTF-8", match="only UTF"),
)

INDICES, SHAPE = np.int64([[0, 0], [0, 1], [2, 0]]), np.int64([3, 2])
COLUMNS = (INDICES, INDICES), (["a", "b", "c"], np.int64([1, -2, 3])), (SHAPE, SHAPE)
DENSE_COLUMN = sample(3, 2, dtype=bytes)


def cross(*inputs, kind=Case, out_type=tf.int64, num_buckets=0, **attrs):
    attrs |= {"hashed_output": out_type == tf.int64, "hash_key": 956888297470}
    attrs |= {"out_type": out_type, "internal_type": tf.int64, "num_buckets": num_buckets}
    return kind("SparseCross", *inputs, **attrs)


test_cross = table(
    cross(*COLUMNS, (DENSE_COLUMN,)),
    cross(*COLUMNS, (), num_buckets=100),
    cross((), (), (), (DENSE_COLUMN, sample(3, 1, dtype=np.int64))),
    cross(*COLUMNS, (DENSE_COLUMN,), out_type=tf.string),
    Case("SparseCrossV2", *COLUMNS, (DENSE_COLUMN,), "+"),
    cross(*COLUMNS, (DENSE_COLUMN[:2],), kind=Refused, match="numbers of rows"),
)


def ragged_cross(words, numbers, cross):
    sparse = tf.sparse.from_dense(numbers)
    return cross([tf.RaggedTensor.from_row_lengths(words, [2, 0, 1]), numbers, sparse])


def salted_cross(words, numbers, **options):
    columns = [tf.sparse.from_dense(words), tf.sparse.from_dense(numbers)]
    return tf.raw_ops.SparseCrossHashed(
        indices=[column.indices for column in columns],
        values=[column.values for column in columns],
        shapes=[column.dense_shape for column in columns],
        # TensorFlow crashes on dense integers with a strong hash.
        dense_inputs=[words] if options["strong_hash"] else [words, numbers],
        salt=[137, 173],
        **options,
    )


NUMBERS = np.int64([[1, 0], [2**40 + 5, 3], [0, -7]])

test_other_crosses = table(
    Case(lambda *inputs: ragged_cross(*inputs, tf.ragged.cross), ["a", "b", "c"], NUMBERS),
    Case(
        lambda *inputs: ragged_cross(*inputs, lambda columns: tf.ragged.cross_hashed(columns, 100)),
        ["a", "b", "c"],
        NUMBERS,
    ),
    [
        Case(salted_cross, [["a"], ["bc"], ["d"]], NUMBERS, num_buckets=buckets, strong_hash=strong)
        for buckets, strong in [(0, False), (1000, True)]
    ],
    Refused(
        lambda *inputs: ragged_cross(*inputs, tf.ragged.cross),
        ["a", "b", "c"],
        NUMBERS[:2],
        match="numbers of rows",
    ),
)
