"""The exceptions that fastw2v raises. Each message states the cause and the remedy."""

from collections.abc import Sequence


class Error(Exception):
    """Base class of all errors that fastw2v raises deliberately."""

    is_reported = False  # True if another rank of an MPI job prints it


class SettingError(Error, ValueError):
    """An option is out of range, or conflicts with another."""


class CorpusError(Error):
    """The corpus cannot be read, or contains no training data."""


class EmptyCorpusError(CorpusError):
    """The corpus has no tokens."""


class FormatError(Error):
    """A vector or evaluation file is malformed, or a format cannot represent the data."""


class TableError(CorpusError, FormatError):
    """A table is malformed or lacks a column, whether it holds a corpus or other data."""


class FileError(Error):
    """A file cannot be opened, read or written."""


class BusyError(FileError):
    """Another run holds the lock on the output file."""


class TrainingError(Error):
    """Training cannot start or continue."""


class DivergedError(TrainingError):
    """The loss or the weights diverged."""


class WordError(Error, KeyError):
    """A query names a word that has no usable vector."""

    def __init__(self, message: str, unknown_words: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.unknown_words = unknown_words  # the words that are not in the vocabulary

    def __str__(self) -> str:
        return self.args[0]  # KeyError would return its repr


class Interrupted(KeyboardInterrupt):
    """A signal stopped the job. The command line prints `message` and exits with 128 + `signal`."""

    def __init__(
        self, signal: int, message: str = "", resume_arguments: Sequence[str] = ()
    ) -> None:
        super().__init__(message)
        self.resume_arguments = resume_arguments  # command-line options; empty if not saved
        self.signal = signal
        self.message = message


def describe_error(error: Exception) -> str:
    """Return the message of `error`, without an OSError's errno and file name."""
    return getattr(error, "strerror", None) or str(error)
