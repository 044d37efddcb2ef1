"""Settings for training: the hyperparameters of the models."""

import os
import re
from dataclasses import dataclass

from fastw2v.config.base import Settings, define_option, format_flag
from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.config.phrases import PhraseJoinSettings
from fastw2v.config.run import (
    DeviceSettings,
    DistributedSettings,
    OutputSettings,
    OverwriteSettings,
    ResourceSettings,
    RunSettings,
)
from fastw2v.config.walks import GraphSettings, WalkSettings
from fastw2v.errors import SettingError

DEFAULT_EPOCHS = DEFAULT_WINDOW = 5
MAX_WINDOW = 10_000  # also the maximum line length with --window-mode line
MAX_NGRAM_LENGTH = 50
NEGATIVE_SAMPLING_OPTIONS = ("noise_weight", "score_offset")  # no other loss takes them
SUBWORD_EXPORTS = (None, "input", "blend")  # those that define a vector for an unseen word
SUBWORD_DEFAULTS = {"noise_exponent": 0.5}  # gains almost 1 point; see benchmarks/defaults.py
# The sum of a basket keeps its items apart only if they are nearly orthogonal. On 25,000 items this
# dimension gains 0.7 points of hit rate over 100; see benchmarks/recommender.py.
BASKET_DIM, MIN_BASKET_DIM_ITEMS = 256, 5000


@dataclass(frozen=True)
class ModelSettings(Settings):
    """Hyperparameters common to all models."""

    dim: int = define_option(100, int, "Vector dimension.", limits=(1, 10_000))
    seed: int = define_option(1, int, "Seed of all random choices.", limits=(0, 2**63 - 1))


