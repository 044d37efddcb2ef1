"""Each worker's copies of the rows that it accesses, and their merge in a fixed order.

A slot holds one copy. The frequent ("dense") rows have a worker's first slots permanently, in row
order, and are merged by tiers within a cycle of rounds. Any other row gets a slot from a hash table
on its first access, and loses it at the end of the cycle, when all rows are merged.
"""

import mmap
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fastw2v.engines.merge import (
    MergeConfig,
    accumulate_delta,
    apply_delta,
    count_updates_between_merges,
)
from fastw2v.jit.compile import inline, jit_methods, kernel
from fastw2v.jit.rows import copy_row, prefetch_row, prefetch_row_start
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import get_address, get_pointer, prefetch

_PREFETCH_DISTANCE = 8  # rows
_PAGE_PREFETCH_BATCH = 64  # rows whose pages are loaded into the TLB together
_PARTITION_BLOCK_ROWS = 16  # consecutive rows, so partitions share no cache line of `first_slots`
_MAX_HUGE_PAGE_WORKERS = 8  # more workers would each use only a small part of a huge page
# Indices in a cursor.
_FIRST_SLOT, _NEXT_FREE_SLOT, _FIRST_UNFILLED_SLOT, _HASH_TABLE_OFFSET = range(4)


class RowCache(NamedTuple):
    """All workers' copies of a matrix. Worker w has `capacity` slots from 1 + w * capacity."""

    matrix_address: int
    slots_address: int
    row_bytes: int
    capacity: int
    dense_count: int  # includes every tier but the last
    tiers: np.ndarray  # the last tier is the whole matrix
    update_counts: np.ndarray  # per row: one worker's expected updates between merges
    hash_tables: np.ndarray  # per worker: from row id to slot, where 0 is an empty bucket
    row_ids: np.ndarray  # per slot
    slot_ends: np.ndarray  # per worker: one past its last used slot
    # For the merge phase:
    sorted_slots: np.ndarray  # each worker's due slots, sorted by partition
    partition_offsets: np.ndarray  # [worker, partition]: bounds in `sorted_slots`
    first_slots: np.ndarray  # per row: the head of a linked list of its slots
    next_slots: np.ndarray  # per slot: the next in that list, or 0
    memory: np.ndarray  # owns the slots


