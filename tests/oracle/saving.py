"""Saves models through Tenon's public API. tests/driver/saving.cc lists the steps."""

from pathlib import Path

from oracle.driver import _decode, _encode, request


def _argument(value):
    if isinstance(value, dict):
        return {key: _encode(tensor) for key, tensor in value.items()}
    return str(Path(value).absolute())


def take_steps(model, *steps, vocabulary=None):
    """Takes the model at a path, or a built one if that is None, through `(step, argument)` pairs.

    Returns the outputs of each "run" step, by key.
    """
    runs = request(
        "save",
        model=_argument(model) if model else "",
        vocabulary=_argument(vocabulary) if vocabulary else "",
        steps=[[name, *map(_argument, arguments)] for name, *arguments in steps],
    )
    return [{key: _decode(tensor) for key, tensor in run.items()} for run in runs]
