import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from oracle.arrays import NUMERIC, assert_same, sample
from oracle.cases import Case, Refused, table, tensorflow_session
from oracle.coverage import record_compared
from oracle.driver import Session, TenonError
from oracle.scripts import Fails, compare_script

raw = tf.raw_ops
DATA_LOSS = 15

# Enough long names for the index to share prefixes, and a tensor that is read in several chunks.
TENSORS = {
    **{f"layer/{np.dtype(t).name}": sample(3, 5, dtype=t) for t in [*NUMERIC, bool]},
    **{f"layer_{i}/kernel": sample(i) for i in range(20)},
    "scalar": sample(),
    "text": np.array([[b"", b"\0\xff"], [b"x" * 300, b"y"]], object),
    "no text": np.zeros([0], object),
    "large": sample(70_001),
}
NOT_IN_V1 = ("uint32", "uint64", "bfloat16")
V1_TENSORS = {name: value for name, value in TENSORS.items() if value.dtype.name not in NOT_IN_V1}
WHOLE = sample(200, 9000, dtype=np.int8)
PARTS = {
    "200 9000 0,70:-": WHOLE[:70],
    "200 9000 70,130:0,8192": WHOLE[70:, :8192],
    "200 9000 70,130:8192,808": WHOLE[70:, 8192:],
}


def constants(values):
    return [tf.constant(value, tf.as_dtype(value.dtype)) for value in values]


def save(prefix, tensors):
    return save_slices(prefix, list(tensors), [""] * len(tensors), tensors.values())


def save_slices(prefix, names, specs, values):
    return raw.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=constants(values)
    )


def save_v1(path, tensors):
    return raw.Save(
        filename=str(path), tensor_names=list(tensors), data=constants(tensors.values())
    )


def restore(prefix, tensors, spec=""):
    return raw.RestoreV2(
        prefix=str(prefix),
        tensor_names=list(tensors),
        shape_and_slices=[spec] * len(tensors),
        dtypes=[value.dtype for value in tensors.values()],
    )


def in_tensorflow(build):
    with tf.Graph().as_default() as graph, tensorflow_session(graph) as session:
        return session.run(build())


def in_tenon(build, allow_files=True):
    with tf.Graph().as_default() as graph:
        made = build()
    session = Session(graph, allow_files=allow_files)
    if isinstance(made, tf.Operation):
        results = session.run(targets=[made])
        record_compared(session)
        return results
    return session.run(made)


def compare(build):
    compare_script(lambda: [build()], allow_files=True)


def save_in_shards(prefix, **attrs):
    shards = [f"{prefix}_temp/part-{i}" for i in range(len(PARTS))]
    saves = [
        save_slices(shard, ["whole", f"own{i}"], [spec, ""], [value, sample(2, seed=i)])
        for i, (shard, (spec, value)) in enumerate(zip(shards, PARTS.items(), strict=True))
    ]
    with tf.control_dependencies(saves):
        absent = [f"{prefix}_temp/absent"] if attrs else []
        return raw.MergeV2Checkpoints(
            checkpoint_prefixes=shards + absent, destination_prefix=str(prefix), **attrs
        )


def read_slices(prefix):
    specs = [
        "200 9000 60,20:8190,5",
        "200 9000 -:0,1",
        "200 9000 199,1:-",
        "200 9000 70,130:8192,808",
    ]
    return [restore(prefix, {"whole": WHOLE}, spec) for spec in specs]


def test_reads_v2(tmp_path):
    in_tensorflow(lambda: save(tmp_path / "m", TENSORS))
    compare(lambda: restore(tmp_path / "m", TENSORS))
    row = in_tenon(lambda: restore(tmp_path / "m", {"text": TENSORS["text"]}, "2 2 1,1:-"))
    assert_same(row[0], TENSORS["text"][1:])


def test_writes_the_same_data_as_tensorflow(tmp_path):
    in_tensorflow(lambda: save(tmp_path / "theirs", TENSORS))
    in_tenon(lambda: save(tmp_path / "new/folder/ours", TENSORS))
    ours, theirs = (
        tmp_path / f"{name}.data-00000-of-00001" for name in ("new/folder/ours", "theirs")
    )
    assert ours.read_bytes() == theirs.read_bytes()
    restored = in_tensorflow(lambda: restore(tmp_path / "new/folder/ours", TENSORS))
    for got, want in zip(restored, TENSORS.values(), strict=True):
        assert_same(got, want, tolerance=0)


