"""Helpers that interrupt a training run, or wait for one in another process."""

import time
from pathlib import Path


def interrupt_training(progress):
    """A progress callback that raises `KeyboardInterrupt` once a job has completed."""
    if progress.phase == "training" and progress.done:
        raise KeyboardInterrupt


def wait_for_file(path, process, timeout=300):
    """Poll until `path` exists; fail if `process` exits or `timeout` seconds pass first."""
    deadline = time.monotonic() + timeout
    while not Path(path).exists():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
