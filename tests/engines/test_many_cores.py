"""Hogwild when all of its threads run at once."""

import pytest
from interleaved import InterleavedHogwild
from planted import build_model, generate_prose

from fastw2v.training.trainer import Trainer

LINES = generate_prose(3000, size=400)


def compute_final_loss(thread_count):
    """Train the first 30 epochs of a run that is long enough for `threads` to have private rows."""
    model = build_model(LINES, dim=32, lr=0.05, sample=1e-3, epochs=2000)
    engine = InterleavedHogwild(model, thread_count)
    assert engine.thread_count == thread_count
    Trainer(model, engine).run_jobs(30 * model.state.schedule.chunk_count)
    return model.state.epochs[-1].training_loss


@pytest.mark.parametrize("thread_count", [16, 32, 64])
def test_concurrent_threads_reach_the_loss_of_one_thread(thread_count):
    assert compute_final_loss(thread_count) == pytest.approx(compute_final_loss(1), rel=0.05)


def test_emulation_oscillates_without_the_progress_limit(monkeypatch):
    monkeypatch.setattr("fastw2v.engines.merge.MAX_PROGRESS", float("inf"))
    assert compute_final_loss(16) > 2 * compute_final_loss(1)