def create_row_cache(
    matrix: np.ndarray,
    update_counts: np.ndarray,
    tiers: np.ndarray,
    dense_count: int,
    worker_count: int,
    max_row_count: int,
    partition_count: int,
) -> RowCache:
    """`update_counts` are per worker and round; `max_row_count` is per worker and cycle."""
    capacity = min(max_row_count + dense_count, len(matrix))
    slot_count = 1 + worker_count * capacity + _PREFETCH_DISTANCE
    bucket_count = 1 << min(len(matrix), 3 * capacity // 2).bit_length()
    use_huge_pages = worker_count <= _MAX_HUGE_PAGE_WORKERS
    memory = _allocate_lazily(slot_count * matrix.strides[0], use_huge_pages)
    return RowCache(
        matrix_address=matrix.ctypes.data,
        slots_address=memory.ctypes.data,
        row_bytes=matrix.strides[0],
        capacity=capacity,
        dense_count=dense_count,
        tiers=tiers,
        update_counts=count_updates_between_merges(update_counts, tiers),
        hash_tables=np.zeros((worker_count, bucket_count), np.int32),
        row_ids=_allocate_lazily(4 * slot_count).view(np.int32),
        slot_ends=np.zeros(worker_count, np.int64),
        sorted_slots=_allocate_lazily(4 * slot_count).view(np.int32),
        partition_offsets=np.zeros((worker_count, partition_count + 1), np.int64),
        first_slots=np.zeros(len(matrix), np.int32),
        next_slots=_allocate_lazily(4 * slot_count).view(np.int32),
        memory=memory,
    )


def _allocate_lazily(byte_count: int, use_huge_pages: bool = False) -> np.ndarray:
    """Return zeroed bytes whose pages take physical memory only once they are written."""
    pages = mmap.mmap(-1, byte_count, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # only Linux has these flags
        pages.madvise(mmap.MADV_HUGEPAGE if use_huge_pages else mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.uint8)


@jit_methods
class CachedRows(NamedTuple):
    """One thread's `MatrixView` of a cache."""

    matrix_address: int
    slots_address: int
    stride: int
    dense_count: int
    row_ids: np.ndarray
    hash_tables: np.ndarray
    hash_mask: int
    has_collisions: bool  # whether a hash table has fewer buckets than the matrix has rows
    cursor: np.ndarray  # the state of the worker that this thread is running

    def get_row_address(self, index: int) -> int:
        cursor, row_ids = get_pointer(self.cursor, 0), get_pointer(self.row_ids, 0)
        if index < self.dense_count:
            return self.slots_address + (cursor[_FIRST_SLOT] + index) * self.stride
        buckets = get_pointer(self.hash_tables, cursor[_HASH_TABLE_OFFSET])
        bucket = index & self.hash_mask
        while self.has_collisions and buckets[bucket] and row_ids[buckets[bucket]] != index:
            bucket = (bucket + (index * 0x9E3779B1 >> 8 | 1)) & self.hash_mask
        slot = buckets[bucket]
        if not slot:
            slot = buckets[bucket] = cursor[_NEXT_FREE_SLOT]
            row_ids[slot], cursor[_NEXT_FREE_SLOT] = index, slot + 1
            prefetch_row_start(self.matrix_address + index * self.stride)
        return self.slots_address + slot * self.stride

    def prefetch_index(self, index: int) -> None:
        bucket = index & self.hash_mask if index >= self.dense_count else 0
        prefetch(get_address(self.hash_tables) + 4 * (self.cursor[_HASH_TABLE_OFFSET] + bucket))

    def get_copy_count(self) -> int:
        return self.cursor[_NEXT_FREE_SLOT]

    def fill_copies(self, copy_count: int) -> None:
        row_ids, stride = get_pointer(self.row_ids, 0), self.stride
        matrix, slots = self.matrix_address, self.slots_address
        for slot in scalar_range(self.cursor[_FIRST_UNFILLED_SLOT], copy_count, 1):
            prefetch_row(matrix + row_ids[slot + _PREFETCH_DISTANCE] * stride, stride)
            prefetch_row(slots + (slot + _PREFETCH_DISTANCE) * stride, stride)
            copy_row(matrix + row_ids[slot] * stride, slots + slot * stride, stride)
        self.cursor[_FIRST_UNFILLED_SLOT] = max(self.cursor[_FIRST_UNFILLED_SLOT], copy_count)


def create_cached_rows(cache: RowCache) -> CachedRows:
    bucket_count = cache.hash_tables.shape[1]
    return CachedRows(
        matrix_address=cache.matrix_address,
        slots_address=cache.slots_address,
        stride=cache.row_bytes,
        dense_count=cache.dense_count,
        row_ids=cache.row_ids,
        hash_tables=cache.hash_tables,
        hash_mask=bucket_count - 1,
        has_collisions=bucket_count < len(cache.first_slots),
        cursor=np.zeros(16, np.int64),  # oversized, to prevent false sharing
    )


@inline
def begin_worker_round(
    rows: CachedRows, cache: RowCache, worker: int, round_index: int, cycle_length: int
) -> None:
    """Point `rows` at the slots of `worker`. Before round 0, the matrix may have been modified."""
    cursor, first_slot = rows.cursor, 1 + worker * cache.capacity
    next_slot = cache.slot_ends[worker]
    cursor[_FIRST_SLOT], cursor[_HASH_TABLE_OFFSET] = first_slot, worker * (rows.hash_mask + 1)
    if round_index % cycle_length == 0:
        next_slot = first_slot + cache.dense_count
        buckets = get_pointer(cache.hash_tables, cursor[_HASH_TABLE_OFFSET])
        for bucket in range(rows.hash_mask + 1):
            buckets[bucket] = 0
    cursor[_NEXT_FREE_SLOT] = cursor[_FIRST_UNFILLED_SLOT] = next_slot
    if round_index == 0:
        cursor[_FIRST_UNFILLED_SLOT] = first_slot
        for row in scalar_range(0, cache.dense_count, 1):
            cache.row_ids[first_slot + row] = row


@inline
def end_worker_round(rows: CachedRows, cache: RowCache, worker: int, due_count: int) -> None:
    """Counting-sort the first `due_count` slots of `worker` by their rows' partitions."""
    start, partition_count = 1 + worker * cache.capacity, cache.partition_offsets.shape[1] - 1
    cache.slot_ends[worker] = rows.get_copy_count()
    rows.fill_copies(cache.slot_ends[worker])
    stop = min(start + due_count, cache.slot_ends[worker])
    row_ids, sorted_slots = get_pointer(cache.row_ids, 0), get_pointer(cache.sorted_slots, 0)
    offsets = get_pointer(cache.partition_offsets, worker * (partition_count + 1))
    for partition in scalar_range(0, partition_count + 1, 1):
        offsets[partition] = 0
    for slot in scalar_range(start, stop, 1):
        offsets[row_ids[slot] // _PARTITION_BLOCK_ROWS & partition_count - 1] += 1
    offsets[0] += start
    for partition in scalar_range(0, partition_count, 1):
        offsets[partition + 1] += offsets[partition]
    for index in scalar_range(0, stop - start, 1):
        slot = stop - 1 - index
        partition = row_ids[slot] // _PARTITION_BLOCK_ROWS & partition_count - 1
        offsets[partition] -= 1
        sorted_slots[offsets[partition]] = slot


@kernel
def merge_partition(
    cache: RowCache, config: MergeConfig, partition: int, learning_rate: float, due_rows: np.ndarray
) -> None:
    """Merge the due rows of `partition`, and copy the dense ones back to their slots.

    `due_rows` is scratch memory for their ids.
    """
    first_slots, next_slots = get_pointer(cache.first_slots, 0), get_pointer(cache.next_slots, 0)
    matrix, slots, row_bytes = cache.matrix_address, cache.slots_address, cache.row_bytes
    rows, row_count = get_pointer(due_rows, 0), _link_slots_by_row(cache, partition, due_rows)
    total = config.accumulator[0]
    for index in scalar_range(0, row_count, 1):
        if index % _PAGE_PREFETCH_BATCH == 0:
            batch_stop = min(index + 2 * _PAGE_PREFETCH_BATCH, row_count)
            for next_index in scalar_range(index + _PAGE_PREFETCH_BATCH, batch_stop, 1):
                slot = first_slots[rows[next_index]]
                prefetch_row_start(matrix + rows[next_index] * row_bytes)
                prefetch_row_start(slots + slot * row_bytes)
                prefetch_row_start(slots + next_slots[slot] * row_bytes)
        if index + _PREFETCH_DISTANCE < row_count:
            slot = first_slots[rows[index + _PREFETCH_DISTANCE]]
            prefetch_row(matrix + rows[index + _PREFETCH_DISTANCE] * row_bytes, row_bytes)
            prefetch_row(slots + slot * row_bytes, row_bytes)
            prefetch_row(slots + next_slots[slot] * row_bytes, row_bytes)
        row = rows[index]
        head, first_slots[row], shared = first_slots[row], 0, matrix + row * row_bytes
        if not next_slots[head]:
            copy_row(slots + head * row_bytes, shared, row_bytes)
            continue
        slot, squared_norms, changed_count = head, 0.0, 0
        while slot:
            prefetch_row(slots + next_slots[slot] * row_bytes, row_bytes)
            replica = slots + slot * row_bytes
            squared_norm = accumulate_delta(config, total, replica, shared, slot == head)
            squared_norms += squared_norm
            changed_count += squared_norm != 0
            slot = next_slots[slot]
        cumulative_lr = learning_rate * max(cache.update_counts[row], 1)
        apply_delta(config, shared, total, squared_norms, max(changed_count, 1), cumulative_lr)
        while head and row < cache.dense_count:
            copy_row(shared, slots + head * row_bytes, row_bytes)
            head = next_slots[head]


@inline
def _link_slots_by_row(cache: RowCache, partition: int, due_rows: np.ndarray) -> int:
    """Link the slots of each due row, store the row ids in `due_rows`, and return their count."""
    row_ids, sorted_slots = get_pointer(cache.row_ids, 0), get_pointer(cache.sorted_slots, 0)
    first_slots, next_slots = get_pointer(cache.first_slots, 0), get_pointer(cache.next_slots, 0)
    rows, offsets, row_count = get_pointer(due_rows, 0), cache.partition_offsets, 0
    for worker in scalar_range(0, len(offsets), 1):
        for index in scalar_range(offsets[worker, partition], offsets[worker, partition + 1], 1):
            slot = sorted_slots[index]
            row = row_ids[slot]
            next_slots[slot], first_slots[row], rows[row_count] = first_slots[row], slot, row
            row_count += next_slots[slot] == 0
    return row_count
