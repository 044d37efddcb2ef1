"""The content of a map, which both output formats draw: points, their colors and a legend."""

import colorsys
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastw2v.queries.plotting import format_label, matplotlib

MAX_LEGEND_ENTRIES = 20

_DEFAULT_COLOR, _MISSING_COLOR = "#4c86c6", "#c8c8c8"
_SCALE_TICK_COUNT = 5
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # consecutive multiples give well-separated hues

type Legend = list[tuple[str, str]]  # (text, color)


class MapPoints(NamedTuple):
    """Parallel sequences in the model's order, in which earlier points are labeled first."""

    coordinates: np.ndarray
    words: list[str]
    names: list[str]  # from --labels; "" if missing
    values: list[str]  # from --color-by; "" if missing
    colors: list[str]
    legend: Legend

    def format_labels(self) -> list[str]:
        return [
            format_label(name or word) for word, name in zip(self.words, self.names, strict=True)
        ]

    def compute_marker_size(self) -> float:
        """Return a diameter in pixels, which is smaller for more points."""
        return min(max(600 / math.sqrt(len(self.words)), 3), 9)


def assign_colors(values: Sequence[str]) -> tuple[list[str], Legend]:
    """Return a color for each of `values`, where "" is missing, and the legend."""
    frequencies = Counter(filter(None, values))
    if not frequencies:
        return [_DEFAULT_COLOR] * len(values), []
    categories = [value for value, _ in frequencies.most_common()]
    numbers = _parse_quantities(categories)
    colors, legend = _color_categories(categories) if numbers is None else _color_numbers(numbers)
    value_colors = dict(zip(categories, colors, strict=True))
    if not all(values):
        legend.append(("(no value)", _MISSING_COLOR))
    return [value_colors.get(value, _MISSING_COLOR) for value in values], legend


def _parse_quantities(categories: list[str]) -> np.ndarray | None:
    """Return `categories` as numbers, unless they are few, text, or ids counted from 0 or 1."""
    try:
        numbers = np.array(categories, float)
    except ValueError:
        return None
    if len(numbers) <= MAX_LEGEND_ENTRIES or not np.isfinite(numbers).all():
        return None
    # A few ids may be absent, as with --limit.
    are_ids = (
        (numbers % 1 == 0).all() and numbers.min() in (0, 1) and numbers.max() < 2 * len(numbers)
    )
    return None if are_ids else numbers


def _color_numbers(numbers: np.ndarray) -> tuple[list[str], Legend]:
    """Color by rank, so that a skewed quantity such as a price uses the whole scale."""
    ranked_numbers = np.sort(numbers)

    def get_colors(values: np.ndarray) -> list[str]:
        fractions = ranked_numbers.searchsorted(values) / (len(numbers) - 1)
        return list(map(matplotlib.colors.to_hex, matplotlib.colormaps["viridis"](fractions)))

    ticks = np.quantile(numbers, np.linspace(0, 1, _SCALE_TICK_COUNT), method="nearest")
    return get_colors(numbers), list(zip(map("{:g}".format, ticks), get_colors(ticks), strict=True))


def _color_categories(categories: list[str]) -> tuple[list[str], Legend]:
    """`categories` are in descending order of frequency, and the legend lists the first."""
    colors = [
        matplotlib.colors.to_hex(
            colorsys.hls_to_rgb(
                (0.58 + index * _GOLDEN_RATIO) % 1, (0.45, 0.58, 0.33)[index % 3], 0.7
            )
        )
        for index in range(len(categories))
    ]
    legend = list(zip(map(format_label, categories[:MAX_LEGEND_ENTRIES]), colors, strict=False))
    if hidden_count := len(categories) - len(legend):
        legend.append((f"and {hidden_count:,} more", "#ffffff"))
    return colors, legend
