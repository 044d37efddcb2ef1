"""Parsing of sums of words, such as `king - man + woman`."""

import re
from collections.abc import Callable, Iterable, Sequence

from fastw2v.queries.arguments import Word, to_words
from fastw2v.queries.word_index import KANA_OR_HAN

# Japanese input methods produce the full-width signs and U+2212, and word processors the en dash.
OPERATORS = {"+": "+", "＋": "+", "-": "-", "－": "-", "−": "-", "–": "-"}
_PLUS, _MINUS = "[+＋]", "[-－−–]"
_OPERATOR = f"(?:{_PLUS}|{_MINUS})"
_ANY_OPERATOR = re.compile(_OPERATOR)
_BLANKS = re.compile("[ \t]+")
_SPACED_OPERATOR = re.compile(rf"(?:[ \t]|(?<![^\S \t])[^\S \t]++)({_OPERATOR})(?:[ \t]|[^\S \t]+)")
_INFIX_PLUS = re.compile(rf"(?<=\w){_PLUS}(?=\w)")
_INFIX_MINUS = rf"(?<=\w){_MINUS}(?=\w)"
_JAPANESE = KANA_OR_HAN.pattern
_JAPANESE_MINUS = rf"(?<={_JAPANESE}){_MINUS}(?=\w)|(?<=\w){_MINUS}(?={_JAPANESE})"
_PREFIX_OPERATOR = re.compile(rf"{_OPERATOR}\w")


class LiteralWord(str):
    """A query that is not parsed as a sum, and whose vocabulary entry precedes its lemma."""

    __slots__ = ()


def literal(word: Word) -> LiteralWord:
    """Mark `word` as literal, as `--literal` does: `vectors.similar(literal("する"))`.

    Its `+` and `-` are not operators, and a vocabulary entry with this spelling is never replaced
    by its lemma.
    """
    return LiteralWord(*to_words([word]))


def find_operator_indices(tokens: Sequence[str]) -> list[int]:
    """Return the indices of the `+` and `-` tokens between two operands. The others are words."""
    indices: list[int] = []
    for index in range(1, len(tokens) - 1):
        if tokens[index] in OPERATORS and indices[-1:] != [index - 1]:
            indices.append(index)
    return indices


def split_sum(text: str) -> tuple[list[str], list[str]]:
    """Return the added and the subtracted operands of `text`, whose operators are between spaces.

    An operand may contain spaces.
    """
    if not _ANY_OPERATOR.search(text):
        return [text], []
    # A full-width space is a separator next to an operator; elsewhere it may be part of a word.
    tokens = _BLANKS.split(_SPACED_OPERATOR.sub(r" \1 ", text).strip(" \t"))
    if not (indices := find_operator_indices(tokens)):
        return [text], []
    operands: dict[str, list[str]] = {"+": [], "-": []}
    for start, stop in zip([-1, *indices], [*indices, len(tokens)], strict=True):
        operator = OPERATORS[tokens[start]] if start >= 0 else "+"
        operands[operator].append(" ".join(tokens[start + 1 : stop]))
    return operands["+"], operands["-"]


def parse_sum(text: str, is_entry: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """Return the added and the subtracted operands of `text`, whose operators may lack spaces.

    `is_entry` tests for a vocabulary entry, whose signs are never operators. Otherwise an infix
    `+` is an operator. An infix `-` is a hyphen, as in `well-known`, except in a sum that has an
    infix `+` or next to kana or an ideograph. A sign that starts a later word is an operator.
    """
    if not _ANY_OPERATOR.search(text):
        return [text], []
    parts = re.split(r"(\s+)", text.strip())  # words at even indices
    for index in range(0, len(parts), 2):
        if (word := parts[index]) in OPERATORS or not _ANY_OPERATOR.search(word) or is_entry(word):
            continue
        prefix = ""
        if index and parts[index - 2] not in OPERATORS and _PREFIX_OPERATOR.match(word):
            prefix, word = f"{word[0]} ", word[1:]
        operands = _INFIX_PLUS.split(word)
        minus = _INFIX_MINUS if len(operands) > 1 else _JAPANESE_MINUS
        operands = [part if is_entry(part) else re.sub(minus, " - ", part) for part in operands]
        parts[index] = prefix + " + ".join(operands)
    added, subtracted = split_sum("".join(parts))
    return (added, subtracted) if len(added) + len(subtracted) > 1 else ([text], [])


def join_sums(arguments: Sequence[str]) -> Iterable[str]:
    """Return one query per argument, except that an operator and its operands form one query."""
    joined_indices = {
        index + offset for index in find_operator_indices(arguments) for offset in (0, 1)
    }
    queries: list[str] = []
    for index, argument in enumerate(arguments):
        queries.append(f"{queries.pop()} {argument}" if index in joined_indices else argument)
    return queries
