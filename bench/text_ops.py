"""Times TensorFlow Text's tokenizers in Tenon and in TensorFlow, on one thread.

Run it with tensorflow-text and sentencepiece installed, and `build/python` on PYTHONPATH. Both run
the same SavedModel, from Python, on pieces of this project's docs.
"""

import io
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text as text

import tenon

DOCS = Path(__file__).resolve().parents[1] / "docs"
TURNS = 5
SECONDS_PER_TURN = 0.05
# Stand-ins for text that is not ASCII, with letters of two bytes and of three.
ALPHABETS = {
    "English": {},
    "Cyrillic": {letter: 0x430 + letter - ord("a") for letter in range(ord("a"), ord("z") + 1)},
    "Chinese": {letter: 0x4E00 + 97 * letter for letter in range(ord("a"), ord("z") + 1)},
}


def tokenizers(lines: list[str]) -> dict[str, Any]:
    """Each has `tokenize`, or is a normalizer."""
    common = Counter(re.findall(r"\w+", " ".join(lines).lower())).most_common(1000)
    letters = sorted(set("".join(lines).lower()) - set(" \n"))
    whole = sorted({"[UNK]", *letters, *(word for word, _ in common)})
    pieces = [*whole, *(f"##{piece}" for piece in whole)]
    ids = tf.lookup.KeyValueTensorInitializer(pieces, tf.range(len(pieces), dtype=tf.int64))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=1000, minloglevel=2
    )
    return {
        "NFKC": partial(text.normalize_utf8, normalization_form="NFKC"),
        "NFD": partial(text.normalize_utf8, normalization_form="NFD"),
        "Case folding": text.case_fold_utf8,
        "Whitespace": text.WhitespaceTokenizer(),
        "Unicode script": text.UnicodeScriptTokenizer(),
        "BERT": text.BertTokenizer(tf.lookup.StaticHashTable(ids, -1), lower_case=True),
        "Fast BERT": text.FastBertTokenizer(pieces, lower_case_nfd_strip_accents=True),
        "SentencePiece": text.SentencepieceTokenizer(model.getvalue()),
        "Fast SentencePiece": text.FastSentencepieceTokenizer(model.getvalue()),
    }


def export(tokenizer: Any, folder: str) -> None:
    """Tokens that are strings are hashed, so that no time goes into making Python's objects."""

    def tokenize(lines: tf.Tensor) -> dict[str, tf.Tensor]:
        tokens = tokenizer(lines) if callable(tokenizer) else tokenizer.tokenize(lines).flat_values
        is_text = tokens.dtype == tf.string
        return {"y": tf.strings.to_hash_bucket_fast(tokens, 1 << 30) if is_text else tokens}

    module = tf.Module()
    module.tokenizer = tokenizer
    signature = tf.function(tokenize).get_concrete_function(tf.TensorSpec([None], tf.string))
    tf.saved_model.save(module, folder, signature)


def least_time(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while sum(times) < SECONDS_PER_TURN:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def compare(folder: str, lines: list[str]) -> str:
    batch = np.array([line.encode() for line in lines], object)
    loaded = tf.saved_model.load(folder)
    ours = partial(tenon.load(folder, threads=1), lines=batch)
    theirs = partial(loaded.signatures["serving_default"], lines=tf.constant(batch))
    if not np.array_equal(ours()["y"], theirs()["y"]):
        sys.exit("the results differ")
    turns = [(least_time(ours), least_time(theirs)) for _ in range(TURNS)]
    tenon_seconds, tensorflow_seconds = np.min(turns, axis=0)
    return f"{tenon_seconds * 1e3:.2f} / {tensorflow_seconds * 1e3:.2f}"


def main() -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    prose = " ".join(" ".join(path.read_text().split()) for path in sorted(DOCS.glob("[a-k]*.md")))
    english = [prose[start : start + 200] for start in range(0, 200 * 512, 200)]
    batches = [[line.translate(table) for line in english] for table in ALPHABETS.values()]
    print("Milliseconds for 512 strings of 200 characters, as Tenon / TensorFlow.\n")
    print("| Tokenizer |", " | ".join(ALPHABETS), "|\n|---|---|---|---|")
    for name, tokenizer in tokenizers([line for batch in batches for line in batch]).items():
        with tempfile.TemporaryDirectory() as folder:
            export(tokenizer, folder)
            print(f"| {name} |", " | ".join(compare(folder, batch) for batch in batches), "|")


if __name__ == "__main__":
    main()
