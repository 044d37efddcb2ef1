"""Conversion of callers' arguments (strings, ids, lists, arrays, columns) to words and texts."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastw2v.errors import SettingError, WordError

type Word = str | int | np.integer
type Text = str | list[str]  # raw text, or its tokens


def is_word(value: object) -> bool:
    return isinstance(value, str | numbers.Integral)


def is_scalar(value: object) -> bool:
    """Return whether `value` is one item and not a collection. Strings count as one item."""
    return isinstance(value, str | bytes) or not np.iterable(value)


def is_dataframe(value: object) -> bool:
    return hasattr(type(value), "columns")  # true for pandas, Polars and Arrow tables


def is_missing(value: Any) -> bool:
    """Return whether `value` is None, NaN or `pandas.NA`, for which `NA != NA` returns `NA`."""
    if is_word(value) or not is_scalar(value):
        return False
    return value is None or (unequal := value != value) is value or bool(unequal)


def to_list(items: Any) -> list[Any]:
    """Return `items` as a list. A scalar becomes a list of length 1; a list is not copied."""
    if type(items) is list:
        return items
    if is_dataframe(items):  # iteration would yield its column names
        raise SettingError("got a DataFrame; pass one column of it, as in table['text']")
    if isinstance(items, np.ndarray) and items.ndim < 2:
        return items.reshape(-1).tolist()
    return [items] if is_scalar(items) else list(items)


def to_words(items: Word | Iterable[Word], *, skip_missing: bool = False) -> list[str]:
    """Return `items` as strings. An integer becomes its decimal digits, as in training."""
    words = to_list(items)
    if set(map(type, words)) <= {str}:
        return words
    if skip_missing:
        words = [word for word in words if not is_missing(word)]
    for word in words:
        if not is_word(word):
            raise WordError(f"a word must be a string or an integer, not {word!r:.60}")
    return [word if isinstance(word, str) else str(word) for word in words]


def to_text(value: Any) -> Text:
    """Return `value` as a string or a list of tokens. A missing value becomes an empty string."""
    if is_word(value):
        return str(value)
    if is_missing(value):
        return ""
    if is_scalar(value) or isinstance(value, Mapping):
        raise SettingError(f"a text must be a string or a list of tokens, not {value!r:.60}")
    return to_words(value, skip_missing=True)


def check_same_dimension(dim: int, other_dim: int) -> None:
    """Raise SettingError unless the model of --in, with `other_dim`, has dimension `dim`."""
    if dim != other_dim:
        raise SettingError(
            f"the model has dimension {dim}, but that of --in has {other_dim}; both must be in "
            "one space, such as a model and the texts that it embedded"
        )
