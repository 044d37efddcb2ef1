"""When and where checkpoints are written, and whether one may be resumed or replaced."""

import logging
import os
import shlex
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from fastw2v.config.run import RunSettings
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.sources.files import Source
from fastw2v.errors import DivergedError, Error, FileError, Interrupted, TrainingError
from fastw2v.formats.checkpoint import (
    Checkpoint,
    create_checkpoint_output,
    remove_checkpoint,
    write_checkpoint,
    write_tokens,
)
from fastw2v.io.outputs import Output, StrPath, is_stream, lock_outputs, open_output
from fastw2v.model.base import Model
from fastw2v.system.communicator import Communicator
from fastw2v.system.resources import get_work_directory
from fastw2v.training.checkpoints import streamed
from fastw2v.training.checkpoints.resume import select_immutable_settings

log = logging.getLogger(__name__)

_MIN_INTERVAL_SECONDS = 60
_MAX_TIME_FRACTION = 0.025  # of the run, spent on periodic checkpoints
_ASSUMED_BYTES_PER_SECOND = 100e6  # until a write has been timed
# Header keys that a resumed run copies to its own checkpoints.
_INHERITED_METADATA_KEYS = ("command", "temporary", "instead_of", "predates_records")


class CheckpointManager:
    """The checkpoint files of one run. Rank 0 writes them; other ranks only read one to resume."""

    def __init__(
        self, settings: RunSettings, output: StrPath | None, force: bool, communicator: Communicator
    ) -> None:
        self._settings, self._output, self._force = settings, output, force
        self._communicator = communicator
        self.is_corpus_piped = False  # if so, a token file beside the checkpoint stores the corpus
        self.file: Output | None = None  # for the unfinished run
        self._final_file: Output | None = None  # for the finished run, with --checkpoint
        self._is_streamed = False
        self._metadata: dict[str, Any] = {}  # additional header keys
        self._file_with_tokens: Output | None = None  # the checkpoint whose token file is current
        self._save_seconds: float | None = None
        self._timer_start = 0.0
        if settings.checkpoint is not None:
            if is_stream(settings.checkpoint):
                raise FileError(f"--checkpoint needs a file, not {settings.checkpoint}")
            self.file = self._final_file = create_checkpoint_output(settings.checkpoint, force)
        elif output is not None and not is_stream(output):
            self.file = create_checkpoint_output(f"{os.fspath(output)}.checkpoint", force)
        elif output is None and settings.resume:
            raise TrainingError("resume needs the checkpoint or the output of the interrupted run")

    @property
    def outputs(self) -> list[Output]:
        """The checkpoint files that this rank writes."""
        files = (self._final_file, self.file) if self._communicator.is_root else ()
        return list(dict.fromkeys(filter(None, files)))

    def resolve_path(self, source: Source, settings: dict[str, Any], stack: ExitStack) -> None:
        """Reserve a checkpoint name for a run that writes to a stream, until `stack` exits."""
        if self.file is None and self._output is not None and self._communicator.is_root:
            command = streamed.describe_command(source, select_immutable_settings(settings))
            directory = get_work_directory(self._output)
            self.file = streamed.reserve_checkpoint(
                directory, command, self._settings.resume, stack
            )
            self._is_streamed, self._metadata = True, {"command": command, "temporary": True}
        path = self._communicator.broadcast(lambda: self.file.path if self.file else None)
        if self.file is None and path is not None:
            self.file = create_checkpoint_output(path)

    def open_checkpoint(self, stack: ExitStack) -> Checkpoint | None:
        """Return the checkpoint to resume, if any, which stays open until `stack` exits.

        Without --resume, raise `TrainingError` if this run would destroy an existing checkpoint.
        """
        checkpoint = None
        if self._settings.resume:
            if checkpoint := self._select_checkpoint(stack):
                header = checkpoint.header
                self._metadata |= {
                    key: header[key] for key in _INHERITED_METADATA_KEYS if key in header
                }
            elif self.file:
                log.warning("there is no checkpoint %s yet; starting from the beginning", self.file)
        elif self._communicator.is_root:
            with ExitStack() as open_files:
                if existing := self._select_checkpoint(open_files):
                    self._check_replaceable(existing.header)
        if not self._communicator.is_root:
            self.file = None
        stack.enter_context(lock_outputs(*self.outputs))  # `file` may have changed
        return checkpoint

    def _select_checkpoint(self, stack: ExitStack) -> Checkpoint | None:
        """Return the newest existing checkpoint, and set `file` to where this run writes."""
        checkpoint = _open_if_checkpoint(self.file, stack) if self.file else None
        if self._final_file:
            # A finished checkpoint is not replaced until the next run has finished too.
            unfinished = create_checkpoint_output(f"{self._final_file}.unfinished", self._force)
            if checkpoint.header["finished"] if checkpoint else unfinished.is_verified():
                self.file = unfinished
                return _open_if_checkpoint(unfinished, stack) or checkpoint
        return checkpoint

    def _check_replaceable(self, header: dict[str, Any]) -> None:
        if not (header["finished"] or (self._is_streamed and header.get("pipe_closed"))):
            raise TrainingError(
                f"checkpoint {self.file} contains an unfinished run; "
                "add --resume to continue it, or delete it to start again"
            )
        if header["finished"] and not self._final_file:
            raise TrainingError(
                f"checkpoint {self.file} contains a finished run and would be deleted; "
                "move it or set --checkpoint"
            )

    def estimate_token_file_size(self, corpus: EncodedCorpus) -> dict[Path, int]:
        """Return the token file's size in bytes by its path, if it has yet to be written."""
        if not (self.file and self.is_corpus_piped) or self._file_with_tokens:
            return {}
        return {Path(self.file.companions[0]): 4 * corpus.length}

    def reuse_token_file(self) -> None:
        """Mark the existing token file as current, so that it is not written again."""
        if self.file and self.file.companions[0].is_verified():
            self._file_with_tokens = self.file

    def reset_timer(self) -> None:
        self._timer_start = time.perf_counter()

    def is_checkpoint_due(self, model: Model) -> bool:
        if self.file is None:
            return False
        interval = self._settings.checkpoint_every
        if interval is None:
            size = sum(matrix.nbytes for matrix in model.state.matrices.values())
            size += sum(self.estimate_token_file_size(model.corpus).values())
            save_seconds = self._save_seconds or size / _ASSUMED_BYTES_PER_SECOND
            interval = max(_MIN_INTERVAL_SECONDS, save_seconds / _MAX_TIME_FRACTION)
        return time.perf_counter() - self._timer_start >= interval

    def save_checkpoint(self, model: Model) -> None:
        """Write a periodic checkpoint. A failed write logs a warning and does not stop the run."""
        if self.file is None:
            return
        start_time = time.perf_counter()
        try:
            self._write_checkpoint(self.file, model, self._metadata)
        except FileError as error:
            log.warning("%s; training continues", error)
        self.reset_timer()
        self._save_seconds = self._timer_start - start_time

    @contextmanager
    def save_on_failure(self, model: Model) -> Iterator[None]:
        """Write a checkpoint if the block raises any exception while `model` is consistent."""
        try:
            yield
        except BaseException as error:
            if self.file and isinstance(error, DivergedError):
                with suppress(Error):
                    remove_checkpoint(self.file)  # it would block a retry with a lower --lr
            if not (self.file and model.state.is_consistent and model.state.completed_jobs):
                raise
            if isinstance(error, KeyboardInterrupt):
                log.warning("interrupted; writing a checkpoint")
                signal_number = getattr(error, "signal", signal.SIGINT)
                arguments = self._save_with_fallback(self.file, model)
                raise Interrupted(signal_number, resume_arguments=arguments) from None
            is_pipe_closed = isinstance(error, BrokenPipeError)
            if arguments := self._save_with_fallback(self.file, model, is_pipe_closed):
                hint = f"The weights are safe: run the command again with {shlex.join(arguments)}"
                if isinstance(error, FileError | MemoryError):
                    raise FileError(f"{str(error) or 'out of memory'}\n{hint}") from error
                log.log(logging.INFO if is_pipe_closed else logging.WARNING, "%s", hint)
            raise

    def _save_with_fallback(
        self, file: Output, model: Model, is_pipe_closed: bool = False
    ) -> list[str]:
        """Write `file`, or else a checkpoint in a fallback directory.

        Return the command-line arguments that resume the run, or [] if every write failed.
        """
        with suppress(FileError):
            self._write_checkpoint(file, model, self._metadata | {"pipe_closed": is_pipe_closed})
            return ["--resume", "--checkpoint", str(file)] if self._is_streamed else ["--resume"]
        final_file = self._get_persistent_file()
        original_paths = {
            "unfinished": str(Path(file).absolute()),
            "finished": str(Path(final_file).absolute()) if final_file else None,
        }
        instead_of = [*self._metadata.get("instead_of", []), original_paths]
        metadata = {"temporary": True, "instead_of": instead_of}
        if "predates_records" in self._metadata:
            metadata["predates_records"] = True
        for directory in _iter_fallback_directories(self._settings.temp_dir):
            path = Path(directory, f"fastw2v-{time.time_ns():x}.checkpoint")
            with suppress(FileError):
                self._write_checkpoint(
                    create_checkpoint_output(path, private=True), model, metadata
                )
                return ["--resume", "--checkpoint", str(path)]
        log.warning("cannot write a checkpoint to %s or to a fallback directory", file)
        return []

    def _get_persistent_file(self) -> Output | None:
        """Return the --checkpoint file, unless it names a temporary checkpoint to resume."""
        return None if self._metadata.get("temporary") else self._final_file

    def _write_checkpoint(self, file: Output, model: Model, metadata: dict[str, Any]) -> None:
        try:
            if self.is_corpus_piped and self._file_with_tokens is not file:
                with open_output(file.companions[0]) as stream:
                    write_tokens(stream, model.corpus)
                self._file_with_tokens = file
            with open_output(file, compress=False) as stream:
                write_checkpoint(
                    stream,
                    model.state,
                    model.corpus,
                    metadata,
                    has_tokens_file=self.is_corpus_piped,
                )
        finally:
            if not file.is_verified():  # remove the orphaned token file
                self._file_with_tokens = None
                remove_checkpoint(file)

    def finalize_checkpoints(self, model: Model) -> None:
        """Write the finished checkpoints and remove the rest; call after writing the vectors."""
        if self.file is None:
            return
        final_files, obsolete_files = list(filter(None, [self._get_persistent_file()])), [self.file]
        for paths in self._metadata.get("instead_of", []):  # set by `_save_with_fallback`
            if paths["finished"]:
                final_files.append(create_checkpoint_output(paths["finished"]))
                final_files[-1].permissions_from = self._output
            with suppress(Error):
                if _is_same_run(file := create_checkpoint_output(paths["unfinished"]), model):
                    obsolete_files.append(file)
        for file in final_files:
            with open_output(file, compress=False) as stream:
                write_checkpoint(
                    stream, model.state, model.corpus, {"finished": True}, has_tokens_file=False
                )
        self.file = None
        for file in obsolete_files:
            with suppress(Error), lock_outputs(file):
                remove_checkpoint(file)


def _open_if_checkpoint(file: Output, stack: ExitStack) -> Checkpoint | None:
    """Open `file` until `stack` exits. Other file types are left to `Output.check_writable`."""
    return stack.enter_context(Checkpoint(file.path)) if file.is_verified() else None


def _is_same_run(file: Output, model: Model) -> bool:
    """Return whether `file` is a checkpoint with the settings and the corpus of `model`."""
    if not file.is_verified():
        return False
    with Checkpoint(file.path) as checkpoint:
        header = checkpoint.header
    stored, current = map(select_immutable_settings, (header["settings"], model.state.settings))
    return stored == current and header["fingerprint"] == model.corpus.get_fingerprint()


def _iter_fallback_directories(temp_dir: str | None) -> Iterator[StrPath]:
    if temp_dir:
        yield temp_dir
    for get_directory in (tempfile.gettempdir, Path.home):
        with suppress(OSError, RuntimeError):  # either may not exist
            yield get_directory()
