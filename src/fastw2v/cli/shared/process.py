"""Process setup for every command: standard streams, logging, signals and exit codes."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn

import click

from fastw2v.errors import Error, FileError, Interrupted, SettingError
from fastw2v.escapes import escape_text
from fastw2v.io.streams import is_unbuffered
from fastw2v.system.signals import raise_on_stop_signals

log = logging.getLogger("fastw2v")

# Skip the garbage collection at exit, which would take a tenth of a short query's run time.
atexit.register(gc.freeze)


class _LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = "\n".join(map(escape_text, record.getMessage().split("\n")))
        return text if record.levelno < logging.WARNING else f"{record.levelname.lower()}: {text}"


class _ClosedStream(io.FileIO):
    """Replaces a standard stream that was closed at startup. Using it raises FileError."""

    def __init__(self, stream_name: str, mode: str) -> None:
        super().__init__(os.devnull, mode)
        self._error = FileError(f"{stream_name} is closed")

    def readinto(self, buffer: Any) -> int:
        raise self._error

    def write(self, data: Any) -> int:
        if data:
            raise self._error
        return 0


def _replace_closed_streams() -> None:
    """Occupy the descriptors of closed standard streams, so that no other file gets them."""
    if sys.stdin is None:
        sys.stdin = io.TextIOWrapper(
            io.BufferedReader(_ClosedStream("standard input", "r")), "utf-8"
        )
        os.set_inheritable(sys.stdin.fileno(), True)
    if sys.stdout is None:
        sys.stdout = io.TextIOWrapper(
            _ClosedStream("standard output", "w"), "utf-8", write_through=True
        )
        os.set_inheritable(sys.stdout.fileno(), True)
    if sys.stderr is None:
        sys.stderr = io.TextIOWrapper(io.FileIO(os.devnull, "w"), "utf-8")
        os.set_inheritable(sys.stderr.fileno(), True)


@contextmanager
def _defer_garbage_collection() -> Iterator[None]:
    """Importing Numba and loading words allocate many objects and no reference cycles."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        # This moves them to the oldest generation; otherwise the next allocation would scan them.
        gc.freeze()
        gc.unfreeze()
        gc.set_threshold(*thresholds)


@contextmanager
def configure_process() -> Iterator[None]:
    """Set up UTF-8 streams, logging to stderr, and signals that raise so that cleanup runs."""
    if sys.platform == "darwin":  # before macOS 15, the only limit on Accelerate's threads
        os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")
    # Idle OpenBLAS threads spin for 2 ** this many cycles. The default, 28, occupies every core
    # for a tenth of a second after NumPy is imported.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    _replace_closed_streams()
    if is_unbuffered(sys.stdout):
        sys.stdout = open(sys.stdout.fileno(), "w", buffering=1, closefd=False)  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_LogFormatter())
    with ExitStack() as stack:
        stack.callback(log.setLevel, log.level)
        stack.callback(log.removeHandler, handler)
        stack.enter_context(_defer_garbage_collection())
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        stack.enter_context(raise_on_stop_signals())
        yield


@contextmanager
def handle_errors() -> Iterator[None]:
    """Convert each expected exception to a short message and an exit code."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "fastw2v"
        _exit_with_error(2, f"{error.format_message()}\nSee '{command} --help'.")
    except Error as error:
        if not error.is_reported:
            log.error("%s", error)
        sys.exit(2 if isinstance(error, SettingError) else 1)
    except BrokenPipeError:
        _discard_stdout()
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        _discard_stdout()
        prefix = f"{error.filename}: " if error.filename else ""
        _exit_with_error(1, f"{prefix}{error.strerror or error}")
    except MemoryError as error:
        _exit_with_error(1, f"out of memory. {error}".strip())
    except Interrupted as interruption:
        if interruption.message:
            log.warning("%s", interruption.message)
        sys.exit(128 + interruption.signal)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _exit_with_error(exit_code: int, message: str) -> NoReturn:
    log.error("%s", message)
    sys.exit(exit_code)


def _discard_stdout() -> None:
    """If stdout cannot be flushed, redirect it so that the flush at exit does not fail too."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
