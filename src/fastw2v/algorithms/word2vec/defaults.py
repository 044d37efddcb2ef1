"""Default hyperparameters as functions of the corpus, and per-row learning rate multipliers.

docs/training.md has the formulas, and benchmarks/defaults.py the experiment.
"""

import math
from typing import NamedTuple

import numpy as np

from fastw2v.config.training import DEFAULT_EPOCHS, DEFAULT_WINDOW, Word2VecSettings

_MAX_WINDOW = 10  # the largest whose typical context fits in about one step
_MAX_EPOCHS = 30  # more degrade the nearest neighbors on a corpus the size of a novel
_MAX_VISITS_PER_WORD = 2000  # on average; beyond that, CBOW mainly learns which words repeat
_MAX_LEARNING_RATE, _CBOW_FACTOR, _HIERARCHICAL_FACTOR = 0.08, 2, 0.625
# On 20 million tokens, 0.4 to 0.7 score the same. On 500,000, over 0.25 overfits the rare words.
_MAX_LR_EXPONENT = 0.4
# On a novel of 122,000 tokens, per-row rates with a wider window give worse neighbors.
_MIN_PER_ROW_TOKENS = 300_000
_PER_ROW_MODE = "skipgram", "negative", "shrink"
MAX_RATE_MULTIPLIER = 6.0  # 4 and 12 score the same


class Preset(NamedTuple):
    """The constants of the default formulas, for a corpus of N tokens."""

    min_window: int
    window_scale: float  # window = this / √N
    min_epochs: int
    epoch_scale: float  # epochs = this / √N
    base_rate: float  # learning rate * √epochs = base_rate + rate_scale / √N
    rate_scale: float
    min_sample: float
    init_scale: float  # a factor on the initial values
    noise_weight: float | None = None
    score_offset: float | None = None


_UNIFORM_RATES = Preset(
    min_window=DEFAULT_WINDOW,
    window_scale=0,
    min_epochs=DEFAULT_EPOCHS,
    epoch_scale=22_000,
    base_rate=0.09,
    rate_scale=12,
    min_sample=2e-4,
    init_scale=1,
)
# Rare words converge in fewer epochs when their rows have a higher learning rate.
_PER_ROW_RATES = Preset(
    min_window=6,
    window_scale=7000,
    min_epochs=3,
    epoch_scale=14_000,
    base_rate=0.042,
    rate_scale=20,
    min_sample=7e-5,  # 9e-5 gains 0.05 to 0.2 points, for 5% more time
    noise_weight=2.0,  # gains 0.3 to 0.6 points at no cost; at 4 the gain is gone
    score_offset=-2.3,  # -log(5 noise words * 2); gains 0.1 to 0.5 points, and -4 about the same
    init_scale=2,
)


def choose_lr_exponent(settings: Word2VecSettings, token_count: int) -> float:
    """Return the default exponent: 0 with an explicit --lr, and in modes not tuned for it."""
    is_tuned_mode = (settings.arch, settings.loss, settings.window_mode) == _PER_ROW_MODE
    if not is_tuned_mode or settings.lr is not None or token_count < _MIN_PER_ROW_TOKENS:
        return 0.0
    return min(_round_to_two_digits(0.1 * math.log10(token_count / 2000)), _MAX_LR_EXPONENT)


def get_preset(lr_exponent: float) -> Preset:
    return _PER_ROW_RATES if lr_exponent else _UNIFORM_RATES


def compute_rate_multipliers(update_counts: np.ndarray, lr_exponent: float) -> np.ndarray:
    """Return (`update_counts` / m) ** -`lr_exponent`, where m is the count-weighted median."""
    counts = np.maximum(update_counts, 1e-30)
    ascending = np.sort(counts)  # several times faster than a weighted `np.quantile`
    totals = ascending.cumsum()
    median = ascending[totals.searchsorted(totals[-1] / 2)]
    return np.minimum((counts / median) ** -lr_exponent, MAX_RATE_MULTIPLIER).astype(np.float32)


def choose_window(preset: Preset, token_count: int) -> int:
    """Return a wider window for a smaller corpus, which has too few pairs of near words."""
    window = round(preset.window_scale / math.sqrt(token_count))
    return min(max(window, preset.min_window), _MAX_WINDOW)


def choose_epochs(
    preset: Preset, loss: str, word_count: int, token_count: int, steps_per_window: float
) -> int:
    """Return more epochs for a smaller corpus, whose run is still shorter than a larger one's."""
    if loss == "softmax":  # an epoch can cost hundreds of times as much
        return DEFAULT_EPOCHS
    epochs = round(preset.epoch_scale / math.sqrt(token_count * steps_per_window))
    max_epochs = min(_MAX_EPOCHS, _MAX_VISITS_PER_WORD * word_count // token_count)
    return max(min(epochs, max_epochs), preset.min_epochs)


def choose_learning_rate(
    preset: Preset,
    settings: Word2VecSettings,
    token_count: int,
    epochs: int,
    steps_per_window: float,
) -> float:
    """Return a learning rate that decreases with all three numeric parameters.

    A small corpus has few steps and needs a high rate, which overfits over many epochs. In wide
    windows, each word gets `steps_per_window` times as many consecutive updates as in prose.
    """
    learning_rate = preset.base_rate + preset.rate_scale / math.sqrt(token_count)
    learning_rate /= math.sqrt(epochs)
    learning_rate *= _CBOW_FACTOR if settings.arch == "cbow" else 1
    learning_rate = min(learning_rate, _MAX_LEARNING_RATE)
    learning_rate *= _HIERARCHICAL_FACTOR if "hierarchical" in settings.loss else 1
    return _round_to_two_digits(learning_rate / math.sqrt(steps_per_window))


def choose_subsampling_threshold(preset: Preset, counts: np.ndarray, token_count: int) -> float:
    """Return a threshold that fully keeps words up to 5 times the mean count, or about 100."""
    threshold = max(preset.min_sample, 2 / np.count_nonzero(counts), 40 / token_count)
    return _round_to_two_digits(min(threshold, 1))


def _round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")
