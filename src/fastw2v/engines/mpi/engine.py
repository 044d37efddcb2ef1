"""Training in rounds: each rank runs jobs from its own shard, and then all ranks merge rows."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from fastw2v.engines.base import JobObserver, TrainingEngine
from fastw2v.engines.factory import create_cpu_engine
from fastw2v.engines.merge import compute_tiers, count_due_rows
from fastw2v.engines.mpi.communicator import MpiCommunicator
from fastw2v.engines.mpi.exchange import RowExchange
from fastw2v.engines.principal_axes import create_principal_axes
from fastw2v.engines.threads import ThreadEngine, sum_job_metrics
from fastw2v.errors import Interrupted
from fastw2v.model.base import Model
from fastw2v.model.schedule import JOB_DTYPE, Schedule
from fastw2v.model.state import JobMetrics

_JOBS_PER_THREAD = 16  # per round: enough to amortize the wait for the slowest thread
_MIN_ROUND_COUNT = 384  # with fewer, ranks train on stale rows for much of the run
# Few ranks lag by few updates, so two score the same with 128 rounds. See benchmarks/merge.py.
MIN_ROUNDS_PER_RANK = 96
# A row's merge count in a run, over the square root of its update count; see benchmarks/merge.py.
MERGE_FREQUENCY = 0.25
_MIN_MERGE_COUNT = 4
# Merge counts stop growing beyond this many tokens, so longer runs spend a smaller fraction on it.
_MAX_SCHEDULED_TOKENS = 1 << 27
# Rows change fastest at the start, so the merge frequency is doubled in the first half of a run,
# again in the first quarter, and so on: once for every two ranks, up to this limit.
MAX_FREQUENCY_DOUBLINGS = 4
# A deterministic run checkpoints only at a merge of all rows, so it has one at least every
# 2 ** this many rounds. At 0.1 to 0.5 s per round, that is every few minutes.
_MAX_DETERMINISTIC_LEVEL = 10


def compute_jobs_per_round(schedule: Schedule, total_thread_count: int, rank_count: int) -> int:
    """Return the job count of a round, summed over all ranks: a multiple of `rank_count`."""
    min_round_count = min(MIN_ROUNDS_PER_RANK * rank_count, _MIN_ROUND_COUNT)
    target = min(_JOBS_PER_THREAD * total_thread_count, schedule.job_count / min_round_count)
    return max(round(target / rank_count), 1) * rank_count


def compute_merge_tiers(
    update_counts: np.ndarray, round_count: float, deterministic: bool
) -> np.ndarray:
    """Return the tiers for rows with the expected `update_counts` in the whole run.

    For a given traffic, staleness is lowest if merge counts are proportional to their square roots.
    """
    level_count = max(int(round_count / _MIN_MERGE_COUNT), 1).bit_length() - 1
    if deterministic:
        level_count = min(level_count, _MAX_DETERMINISTIC_LEVEL)
    thresholds = [round_count / 2**level for level in range(level_count)]
    return compute_tiers(MERGE_FREQUENCY * np.sqrt(update_counts), [*thresholds, 0])


class MpiEngine(TrainingEngine):
    """Wraps a local engine on each rank, and records the sum of all ranks' jobs.

    When `run_jobs` returns, all ranks hold identical matrices.
    """

    def __init__(
        self,
        communicator: MpiCommunicator,
        model: Model,
        thread_count: int,
        deterministic: bool = False,
        create_local_engine: Callable[[Model, int, bool], ThreadEngine] = create_cpu_engine,
    ) -> None:
        schedule, shard_length = model.state.schedule, model.corpus.id_file.length
        self._communicator, self._model, self._is_deterministic = communicator, model, deterministic
        self._shard_schedule = dataclasses.replace(schedule, length=shard_length)
        total_thread_count = int(communicator.all_gather_scalars(thread_count).sum())
        round_size = compute_jobs_per_round(schedule, total_thread_count, communicator.size)
        local_round_size = max(-(-round_size * shard_length // schedule.length), 1)
        thread_count = min(thread_count, local_round_size)
        self._local_engine = create_local_engine(model, thread_count, deterministic)
        self.thread_count, self.jobs_per_round = self._local_engine.thread_count, round_size

        job_count = min(schedule.job_count, _MAX_SCHEDULED_TOKENS / schedule.chunk_size)
        round_count = schedule.job_count / round_size
        self._exchanges: dict[str, tuple[RowExchange, np.ndarray]] = {}
        # The input matrix is merged last, because its axes are computed from the merged outputs.
        for name, counts in reversed(model.estimate_update_counts().items()):
            axes = create_principal_axes(model, name == "input")
            exchange = RowExchange(communicator, model.state.matrices[name], counts, axes)
            tiers = compute_merge_tiers(counts * job_count, round_count, deterministic)
            self._exchanges[name] = exchange, tiers
        communicator.all_gather_scalars()  # a barrier, so that timing starts when all are ready
        self._initial_bytes_sent, self._token_count = communicator.bytes_sent, 0

    def run_jobs(self, stop: int, observer: JobObserver) -> None:
        """Poll `observer` after each round; any rank can stop all ranks.

        Stopping requires a merge of all rows, which changes the result unless it was scheduled. So
        a deterministic run waits for a scheduled one, except after a signal or a cancellation.
        """
        communicator, state = self._communicator, self._model.state
        is_stopping, requests_stop = state.completed_jobs >= stop, False
        with communicator.defer_signals():
            while not is_stopping:
                start_time = time.perf_counter()
                round_number, local = self._train_round()
                forces_stop = requests_stop and (
                    observer.is_cancelled or not self._is_deterministic
                )
                loss, prediction_count, token_count, is_requested, is_forced = (
                    communicator.all_gather_scalars(*local[:3], requests_stop, forces_stop).sum(0)
                )
                metrics = JobMetrics(
                    float(loss), int(prediction_count), int(token_count), local.job_count
                )
                merge_start_time = time.perf_counter()
                observer.record_jobs(metrics, merge_start_time - start_time)
                self._token_count += metrics.token_count

                must_stop = (
                    is_forced or communicator.received_signal or state.completed_jobs >= stop
                )
                merged_all = self._merge_due_rows(round_number, metrics.job_count, bool(must_stop))
                observer.record_overhead(time.perf_counter() - merge_start_time)
                is_stopping = bool(must_stop or (is_requested and merged_all))
                requests_stop = not observer.should_continue()
        if communicator.received_signal:
            observer.cancel(Interrupted(communicator.received_signal))

    def evaluate_loss(self, table: np.ndarray) -> JobMetrics:
        return self._local_engine.evaluate_loss(table)

    def sync_from_host(self) -> None:
        """Only the input matrix may have been modified."""
        exchange, _ = self._exchanges["input"]
        exchange.reset_base_rows()
        self._local_engine.sync_from_host()

    def get_report_fields(self) -> dict[str, Any]:
        local_bytes = self._communicator.bytes_sent - self._initial_bytes_sent
        with self._communicator.defer_signals():  # training is complete; only the export remains
            bytes_sent = int(self._communicator.all_gather_scalars(local_bytes).sum())
        bytes_per_token = bytes_sent / max(self._token_count, 1)
        return {"traffic": {"bytes_sent": bytes_sent, "bytes_per_token": bytes_per_token}}

    def _train_round(self) -> tuple[int, JobMetrics]:
        """Run this rank's jobs of the next round.

        Return the round's 1-based number, and this rank's metrics with the job count of all ranks.
        """
        state, shard = self._model.state, self._shard_schedule
        chunk_count, local_count = state.schedule.chunk_count, shard.chunk_count
        epoch, start = divmod(state.completed_jobs, chunk_count)
        stop = min(start + self.jobs_per_round, chunk_count)
        # A shard of any size is spread over the whole epoch, so all ranks have one learning rate.
        bounds = (
            epoch * local_count + (2 * bound * local_count + chunk_count) // (2 * chunk_count)
            for bound in (start, stop)
        )
        table = shard.create_job_table(*bounds) if local_count else np.zeros(0, JOB_DTYPE)
        # Random numbers depend on offsets in the whole corpus, so no two ranks draw the same ones.
        table["start"] += self._model.corpus.shard_offset
        table["stop"] += self._model.corpus.shard_offset
        if len(table):
            self._local_engine.run_job_table(table)
            self._local_engine.sync_to_host()
        rounds_per_epoch = math.ceil(chunk_count / self.jobs_per_round)
        round_number = epoch * rounds_per_epoch + start // self.jobs_per_round + 1
        return round_number, sum_job_metrics(table)._replace(job_count=stop - start)

    def _merge_due_rows(self, round_number: int, job_count: int, force_all: bool) -> bool:
        """Merge after a round of `job_count` jobs. Return whether all rows were merged."""
        schedule, completed_jobs = self._model.state.schedule, self._model.state.completed_jobs
        learning_rate = schedule.compute_learning_rate(completed_jobs - job_count)
        doubling_count = min(
            (schedule.job_count // completed_jobs).bit_length() - 1,
            self._communicator.size // 2,
            MAX_FREQUENCY_DOUBLINGS,
        )
        merged_all = True
        for exchange, tiers in self._exchanges.values():
            due = tiers[-1] if force_all else count_due_rows(tiers, round_number << doubling_count)
            merged_count = exchange.merge_leading_rows(int(due), job_count, learning_rate)
            merged_all &= merged_count == int(tiers[-1])
        self._local_engine.sync_from_host()
        return merged_all
