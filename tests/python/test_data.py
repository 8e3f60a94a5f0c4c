"""Reading TFRecord files."""

import numpy as np
import pytest
import tensorflow as tf

import tenon
from oracle.records import example, write_records

COMPRESSIONS = ["", "GZIP", "ZLIB"]
EXAMPLES = [
    example(ids=np.arange(i % 4), box=np.arange(4.0) + i, label=i, name=f"née {i}")
    for i in range(7)
]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_batches_are_tensorflows(compression, tmp_path):
    paths = [
        write_records(tmp_path / f"{i}-{j}", EXAMPLES[i:j], compression)
        for i, j in [(0, 4), (4, 4), (4, 7)]
    ]
    features = {"ids": [None], "box": [2, 2], "label": [], "name": []}
    parsing = {
        "ids": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        "box": tf.io.FixedLenFeature([2, 2], tf.float32),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "name": tf.io.FixedLenFeature([], tf.string),
    }
    batches = list(tenon.read_examples(paths, batch_size=3, features=features))
    assert len(batches) == 3
    for start, batch in zip((0, 3, 6), batches, strict=True):
        expected = tf.io.parse_example(EXAMPLES[start : start + 3], parsing)
        for name in features:
            np.testing.assert_array_equal(batch[name], expected[name].numpy(), strict=True)
    full = tenon.read_examples(paths, batch_size=3, features=features, drop_remainder=True)
    assert len(list(full)) == 2


# A plain file whose first length is 0x9c78 or 0x8b1f starts as compressed data does.
@pytest.mark.parametrize("size", [0, 0x9C78, 0x8B1F, 300_000])
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_records_of_any_size_and_joined_files(size, compression, tmp_path):
    records = [np.random.default_rng(0).bytes(size), b"", b"last"]
    path = write_records(tmp_path / "data", records, compression)
    path.write_bytes(path.read_bytes() * 2)
    assert list(tenon.read_records(path)) == records * 2


def test_shuffling_keeps_every_record_and_follows_the_seed(tmp_path):
    records = [b"%d" % i for i in range(50)]
    path = write_records(tmp_path / "data", records)
    first, again, other = (list(tenon.read_records(path, shuffle=20, seed=s)) for s in (1, 1, 2))
    assert first == again != other and first != records and sorted(first) == sorted(records)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_no_damage_passes_unnoticed(compression, tmp_path):
    path = write_records(tmp_path / "data", EXAMPLES[:1], compression)
    whole = path.read_bytes()
    cuts = [whole[:size] for size in range(1, len(whole))]
    flips = [whole[:at] + bytes([whole[at] ^ 64]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in cuts + flips:
        path.write_bytes(damaged)
        try:
            records = list(tenon.read_records(path))
        except tenon.Error as error:
            assert "data': record " in str(error)
        else:  # No checksum covers a gzip file's date, or the bits after the last code.
            assert compression and damaged in flips and records == EXAMPLES[:1]


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        (EXAMPLES, {}, r"record 2: its feature 'ids' has 1 values, .* a size that may vary"),
        (
            EXAMPLES,
            {"features": {"lable": []}},
            "record 1: it has no feature 'lable'; it has 'box'",
        ),
        (EXAMPLES, {"features": {"box": [3]}}, r"4 values, which do not make the shape \[3\]"),
        (EXAMPLES, {"features": {"box": [2, None]}}, "sizes after the first must be above 0"),
        (EXAMPLES, {"features": {"box": 4}}, r"features\['box'\] must be a shape"),
        (EXAMPLES, {"batch_size": 0}, "batch_size must be above 0"),
        ([example(x=1), example(x=1.0)], {}, "holds float32, but an earlier record's holds int64"),
        ([b"some text"], {}, "record 1: it is not a tf.Example"),
    ],
)
def test_what_does_not_fit_is_named(records, options, message, tmp_path):
    with pytest.raises((tenon.Error, TypeError), match=message):
        list(tenon.read_examples(write_records(tmp_path / "data", records), **options))


def test_a_missing_file_is_reported_at_once(tmp_path):
    with pytest.raises(FileNotFoundError):
        tenon.read_records([write_records(tmp_path / "data", EXAMPLES), tmp_path / "other"])
