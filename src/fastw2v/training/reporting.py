"""Progress callbacks, the summary line and the JSON report of a training run."""

import json
import logging
import time
from itertools import chain
from typing import Any

from fastw2v.io.outputs import FileType, StrPath, open_output
from fastw2v.model.base import Model
from fastw2v.model.info import ModelInfo
from fastw2v.model.state import TrainingState
from fastw2v.progress import Progress, ProgressCallback

log = logging.getLogger(__name__)

REPORT_FILE_TYPE = FileType("report")


class Reporter:
    def __init__(self, progress_callback: ProgressCallback) -> None:
        self._progress_callback = progress_callback
        self._phase_seconds: dict[str, float] = {}
        self._phase_start = time.perf_counter()
        self._first_job = 0  # above 0 in a resumed run

    def end_phase(self, name: str) -> None:
        """Record the time since the previous phase ended under `name`."""
        now = time.perf_counter()
        self._phase_seconds[name], self._phase_start = now - self._phase_start, now

    def begin_training(self, model: Model) -> None:
        self.end_phase("prepare")
        self._first_job = model.state.completed_jobs
        self.report_progress(model)

    def report_progress(self, model: Model) -> None:
        """Call the progress callback, with the latest sample loss or else the training loss."""
        schedule, epochs = model.state.schedule, list(model.state.epochs)
        completed_jobs = model.state.completed_jobs
        token_count = _count_processed_tokens(model, completed_jobs)
        losses = chain(
            (epoch.sample_loss for epoch in reversed(epochs) if epoch.sample_loss),
            (epoch.training_loss for epoch in reversed(epochs) if epoch.predictions),
        )
        progress = Progress(
            phase="training",
            done=token_count,
            total=_count_processed_tokens(model, schedule.job_count),
            unit="words",
            words=token_count,
            epoch=len(epochs) or 1,
            rate=float(schedule.compute_learning_rate(completed_jobs)),
            loss=next(losses, None),
        )
        self._progress_callback(progress)

    def log_summary(self, model: Model, output: StrPath | None) -> None:
        state, resolved_settings = model.state, model.state.resolved_settings
        token_count = _count_processed_tokens(model, state.completed_jobs - self._first_job)
        log.info(
            "%s%s words x %d from %s tokens in %.1f s (%s words/s; %s; loss %.4f)",
            "" if output is None else f"{output}: ",
            f"{len(model.corpus.vocabulary):,}",
            state.settings["dim"],
            f"{model.corpus.corpus_tokens:,}",
            sum(self._phase_seconds.values()),
            f"{token_count / self._phase_seconds['train']:,.0f}",
            ", ".join(
                f"{name} {_format_value(value)}" for name, value in resolved_settings.items()
            ),
            state.epochs[-1].reported_loss,
        )

    def write_report(
        self, path: StrPath, state: TrainingState, info: ModelInfo, engine_fields: dict[str, Any]
    ) -> None:
        report = {
            "settings": info.settings,
            "vocab_size": len(info.counts),
            "corpus_tokens": info.corpus_tokens,
            "seconds": self._phase_seconds,
            "epochs": [
                {"loss": epoch.reported_loss, "training_loss": epoch.training_loss}
                | {key: getattr(epoch, key) for key in ("tokens", "predictions", "seconds")}
                for epoch in state.epochs
            ],
        }
        with open_output(path) as stream:
            stream.write(json.dumps(report | engine_fields, indent=2).encode() + b"\n")


def _format_value(value: Any) -> str:
    return format(value, {float: ".3g", int: ","}.get(type(value), ""))


def _count_processed_tokens(model: Model, job_count: int) -> int:
    """Return the number of corpus tokens, before subsampling, in `job_count` jobs."""
    return job_count * model.corpus.corpus_tokens // model.state.schedule.chunk_count
