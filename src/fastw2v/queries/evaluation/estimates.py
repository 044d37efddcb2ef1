"""Scores with 95% confidence intervals for the sampling of the cases, and paired differences."""

import math
from dataclasses import dataclass, field

import numpy as np

from fastw2v.errors import SettingError

_Z = 1.959964  # the normal quantile of a two-sided 95% interval


@dataclass(frozen=True)
class Estimate:
    """A `value` and its interval. `a - b` estimates the difference of two on the same cases."""

    value: float
    low: float
    high: float
    # Each case's first-order effect on `value`, times the case count. Their mean is 0.
    influences: np.ndarray = field(compare=False, repr=False)
    max_difference: float = field(default=1.0, compare=False, repr=False)  # the metric's range

    def __sub__(self, other: Estimate) -> Estimate:
        if len(self.influences) != len(other.influences):
            raise SettingError("the scores are of different cases; use one call of evaluate()")
        limits = -self.max_difference, self.max_difference
        return estimate_normal(self.value - other.value, self.influences - other.influences, limits)


@dataclass(frozen=True)
class Score:
    total: int  # cases in the file
    covered: int  # cases for which every model has the vectors; only these are scored
    # By attribute name, for each metric that is not None.
    estimates: dict[str, Estimate] = field(
        default_factory=dict, compare=False, repr=False, kw_only=True
    )

    @property
    def coverage(self) -> float:
        return self.covered / self.total if self.total else 0.0


def estimate_normal(value: float, influences: np.ndarray, limits: tuple[float, float]) -> Estimate:
    """Return `value` with the normal interval of the delta method, clipped to `limits`."""
    # The floor is the rule of three, for cases that all have the same outcome.
    margin = max(_compute_margin(influences), 3 / len(influences))
    return Estimate(
        value, max(value - margin, limits[0]), min(value + margin, limits[1]), influences
    )


def estimate_rates(**outcomes: np.ndarray) -> dict[str, Estimate]:
    """Return the mean of each non-empty boolean array, with Wilson's score interval."""
    return {name: _estimate_rate(values) for name, values in outcomes.items() if len(values)}


def estimate_correlation(x: np.ndarray, y: np.ndarray) -> Estimate | None:
    """Return Pearson's correlation with Fisher's interval; None if `x` or `y` is constant."""
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    value = float(np.corrcoef(x, y)[0, 1])
    x, y = (x - x.mean()) / x.std(), (y - y.mean()) / y.std()
    influences = x * y - value * (x * x + y * y) / 2
    # The variance of normal data is a floor, since that of a few influences is unreliable.
    margin = _Z / math.sqrt(len(x) - 3) if len(x) > 3 else math.inf
    bounded = min(max(value, -1 + 1e-9), 1 - 1e-9)
    margin = max(margin, _compute_margin(influences) / (1 - bounded**2))
    low, high = (math.tanh(math.atanh(bounded) + sign * margin) for sign in (-1, 1))
    return Estimate(value, min(low, value), max(high, value), influences, max_difference=2)


def _estimate_rate(outcomes: np.ndarray) -> Estimate:
    rate, weight = float(outcomes.mean()), _Z**2 / len(outcomes)
    center = (rate + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return Estimate(rate, max(center - margin, 0), min(center + margin, 1), outcomes - rate)


def _compute_margin(influences: np.ndarray) -> float:
    if len(influences) < 2:
        return math.inf
    return _Z * float(influences.std(ddof=1)) / math.sqrt(len(influences))
