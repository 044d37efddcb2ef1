"""Arguments, progress and interrupt handling shared by the training commands."""

import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from fastw2v.cli.shared.options import FILE_OR_DASH, add_output_option
from fastw2v.cli.shared.output import show_progress_bars
from fastw2v.config.run import DEFAULT_OUTPUT
from fastw2v.errors import Interrupted
from fastw2v.progress import ProgressCallback
from fastw2v.system.launcher import reject_uncoordinated_ranks

corpus_argument = click.argument("corpus", nargs=-1, required=True, type=FILE_OR_DASH)
vector_output_option = add_output_option(
    DEFAULT_OUTPUT, "The vector file; - is standard output, and a suffix such as .gz compresses."
)
# A name rather than an import, which would load NumPy for --help.
_DIAGNOSTICS_LOGGER = "fastw2v.tokenizers.diagnostics"


class _DiagnosticRecorder(logging.Handler):
    """Collects warnings about the corpus, and tracks whether another message followed them."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []
        self.is_diagnostic_last = True

    def emit(self, record: logging.LogRecord) -> None:
        self.is_diagnostic_last = record.name == _DIAGNOSTICS_LOGGER
        if self.is_diagnostic_last:
            self.messages.append(record.getMessage())


@contextmanager
def _repeat_diagnostics() -> Iterator[None]:
    """Log corpus warnings again at the end. The first copy lets the user stop a long run."""
    log, recorder = logging.getLogger("fastw2v"), _DiagnosticRecorder()
    log.addHandler(recorder)
    try:
        yield
    finally:
        log.removeHandler(recorder)
    if not recorder.is_diagnostic_last:
        for message in recorder.messages:
            log.warning("%s", message)


@contextmanager
def monitor_training() -> Iterator[ProgressCallback]:
    """Yield a progress callback, and put the resume command in the message of `Interrupted`."""
    if not click.get_current_context().params.get("distributed"):
        reject_uncoordinated_ranks()
    try:
        with _repeat_diagnostics(), show_progress_bars() as progress_callback:
            yield progress_callback
    except Interrupted as interruption:
        if interruption.resume_arguments:
            argv = ["fastw2v", *(word for word in sys.argv[1:] if word != "--resume")]
            end = argv.index("--") if "--" in argv else len(argv)
            argv[end:end] = interruption.resume_arguments
            action = "run on as many ranks" if "--distributed" in argv else "run"
            interruption.message = f"to resume, {action}: {shlex.join(argv)}"
        raise
