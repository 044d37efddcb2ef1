"""Evidence that fastw2v wrote a file, and that the file has not changed since.

A standard format has no field for a marker, so each output gets a record of its type, size and
digest. The record is an extended attribute or, where those are unsupported, a hidden sidecar file.
It holds no path, user, host or time. fastw2v's own archives identify themselves and need none.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fastw2v.io.atomic import get_hidden_path

# The first member of each zip archive whose format is fastw2v's own.
COMPANION_MEMBER = "fastw2v-model.json"
MODEL_MEMBER = "fastw2v-vectors.json"
CHECKPOINT_MEMBER = "fastw2v-checkpoint.json"
TOKENS_MEMBER = "tokens.npy"
COMPANION_SUFFIX = ".fastw2v"
SIDECAR_SUFFIX = "fastw2v-record"

_FIRST_MEMBERS = (COMPANION_MEMBER, MODEL_MEMBER, CHECKPOINT_MEMBER, TOKENS_MEMBER)
_ATTRIBUTE_NAME = "user.fastw2v.record"
_MAX_RECORD_BYTES = 1024
_BLOCK_BYTES = 1 << 20
_ZIP_HEADER_BYTES = 30  # a zip's first member's name follows these
ZIP_HEAD_BYTES = _ZIP_HEADER_BYTES + len(CHECKPOINT_MEMBER)  # includes the longest of those names


class ProvenanceRecord(NamedTuple):
    """The field names are the keys of the stored JSON."""

    kind: str  # a `FileType.name`
    size: int
    xxh3_128: str
    is_corpus: bool = False  # whether it is read when its directory is given as a corpus

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode() + b"\n"

    def matches_file(self, path: Path) -> bool:
        if path.stat().st_size != self.size:
            return False
        with path.open("rb", buffering=0) as file:
            return _compute_digest(file.fileno()) == self.xxh3_128


def create_record(descriptor: int, type_name: str, is_corpus: bool = False) -> ProvenanceRecord:
    return ProvenanceRecord(
        type_name, os.fstat(descriptor).st_size, _compute_digest(descriptor), is_corpus
    )


def _compute_digest(descriptor: int) -> str:
    from xxhash import xxh3_128

    digest, offset = xxh3_128(), 0
    while block := os.pread(descriptor, _BLOCK_BYTES, offset):
        digest.update(block)
        offset += len(block)
    return digest.hexdigest()


def attach_record(descriptor: int, record: ProvenanceRecord) -> bool:
    """Store `record` as an extended attribute; return False if that is not supported."""
    with suppress(OSError, AttributeError):  # Python has extended attributes only on Linux
        os.setxattr(descriptor, _ATTRIBUTE_NAME, record.encode())
        return True
    return False


def get_sidecar_path(path: Path) -> Path:
    return get_hidden_path(path, SIDECAR_SUFFIX)


def read_attached_record(path: str | Path) -> ProvenanceRecord | None:
    with suppress(OSError, AttributeError):
        return _parse_record(os.getxattr(path, _ATTRIBUTE_NAME))
    return None


def read_records(path: Path) -> Iterator[ProvenanceRecord]:
    """Yield the records stored for `path`. Each may be stale; check it with `matches_file`."""
    if record := read_attached_record(path):
        yield record
    sidecar = get_sidecar_path(path)
    if sidecar.is_file() and (record := _parse_record(_read_head(sidecar, _MAX_RECORD_BYTES))):
        yield record


def _parse_record(content: bytes) -> ProvenanceRecord | None:
    with suppress(ValueError, TypeError, KeyError):
        fields = json.loads(content)
        return ProvenanceRecord(*(fields[name] for name in ProvenanceRecord._fields))
    return None


def is_non_corpus_output(path: str, may_have_sidecar: bool, has_companion: bool) -> bool:
    """Whether `path` is an output that must be skipped when its directory is read as a corpus.

    The two flags come from the directory's listing, and save system calls for each ordinary file.
    """
    with suppress(OSError):
        may_have_record = may_have_sidecar or read_attached_record(path)
        if may_have_record and (records := list(read_records(Path(path)))):
            return any(
                not record.is_corpus and record.matches_file(Path(path)) for record in records
            )
        if has_companion and read_first_member(path + COMPANION_SUFFIX) == COMPANION_MEMBER:
            return True
        return read_first_member(path) in _FIRST_MEMBERS
    return False


def read_first_member(path: str | os.PathLike[str]) -> str | None:
    """Return the name of a zip's first member, even if the zip is truncated; else None."""
    return parse_first_member(_read_head(path, ZIP_HEAD_BYTES))


def parse_first_member(head: bytes) -> str | None:
    """Return the name of the first member of the zip that starts with `head`, or None."""
    if not head.startswith(b"PK\x03\x04"):
        return None
    length = int.from_bytes(head[26:28], "little")
    return head[_ZIP_HEADER_BYTES:][:length].decode(errors="replace")


def _read_head(path: str | os.PathLike[str], size: int) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)  # cheaper than a file object, for large directories
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)
