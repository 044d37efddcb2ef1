"""Reading a graph as transition probabilities, and computing those that are expected."""

import numpy as np
import pytest

from fastw2v.config.corpus import TextSettings
from fastw2v.config.graphs import EdgeSettings
from fastw2v.corpus.graphs.reader import read_graph
from fastw2v.progress import ignore_progress

TRIANGLE = {("1", "2"): 1, ("2", "3"): 1, ("3", "1"): 1, ("3", "2"): 1}
WEIGHTED = {("1", "2"): 1, ("2", "3"): 1, ("3", "1"): 0.5, ("3", "2"): 2}


def compute_probabilities(weights):
    totals = {}
    for (source, _), weight in weights.items():
        totals[source] = totals.get(source, 0) + weight
    return pytest.approx({edge: weight / totals[edge[0]] for edge, weight in weights.items()})


def read_probabilities(edges, directed=True, **options):
    """Return each edge's probability as the first step from its source."""
    settings = EdgeSettings.from_options(options | {"directed": directed})
    graph, table = read_graph(edges, TextSettings.from_options(options), settings, ignore_progress)
    probabilities, names = {}, [None, *table.iter_words(np.arange(len(table)) > 0)]
    for name, start, stop in zip(names, graph.offsets, graph.offsets[1:], strict=False):
        cumulative_weights = (
            graph.cumulative_weights[start:stop]
            if len(graph.cumulative_weights)
            else range(1, stop - start + 1)
        )
        for target, weight in zip(
            graph.targets[start:stop], np.diff([0, *cumulative_weights]), strict=True
        ):
            probabilities[name, names[target]] = weight / cumulative_weights[-1]
    return probabilities


def parse_edges(text):
    """Return the probabilities of `text`, such as "a>b=2 a>c", where a>c has weight 1."""
    edges = (edge.partition("=") for edge in text.split())
    return compute_probabilities({tuple(pair.split(">")): float(w or 1) for pair, _, w in edges})
