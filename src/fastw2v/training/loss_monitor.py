"""A loss that is comparable between epochs, because it is evaluated on a fixed corpus sample.

The training loss is biased low at a high learning rate, since the weights have just been fitted to
the neighboring windows and negatives. It can rise as the rate falls, though the vectors improve.
"""

import logging
import math

import numpy as np

from fastw2v.engines.base import TrainingEngine
from fastw2v.model.base import Model
from fastw2v.model.schedule import JOB_DTYPE
from fastw2v.system.communicator import Communicator

log = logging.getLogger(__name__)

_TARGET_EVALUATION_COUNT, _MAX_EVALUATION_COUNT, _MAX_LOG_LINE_COUNT = 10, 100, 20  # per run
# One corpus entry in _SAMPLING_RATIO is sampled, within the size limits, in evenly spaced segments.
_SAMPLING_RATIO, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE, _SEGMENT_SIZE = 600, 1024, 32_768, 128


class LossMonitor:
    """Sets and logs the `sample_loss` of completed epochs.

    Evaluation requires a paused engine, so the trainer stops it at `next_evaluation_job`. MPI ranks
    pause after every round, and a stop would force a merge of all rows; so rank 0 evaluates between
    rounds instead, on its own shard.
    """

    def __init__(self, model: Model, engine: TrainingEngine, communicator: Communicator) -> None:
        self._state, self._engine, self._communicator = model.state, engine, communicator
        self._is_evaluating = model.supports_sample_loss and communicator.is_root
        self._sample_jobs = _create_sample_jobs(model)
        if self._is_evaluating:
            engine.evaluate_loss(self._sample_jobs[:0])  # compiles
        # The sample is a larger fraction of a small corpus, which is evaluated less often.
        length, epoch_count = model.state.schedule.length, model.state.schedule.epochs
        interval = min(
            _SAMPLING_RATIO * _MIN_SAMPLE_SIZE / length, epoch_count / _TARGET_EVALUATION_COUNT
        )
        self._epoch_interval = math.ceil(max(interval, epoch_count / _MAX_EVALUATION_COUNT))
        self._logged_epoch_count = self._count_due_epochs()

    @property
    def next_evaluation_job(self) -> int:
        schedule = self._state.schedule
        if not self._is_evaluating or self._communicator.is_distributed:
            return schedule.job_count
        epoch_count = min(self._logged_epoch_count + self._epoch_interval, schedule.epochs)
        return epoch_count * schedule.chunk_count

    def record_losses(self, is_paused: bool) -> None:
        """Evaluate and log the epochs that are due. `is_paused` is whether the engine is idle."""
        start, stop = self._logged_epoch_count, self._count_due_epochs()
        epochs = self._state.epochs[start:stop]
        if self._is_evaluating and epochs:
            if not (is_paused or self._communicator.is_distributed):
                return
            metrics = self._engine.evaluate_loss(self._sample_jobs)
            if metrics.prediction_count:
                for epoch in epochs:
                    epoch.sample_loss = metrics.total_loss / metrics.prediction_count
        self._logged_epoch_count = stop
        epoch_count, interval = self._state.schedule.epochs, self._epoch_interval
        log_interval = math.ceil(epoch_count / _MAX_LOG_LINE_COUNT / interval) * interval
        for number, epoch in enumerate(epochs, start + 1):
            if number % log_interval == 0 or number == epoch_count:
                log.info("epoch %d of %d: loss %.4f", number, epoch_count, epoch.reported_loss)

    def broadcast_losses(self) -> None:
        """Copy rank 0's sample losses to all ranks."""
        epochs = self._state.epochs
        losses = self._communicator.broadcast(lambda: [epoch.sample_loss for epoch in epochs])
        for epoch, loss in zip(epochs, losses, strict=True):
            epoch.sample_loss = loss

    def _count_due_epochs(self) -> int:
        """Return the completed epoch count, rounded down to the evaluation interval."""
        count = self._state.completed_jobs // self._state.schedule.chunk_count
        return count if self._state.is_finished else count - count % self._epoch_interval


def _create_sample_jobs(model: Model) -> np.ndarray:
    """Return jobs with a learning rate of 0, whose random draws differ from every epoch's."""
    length, schedule = model.corpus.id_file.length, model.state.schedule
    sample_size = min(max(length // _SAMPLING_RATIO, _MIN_SAMPLE_SIZE), _MAX_SAMPLE_SIZE, length)
    segment_size = min(_SEGMENT_SIZE, schedule.chunk_size)
    jobs = np.zeros(math.ceil(sample_size / segment_size), JOB_DTYPE)
    bounds = model.corpus.shard_offset + np.linspace(0, length, len(jobs) + 1).astype(np.int64)
    jobs["start"], jobs["stop"] = bounds[:-1], np.minimum(bounds[:-1] + segment_size, bounds[1:])
    jobs["epoch"] = schedule.epochs
    return jobs
