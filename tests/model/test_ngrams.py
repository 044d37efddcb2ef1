"""N-grams and their hashes, against gensim's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from peers import get_peer_result, hash_reference_ngrams

from fastw2v.model.ngrams import hash_ngrams

WORDS = st.text(st.sampled_from("ab<>é東😀") | st.characters(codec="utf-8"), max_size=9)


@pytest.mark.parametrize(
    "word, length, expected",
    [("where", 3, 1048167652), ("über", 4, 238904527), ("東京", 3, 1770473661)],
)
def test_hash_sign_extends_bytes(word, length, expected):
    assert expected in hash_ngrams([word], range(length, length + 1)).values


def test_hashes_and_reference_match_gensim():
    for word, min_length, max_length, bucket_count, expected in get_peer_result("ngram hashes")[
        "cases"
    ]:
        assert hash_reference_ngrams(word, min_length, max_length, bucket_count) == expected
        values = hash_ngrams([word], range(min_length, max_length + 1)).values.tolist()
        assert [value % bucket_count for value in values] == expected


@given(st.lists(WORDS, max_size=6), st.integers(1, 5), st.integers(0, 7))
def test_hashes_match_reference_for_arbitrary_words_and_lengths(words, min_length, extra_length):
    values, counts = hash_ngrams(words, range(min_length, min_length + extra_length + 1))
    expected = [
        hash_reference_ngrams(word, min_length, min_length + extra_length) for word in words
    ]
    assert counts.tolist() == list(map(len, expected))
    assert values.tolist() == [value for hashes in expected for value in hashes]


def test_sentence_marker_has_no_ngrams():
    assert hash_ngrams(["ab", "</s>", "c"], range(1, 7)).counts.tolist() == [8, 0, 4]


def test_hashes_are_independent_of_batching():
    words = [f"w{number}é" for number in range(9000)]
    values, counts = hash_ngrams(words, range(3, 7))
    assert np.array_equal(values[-counts[-1] :], hash_ngrams(words[-1:], range(3, 7)).values)
