"""No phrase crosses punctuation or a removed word, in training or in queries."""

from pathlib import Path

import numpy as np
import pytest

import fastw2v

FILLER = [f"filler{i} other{i}" for i in range(200)]
OPTIONS = {"phrases": True, "phrase_threshold": 2, "dim": 4, "epochs": 1, "threads": 1}


def list_phrases(line, **options):
    return set(fastw2v.phrases(fastw2v.texts([line] * 10 + FILLER), "out", threshold=2, **options))


@pytest.mark.parametrize("gap", [". ", ", ", "! ", " - ", "—", "--", " (", "'. ", " #", ".\u200e "])
def test_punctuation_separates_a_pair(workdir, gap):
    assert list_phrases(f"new{gap}york", tokenizer="words") == set()
    assert Path("out").read_text().startswith("new york\n")


@pytest.mark.parametrize("gap", [" ", "-", " \t\xa0"])
def test_space_or_hyphen_joins_a_pair(workdir, gap):
    assert list_phrases(f"new{gap}york", tokenizer="words") == {"new_york"}


@pytest.mark.parametrize(
    ("line", "options", "expected_phrases"),
    [
        ("『源氏の物語』。", {"tokenizer": "japanese"}, {"源氏_の", "の_物語"}),
        ("『源氏物語』を", {"tokenizer": "japanese"}, {"源氏_物語"}),
        ("源氏の物語", {"pos": "名詞"}, set()),
        ("is new. York , paid", {"tokenizer": "whitespace"}, set()),
        ("bank of new york", {"stop_words": ["of"]}, {"new_york"}),
    ],
)
def test_phrase_has_no_punctuation_or_removed_word(workdir, line, options, expected_phrases):
    phrases = list_phrases(line, **options)
    assert {phrase for phrase in phrases if not phrase.isascii() or line.isascii()} == (
        expected_phrases
    )
    assert "\0" not in Path("out").read_text(encoding="utf-8")


def test_known_phrase_is_not_joined_across_a_sentence_end(workdir):
    sentence = "The bridge is new. York paid."
    corpus = fastw2v.texts(["New York"] * 30 + [sentence] * 5 + FILLER)
    options = OPTIONS | {"tokenizer": "words", "lowercase": True, "phrase_min_count": 6}
    vectors = fastw2v.train(corpus, "m.bin", **options)
    counts = dict(zip(vectors.words, vectors.counts.tolist(), strict=True))
    assert (counts["new_york"], counts["new"], counts["york"]) == (30, 5, 5)
    assert vectors.info.corpus_tokens == 30 + 5 * 6 + 2 * len(FILLER)
    assert vectors.tokenize("New York is new. York") == ["new_york", "is", "new", "york"]
    expected_vector = vectors.embed([["new"], ["york"]], weighting="mean").mean(axis=0)
    for texts in ["new. york"], ["new. york", " " * 2**20]:  # the second uses the kernels
        np.testing.assert_allclose(
            vectors.embed(texts, weighting="mean")[0], expected_vector, atol=1e-7
        )
    more_text = fastw2v.texts(["new york paid. New. York"] * 5)
    continued = fastw2v.train(more_text, init="m.bin", threads=1)
    assert continued.counts[continued.words.index("new_york")] == 35
