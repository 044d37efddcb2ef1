"""The registry of tokenizers, Unicode normalization, and the token length limit.

`compiled.py` runs a tokenizer's state machine over a corpus. `build_line_tokenizer` runs it in
Python over one line, without importing Numba.
"""

import functools
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from fastw2v.config.corpus import MAX_TOKEN_BYTES, TextSettings
from fastw2v.io.decoding import Utf8Text
from fastw2v.tokenizers.backends import JIEBA, MECAB, SUDACHI, Analyzer
from fastw2v.tokenizers.characters import (
    BYTE_ORDER_MARK,
    ITEM_MACHINE,
    LETTER_RUN_MACHINE,
    PHRASE_BREAK,
    SENTENCE_MARKER,
    START_STATE,
    Action,
    Boundary,
    CharacterClass,
    State,
    StateMachine,
    classify_for_items,
    classify_for_whitespace,
    classify_for_word2vec_c,
    classify_for_words_version_1,
)
from fastw2v.tokenizers.segmentation import build_line_segmenter
from fastw2v.tokenizers.words import build_word_machine, classify_for_words

log = logging.getLogger(__name__)

_PIECE_LENGTH = 1 << 11  # characters; enough to amortize a call, and often all ASCII in English


def _split_at_whitespace(line: str) -> list[str]:
    return line.replace(BYTE_ORDER_MARK, "").split()


def _split_as_word2vec_c(line: str) -> list[str]:
    return re.findall("[^ \t\n]+", line.replace("\r", ""))


class Tokenizer(NamedTuple):
    classifier: Callable[[str], tuple[str, str]] = classify_for_whitespace
    split: Callable[[str], list[str]] | None = None  # set for whitespace tokenizers
    analyzer: Analyzer | None = None  # segments the text before it is split
    is_word2vec_c: bool = False  # `</s>` ends a sentence
    get_machine: Callable[[], StateMachine] = lambda: LETTER_RUN_MACHINE
    delimiter: str | None = None
    emits_phrase_breaks: bool = False

    def classify_character(self, char: str) -> tuple[str, str]:
        """Return the class of `char` and its replacement in a token."""
        return (CharacterClass.NEWLINE, char) if char == "\n" else self.classifier(char)


TOKENIZERS = {
    "whitespace": Tokenizer(split=_split_at_whitespace),
    "words": Tokenizer(
        classify_for_words, get_machine=build_word_machine, emits_phrase_breaks=True
    ),
    **{
        analyzer.extra: Tokenizer(
            split=_split_at_whitespace, analyzer=analyzer, emits_phrase_breaks=True
        )
        for analyzer in (SUDACHI, MECAB, JIEBA)
    },
    "word2vec": Tokenizer(classify_for_word2vec_c, _split_as_word2vec_c, is_word2vec_c=True),
}


def get_tokenizer(settings: TextSettings) -> Tokenizer:
    """Return the tokenizer that `settings.tokenizer` or `settings.delimiter` selects."""
    if (settings.tokenizer, settings.tokenizer_version) == ("words", 1):
        return Tokenizer(classify_for_words_version_1)
    if (delimiter := settings.delimiter) is None:
        return TOKENIZERS[settings.tokenizer or "whitespace"]
    if len(normalized_delimiter := normalize_text(delimiter, settings)) == 1:
        delimiter = normalized_delimiter
    return Tokenizer(
        functools.partial(classify_for_items, delimiter),
        get_machine=lambda: ITEM_MACHINE,
        delimiter=delimiter,
    )


def normalize_text(text: str, settings: TextSettings) -> str:
    if (form := settings.unicode_form) is None:
        return text
    name: Literal["NFC", "NFKC"] = "NFC" if form == "nfc" else "NFKC"
    # `unicodedata` skips an ASCII string, but looks up every character of any other.
    is_long = len(text) > _PIECE_LENGTH and not text.isascii()
    if is_long and all(unicodedata.is_normalized(name, piece) for piece in _iter_pieces(text)):
        return text
    return unicodedata.normalize(name, text)


def _iter_pieces(text: str) -> Iterator[str]:
    """Yield `text` split before spaces, which never compose with the preceding character."""
    start = 0
    while (end := text.find(" ", start + _PIECE_LENGTH)) >= 0:
        yield text[start:end]
        start = end
    yield text[start:]


def normalize_token(token: str, settings: TextSettings) -> str:
    """Return `token` with the Unicode form and the case that `settings` select."""
    token = normalize_text(token, settings)
    return token.lower() if settings.lowercase else token


