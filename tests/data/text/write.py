"""Records what TensorFlow Text's ops give, for tests/ops/test_tokenizers.py.

Run it with tensorflow-cpu 2.22.1, tensorflow-text 2.22.0, sentencepiece and pytest installed.
"""

import io
import json
import os
import random
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import sentencepiece
import tensorflow as tf
import tensorflow_text as text
from tensorflow_text.python.ops import whitespace_tokenizer

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from oracle.recordings import Recorder  # noqa: E402

SENTENCES = [
    "The quick brown fox jumps over the lazy dog.",
    "",
    " ",
    "  Don't  stop,\tunbelievable\nthings... happen!  ",
    "Naïve café: ÅNGSTRÖM, Straße, ǅ, ﬁne, ½ and e\u0301\u0323",
    "日本語のテキスト、中文。한국어 \u1112\u1161\u11ab",
    "Привет, мир! ΟΔΟΣ \u0915\u094d\u0937\u093f \u0995\u09c7\u09be",
    "no\u00a0break\u3000wide\u2028line soft\u00adhyphen \u200bzero",
    "😀 $3.50 (a+b)=c ## ##ing # #the ###",
    "the" * 40 + " dog",
]
MALFORMED = [b"a\xffb \xcc\x81", b"\xe2\x82 the", b"\xed\xa0\x80", b"the\0dog \x01", b"dog\xf0\x9f"]
VOCABULARY = """
    [PAD] [UNK] [CLS] [SEP] the quick brown fox jump ##s over lazy dog . , ! ' t don stop un
    ##believ ##able thing ##ing happen naive cafe a b c ##a ##b ##c ab abc ##bc ##the 日 本 語
    при ##вет # thick ##ick é ##é 3 ##0 5 e ##e
"""
PIECES = VOCABULARY.split()


def jumbles(parts, count, seed):
    """Strings in which the parts meet each other in many ways."""
    generator = random.Random(seed)
    return ["".join(generator.choices(parts, k=generator.randrange(9))) for _ in range(count)]


WORD_PARTS = [*"abcabct#é日Ж,.$ 。", "the", "thi", "ck", "ing", "##", "  ", "\u3000"]
TEXTS = [s.encode() for s in SENTENCES + jumbles(WORD_PARTS, 150, seed=0)] + MALFORMED
MARKS = [
    *"aeAEßİΩẛñǖ한\u1112\u1161\u11ab\u0301\u0323\u0307\u0308\u0345\u0344\u00ad\u09c7\u09beｶﾞ㌀ "
]


def normalizers(record):
    texts = [s.encode() for s in SENTENCES + jumbles(MARKS, 300, seed=1)] + MALFORMED
    record("case_fold", text.case_fold_utf8, texts)
    record("case_fold_matrix", text.case_fold_utf8, [["A", "ẞ"], ["", "ﬁ"]])
    for form in "NFC", "NFD", "NFKC", "nfkd":
        record(f"normalize_{form}", text.normalize_utf8, texts, normalization_form=form)
    record("unknown_form", text.normalize_utf8, ["a"], normalization_form="NFX", refusal="'NFX'")

    def source_offsets(strings, form):
        normalized, offsets_map = text.normalize_utf8_with_offsets_map(strings, form)
        offsets = tf.ragged.range(tf.cast(tf.strings.length(normalized), tf.int64) + 2)
        return normalized, text.find_source_offsets(offsets_map, offsets)

    for form in "NFC", "NFKC", "NFD", "NFKD":
        record(f"source_offsets_{form}", source_offsets, SENTENCES, form=form)

    def fast(strings):
        normalizer = text.FastBertNormalizer(lower_case_nfd_strip_accents=True)
        return normalizer.normalize(strings), normalizer.normalize_with_offsets(strings)

    record("fast_bert_normalize", fast, texts)


