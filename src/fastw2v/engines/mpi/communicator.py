"""The `Communicator` of an MPI job. This is the only module that imports MPI.

All communication is collective, and every transfer is preceded by `all_gather_scalars`, in which
each rank also reports a failure or a signal. So all ranks raise at the same point, and none waits
for a message that will never be sent.
"""

import math
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Self

import numpy as np

from fastw2v.errors import Error, Interrupted, TrainingError
from fastw2v.system.communicator import Communicator
from fastw2v.system.launcher import CpuAffinity, detect_mpi_launch, warn_about_cpu_binding
from fastw2v.system.resources import count_usable_cores
from fastw2v.system.signals import STOP_SIGNALS

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:  # RuntimeError if mpi4py finds no MPI library
    raise TrainingError(
        f"--distributed needs mpi4py and an MPI ({str(error).splitlines()[0]}).\nRun `pip install "
        "\".[mpi]\"` in fastw2v's directory, and load the cluster's MPI or `pip install mpich`"
    ) from error

# The layout of each rank's row in `all_gather_scalars`.
_FAILED_COLUMN, _SIGNAL_COLUMN, _FIRST_VALUE_COLUMN, _COLUMN_COUNT = 0, 1, 2, 8
_YIELD_SECONDS, _MIN_SLEEP_SECONDS, _MAX_SLEEP_SECONDS = 0.002, 2e-5, 0.005
_PROGRESS_INTERVAL_SECONDS = 0.1
# Received in one transfer. Before MPI 4, counts and displacements are C ints, limited to 2 GiB.
_MAX_GATHER_BYTES = 64 << 20


class _RemoteRankError(Exception):
    """Unwinds this rank after another has failed. `__exit__` replaces it with that rank's error."""


