"""Converting token lists to token bytes. Tokens are not split, even if they contain spaces."""

import numbers
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from fastw2v.config.corpus import TextSettings
from fastw2v.corpus.sources.texts import is_missing_value, warn_missing_sentences
from fastw2v.errors import CorpusError, SettingError
from fastw2v.tokenizers.compiled import LINE_END_BYTE, TOKEN_END_BYTE
from fastw2v.tokenizers.registry import encode_utf8, normalize_text

_BATCHES_PER_BLOCK = 16

type TokenEscaper = Callable[[list[Any]], list[str]]


class _LineEnd(str):
    """A sentinel that is distinguishable by identity from an equal token."""

    def __str__(self) -> str:
        return self


# One str.join per batch is the fastest way to serialize Python strings. These two control
# characters are placeholders for the terminator bytes in the joined text.
_SEPARATOR, _LINE_END = "\x1f", _LineEnd("\x1e")


def serialize_token_lists(
    lines: Iterable[Any],
    settings: TextSettings,
    batch_size: int = 1 << 14,
    escape_tokens: TokenEscaper | None = None,
) -> Generator[bytes]:
    """Yield the token bytes of `lines`, each an iterable of strings or integers.

    Tokens are joined `batch_size` at a time; by default, few enough to stay in the CPU cache.
    `escape_tokens` converts each batch that has a token other than a nonempty string.
    """
    if settings.tokenizer not in (None, "whitespace") or settings.delimiter:
        raise SettingError("token lists are split already; omit tokenizer and delimiter")
    batches = (
        _serialize_batch(tokens, line_count, settings, escape_tokens)
        for tokens, line_count in _iter_batches(lines, batch_size)
    )
    while block := b"".join(islice(batches, _BATCHES_PER_BLOCK)):
        yield block


def _iter_batches(lines: Iterable[Any], batch_size: int) -> Iterator[tuple[list[Any], int]]:
    """Yield (tokens, line count) for each batch, with `_LINE_END` after each line's tokens."""
    tokens: list[Any] = []
    line_count = missing_count = 0
    for line in lines:
        if type(line) is list and len(line) < batch_size:
            tokens += line
        elif is_missing_value(line):
            missing_count += 1
        else:
            remaining_tokens = _iter_tokens(line)
            while True:
                tokens += islice(remaining_tokens, batch_size)
                if len(tokens) < batch_size:
                    break
                yield tokens, line_count
                tokens, line_count = [], 0
        tokens.append(_LINE_END)
        line_count += 1
        if len(tokens) >= batch_size:
            yield tokens, line_count
            tokens, line_count = [], 0
    warn_missing_sentences(missing_count)
    yield tokens, line_count


def _iter_tokens(line: Any) -> Iterator[Any]:
    if isinstance(line, np.ndarray) and line.ndim == 1:
        return iter(line.tolist())
    if isinstance(line, str | bytes) or not isinstance(line, Iterable):
        raise CorpusError(
            f"each sentence must be a list of tokens, not {line!r:.60}; "
            "split it first, as in (line.split() for line in lines)"
        )
    return iter(line)


def _serialize_batch(
    tokens: list[Any], line_count: int, settings: TextSettings, escape_tokens: TokenEscaper | None
) -> bytes:
    if not tokens:
        return b""
    try:
        text = _SEPARATOR.join(tokens)
    except TypeError:
        tokens = (escape_tokens or _convert_to_strings)(tokens)
        text = _SEPARATOR.join(tokens)
    if escape_tokens and not all(tokens):
        text = _SEPARATOR.join(tokens := escape_tokens(tokens))
    data = np.frombuffer(_encode_text(text + _SEPARATOR, settings), np.uint8)
    is_separator, is_line_end = data == ord(_SEPARATOR), data == ord(_LINE_END)
    if (
        np.count_nonzero(is_separator) == len(tokens)
        and np.count_nonzero(is_line_end) == line_count
    ):
        # Setting the top three bits converts the placeholders to TOKEN_END_BYTE and LINE_END_BYTE.
        return (data | (is_separator | is_line_end).view(np.uint8) * np.uint8(0xE0)).tobytes()
    return b"".join(
        bytes([LINE_END_BYTE])
        if token is _LINE_END
        else _encode_text(token, settings) + bytes([TOKEN_END_BYTE])
        for token in tokens
    )


def _convert_to_strings(tokens: list[Any]) -> list[str]:
    """Convert integer tokens, such as node ids, to decimal strings."""
    for token_type in set(map(type, tokens)):
        if not issubclass(token_type, str | numbers.Integral):
            example = next(token for token in tokens if type(token) is token_type)
            raise CorpusError(f"a token must be a string or a whole number, not {example!r:.60}")
    return list(map(str, tokens))


def _encode_text(text: str, settings: TextSettings) -> bytes:
    text = normalize_text(text, settings)
    return encode_utf8(text.lower() if settings.lowercase else text)
