"""A corpus whose tokens are counted: selecting its frequent words, and encoding it."""

import heapq
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastw2v.config.corpus import VocabularySettings
from fastw2v.corpus.encoded import LINE_END, EncodedCorpus, hash_vocabulary
from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.corpus.vocabulary import Vocabulary
from fastw2v.jit.compile import kernel
from fastw2v.jit.simd.bytes import select_branchless
from fastw2v.progress import Progress, ProgressCallback, ignore_progress

_DROPPED_ID = -2


@kernel
def _remap_ids(entries: np.ndarray, word_ids: np.ndarray) -> tuple[int, int, int, int]:
    """Convert table ids to word ids in place, removing dropped words and empty lines.

    The first line end is always kept, since its line may have started in a previous block.
    Returns the number of entries kept, the number of line ends among them, the maximum line
    length, and the length of the unterminated last line.
    """
    line_length = max_length = line_count = kept_count = 0
    is_line_empty = False
    for i in range(len(entries)):
        word_id = word_ids[np.uint32(entries[i])]
        entries[np.uint64(kept_count)] = word_id
        ends_line = (word_id == LINE_END) & (not is_line_empty)
        kept_count += (word_id >= 0) | ends_line
        line_count += ends_line
        max_length = max(max_length, line_length)
        line_length = select_branchless(ends_line, 0, line_length + (word_id >= 0))
        is_line_empty = (is_line_empty | ends_line) & (word_id < 0)
    return kept_count, line_count, max_length, line_length


class _RemappedBlock(NamedTuple):
    ids: np.ndarray
    input_size: int
    line_count: int
    head_length: int  # words before the first line end
    max_length: int
    tail_length: int  # words after the last line end


def _remap_block(block: np.ndarray, word_ids: np.ndarray) -> _RemappedBlock:
    kept_count, line_count, max_length, tail_length = _remap_ids(block, word_ids)
    ids = block[:kept_count]
    head_length = int((ids == LINE_END).argmax()) if line_count else kept_count
    return _RemappedBlock(ids, len(block), line_count, head_length, max_length, tail_length)


@dataclass(eq=False)
class CountedCorpus:
    """Every token and line end of a corpus, as ids of a token table.

    Leaving a `with` block closes `id_file`, unless `encode` has transferred its ownership.
    """

    table: TokenTable
    id_file: TokenIdFile
    corpus_tokens: int
    _is_encoded: bool = False

    def get_counts(self, words: Sequence[str]) -> np.ndarray:
        """Return the count of each of `words`, which is 0 for one that does not occur."""
        ids = self.table.intern_words(words)
        return np.where(ids == LINE_ID, 0, self.table.counts[ids])

    def rewrite_ids(
        self, transform: Callable[[np.ndarray], np.ndarray], stage: str, progress: ProgressCallback
    ) -> None:
        """Replace each block of `id_file` in place with its `transform`, and recount the tokens."""
        table, id_file = self.table, self.id_file
        table.counts[:] = 0
        done = written = 0
        for block in id_file.iter_blocks():
            table.count_tokens(ids := transform(block))
            id_file.write_entries(written, ids)
            done, written = done + len(block), written + len(ids)
            progress(Progress(stage, done, id_file.length, "words", words=done))
        id_file.truncate(written)
        self.corpus_tokens = written - int(table.counts[LINE_ID])

    def remove_words(self, words: Sequence[str], progress: ProgressCallback) -> None:
        """Remove all occurrences of `words`, none of which may be empty or overlong."""
        ids = self.table.intern_words(words)
        if self.table.counts[ids].any():
            is_kept = np.ones(len(self.table), np.bool_)
            is_kept[ids] = False
            self.rewrite_ids(lambda block: block.compress(is_kept[block]), "filtering", progress)

    def select_frequent_words(self, settings: VocabularySettings) -> Vocabulary:
        """Return the words that reach `min_count`, limited to the `max_vocab` most frequent."""
        table, counts = self.table, self.table.counts
        mask = counts >= settings.min_count
        mask[LINE_ID] = False
        limit = settings.max_vocab
        if limit is None or np.count_nonzero(mask) <= limit:
            return Vocabulary.from_unsorted(list(table.iter_words(mask)), counts[mask])
        # Binary search for the count of the last word selected, which avoids copying `counts`.
        cutoff, upper_bound = settings.min_count, int(counts.max()) + 1
        while upper_bound - cutoff > 1:
            middle = min((cutoff + upper_bound) // 2, 2 * cutoff)
            if np.count_nonzero(counts[LINE_ID + 1 :] >= middle) >= limit:
                cutoff = middle
            else:
                upper_bound = middle
        is_above = mask & (counts > cutoff)
        words = list(table.iter_words(is_above))
        tied = heapq.nsmallest(limit - len(words), table.iter_words(mask & (counts == cutoff)))
        selected_counts = np.append(counts[is_above], [cutoff] * len(tied))
        return Vocabulary.from_unsorted(words + tied, selected_counts)

    def encode(
        self, vocabulary: Vocabulary, progress: ProgressCallback = ignore_progress
    ) -> EncodedCorpus:
        """Rewrite `id_file` in place with the word ids of `vocabulary`. Call at most once."""
        if self._is_encoded:
            raise RuntimeError("the corpus is encoded already")
        table_ids = self.table.intern_words(vocabulary.words)
        word_ids = np.full(len(self.table), _DROPPED_ID, np.int32)
        word_ids[table_ids] = np.arange(len(vocabulary), dtype=np.int32)
        word_ids[LINE_ID] = LINE_END
        remap_block = partial(_remap_block, word_ids=word_ids)
        remap_block(np.empty(0, np.int32))  # compile on this thread, so that Ctrl-C does not wait
        digest = hash_vocabulary(vocabulary)
        read_count = written_count = line_count = max_line_length = open_line_length = 0
        with closing(self.id_file.map_blocks(remap_block)) as blocks:
            for block in blocks:
                first_line_length = open_line_length + block.head_length
                empty_line_count = int(block.line_count > 0 and first_line_length == 0)
                max_line_length = max(max_line_length, first_line_length, block.max_length)
                open_line_length = block.tail_length if block.line_count else first_line_length
                ids = block.ids[empty_line_count:]
                self.id_file.write_entries(written_count, ids)
                digest.update(ids.data)
                read_count += block.input_size
                written_count += len(ids)
                line_count += block.line_count - empty_line_count
                progress(Progress("encoding", read_count, self.id_file.length, "words", read_count))
        self.id_file.truncate(written_count)
        self._is_encoded = True
        return EncodedCorpus(
            self.id_file,
            vocabulary,
            self.corpus_tokens,
            line_count,
            max_line_length,
            cached_fingerprint=digest.hexdigest(),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_encoded:
            self.id_file.close()