class MpiCommunicator(Communicator):
    """A context manager that raises on every rank if its block raises on any."""

    is_distributed = True

    def __init__(self, max_gather_bytes: int = _MAX_GATHER_BYTES) -> None:
        self._comm, self._max_gather_bytes = MPI.COMM_WORLD, max_gather_bytes
        self.rank, self.size = self._comm.rank, self._comm.size
        if self.size == 1 and (launch := detect_mpi_launch()).min_rank_count > 1:
            raise TrainingError(
                f"{launch.rank_count_text} ranks were started, but MPI sees only one, so the "
                "launcher belongs to another MPI than mpi4py's.\n"
                "Use that MPI's mpiexec, or srun --mpi=pmi2 or pmix"
            )
        self.bytes_sent = 0  # by this rank, counted once for each receiver
        self.received_signal = 0  # on any rank, as of the last gather
        self._local_signal, self._is_deferring_signals = 0, False
        self._send_buffer = np.zeros(_COLUMN_COUNT)
        self._receive_buffer = np.zeros((self.size, _COLUMN_COUNT))
        self._is_remote = ~np.eye(self.size, dtype=bool)  # by [sender, receiver]
        self._pending_request: MPI.Request | None = None
        self._is_oversubscribed = False  # more threads than cores
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        # Otherwise a signal handler could raise between a gather and its transfer.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, *STOP_SIGNALS):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    previous_handler = signal.signal(number, self._record_signal)
                    self._exit_stack.callback(signal.signal, number, previous_handler)
        return self

    def _record_signal(self, number: int, frame: object) -> None:
        self._local_signal = number

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        with self._exit_stack:
            if self._pending_request is not None:
                self._end_gather()
            if not self._has_failed_rank():
                self._begin_gather((), has_failed=error is not None)
                self._end_gather()
            if self._has_failed_rank():
                self._raise_on_all_ranks(None if isinstance(error, _RemoteRankError) else error)

    def _has_failed_rank(self) -> bool:
        return bool(self._receive_buffer[:, _FAILED_COLUMN].any())

    def _raise_on_all_ranks(self, local_error: BaseException | None) -> None:
        """Raise the lowest failed rank's error, marked so that only rank 0 prints it."""
        with self.defer_signals():
            local = None if local_error is None else _to_picklable_error(local_error)
            errors = self.all_gather(local)
        rank, error = next((rank, error) for rank, error in enumerate(errors) if error is not None)
        is_expected = isinstance(local_error, Error | OSError | MemoryError | KeyboardInterrupt)
        if local_error is not None and (self.is_root or not is_expected):
            return  # `local_error` propagates unchanged, so that a bug keeps its traceback
        if isinstance(error, int):
            raise Interrupted(error) from None
        if rank:
            error.args = (f"rank {rank}: {error}",)
        error.is_reported = not self.is_root
        raise error from local_error

    @contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Within the block a signal only sets `received_signal`, so ranks can stop consistently."""
        self._is_deferring_signals = True
        try:
            yield
        finally:
            self._is_deferring_signals = False

    def all_gather_scalars(self, *values: float) -> np.ndarray:
        self._begin_gather(values)
        self._end_gather()
        return self._read_gathered_values()[:, : len(values)]

    def _begin_gather(self, values: Sequence[float], has_failed: bool = False) -> None:
        row = has_failed, self._local_signal, *values
        self._send_buffer[: len(row)] = row
        self._pending_request = self._comm.Iallgather(self._send_buffer, self._receive_buffer)
        self.bytes_sent += self._send_buffer.nbytes * (self.size - 1)

    def _end_gather(self) -> None:
        assert self._pending_request is not None
        self._wait_for_request(self._pending_request, _MAX_SLEEP_SECONDS)
        self._pending_request = None

    def _read_gathered_values(self) -> np.ndarray:
        """Return the last gather's values, or raise if a rank reported a failure or a signal."""
        if self._has_failed_rank():
            raise _RemoteRankError
        self.received_signal = int(self._receive_buffer[:, _SIGNAL_COLUMN].max())
        if self.received_signal and not self._is_deferring_signals:
            raise Interrupted(self.received_signal)
        return self._receive_buffer[:, _FIRST_VALUE_COLUMN:].copy()

    @contextmanager
    def sum_progress(self, callback: Callable[..., None]) -> Iterator[Callable[..., None]]:
        """Each gather starts with a flag for whether the rank is still inside the block."""
        latest_values: Sequence[float] = ()
        next_gather_time = 0.0

        def report_progress(*values: float) -> None:
            nonlocal latest_values, next_gather_time
            latest_values = values
            if self._pending_request is None:
                if time.perf_counter() >= next_gather_time:
                    self._begin_gather((True, *values))
            elif self._pending_request.Test():
                self._pending_request = None
                next_gather_time = time.perf_counter() + _PROGRESS_INTERVAL_SECONDS
                callback(*self._read_gathered_values().sum(axis=0)[1:])

        self._send_buffer[:] = 0
        yield report_progress
        if self._pending_request is not None:
            self._end_gather()
            self._read_gathered_values()
        active_rank_count = 1
        while active_rank_count:
            self._begin_gather((False, *latest_values))
            self._end_gather()
            active_rank_count, *sums = self._read_gathered_values().sum(axis=0)
            callback(*sums)

    def all_gather[T](self, value: T, *, to_all: bool = True) -> list[T]:
        data = np.frombuffer(pickle.dumps(value), np.uint8)
        sizes = self.all_gather_scalars(len(data))[:, 0].astype(np.int64)
        is_receiver = to_all | (np.arange(self.size) == 0)
        buffers = [np.empty(size, np.uint8) for size in sizes] if is_receiver[self.rank] else []
        block_size = max(self._max_gather_bytes // self.size, 1)
        for start in range(0, sizes.max(), block_size):
            block = slice(start, start + block_size)
            counts = np.outer(np.clip(sizes - start, 0, block_size), is_receiver)
            received = np.empty(counts[:, self.rank].sum(), np.uint8)
            self._transfer_rows(data[block], received, counts, is_broadcast=True)
            chunks = np.split(received, counts[:-1, self.rank].cumsum())
            for buffer, chunk in zip(buffers, chunks, strict=False):
                buffer[block] = chunk
        return [pickle.loads(buffer.data) for buffer in buffers]

    def broadcast_rows(self, rows: np.ndarray, out: np.ndarray, counts: np.ndarray) -> None:
        """Fill `out` with the other ranks' `rows` in rank order. Rank r has `counts[r]` rows."""
        self._transfer_rows(rows, out, counts[:, np.newaxis] * self._is_remote, is_broadcast=True)

    def exchange_rows(self, rows: np.ndarray, out: np.ndarray, counts: np.ndarray) -> None:
        """Rank a sends its next `counts[a, b]` rows to each other rank b, in order of b."""
        self._transfer_rows(rows, out, counts * self._is_remote, is_broadcast=False)

    def _transfer_rows(
        self, rows: np.ndarray, out: np.ndarray, counts: np.ndarray, is_broadcast: bool
    ) -> None:
        """With `is_broadcast`, every receiver gets rows from the start of `rows`.

        Iallgatherv would suffice for that, but mpi4py frees its counts while MPI may read them.
        """
        sizes = counts * rows.itemsize * math.prod(rows.shape[1:])
        send_sizes, receive_sizes = sizes[self.rank].tolist(), sizes[:, self.rank].tolist()
        offsets = [0] * self.size if is_broadcast else None
        self.all_gather_scalars()
        request = self._comm.Ialltoallv(
            [rows, (send_sizes, offsets), MPI.BYTE], [out, receive_sizes, MPI.BYTE]
        )
        self._wait_for_request(request)
        self.bytes_sent += sum(send_sizes) - send_sizes[self.rank]

    def resolve_thread_count(self, thread_count: int | None) -> int:
        affinity, core_count = CpuAffinity.from_current_process(), count_usable_cores()
        affinities = self.all_gather(affinity)
        if self.is_root:
            warn_about_cpu_binding(affinities, thread_count)
        colocated_rank_count = affinities.count(affinity)
        thread_count = thread_count or max(core_count // colocated_rank_count, 1)
        self._is_oversubscribed = thread_count * colocated_rank_count > core_count
        return thread_count

    def _wait_for_request(self, request: MPI.Request, max_sleep_seconds: float = 0) -> None:
        """Poll with backoff. MPI_Wait spins, which starves the awaited rank on a shared core."""
        start_time = time.perf_counter()
        while not request.Test():
            elapsed = time.perf_counter() - start_time
            if self._is_oversubscribed or (max_sleep_seconds and elapsed > _YIELD_SECONDS):
                time.sleep(min(elapsed / 8, max_sleep_seconds) + _MIN_SLEEP_SECONDS)
            else:
                os.sched_yield()


def _to_picklable_error(error: BaseException) -> Error | int:
    """Return an error that other ranks can raise, or the signal number of an interrupt."""
    if isinstance(error, KeyboardInterrupt):
        return int(getattr(error, "signal", signal.SIGINT))
    if isinstance(error, Error):
        return error
    return TrainingError(f"{type(error).__name__}: {error}")
