"""Evaluation files: analogy questions in sections, or word pairs with a human score."""

import logging
import re
import statistics
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from fastw2v.config.corpus import SourceSettings
from fastw2v.errors import FormatError
from fastw2v.formats.question_columns import (
    SCORE_COLUMN,
    WORD_COLUMN,
    AnalogyColumns,
    Row,
    align_header,
    classify_columns,
    detect_analogy_columns,
    detect_pair_columns,
    get_cell,
    is_consecutive,
    match_columns,
    parse_number,
)
from fastw2v.io.outputs import StrPath

if TYPE_CHECKING:
    from fastw2v.tables.base import Line

log = logging.getLogger(__name__)

_MAX_FILE_BYTES = 200 << 20  # the largest public sets have a few megabytes
_SAMPLE_LINES = 200
_DEFAULT_SECTION = "questions"
_SECTION_HEADING = re.compile(r'[ \t"]*: |:[^\s,;]+[\s,;]*$')
_COMMENT = re.compile(r'[ "]*#+(?: |$)')
_NOT_A_ROW = re.compile(rb'(?m)^[ \t"]*(?:#+ |:).*')  # for delimiter detection


class Analogies(NamedTuple):
    sections: dict[str, list[list[str]]]  # each question is A, B, C and the answer


class Pairs(NamedTuple):
    pairs: list[tuple[str, str, float]]


def _is_pair_header(row: Row, rows: list[Row]) -> bool:
    """Return whether `row` is a header despite its numbers, which may identify raters."""
    numeric = classify_columns(rows)[0]
    texts = [
        text for column in numeric if (text := get_cell(row, column)) and parse_number(text) is None
    ]
    numbers = [text for text in row if parse_number(text) is not None]
    has_rater_numbers = (
        len(numbers) > 1 and parse_number(numbers[0]) in (0, 1) and is_consecutive(numbers)
    )
    return any(map(SCORE_COLUMN.search, texts)) or (
        has_rater_numbers and bool(texts or match_columns(row, WORD_COLUMN))
    )


def read_questions(
    path: StrPath, encoding: str, score_column: str | None = None
) -> Analogies | Pairs:
    """Read analogies or pairs. `score_column` is the name or 1-based index of a pair's score."""
    source_name, lines = _read_lines(path, encoding)
    lines_without_hash = [line for line in lines if not _has_hash_prefix(line)]
    content = lines_without_hash or [line for line in lines if not _COMMENT.match(line.text)]
    sample = [line.cells for line in content if not _SECTION_HEADING.match(line.text)]
    has_sections, sample = len(sample) < len(content), sample[:_SAMPLE_LINES]

    def matches_majority(predicate: Callable[[Row], bool]) -> bool:
        return 2 * sum(map(predicate, sample)) >= len(sample) > 0

    if not has_sections:
        rows = [row for row in sample if len(row) > 3]
        if 2 * len(rows) >= len(sample) > 0 and (columns := detect_analogy_columns(rows)):
            body = [line for line in lines if not columns.has_header or line.cells != rows[0]]
            return _parse_analogies(body, source_name, columns)
        if matches_majority(_has_score):
            return _parse_pairs(lines, score_column, source_name)
    if matches_majority(lambda row: len(row) == 4):
        return _parse_analogies(lines, source_name)
    raise FormatError(
        f"{source_name} contains neither analogies (four words per line) "
        "nor pairs (two words and a score)"
    )


def _read_lines(path: StrPath, encoding: str) -> tuple[str, list[Line]]:
    """Return the source name and the non-blank lines of `path`."""
    from fastw2v.tables.dialects import WHITESPACE
    from fastw2v.tables.reader import open_table

    with open_table(path, SourceSettings(encoding=encoding), hint="") as table:
        if len(table.read_header(transform=partial(_NOT_A_ROW.sub, b"")).names) < 3:
            table.read_header(delimiter=WHITESPACE)
        lines, size = [], 0
        for line in table.iter_lines():
            lines.append(line)
            if (size := size + len(line.text)) > _MAX_FILE_BYTES:
                raise FormatError(
                    f"{table.source_name} is over {_MAX_FILE_BYTES >> 20} MB, too large for an "
                    "evaluation file"
                )
    return table.source_name, lines


