"""The interface between the trainer and the engines."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

import numpy as np

from fastw2v.model.state import JobMetrics


class JobObserver(Protocol):
    """Receives an engine's results and decides when it stops. `Trainer` implements this."""

    @property
    def is_cancelled(self) -> bool:
        """Whether the engine must stop promptly, even if that changes a seeded result."""

    def record_jobs(self, metrics: JobMetrics, seconds: float) -> None:
        """Count the next `metrics.job_count` jobs as completed. They must be in one epoch."""

    def record_overhead(self, seconds: float) -> None:
        """Add time spent outside jobs, such as merging, to the current epoch."""

    def should_continue(self) -> bool:
        """Return False if the engine is to stop. It then stays False until `run_jobs` returns."""

    def cancel(self, error: BaseException) -> None:
        """End training with `error`, which is raised after the engine has stopped."""


class TrainingEngine(ABC):
    """Runs a model's jobs. The constructor compiles the kernels, while signals are not deferred."""

    thread_count: int
    jobs_per_round = 1  # `run_jobs` stops only at a round boundary

    @abstractmethod
    def run_jobs(self, stop: int, observer: JobObserver) -> None:
        """Run the jobs from `state.completed_jobs` up to `stop`, and record them with `observer`.

        `observer.should_continue` is polled several times a second. On return, the weights contain
        the updates of exactly the recorded jobs. After an exception they are undefined, so an error
        that leaves them intact is passed to `observer.cancel` instead.
        """

    @abstractmethod
    def evaluate_loss(self, table: np.ndarray) -> JobMetrics:
        """Return the metrics of the jobs in `table`, whose learning rates must be 0.

        The first call may compile a kernel; an empty `table` does only that.
        """

    def sync_to_host(self) -> None:  # noqa: B027
        """Update the state's matrices from any copies of them in device memory."""

    def sync_from_host(self) -> None:  # noqa: B027
        """Update the engine's copies after the state's matrices were modified on all ranks."""

    def get_report_fields(self) -> dict[str, Any]:
        """Return additional fields for the JSON report. Under MPI this is a collective call."""
        return {}
