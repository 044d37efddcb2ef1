"""The contents of a model file besides its words, vectors and `ModelInfo`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class ModelExtras(NamedTuple):
    """Training state. `--init` continues from the array "output", which has a row for each word.

    The arrays are not truncated by `limit`, and may be read-only memory maps.
    """

    header: Mapping[str, Any] = {}  # JSON values
    arrays: Mapping[str, np.ndarray] = {}