@pytest.mark.parametrize("writer", [in_tensorflow, in_tenon])
@pytest.mark.parametrize("attrs", [{}, {"allow_missing_files": True}], ids=str)
def test_shards_and_slices(tmp_path, writer, attrs):
    prefix = tmp_path / "m"
    writer(lambda: save_in_shards(prefix, **attrs))
    assert sorted(os.listdir(tmp_path)) == [
        *[f"m.data-0000{i}-of-00003" for i in range(3)],
        "m.index",
    ]
    assert_same(tf.train.load_variable(str(prefix), "whole"), WHOLE)
    compare(lambda: [read_slices(prefix), restore(prefix, {f"own{i}": sample() for i in range(3)})])


def test_reads_v1(tmp_path):
    path = tmp_path / "m[1]"
    in_tensorflow(lambda: save_v1(tmp_path / "m", V1_TENSORS))
    compare(lambda: restore(tmp_path / "m", V1_TENSORS))
    compare(lambda: raw.Restore(file_pattern=str(tmp_path / "m"), tensor_name="text", dt=tf.string))
    (tmp_path / "m").rename(path)
    assert_same(in_tenon(lambda: restore(path, {"large": sample()}))[0], TENSORS["large"])


def test_writes_v1(tmp_path):
    whole, sliced = tmp_path / "whole", tmp_path / "sliced"
    in_tenon(lambda: save_v1(whole, V1_TENSORS))
    read = in_tensorflow(lambda: restore(whole, V1_TENSORS))
    for got, want in zip(read, V1_TENSORS.values(), strict=True):
        assert_same(got, want)
    in_tenon(
        lambda: raw.SaveSlices(
            filename=str(sliced),
            tensor_names=["w"] * len(PARTS),
            shapes_and_slices=list(PARTS),
            data=constants(PARTS.values()),
        )
    )
    for reader in in_tensorflow, in_tenon:
        assert_same(reader(lambda: restore(sliced, {"w": WHOLE}))[0], WHOLE)


def test_writes_a_file(tmp_path):
    path = tmp_path / "new/note"
    in_tenon(lambda: raw.WriteFile(filename=str(path), contents=b"\0\xff"))
    assert in_tensorflow(lambda: raw.ReadFile(filename=str(path))) == b"\0\xff"


def test_reads_v1_shards(tmp_path):
    for i, (spec, value) in enumerate(PARTS.items()):
        path = str(tmp_path / f"m-0000{i}-of-00003")
        arguments = {
            "filename": path,
            "tensor_names": ["whole"],
            "shapes_and_slices": [spec],
            "data": [value],
        }
        raw.SaveSlices(**arguments)
    pattern = str(tmp_path / "m-?????-of-00003")
    compare(lambda: read_slices(pattern))
    compare(
        lambda: raw.RestoreSlice(
            file_pattern=pattern, tensor_name="whole", shape_and_slice="200 9000 69,2:-", dt=tf.int8
        )
    )
    os.remove(path)
    with pytest.raises(TenonError, match=r"'whole'.*slices hold 1694960 elements where 1800000"):
        in_tenon(lambda: restore(pattern, {"whole": WHOLE}))


def test_wrong_requests(tmp_path):
    prefix, w = tmp_path / "m", {"kernel": sample(4, 2)}
    in_tensorflow(lambda: save(prefix, w))
    compare_script(
        lambda: [
            Fails(restore(tmp_path / "absent", w), "no checkpoint at '.*absent'"),
            Fails(restore(tmp_path, w), "no checkpoint at"),
            Fails(restore(f"{prefix}.index", w), "give its prefix, '.*/m'"),
            Fails(
                restore(prefix, {"kernal": sample()}), "no variable 'kernal'; did you mean 'kernel'"
            ),
            Fails(
                restore(prefix, {"kernel": sample(dtype=np.int32)}),
                "int32 in the graph, but float32",
            ),
            Fails(restore(prefix, w, "4 3 0,1:-"), r"\[4,3\] in the graph, but \[4,2\]"),
            Fails(save_slices(prefix, ["a", "a"], ["", ""], [sample(), sample()]), "saved twice"),
            Fails(save_slices(prefix, ["a"], ["4 2 0,2:-"], [sample(3, 2)]), r"shape \[2,2\]"),
            Fails(save_slices(prefix, ["a"], ["4 2 3,2:-"], [sample(2, 2)]), "outside axis 0"),
            Fails(
                save_slices(prefix, ["a"], ["4 2 0;2"], [sample(2, 2)]), "not a shape and a slice"
            ),
            restore(prefix, w),
        ],
        allow_files=True,
    )


