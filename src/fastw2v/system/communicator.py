"""Collective operations between the processes (ranks) of a run, without importing MPI."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastw2v.system.resources import count_usable_cores


class Communicator:
    """Implements a single process; `MpiCommunicator` overrides it.

    All ranks must call the same methods in the same order.
    """

    is_distributed, rank, size = False, 0, 1

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def all_gather_scalars(self, *values: float) -> np.ndarray:
        """Wait for all ranks, and return an array with each rank's `values` as a row."""
        return np.array([values])

    def all_gather[T](self, value: T, *, to_all: bool = True) -> list[T]:
        """Return every rank's `value`. Unless `to_all`, ranks other than 0 get an empty list."""
        return [value]

    def broadcast[T](self, compute_value: Callable[[], T]) -> T:
        """Call `compute_value` on rank 0 only, and return its result on every rank."""
        values: list[Any] = self.all_gather(compute_value() if self.is_root else None)
        return values[0]

    def resolve_thread_count(self, thread_count: int | None) -> int:
        """Return `thread_count`, or by default this rank's fraction of the usable cores."""
        return thread_count or count_usable_cores()

    @contextmanager
    def sum_progress(self, callback: Callable[..., None]) -> Iterator[Callable[..., None]]:
        """Yield a non-blocking function that takes this rank's progress counters.

        `callback` receives their sums over all ranks, until the last rank has left the block.
        """
        yield callback


SINGLE_PROCESS = Communicator()
