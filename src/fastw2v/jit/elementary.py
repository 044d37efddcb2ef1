"""Polynomial approximations of exp and log on SIMD vectors, accurate to about 1e-5."""

import math
from typing import Any

from fastw2v.jit.compile import inline
from fastw2v.jit.simd.floats import (
    extract_biased_exponent,
    extract_mantissa,
    fma,
    select_if_less,
    shift_into_exponent,
)

_LN2 = math.log(2)
LOG2_E = 1 / _LN2
# Adding this rounds to an integer, and leaves it in the float's low bits with the exponent bias.
_ROUNDING_BIAS = 1.5 * 2**23 + 127
# The result for a larger argument would lead to denormal numbers, which are slow.
_MAX_ARGUMENT = 30.0


@inline
def compute_negative_exp(x: Any) -> Any:
    """Return e ** -x, for x >= 0."""
    return compute_exp2(select_if_less(x, _MAX_ARGUMENT, x, _MAX_ARGUMENT) * -LOG2_E)


@inline
def compute_exp2(power: Any) -> Any:
    """Return 2 ** power, for powers from -126 to 127."""
    rounded = power + _ROUNDING_BIAS
    f = power - (rounded - _ROUNDING_BIAS)  # -0.5 to 0.5
    fraction = fma(fma(fma(fma(f, 0.00960041, 0.05591698), f, 0.24023719), f, 0.69312198), f, 1.0)
    return fraction * shift_into_exponent(rounded)


@inline
def compute_log(x: Any) -> Any:
    """Return the natural logarithm, for x > 0."""
    f = extract_mantissa(x) - 1.0
    tail = fma(fma(fma(fma(f, 0.03137566, -0.13413118), f, 0.2878231), f, -0.491347), f, 0.9994349)
    return fma(extract_biased_exponent(x) - (2.0**23 + 127), _LN2, tail * f)


@inline
def compute_log_upper_bound(x: Any) -> Any:
    """Return a cheap upper bound on `compute_log(x)`, which exceeds it by at most log 2."""
    return (extract_biased_exponent(x) - (2.0**23 + 126)) * _LN2
