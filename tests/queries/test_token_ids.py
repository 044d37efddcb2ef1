import numpy as np
import pandas as pd
import pytest

from fastw2v import Vectors

VECTORS = Vectors(["the", "cat", "sat", "7"], np.eye(4))
TEXTS = ["the cat sat", "dog cat", None, ["sat", 7]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0, 1, 2], [1, 4, 4], [4, 4, 4], [2, 3, 4]]),
        ({"max_length": 1}, [[0], [1], [4], [2]]),
        ({"unknown_id": 5, "padding_id": -1}, [[0, 1, 2], [5, 1, -1], [-1, -1, -1], [2, 3, -1]]),
    ],
)
def test_encode_batch_pads_truncates_and_replaces_unknown_tokens(options, expected):
    ids = VECTORS.encode_batch(pd.Series(TEXTS), **options)
    assert ids.dtype == np.int64 and ids.tolist() == expected


def test_encode_batch_uses_recorded_tokenizer():
    vectors = VECTORS.with_tokenizer(tokenizer="words", lowercase=True)
    assert vectors.encode_batch("The cat, sat.").tolist() == [[0, 1, 2]]


def test_encode_batch_without_known_tokens_has_no_columns(caplog):
    assert VECTORS.encode_batch([]).shape == (0, 0) and not caplog.text
    assert VECTORS.encode_batch(["dog", ""]).shape == (2, 0)
    assert [record.levelname for record in caplog.records] == ["WARNING"]
