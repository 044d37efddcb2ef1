"""Detecting a table's format from its content, since a pipe has no file extension.

This module does not import pyarrow, which a plain-text corpus does not need.
"""

import re

from fastw2v.config.corpus import SourceSettings

_BINARY = re.compile(
    rb"(?P<Parquet>PAR1[\x00-\x1f])|(?P<Arrow>ARROW1\x00\x00|\xff{4}...\x00\x10\x00)", re.DOTALL
)
_JSON = re.compile(r'\s*(?P<array>\[\s*)?\{\s*(?:"(?:[^"\\\n]|\\.)*"\s*:|\})')


def detect_format(head: bytes, encoding: str) -> str:
    """Return "Parquet", "Arrow", "JSON", "JSONL" or "CSV" for a file that starts with `head`."""
    if match := _BINARY.match(head):
        return str(match.lastgroup)
    if b"{" in head[:256] and (json_match := _JSON.match(_decode_head(head, encoding))):
        return "JSON" if json_match["array"] else "JSONL"
    return "CSV"


def is_table(head: bytes, settings: SourceSettings) -> bool:
    """Return whether `head` starts a table other than CSV, which resembles prose."""
    if (format := detect_format(head, settings.encoding)) != "JSONL":
        return format != "CSV"
    lines = _decode_head(head, settings.encoding).lstrip().split("\n", 3)[:3]
    return all(line.strip()[:1] in "{" for line in lines)


def _decode_head(head: bytes, encoding: str) -> str:
    return head.decode(encoding, "replace").removeprefix("\ufeff")
