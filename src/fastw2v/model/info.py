"""A model's metadata: settings, word counts, tokenizer options, phrases and n-grams."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastw2v.config.base import format_flag
from fastw2v.config.corpus import (
    WHITESPACE_TOKENIZERS,
    SourceSettings,
    TextSettings,
    get_stored_tokenizer_version,
)
from fastw2v.config.phrases import Phrases
from fastw2v.errors import SettingError
from fastw2v.escapes import quote_text

if TYPE_CHECKING:
    from fastw2v.model.ngrams import Ngrams

_SOURCE_OPTIONS = {item.name for item in fields(SourceSettings)}
TOKENIZER_OPTIONS = tuple(
    item.name for item in fields(TextSettings) if item.name not in _SOURCE_OPTIONS
)
_MIN_ZIPF_COUNT = 5  # the default --min-count


@dataclass(frozen=True, eq=False)
class ModelInfo:
    version: str  # of fastw2v
    settings: dict[str, Any]  # all effective settings, including the tokenizer options
    fingerprint: str  # of the corpus
    corpus_tokens: int
    losses: list[float]  # for each epoch
    counts: np.ndarray = field(repr=False)  # for each word; all zeros if they are unknown
    phrases: Phrases = field(default=(), repr=False)
    from_text: bool = True  # False for token lists, whose tokenizer is unknown
    ngrams: Ngrams | None = field(default=None, repr=False)  # with subwords

    @cached_property
    def has_counts(self) -> bool:
        """False for another program's vectors, of which only the tokenizer was recorded."""
        return bool(self.counts.any())

    @property
    def is_presegmented(self) -> bool:
        """Whether another program may have tokenized the corpus, with unrecorded options."""
        splits_at_whitespace = self.settings.get("tokenizer") in WHITESPACE_TOKENIZERS
        return not self.from_text or (splits_at_whitespace and not self.settings.get("delimiter"))

    def resolve_tokenizer_options(self, requested: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that tokenize new text: the recorded ones, and `requested`.

        A `requested` option that differs from the model's raises `SettingError`, unless it adds a
        step that a presegmented corpus may have had before training.
        """
        names = TOKENIZER_OPTIONS
        recorded = {name: self.settings[name] for name in names if name in self.settings}
        requested = {name: requested[name] for name in names if requested.get(name) is not None}
        version: dict[str, Any] = {"tokenizer_version": get_stored_tokenizer_version(self.settings)}
        if not self.from_text:
            return recorded | requested
        settings, trained = TextSettings(**requested), asdict(TextSettings(**recorded | version))
        added: dict[str, Any] = {}
        if self.is_presegmented:
            added = {name: value for name, value in requested.items() if not trained[name]}
            if settings.tokenizer or settings.delimiter:
                added["tokenizer"] = settings.tokenizer
        for name in requested:
            if name not in added and getattr(settings, name) != trained[name]:
                flags = " ".join(
                    _format_option(*item) for item in (recorded | version).items() if item[1]
                )
                raise SettingError(
                    f"{_format_option(name, requested[name])} contradicts the model, "
                    f"which was trained with {flags or 'no tokenizer options'}; leave it out"
                )
        return recorded | version | added


def estimate_zipf_counts(word_count: int, rows: np.ndarray | None = None) -> np.ndarray:
    """Return float64 counts by Zipf's law for `rows` (default: all) of `word_count` words.

    This is for vector files without counts, which list their words by descending frequency.
    """
    ranks = (np.arange(word_count) if rows is None else rows) + 1
    return _MIN_ZIPF_COUNT * word_count / ranks


def record_tokenizer(
    info: ModelInfo | None, word_count: int, options: Mapping[str, Any]
) -> ModelInfo:
    """Return `info`, or a new one for `word_count` words, with the tokenizer `options` recorded."""
    info = info or ModelInfo("", {}, "", 0, [], np.zeros(word_count, np.int64), from_text=False)
    settings = TextSettings(**info.resolve_tokenizer_options(options))
    recorded = {name: getattr(settings, name) for name in TOKENIZER_OPTIONS}
    return replace(info, settings=info.settings | recorded, from_text=True)


def _format_option(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return format_flag(name) if value else f"{name}=False"
    return f"{format_flag(name)} {value if str(value).isalnum() else quote_text(str(value), 30)}"