def _has_hash_prefix(line: Line) -> bool:
    """Return whether `line` starts with `#`: a comment, or a question on a word like `#cat`."""
    return line.cells[0].startswith("#")


def _has_score(row: Row) -> bool:
    return len(row) > 2 and any(parse_number(text) is not None for text in row)


def _parse_analogies(
    lines: list[Line], source_name: str, columns: AnalogyColumns | None = None
) -> Analogies:
    """Parse lines of four words under section headings or, with `columns`, the rows of a table."""
    sections: dict[str, list[Row]] = {}
    name, skipped_lines = _DEFAULT_SECTION, []
    for line in lines:
        if _COMMENT.match(line.text):
            continue
        words = row = line.cells
        if columns:
            words = [word for column in columns.words if (word := get_cell(row, column))]
            section_name = "" if columns.section is None else get_cell(row, columns.section)
            name = section_name.lstrip(": ") or _DEFAULT_SECTION
        elif _SECTION_HEADING.match(line.text):
            name = line.text.strip(' \t:,;"')
            continue
        elif len(row) != 4:
            words = line.text.split()
        if len(words) == 4:
            sections.setdefault(name, []).append(words)
        elif not _has_hash_prefix(line):
            skipped_lines.append(line.number)
    if columns and not sections:
        raise FormatError(f"{source_name} has no line with four words")
    _warn_skipped_lines(skipped_lines, source_name, "four words")
    return Analogies(sections)


def _parse_pairs(lines: list[Line], score_column: str | None, source_name: str) -> Pairs:
    rows = [line for line in lines if not _COMMENT.match(line.text)]
    scored = [line for line in rows if _has_score(line.cells)]
    scored = [line for line in scored if not _has_hash_prefix(line)] or scored
    sample = [line.cells for line in scored[:_SAMPLE_LINES]]
    # The first row with numbers may be a header, so it is excluded from column detection.
    has_numeric_header = sample[1:] and _is_pair_header(sample[0], sample[1:])
    header, sample = (sample[0], sample[1:]) if has_numeric_header else (None, sample)
    score = detect_pair_columns(sample, [], None, source_name).scores[0]
    start = next(
        line_number
        for line_number, _, row in rows
        if row != header and (row == sample[0] or parse_number(get_cell(row, score)) is not None)
    )
    column_names = _find_column_names([line for line in lines if line.number < start], sample)
    first, second, scores, description = detect_pair_columns(
        sample, column_names, score_column, source_name
    )
    if description:
        log.info("%s: the score is %s; --score-column selects another", source_name, description)
    pairs, skipped_lines = [], []
    for line in rows:
        if line.number < start or (row := line.cells) == column_names:
            continue
        first_word, second_word = get_cell(row, first), get_cell(row, second)
        values = [
            value for column in scores if (value := parse_number(get_cell(row, column))) is not None
        ]
        if first_word and second_word and values:
            pairs.append((first_word, second_word, sum(values) / len(values)))
        elif not _has_hash_prefix(line):
            skipped_lines.append(line.number)
    if not pairs:
        raise FormatError(f"{source_name} has no line with two words and a score")
    _warn_skipped_lines(skipped_lines, source_name, "two words and a score")
    return Pairs(pairs)


def _find_column_names(preceding_lines: list[Line], sample: list[Row]) -> Row:
    """Return the header, possibly a comment, among the `preceding_lines` of the first pair."""
    width = statistics.mode(map(len, sample))
    for line in sorted(preceding_lines, key=lambda line: (_has_hash_prefix(line), -line.number)):
        first, *others = line.cells
        is_marker = first.strip("#") == "" and _COMMENT.match(line.text)
        column_names = align_header(others if is_marker else [first.lstrip("# "), *others], sample)
        # More names than columns means that the names contain the delimiter.
        if len(column_names) == width or (
            2 < len(column_names) < width and not _has_hash_prefix(line)
        ):
            return column_names
    return []


def _warn_skipped_lines(skipped_lines: list[int], source_name: str, expected: str) -> None:
    if skipped_lines:
        more = f" and {len(skipped_lines) - 1:,} more" if skipped_lines[1:] else ""
        log.warning(
            "%s: skipped line %d%s, without %s", source_name, skipped_lines[0], more, expected
        )
