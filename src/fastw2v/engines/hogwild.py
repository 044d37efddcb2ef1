"""Threads that update shared matrices without locks (Hogwild; Niu et al. 2011).

A row that several cores write moves between their caches on every write, which costs more than
the arithmetic. So each thread trains a private replica of the frequent rows, and merges a row into
the shared matrix after a few updates. Rare rows are updated in the shared matrix directly.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from fastw2v.engines.merge import (
    MergeConfig,
    compute_tiers,
    count_due_rows,
    count_updates_between_merges,
    create_merge_configs,
    merge_replica_row,
)
from fastw2v.engines.principal_axes import (
    MIN_OSCILLATING_REPLICAS,
    clone_principal_axes,
    create_principal_axes,
    update_principal_axes,
)
from fastw2v.engines.threads import (
    STOP_FLAG,
    TASK_COUNTER,
    ThreadEngine,
    compile_thread_kernels,
    read_job,
)
from fastw2v.jit.compile import inline, kernel
from fastw2v.jit.rows import MatrixView, prefetch_row
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import CACHE_LINE, get_pointer
from fastw2v.jit.simd.threads import atomic_exchange, atomic_fetch_add, atomic_load, yield_cpu
from fastw2v.model.base import Model
from fastw2v.model.embedding_table import EmbeddingTable
from fastw2v.model.state import JobMetrics

# Quality falls if a replica lags the other threads by more than this many jobs, or by more than
# this fraction of the run.
MAX_STALE_JOBS, MAX_STALE_FRACTION = 32, 1 / 256
MIN_UPDATES_PER_MERGE = 12  # below this, replicating a row costs more time than it saves
_MAX_REPLICA_BYTES = 96 << 20  # for all matrices in all threads
_PREFETCH_DISTANCE = 6  # rows
_ROWS_PER_LOCK = 32
_LOCK_STRIDE = CACHE_LINE // 8  # each lock has its own cache line


class HogwildEngine(ThreadEngine):
    def __init__(self, model: Model, thread_count: int) -> None:
        self.thread_count = min(thread_count, model.max_threads)
        workers = create_workers(model, self.thread_count)
        calls = [partial(_run_thread, worker, replicas) for worker, replicas in workers]
        super().__init__(model, compile_thread_kernels(calls))

    def evaluate_loss(self, table: np.ndarray) -> JobMetrics:
        """Use one thread and no replicas, so that the result is reproducible."""
        return ThreadEngine.evaluate_loss(self._loss_engine, table)

    @cached_property
    def _loss_engine(self) -> ThreadEngine:
        return HogwildEngine(self._model, 1)


class ReplicaGroup(NamedTuple):
    """The merge schedule and locks that all replicas of one matrix share."""

    replica_count: int
    tiers: np.ndarray
    update_counts: np.ndarray  # per replicated row: one thread's expected updates between merges
    locks: np.ndarray


class Replica(NamedTuple):
    """One thread's private copy of a matrix's frequent rows."""

    rows: MatrixView
    base_address: int  # of a snapshot of the private rows at their last merge
    group: ReplicaGroup
    config: MergeConfig
    memory: np.ndarray  # owns the private rows and the snapshot


def create_workers(model: Model, thread_count: int) -> list[tuple[Any, tuple[Replica, ...]]]:
    """Return each thread's worker, with the replicas that it trains on."""
    matrices, groups, workers = model.get_trainable_matrices(), {}, []
    for name, update_counts in model.estimate_update_counts().items():
        bytes_per_row = 2 * thread_count * len(matrices) * matrices[name].strides[0]
        max_row_count = _MAX_REPLICA_BYTES // bytes_per_row if thread_count > 1 else 0
        groups[name] = create_replica_group(
            update_counts[:max_row_count], thread_count, model.state.schedule.job_count
        )
    axes = create_principal_axes(model, thread_count >= MIN_OSCILLATING_REPLICAS)
    for _ in range(thread_count):
        replicas = {
            name: create_replica(matrices[name], groups[name], config)
            for name, config in create_merge_configs(model, clone_principal_axes(axes)).items()
        }
        worker = model.create_worker({name: replica.rows for name, replica in replicas.items()})
        workers.append((worker, tuple(replicas.values())))
    return workers


