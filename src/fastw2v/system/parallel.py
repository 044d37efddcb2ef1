"""Ordered, lazy `map` over threads or processes, with a bounded number of items in flight."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, override

from fastw2v.system.resources import count_usable_cores
from fastw2v.system.signals import STOP_SIGNALS

_MAX_WORKERS = 8  # beyond this, memory bandwidth or the consuming thread is the bottleneck

_max_threads: ContextVar[int | None] = ContextVar("max_threads", default=None)


@contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Limit `map_in_threads` to `thread_count` threads instead of all usable cores."""
    with _max_threads.set(thread_count):
        yield


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> Generator[R]:
    """Map a `function` that releases the GIL over `items`, within the `limit_threads` limit."""
    worker_count = min(_max_threads.get() or count_usable_cores(), _MAX_WORKERS, len(items))
    return map_buffered(function, items, worker_count if worker_count > 1 else 0)


def map_buffered[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    worker_count: int,
    cancel: Callable[[], None] = lambda: None,
) -> Generator[R]:
    """Map `function` over `items` on `worker_count` threads, or on the calling thread if it is 0.

    `items` is consumed on the calling thread, where a signal can interrupt a blocked read. If
    iteration ends early, `cancel` is called so that running calls can return early.
    """
    if worker_count == 0:
        yield from map(function, items)
        return
    pool = _ThreadPool(worker_count)
    try:
        yield from pool.map(function, items, buffersize=2 * worker_count + 1)
    except BaseException:
        cancel()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


class _ThreadPool(ThreadPoolExecutor):
    @override
    def submit[R](self, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        try:
            return super().submit(function, *args, **kwargs)
        except RuntimeError as error:  # a memory limit prevents allocating the thread's stack
            raise MemoryError(error) from error


def map_in_processes[T, R](
    function: Callable[[T], R], items: Iterable[T], process_count: int
) -> Generator[R]:
    """Map a `function` that holds the GIL over `items`, in `process_count` worker processes.

    Unlike `multiprocessing`, loky does not import the caller's main script in each worker.
    """
    import multiprocessing.resource_tracker

    if (
        process_count < 2 or multiprocessing.current_process().daemon
    ):  # a daemon cannot have children
        yield from map(function, items)
        return
    from loky import ProcessPoolExecutor

    def call_in_process(item: T) -> R:
        with _block_signals():
            return pool.submit(function, item).result()

    with _block_signals():
        multiprocessing.resource_tracker.ensure_running()  # starting it later would reset the mask
        pool = ProcessPoolExecutor(
            process_count,
            initializer=_exit_with_parent,
            initargs=(os.getpid(),),
            env={"PYTHONSAFEPATH": "1"},
        )
    with pool:
        yield from map_buffered(call_in_process, items, process_count)


@contextmanager
def _block_signals() -> Iterator[None]:
    """Block stop signals. Child processes inherit the mask, so only the parent handles them."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, *STOP_SIGNALS))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _exit_with_parent(parent_pid: int) -> None:
    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()