def splitters(record):
    record("whitespace", lambda x: text.WhitespaceTokenizer().tokenize_with_offsets(x), TEXTS)
    record("bytes", lambda x: text.ByteSplitter().split_with_offsets(x), TEXTS[:9] + MALFORMED)
    codes = tf.strings.unicode_decode(SENTENCES, "UTF-8")
    ragged = codes.values.numpy(), codes.row_splits.numpy()
    older = whitespace_tokenizer.gen_whitespace_tokenizer.whitespace_tokenize_with_offsets
    record("whitespace_of_code_points", lambda *x: tuple(older(*x)), *ragged)
    for keeps in False, True:
        tokenizer = text.UnicodeScriptTokenizer(keep_whitespace=keeps)
        record(f"scripts_{keeps}", tokenizer.tokenize_with_offsets, TEXTS)
    for number, patterns in enumerate(
        [(r"\s+", ""), (r"\s|\p{P}|(a)b", r"\p{P}"), (r"^t|b\b", ".")]
    ):
        record(f"regex_{number}", lambda x, p=patterns: text.regex_split_with_offsets(x, *p), TEXTS)
    record("regex_of_two_groups", lambda x: text.regex_split_with_offsets(x, "a)(b", "a"), TEXTS)
    record("bad_regex", lambda x: text.regex_split(x, "[a"), ["a"], refusal="invalid")

    generator = np.random.default_rng(0)
    logits = generator.standard_normal((len(SENTENCES), 130, 2), np.float32).round()
    labels = generator.integers(2, size=(len(SENTENCES), 130), dtype=np.int32)
    for forces in False, True:
        by_logits = text.SplitMergeFromLogitsTokenizer(forces).tokenize_with_offsets
        record(f"from_logits_{forces}", by_logits, SENTENCES, logits)
        by_labels = text.SplitMergeTokenizer().tokenize_with_offsets
        record(
            f"from_labels_{forces}",
            by_labels,
            SENTENCES,
            labels,
            force_split_at_break_character=forces,
        )
    record("too_few_logits", by_logits, SENTENCES, logits[:, :9], refusal="its 9 labels")


def vocabulary():
    ids = np.arange(len(PIECES), dtype=np.int64)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(PIECES, ids), -1)


def wordpieces(record):
    words = [word for line in TEXTS for word in line.split(b" ")]
    for name, options in {
        "ids": {},
        "limits": {"max_bytes_per_word": 7, "max_chars_per_token": 2, "token_out_type": tf.string},
        "no_unknown": {"unknown_token": None, "token_out_type": tf.string},
        "split_unknown": {"split_unknown_characters": True, "token_out_type": tf.string},
    }.items():
        record(
            f"wordpiece_{name}",
            lambda x, o=options: text.WordpieceTokenizer(vocabulary(), **o).tokenize_with_offsets(
                x
            ),
            words,
        )
    record("bert", lambda x: text.BertTokenizer(vocabulary(), lower_case=True).tokenize(x), TEXTS)

    def fast(strings, pieces=PIECES, **options):
        ids = text.FastWordpieceTokenizer(pieces, support_detokenization=True, **options)
        spelt = text.FastWordpieceTokenizer(pieces, token_out_type=tf.string, **options)
        tokens = ids.tokenize(strings)
        return (
            tokens,
            ids.detokenize(tf.cast(tokens, tf.int32)),
            spelt.tokenize_with_offsets(strings),
        )

    record("fast_wordpiece", fast, TEXTS)
    record("fast_wordpiece_short", fast, TEXTS, max_bytes_per_word=5)
    record("fast_wordpiece_words", fast, words, no_pretokenization=True)
    without_mark = [piece for piece in PIECES if piece != "#"]
    record("fast_wordpiece_no_mark", fast, words, pieces=without_mark, no_pretokenization=True)
    plain = sorted({piece.removeprefix("##") for piece in PIECES})
    record("fast_wordpiece_no_indicator", fast, TEXTS, pieces=plain, suffix_indicator="")
    for detokenizes, refusal in (True, None), (False, "support_detokenization"):
        record(
            f"fast_wordpiece_detokenize_{detokenizes}",
            lambda x, d=detokenizes: text.FastWordpieceTokenizer(
                PIECES, support_detokenization=d
            ).detokenize(x),
            np.int32([[9, 8, 9], [4, 4, 1]]),
            refusal=refusal,
        )


def train_sentencepiece(**options):
    """A model with a few rules of normalization, since the usual ones take 240 kB."""
    model = io.BytesIO()
    Path("rules.tsv").write_text("FB01\t66 69\n65 301\tE9\n41\t61\nAD\t\n3000\t20\n")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES[:5] + jumbles(WORD_PARTS[:-3], 400, seed=2)),
        model_writer=model,
        normalization_rule_tsv="rules.tsv",
        minloglevel=2,
        **{"vocab_size": 110, **options},
    )
    return model.getvalue()


