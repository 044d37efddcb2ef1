"""The trainer's bookkeeping, with a stub engine."""

import math
import threading

import pytest
from planted import build_model

from fastw2v.engines.base import TrainingEngine
from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.errors import DivergedError, TrainingError
from fastw2v.model.state import JobMetrics
from fastw2v.training.trainer import Trainer


class StubEngine(TrainingEngine):
    """Calls `compute_loss` for each job, and polls the observer after it."""

    def __init__(self, model, compute_loss=lambda: 1.0):
        self._state, self._compute_loss = model.state, compute_loss

    def run_jobs(self, stop, observer):
        while self._state.completed_jobs < stop:
            assert not self._state.is_consistent
            observer.record_jobs(JobMetrics(self._compute_loss(), 1, 3), seconds=0.5)
            if not observer.should_continue():
                return

    def evaluate_loss(self, table):
        return JobMetrics(0.25, 1, 3)


@pytest.fixture
def model():
    model = build_model([list("abc")], epochs=3)
    assert model.state.schedule.chunk_count == 1
    return model


def raise_error():
    raise RuntimeError("injected")


def test_train_records_epochs_and_checkpoints_only_consistent_weights(model):
    state, checkpoints = model.state, []
    Trainer(
        model,
        StubEngine(model),
        is_checkpoint_due=lambda: True,
        save_checkpoint=lambda: checkpoints.append((state.completed_jobs, state.is_consistent)),
    ).train()
    assert checkpoints == [(1, True), (2, True)]
    metrics = [(epoch.training_loss, epoch.sample_loss, epoch.seconds) for epoch in state.epochs]
    assert metrics == [(1.0, 0.25, 0.5)] * 3


def test_progress_callback_error_stops_training_with_consistent_state(model):
    with pytest.raises(RuntimeError, match="injected"):
        Trainer(model, StubEngine(model), report_progress=raise_error).train()
    assert model.state.is_consistent and model.state.completed_jobs == 1


@pytest.mark.parametrize(
    "compute_loss, error_type", [(raise_error, RuntimeError), (lambda: math.nan, DivergedError)]
)
def test_engine_error_or_divergence_leaves_state_inconsistent(model, compute_loss, error_type):
    with pytest.raises(error_type):
        Trainer(model, StubEngine(model, compute_loss)).train()
    assert not model.state.is_consistent


def test_failure_to_start_thread_leaves_state_consistent(model, monkeypatch):
    trainer = Trainer(model, HogwildEngine(model, 1))
    trainer.run_jobs(1)
    monkeypatch.setattr(threading.Thread, "start", lambda _: raise_error())
    with pytest.raises(TrainingError, match="lower --threads"):
        trainer.run_jobs(3)
    assert model.state.is_consistent and model.state.completed_jobs == 1