@dataclass(frozen=True)
class Word2VecSettings(ModelSettings):
    """word2vec hyperparameters."""

    dim: int = define_option(
        ModelSettings.dim,
        int,
        "Vector dimension.",
        limits=(1, 10_000),
        default_help=f"{ModelSettings.dim}; {BASKET_DIM} with --window-mode line and "
        f"{MIN_BASKET_DIM_ITEMS:,} items or more",
    )
    arch: str = define_option(
        "skipgram",
        str,
        "Predict a word from each neighbour, or from their mean.",
        choices=("skipgram", "cbow"),
    )
    loss: str = define_option(
        "negative",
        str,
        "Negative sampling, hierarchical softmax, both at once, noise-contrastive estimation, "
        "or the full softmax, which is for small vocabularies.",
        choices=("negative", "hierarchical", "hierarchical+negative", "nce", "softmax"),
    )
    window: int | None = define_option(
        None,
        int,
        "Context words on each side.",
        limits=(1, MAX_WINDOW),
        default_help=f"{DEFAULT_WINDOW}; 6 to 10 with per-row learning rates",
    )
    window_mode: str = define_option(
        "shrink",
        str,
        "Draw each window's size up to --window, always use --window, or use the whole line.",
        choices=("shrink", "fixed", "line"),
    )
    negative: int = define_option(5, int, "Noise words for each prediction.", limits=(0, 1000))
    noise_exponent: float = define_option(
        0.75, float, "Noise words are drawn by their count to this power.", limits=(-10, 10)
    )
    noise_weight: float | None = define_option(
        None,
        float,
        "Multiply each noise word's gradient by this, with --loss negative.",
        limits=(0.1, 10),
        default_help="2 with per-row learning rates, else 1",
    )
    score_offset: float | None = define_option(
        None,
        float,
        "Add this to each score before the logistic function, with --loss negative.",
        limits=(-4, 0),
        default_help="-2.3 with per-row learning rates, else 0",
    )
    epochs: int | None = define_option(
        None,
        int,
        "Passes over the corpus.",
        limits=(1, 1_000_000),
        default_help="3 to 30, by the corpus",
    )
    lr: float | None = define_option(
        None,
        float,
        "The initial learning rate; it decays linearly.",
        limits=(1e-9, 1000),
        default_help="by the corpus and --epochs",
    )
    lr_exponent: float | None = define_option(
        None,
        float,
        "Divide each word's learning rate by its relative frequency to this power.",
        limits=(0, 1),
        default_help="up to 0.4 for skip-gram on 300,000 tokens or more, without --lr; else 0",
    )
    sample: float | None = define_option(
        None,
        float,
        "Subsample words more frequent than about this fraction of the text; 0 keeps all.",
        limits=(0, 1),
        default_help="by the corpus",
    )
    export: str | None = define_option(
        None,
        str,
        "Which vectors to export. blend combines both matrices, and recommend also adds "
        "each item's popularity and the items in its baskets.",
        choices=("input", "output", "sum", "blend", "recommend"),
        default_help="blend for text, recommend with --window-mode line, else input",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss == "hierarchical" and self.export not in (None, "input"):
            raise SettingError(
                f"--export {self.export} needs an output vector for each word, "
                "and those of --loss hierarchical are tree nodes"
            )
        if self.negative == 0 and self.loss not in ("hierarchical", "softmax"):
            raise SettingError(f"--negative must be from 1 to 1,000 with --loss {self.loss}")
        for name in NEGATIVE_SAMPLING_OPTIONS:
            if getattr(self, name) is not None and self.loss != "negative":
                raise SettingError(f"{format_flag(name)} needs --loss negative, not {self.loss}")


@dataclass(frozen=True)
class WarmStartSettings(Settings):
    """Initialization from pretrained vectors."""

    init: str | None = define_option(
        None, os.PathLike, "Start from this checkpoint or vector file, and keep all its words."
    )
    freeze: bool = define_option(
        False, bool, "Do not update the vectors of the --init file's words."
    )
    init_weight: float | None = define_option(
        None,
        float,
        "The weight of the --init file's counts against the new text's; higher reduces its "
        "words' updates, and 0 trains every word fully.",
        limits=(0, 10**6),
        default_help="1, or less if its corpus is over 10 times as large",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.freeze and self.init is None:
            raise SettingError("--freeze needs --init, the file whose vectors it freezes")
        if self.init_weight is not None and (self.init is None or self.freeze):
            raise SettingError("--init-weight needs --init, and cannot be used with --freeze")


@dataclass(frozen=True)
class NgramSettings(Settings):
    """Character n-grams."""

    subwords: bool | None = define_option(
        None,
        bool,
        "Learn character n-grams too, which give unseen words a vector. "
        "--noise-exponent is then 0.5 by default.",
        default_help="off, or as in the model of --init",
    )
    ngrams: str | None = define_option(
        None,
        str,
        "The n-grams' lengths in characters, such as 3-6 or 5.",
        default_help="3-6, or 1-3 for Japanese, Chinese and Korean",
    )
    buckets: int | None = define_option(
        None,
        int,
        "Hash buckets for n-grams; those in one bucket share a vector.",
        limits=(1, 10**9),
        default_help="20 for each n-gram, up to 2,000,000",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("ngrams", "buckets"):
            if getattr(self, name) is not None and not self.subwords:
                raise SettingError(f"{format_flag(name)} needs --subwords")
        if self.ngrams is not None:
            self._set_field("ngrams", format_ngram_lengths(parse_ngram_lengths(self.ngrams)))


@dataclass(frozen=True)
class SubwordSettings(NgramSettings, Word2VecSettings):
    """All hyperparameters of `train`: word2vec's and the n-grams'."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.subwords and self.export not in SUBWORD_EXPORTS:
            raise SettingError(
                f"--subwords has no vectors for unseen words with --export {self.export}; "
                "give --export blend or input"
            )


def parse_ngram_lengths(text: str) -> range:
    """Parse an --ngrams value such as `3-6` or `5`."""
    if match := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text):
        min_length, max_length = int(match[1]), int(match[2] or match[1])
        if 1 <= min_length <= max_length <= MAX_NGRAM_LENGTH:
            return range(min_length, max_length + 1)
    raise SettingError(
        f"--ngrams must be a length from 1 to {MAX_NGRAM_LENGTH}, or a range such as 3-6, "
        f"not {text!r}"
    )


def format_ngram_lengths(lengths: range) -> str:
    return f"{lengths.start}-{lengths.stop - 1}"


@dataclass(frozen=True)
class GloveSettings(ModelSettings):
    """GloVe hyperparameters."""

    window: int = define_option(
        10, int, "Context words on each side; at distance d, weight 1/d.", limits=(1, MAX_WINDOW)
    )
    x_max: float = define_option(
        10.0, float, "Pairs with a lower count get less weight.", limits=(0.01, 10**6)
    )
    weight_exponent: float = define_option(
        0.75, float, "That weight is (count / x-max) to this power.", limits=(0, 2)
    )
    epochs: int = define_option(15, int, "Passes over the counts.", limits=(1, 1_000_000))
    lr: float = define_option(
        0.2, float, "AdaGrad's initial learning rate; it decays linearly.", limits=(1e-9, 1000)
    )
    export: str = define_option(
        "sum", str, "Which vectors to export.", choices=("input", "output", "sum")
    )


WALK_SETTINGS = (WalkSettings, ModelSettings, TextSettings, ResourceSettings, OverwriteSettings)
_SHARED_SETTINGS = (
    OutputSettings,
    VocabularySettings,
    TextSettings,
    PhraseJoinSettings,
    RunSettings,
)
TRAIN_SETTINGS = (
    Word2VecSettings,
    NgramSettings,
    *_SHARED_SETTINGS,
    WarmStartSettings,
    GraphSettings,
    DistributedSettings,
    DeviceSettings,
)
GLOVE_SETTINGS = (GloveSettings, *_SHARED_SETTINGS)
