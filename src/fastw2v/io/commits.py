"""Committing an output together with its companions, provenance records and backup."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from fastw2v.io import atomic, provenance
from fastw2v.io.checks import Output, translate_write_errors
from fastw2v.io.locks import lock_outputs
from fastw2v.io.provenance import get_sidecar_path
from fastw2v.system.paths import StrPath, is_stream, resolve_real_path

log = logging.getLogger(__name__)

_open_transactions: dict[Output, _Transaction] = {}


@contextmanager
def defer_commit(output: Output) -> Iterator[None]:
    """Commit what is written to `output` and its companions as a group, if the block succeeds."""
    if output in _open_transactions:
        yield
        return
    with lock_outputs(output), ExitStack() as stack:
        output.check_writable()
        transaction = _Transaction(output, stack)
        for file in (output, *output.companions):
            _open_transactions[file] = transaction
            stack.callback(_open_transactions.pop, file, None)
        yield
        with translate_write_errors(output):
            transaction.commit()


def open_staged_file(output: Output) -> AbstractContextManager[BinaryIO]:
    """Within `defer_commit`: open the draft that replaces `output` at the commit."""
    return _open_transactions[output].write_file(output)


def remove_companion(companion: Output) -> None:
    """Within `defer_commit`: delete the old `companion` at the commit, if fastw2v wrote it."""
    if companion.is_verified():
        _open_transactions[companion].stagers[resolve_real_path(companion)] = None


class _Transaction:
    """The synced drafts of a primary output and its companions."""

    def __init__(self, primary: Output, stack: ExitStack) -> None:
        self._primary, self._stack = primary, stack
        self.stagers: dict[Path, atomic.Stager | None] = {}  # None deletes the path

    @contextmanager
    def write_file(self, output: Output) -> Iterator[BinaryIO]:
        path = resolve_real_path(output)
        draft = self._open_draft(path, output)
        yield draft.stream
        draft.stream.flush()
        if not output.file_type.first_member:
            descriptor = draft.stream.fileno()
            record = provenance.create_record(descriptor, output.file_type.name, output.is_corpus)
            is_attached = provenance.attach_record(descriptor, record)
            self._write_sidecar(output, None if is_attached else record)
        draft.sync()
        self.stagers[path] = draft.link_to

    def _write_sidecar(self, output: Output, record: provenance.ProvenanceRecord | None) -> None:
        path = get_sidecar_path(resolve_real_path(output))
        if record:
            draft = self._open_draft(path, output)
            draft.stream.write(record.encode())
            draft.sync()
            self.stagers[path] = draft.link_to
        elif path.exists():
            self.stagers[path] = None

    def _open_draft(self, path: Path, output: Output) -> atomic.Draft:
        """Open a draft of `path` with the permissions that both `output` and the primary grant."""
        sources = filter(None, (self._primary.permissions_from, self._primary, output))
        statuses = [] if output.private else list(_stat_regular_files(sources))
        mode = 0o600 if statuses or output.private else 0o666
        draft = self._stack.enter_context(atomic.open_draft(path, mode))
        if statuses:
            _copy_permissions(statuses, draft.stream.fileno())
        return draft

    def commit(self) -> None:
        output, path = self._primary, resolve_real_path(self._primary)
        if (stage := self.stagers.pop(path, None)) is None:
            return
        output.check_writable()
        _archive_if_unverified(output)
        if output.backup and path.is_file():
            _archive_if_unverified(output.backup)
            with ExitStack() as stack:
                _Transaction(output.backup, stack).create_backup(output)
        for companion in output.companions:
            if companion.unlinks_first:
                resolve_real_path(companion).unlink(missing_ok=True)
        atomic.commit_group(path, stage, self.stagers)

    def create_backup(self, source: Output) -> None:
        """Make this transaction's primary and companions links to those of `source`."""
        backup, source_path = self._primary, resolve_real_path(source)
        backup.permissions_from = source
        # A file that --force replaces has no record, but the next run may replace its backup.
        with source_path.open("rb") as file:
            record = provenance.create_record(file.fileno(), backup.file_type.name)
        is_attached = record == provenance.read_attached_record(source_path)
        self._write_sidecar(backup, None if is_attached else record)
        for companion in backup.companions:
            old = source.get_companion(companion.file_type)
            if old and old.is_verified():
                _copy_permissions(list(_stat_regular_files([source, old])), Path(old))
                stage = partial(atomic.link_or_copy, resolve_real_path(old))
                self.stagers[resolve_real_path(companion)] = stage
            elif companion.is_verified():
                self.stagers[resolve_real_path(companion)] = None
        stage = partial(atomic.link_or_copy, source_path)
        atomic.commit_group(resolve_real_path(backup), stage, self.stagers)


def _archive_if_unverified(output: Output) -> None:
    """If replacing `output` or a companion needs `force`, link them all into a backup directory.

    They keep their names there, so that the vectors still find their companions.
    """
    files = [output, *output.companions]
    if not any(file.archives_unverified and file.needs_force() for file in files):
        return
    paths = [path for path in map(resolve_real_path, files) if path.is_file()]
    for number in itertools.count(1):
        directory = resolve_real_path(output).with_name(f"fastw2v-backup-{number}")
        is_other_file = os.path.lexists(directory) and not directory.is_dir()
        if not (is_other_file or any(os.path.lexists(directory / path.name) for path in paths)):
            break
    directory.mkdir(exist_ok=True)
    for path in paths:
        atomic.link_or_copy(path, directory / path.name)
    atomic.sync_directories([directory, directory / paths[0].name])
    log.warning(
        "cannot verify that fastw2v wrote the existing %s, so it is kept in %s", output, directory
    )


def _stat_regular_files(paths: Iterable[StrPath]) -> Iterator[os.stat_result]:
    for path in paths:
        with suppress(OSError):
            if not is_stream(path):
                yield Path(path).stat()


def _copy_permissions(statuses: list[os.stat_result], target: int | Path) -> None:
    """Give `target` the group of the first status, and the mode bits that all of them have."""
    mode = 0o777
    for status in statuses:
        mode &= status.st_mode
    with suppress(OSError):  # the user may not belong to that group
        os.chown(target, -1, statuses[0].st_gid)
    with suppress(OSError):  # some file systems have no modes
        os.chmod(target, mode)  # noqa: PTH101 (it may be a descriptor)
