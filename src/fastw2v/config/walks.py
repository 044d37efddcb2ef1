"""Settings for random walks, and for training on them."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, fields
from typing import Any

from fastw2v.config.base import Settings, define_option, format_flag
from fastw2v.config.corpus import TextSettings
from fastw2v.config.graphs import EdgeSettings
from fastw2v.config.phrases import PhraseJoinSettings
from fastw2v.config.run import (
    DistributedSettings,
)
from fastw2v.errors import SettingError

# Measured by benchmarks/graphs.py, which found the window and subsampling of text to suit walks.
GRAPH_DEFAULTS = {"epochs": 1, "lr": 0.03, "min_count": 1}
_EDGE_LIST_OPTIONS = (
    "reader_version",
    "encoding",
    "encoding_errors",
    "header",
    "where",
    "delimiter",
    "lowercase",
    "normalize",
)


@dataclass(frozen=True)
class WalkSettings(EdgeSettings):
    """Random walk parameters."""

    walks: int = define_option(10, int, "Walks that start at each node.", limits=(1, 1_000_000))
    walk_length: int = define_option(80, int, "Nodes in a walk.", limits=(2, 1_000_000))
    p: float = define_option(
        1.0, float, "node2vec's return parameter; lower backtracks more.", limits=(1e-6, 10**6)
    )
    q: float = define_option(
        1.0, float, "node2vec's in-out parameter; lower explores further.", limits=(1e-6, 10**6)
    )


@dataclass(frozen=True)
class GraphSettings(WalkSettings):
    """Training on a graph."""

    graph: bool = define_option(
        False,
        bool,
        "CORPUS is an edge list: train on random walks. The defaults are then: "
        + ", ".join(f"{format_flag(name)} {value:g}" for name, value in GRAPH_DEFAULTS.items())
        + ".",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for item in fields(WalkSettings):
            if not self.graph and getattr(self, item.name) != item.default:
                raise SettingError(
                    f"{format_flag(item.name)} is for walks on an edge list; add --graph"
                )


WALK_KEYWORDS = (
    *(f.name for f in fields(WalkSettings)),
    *_EDGE_LIST_OPTIONS,
    "seed",
    "threads",
    "force",
)


def apply_graph_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `options`; with `graph`, missing values come from GRAPH_DEFAULTS."""
    if not GraphSettings.from_options(options).graph:
        return dict(options)
    reject_non_graph_options(
        _EDGE_LIST_OPTIONS, options, TextSettings, PhraseJoinSettings, DistributedSettings
    )
    defaults = {name: value for name, value in GRAPH_DEFAULTS.items() if options.get(name) is None}
    if options.get("arch") == "cbow":  # CBOW needs a much higher learning rate
        defaults.pop("lr", None)
    return {**options, **defaults}


def reject_non_graph_options(
    allowed: Container[str], options: Mapping[str, Any], *classes: type[Settings]
) -> None:
    """Raise SettingError if `options` changes a field of `classes` that is not in `allowed`."""
    for item in (item for cls in classes for item in fields(cls)):
        if item.name not in allowed and options.get(item.name, item.default) != item.default:
            raise SettingError(f"{format_flag(item.name)} does not work with a graph; omit it")
