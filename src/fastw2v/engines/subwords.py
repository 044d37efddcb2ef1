"""A wrapper that pauses an engine after each period of jobs to update the n-gram vectors."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import numpy as np

from fastw2v.engines.base import JobObserver, TrainingEngine
from fastw2v.model.base import Model, SubwordComposer
from fastw2v.model.state import JobMetrics
from fastw2v.system.communicator import Communicator
from fastw2v.system.resources import count_usable_cores

_MIN_JOBS_PER_THREAD = 3  # per period; with fewer, threads mostly wait for the slowest one


class SubwordEngine(TrainingEngine):
    """Can stop within a period, because unpropagated updates remain in the word vectors."""

    def __init__(
        self,
        inner: TrainingEngine,
        composer: SubwordComposer,
        model: Model,
        communicator: Communicator,
    ) -> None:
        self._inner, self._composer = inner, composer
        self._state, self._communicator = model.state, communicator
        self.thread_count, self.jobs_per_round = inner.thread_count, inner.jobs_per_round
        total_thread_count = int(communicator.all_gather_scalars(inner.thread_count).sum())
        period = composer.compute_period(_MIN_JOBS_PER_THREAD * total_thread_count)
        self._period = period + -period % self.jobs_per_round
        self._is_propagation_due = model.state.completed_jobs % self._period == 0
        self._core_count = min(inner.thread_count, count_usable_cores())
        composer.prepare_training(self._core_count, model.update_scale)

    def run_jobs(self, stop: int, observer: JobObserver) -> None:
        state, composer, job_count = self._state, self._composer, self._state.schedule.job_count
        with ThreadPoolExecutor(1) as coordinator, ThreadPoolExecutor(self._core_count) as pool:
            run_pass = partial(self._run_composer_pass, coordinator, observer)
            while (start := state.completed_jobs) < min(stop, job_count):
                period_end = min((start // self._period + 1) * self._period, job_count)
                if self._is_propagation_due:
                    # Ranks merge whole matrices, so all must compose the same words.
                    jobs = None if self._communicator.is_distributed else range(start, period_end)
                    run_pass(partial(composer.propagate_updates, pool, jobs))
                self._inner.run_jobs(min(period_end, stop), observer)
                self._is_propagation_due = state.completed_jobs >= period_end
                if not self._should_all_ranks_continue(observer):
                    break
            if state.is_finished:
                run_pass(partial(composer.propagate_updates, pool))
            else:
                run_pass(partial(composer.compose_remaining_words, pool))

    def _should_all_ranks_continue(self, observer: JobObserver) -> bool:
        try:
            return bool(self._communicator.all_gather_scalars(observer.should_continue()).all())
        except BaseException as error:  # a signal, or another rank's failure
            observer.cancel(error)
            return False

    def _run_composer_pass(
        self, coordinator: ThreadPoolExecutor, observer: JobObserver, function: Callable[[], None]
    ) -> None:
        """Run `function` on the `coordinator` thread, where signal handlers cannot interrupt it."""
        start_time, future = time.perf_counter(), coordinator.submit(function)
        try:
            wait([future])
        except BaseException as error:  # a second SIGINT
            observer.cancel(error)
        future.result()
        self._inner.sync_from_host()
        observer.record_overhead(time.perf_counter() - start_time)

    def evaluate_loss(self, table: np.ndarray) -> JobMetrics:
        return self._inner.evaluate_loss(table)

    def get_report_fields(self) -> dict[str, Any]:
        return self._inner.get_report_fields()
