"""Progress bars, for a terminal or a notebook."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any

from fastw2v.progress import Progress, ProgressCallback, ignore_progress

_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
_UNBOUNDED_BAR_FORMAT = "{desc} {n_fmt}{unit} {elapsed}{postfix}"
_ELAPSED_TIME_DELAY = 0.3  # seconds; a shorter wait would only flicker

_active_tqdm: ContextVar[Any] = ContextVar("active_tqdm", default=None)


class _ProgressBars:
    """A progress callback that shows one tqdm bar per phase."""

    def __init__(self, tqdm: Any) -> None:
        self._tqdm = tqdm
        self._bar: Any = None
        self._phase = ""
        self._phase_start = (0.0, 0)

    def __call__(self, progress: Progress) -> None:
        if self._bar is None or progress.phase != self._phase:
            self.close()
            self._phase, self._phase_start = progress.phase, (time.perf_counter(), progress.words)
            self._bar = self._tqdm(
                desc=progress.phase,
                total=progress.total,
                initial=progress.done,
                unit=progress.unit,
                unit_scale=True,
                bar_format=_BAR_FORMAT if progress.total else _UNBOUNDED_BAR_FORMAT,
                dynamic_ncols=True,
                leave=False,
                smoothing=0.05,
            )
        start_time, start_words = self._phase_start
        details = []
        if progress.words > start_words:
            speed = (progress.words - start_words) / (time.perf_counter() - start_time)
            details.append(f"{self._tqdm.format_sizeof(speed)} words/s")
        if progress.rate is not None:
            details.append(f"rate {progress.rate:.4f}")
        if progress.loss is not None:
            details.append(f"loss {progress.loss:.3f}")
        if progress.epoch is not None:
            self._bar.set_description_str(f"epoch {progress.epoch}", refresh=False)
        self._bar.set_postfix_str(", ".join(details), refresh=False)
        self._bar.update(progress.done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def open_progress_bars(tqdm: Any) -> Iterator[ProgressCallback]:
    """Yield a callback that draws bars of the class `tqdm`, and enable `show_elapsed_time`."""
    with closing(_ProgressBars(tqdm)) as bars, _active_tqdm.set(tqdm):
        yield bars


@contextmanager
def show_elapsed_time(description: str) -> Iterator[Callable[[], object]]:
    """Yield a function that redraws a line with the elapsed time, if progress bars are open."""
    if (tqdm := _active_tqdm.get()) is None:
        yield lambda: None
        return
    options = {"bar_format": "{desc} {elapsed}", "delay": _ELAPSED_TIME_DELAY, "miniters": 0}
    with tqdm(desc=description, leave=False, **options) as line:
        yield lambda: line.update(0)


@contextmanager
def open_progress_callback(progress: ProgressCallback | bool | None) -> Iterator[ProgressCallback]:
    """Yield `progress` as a callback. True selects bars: notebook widgets if available, or text."""
    if progress is not True:
        yield progress or ignore_progress
        return
    from tqdm.auto import tqdm

    with open_progress_bars(tqdm) as bars:
        yield bars
