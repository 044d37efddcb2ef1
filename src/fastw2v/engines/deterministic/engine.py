"""Training whose result depends neither on thread scheduling nor on the number of cores.

In a round, each worker trains its jobs on cached copies of the rows that it accesses, while the
shared matrices are read-only. Then the copies are merged in a fixed order. Both phases are lists
of independent tasks, so any thread may take any task.

Copying rare rows is most of the cost, so their copies are kept for a cycle of several rounds.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastw2v.engines.deterministic.row_cache import (
    CachedRows,
    RowCache,
    begin_worker_round,
    create_cached_rows,
    create_row_cache,
    end_worker_round,
    merge_partition,
)
from fastw2v.engines.merge import MergeConfig, compute_tiers, count_due_rows, create_merge_configs
from fastw2v.engines.principal_axes import (
    MIN_OSCILLATING_REPLICAS,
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
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import get_pointer
from fastw2v.jit.simd.threads import atomic_exchange, atomic_fetch_add, atomic_load, yield_cpu
from fastw2v.model.base import Model
from fastw2v.model.schedule import READ_FAILED, Job
from fastw2v.system.resources import count_usable_cores

# These limit staleness, since a worker's rows lag by up to a round. See benchmarks/merge.py.
MAX_ROUND_JOBS, MIN_ROUND_COUNT = 32, 384
MAX_WORKER_JOB_PRODUCT = 512  # per round; averaging many replicas of a row discards their updates
MAX_WORKER_ROUND_PRODUCT = 16  # per cycle; cache memory is then independent of the worker count
UPDATES_PER_MERGE = 64  # of a row, by all workers together
# A row with this many updates per worker and cycle is copied in order, which is several times
# faster than on access. At 1, 16 workers copy too many unused rows. See benchmarks/merge.py.
MIN_DENSE_UPDATES = 2
_MAX_CYCLE_VALUES = 10**9  # floats that a worker accesses in a cycle; limits Ctrl-C's latency
# Indices in the control array: the finished task count, and the first task of the open phase.
_FINISHED_COUNTER, _BARRIER = 16, 24
_STOPPED = -1  # a value of the barrier


class RoundPlan(NamedTuple):
    jobs_per_round: int
    rounds_per_cycle: int  # a power of 2
    slices_per_job: int  # more than 1 if there are more workers than jobs
    worker_count: int
    partition_count: int  # merge tasks; a power of 2
    slice_metrics: np.ndarray  # the loss, prediction count and token count of each slice in a round


class CachedMatrix(NamedTuple):
    """One thread's access to one matrix."""

    rows: CachedRows
    cache: RowCache
    config: MergeConfig


