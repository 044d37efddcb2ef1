"""The edges of one file or object, before they are merged into a graph."""

from typing import NamedTuple

import numpy as np

from fastw2v.corpus.graphs.graph import Edges
from fastw2v.corpus.token_table import TokenTable

DEFAULT_SIDE_NAMES = "left", "right"


class Subgraph(NamedTuple):
    """The edges of one input, with ids in a table of its own."""

    source_name: str
    edges: Edges
    table: TokenTable
    names: list[str] | None = None  # replace the tokens of `table`, in id order
    side_names: tuple[str, str] = DEFAULT_SIDE_NAMES  # of the two columns of `edges.pairs`
    is_bipartite: bool = False  # as the input declares; --bipartite and --no-bipartite override it
    is_reversed: bool = False  # each pair is (target, source)
    is_symmetric: bool = False  # each pair stands for both directions, even with --directed
    is_directed: bool = False  # the pairs include every direction, even without --directed


def find_invalid_weights(weights: np.ndarray) -> np.ndarray:
    """Return the indices of the `weights` that are negative, infinite or NaN."""
    return np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
