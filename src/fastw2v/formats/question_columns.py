"""Detecting the header of an evaluation set, and the role of each column, from sample rows."""

import math
import re
import unicodedata
from typing import NamedTuple

from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text

type Row = list[str]

# Patterns for column names.
WORD_COLUMN = re.compile(r"(?i)(?:word|term|item|w)[ _]?[1-4a-d]")
_ANSWER_COLUMN = re.compile(r"(?i)target|answer|expected")
_SECTION_COLUMN = re.compile(r"(?i)(?:sub)?(?:type|section|category|relation|group)")
_INDEX_COLUMN = re.compile(
    r"(?i)|#|(?:pair|row)?[ _]?(?:id|idx|index|no\.?|number)|row|unnamed: \d+"
)
SCORE_COLUMN = re.compile(r"(?i)score|sim|mean|average|avg|human|rating|gold|related|平均")
_MEAN_COLUMN = re.compile(
    r"(?i)(?:human|score|rating)?[\W_]*(?:mean|average|avg|平均)[\W_]*(?:$|sco|rat|sim)"
)
_DEVIATION_COLUMN = re.compile(
    r"(?i)(?<![a-z])(?:sd|std|stdev|stddev|var|variance|deviation)(?![a-z])"
)
_RATER_COLUMN = re.compile(
    r"(?i)(?:[ahjprs]|(?:an+o|eval|human|judge|part|rat|score|sub)[a-z]*)?[ _#]*\d+"
)


class AnalogyColumns(NamedTuple):
    words: list[int]
    section: int | None
    has_header: bool  # whether the first row is a header


class PairColumns(NamedTuple):
    first: int
    second: int
    scores: list[int]  # a pair's score is the mean of these
    description: str  # of the score columns; empty if there was no alternative


def get_cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def parse_number(text: str) -> float | None:
    try:
        value = float(unicodedata.normalize("NFKC", text).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def detect_analogy_columns(rows: list[Row]) -> AnalogyColumns | None:
    """Return None unless `rows` have four words each and at most a section and row numbers."""
    first_row, body = rows[0], rows[1:] or rows
    numeric, textual = classify_columns(body)
    first_row = align_header(first_row, body)
    word_columns = sorted(
        match_columns(first_row, WORD_COLUMN), key=lambda c: first_row[c][-1].lower()
    )
    word_columns += match_columns(first_row, _ANSWER_COLUMN)
    section = next(iter(match_columns(first_row, _SECTION_COLUMN)), None)
    # Four words such as w1, w2, w3 and w4 may be a question rather than a header.
    if len(word_columns) == 4 and (
        section is not None or sum(len(first_row[c]) > 3 for c in word_columns) > 2
    ):
        return AnalogyColumns(word_columns, section, True)
    if len(textual) not in (4, 5):
        return None
    has_header = any(parse_number(get_cell(first_row, column)) is None for column in numeric)
    for column in numeric:
        column_name = get_cell(first_row, column) if has_header else ""
        if SCORE_COLUMN.search(column_name) or (
            column > textual[0] and not (has_header and _is_index_column(column_name))
        ):
            return None
    if len(textual) == 4:
        return AnalogyColumns(textual, None, has_header)
    if not (has_header and section in textual):
        section = min(textual, key=lambda column: len({get_cell(row, column) for row in body}))
        has_header = has_header or section in match_columns(first_row, _SECTION_COLUMN)
    return AnalogyColumns([column for column in textual if column != section], section, has_header)


def align_header(column_names: Row, rows: list[Row]) -> Row:
    """Return `column_names`, padded if the row number column has no name, as R writes it."""
    has_unnamed_column = all(len(row) == len(column_names) + 1 for row in rows)
    return (
        ["", *column_names]
        if has_unnamed_column and is_consecutive([row[0] for row in rows])
        else column_names
    )


def detect_pair_columns(
    rows: list[Row], column_names: Row, score_column: str | None, source_name: str
) -> PairColumns:
    """Select the word and score columns; `score_column` is the value of --score-column."""
    numeric, textual = classify_columns(rows)
    requested = (
        []
        if score_column is None
        else [_find_score_column(score_column, column_names, numeric, source_name)]
    )
    indexes = [c for c in numeric if c < len(column_names) and _is_index_column(column_names[c])]
    if (
        not column_names
        and textual[1:]
        and len(rows) > 2
        and is_consecutive([row[0] for row in rows])
    ):
        indexes = [0]
    remaining = [c for c in sorted(numeric + textual) if c not in indexes + requested]
    choices = (match_columns(column_names, WORD_COLUMN), textual, remaining, [0, 1])
    first, second = next(columns for columns in choices if len(columns) > 1)[:2]
    others = [c for c in numeric if c not in (first, second, *indexes)]
    if requested:
        return PairColumns(first, second, requested, "")
    if not others:
        raise FormatError(
            f"{source_name} has no column of scores; each line needs two words and a score"
        )
    raters = [c for c in others if _RATER_COLUMN.fullmatch(get_cell(column_names, c))]
    candidates = [
        c
        for c in others
        if c not in raters and not _DEVIATION_COLUMN.search(get_cell(column_names, c))
    ]
    scores = [c for c in candidates if SCORE_COLUMN.search(get_cell(column_names, c))]
    means = [
        c
        for c in scores
        if _MEAN_COLUMN.match(column_names[c]) or column_names[c].lower().startswith("mean(")
    ]
    if raters[1:] and not scores:
        span = " to ".join(_describe_column(c, column_names) for c in (raters[0], raters[-1]))
        return PairColumns(first, second, raters, f"the mean of {len(raters)} raters, {span}")
    score = (means or scores or [c for c in others if c > second] or others)[0]
    return PairColumns(
        first, second, [score], _describe_column(score, column_names) if others[1:] else ""
    )


def _find_score_column(
    score_column: str, column_names: Row, numeric: list[int], source_name: str
) -> int:
    for normalize in (str, str.casefold):
        for column in numeric:
            if normalize(get_cell(column_names, column)) == normalize(score_column.strip()):
                return column
    if score_column.isdecimal() and int(score_column) - 1 in numeric:
        return int(score_column) - 1
    names = ", ".join(_describe_column(column, column_names) for column in numeric[:20])
    raise FormatError(
        f"{source_name} has no column of numbers {quote_text(score_column)}; "
        f"--score-column can be {names}"
    )


def _describe_column(column: int, column_names: Row) -> str:
    return (
        quote_text(column_name)
        if (column_name := get_cell(column_names, column))
        else f"column {column + 1}"
    )


def classify_columns(rows: list[Row]) -> tuple[list[int], list[int]]:
    """Return the indices of the mostly numeric columns, and of the mostly textual columns."""
    numeric, textual = [], []
    for column in range(max(map(len, rows))):
        cells = [text for row in rows if (text := get_cell(row, column))]
        if 2 * sum(parse_number(text) is not None for text in cells) >= len(rows):
            numeric.append(column)
        elif 2 * len(cells) >= len(rows):
            textual.append(column)
    return numeric, textual


def match_columns(column_names: Row, pattern: re.Pattern[str]) -> list[int]:
    return [
        column for column, column_name in enumerate(column_names) if pattern.fullmatch(column_name)
    ]


def _is_index_column(column_name: str) -> bool:
    return bool(_INDEX_COLUMN.fullmatch(column_name))


def is_consecutive(texts: list[str]) -> bool:
    start = parse_number(texts[0])
    return start is not None and all(
        parse_number(text) == start + n for n, text in enumerate(texts)
    )
