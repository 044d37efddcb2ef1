"""Character classes, and the state machines that group characters into tokens.

Each `classify_for_*` function returns a character's class and its replacement in a token.
"""

import unicodedata
from enum import Enum, StrEnum, auto
from typing import NamedTuple

BYTE_ORDER_MARK = "\ufeff"  # dropped at any position, since concatenated files have one each
SENTENCE_MARKER = "</s>"  # word2vec.c's token for a line end
# The token that replaces dropped punctuation, or a word that --pos drops, until phrases are joined.
PHRASE_BREAK = "\0"


class CharacterClass(StrEnum):
    NEWLINE = auto()
    SEPARATOR = auto()
    LETTER = auto()
    IGNORED = auto()
    MARK = auto()  # continues a token, but cannot start one
    JOINER = auto()  # part of a token only between letters
    SPACE = auto()  # whitespace, where it differs from other separators
    QUOTE = auto()


class Action(Enum):
    SKIP = auto()
    HOLD = auto()  # append the character only if a KEEP follows within the token
    KEEP = auto()


class Boundary(Enum):
    NONE = auto()
    TOKEN = auto()
    PHRASE = auto()  # also ends the token
    LINE = auto()


type State = int | str


class Transition(NamedTuple):
    action: Action
    next_state: State
    boundary: Boundary = Boundary.NONE  # precedes the character


type StateMachine = dict[State, dict[str, Transition]]  # by state, then by character class

START_STATE, _WORD, _GAP, _QUOTED_START, _QUOTED_WORD, _QUOTED_GAP, _QUOTE_CLOSED = range(7)


def _build_machine(overrides: dict[State, dict[str, tuple[Action, State]]]) -> StateMachine:
    """Return a machine that skips each character, unless it is a separator or in `overrides`."""
    boundaries: dict[str, Transition] = {
        CharacterClass.NEWLINE: Transition(Action.SKIP, START_STATE, Boundary.LINE),
        CharacterClass.SEPARATOR: Transition(Action.SKIP, START_STATE, Boundary.TOKEN),
    }
    return {
        state: dict.fromkeys(map(str, CharacterClass), Transition(Action.SKIP, state))
        | boundaries
        | {name: Transition(*transition) for name, transition in row.items()}
        for state, row in overrides.items()
    }


_KEEP, _KEEP_QUOTED = (Action.KEEP, _WORD), (Action.KEEP, _QUOTED_WORD)
_QUOTED = {"letter": _KEEP_QUOTED, "separator": _KEEP_QUOTED, "quote": (Action.SKIP, _QUOTE_CLOSED)}

LETTER_RUN_MACHINE = _build_machine(
    {
        START_STATE: {"letter": _KEEP},
        _WORD: {"letter": _KEEP, "mark": _KEEP, "joiner": (Action.HOLD, _WORD)},
    }
)
# As in CSV, a double-quoted item may contain the delimiter, and "" in it is one quote.
ITEM_MACHINE = _build_machine(
    {
        START_STATE: {"letter": _KEEP, "quote": (Action.SKIP, _QUOTED_START)},
        _WORD: {"letter": _KEEP, "quote": _KEEP, "space": (Action.HOLD, _GAP)},
        _GAP: {"letter": _KEEP, "quote": _KEEP},
        _QUOTED_START: {**_QUOTED},
        _QUOTED_WORD: {**_QUOTED, "space": (Action.HOLD, _QUOTED_GAP)},
        _QUOTED_GAP: {**_QUOTED},
        _QUOTE_CLOSED: {"letter": _KEEP, "quote": _KEEP_QUOTED, "space": (Action.HOLD, _GAP)},
    }
)


def classify_for_whitespace(char: str) -> tuple[CharacterClass, str]:
    if char == BYTE_ORDER_MARK:
        return CharacterClass.IGNORED, char
    return CharacterClass.SEPARATOR if char.isspace() else CharacterClass.LETTER, char


def classify_for_word2vec_c(char: str) -> tuple[CharacterClass, str]:
    if char == "\r":
        return CharacterClass.IGNORED, char
    return CharacterClass.SEPARATOR if char in " \t" else CharacterClass.LETTER, char


def classify_for_items(delimiter: str, char: str) -> tuple[CharacterClass, str]:
    if char == BYTE_ORDER_MARK:
        return CharacterClass.IGNORED, char
    if char == delimiter:
        return CharacterClass.SEPARATOR, "_" if char.isspace() else char
    if char.isspace():
        return CharacterClass.SPACE, "_"
    return CharacterClass.QUOTE if char == '"' else CharacterClass.LETTER, char


def classify_for_words_version_1(char: str) -> tuple[CharacterClass, str]:
    if char in "'’_":
        return CharacterClass.JOINER, "_" if char == "_" else "'"
    if char in "\xad\u2060\ufeff":  # the soft hyphen and word joiners affect only line breaking
        return CharacterClass.IGNORED, char
    category = unicodedata.category(char)[0]
    if category == "M" or char in "\u200c\u200d":  # ZWNJ and ZWJ occur in Persian and Indic words
        return CharacterClass.MARK, char
    return CharacterClass.LETTER if category in "LN" else CharacterClass.SEPARATOR, char
