"""Parallel matrix computations, with single-threaded BLAS and protection against `fork`.

BLAS threads parallelize only the matrix products, and stall on each product whenever another
process occupies a core. Jobs therefore run on a thread pool, with BLAS run_job to one thread.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from itertools import takewhile
from typing import Any

from fastw2v.system.parallel import map_in_threads
from fastw2v.system.resources import count_usable_cores

_fork_lock = threading.RLock()  # held during a fork, so that no thread enters `block_fork`
_fork_blocking_threads: set[int] = set()  # ids of the threads inside `block_fork`


@contextmanager
def block_fork() -> Iterator[None]:
    """Make `os.fork` wait until the block ends. Threads may enter concurrently, but not nest.

    A child inherits each held lock without the thread that would release it. OpenBLAS also stops
    its threads for a fork, so a matrix product in progress would never finish.
    """
    thread_id = threading.get_ident()
    try:
        with _fork_lock:
            _fork_blocking_threads.add(thread_id)
        yield
    finally:
        _fork_blocking_threads.discard(thread_id)


def _wait_for_blocking_threads() -> None:
    _fork_lock.acquire()
    while _fork_blocking_threads - {threading.get_ident()}:
        time.sleep(0.001)


def _reset_fork_lock() -> None:
    global _fork_lock
    _fork_lock = threading.RLock()
    _fork_blocking_threads.clear()


os.register_at_fork(
    before=_wait_for_blocking_threads,
    after_in_parent=lambda: _fork_lock.release(),
    after_in_child=_reset_fork_lock,
)


_ACCELERATE_PATH = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_ACCELERATE_SINGLE_THREADED = 1

_worker_state = threading.local()
_limit_lock = threading.Lock()  # a BLAS limit may be process-wide, so restore it in order
_active_limits: list[Any] = []  # the limit in force, if any


def _reset_limit_after_fork() -> None:
    """Reset the lock and the limit, whose owning thread does not exist in the child."""
    global _limit_lock
    _limit_lock = threading.Lock()
    _restore_limit()


os.register_at_fork(after_in_child=_reset_limit_after_fork)


@cache
def _get_blas_controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _load_accelerate() -> Any:
    """Return Apple's BLAS, which threadpoolctl cannot limit, if it has macOS 15's thread API."""
    library = ctypes.CDLL(_ACCELERATE_PATH) if sys.platform == "darwin" else None
    return library if hasattr(library, "BLASSetThreading") else None


def _set_accelerate_threading(mode: int) -> int:
    """Set the calling thread's mode, and return its previous one."""
    if (accelerate := _load_accelerate()) is None:
        return mode
    previous = accelerate.BLASGetThreading()
    accelerate.BLASSetThreading(mode)
    return previous


def _limit_worker_thread() -> None:
    """Limit BLAS in this thread, since Accelerate, MKL and OpenMP limits are thread-local."""
    _set_accelerate_threading(_ACCELERATE_SINGLE_THREADED)
    with block_fork():
        _get_blas_controller().limit(limits=1)


def _restore_limit() -> None:
    with block_fork():
        if _active_limits:
            _active_limits.pop().restore_original_limits()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Make BLAS single-threaded in the calling thread. With some builds this is process-wide."""
    with _limit_lock:
        accelerate_mode = _set_accelerate_threading(_ACCELERATE_SINGLE_THREADED)
        try:
            with block_fork():
                _active_limits.append(_get_blas_controller().limit(limits=1))
            yield
        finally:
            _restore_limit()
            _set_accelerate_threading(accelerate_mode)


def get_blas_thread_count() -> int:
    """Return the number of usable cores, capped by OMP_NUM_THREADS."""
    with suppress(KeyError, ValueError):
        if (requested := int(os.environ["OMP_NUM_THREADS"].split(",")[0])) > 0:
            return min(requested, count_usable_cores())
    return count_usable_cores()


def map_blas_jobs[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job]
) -> list[Result]:
    """Map `function` over `jobs` on `get_blas_thread_count()` threads."""
    if len(jobs) < 2 or (thread_count := get_blas_thread_count()) < 2:
        return list(map(function, jobs))
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(thread_count, initializer=_initialize_worker, initargs=(cancelled,))
    with limit_blas_threads(), pool:
        try:
            return list(pool.map(function, jobs))
        finally:
            cancelled.set()


def map_deterministic_blas_jobs[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job]
) -> list[Result]:
    """Map `function` over `jobs`, with results that are independent of the thread count."""

    limited_threads = set()

    def run_job(job: Job) -> Result:
        if (thread := threading.current_thread()) not in limited_threads:
            limited_threads.add(thread)
            _limit_worker_thread()
        return function(job)

    with limit_blas_threads():
        return list(map_in_threads(run_job, jobs))


def _initialize_worker(cancelled: threading.Event) -> None:
    _worker_state.cancelled = cancelled
    _limit_worker_thread()


def iter_until_cancelled[Step](steps: Iterable[Step]) -> Iterator[Step]:
    """Yield `steps` until the enclosing `map_blas_jobs` exits, as it does on Ctrl-C."""
    cancelled = getattr(_worker_state, "cancelled", None)
    return takewhile(lambda _: cancelled is None or not cancelled.is_set(), steps)
