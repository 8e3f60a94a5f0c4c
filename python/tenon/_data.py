"""Reading TFRecord files, plain or compressed with gzip or zlib."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from tenon._arguments import integer, optional_integer, refuse
from tenon._arrays import Array
from tenon._errors import reading_files
from tenon._value import native

__all__ = ["read_examples", "read_records"]

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def _open(kind: str, paths: Paths, *options: Any, shuffle: int, seed: int | None) -> Any:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    order = integer("shuffle", shuffle), optional_integer("seed", seed)
    with reading_files():
        return getattr(native, kind)([os.fspath(path) for path in listed], *options, *order)


def _until_none(step: Any, reader: Any) -> Iterator[Any]:
    """A generator refuses a second thread, which the native reader could not."""
    while (item := step(reader)) is not None:
        yield item


def read_records(paths: Paths, *, shuffle: int = 0, seed: int | None = None) -> Iterator[bytes]:
    """The records of the files, one file after another.

    With `shuffle`, each is drawn at random from that many that were read ahead.
    """
    return _until_none(native.next_record, _open("record_files", paths, shuffle=shuffle, seed=seed))


def read_examples(
    paths: Paths,
    *,
    batch_size: int = 32,
    features: Mapping[str, Sequence[int | None]] | None = None,
    drop_remainder: bool = False,
    shuffle: int = 0,
    seed: int | None = None,
) -> Iterator[dict[str, Array]]:
    """Batches of the `tf.Example`s in the files, with an array of each feature.

    `features` names those to read, with their shapes in one example. A first size of None may vary,
    and is padded to the longest in the batch with zeros or empty strings. By default the features
    of the first record are read, as lists that keep their length. The rest is as for
    `read_records`.
    """
    if features is not None and not isinstance(features, Mapping):
        refuse("features", "a dict of shapes by name", features)
    for name, shape in (features or {}).items():
        if not isinstance(shape, list | tuple):
            refuse(f"features[{name!r}]", "a shape, such as [] or [None]", shape)
    options = integer("batch_size", batch_size), features or {}, drop_remainder
    reader = _open("example_reader", paths, *options, shuffle=shuffle, seed=seed)
    return _until_none(native.next_batch, reader)