class DeterministicEngine(ThreadEngine):
    """The result depends on `thread_count`, but not on `core_count`, the number of OS threads."""

    def __init__(self, model: Model, thread_count: int, core_count: int | None = None) -> None:
        core_count = core_count or count_usable_cores()
        plan = _plan_rounds(model, min(thread_count, model.max_threads), core_count)
        self.thread_count = plan.worker_count
        self.jobs_per_round = plan.jobs_per_round * plan.rounds_per_cycle  # it stops between cycles
        caches = _create_caches(model, plan)
        axes = create_principal_axes(model, plan.worker_count >= MIN_OSCILLATING_REPLICAS)
        max_row_count = max(map(len, model.get_trainable_matrices().values()))
        calls = []
        for _ in range(min(plan.worker_count, core_count)):
            rows = {name: create_cached_rows(cache) for name, cache in caches.items()}
            configs = create_merge_configs(model, axes)
            matrices = tuple(CachedMatrix(rows[name], caches[name], configs[name]) for name in rows)
            due_rows = np.empty(max_row_count // plan.partition_count + 17, np.int32)
            calls.append(partial(_run_thread, model.create_worker(rows), matrices, plan, due_rows))
        super().__init__(model, compile_thread_kernels(calls))


def _plan_rounds(model: Model, thread_count: int, core_count: int) -> RoundPlan:
    """Choose the round and cycle lengths, and up to `thread_count` workers with equal loads."""
    schedule, dim = model.state.schedule, model.get_trainable_matrices()["input"].shape[1]
    values_per_job = model.estimate_max_rows(schedule.chunk_size) * (dim + 32)
    max_cycle_jobs = thread_count * _MAX_CYCLE_VALUES // values_per_job
    if model.composer:
        max_cycle_jobs = min(max_cycle_jobs, model.composer.compute_period(thread_count))
    limits = MAX_WORKER_JOB_PRODUCT // thread_count, schedule.job_count // MIN_ROUND_COUNT
    max_job_count = max(min(MAX_ROUND_JOBS, max_cycle_jobs, *limits), 1)

    min_slice_count = math.ceil(thread_count / max_job_count)
    slice_count = min(range(min_slice_count, 2 * min_slice_count), key=lambda n: thread_count % n)
    concurrent_job_count = thread_count // slice_count
    worker_count = concurrent_job_count * slice_count
    job_count = max_job_count - max_job_count % concurrent_job_count

    max_round_count = 1
    if model.estimate_update_counts()["input"].any():
        max_round_count = min(MAX_WORKER_ROUND_PRODUCT // worker_count, max_cycle_jobs // job_count)
    round_count = 1 << max(max_round_count, 1).bit_length() - 1
    partition_count = 1 << (min(worker_count, core_count) - 1).bit_length()
    metrics = np.zeros((job_count * slice_count, 3))
    return RoundPlan(job_count, round_count, slice_count, worker_count, partition_count, metrics)


def _create_caches(model: Model, plan: RoundPlan) -> dict[str, RowCache]:
    jobs_per_worker = plan.jobs_per_round / plan.worker_count
    slice_size = model.state.schedule.chunk_size // plan.slices_per_job + 1
    rows_per_round = model.estimate_max_rows(slice_size) * int(max(jobs_per_worker, 1))
    levels = range(plan.rounds_per_cycle.bit_length() - 1)
    thresholds = [*(UPDATES_PER_MERGE / 2**level for level in levels), 0]
    matrices, caches = model.get_trainable_matrices(), {}
    for name, update_counts in model.estimate_update_counts().items():
        tiers = compute_tiers(update_counts * plan.jobs_per_round, thresholds)
        worker_counts = update_counts * jobs_per_worker
        (dense_count,) = compute_tiers(worker_counts * plan.rounds_per_cycle, [MIN_DENSE_UPDATES])
        caches[name] = create_row_cache(
            matrices[name],
            worker_counts,
            tiers,
            int(tiers[:-1].max(initial=dense_count)),
            plan.worker_count,
            rows_per_round * plan.rounds_per_cycle,
            plan.partition_count,
        )
    return caches


@kernel
def _run_thread(
    worker: Any,
    matrices: tuple[CachedMatrix, ...],
    plan: RoundPlan,
    due_rows: np.ndarray,
    table: np.ndarray,
    control: np.ndarray,
) -> None:
    """Run tasks. A round has one per worker, one for the axes, and then one per partition."""
    first_merge_task, cycle_length = plan.worker_count + 1, plan.rounds_per_cycle
    task_count = first_merge_task + plan.partition_count
    while True:
        task_number = atomic_fetch_add(get_pointer(control, TASK_COUNTER), 1)
        round_index, task = divmod(task_number, task_count)
        start = round_index * plan.jobs_per_round
        jobs = table[start : start + plan.jobs_per_round]
        phase_start = task_number - task + (first_merge_task if task >= first_merge_task else 0)
        if not (len(jobs) and _wait_for_phase(phase_start, control)):
            return
        is_last_round = start + plan.jobs_per_round >= len(table)
        round_in_cycle = cycle_length if is_last_round else round_index % cycle_length + 1
        if task < plan.worker_count:
            for matrix in matrices:
                begin_worker_round(matrix.rows, matrix.cache, task, round_index, cycle_length)
            _train_slices(worker, task, plan, jobs)
            for matrix in matrices:
                due_count = count_due_rows(matrix.cache.tiers, round_in_cycle)
                end_worker_round(matrix.rows, matrix.cache, task, due_count)
        elif task < first_merge_task:
            update_principal_axes(matrices[0].config.axes, matrices[0].config.scratch)
        else:
            partition, learning_rate = task - first_merge_task, jobs[0]["first_rate"]
            for matrix in matrices:
                merge_partition(matrix.cache, matrix.config, partition, learning_rate, due_rows)
        finished_count = atomic_fetch_add(get_pointer(control, _FINISHED_COUNTER), 1) + 1
        if finished_count % task_count == first_merge_task:
            atomic_exchange(get_pointer(control, _BARRIER), finished_count)
        elif finished_count % task_count == 0:
            _store_job_metrics(jobs, plan)
            stops = round_in_cycle == cycle_length and atomic_load(get_pointer(control, STOP_FLAG))
            atomic_exchange(get_pointer(control, _BARRIER), _STOPPED if stops else finished_count)


@inline
def _wait_for_phase(phase_start: int, control: np.ndarray) -> bool:
    """Wait until all tasks before `phase_start` have finished. Return False if training stopped."""
    while True:
        barrier = atomic_load(get_pointer(control, _BARRIER))
        if barrier == _STOPPED or barrier >= phase_start:
            return barrier != _STOPPED
        yield_cpu()


@inline
def _train_slices(worker: Any, worker_index: int, plan: RoundPlan, jobs: np.ndarray) -> None:
    slice_count = plan.slices_per_job
    for index in scalar_range(worker_index, len(jobs) * slice_count, plan.worker_count):
        job, position = read_job(jobs[index // slice_count]), index % slice_count
        start = job.start + (job.stop - job.start) * position // slice_count
        stop = job.start + (job.stop - job.start) * (position + 1) // slice_count
        metrics = get_pointer(plan.slice_metrics, 3 * index)
        job_slice = Job(start, stop, job.first_rate, job.last_rate, job.epoch)
        metrics[0], metrics[1], metrics[2] = worker.train_job(job_slice)


@inline
def _store_job_metrics(jobs: np.ndarray, plan: RoundPlan) -> None:
    """Sum the slices' metrics into the job table `jobs`, in a fixed order."""
    for index in scalar_range(0, len(jobs) * plan.slices_per_job, 1):
        record = jobs[index // plan.slices_per_job]
        metrics = get_pointer(plan.slice_metrics, 3 * index)
        record["loss"] += metrics[0]
        record["predictions"] += int(metrics[1])
        has_failed = record["tokens"] == READ_FAILED or metrics[2] == READ_FAILED
        record["tokens"] = READ_FAILED if has_failed else record["tokens"] + int(metrics[2])
        record["done"] = index % plan.slices_per_job == plan.slices_per_job - 1
