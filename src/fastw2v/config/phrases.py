"""Settings for detecting and joining phrases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from fastw2v.config.base import Settings, define_option, format_flag
from fastw2v.errors import SettingError

# The token pairs that each pass joins.
Phrases = Sequence[Sequence[tuple[str, str]]]

_DEFAULT_THRESHOLDS = {"count": 100.0, "npmi": 0.5}


def prune_phrases(phrases: Phrases, words: Iterable[str]) -> Phrases:
    """Keep only the pairs that join into one of `words`, directly or through a later pass."""
    required = set(words) if phrases else set()
    passes = []
    for pairs in reversed(phrases):
        if kept := [pair for pair in pairs if "_".join(pair) in required]:
            passes.append(kept)
            required.update(*kept)
    return passes[::-1]


def _check_threshold(scoring: str, threshold: float | None, flag: str) -> None:
    """Raise SettingError, naming the option `flag`, if `threshold` is invalid for `scoring`."""
    if threshold is None:
        return
    if scoring == "npmi" and threshold >= 1:
        raise SettingError(f"{flag} must be from -1 to below 1 for npmi, not {threshold:g}")
    if scoring == "count" and threshold < 0:
        raise SettingError(f"{flag} must be 0 or more for count, not {threshold:g}")


@dataclass(frozen=True)
class PhraseSettings(Settings):
    """Phrase detection in the `phrases` command."""

    scoring: str = define_option(
        "count",
        str,
        "word2phrase's score, or normalized pointwise mutual information.",
        choices=tuple(_DEFAULT_THRESHOLDS),
    )
    threshold: float | None = define_option(
        None,
        float,
        "Join pairs that score more than this; higher gives fewer phrases.",
        limits=(-1, 10**12),
        default_help=", ".join(
            f"{value:g} for {name}" for name, value in _DEFAULT_THRESHOLDS.items()
        ),
    )
    min_count: int = define_option(
        5, int, "Never join a pair with a lower count.", limits=(1, 10**12)
    )
    passes: int = define_option(
        1, int, "Number of passes; two find phrases of up to four words.", limits=(1, 10)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_threshold(self.scoring, self.threshold, "--threshold")

    @property
    def effective_threshold(self) -> float:
        """`threshold`, or the default for `scoring`."""
        return _DEFAULT_THRESHOLDS[self.scoring] if self.threshold is None else self.threshold


@dataclass(frozen=True)
class PhraseListSettings(Settings):
    list: bool = define_option(
        False, bool, "Write each phrase, its count and its score, not the text."
    )


def _copy_phrase_option(name: str) -> Any:
    """Return a field with the default and spec of the `PhraseSettings` field `name`."""
    [original] = [item for item in fields(PhraseSettings) if item.name == name]
    return field(default=original.default, metadata=original.metadata)


@dataclass(frozen=True)
class PhraseJoinSettings(Settings):
    """Phrase detection as part of a training run."""

    phrases: bool = define_option(
        False, bool, "Find phrases, such as new_york, and join them first."
    )
    phrase_scoring: str = _copy_phrase_option("scoring")
    phrase_threshold: float | None = _copy_phrase_option("threshold")
    phrase_min_count: int = _copy_phrase_option("min_count")
    phrase_passes: int = _copy_phrase_option("passes")

    def __post_init__(self) -> None:
        super().__post_init__()
        for item in fields(self):
            if not self.phrases and getattr(self, item.name) != item.default:
                raise SettingError(f"{format_flag(item.name)} needs --phrases")
        _check_threshold(self.phrase_scoring, self.phrase_threshold, "--phrase-threshold")

    @property
    def detection_settings(self) -> PhraseSettings | None:
        """The `phrase_` options as `PhraseSettings`, or None without `phrases`."""
        values = {
            item.name: getattr(self, f"phrase_{item.name}") for item in fields(PhraseSettings)
        }
        return PhraseSettings(**values) if self.phrases else None
