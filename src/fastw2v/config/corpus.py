"""Settings for decoding and tokenizing a corpus, and for selecting its vocabulary."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from fastw2v.config.base import Settings, define_option, to_tuple
from fastw2v.errors import FileError, FormatError, SettingError, describe_error

MAX_TOKEN_BYTES = 1000  # of UTF-8; longer tokens are skipped
MAX_DISTINCT_TOKENS = 2 * 10**9  # ids are int32

# Incremented when a tokenizer's output changes, so that stored models tokenize as before.
# 2: NFC by default; a lemma with spaces is one token; a listed user word is never split; `words`
# follows Unicode's word boundaries; WikiExtractor's markup and word2vec's leading BOM are dropped.
TOKENIZER_VERSION = 2
_JAPANESE_TOKENIZERS = ("japanese", "mecab")
_ANALYZER_TOKENIZERS = (*_JAPANESE_TOKENIZERS, "chinese")
VERSIONED_TOKENIZERS = ("words", *_ANALYZER_TOKENIZERS)
WHITESPACE_TOKENIZERS = (None, "whitespace", "word2vec")

_CONDITION = re.compile(r"""("[^"]+"|[^<>=]+?) *(<>|[<>=!]=|[<>=]) *("[^"]*"|'[^']*'|[^<>=]*)""")


@dataclass(frozen=True)
class SourceSettings(Settings):
    """Decoding and column selection. Unlike the tokenizer, these are not stored with a model."""

    encoding: str = define_option(
        "utf-8", str, "The text's encoding, such as cp932, utf-16 or latin-1."
    )
    encoding_errors: str = define_option(
        "strict",
        str,
        "How to handle bytes that are invalid in that encoding.",
        choices=("strict", "replace", "ignore", "backslashreplace", "surrogateescape"),
    )
    field: str | tuple[str, ...] | None = define_option(
        None,
        str,
        "Read this column of JSONL, CSV, TSV or Parquet files; a record is a sentence. A column is "
        "a name, a number from 1 or a dotted path. May be repeated.",
        is_repeatable=True,
    )
    group_by: str | tuple[str, ...] | None = define_option(
        None,
        str,
        "Rows with the same value in this column form a sentence of --field's items. "
        "May be repeated.",
        is_repeatable=True,
    )
    order_by: str | None = define_option(
        None,
        str,
        "Order each group by this column of numbers, dates or times.",
        default_help="as in the file",
    )
    header: bool | None = define_option(
        None, bool, "Whether a table's first row holds column names.", default_help="detected"
    )
    where: str | tuple[str, ...] | None = define_option(
        None,
        str,
        "Read only the rows that pass, as in 'year<1914' or 'party=Whig'. May be repeated.",
        is_repeatable=True,
    )
    reader_version: int | None = define_option(
        None,
        int,
        "The version of the table and edge list readers; 1 is that of fastw2v 0.2.",
        limits=(1, 2),
        default_help="the resumed run's, else 2",
    )

    def __post_init__(self) -> None:
        for name in "field", "group_by", "order_by":
            self._set_field(name, _format_column_numbers(getattr(self, name)))
        super().__post_init__()
        list(map(parse_condition, to_tuple(self.where)))
        if self.group_by is not None and self.field is None:
            raise SettingError("--group-by needs --field, the column that holds the items")
        if self.order_by is not None and self.group_by is None:
            raise SettingError("--order-by sorts the rows of a group, and so needs --group-by")
        check_encoding(self.encoding)

    def check_row_options(self) -> None:
        """Raise SettingError if `where` or `header` is set, although the input is not a table."""
        if self.field is None and (self.where or self.header is not None):
            flag = "--where" if self.where else "--header" if self.header else "--no-header"
            raise SettingError(f"{flag} applies to a table; name the column to read with --field")

    @property
    def has_plain_newlines(self) -> bool:
        """Whether lines can be split before decoding. False for UTF-16."""
        return "\n".encode(self.encoding) == b"\n"


def _format_column_numbers(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_format_column_numbers, value))
    return str(value) if type(value) is int else value


class Condition(NamedTuple):
    column: str
    operator: str
    value: str