def create_replica_group(
    update_counts: np.ndarray, thread_count: int, job_count: int
) -> ReplicaGroup:
    """`update_counts` has the expected updates per job of each row that may be replicated."""
    max_staleness = min(MAX_STALE_JOBS, MAX_STALE_FRACTION * job_count)
    level_count = max(int(max_staleness / thread_count), 1).bit_length()
    # If even one job per thread exceeds `max_staleness`, few rows are replicated.
    min_updates = MIN_UPDATES_PER_MERGE * max(thread_count / max_staleness, 1) ** 3
    thresholds = [max(8 * MIN_UPDATES_PER_MERGE / thread_count, min_updates)] * (level_count - 1)
    thresholds.append(min_updates)
    tiers = compute_tiers(update_counts, (n / 2**level for level, n in enumerate(thresholds)))
    locks = np.zeros((tiers[-1] // _ROWS_PER_LOCK + 1) * _LOCK_STRIDE, np.int64)
    counts = count_updates_between_merges(update_counts, tiers)
    return ReplicaGroup(thread_count, tiers, counts, locks)


def create_replica(matrix: np.ndarray, group: ReplicaGroup, config: MergeConfig) -> Replica:
    row_count, row_bytes = len(group.update_counts), matrix.strides[0]
    memory = EmbeddingTable(2 * row_count + 1, row_bytes // 4).padded
    rows = MatrixView(matrix.ctypes.data, row_bytes, memory.ctypes.data, row_count)
    return Replica(rows, rows.private + row_count * row_bytes, group, config, memory)


@kernel
def _run_thread(
    worker: Any, replicas: tuple[Replica, ...], table: np.ndarray, control: np.ndarray
) -> None:
    merge_all_rows(replicas, 0.0)
    job_count, learning_rate = 0, 0.0
    while not atomic_load(get_pointer(control, STOP_FLAG)):
        index = atomic_fetch_add(get_pointer(control, TASK_COUNTER), 1)
        if index >= len(table):
            break
        record = table[index]
        record["loss"], record["predictions"], record["tokens"] = worker.train_job(read_job(record))
        job_count, learning_rate = job_count + 1, record["first_rate"]
        merge_due_rows(replicas, job_count, learning_rate)
        record["done"] = 1
    merge_all_rows(replicas, learning_rate)


@inline
def merge_due_rows(replicas: tuple[Replica, ...], job_count: int, learning_rate: float) -> None:
    """Merge the rows that are due after this thread has run `job_count` jobs."""
    for replica in replicas:
        # The axes change ever more slowly, so they are updated when `job_count` is a square.
        if replica.config.axes.axis_count and int(job_count**0.5) ** 2 == job_count:
            update_principal_axes(replica.config.axes, replica.config.scratch)
        merge_replica(replica, count_due_rows(replica.group.tiers, job_count), learning_rate)


@inline
def merge_all_rows(replicas: tuple[Replica, ...], learning_rate: float) -> None:
    for replica in replicas:
        while merge_replica(replica, replica.rows.private_count, learning_rate):
            yield_cpu()


@kernel
def merge_replica(replica: Replica, row_count: int, learning_rate: float) -> int:
    """Merge the first `row_count` rows with the shared matrix. This also initializes a replica.

    Return the number of rows skipped because another thread held their lock. They keep their delta.
    """
    rows, group, row_bytes, skipped_count = replica.rows, replica.group, replica.rows.stride, 0
    for start in scalar_range(0, row_count, _ROWS_PER_LOCK):
        stop = min(start + _ROWS_PER_LOCK, row_count)
        lock = get_pointer(group.locks, start // _ROWS_PER_LOCK * _LOCK_STRIDE)
        if atomic_exchange(lock, 1):
            skipped_count += stop - start
            continue
        for row in scalar_range(start, stop, 1):
            shared, private = rows.shared + row * row_bytes, rows.private + row * row_bytes
            prefetch_row(shared + _PREFETCH_DISTANCE * row_bytes, row_bytes)
            base = replica.base_address + row * row_bytes
            cumulative_lr = learning_rate * group.update_counts[row]
            merge_replica_row(
                replica.config, shared, private, base, group.replica_count, cumulative_lr
            )
        atomic_exchange(lock, 0)
    return skipped_count
