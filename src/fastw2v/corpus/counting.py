"""Multithreaded token counting that assigns the same ids as a single thread.

Nearly every token is a repeat. Workers look tokens up in a snapshot of the token table, and one
thread inserts the misses into the table itself, in corpus order.
"""

import threading
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastw2v.corpus import hash_table
from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.corpus.token_table import ScratchBuffers, TokenTable
from fastw2v.system.parallel import map_buffered

# In int64s of arena; a token takes at least two. Tokens first seen after that are rare.
_MAX_SNAPSHOT_SIZE = 1 << 19
_MAX_WORKERS = 4  # enough to match the reading thread; more would only use memory


def count_blocks(
    blocks: Iterator[bytes],
    table: TokenTable,
    id_file: TokenIdFile,
    thread_count: int,
    max_snapshot_size: int = _MAX_SNAPSHOT_SIZE,
) -> Generator[None]:
    """Count the tokens of `blocks` in `table` and append their ids to `id_file`.

    Yields after each block, so that the caller can report progress.
    """
    worker_count = min(thread_count - 2, _MAX_WORKERS)  # one thread reads, and one inserts
    table.compile_kernels()  # on this thread, so that Ctrl-C does not wait for the compiler
    # The first block is counted serially, which puts the most frequent tokens in the snapshot.
    serial_blocks = islice(blocks, 1) if worker_count > 1 else blocks
    id_blocks = map_buffered(
        table.intern_tokens, serial_blocks, min(thread_count - 1, 1), table.cancel_resize
    )
    with closing(id_blocks):
        for ids in id_blocks:
            table.count_tokens(ids)
            id_file.write_entries(id_file.length, ids)
            yield
    if worker_count > 1:
        counter = _ParallelCounter(table, id_file, max_snapshot_size)
        with closing(map_buffered(counter.look_up_block, blocks, worker_count)) as results:
            yield from map_buffered(counter.commit_block, results, 1, table.cancel_resize)
        counter.merge_counts()


class _LookupResult(NamedTuple):
    ids: np.ndarray
    miss_indices: np.ndarray  # the indices in `ids` of the tokens that the snapshot lacks
    miss_bytes: bytes  # those tokens, each with its terminator
    overlong_count: int


class _ParallelCounter:
    def __init__(self, table: TokenTable, id_file: TokenIdFile, max_snapshot_size: int) -> None:
        self._max_snapshot_size = max_snapshot_size
        self._table, self._id_file, self._snapshot = table, id_file, table.create_snapshot()
        size = max(len(table), max_snapshot_size // 2)
        # Each worker's buffers and counts, by thread id.
        self._thread_state = defaultdict[int, tuple[ScratchBuffers, np.ndarray]](
            lambda: (ScratchBuffers(), np.zeros(size, np.int64))
        )
        self.look_up_block(b"")  # compile on the calling thread

    def look_up_block(self, token_bytes: bytes) -> _LookupResult:
        """Look `token_bytes` up in the snapshot, and count the hits. Thread-safe."""
        buffers, counts = self._thread_state[threading.get_ident()]
        buffers.load_tokens(token_bytes)
        shared, miss_bytes = self._snapshot, np.empty_like(buffers.text)
        local = shared._replace(
            counters=np.zeros_like(shared.counters), batch=np.empty_like(shared.batch)
        )
        count, end = hash_table.find_tokens(
            local, buffers.text, len(token_bytes), buffers.ids, counts, miss_bytes
        )
        ids = buffers.ids[:count].copy()
        return _LookupResult(
            ids,
            np.flatnonzero(ids < 0),
            miss_bytes[:end].tobytes(),
            local.counters[hash_table.OVERLONG_COUNT],
        )

    def commit_block(self, result: _LookupResult) -> None:
        """Insert a block's misses and write its ids. Call on one thread, in corpus order."""
        table = self._table
        result.ids[result.miss_indices] = miss_ids = table.intern_tokens(result.miss_bytes)
        table.count_tokens(miss_ids)
        table.overlong_count += result.overlong_count
        self._id_file.write_entries(self._id_file.length, result.ids)
        if 1.5 * len(self._snapshot.arena) < table.arena_end < self._max_snapshot_size:
            self._snapshot = table.create_snapshot()

    def merge_counts(self) -> None:
        total = self._table.counts
        for _, counts in self._thread_state.values():
            total[: len(counts)] += counts[: len(total)]
