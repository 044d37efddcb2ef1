"""Decoding the words of a vector file that is not UTF-8.

A binary file mixes words with float bytes, so it cannot be decoded as a text stream. The readers
keep invalid UTF-8 as surrogates, and the words are decoded afterwards.
"""

import codecs
import logging
import re
from contextlib import suppress

from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text
from fastw2v.formats.rows import encode_utf8

log = logging.getLogger(__name__)

CONVERT_HINT = "Rewrite it as UTF-8 with 'fastw2v convert IN OUT --encoding {}'"
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")
_SAMPLE_WORDS = 20_000
_MAX_INVALID_FRACTION = 0.1  # of the words, in a file that is read with the correct encoding


def is_wide_encoding(encoding: str) -> bool:
    """Return whether `encoding` differs from ASCII even for digits and spaces."""
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def transcode_words(words: list[str], encoding: str | None, source_name: str) -> list[str]:
    """Decode the bytes of `words` as `encoding`. If it is None, check that they are UTF-8."""
    if encoding is None:
        _check_utf8(words[:: len(words) // _SAMPLE_WORDS + 1], source_name)
        return words
    if codecs.lookup(encoding).name.startswith(("utf-8", "utf-16", "utf-32")):
        return words  # the stream was already read as UTF-8
    with suppress(UnicodeError):
        decoded = [encode_utf8(word).decode(encoding, "surrogateescape") for word in words]
        # In any encoding, a word may be truncated inside its last character.
        invalid_count = sum(bool(_ESCAPED_BYTE.search(word[:-1])) for word in decoded)
        if invalid_count <= _MAX_INVALID_FRACTION * len(words):
            return decoded
    raise FormatError(f"the words of {source_name} are not {encoding}; give another --encoding")


def _check_utf8(words: list[str], source_name: str) -> None:
    """Warn or raise if at least half of the non-ASCII `words` are invalid UTF-8."""
    if not _ESCAPED_BYTE.search("".join(words)):
        return
    invalid = [word for word in filter(_ESCAPED_BYTE.search, words) if not _is_utf8_prefix(word)]
    valid_count = sum(not (word.isascii() or _ESCAPED_BYTE.search(word)) for word in words)
    if len(invalid) < max(valid_count, 1):
        return
    message = (
        f"{source_name} has words in an encoding other than UTF-8, such as "
        f"{quote_text(invalid[0], 20)}\n"
        f"{CONVERT_HINT.format('NAME')}; NAME may be gbk, cp932, latin-1 or another."
    )
    # A single invalid byte value, however frequent, does not indicate another encoding.
    invalid_bytes = set(_ESCAPED_BYTE.findall("".join(invalid)))
    if len(invalid) > _MAX_INVALID_FRACTION * len(words) and len(invalid_bytes) > 1:
        raise FormatError(message)
    log.warning("%s", message)


def _is_utf8_prefix(word: str) -> bool:
    """Return whether `word` is UTF-8 except for a truncated last character, as from word2vec.c."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(encode_utf8(word))
    except UnicodeError:
        return False
    return True
