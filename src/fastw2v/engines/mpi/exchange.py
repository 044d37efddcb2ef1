"""Merging the ranks' replicas of a matrix.

Row r is owned by rank r mod the rank count, which stores its base: its value at the last merge.
Ranks that have modified the row send it to the owner, which merges their deltas and sends the
result to all ranks. Unmodified rows are not sent.
"""

import numpy as np

from fastw2v.engines.merge import create_merge_config
from fastw2v.engines.mpi.communicator import MpiCommunicator
from fastw2v.engines.mpi.row_buffers import (
    OwnedRows,
    RowBlock,
    merge_owned_rows,
    pack_changed_rows,
    reset_checksums,
    unpack_merged_rows,
)
from fastw2v.engines.principal_axes import PrincipalAxes, update_principal_axes
from fastw2v.model.embedding_table import EmbeddingTable, check_model_memory, get_padded_matrix

_BLOCK_BYTES = 4 << 20  # of rows merged at a time


class RowExchange:
    """Synchronizes `matrix`, an unpadded view that must initially be equal on all ranks.

    `update_counts` has each row's expected updates per job.
    """

    def __init__(
        self,
        communicator: MpiCommunicator,
        matrix: np.ndarray,
        update_counts: np.ndarray,
        axes: PrincipalAxes,
    ) -> None:
        rank_count, dim = communicator.size, matrix.shape[1]
        self._communicator, self._rows = communicator, get_padded_matrix(matrix).view(np.uint32)
        self._checksums = np.zeros(len(matrix), np.uint64)
        self._checksum_weights = np.random.default_rng(0).integers(1, 2**32, dim, np.uint32)
        self._owned_rows = matrix[communicator.rank :: rank_count]
        self._update_counts = update_counts[communicator.rank :: rank_count]
        self._unmerged_job_counts = np.zeros(len(self._owned_rows))  # since each row's last merge
        check_model_memory(len(self._owned_rows), dim)
        self._bases = EmbeddingTable(len(self._owned_rows), dim)
        self.reset_base_rows()

        rows_per_rank = min(_BLOCK_BYTES // (matrix.itemsize * dim), len(matrix)) // rank_count + 1
        self._block_size = rows_per_rank * rank_count
        self._outgoing, self._incoming = np.empty((2, self._block_size, dim), np.uint32)
        self._replica = EmbeddingTable(1, dim).padded.view(np.uint32)
        self._config = create_merge_config(self._replica, axes)
        self._merge_block(0, 0, 0.0)  # compiles

    def reset_base_rows(self) -> None:
        """Use the current matrix, which must be equal on all ranks, as the base of later deltas."""
        reset_checksums(self._get_block(0, len(self._rows)))
        self._bases.values[:] = self._owned_rows

    def merge_leading_rows(self, row_count: int, job_count: int, learning_rate: float) -> int:
        """Merge the first `row_count` rows, after all ranks together ran `job_count` more jobs.

        Return the number of rows merged: the largest `row_count` of any rank. Ranks can disagree,
        because it derives from floating-point functions that processors may round differently.
        """
        communicator = self._communicator
        update_principal_axes(self._config.axes, self._config.scratch)
        self._unmerged_job_counts += job_count
        row_count = int(communicator.all_gather_scalars(row_count).max())
        for start in range(0, row_count, self._block_size):
            self._merge_block(start, min(start + self._block_size, row_count), learning_rate)
        self._unmerged_job_counts[: len(range(communicator.rank, row_count, communicator.size))] = 0
        return row_count

    def _get_block(self, start: int, stop: int) -> RowBlock:
        rows, checksums = self._rows[start:stop], self._checksums[start:stop]
        rank, rank_count = self._communicator.rank, self._communicator.size
        return RowBlock(rows, checksums, self._checksum_weights, rank, rank_count)

    def _merge_block(self, start: int, stop: int, learning_rate: float) -> None:
        communicator, block = self._communicator, self._get_block(start, stop)
        rank, rank_count = communicator.rank, communicator.size
        outgoing, incoming = self._outgoing, self._incoming
        local_flags = np.zeros((rank_count, -(-len(block.rows) // rank_count)), np.bool_)
        pack_changed_rows(block, local_flags, outgoing)
        is_changed = self._gather_flags(local_flags)
        communicator.exchange_rows(outgoing, incoming, np.count_nonzero(is_changed, axis=2))

        is_received = is_changed[:, rank].copy()
        is_received[rank] = False
        positions = is_received.cumsum().reshape(is_received.shape) - is_received
        positions[~is_changed[:, rank]] = -1
        owned = self._get_owned_rows(start, stop, learning_rate)
        merge_owned_rows(block, owned, positions, incoming, outgoing)

        is_merged = np.logical_or.reduce(is_changed)
        communicator.broadcast_rows(outgoing, incoming, np.count_nonzero(is_merged, axis=1))
        unpack_merged_rows(block, is_merged, incoming)

    def _gather_flags(self, local_flags: np.ndarray) -> np.ndarray:
        """Return all ranks' flags, indexed by [training rank, owner, index among its rows]."""
        communicator, local_bits = self._communicator, np.packbits(local_flags)[np.newaxis]
        bits = np.empty((communicator.size - 1, local_bits.size), np.uint8)
        communicator.broadcast_rows(local_bits, bits, np.ones(communicator.size, np.int64))
        bits = np.insert(bits, communicator.rank, local_bits, axis=0)
        flags = np.unpackbits(bits, axis=1, count=local_flags.size).view(np.bool_)
        return flags.reshape(communicator.size, *local_flags.shape)

    def _get_owned_rows(self, start: int, stop: int, learning_rate: float) -> OwnedRows:
        rank, rank_count = self._communicator.rank, self._communicator.size
        owned = slice(start // rank_count, len(range(rank, stop, rank_count)))
        update_counts = self._update_counts[owned] * self._unmerged_job_counts[owned]
        cumulative_lrs = learning_rate * np.maximum(update_counts / rank_count, 1)
        bases = self._bases.padded[owned].view(np.uint32)
        return OwnedRows(bases, cumulative_lrs, self._config, self._replica)
