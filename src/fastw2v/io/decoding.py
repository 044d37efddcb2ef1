"""Incremental text decoding for files and pipes.

This uses the codec and newline decoders that underlie `io.TextIOWrapper`. The wrapper itself
reports no line number for a decoding error and discards the input bytes; encoding non-ASCII text
again for the tokenizer makes it about 1.7 times as expensive.
"""

import codecs
import io
import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from fastw2v.errors import CorpusError, Error, FormatError

_NUL_SAMPLE_LENGTH = 1 << 12  # characters


class Utf8Text(str):
    """A string with its UTF-8 encoding cached in `utf8`."""

    utf8: bytes


def decode_chunks(
    chunks: Iterable[bytes],
    source_name: str,
    encoding: str = "utf-8",
    errors: str = "strict",
    *,
    drop_cr: bool = False,
    keep_bytes: bool = False,
    error_type: type[Error] = FormatError,
    option_name: str = "--encoding",
    hint: str = "",
    first_line: int = 1,
) -> Iterator[str]:
    """Yield the text of `chunks` without a leading BOM, with every line terminated by a line feed.

    A carriage return is a line terminator, or is deleted if `drop_cr` is set. With `keep_bytes`,
    non-ASCII text that is identical to its input bytes is yielded as `Utf8Text`. Invalid input
    raises `error_type` with `source_name`, the line number, `option_name` and `hint`.
    """
    codec = codecs.getincrementaldecoder(encoding)(errors)
    decoder = io.IncrementalNewlineDecoder(codec, translate=not drop_cr)
    has_ascii_newline = "\n".encode(encoding) == b"\n"
    keep_bytes &= (codecs.lookup(encoding).name, errors) == ("utf-8", "strict")
    line_number, previous_text = first_line, ""

    def has_pending_cr() -> bool:
        return bool(decoder.getstate()[1] & 1)

    for chunk in chain(filter(None, chunks), [b""]):
        codec_state = codec.getstate()
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                codec.setstate(codec_state)
                valid_prefix = chunk[: max(0, len(chunk) - len(error.object) + error.start)]
                line_number += decoder.decode(valid_prefix).count("\n") + has_pending_cr()
            raise error_type(
                f"{source_name}, line {line_number}: this is not {encoding} text "
                f"({getattr(error, 'reason', error)}).\nName its encoding with {option_name} "
                f"(cp932, euc-jp, utf-16, latin-1, ...){hint}"
            ) from error
        if has_ascii_newline and decoder.newlines in (None, "\n"):
            # NumPy counts bytes much faster than str.count counts characters.
            line_number += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
            if keep_bytes and not text.isascii() and not has_pending_cr():
                data, text = codec_state[0] + chunk, Utf8Text(text)
                text.utf8 = data[: len(data) - len(codec.getstate()[0])]
        else:
            text = text.replace("\r", "") if drop_cr else text
            line_number += text.count("\n")
        if text := text if previous_text else text.removeprefix("\ufeff"):
            previous_text = text
            yield text
    if previous_text and not previous_text.endswith("\n"):
        yield "\n"


def decode_corpus(
    chunks: Iterable[bytes], source_name: str, encoding: str, errors: str, **options: Any
) -> Iterator[str]:
    """Call `decode_chunks` with `options`, and raise CorpusError for invalid or binary input."""
    error_type = options.setdefault("error_type", CorpusError)
    options.setdefault("hint", ", or pass --encoding-errors replace")
    texts = decode_chunks(chunks, source_name, encoding, errors, **options)
    for text in islice(texts, 1):
        sample = text[:_NUL_SAMPLE_LENGTH]
        if sample.count("\0") > max(2, len(sample) / 8):
            raise error_type(
                f"{source_name}, line 1: this is not {encoding} text (it is full of NUL bytes).\n"
                f"If it is UTF-16, pass {options.get('option_name', '--encoding')} utf-16-le; "
                "if it is an archive, extract it"
            )
        yield text
    yield from texts


def iter_line_batches(
    texts: Iterable[str], max_line_length: float = math.inf
) -> Iterator[list[str]]:
    """Yield, without terminators, the lines that each item of `texts` completes.

    Iteration stops after yielding an unterminated line longer than `max_line_length`.
    """
    partial_line = ""
    for text in texts:
        first_line, *lines = text.split("\n")
        partial_line += first_line
        if lines:
            yield [partial_line, *lines[:-1]]
            partial_line = lines[-1]
        elif len(partial_line) > max_line_length:
            yield [partial_line]
            return
