"""Text embedding: the plain or SIF-weighted mean of the vectors of a text's known tokens."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain, compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastw2v.config.corpus import TextSettings
from fastw2v.config.queries import EmbedSettings
from fastw2v.errors import SettingError
from fastw2v.escapes import quote_text
from fastw2v.queries.arguments import Text, is_missing, is_scalar, to_list, to_text
from fastw2v.queries.normalized_matrix import normalize_rows
from fastw2v.queries.resolver import QueryResolver
from fastw2v.queries.spaces import SOURCE_SETTING, compute_space_digest
from fastw2v.tokenizers.diagnostics import describe_coverage, warn_if_mismatched
from fastw2v.tokenizers.registry import warn_overlong_tokens

if TYPE_CHECKING:
    from fastw2v.queries.compiled_embedding import CompiledVectorSummer

log = logging.getLogger(__name__)

_TOKEN_BATCH_SIZE = 1 << 12
_MAX_REPORTED_WORDS = 5
_SAMPLE_SIZE = 100  # texts


class EmbedderLimits(NamedTuple):
    compile_threshold: int = 1 << 19  # characters; less input finishes before kernels would load
    batch_values: int = 1 << 18  # output values per batch
    max_cached_values: int = 1 << 26  # the size at which the cache of token vectors is cleared


class EmbeddingBatch(NamedTuple):
    texts: Sequence[Text]
    vectors: np.ndarray  # float32
    empty_indices: list[int]  # of the texts without a known token, whose vectors are zeros


class Embedder:
    """Embeds texts with the `options` of `Vectors.embed`, and accumulates coverage statistics."""

    def __init__(
        self, resolver: QueryResolver, options: dict[str, Any], limits: EmbedderLimits | None = None
    ) -> None:
        self._resolver, self._settings = resolver, EmbedSettings.from_options(options)
        self._tokenizer, self._limits = resolver.get_tokenizer(options), limits or EmbedderLimits()
        self._compiled_summer: CompiledVectorSummer | None = None
        self._input_length = self._token_count = self._known_count = self._overlong_count = 0
        self._sample: list[str] = []
        self._oov_tokens: dict[str, None] = {}  # the first tokens that were composed from n-grams

    def configure_source(self, settings: TextSettings) -> TextSettings:
        """Return `settings` for reading a table's lists as the model's tokenizer expects them."""
        return settings.inherit_splitting(self._tokenizer.settings)

    def embed_texts(self, texts: Any) -> np.ndarray:
        """Return the vector of one text, or a matrix for several, and log the diagnostics."""
        items = to_list(texts)
        means = np.empty((len(items), self._resolver.matrix.dim), np.float32)
        offset, empty_indices = 0, []
        for batch in self.iter_batches(list(map(to_text, items))):
            empty_indices += [offset + index for index in batch.empty_indices]
            means[offset : offset + len(batch.texts)] = batch.vectors
            offset += len(batch.texts)
        if empty_indices:
            index, *others = empty_indices
            item = items[index]
            cause = "missing value" if is_missing(item) else self.describe_empty_text(to_text(item))
            suffix = f", as for {len(others):,} more" if others else ""
            log.warning("text %d: %s; its vector is zeros%s", index, cause, suffix)
        if is_scalar(texts):
            warn_overlong_tokens(self._overlong_count)
            return means[0]
        self.report_coverage()
        return means

    def iter_batches(self, texts: Sequence[Text]) -> Iterator[EmbeddingBatch]:
        """Yield the embeddings of `texts` in order. It may be called repeatedly on a stream."""
        self._input_length += sum(map(len, texts))
        sample = texts[: _SAMPLE_SIZE - len(self._sample)]
        self._sample += [text[:1000] for text in sample if isinstance(text, str)]
        if self._compiled_summer is None and self._input_length > self._limits.compile_threshold:
            from fastw2v.queries.compiled_embedding import CompiledVectorSummer

            self._compiled_summer = CompiledVectorSummer(
                self._tokenizer, self._get_weighted_vectors, self._limits.max_cached_values
            )
        batch_size = 1 + self._limits.batch_values // self._resolver.matrix.dim
        for start in range(0, len(texts), batch_size):
            batch = texts[start : start + batch_size]
            initial_overlong_count = self._tokenizer.overlong_count
            sums, known_counts, token_count = (self._compiled_summer or self._sum_vectors)(batch)
            self._overlong_count += self._tokenizer.overlong_count - initial_overlong_count
            self._token_count += token_count
            self._known_count += int(known_counts.sum())
            sums /= np.maximum(known_counts, 1)[:, None]
            means = normalize_rows(sums) if self._settings.unit else sums
            empty_indices = np.flatnonzero(known_counts == 0).tolist()
            yield EmbeddingBatch(batch, means.astype(np.float32), empty_indices)

    def describe_settings(self) -> dict[str, Any]:
        """Return the settings that a model of the embedded texts records."""
        return asdict(self._settings) | {SOURCE_SETTING: compute_space_digest(self._resolver)}

    def describe_empty_text(self, text: Text) -> str:
        return f"no known word in {quote_text(' '.join(self._tokenizer(text)[:60]))}"

    def report_coverage(self) -> None:
        """Log the fraction of known tokens; as a warning if the tokenizer may not fit the model."""
        warn_overlong_tokens(self._overlong_count)
        if not (total := self._token_count + self._overlong_count):
            return
        message = describe_coverage(self._known_count, total)
        if tokens := list(self._oov_tokens):
            examples = ", ".join(map(quote_text, tokens[:_MAX_REPORTED_WORDS]))
            examples += " and more" * (len(tokens) > _MAX_REPORTED_WORDS)
            message += f", counting {examples} as composed from character n-grams"
        info, coverage = self._resolver.info, self._known_count / total
        if not (
            (not info or info.is_presegmented)
            and self._tokenizer.settings == TextSettings()
            and warn_if_mismatched(coverage, message, self._sample, self._count_known_tokens)
        ):
            log.info("%s", message)

    def _count_known_tokens(self, tokens: list[str]) -> int:
        return int(np.count_nonzero(self._resolver.word_index.find_rows(tokens) >= 0))

    def _get_weighted_vectors(self, tokens: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted vectors of `tokens`, and the mask of known tokens."""
        values, is_known, rows = self._resolver.get_token_vectors(tokens)
        if len(self._oov_tokens) <= _MAX_REPORTED_WORDS:
            self._oov_tokens |= dict.fromkeys(compress(tokens, is_known & (rows < 0)))
        if self._settings.weighting == "sif":
            values *= self._resolver.compute_sif_weights(rows)[:, None]
        return values, is_known

    def _sum_vectors(self, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray, int]:
        """Return each text's vector sum and known-token count, and the total token count."""
        token_lists = list(map(self._tokenizer, texts))
        tokens = list(chain.from_iterable(token_lists))
        text_indices = np.repeat(np.arange(len(texts)), list(map(len, token_lists)))
        sums = np.zeros((len(texts), self._resolver.matrix.dim))
        known_counts = np.zeros(len(texts), int)
        for start in range(0, len(tokens), _TOKEN_BATCH_SIZE):
            batch = slice(start, start + _TOKEN_BATCH_SIZE)
            values, is_known = self._get_weighted_vectors(tokens[batch])
            indices, offsets = np.unique(text_indices[batch], return_index=True)
            sums[indices] += np.add.reduceat(values, offsets, dtype=np.float64)
            known_counts[indices] += np.add.reduceat(is_known, offsets, dtype=int)
        return sums, known_counts, len(tokens)


def read_texts(texts: Any, settings: TextSettings) -> Any:
    """Return the records of the files `texts` if `settings.field` is set, else `texts` itself."""
    settings.check_row_options()
    if settings.field is not None:
        from fastw2v.corpus.sources.records import read_records

        return list(chain.from_iterable(read_records(to_list(texts), settings)))
    if isinstance(texts, str) and re.search(r"[./]\w", texts) and Path(texts).is_file():
        raise SettingError(
            f"{quote_text(texts)} is both a text and a file; set field= to read a column of the "
            "file, or pass a list of texts"
        )
    return texts
