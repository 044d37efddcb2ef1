"""Converting columns of texts, ids or lists to lines for a tokenizer."""

import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from fastw2v.config.corpus import SourceSettings
from fastw2v.io.decoding import Utf8Text
from fastw2v.tables.base import count_lines
from fastw2v.tables.values import (
    ELEMENT_END,
    create_text_array,
    get_bytes,
    join_columns,
    normalize_ids,
    split_list,
    to_strings,
)

_WHITESPACE = re.compile(r"\s")


def format_sentences(columns: list[pa.Array], settings: SourceSettings) -> pa.Array:
    """Return the cells of each row of the text `columns` as one sentence.

    The elements of a list are text if `settings` has a tokenizer. Otherwise each is one item, and
    so is every cell with `group_by`.
    """
    separator = getattr(settings, "delimiter", None) or " "
    are_items = settings.group_by is not None or getattr(settings, "tokenizer", None) is None
    format_cell = partial(_format_cell, separator, are_items, settings.group_by is not None)
    if settings.reader_version == 1:
        format_cell = partial(_format_version_1_cell, settings.group_by is not None)
    else:
        columns = list(map(normalize_ids, columns))
    texts = []
    for column in columns:
        has_lists = any(pc.ends_with(column, end).true_count for end in (ELEMENT_END, "]"))
        if has_lists or (settings.group_by is not None and _WHITESPACE.search(_decode(column))):
            column = create_text_array(list(map(format_cell, to_strings(column))))
        texts.append(column)
    return join_columns(texts, separator) if texts[1:] else texts[0]


def _format_cell(separator: str, are_items: bool, is_item: bool, text: str) -> str:
    if (elements := split_list(text)) is None:
        return "_".join(text.split()) if is_item else text
    if are_items:
        elements = ["_".join(element.split()) for element in elements]
    if separator != " ":
        elements = ['"' + element.replace('"', '""') + '"' for element in elements]
    return separator.join(elements)


def _format_version_1_cell(is_item: bool, text: str) -> str:
    """A printed list is text. The elements of a stored list are items, with any tokenizer."""
    if text.endswith(ELEMENT_END):
        text = _format_cell(" ", True, False, text)
    return "_".join(text.split()) if is_item else text


def join_lines(column: pa.Array) -> str:
    """Return each value of `column` as one terminated line, with spaces for its own line ends."""
    data = get_bytes(join_columns([column], "", "\n"))
    if count_lines(data) > len(column) or b"\r" in data:
        for line_end in "\n\r":
            column = pc.replace_substring(column, line_end, " ")
        return join_lines(column)
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return data.decode(errors="surrogateescape")
    if not text.isascii():  # the tokenizer need not encode it again
        text = Utf8Text(text)
        text.utf8 = data
    return text


def _decode(column: pa.Array) -> str:
    return get_bytes(column).decode(errors="surrogateescape")
