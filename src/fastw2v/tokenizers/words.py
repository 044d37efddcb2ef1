"""The `words` tokenizer: the word boundaries of Unicode Standard Annex 29, as a state machine.

Comments cite the annex's rules as WB5, WB6 and so on. Words, numbers and emoji are tokens, and all
other segments are dropped. The rules are tailored, as the annex allows:

- Format characters, and underscores at either end of a word, are dropped.
- An elided French, Italian or Catalan word, such as the `l` of `l'eau`, is a token.
- Scripts without spaces need a dictionary, so a run of their letters is not split.
"""

import functools
import string
import unicodedata
from enum import StrEnum, auto
from typing import Any

from fastw2v.tokenizers.characters import (
    START_STATE,
    Action,
    Boundary,
    CharacterClass,
    State,
    StateMachine,
    Transition,
)


class _Class(StrEnum):
    """Character classes beyond `CharacterClass`. Each ASCII letter is also a class of its own."""

    VOWEL = auto()  # a Latin vowel with a diacritic
    HEBREW = auto()
    DIGIT = auto()
    UNSPACED = auto()  # a letter of a script without spaces, or a number such as ½
    APOSTROPHE = auto()
    MID_LETTER = auto()
    MID_DIGIT = auto()
    MID_EITHER = auto()
    HYPHEN = auto()
    ZERO_WIDTH_JOINER = auto()
    EMOJI = auto()
    REGIONAL_INDICATOR = auto()  # two form a flag
    KEYCAP_BASE = auto()
    KEYCAP = auto()


# The first match applies.
_CLASS_PATTERNS = {
    _Class.APOSTROPHE: "['’]",
    _Class.HYPHEN: "[-\u2010\u2011\u05be]",
    _Class.ZERO_WIDTH_JOINER: "\u200d",
    _Class.KEYCAP_BASE: "[#*]",
    _Class.KEYCAP: "\u20e3",
    _Class.EMOJI: r"\p{Extended_Pictographic}",
    _Class.REGIONAL_INDICATOR: r"\p{WB=Regional_Indicator}",
    _Class.HEBREW: r"\p{WB=Hebrew_Letter}",
    _Class.DIGIT: r"\p{WB=Numeric}",
    _Class.MID_LETTER: r"\p{WB=MidLetter}",
    _Class.MID_DIGIT: r"\p{WB=MidNum}",
    _Class.MID_EITHER: r"\p{WB=MidNumLet}",
    CharacterClass.LETTER: r"\p{WB=ALetter}",
    CharacterClass.MARK: r"\p{WB=Extend}",
    CharacterClass.IGNORED: r"\p{WB=Format}",
    CharacterClass.JOINER: r"\p{WB=ExtendNumLet}",
    CharacterClass.QUOTE: '"',
    CharacterClass.SPACE: r"[\s\u200b]",
    _Class.UNSPACED: r"[\p{L}\p{N}\p{WB=Katakana}]",
    CharacterClass.SEPARATOR: r"[\s\S]",
}
_REPLACEMENTS = {"’": "'", "\u202f": "_"}  # a narrow space joins, but no token has whitespace

# These are split off only before a vowel or h, which leaves `all's`, `ma'am` and `o'clock` whole.
_ELIDED_WORDS = (
    *("c", "d", "j", "l", "m", "n", "s", "t", "qu", "jusqu", "lorsqu", "puisqu", "quoiqu"),
    *("all", "coll", "dall", "dell", "nell", "sull", "gl", "un", "quell", "quest"),
)
_VOWELS = "aeiouyæœ"
_MARKS = CharacterClass.MARK, _Class.ZERO_WIDTH_JOINER, _Class.KEYCAP

type _Row = dict[str, Transition]


@functools.cache
def _compile_class_pattern() -> Any:
    import regex  # unlike `re` and `unicodedata`, it has the Word_Break property

    return regex.compile("|".join(f"(?P<{name}>{p})" for name, p in _CLASS_PATTERNS.items()))


def classify_for_words(char: str) -> tuple[str, str]:
    if char in string.ascii_letters:
        return char.lower(), char
    if unicodedata.normalize("NFD", char.lower())[0] in _VOWELS:
        return _Class.VOWEL, char
    return _compile_class_pattern().match(char).lastgroup, _REPLACEMENTS.get(char, char)


def _keep_classes(state: State, *classes: str) -> _Row:
    return dict.fromkeys(classes, Transition(Action.KEEP, state))


def _hold_classes(state: State, *classes: str) -> _Row:
    return dict.fromkeys(classes, Transition(Action.HOLD, state))


def _build_prefix_transitions(prefix: str) -> _Row:
    """Return the transitions that follow `_ELIDED_WORDS` from a word that begins with `prefix`."""
    return {
        word[len(prefix)]: Transition(Action.KEEP, f"prefix {word[: len(prefix) + 1]}")
        for word in _ELIDED_WORDS
        if word.startswith(prefix) and word != prefix
    }


