"""Exact counts of adjacent token pairs, in bounded memory.

Pairs are partitioned by hash, and each thread counts one partition in its own table. When a table
reaches its size limit, it defers half of its partition to a later pass over the corpus.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.jit.compile import inline, kernel
from fastw2v.jit.simd.bytes import multiply_wide
from fastw2v.jit.simd.memory import get_address, prefetch

_MAX_ROWS = 1 << 26  # in all tables together; a row takes 16 bytes
_INITIAL_ROWS = 1 << 16
_BLOCK_ENTRIES = 1 << 20  # entries that all threads scan at a time
_PREFETCH_BATCH = 1 << 8  # pairs whose rows are prefetched together
_MAX_THREADS = 8  # each one scans every entry, so more gain little

# A table is an int64 array of rows (key, value), open-addressed. A free row's key is 0.


@inline
def pack_pair_key(first: int, second: int) -> int:
    return first << 32 | second


@inline
def _hash_key(key: int) -> int:
    high, low = multiply_wide(key, 0x5851F42D4C957F2D)
    high, low = multiply_wide(high ^ low, 0x2545F4914F6CDD1D)
    return high ^ low


@inline
def _get_home_row(table: np.ndarray, key: int) -> int:
    return multiply_wide(_hash_key(key), len(table))[0]


@inline
def find_row(table: np.ndarray, key: int) -> np.uint64:
    """Return the row that has `key`, or the free row in which to insert it."""
    row = _get_home_row(table, key)
    while (table[np.uint64(row), 0] != key) & (table[np.uint64(row), 0] != 0):
        row = row + 1 if row + 1 < len(table) else 0
    return np.uint64(row)


@kernel
def add_rows(table: np.ndarray, rows: np.ndarray, mask: int, partition: int) -> int:
    """Add the `rows` with `hash & mask == partition` to `table`; return the number of new keys."""
    new_count = 0
    for start in range(0, len(rows), _PREFETCH_BATCH):
        batch = rows[start : start + _PREFETCH_BATCH]
        for i in range(len(batch)):
            prefetch(get_address(table) + 16 * _get_home_row(table, batch[i, 0]))
        for i in range(len(batch)):
            key = batch[i, 0]
            if key != 0 and _hash_key(key) & mask == partition:
                row = find_row(table, key)
                new_count += table[row, 0] == 0
                table[row, 0] = key
                table[row, 1] += batch[i, 1]
    return new_count


@kernel
def _gather_pair_keys(
    entries: np.ndarray, joinable: np.ndarray, mask: int, partition: int, rows: np.ndarray
) -> int:
    """Write the keys of the joinable pairs in `partition` to `rows`; return their number."""
    count = 0
    for i in range(len(entries) - 1):
        first, second = np.uint32(entries[i]), np.uint32(entries[i + 1])
        key = pack_pair_key(entries[i], entries[i + 1])
        rows[np.uint64(count), 0] = key
        count += joinable[first] & joinable[second] & (_hash_key(key) & mask == partition)
    return count


class _PartitionCounter:
    """Counts one partition. `deferred_partitions` has the (mask, partition)s that did not fit."""

    def __init__(self, mask: int, partition: int, max_rows: int, joinable: np.ndarray) -> None:
        self.table = np.zeros((min(_INITIAL_ROWS, max_rows // 8), 2), np.int64)
        self.deferred_partitions: list[tuple[int, int]] = []
        self._mask, self._partition, self._max_rows, self._joinable = (
            mask,
            partition,
            max_rows,
            joinable,
        )
        self._size = 0
        self._rows = np.ones((len(self.table) // 4, 2), np.int64)
        self.count_block(np.zeros(1, np.int32))  # compile here, so that Ctrl-C does not wait

    def count_block(self, entries: np.ndarray) -> None:
        step = len(self._rows)
        for start in range(0, len(entries), step):
            while self._size + step > 3 * len(self.table) // 4:
                self._grow_or_split()
            batch = entries[start : start + step + 1]
            count = _gather_pair_keys(
                batch, self._joinable, self._mask, self._partition, self._rows
            )
            self._size += add_rows(self.table, self._rows[:count], 0, 0)

    def _grow_or_split(self) -> None:
        old = self.table
        if len(old) >= self._max_rows:
            bit = self._mask + 1
            self._mask |= bit
            self.deferred_partitions.append((self._mask, self._partition | bit))
        self.table = np.zeros((min(2 * len(old), self._max_rows), 2), np.int64)
        self._size = add_rows(self.table, old, self._mask, self._partition)


def count_pairs(
    id_file: TokenIdFile,
    joinable: np.ndarray,
    min_count: int,
    thread_count: int,
    report_progress: Callable[[int], None],
    max_rows: int = _MAX_ROWS,
    block_entries: int = _BLOCK_ENTRIES,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield arrays of (first id, second id, count) for the pairs that reach `min_count`.

    Only ids selected by the mask `joinable` are paired, and it must exclude id 0.
    `report_progress` receives the number of entries that the current pass has scanned.
    """
    thread_count = 1 << min(thread_count, _MAX_THREADS).bit_length() - 1
    pending = [(thread_count - 1, partition) for partition in range(thread_count)]
    buffer = np.empty(block_entries + 1, np.int32)
    with ThreadPoolExecutor(thread_count) as pool:
        while pending:
            counters = [
                _PartitionCounter(mask, partition, max_rows // thread_count, joinable)
                for mask, partition in pending[:thread_count]
            ]
            del pending[:thread_count]
            for start in range(0, id_file.length, block_entries):
                entries = buffer[: id_file.read_entries(start, buffer)]
                list(pool.map(_PartitionCounter.count_block, counters, [entries] * len(counters)))
                report_progress(min(start + block_entries, id_file.length))
            while counters:
                pending += counters[-1].deferred_partitions
                table = counters.pop().table
                keys, counts = table[table[:, 1] >= min_count].T
                del table
                yield keys >> 32, keys & 0xFFFFFFFF, counts
