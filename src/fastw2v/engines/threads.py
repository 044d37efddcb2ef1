"""The base of engines that run job tables on background threads while the caller polls."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastw2v.engines.base import JobObserver, TrainingEngine
from fastw2v.errors import FileError, TrainingError
from fastw2v.jit.compile import inline, specialize_calls
from fastw2v.model.base import Model
from fastw2v.model.schedule import JOB_DTYPE, READ_FAILED, Job
from fastw2v.model.state import JobMetrics

STOP_FLAG, TASK_COUNTER = 0, 8  # indices in the threads' control array, a cache line apart
_CONTROL_SIZE = 40
_POLL_SECONDS = 0.1
_MAX_TABLE_JOBS = 1 << 15  # about one second of work for 64 cores

type ThreadKernel = Callable[[np.ndarray, np.ndarray], None]  # (job table, control array)


def compile_thread_kernels(calls: Sequence[partial[None]]) -> list[ThreadKernel]:
    """Compile `calls` of one kernel, which lack only the job table and the control array."""
    return specialize_calls(calls, np.zeros(0, JOB_DTYPE), np.zeros(_CONTROL_SIZE, np.int64))


class ThreadEngine(TrainingEngine):
    """Runs each of `kernels` on its own thread. They write each job's metrics to the job table."""

    def __init__(self, model: Model, kernels: Sequence[ThreadKernel]) -> None:
        self._model, self._kernels, self._last_record_time = model, kernels, 0.0

    def run_jobs(self, stop: int, observer: JobObserver) -> None:
        state = self._model.state
        stop = min(stop + -stop % self.jobs_per_round, state.schedule.job_count)
        table_size = _MAX_TABLE_JOBS - _MAX_TABLE_JOBS % self.jobs_per_round
        self._last_record_time = time.perf_counter()
        while (start := state.completed_jobs) < stop:
            table = state.schedule.create_job_table(start, min(start + table_size, stop))
            self.run_job_table(table, observer)
            self._record_completed_jobs(table, observer)
            if state.completed_jobs < stop and not observer.should_continue():
                return

    def evaluate_loss(self, table: np.ndarray) -> JobMetrics:
        self.run_job_table(table := table.copy())
        return sum_job_metrics(table)

    def run_job_table(self, table: np.ndarray, observer: JobObserver | None = None) -> None:
        """Run the jobs in `table`, or only a prefix of them if `observer` requests a stop."""
        control = np.zeros(_CONTROL_SIZE, np.int64)
        threads = [_KernelThread(partial(kernel, table, control)) for kernel in self._kernels]
        try:
            while _wait_for_threads(threads, observer):
                if observer and not control[STOP_FLAG]:
                    self._record_completed_jobs(table, observer)
                    control[STOP_FLAG] = not observer.should_continue()
        finally:
            control[STOP_FLAG] = True
            for thread in threads:
                if thread.ident is not None:
                    thread.finished.wait()
        for thread in threads:
            if thread.error:
                raise thread.error

    def _record_completed_jobs(self, table: np.ndarray, observer: JobObserver) -> None:
        """Record the newly completed jobs of `table`, up to the first incomplete one."""
        table = table[self._model.state.completed_jobs - table["number"][0] :]
        table = table[: np.append(table["done"], 0).argmin()]
        if len(table):
            start_time, self._last_record_time = self._last_record_time, time.perf_counter()
            seconds_per_job = (self._last_record_time - start_time) / len(table)
            for jobs in np.split(table, np.flatnonzero(np.diff(table["epoch"])) + 1):
                observer.record_jobs(sum_job_metrics(jobs), seconds_per_job * len(jobs))


class _KernelThread(threading.Thread):
    """Has a `finished` event, because an interrupted `join` may mark a live thread as stopped."""

    def __init__(self, function: Callable[[], None]) -> None:
        super().__init__()
        self._function, self.finished = function, threading.Event()
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            self._function()
        except BaseException as error:
            self.error = error
        finally:
            self.finished.set()


def _wait_for_threads(threads: list[_KernelThread], observer: JobObserver | None) -> bool:
    """Start `threads` if necessary, wait for one poll interval, and return whether to poll again.

    A failed start or a second SIGINT leaves the weights intact, so it only cancels `observer`.
    """
    try:
        for thread in threads:
            if thread.ident is None:
                try:
                    thread.start()
                except RuntimeError as error:
                    message = f"cannot start {len(threads)} threads; lower --threads"
                    raise TrainingError(message) from error
        return not all(thread.finished.wait(_POLL_SECONDS) for thread in threads)
    except BaseException as error:
        if observer is None:
            raise
        observer.cancel(error)
        return False


def sum_job_metrics(jobs: np.ndarray) -> JobMetrics:
    """Return the totals of the completed job table `jobs`."""
    if (jobs["tokens"] == READ_FAILED).any():
        raise FileError("the temporary file that holds the corpus can no longer be read")
    # Multiples of 1/1024 add exactly, so totals do not depend on how jobs are batched.
    loss = float(np.round(jobs["loss"] * 1024).sum() / 1024)
    return JobMetrics(loss, int(jobs["predictions"].sum()), int(jobs["tokens"].sum()), len(jobs))


@inline
def read_job(record: Any) -> Job:
    """Convert a `record` of a job table to a `Job`."""
    return Job(
        record["start"], record["stop"], record["first_rate"], record["last_rate"], record["epoch"]
    )