def normalize_blocks(blocks: Iterable[str], settings: TextSettings) -> Iterator[str]:
    """Yield `blocks` normalized as if they were one string."""
    remainder = ""
    for block in blocks:
        text = remainder + block
        # A longer run of combining characters is part of an overlong token, which is skipped.
        candidates = range(len(text) - 1, max(len(text) - 2 * MAX_TOKEN_BYTES, 0) - 1, -1)
        boundary = next(
            (i for i in candidates if _is_normalization_boundary(text[i])), candidates.stop + 1
        )
        remainder = text[boundary:]
        yield normalize_text(text[:boundary], settings)
    yield normalize_text(remainder, settings)


def _is_normalization_boundary(char: str) -> bool:
    """Return whether `char` never composes with the preceding one, unlike marks and Hangul jamo."""
    first_char = unicodedata.normalize("NFKD", char)[0]
    return unicodedata.category(first_char)[0] != "M" and not "\u1160" <= first_char <= "\u11ff"


def encode_utf8(text: str) -> bytes:
    """Encode `text`, allowing the lone surrogates of --encoding-errors surrogateescape."""
    return text.utf8 if isinstance(text, Utf8Text) else text.encode("utf-8", "surrogatepass")


def decode_utf8(data: bytes | bytearray) -> str:
    return data.decode("utf-8", "surrogatepass")


def is_within_token_limit(token: str) -> bool:
    """Return whether `token` has at most `MAX_TOKEN_BYTES` in UTF-8."""
    return 4 * len(token) <= MAX_TOKEN_BYTES or len(encode_utf8(token)) <= MAX_TOKEN_BYTES


def has_only_short_tokens(tokens: Iterable[str]) -> bool:
    """Return True if all `tokens` are within the limit even at four bytes per character."""
    return 4 * max(map(len, tokens), default=0) <= MAX_TOKEN_BYTES


def drop_overlong_tokens(tokens: list[str]) -> list[str]:
    return tokens if has_only_short_tokens(tokens) else list(filter(is_within_token_limit, tokens))


def warn_overlong_tokens(count: int) -> None:
    if count:
        noun = "token" if count == 1 else "tokens"
        log.warning("skipped %s %s of over %s bytes", f"{count:,}", noun, f"{MAX_TOKEN_BYTES:,}")


def build_line_tokenizer(settings: TextSettings) -> Callable[[str], list[str]]:
    """Return a function that splits a line as training does. It does not remove stop words."""
    tokenize = build_unfiltered_tokenizer(settings)
    if not get_tokenizer(settings).emits_phrase_breaks:
        return lambda line: drop_overlong_tokens(tokenize(line))
    return lambda line: drop_overlong_tokens([t for t in tokenize(line) if t != PHRASE_BREAK])


def build_unfiltered_tokenizer(settings: TextSettings) -> Callable[[str], list[str]]:
    """Like `build_line_tokenizer`, but keep overlong tokens and each `PHRASE_BREAK`."""
    tokenizer = get_tokenizer(settings)
    split = tokenizer.split or _build_machine_splitter(tokenizer)
    segment = build_line_segmenter(tokenizer.analyzer, settings) if tokenizer.analyzer else str

    def tokenize(line: str) -> list[str]:
        tokens = split(segment(normalize_text(line, settings)))
        if settings.lowercase:
            tokens = [token.lower() for token in tokens]
        if tokenizer.is_word2vec_c:
            tokens = [token for token in tokens if token != SENTENCE_MARKER]
        return tokens

    return tokenize


def _build_machine_splitter(tokenizer: Tokenizer) -> Callable[[str], list[str]]:
    """Return a function that interprets the state machine of `tokenizer` over a line."""
    classify, machine = functools.cache(tokenizer.classify_character), tokenizer.get_machine()
    hold, keep, no_boundary = Action.HOLD, Action.KEEP, Boundary.NONE
    terminator = "\n" if tokenizer.delimiter else " "

    def run_machine(text: str) -> list[str]:
        tokens, token, pending = [], "", ""
        state: State = START_STATE
        for char_class, output in map(classify, text + terminator):
            action, state, boundary = machine[state][char_class]
            if boundary is not no_boundary:
                if token:
                    tokens.append(token)
                if boundary is Boundary.PHRASE:
                    tokens.append(PHRASE_BREAK)
                token = pending = ""
            if action is keep:
                token, pending = token + pending + output, ""
            elif action is hold:
                pending += output
        return tokens

    # Outside quotes no token spans a separator, and most fields between separators recur.
    run_cached = functools.lru_cache(maxsize=1 << 17)(run_machine)

    def split(line: str) -> list[str]:
        if tokenizer.delimiter and '"' in line:
            return run_machine(line)
        fields = line.split(tokenizer.delimiter or " ")
        return [token for field in fields for token in run_cached(field)]

    return split
