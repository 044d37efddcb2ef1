"""The `words` tokenizer, against ICU's implementation of Unicode Standard Annex 29."""

import unicodedata

import pytest
from corpora import read_unvalidated_corpus
from hypothesis import given, settings
from hypothesis import strategies as st
from icu4py.breakers import WordBreaker

import fastw2v
from fastw2v.config.corpus import TextSettings
from fastw2v.tokenizers.registry import build_line_tokenizer

tokenize_words = build_line_tokenizer(TextSettings(tokenizer="words"))
EMOJI = ["👍", "👍🏽", "❤️", "👨\u200d👩\u200d👧", "🇯🇵", "🇫", "#️⃣"]
# No letter here can start an elided word, which is a tailoring.
PIECES = [*"abÉяאב7٣ \u3000.,;:·'\"״׳‧՚-!/\u0301\u093f\u200c", *EMOJI]


def split_with_icu(text):
    """Return the segments of `text` that start with a letter, a digit or an emoji."""
    starts = (*"׳՚👍❤👨🇯🇵🇫", "#️⃣")
    segments = WordBreaker(unicodedata.normalize("NFC", text), "root")
    return [word for word in segments if word[0].isalnum() or word.startswith(starts)]


def read_tokens(text, **options):
    _, lines = read_unvalidated_corpus(fastw2v.texts([text]), tokenizer="words", **options)
    return [token for line in lines for token in line]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), min_size=12).map("".join))
def test_boundaries_match_icu(text):
    assert tokenize_words(text) == split_with_icu(text)


def test_every_punctuation_mark_between_letters_or_digits_matches_icu():
    marks = [chr(code) for code in range(0x20000) if unicodedata.category(chr(code))[0] == "P"]
    # ICU has a dictionary for the Tai scripts; ’ is replaced; four are emoji, and ゠ is a letter.
    marks = [m for m in marks if not unicodedata.name(m).startswith("TAI") and m not in "’‼⁉〰〽゠"]
    text = " ".join(f"a{mark}b 1{mark}2 א{mark}ב" for mark in marks)
    expected_tokens = split_with_icu(text)
    assert tokenize_words(text) == expected_tokens
    assert read_tokens(text) == expected_tokens


@pytest.mark.parametrize(
    ("text", "expected_tokens"),
    [
        ("col·lecció EU:n צה\"ל ג'ירפה м’ята", "col·lecció EU:n צה\"ל ג'ירפה м'ята"),
        ("U.S.A. paid $1,000.50, or 3.14.", "U.S.A paid 1,000.50 or 3.14"),
        ("L'eau qu’il d'été l'homme dell'arte", "L eau qu il d été l homme dell arte"),
        ("aujourd'hui o'clock ma'am all's I'm", "aujourd'hui o'clock ma'am all's I'm"),
        ("great 👍 great👍🏽👍 🇯🇵🇫🇷 1️⃣ #tag", "great 👍 great 👍🏽 👍 🇯🇵 🇫🇷 1️⃣ tag"),
        ("_very_ a\u200fb 10\u202f000 quoi\u202f? a\u200bb", "very ab 10_000 quoi a b"),
        ("食べる コーヒー ภาษา 2020年 먹었다", "食べる コーヒー ภาษา 2020 年 먹었다"),
    ],
)
def test_example_is_split_alike_in_training_and_queries(text, expected_tokens):
    assert tokenize_words(text) == read_tokens(text) == expected_tokens.split(" ")


def test_version_1_keeps_its_boundaries():
    text, expected_tokens = "l'eau 3.14 col·la 👍", ["l'eau", "3", "14", "col", "la"]
    tokenize = build_line_tokenizer(TextSettings(tokenizer="words", tokenizer_version=1))
    assert tokenize(text) == read_tokens(text, tokenizer_version=1) == expected_tokens


def test_elided_word_and_emoji_are_entries():
    corpus = fastw2v.texts(["l'eau est great 👍"] * 20)
    vectors = fastw2v.train(corpus, tokenizer="words", dim=4, epochs=1, threads=1)
    assert sorted(vectors.words) == ["eau", "est", "great", "l", "👍"]
