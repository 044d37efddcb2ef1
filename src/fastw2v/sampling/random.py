"""A counter-based random number generator: its bits are a function of a key and a position.

It has no state, so the random choices for a token depend on neither the thread nor the chunk.
"""

import numpy as np

from fastw2v.jit.compile import inline

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
UINT32_MASK = 2**32 - 1


@inline
def generate_random_bits(key: int, position: int) -> int:
    """Return 64 bits: output number `position` of SplitMix64 seeded with `key`."""
    z = np.uint64(key) + np.uint64(position) * _GOLDEN_GAMMA
    z = (z ^ (z >> np.uint64(30))) * _MIX_1
    z = (z ^ (z >> np.uint64(27))) * _MIX_2
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@inline
def split_bits(bits: int) -> tuple[int, int]:
    """Return the high and low 32 bits of `bits`."""
    return (bits >> 32) & UINT32_MASK, bits & UINT32_MASK


@inline
def scale_to_range(limit: int, value: int) -> int:
    """Map `value` from the range [0, 2**32) to [0, `limit`)."""
    return (value * limit) >> 32
