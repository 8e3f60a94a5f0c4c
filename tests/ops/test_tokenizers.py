"""TensorFlow Text's ops. The cases are in tests/data/text/write.py."""

import random
import unicodedata

import numpy as np
import pytest

from oracle.driver import TenonError
from oracle.recordings import Recorded, recorded_names


@pytest.mark.parametrize("name", recorded_names("text"))
def test_recorded(name):
    Recorded("text", name).check()


def run_on(case, texts):
    (name,) = case.feeds
    case.feeds[name] = np.array([text.encode() for text in texts], object)
    return case.run()


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "nfkd"])
def test_normal_forms_are_pythons(form):
    """Every long-established character that takes part, alone and among others."""
    known = (
        chr(c) for c in range(0x30000) if unicodedata.ucd_3_2_0.category(chr(c)) not in "Cn Cs"
    )
    changing = [c for c in known if unicodedata.decomposition(c) or unicodedata.combining(c)]
    marks = [c for c in changing if unicodedata.combining(c)]
    generator = random.Random(0)
    texts = ["".join(changing), "a" + "".join(generator.choices(marks, k=3000))]
    for _ in range(2000):
        letters = unicodedata.normalize("NFD", "".join(generator.choices([*changing, "한"], k=3)))
        texts.append(
            "".join(generator.sample([*letters, *generator.choices(marks, k=2)], len(letters)))
        )
    (results,) = run_on(Recorded("text", f"normalize_{form}"), texts)
    assert [text.decode() for text in results] == [
        unicodedata.normalize(form.upper(), text) for text in texts
    ]


def test_a_delimiter_that_matches_nothing_is_refused():
    """TensorFlow Text would split for ever."""
    case = Recorded("text", "regex_0")
    (pattern,) = (
        name for name in case.nodes if name.endswith("/delim_regex_pattern") and "keep" not in name
    )
    case.set_constant(pattern, rb"(\s*)")
    with pytest.raises(TenonError, match="matches an empty string"):
        case.run()


def test_sampled_pieces_vary_and_spell_the_text():
    case = Recorded("text", "sentencepiece_unigram")
    for node in case.graph.node:
        if node.op == "SentencepieceTokenizeOp":
            case.set_constant(node.input[2], np.int32(-1))
            case.set_constant(node.input[3], np.float32(0.1))
    ids, splits, texts, *_ = run_on(case, ["the thick thing"] * 50)
    assert set(texts) == {b"the thick thing"}
    assert len({tuple(row) for row in np.split(ids, splits[1:-1])}) > 1


def models_in(case):
    """The fields that hold tokenizers' models."""
    for node in case.graph.node:
        if node.op == "SentencepieceOp":
            yield node.attr["model"], "s"
        elif node.op == "Const" and node.attr["dtype"].type == 4:  # uint8
            yield node.attr["value"].tensor, "tensor_content"


@pytest.mark.parametrize(
    "name",
    [
        "fast_wordpiece",
        "fast_sentencepiece",
        "fast_sentencepiece_detokenize",
        "sentencepiece_unigram",
    ],
)
def test_a_damaged_model_is_refused_or_harmless(name):
    generator, refusals = random.Random(0), 0
    case = Recorded("text", name)
    models = [(holder, field, getattr(holder, field)) for holder, field in models_in(case)]
    for _ in range(25):
        for holder, field, sound in models:
            damaged = bytearray(sound)
            for _ in range(generator.choice([3, 100])):
                damaged[generator.randrange(len(damaged))] = generator.randrange(256)
            setattr(holder, field, bytes(damaged))
        try:
            case.run()
        except TenonError:
            refusals += 1
    assert refusals > 0
