"""Vector sums for large inputs, using the compiled tokenizer, token table and phrase joiner."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from fastw2v.corpus.phrases.joining import PhraseJoiner
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.jit.compile import kernel
from fastw2v.jit.simd.memory import get_address, prefetch
from fastw2v.queries.arguments import Text
from fastw2v.queries.tokenization import QueryTokenizer, replace_newlines
from fastw2v.tokenizers.compiled import BlockTokenizer
from fastw2v.tokenizers.registry import normalize_text

_PREFETCH_DISTANCE = 8  # tokens


@kernel
def _accumulate_vectors(
    token_ids: np.ndarray,
    values: np.ndarray,
    is_known: np.ndarray,
    sums: np.ndarray,
    known_counts: np.ndarray,
) -> None:
    text_index, row_bytes = 0, 4 * values.shape[1]
    for i in range(len(token_ids)):
        prefetched_id = token_ids[min(i + _PREFETCH_DISTANCE, len(token_ids) - 1)]
        address = get_address(values) + row_bytes * prefetched_id
        for offset in range(0, row_bytes, 64):
            prefetch(address + offset)
        if token_ids[i] == LINE_ID:
            text_index += 1
        elif is_known[token_ids[i]]:
            known_counts[text_index] += 1
            total, vector = sums[text_index], values[token_ids[i]]
            for j in range(len(vector)):
                total[j] += vector[j]


class CompiledVectorSummer:
    """Sums token vectors per text, calling `get_vectors` once for each distinct token.

    `get_vectors` returns the tokens' vectors and the mask of known tokens. Its results are cached
    by token id; the cache is cleared when it exceeds `max_cached_values`.
    """

    def __init__(
        self,
        tokenizer: QueryTokenizer,
        get_vectors: Callable[[Sequence[str]], tuple[np.ndarray, np.ndarray]],
        max_cached_values: int,
    ) -> None:
        self._tokenizer, self._get_vectors = tokenizer, get_vectors
        self._max_cached_values = max_cached_values
        # The other tokenizers call an analyser, or end a sentence inside a line.
        is_supported = tokenizer.settings.tokenizer in (None, "whitespace", "words")
        self._block_tokenizer = (
            BlockTokenizer(tokenizer.settings, bool(tokenizer.phrases)) if is_supported else None
        )
        self._reset_cache()

    def __call__(self, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray, int]:
        """Return each text's vector sum and known-token count, and the total token count."""
        dim = self._values.shape[1]
        if (self._cached_count - self._phrase_token_count) * dim > self._max_cached_values:
            self._reset_cache()
        token_ids = self._encode_texts(texts)
        for joiner in self._joiners:
            token_ids = joiner.join_block(token_ids)
        token_ids = token_ids[np.isin(token_ids, self._removed_ids, invert=True)]
        self._cache_new_tokens()
        sums, known_counts = np.zeros((len(texts), dim)), np.zeros(len(texts), int)
        _accumulate_vectors(token_ids, self._values, self._is_known, sums, known_counts)
        return sums, known_counts, len(token_ids) - len(texts)

    def _reset_cache(self) -> None:
        self._table = TokenTable()
        self._table_offset = self._table.arena_end
        self._joiners = [PhraseJoiner(self._table, pairs) for pairs in self._tokenizer.phrases]
        self._removed_ids = self._table.intern_words(sorted(self._tokenizer.removed_tokens))
        self._values, self._is_known = self._get_vectors([""])  # a placeholder row for LINE_ID
        self._cached_count, self._phrase_token_count = 1, len(self._table)

    def _encode_texts(self, texts: Sequence[Text]) -> np.ndarray:
        """Return the token ids of `texts`, with LINE_ID after each text."""
        lines = [replace_newlines(text) for text in texts if isinstance(text, str)]
        if self._block_tokenizer and len(lines) == len(texts):
            block = normalize_text("\n".join([*lines, ""]), self._tokenizer.settings)
            initial_overlong_count = self._table.overlong_count
            token_ids = self._table.intern_tokens(self._block_tokenizer.tokenize_block(block))
            self._tokenizer.overlong_count += self._table.overlong_count - initial_overlong_count
            return token_ids
        token_lists = ([*filter(None, self._tokenizer.split_tokens(text)), ""] for text in texts)
        return self._table.intern_words(list(chain.from_iterable(token_lists)))

    def _cache_new_tokens(self) -> None:
        token_count = len(self._table)
        if token_count > len(self._is_known):
            self._values.resize((2 * token_count, self._values.shape[1]), refcheck=False)
            self._is_known.resize(2 * token_count, refcheck=False)
        if token_count > self._cached_count:
            tokens = list(self._table.iter_words(np.ones(token_count, bool), self._table_offset))
            new_ids = slice(self._cached_count, token_count)
            self._values[new_ids], self._is_known[new_ids] = self._get_vectors(tokens)
            self._cached_count, self._table_offset = token_count, self._table.arena_end