SMALL = {"numbers": sample(3), "words": sample(2, dtype=bytes)}


@pytest.mark.parametrize("name", ["m.index", "m.data-00000-of-00001", "m"])
def test_damage_is_reported_or_harmless(tmp_path, name):
    in_tensorflow(lambda: (save_v1 if name == "m" else save)(tmp_path / "m", SMALL))
    with tf.Graph().as_default() as graph:
        fetches = restore(tmp_path / "m", SMALL)
    session = Session(graph, allow_files=True)
    path = tmp_path / name
    sound = path.read_bytes()
    flipped = [sound[:i] + bytes([byte ^ 0x81]) + sound[i + 1 :] for i, byte in enumerate(sound)]
    for content in flipped + [sound[:size] for size in range(len(sound))]:
        path.write_bytes(content)
        try:
            results = session.run(fetches)
        except TenonError as error:
            assert error.code == DATA_LOSS
            assert str(path) in str(error)
            assert "data" not in name or "variable '" in str(error)
        else:
            for got, want in zip(results, SMALL.values(), strict=True):
                assert_same(got, want, tolerance=0)


def test_missing_data_file(tmp_path):
    in_tensorflow(lambda: save(tmp_path / "m", SMALL))
    os.remove(tmp_path / "m.data-00000-of-00001")
    with pytest.raises(
        TenonError, match=r"variable 'numbers'.*cannot open '.*m.data-00000-of-00001'"
    ):
        in_tenon(lambda: restore(tmp_path / "m", SMALL))


def test_files_are_off_limits_unless_allowed(tmp_path):
    with pytest.raises(TenonError, match=r"cannot write .*/m\..*changes no files"):
        in_tenon(lambda: save(tmp_path / "m", SMALL), allow_files=False)
    for write in (
        lambda: save_v1(tmp_path / "m", SMALL),
        lambda: raw.WriteFile(filename=str(tmp_path / "m"), contents=""),
    ):
        with pytest.raises(TenonError, match="changes no files"):
            in_tenon(write, allow_files=False)
    assert not os.listdir(tmp_path)
    with pytest.raises(TenonError, match=r"cannot read .*test_checkpoint\.py"):
        in_tenon(lambda: [raw.ReadFile(filename=__file__)], allow_files=False)


def test_only_regular_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, match in [
        (tmp_path, "a folder"),
        (tmp_path / "pipe", "a pipe"),
        (f"{__file__}\0x", "zero byte"),
    ]:
        with pytest.raises(TenonError, match=match):
            in_tenon(lambda path=path: [raw.ReadFile(filename=str(path))])


def test_saver_round_trip(tmp_path):
    with tf.Graph().as_default() as graph:
        partitioner = tf.compat.v1.fixed_size_partitioner(3)
        variable = tf.compat.v1.get_variable(
            "v",
            [7, 2],
            initializer=lambda shape, **_: tf.random.uniform(shape),
            partitioner=partitioner,
        )
        value, initialize = variable.as_tensor(), tf.compat.v1.global_variables_initializer()
        saver = tf.compat.v1.train.Saver(sharded=True).saver_def
    feeds = {saver.filename_tensor_name: str(tmp_path / "m")}
    session = Session(graph, allow_files=True)
    session.run(targets=[initialize])
    session.run([saver.save_tensor_name], feeds)
    [saved] = session.run([value])
    session.reopen(allow_files=True)
    session.run(feeds=feeds, targets=[saver.restore_op_name])
    assert_same(session.run([value])[0], saved, tolerance=0)
    assert_same(tf.train.load_variable(str(tmp_path / "m"), "v"), saved, tolerance=0)


test_names = table(
    Case("ShardedFilename", "a/b", 3, 123456),
    Case("ShardedFilespec", "a/b", 12),
    Refused("ShardedFilename", ["a", "b"], 0, 1, match="rank 0"),
    Case("ReadFile", str(Path(__file__).parents[1] / "conftest.py"), allow_files=True),
    Refused("ReadFile", f"{__file__}.absent", allow_files=True, match="No such file"),
)
