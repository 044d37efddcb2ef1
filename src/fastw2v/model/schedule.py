"""The job schedule. A run is a numbered list of jobs, one for each chunk in each epoch."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

_MIN_LEARNING_RATE_FRACTION = 1e-4  # of the initial learning rate
_INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class Job(NamedTuple):
    start: int  # offsets in the corpus, in entries
    stop: int
    first_rate: float  # learning rates at `start` and at `stop`
    last_rate: float
    epoch: int = 0


# A job table's columns: the fields of Job, its number, and metrics that are valid once `done`.
_RESULT_FIELDS = {"number": int, "loss": float, "predictions": int, "tokens": int, "done": int}
JOB_DTYPE = np.dtype(list((Job.__annotations__ | _RESULT_FIELDS).items()))
READ_FAILED = -1  # a job's token count, if its entries could not be read


@dataclass(frozen=True)
class Schedule:
    """The field names are keys of the checkpoint header."""

    length: int  # entries in an epoch
    chunk_size: int
    epochs: int
    rate: float  # the initial learning rate
    seed: int

    @functools.cached_property
    def chunk_count(self) -> int:
        return -(-self.length // self.chunk_size)

    @property
    def job_count(self) -> int:
        return self.epochs * self.chunk_count

    @functools.cached_property
    def _stride(self) -> int:
        """A golden-ratio stride, which spreads consecutive jobs evenly over a sorted corpus."""
        strides = itertools.count(round(self.chunk_count * _INVERSE_GOLDEN_RATIO))
        return next(stride for stride in strides if math.gcd(stride, self.chunk_count) == 1)

    def compute_learning_rate(self, job_number: Any) -> Any:
        return self.rate * np.maximum(1 - job_number / self.job_count, _MIN_LEARNING_RATE_FRACTION)

    def create_job_table(self, start: int, stop: int) -> np.ndarray:
        """Return the jobs whose numbers are in `range(start, stop)`."""
        table = np.zeros(stop - start, JOB_DTYPE)
        numbers = table["number"] = np.arange(start, stop)
        table["epoch"], positions = np.divmod(numbers, self.chunk_count)
        epochs = range(start // self.chunk_count, stop // self.chunk_count + 1)
        hashes = (xxhash.xxh3_64_intdigest(epoch.to_bytes(8), self.seed) for epoch in epochs)
        shifts = np.array([(epoch_hash >> 1) % self.chunk_count for epoch_hash in hashes])
        chunks = (shifts[table["epoch"] - epochs[0]] + positions * self._stride) % self.chunk_count
        table["start"] = chunks * self.chunk_size
        table["stop"] = np.minimum(table["start"] + self.chunk_size, self.length)
        table["first_rate"] = self.compute_learning_rate(numbers)
        table["last_rate"] = self.compute_learning_rate(numbers + 1)
        return table
