"""The text functions and `trim_rule` constants of `gensim.utils`."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from fastw2v.io.outputs import FileType, Output, StrPath, open_output

RULE_DEFAULT, RULE_DISCARD, RULE_KEEP = range(3)

_TOKEN_PATTERN = re.compile(r"[^\W\d]+")


def to_unicode(text: str | bytes, encoding: str = "utf8", errors: str = "strict") -> str:
    return text if isinstance(text, str) else str(text, encoding, errors)


def save_as_line_sentence(corpus: Iterable[Iterable[str]], filename: StrPath) -> None:
    """Write each sentence of `corpus` as a line, for `corpus_file` or `LineSentence`."""
    with open_output(Output(filename, FileType("text"), force=True, is_corpus=True)) as stream:
        stream.writelines(f"{' '.join(sentence)}\n".encode() for sentence in corpus)


def deaccent(text: str | bytes) -> str:
    """Return `text` without nonspacing marks, in NFC."""
    decomposed = unicodedata.normalize("NFD", to_unicode(text))
    base_characters = (char for char in decomposed if unicodedata.category(char) != "Mn")
    return unicodedata.normalize("NFC", "".join(base_characters))


def tokenize(
    text: str | bytes,
    lowercase: bool = False,
    deacc: bool = False,
    encoding: str = "utf8",
    errors: str = "strict",
    to_lower: bool = False,
    lower: bool = False,
) -> Iterator[str]:
    """Yield each run of word characters other than decimal digits."""
    text = to_unicode(text, encoding, errors)
    text = text.lower() if lowercase or to_lower or lower else text
    return iter(_TOKEN_PATTERN.findall(deaccent(text) if deacc else text))


def simple_preprocess(
    doc: str | bytes, deacc: bool = False, min_len: int = 2, max_len: int = 15
) -> list[str]:
    """Return the lower-cased tokens of `min_len` to `max_len` characters with no leading `_`."""
    tokens = tokenize(doc, lowercase=True, deacc=deacc, errors="ignore")
    return [token for token in tokens if min_len <= len(token) <= max_len and token[0] != "_"]
