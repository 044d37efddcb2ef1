"""The table of a corpus's distinct tokens, with their ids and counts."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastw2v.config.corpus import MAX_DISTINCT_TOKENS
from fastw2v.corpus import hash_table
from fastw2v.errors import CorpusError
from fastw2v.system.resources import check_memory
from fastw2v.tokenizers.compiled import LINE_END_BYTE, TOKEN_END_BYTE
from fastw2v.tokenizers.registry import (
    decode_utf8,
    encode_utf8,
    has_only_short_tokens,
    is_within_token_limit,
)

LINE_ID = 0  # the table id of a line end

_SEPARATOR = bytes([TOKEN_END_BYTE])
_KERNEL_STEP = 1 << 20  # bytes or int64s per kernel call
_WORDS_PER_BATCH = 1 << 11  # so that the strings stay in the cache
# Below this size the slot array doubles, which is faster; above, it grows by half to save memory.
_MAX_DOUBLING_SLOTS = 1 << 22

OUT_OF_MEMORY_HINT = (
    "free some memory, or have fewer distinct tokens (--lowercase, --tokenizer words)"
)


class ScratchBuffers:
    """Per-thread buffers, reused between blocks because new allocations cause page faults."""

    def __init__(self) -> None:
        self.text, self.ids = np.empty(0, np.uint8), np.empty(0, np.int32)

    def load_tokens(self, token_bytes: bytes) -> None:
        """Copy `token_bytes` and zero padding into `text`, growing both buffers if necessary."""
        size = len(token_bytes)
        if len(self.text) < size + hash_table.PADDING_BYTES:
            self.text = np.empty(size + size // 8 + hash_table.PADDING_BYTES, np.uint8)
            self.ids = np.empty(len(self.text), np.int32)
        self.text[:size] = np.frombuffer(token_bytes, np.uint8)
        self.text[size : size + hash_table.PADDING_BYTES] = 0


class TokenTable:
    """Assigns ids to tokens in order of first occurrence.

    One thread may call `intern_tokens` while another calls `count_tokens`.
    """

    def __init__(
        self, max_doubling_slots: int = _MAX_DOUBLING_SLOTS, kernel_step: int = _KERNEL_STEP
    ) -> None:
        self._max_doubling_slots, self._kernel_step = max_doubling_slots, kernel_step
        self._table = hash_table.HashTable(
            slots=np.zeros(max_doubling_slots // 32, np.int64),
            arena=np.zeros(1 << 14, np.int64),
            counters=np.zeros(3, np.int64),
            batch=np.zeros((hash_table.BATCH_BYTES + 2, 4), np.int64),
        )
        self._table.counters[hash_table.ARENA_END] = 1
        self._counts = np.zeros(0, np.int64)
        self._buffers = ScratchBuffers()
        self._is_cancelled = False
        self.intern_tokens(bytes([LINE_END_BYTE]))

    def __len__(self) -> int:
        """Return the number of ids, including LINE_ID."""
        return int(self._table.counters[hash_table.TOKEN_COUNT])

    @property
    def counts(self) -> np.ndarray:
        """The counts by id. The view is valid only until the next token is inserted."""
        size = len(self)
        if len(self._counts) < size:
            self._counts.resize(size + size // 16, refcheck=False)
        return self._counts[:size]

    @property
    def overlong_count(self) -> int:
        """The number of tokens skipped for exceeding MAX_TOKEN_BYTES."""
        return int(self._table.counters[hash_table.OVERLONG_COUNT])

    @overlong_count.setter
    def overlong_count(self, count: int) -> None:
        self._table.counters[hash_table.OVERLONG_COUNT] = count

    @property
    def arena_end(self) -> int:
        """The next free offset. As `start` of `iter_words`, it selects tokens inserted later."""
        return int(self._table.counters[hash_table.ARENA_END])

    def compile_kernels(self) -> None:
        """Compile the kernel that `intern_tokens` calls to resize the table."""
        hash_table.rehash_records(self._table, 0, 0)

    def create_snapshot(self) -> hash_table.HashTable:
        """Return a copy that other threads can search while this table grows."""
        table = self._table
        return table._replace(
            slots=table.slots.copy(), arena=table.arena[: self.arena_end + 2].copy()
        )

    def cancel_resize(self) -> None:
        """Abort a resize in progress on another thread. The table is unusable afterwards."""
        self._is_cancelled = True

    def intern_tokens(self, token_bytes: bytes) -> np.ndarray:
        """Return the ids of the tokens and line ends, inserting new tokens with count 0."""
        self._buffers.load_tokens(token_bytes)
        text, ids = self._buffers.text, self._buffers.ids
        start = written = 0
        while True:
            start, id_count = hash_table.intern_tokens(
                self._table, text, start, len(token_bytes), self._get_capacity(), ids[written:]
            )
            written += id_count
            if not self._grow_if_full():
                break
        return ids[:written].copy()

    def count_tokens(self, ids: np.ndarray) -> None:
        """Increment the count of each of `ids`."""
        hash_table.count_tokens(ids, self.counts)

    def intern_words(self, words: Sequence[str]) -> np.ndarray:
        """Return the ids of `words`, inserting new ones. An empty or overlong word gets LINE_ID."""
        ids = np.full(len(words), LINE_ID, np.int32)
        for first in range(0, len(words), _WORDS_PER_BATCH):
            batch = words[first : first + _WORDS_PER_BATCH]
            valid: slice | list[bool] = slice(None)
            if not (all(batch) and has_only_short_tokens(batch)):
                valid = [bool(word) and is_within_token_limit(word) for word in batch]
                batch = [word for word, is_valid in zip(batch, valid, strict=True) if is_valid]
            token_bytes = encode_utf8("\n".join(batch)).replace(b"\n", _SEPARATOR)
            if token_bytes.count(_SEPARATOR) >= len(batch):  # a word contains a line feed
                token_bytes = _SEPARATOR.join(map(encode_utf8, batch))
            ids[first : first + _WORDS_PER_BATCH][valid] = self.intern_tokens(
                token_bytes + _SEPARATOR
            )
        return ids

    def create_token_mask(self) -> np.ndarray:
        """Return a mask over the ids that selects every token, but not LINE_ID."""
        mask = np.ones(len(self), np.bool_)
        mask[LINE_ID] = False
        return mask

    def iter_token_bytes(self, mask: np.ndarray, start: int = 1) -> Iterator[bytes]:
        """Yield the tokens selected by `mask` in id order, in blocks, from arena offset `start`."""
        out = np.empty(self._kernel_step, np.uint8)
        offset, arena_end = start, self.arena_end
        while offset < arena_end:
            offset, size = hash_table.serialize_tokens(
                self._table.arena, offset, arena_end, mask, out
            )
            yield out[:size].tobytes()

    def iter_words(self, mask: np.ndarray, start: int = 1) -> Iterator[str]:
        """Yield the tokens of `iter_token_bytes` as strings. `mask` must exclude LINE_ID."""
        for block in self.iter_token_bytes(mask, start):
            if b"\n" in block:
                yield from map(decode_utf8, block.split(_SEPARATOR)[:-1])
            else:  # decoding the whole block is several times faster
                yield from decode_utf8(block.replace(_SEPARATOR, b"\n")).split("\n")[:-1]

    def _get_capacity(self) -> int:
        return min(2 * len(self._table.slots) // 3, MAX_DISTINCT_TOKENS)

    def _grow_if_full(self) -> bool:
        """Grow the arena or the slots if another batch might not fit; return whether one grew."""
        arena, arena_end = self._table.arena, self.arena_end
        if arena_end + hash_table.MAX_BATCH_ARENA_SIZE >= len(arena):
            # In place: the allocator moves a large block's pages instead of copying them.
            increment = max(arena_end // 16, 64 * hash_table.MAX_BATCH_ARENA_SIZE)
            # The factor 2 allows for the slots, which grow less often.
            check_memory(2 * increment * arena.itemsize, "counting more tokens", OUT_OF_MEMORY_HINT)
            arena.resize(arena_end + increment, refcheck=False)
            return True
        if len(self) + hash_table.BATCH_BYTES < self._get_capacity():
            return False
        if self._get_capacity() == MAX_DISTINCT_TOKENS:
            raise CorpusError(f"the corpus has over {MAX_DISTINCT_TOKENS:,} distinct tokens")
        slot_count = len(self._table.slots)
        # The new slots are filled from the arena, so the old ones can be freed first.
        self._table = self._table._replace(slots=np.zeros(0, np.int64))
        slot_count += slot_count if slot_count < self._max_doubling_slots else slot_count // 2
        self._table = self._table._replace(slots=np.zeros(slot_count, np.int64))
        offset = 1
        while offset < arena_end:
            if self._is_cancelled:
                raise InterruptedError
            offset = hash_table.rehash_records(
                self._table, offset, min(offset + self._kernel_step, arena_end)
            )
        return True
