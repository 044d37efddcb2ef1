"""Limits on Apple's BLAS. macOS is simulated, with a mock of the library."""

import os
import sys
import threading

import pytest

from fastw2v.cli.shared.process import configure_process
from fastw2v.system import blas
from fastw2v.system.parallel import limit_threads


class MockAccelerate(threading.local):
    mode = 0

    def BLASGetThreading(self):
        return self.mode

    def BLASSetThreading(self, mode):
        self.mode = mode


@pytest.mark.parametrize("thread_count", [1, 2])
def test_each_job_limits_accelerate_and_the_callers_mode_is_restored(monkeypatch, thread_count):
    accelerate = MockAccelerate()
    monkeypatch.setattr(blas, "_load_accelerate", lambda: accelerate)
    with limit_threads(thread_count):
        assert blas.map_deterministic_blas_jobs(lambda _: accelerate.mode, range(4)) == [1] * 4
    with blas.limit_blas_threads():
        assert accelerate.mode == 1
    assert accelerate.mode == 0


@pytest.mark.parametrize(("platform", "expected"), [("darwin", "1"), ("linux", None)])
def test_command_line_sets_the_environment_variable_on_macos(monkeypatch, platform, expected):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(sys, "platform", platform)
    with configure_process():
        assert os.environ.get("VECLIB_MAXIMUM_THREADS") == expected
