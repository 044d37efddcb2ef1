"""Settings for loading vectors and querying them."""

import os
from collections.abc import Container, Iterable
from dataclasses import dataclass, fields
from typing import ClassVar

from fastw2v.config.base import Settings, define_option, format_flag
from fastw2v.config.corpus import SourceSettings, check_encoding
from fastw2v.config.run import OverwriteSettings
from fastw2v.errors import SettingError

MAX_PLOTTED_WORDS = 500
MAX_MAP_WORDS = 200_000  # the exact neighbor search before the layout takes quadratic time
DEFAULT_COMPARE_MIN_COUNT = 20
_COUNT_LIMITS = (1, 10**12)


@dataclass(frozen=True)
class LoadSettings(Settings):
    limit: int | None = define_option(
        None, int, "Load only the first N words.", limits=_COUNT_LIMITS
    )
    encoding: str | None = define_option(
        None, str, "The encoding of the vector file, such as gbk or latin-1.", default_help="utf-8"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.encoding is not None:
            check_encoding(self.encoding)


@dataclass(frozen=True)
class SearchSettings(Settings):
    top: int = define_option(10, int, "How many words to list.", limits=_COUNT_LIMITS)


@dataclass(frozen=True)
class NeighborSettings(SearchSettings):
    min_score: float | None = define_option(
        None, float, "List only words with at least this score.", limits=(-1, 10**6)
    )


@dataclass(frozen=True)
class TableSettings(Settings):
    table_encoding: str = define_option("utf-8", str, "The encoding of --labels and --among files.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_encoding(self.table_encoding, "--table-encoding")


@dataclass(frozen=True)
class CandidateSettings(TableSettings):
    min_count: int | None = define_option(
        None, int, "Return only words with at least this training count.", limits=(0, 10**12)
    )


@dataclass(frozen=True)
class LabelSettings(TableSettings):
    field_flag: ClassVar[str] = "--label-field"  # for messages
    selects_names: ClassVar[bool] = True  # whether a column such as `title` is the default

    label_field: str | None = define_option(
        None,
        str,
        "The column that holds the names of --labels, or the classes of --classes.",
        default_help="by header, else the first text column",
    )


@dataclass(frozen=True)
class BasketSettings(SearchSettings):
    seed: int = define_option(
        1, int, "Seed for the held-out items and the folds.", limits=(0, 2**64 - 1)
    )
    keep_unknown: bool = define_option(
        False, bool, "Also hold out unknown items, as misses, instead of dropping them."
    )


@dataclass(frozen=True)
class ClassSettings(LabelSettings):
    folds: int = define_option(5, int, "Cross-validation folds for --classes.", limits=(2, 100))
    seed: int = define_option(BasketSettings.seed, int, "", limits=(0, 2**64 - 1))


@dataclass(frozen=True)
class BasketFileSettings(SourceSettings):
    delimiter: str | None = define_option(
        None,
        str,
        "The character between a basket's items (\\t for a tab).",
        default_help="as in training",
    )


@dataclass(frozen=True)
class AnalogySettings(Settings):
    method: str = define_option(
        "add",
        str,
        "Rank by the cosine to the sum, or by the product of cosines (3CosMul).",
        choices=("add", "mul"),
    )


@dataclass(frozen=True)
class EvaluationSettings(AnalogySettings):
    restrict: int = define_option(300_000, int, "Use only the first N words.", limits=_COUNT_LIMITS)
    case_sensitive: bool = define_option(False, bool, "Distinguish 'Apple' from 'apple'.")
    encoding: str = define_option("utf-8", str, "The encoding of the evaluation files.")
    score_column: str | None = define_option(
        None,
        str,
        "The column of a pair's score: its name, or its index from 1.",
        default_help="by header",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_encoding(self.encoding)


# The options of `evaluate` that apply to each of its inputs.
EVALUATION_OPTIONS = {
    "path": ("method", "restrict", "case_sensitive", "score_column", "encoding"),
    "baskets": (
        *("top", "seed", "baseline", "keep_unknown", "among", "min_count", "table_encoding"),
        *(item.name for item in fields(BasketFileSettings)),
    ),
    "classes": tuple(item.name for item in fields(ClassSettings)),
}


def check_evaluation_options(option_names: Iterable[str], inputs: Container[str]) -> None:
    """Raise SettingError if one of `option_names` applies only to inputs that are absent."""
    for name in option_names:
        owners = [key for key, names in EVALUATION_OPTIONS.items() if name in names]
        if not owners or any(key in inputs for key in owners):
            continue
        flags = " or ".join(format_flag(key) for key in owners if key != "path")
        if "path" in owners:
            uses = "analogies and pairs" + f", or {flags}" * bool(flags)
            raise SettingError(f"{format_flag(name)} is for {uses}")
        raise SettingError(f"{format_flag(name)} needs {flags}")


@dataclass(frozen=True)
class EmbedSettings(Settings):
    weighting: str = define_option(
        "mean",
        str,
        "The plain mean, or smooth inverse frequency, which weights rare words more.",
        choices=("mean", "sif"),
    )
    unit: bool = define_option(False, bool, "Scale each vector to length 1.")


@dataclass(frozen=True)
class KMeansSettings(Settings):
    iterations: int = define_option(30, int, "Maximum number of iterations.", limits=(1, 10**6))
    seed: int = define_option(1, int, "Seed for the initial centroids.", limits=(0, 2**64 - 1))


@dataclass(frozen=True)
class PlotSettings(OverwriteSettings):
    neighbors: int = define_option(
        0, int, "Also draw this many neighbours of each word.", limits=(0, MAX_PLOTTED_WORDS - 1)
    )
    pairs: bool = define_option(False, bool, "Group the words in pairs, and join each by an arrow.")
    font: str | None = define_option(
        None, os.PathLike, "A font file, for scripts that the built-in fonts lack."
    )


@dataclass(frozen=True)
class ColorTableSettings(LabelSettings):
    """The settings for a --color-by file, whose `label_field` is --color-field."""

    field_flag: ClassVar[str] = "--color-field"
    selects_names: ClassVar[bool] = False


@dataclass(frozen=True)
class MapSettings(Settings):
    color_field: str | None = define_option(
        None,
        str,
        "The column of --color-by that holds the values.",
        default_help="its only other column",
    )
    seed: int = define_option(1, int, "Seed for the layout of --all.", limits=(0, 2**32 - 1))


@dataclass(frozen=True)
class CompareSettings(OverwriteSettings):
    top: int | None = define_option(
        None, int, "List only the N most changed words.", limits=_COUNT_LIMITS, default_help="all"
    )
    min_count: int | None = define_option(
        None,
        int,
        "Compare only words with at least this training count in both models.",
        limits=(0, 10**12),
        default_help=str(DEFAULT_COMPARE_MIN_COUNT),
    )
    neighbors: int = define_option(
        5, int, "List this many old and new neighbours of each word.", limits=(0, 100)
    )


@dataclass(frozen=True)
class EncodeSettings(Settings):
    max_length: int | None = define_option(
        None, int, "Truncate each row to this many ids.", limits=_COUNT_LIMITS
    )
    padding_id: int | None = define_option(
        None, int, "The id after a text's last token.", default_help="the vocabulary size"
    )
    unknown_id: int | None = define_option(
        None, int, "The id of an out-of-vocabulary token.", default_help="the token is dropped"
    )