def sentencepieces(record):
    unigram = train_sentencepiece()
    pairs = train_sentencepiece(model_type="bpe", byte_fallback=True, vocab_size=370, bos_id=-1)

    def round_trip(strings, model, **options):
        tokenizer = text.SentencepieceTokenizer(model, **options)
        tokens = tokenizer.tokenize(strings)
        return tokens, tokenizer.detokenize(tokens), tokenizer.tokenize_with_offsets(strings)

    marked = {"add_bos": True, "add_eos": True}
    for name, options in {
        "unigram": {"model": unigram},
        "strings": {"model": unigram, "out_type": tf.string, **marked},
        "reversed": {"model": unigram, "reverse": True, **marked},
        "bpe": {"model": pairs, "add_eos": True},
        "no_start": {"model": pairs, "add_bos": True, "refusal": "start of a sentence"},
        "no_model": {"model": b"\x0a\x01", "refusal": "middle of a field"},
    }.items():
        record(f"sentencepiece_{name}", round_trip, TEXTS, **options)
    record(
        "sentencepiece_nbest",
        lambda x: text.SentencepieceTokenizer(unigram, nbest_size=2, return_nbest=True).tokenize(x),
        ["the thing", "thick abc"],
    )

    def look_up(ids, pieces):
        tokenizer = text.SentencepieceTokenizer(unigram)
        return tokenizer.vocab_size(), tokenizer.id_to_string(ids), tokenizer.string_to_id(pieces)

    record("sentencepiece_vocabulary", look_up, np.int32([[0, 1], [50, 109]]), ["▁", "a", "zzz"])

    def fast(strings, **options):
        return text.FastSentencepieceTokenizer(unigram, **options).tokenize(strings)

    record("fast_sentencepiece", fast, TEXTS)
    record("fast_sentencepiece_reversed", fast, TEXTS, reverse=True, **marked)
    ids = np.random.default_rng(0).integers(3, 110, (20, 6), np.int32)
    record(
        "fast_sentencepiece_detokenize",
        lambda x: text.FastSentencepieceTokenizer(unigram).detokenize(x),
        ids,
    )


def ngrams(record):
    def join(tokens, width):
        return text.ngrams(
            tokens, width, reduction_type=text.Reduction.STRING_JOIN, string_separator="+"
        )

    for width in 1, 3, 5:
        record(
            f"ngrams_dense_{width}", join, np.reshape(PIECES[:24], (2, 3, 4)).tolist(), width=width
        )
    record("ngrams_ragged", lambda x: join(tf.strings.split(x), 2), SENTENCES)


def trimmers(record):
    lengths = np.random.default_rng(0).integers(7, size=(3, 40))

    def trim(budget, values, dtype):
        values = tf.as_string(values) if dtype == tf.string else values
        segments = [tf.RaggedTensor.from_row_lengths(values[: sum(row)], row) for row in lengths]
        trimmer = text.RoundRobinTrimmer(budget)
        return trimmer.trim(segments), trimmer.generate_mask(segments)

    for budget, dtype in (0, tf.int32), (7, tf.int32), (11, tf.string):
        record(
            f"trim_{budget}", trim, np.int32(budget), np.arange(300, dtype=np.int32), dtype=dtype
        )


def example(recorder):
    """The tokenizer of examples/sentences, with the small vocabulary, and its results."""
    script = runpy.run_path(HERE.parents[2] / "examples/sentences/export_tokenizer.py")
    words, folder = Path("vocab.txt"), Path("tokenizer")
    words.write_text("\n".join(PIECES), encoding="utf-8")
    script["export_tokenizer"](words, folder)
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        recorder.write(str(path), path.read_bytes())
    model = tf.saved_model.load(folder)
    sentences = tf.constant(["The quick brown fox jumps.", "Café, naïve!"])
    tokens = model.signatures["serving_default"](sentences=sentences)
    recorder.write(
        "tokens.json", json.dumps({key: tokens[key].numpy().tolist() for key in sorted(tokens)})
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Recorder(HERE) as recorder:
        os.chdir(scratch)
        for group in normalizers, splitters, wordpieces, sentencepieces, ngrams, trimmers:
            group(recorder.case)
        example(recorder)
