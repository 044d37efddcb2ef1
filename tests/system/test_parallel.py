import itertools
import threading

import pytest

from fastw2v.system.parallel import map_buffered


@pytest.mark.parametrize("worker_count", [0, 1, 3])
def test_map_buffered_preserves_order_and_bounds_read_ahead(worker_count):
    items = itertools.count()
    results = map_buffered(str, items, worker_count)
    assert list(itertools.islice(results, 50)) == list(map(str, range(50)))
    results.close()
    assert next(items) <= 50 + 2 * worker_count + 1


def test_map_buffered_cancels_running_calls_when_closed():
    started, cancelled, outcomes = threading.Event(), threading.Event(), []

    def wait_for_cancellation(index):
        if index:
            started.set()
            outcomes.append(cancelled.wait(60))

    results = map_buffered(wait_for_cancellation, range(100), 1, cancelled.set)
    next(results)
    assert started.wait(60)
    results.close()
    assert outcomes == [True]


def test_map_buffered_reports_thread_start_failure_as_memory_error(monkeypatch):
    def fail_to_start(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", fail_to_start)
    with pytest.raises(MemoryError):
        list(map_buffered(str, range(3), 1))
