"""Writing token ids as UTF-8 text, with a space between the tokens of a line."""

import re
from collections.abc import Callable, Iterable
from typing import BinaryIO

import numpy as np

from fastw2v.corpus.counted import CountedCorpus
from fastw2v.corpus.hash_table import copy_bytes
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.jit.compile import kernel
from fastw2v.jit.simd.memory import get_address
from fastw2v.progress import Progress, ProgressCallback
from fastw2v.tokenizers.compiled import TOKEN_END_BYTE
from fastw2v.tokenizers.registry import decode_utf8

_SPACE = ord(" ")


def write_corpus_text(
    counted: CountedCorpus, stream: BinaryIO, sanitize: bool, progress: ProgressCallback
) -> None:
    """Write the lines of `counted` to `stream`. See `write_ids_as_text` for `sanitize`."""

    def report_progress(entry_count: int) -> None:
        progress(Progress("writing", entry_count, counted.id_file.length, "words", entry_count))

    write_ids_as_text(
        counted.table, counted.id_file.iter_blocks(), stream, sanitize, report_progress
    )


def write_ids_as_text(
    table: TokenTable,
    blocks: Iterable[np.ndarray],
    stream: BinaryIO,
    sanitize: bool,
    report_progress: Callable[[int], None] = lambda entry_count: None,
    buffer_bytes: int = 1 << 20,
) -> None:
    """Write `blocks` of `table` ids to `stream`, reporting the number of entries written.

    Set `sanitize` if tokens may contain whitespace or surrogate-escaped bytes.
    """
    token_data, offsets = _concatenate_tokens(table, sanitize)
    buffer = np.empty(buffer_bytes, np.uint8)
    entry_count, is_line_open = 0, False
    for entries in blocks:
        entry_count += len(entries)
        while len(entries):
            count, size, is_line_open = _serialize_entries(
                entries, token_data, offsets, is_line_open, buffer
            )
            stream.write(buffer[:size].data)
            entries = entries[count:]
        report_progress(entry_count)


def _concatenate_tokens(table: TokenTable, sanitize: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of all tokens and their offsets by id. LINE_ID maps to a newline."""
    token_data, offsets = bytearray(b"\n"), np.zeros(len(table) + 1, np.int64)
    offsets[1], next_id = len(token_data), 1
    for block in table.iter_token_bytes(table.create_token_mask()):
        if sanitize:
            tokens = list(map(_sanitize_token, block.split(bytes([TOKEN_END_BYTE]))[:-1]))
            lengths, joined = np.array(list(map(len, tokens))), b"".join(tokens)
        else:
            ends = np.flatnonzero(np.frombuffer(block, np.uint8) == TOKEN_END_BYTE)
            lengths = np.diff(ends, prepend=-1) - 1
            joined = block.replace(bytes([TOKEN_END_BYTE]), b"")
        offsets[next_id + 1 : next_id + 1 + len(lengths)] = len(token_data) + np.cumsum(lengths)
        token_data += joined
        next_id += len(lengths)
    token_data += bytes(8)  # `copy_bytes` reads whole int64s
    return np.frombuffer(token_data, np.uint8), offsets


def _sanitize_token(token: bytes) -> bytes:
    """Replace whitespace, which would split `token` on reading, and restore escaped bytes."""
    return re.sub(r"\s", "_", decode_utf8(token)).encode(errors="surrogateescape")


@kernel
def _serialize_entries(
    entries: np.ndarray,
    token_data: np.ndarray,
    offsets: np.ndarray,
    is_line_open: bool,
    out: np.ndarray,
) -> tuple[int, int, bool]:
    """Write the entries that fit in `out`; return their count, their size and `is_line_open`."""
    size = 0
    for i in range(len(entries)):
        token_id = np.uint32(entries[i])
        length = offsets[token_id + 1] - offsets[token_id]
        if size + length + 9 > len(out):
            return i, size, is_line_open
        is_word = token_id != LINE_ID
        out[np.uint64(size)] = _SPACE
        size += is_line_open & is_word
        copy_bytes(get_address(token_data) + offsets[token_id], get_address(out) + size, length)
        size, is_line_open = size + length, is_word
    return len(entries), size, is_line_open