def parse_condition(text: str) -> Condition:
    """Return the parts of a `--where` value. Quotes around the column or the value are optional."""
    if not (match := _CONDITION.fullmatch(text.strip())):
        raise SettingError(
            "--where must be a column, one of = != < <= > >=, and a value, as in 'year<1914', "
            f"not {text!r}; repeat --where for several conditions"
        )
    column, value = (re.sub(r"""^(["'])(.*)\1$""", r"\2", match[index]) for index in (1, 3))
    return Condition(column, {"==": "=", "<>": "!="}.get(match[2], match[2]), value)


def check_encoding(encoding: str, flag: str = "--encoding") -> None:
    """Raise SettingError, naming the option `flag`, unless `encoding` is a text codec."""
    try:
        "".encode(encoding)
    except LookupError, ValueError:
        raise SettingError(
            f"{flag} must name one of Python's text codecs, not {encoding!r}"
        ) from None


def is_inline_dictionary(value: str) -> bool:
    """Return whether a `user_dictionary` value holds the entries, rather than a .dic path."""
    return "\n" in value


def read_user_dictionary(path: str) -> str:
    """Return the lines of a word list or CSV file, or the absolute path of a compiled .dic file.

    The setting holds the entries rather than `path`, so that they are stored with the model.
    """
    if is_inline_dictionary(path) or (Path(path).is_absolute() and path.endswith(".dic")):
        return path  # already resolved; a model must load even if its dictionary is missing
    if path.endswith(".dic") and Path(path).is_file():
        return str(Path(path).absolute())
    hint = " or, if it is compiled, end its name in .dic"
    return "".join(line + "\n" for line in _read_word_lines(path, "the user dictionary", hint))


def _read_word_lines(path: str, description: str, encoding_hint: str = "") -> list[str]:
    """Return the lines of the UTF-8 file `path`, which errors call `description`."""
    try:
        text = Path(path).read_text("utf-8-sig")
    except OSError as error:
        raise FileError(f"cannot read {description} {path}: {describe_error(error)}") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:  # UTF-16 without a byte-order mark may be valid UTF-8
        raise FormatError(f"{description} {path} is not UTF-8 text; re-encode it{encoding_hint}")
    if not text.strip():
        raise FormatError(f"{description} {path} has no words")
    return text.splitlines()


def _read_stop_words(value: Any) -> str | None:
    """Return the words of the file or iterable `value` as sorted lines, which a model stores."""
    if isinstance(value, str) and is_inline_dictionary(value):
        return value
    if isinstance(value, str | os.PathLike):
        lines = _read_word_lines(os.fspath(value), "the stop word list")
        value = [line for line in lines if not line.startswith("# ")]
    words = {word.strip() for word in _list_strings(value, "--stop-words")}
    return "".join(word + "\n" for word in sorted(words) if word) or None


def _normalize_tags(value: Any) -> str:
    """Return the parts of speech in the string or iterable `value`, sorted and comma-separated."""
    text = value if isinstance(value, str) else ",".join(_list_strings(value, "--pos"))
    if not (tags := re.findall(r"[^,、，\s]+", text)):
        raise SettingError("--pos needs at least one part of speech, as in 名詞,動詞")
    return ",".join(sorted(set(tags)))


def _list_strings(value: Any, flag: str) -> list[str]:
    items = list(value) if isinstance(value, Iterable) else [value]
    if not all(isinstance(item, str) for item in items):
        raise SettingError(f"{flag} must be a string or an iterable of strings, not {value!r:.60}")
    return items