_HEBREW = _keep_classes("hebrew", _Class.HEBREW)
_LETTERS = _HEBREW | _keep_classes(
    "letter", CharacterClass.LETTER, _Class.VOWEL, *string.ascii_lowercase
)
_DIGITS = _keep_classes("digit", _Class.DIGIT)
_UNSPACED = _keep_classes("unspaced", _Class.UNSPACED)
_EMOJI = _keep_classes("emoji", _Class.EMOJI)
_TOKEN_STARTS = (
    (_LETTERS | _build_prefix_transitions("") | _DIGITS | _UNSPACED | _EMOJI)
    | _keep_classes("half flag", _Class.REGIONAL_INDICATOR)
)  # fmt: skip


def _build_row(state: State, action: Action, boundary: Boundary) -> _Row:
    """Return the transitions from `state` for characters that do not continue its token.

    `action` applies to combining marks (WB4). `boundary` precedes a space or another token.
    """
    classes = (*CharacterClass, *_Class)
    return (
        dict.fromkeys(classes, Transition(Action.SKIP, START_STATE, Boundary.PHRASE))
        | {name: start._replace(boundary=boundary) for name, start in _TOKEN_STARTS.items()}
        | dict.fromkeys(_MARKS, Transition(action, state))
        | {
            CharacterClass.NEWLINE: Transition(Action.SKIP, START_STATE, Boundary.LINE),
            CharacterClass.SPACE: Transition(Action.SKIP, START_STATE, boundary),
            CharacterClass.JOINER: Transition(Action.SKIP, START_STATE, boundary),
            CharacterClass.IGNORED: Transition(Action.SKIP, state),
            _Class.KEYCAP_BASE: Transition(Action.HOLD, "keycap base", Boundary.PHRASE),
        }
    )


@functools.cache
def build_word_machine() -> StateMachine:
    """Return the machine. All dropped punctuation ends a phrase, except a hyphen between words."""
    machine: StateMachine = {}

    def add_token_state(state: str, continuations: _Row) -> None:
        hyphen: _Row = {_Class.HYPHEN: Transition(Action.SKIP, "hyphen", Boundary.TOKEN)}
        machine[state] = _build_row(state, Action.KEEP, Boundary.TOKEN) | hyphen | continuations

    def add_pending_state(state: str, continuations: _Row) -> None:
        machine[state] = _build_row(state, Action.HOLD, Boundary.PHRASE) | continuations

    machine[START_STATE] = _build_row(START_STATE, Action.SKIP, Boundary.NONE)
    machine["hyphen"] = _build_row("hyphen", Action.SKIP, Boundary.PHRASE) | _TOKEN_STARTS

    joiner = _hold_classes("joiner", CharacterClass.JOINER)
    alphanumeric = _LETTERS | _DIGITS | joiner  # WB5, WB8 to WB10, WB13a
    mid_classes = _Class.APOSTROPHE, _Class.MID_EITHER
    after_letter = alphanumeric | _hold_classes("mid letter", _Class.MID_LETTER, *mid_classes)
    add_token_state("letter", after_letter)
    add_pending_state("mid letter", _LETTERS)  # WB6, WB7
    hebrew_apostrophe = _keep_classes("mid letter", _Class.APOSTROPHE)  # WB7a
    hebrew_quote = _hold_classes("mid hebrew", CharacterClass.QUOTE)
    add_token_state("hebrew", after_letter | hebrew_apostrophe | hebrew_quote)
    add_pending_state("mid hebrew", _HEBREW)  # WB7b, WB7c
    mid_digit = _hold_classes("mid digit", _Class.MID_DIGIT, *mid_classes)
    add_token_state("digit", alphanumeric | mid_digit)
    add_pending_state("mid digit", _DIGITS)  # WB11, WB12
    add_token_state("unspaced", _UNSPACED | joiner)  # WB13
    add_pending_state("joiner", alphanumeric | _UNSPACED)  # WB13b

    add_token_state("emoji", _hold_classes("emoji joiner", _Class.ZERO_WIDTH_JOINER))
    add_pending_state("emoji joiner", _EMOJI)  # WB3c
    add_token_state("half flag", _keep_classes("emoji", _Class.REGIONAL_INDICATOR))  # WB15, WB16
    add_pending_state("keycap base", _keep_classes("emoji", _Class.KEYCAP))

    for word in _ELIDED_WORDS:
        for prefix in (word[:end] for end in range(1, len(word) + 1)):
            elision = _hold_classes("elided", _Class.APOSTROPHE) if prefix in _ELIDED_WORDS else {}
            next_prefixes = _build_prefix_transitions(prefix)
            machine[f"prefix {prefix}"] = machine["letter"] | next_prefixes | elision
    machine["elided"] = machine["mid letter"] | {
        name: _TOKEN_STARTS[name]._replace(boundary=Boundary.TOKEN)
        for name in (_Class.VOWEL, "h", *filter(str.isascii, _VOWELS))
    }
    return machine
