"""The training loop: job counting, divergence checks, cancellation and checkpoint timing."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fastw2v.engines.base import TrainingEngine
from fastw2v.errors import DivergedError, TrainingError
from fastw2v.model.base import Model
from fastw2v.model.state import EpochMetrics, JobMetrics, TrainingState
from fastw2v.system.communicator import SINGLE_PROCESS, Communicator
from fastw2v.system.parallel import map_in_threads
from fastw2v.system.signals import DeferredSignals, defer_signals
from fastw2v.training.loss_monitor import LossMonitor

# Multiples of the untrained loss above which a batch of jobs, or the last epoch, has diverged.
_MAX_JOB_LOSS_RATIO, _MAX_EPOCH_LOSS_RATIO = 50, 1.25
# A run has also diverged if its final loss exceeds this multiple of its lowest, plus this fraction
# of the untrained loss, which tolerates the noise in a loss near 0.
_MAX_LOSS_GROWTH, _LOSS_TOLERANCE = 2.0, 0.02
_MAX_WEIGHT_MAGNITUDE = 1e3
# In a few sentences, pretrained matrices can mispredict every window at any learning rate.
_MIN_PREDICTION_COUNT = 1000
_CHECK_BLOCK_ROW_COUNT = 4096  # so that a block stays in cache between `min` and `max`


class Trainer:
    """Drives `engine` as its `JobObserver`, and is the only writer of the state's progress.

    `state.is_consistent` is True only while the weights contain the updates of exactly
    `state.completed_jobs` jobs and have not diverged, so that they may be checkpointed.
    The constructor may compile a kernel.
    """

    def __init__(
        self,
        model: Model,
        engine: TrainingEngine,
        communicator: Communicator = SINGLE_PROCESS,
        *,
        report_progress: Callable[[], None] = lambda: None,
        is_checkpoint_due: Callable[[], bool] = lambda: False,
        save_checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        self._model, self._state, self._engine = model, model.state, engine
        self._report_progress = report_progress
        self._is_checkpoint_due, self._save_checkpoint = is_checkpoint_due, save_checkpoint
        self._loss_monitor = LossMonitor(model, engine, communicator)
        self._signals = DeferredSignals({})
        self._error: BaseException | None = None

    def train(self) -> None:
        """Run all remaining jobs.

        An exception from a signal handler or `report_progress` is raised once the engine has
        stopped with consistent weights.
        """
        state = self._state
        with defer_signals() as self._signals:
            try:
                while not (state.is_finished or self.is_cancelled):
                    stop = self._loss_monitor.next_evaluation_job
                    self._run_engine(stop)
                    self._loss_monitor.record_losses(is_paused=True)
                    if state.is_finished or (
                        state.completed_jobs >= stop and self.should_continue()
                    ):
                        continue
                    if not self.is_cancelled:  # so some rank stopped for a checkpoint
                        self._sync_to_host()
                        self._signals.call_interruptibly(self._save_checkpoint)
            finally:
                self._sync_to_host()
        if state.is_finished:
            check_convergence(self._model)
        if self._error:
            raise self._error
        self._loss_monitor.broadcast_losses()
        self._report_progress()

    def run_jobs(self, stop: int) -> None:
        """Train up to job `stop` without deferring signals, checkpointing or a final check."""
        self._run_engine(stop)
        self._sync_to_host()
        if self._error:
            raise self._error

    @property
    def is_cancelled(self) -> bool:
        return self._error is not None

    def cancel(self, error: BaseException) -> None:
        self._error = self._error or error

    def should_continue(self) -> bool:
        if not self.is_cancelled:
            try:
                self._signals.call_interruptibly(self._poll_progress)
            except BaseException as error:
                self.cancel(error)
        return not (self.is_cancelled or self._is_checkpoint_due())

    def record_jobs(self, metrics: JobMetrics, seconds: float) -> None:
        state = self._state
        if state.completed_jobs // state.schedule.chunk_count == len(state.epochs):
            state.epochs.append(EpochMetrics())
        max_loss = _MAX_JOB_LOSS_RATIO * self._model.untrained_loss * metrics.prediction_count
        if not metrics.total_loss <= max_loss:  # also true for NaN
            raise _create_divergence_error(state)
        state.epochs[-1].add_metrics(metrics, seconds)
        state.completed_jobs += metrics.job_count

    def record_overhead(self, seconds: float) -> None:
        if self._state.epochs:
            self._state.epochs[-1].seconds += seconds

    def _poll_progress(self) -> None:
        self._loss_monitor.record_losses(is_paused=False)
        self._report_progress()

    def _run_engine(self, stop: int) -> None:
        with _mark_inconsistent(self._state):
            self._engine.run_jobs(stop, self)

    def _sync_to_host(self) -> None:
        if self._state.is_consistent:
            with _mark_inconsistent(self._state):
                self._engine.sync_to_host()


@contextmanager
def _mark_inconsistent(state: TrainingState) -> Iterator[None]:
    """Clear `state.is_consistent` during the block, and permanently if the block raises."""
    state.is_consistent = False
    yield
    state.is_consistent = True


def check_convergence(model: Model) -> None:
    """Raise an error, and mark the state inconsistent, if a finished run's weights are unusable."""
    state = model.state
    # Not `sample_loss`, which a few mispredicted windows can multiply in a converged run.
    losses = [epoch.training_loss for epoch in state.epochs if epoch.predictions]
    if not losses:
        state.is_consistent = False
        raise TrainingError("subsampling left no two words together; raise --sample, or give 0")
    last_epoch = state.epochs[-1]
    is_small_update = (
        state.has_pretrained_outputs and last_epoch.predictions < _MIN_PREDICTION_COUNT
    )
    max_loss = math.inf if is_small_update else _MAX_EPOCH_LOSS_RATIO * model.untrained_loss
    if not (
        _has_bounded_weights(state)
        and last_epoch.training_loss <= max_loss
        and losses[-1] <= _MAX_LOSS_GROWTH * min(losses) + _LOSS_TOLERANCE * model.untrained_loss
    ):
        state.is_consistent = False
        raise _create_divergence_error(state)


def _has_bounded_weights(state: TrainingState) -> bool:
    limit = _MAX_WEIGHT_MAGNITUDE / (1 if state.input_scales is None else state.input_scales.min())
    blocks = [
        matrix[start : start + _CHECK_BLOCK_ROW_COUNT]
        for matrix in state.matrices.values()
        for start in range(0, len(matrix), _CHECK_BLOCK_ROW_COUNT)
    ]
    return all(map_in_threads(lambda rows: -limit < rows.min() <= rows.max() < limit, blocks))


def _create_divergence_error(state: TrainingState) -> DivergedError:
    return DivergedError(
        f"training diverged in epoch {len(state.epochs)}, and nothing was written; "
        f"lower --lr, which was {state.schedule.rate:g}"
    )
