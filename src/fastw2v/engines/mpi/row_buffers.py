"""Kernels that move a block of rows between a rank's matrix and its transfer buffers.

Row `index * rank_count + owner` of a block has the position [owner, index] in an array of flags,
and buffers list rows in that order. A buffer has no padding, which depends on the processor, and
omits the rows that a rank would send to itself. All values are copied as uint32 bit patterns.
"""

from typing import NamedTuple

import numpy as np

from fastw2v.engines.merge import MergeConfig, accumulate_delta, apply_delta
from fastw2v.jit.compile import inline, kernel
from fastw2v.jit.rows import prefetch_row
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import Pointer, get_address, get_pointer

_PREFETCH_DISTANCE = 4  # among the rows of one owner


class RowBlock(NamedTuple):
    """Consecutive rows of one rank's matrix, starting at a multiple of the rank count."""

    rows: np.ndarray  # padded
    checksums: np.ndarray  # of each row at its last merge; the training kernels set no dirty flags
    checksum_weights: np.ndarray  # one per unpadded column
    rank: int
    rank_count: int


class OwnedRows(NamedTuple):
    """The merge state of the rows of a block that this rank owns, by their index."""

    bases: np.ndarray  # padded; each row's value at its last merge
    cumulative_lrs: np.ndarray
    config: MergeConfig
    replica: np.ndarray  # one padded scratch row


@kernel
def pack_changed_rows(block: RowBlock, is_changed: np.ndarray, outgoing: np.ndarray) -> None:
    """Set `is_changed[owner, index]`, and copy other owners' changed rows to `outgoing`.

    `outgoing` needs capacity for one more row than that.
    """
    buffer_index = 0
    for owner in scalar_range(0, block.rank_count, 1):
        for row in scalar_range(owner, len(block.rows), block.rank_count):
            _prefetch_later_row(block, row)
            checksum = _copy_and_hash_row(
                block, _get_row(block.rows, row), _get_row(outgoing, buffer_index)
            )
            is_row_changed = checksum != block.checksums[row]
            is_changed[owner, row // block.rank_count] = is_row_changed
            buffer_index += is_row_changed & (owner != block.rank)


@kernel
def merge_owned_rows(
    block: RowBlock, owned: OwnedRows, positions: np.ndarray, incoming: np.ndarray, out: np.ndarray
) -> None:
    """Merge each owned row that any rank changed, into the block, its base and `out`.

    `positions[rank, index]` is the index of that rank's replica in `incoming`, or -1 if the rank
    did not change the row. This rank's replica is read from the block.
    """
    config, replica, buffer_index = owned.config, get_address(owned.replica), 0
    total = config.accumulator[0]
    for index in scalar_range(0, len(owned.bases), 1):
        row = index * block.rank_count + block.rank
        base = get_address(owned.bases) + index * config.row_bytes
        prefetch_row(base + _PREFETCH_DISTANCE * config.row_bytes, config.row_bytes)
        _prefetch_later_row(block, row)
        values, squared_norms, replica_count = _get_row(block.rows, row), 0.0, 0
        for rank in scalar_range(0, block.rank_count, 1):
            position = positions[rank, index]
            if position >= 0:
                source = values if rank == block.rank else _get_row(incoming, position)
                _copy_and_hash_row(block, source, _get_row(owned.replica, 0))
                squared_norms += accumulate_delta(config, total, replica, base, replica_count == 0)
                replica_count += 1
        if replica_count:
            cumulative_lr = owned.cumulative_lrs[index]
            apply_delta(config, base, total, squared_norms, replica_count, cumulative_lr)
            block.checksums[row] = _copy_and_hash_row(block, _get_row(owned.bases, index), values)
            _copy_and_hash_row(block, values, _get_row(out, buffer_index))
            buffer_index += 1


@kernel
def unpack_merged_rows(block: RowBlock, is_merged: np.ndarray, incoming: np.ndarray) -> None:
    """Copy other owners' rows for which `is_merged[owner, index]` is set from `incoming`."""
    buffer_index = 0
    for owner in scalar_range(0, block.rank_count, 1):
        stop = 0 if owner == block.rank else len(block.rows)
        for row in scalar_range(owner, stop, block.rank_count):
            _prefetch_later_row(block, row)
            if is_merged[owner, row // block.rank_count]:
                values = _get_row(block.rows, row)
                block.checksums[row] = _copy_and_hash_row(
                    block, _get_row(incoming, buffer_index), values
                )
                buffer_index += 1


@kernel
def reset_checksums(block: RowBlock) -> None:
    for row in scalar_range(0, len(block.rows), 1):
        values = _get_row(block.rows, row)
        block.checksums[row] = _copy_and_hash_row(block, values, values)


@inline
def _get_row(matrix: np.ndarray, row: int) -> Pointer:
    return get_pointer(matrix, row * matrix.shape[1])


@inline
def _prefetch_later_row(block: RowBlock, row: int) -> None:
    row_bytes, later_row = 4 * block.rows.shape[1], row + _PREFETCH_DISTANCE * block.rank_count
    prefetch_row(get_address(block.rows) + later_row * row_bytes, row_bytes)


@inline
def _copy_and_hash_row(block: RowBlock, source: Pointer, destination: Pointer) -> np.uint64:
    """Copy one unpadded row of `block`, and return its checksum."""
    weights, checksum = get_pointer(block.checksum_weights, 0), np.uint64(0)
    for column in range(len(block.checksum_weights)):
        value = source[column]
        checksum += np.uint64(value) * np.uint64(weights[column])
        destination[column] = value
    return checksum
