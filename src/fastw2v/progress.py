"""Progress reporting for long-running jobs."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """A snapshot of one phase. Callbacks receive it on the thread that started the job."""

    phase: str
    done: int
    total: int | None  # None for a pipe
    unit: str  # "B" or "words"
    words: int = 0  # tokens handled in this phase, before subsampling
    epoch: int | None = None  # counted from 1
    rate: float | None = None  # the learning rate
    loss: float | None = None


ProgressCallback = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """Do nothing; the default progress callback."""
