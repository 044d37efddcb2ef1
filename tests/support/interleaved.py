"""Hogwild as it behaves on many cores, emulated reproducibly on one thread.

On few cores, the scheduler runs each thread for several jobs in a row, which hides how stale
private rows are when all threads run at once. Here the real workers alternate within each job.
Lost updates to shared rows and the cost of cache traffic are not emulated.
"""

import heapq
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from fastw2v.algorithms.word2vec.subwords.model import create_word2vec_model
from fastw2v.config.training import SubwordSettings
from fastw2v.engines.hogwild import HogwildEngine, create_workers, merge_all_rows, merge_due_rows
from fastw2v.engines.threads import ThreadEngine
from fastw2v.jit.compile import kernel, specialize_calls
from fastw2v.model.schedule import Job
from fastw2v.training.pipeline import TrainingMethod, TrainingPipeline

SLICES_PER_JOB = 2
# The fraction of its time that a thread holds one lock: about 6 µs in a job of 2 ms.
LOCK_DUTY_CYCLE = 0.003


class InterleavedHogwild(HogwildEngine):
    def __init__(self, model, thread_count):
        self.thread_count = min(thread_count, model.max_threads)
        self._rng = np.random.default_rng(model.state.schedule.seed)
        workers, self._replicas = zip(*create_workers(model, self.thread_count), strict=True)
        calls = [partial(_train_slice, worker) for worker in workers]
        self._slice_kernels = specialize_calls(calls, 0, 0, 0.0, 0.0, 0)
        self._merge_kernels = specialize_calls(
            [partial(_merge_rows, r) for r in self._replicas], 0, 0.0
        )
        ThreadEngine.__init__(self, model, [self._run_threads])

    def _run_threads(self, table, control):
        """Always advance the thread whose clock is earliest. Slices vary in duration by 20%."""
        jobs = iter(table)
        threads = [self._iter_slices(index, jobs) for index in range(self.thread_count)]
        clocks = [(0.0, index) for index in range(self.thread_count)]
        while clocks:
            clock, index = heapq.heappop(clocks)
            if next(threads[index], False):
                heapq.heappush(clocks, (clock + self._rng.uniform(0.8, 1.2), index))

    def _iter_slices(self, index, jobs) -> Iterator[bool]:
        """Follow `hogwild._run_thread`, and yield after each slice of a job."""
        train_slice, merge_rows, learning_rate = (
            self._slice_kernels[index],
            self._merge_kernels[index],
            0.0,
        )
        locks = [replica.group.locks for replica in self._replicas[index]]
        held_probability = 1 - (1 - LOCK_DUTY_CYCLE) ** (self.thread_count - 1)
        merge_rows(0, learning_rate)
        for job_count, record in enumerate(jobs, 1):
            start, stop, learning_rate, last_rate, epoch = record.item()[: len(Job._fields)]
            totals = np.zeros(3)
            for bounds in pairwise(np.linspace(start, stop, SLICES_PER_JOB + 1, dtype=int)):
                totals += train_slice(*map(int, bounds), learning_rate, last_rate, epoch)
                yield True
            record["loss"], record["predictions"], record["tokens"] = totals
            for flags in locks:
                flags[:] = self._rng.random(len(flags)) < held_probability
            merge_rows(job_count, learning_rate)
            for flags in locks:
                flags[:] = 0
            record["done"] = 1
        merge_rows(0, learning_rate)


@kernel
def _train_slice(worker, start, stop, first_rate, last_rate, epoch):
    return worker.train_job(Job(start, stop, first_rate, last_rate, epoch))


@kernel
def _merge_rows(replicas, job_count, learning_rate):
    """A `job_count` of 0 merges all rows."""
    if job_count:
        merge_due_rows(replicas, job_count, learning_rate)
    else:
        merge_all_rows(replicas, learning_rate)


def train_interleaved(corpus, thread_count, **options):
    """Train as `fastw2v.train` would on `thread_count` cores, and return the run's result."""
    return TrainingPipeline(
        TrainingMethod(SubwordSettings, create_word2vec_model),
        corpus,
        None,
        options,
        lambda _: None,
        create_engine=lambda model, *_: InterleavedHogwild(model, thread_count),
    ).run()
