"""`fastw2v.texts`: raw Python strings as a corpus."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from fastw2v.errors import CorpusError

log = logging.getLogger(__name__)


def is_missing_value(value: Any) -> bool:
    """Return whether `value` is None or a NumPy, pandas or Arrow null. No string is missing."""
    if hasattr(value, "is_valid"):  # Arrow
        return not value.is_valid
    return not isinstance(value, Iterable) and str(value) in ("None", "nan", "<NA>")


def warn_missing_sentences(count: int) -> None:
    if count:
        noun = "value" if count == 1 else "values"
        log.warning("skipped %s missing %s in the corpus", f"{count:,}", noun)


@dataclass(frozen=True, eq=False, repr=False)
class Texts:
    """Strings to read as sentences rather than paths. Re-iterable if `strings` is."""

    strings: Iterable[Any]

    def __iter__(self) -> Iterator[str]:
        missing_count = 0
        for text_number, value in enumerate(self.strings, 1):
            if isinstance(value, str):
                yield value
            elif is_missing_value(value):
                missing_count += 1
                yield ""
            elif isinstance(text := getattr(value, "as_py", lambda: None)(), str):
                yield text
            else:
                raise CorpusError(
                    f"text {text_number} must be a string or missing, not {value!r:.60}"
                )
        warn_missing_sentences(missing_count)


def texts(strings: Iterable[str | None]) -> Texts:
    """Mark raw strings as a corpus: `train(texts(df.text), tokenizer="words")`.

    Each string is a sentence, tokenized like a line of a file. None and NaN are empty sentences.
    """
    is_not_column = (
        isinstance(strings, str | bytes | os.PathLike) or getattr(strings, "ndim", 1) != 1
    )
    if is_not_column or not isinstance(strings, Iterable):
        raise CorpusError(
            "texts takes an iterable of strings, such as a list or one column of a table, "
            f"not a {type(strings).__name__}"
        )
    return Texts(strings)