@dataclass(frozen=True)
class TextSettings(SourceSettings):
    """Source settings plus tokenization."""

    tokenizer: str | None = define_option(
        None,
        str,
        "How lines are split: at white space; into words, without punctuation; as raw Japanese, by "
        "Sudachi or by MeCab; as raw Chinese, by jieba; or as word2vec.c splits them.",
        choices=("whitespace", *VERSIONED_TOKENIZERS, "word2vec"),
        default_help="whitespace",
    )
    delimiter: str | None = define_option(
        None, str, "Split items at this character (\\t for a tab). Spaces in an item become _."
    )
    lowercase: bool = define_option(False, bool, "Lower-case every token.")
    normalize: str | None = define_option(
        None,
        str,
        "Normalize the text to this Unicode form first.",
        choices=("nfc", "nfkc"),
        default_help="nfc for words, japanese, mecab and chinese",
    )
    lemma: bool = define_option(
        False, bool, "Replace Japanese words by their lemma (dictionary form)."
    )
    user_dictionary: str | None = define_option(
        None,
        os.PathLike,
        "Japanese or Chinese words to keep whole, one on each line; or Sudachi's or MeCab's own "
        "CSV or .dic.",
    )
    pos: str | None = define_option(
        None, str, "Keep only these parts of speech, such as 名詞,動詞; for Chinese, n,v."
    )
    stop_words: str | None = define_option(
        None, os.PathLike, "Drop the words in this file, which has one on each line."
    )
    tokenizer_version: int | None = define_option(
        None,
        int,
        "The version of the tokenizers; 1 is that of fastw2v 0.2.",
        limits=(1, TOKENIZER_VERSION),
        default_help=f"the model's, else {TOKENIZER_VERSION}",
    )

    def __post_init__(self) -> None:
        if self.stop_words is not None:
            self._set_field("stop_words", _read_stop_words(self.stop_words))
        if self.pos is not None:
            self._set_field("pos", _normalize_tags(self.pos))
        super().__post_init__()
        for flag, is_set, tokenizers in (
            ("--lemma", self.lemma, _JAPANESE_TOKENIZERS),
            ("--user-dictionary", self.user_dictionary is not None, _ANALYZER_TOKENIZERS),
            ("--pos", self.pos is not None, _ANALYZER_TOKENIZERS),
        ):
            if is_set and (self.delimiter or self.tokenizer not in (None, *tokenizers)):
                raise SettingError(f"{flag} needs --tokenizer {' or '.join(tokenizers)}")
            if is_set:
                self._set_field("tokenizer", self.tokenizer or "japanese")
        if self.tokenizer in VERSIONED_TOKENIZERS and self.tokenizer_version is None:
            self._set_field("tokenizer_version", TOKENIZER_VERSION)
        if self.user_dictionary is not None:
            self._set_field("user_dictionary", read_user_dictionary(self.user_dictionary))
        if self.delimiter == "\\t":
            self._set_field("delimiter", "\t")
        if self.delimiter is not None:
            if len(self.delimiter) != 1 or self.delimiter in "\r\n":
                raise SettingError(
                    f"--delimiter must be one character and no newline, not {self.delimiter!r}"
                )
            if self.tokenizer is not None:
                raise SettingError("--delimiter and --tokenizer both split lines; give only one")
        if self.group_by is not None and (
            self.delimiter or self.tokenizer not in WHITESPACE_TOKENIZERS
        ):
            raise SettingError(
                "with --group-by each value is one item; omit --tokenizer and --delimiter"
            )

    def inherit_splitting(self, model_settings: TextSettings) -> TextSettings:
        """Return these settings with the model's tokenizer, which decides how a list is read."""
        if self.group_by is not None:
            return self
        return replace(self, tokenizer=model_settings.tokenizer, delimiter=model_settings.delimiter)

    @property
    def unicode_form(self) -> str | None:
        """The normalization that is applied: `normalize`, or else the tokenizer's default."""
        defaults_to_nfc = self.tokenizer in VERSIONED_TOKENIZERS and self.tokenizer_version != 1
        return self.normalize or ("nfc" if defaults_to_nfc else None)


def get_stored_tokenizer_version(settings: Mapping[str, Any]) -> int | None:
    """Return the tokenizer version of a model's `settings`. Version 1 was not recorded."""
    default = 1 if settings.get("tokenizer") in VERSIONED_TOKENIZERS else None
    return settings.get("tokenizer_version", default)


@dataclass(frozen=True)
class VocabularySettings(Settings):
    """Vocabulary selection."""

    min_count: int = define_option(5, int, "Drop words with a lower count.", limits=(1, 10**12))
    max_vocab: int | None = define_option(
        None, int, "Keep only this many of the most frequent words.", limits=(2, 10**9)
    )
    read_vocab: str | None = define_option(
        None, os.PathLike, "Read the words and their counts from these `word count` lines."
    )
    save_vocab: str | None = define_option(
        None, os.PathLike, "Write the vocabulary here, as `word count` lines."
    )
