"""Wherever a run is interrupted, resuming it gives the bytes of an uninterrupted run."""

import os
import signal
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from planted import generate_grouped_lines, write_lines

import fastw2v
from fastw2v.engines.threads import ThreadEngine
from fastw2v.errors import Interrupted
from fastw2v.system.signals import defer_signals

OPTIONS = {"threads": 1, "seed": 3, "dim": 8, "epochs": 3}
OUTPUTS = ["v.bin", "v.bin.fastw2v"]


@pytest.fixture
def corpus(workdir):
    return write_lines(workdir / "corpus.txt", generate_grouped_lines(300, groups=3)).name


def train_and_read_outputs(corpus, **options):
    """Return the bytes of the outputs, and delete them."""
    fastw2v.train(corpus, "v.bin", **OPTIONS | options)
    contents = [Path(name).read_bytes() for name in OUTPUTS]
    for name in OUTPUTS:
        Path(name).unlink()
    return contents


@contextmanager
def trace_lines(function_names, callback):
    """Call `callback((function name, line))` before each line of the named functions."""

    def trace(frame, event, argument):
        name = frame.f_code.co_qualname.partition(".<locals>")[0]
        if name not in function_names:
            return None
        if event == "line":
            callback((name, frame.f_lineno))
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


# An exception on the last line of a `with` block skips `ZipFile.close`, whose finalizer then fails.
@pytest.mark.filterwarnings("ignore:.*ZipFile.__del__")
@pytest.mark.parametrize(
    "function_names",
    [
        {
            "ThreadEngine.run_jobs",
            "ThreadEngine.run_job_table",
            "ThreadEngine._record_completed_jobs",
            "_wait_for_threads",
            "Trainer.record_jobs",
            "_mark_inconsistent",
        },
        {"Trainer.train", "Trainer.should_continue", "LossMonitor.record_losses"},
        {
            "CheckpointManager.save_checkpoint",
            "CheckpointManager._write_checkpoint",
            "write_checkpoint",
        },
        {"build_result", "CheckpointManager.finalize_checkpoints"},
    ],
    ids=["counting jobs", "measuring the loss", "saving", "finishing"],
)
def test_run_resumes_exactly_after_sigterm_at_any_line(corpus, function_names):
    visits = Counter()
    with trace_lines(function_names, lambda location: visits.update([location])):
        expected = train_and_read_outputs(corpus, checkpoint_every=0)
    assert {name for name, _ in visits} == function_names
    for target, visit_count in visits.items():
        remaining = [min(visit_count, 2)]

        def send_signal(location, target=target, remaining=remaining):
            remaining[0] -= location == target
            if remaining == [0] and location == target:
                signal.raise_signal(signal.SIGTERM)

        try:
            with trace_lines(function_names, send_signal):
                actual = train_and_read_outputs(corpus, checkpoint_every=0)
        except Interrupted:
            actual = train_and_read_outputs(corpus, resume=True)
        assert actual == expected, target
        assert os.listdir() == [corpus], target


@pytest.mark.parametrize("options", [{}, {"subwords": True}, {"window_mode": "line"}], ids=str)
def test_resuming_at_every_job_boundary_is_exact(corpus, monkeypatch, options):
    expected = train_and_read_outputs(corpus, **options)
    run_jobs, resume_count = ThreadEngine.run_jobs, 0

    def run_one_job(engine, stop, observer):
        run_jobs(engine, engine._model.state.completed_jobs + 1, observer)
        signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(ThreadEngine, "run_jobs", run_one_job)
        while not Path("v.bin").exists():
            try:
                fastw2v.train(corpus, "v.bin", resume=True, **OPTIONS | options)
            except Interrupted:
                resume_count += 1
    assert resume_count >= 12
    assert [Path(name).read_bytes() for name in OUTPUTS] == expected


def test_exception_from_caller_signal_handler_is_deferred(corpus):
    expected = fastw2v.train(corpus, **OPTIONS).matrix
    signals = [signal.SIGTERM]

    def send_signal(location):
        if signals:
            signal.raise_signal(signals.pop())

    previous = signal.signal(signal.SIGTERM, handler := lambda *_: sys.exit(3))
    try:
        with pytest.raises(SystemExit), trace_lines({"Trainer.record_jobs"}, send_signal):
            fastw2v.train(corpus, "v.bin", **OPTIONS)
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert Path("v.bin.checkpoint").exists()
    assert np.array_equal(fastw2v.train(corpus, "v.bin", resume=True, **OPTIONS).matrix, expected)


def test_second_sigint_is_not_deferred():
    previous, steps = signal.signal(signal.SIGINT, signal.default_int_handler), []
    try:
        with pytest.raises(KeyboardInterrupt), defer_signals():
            for step in range(3):
                signal.raise_signal(signal.SIGINT)
                steps.append(step)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert steps == [0]
