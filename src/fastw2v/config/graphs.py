"""Settings for reading a graph's edges."""

from dataclasses import dataclass

from fastw2v.config.base import Settings, define_option

EDGE_COLUMN_OPTIONS = ("source", "target", "weight")


@dataclass(frozen=True)
class EdgeSettings(Settings):
    """The columns of an edge table, and what they mean."""

    source: str | None = define_option(
        None,
        str,
        "The column of each edge's first node: a name, a number from 1 or a dotted path.",
        default_help="detected",
    )
    target: str | None = define_option(
        None, str, "The column of each edge's second node.", default_help="detected"
    )
    weight: str | None = define_option(
        None,
        str,
        "The column or networkx attribute of the weights, or none.",
        default_help="detected",
    )
    bipartite: bool | None = define_option(
        None,
        bool,
        "The two columns number different things. Nodes are then COLUMN:ID, or left:ID and "
        "right:ID.",
        default_help="as the file declares",
    )
    directed: bool = define_option(False, bool, "Follow each edge only from its first node.")

    def __post_init__(self) -> None:
        for name in EDGE_COLUMN_OPTIONS:
            if type(value := getattr(self, name)) is int:
                self._set_field(name, str(value))
        super().__post_init__()

    @property
    def is_unweighted(self) -> bool:
        return self.weight is not None and self.weight.lower() == "none"

    @property
    def weight_column(self) -> str | None:
        """The column that `weight` names, if it names one."""
        return None if self.is_unweighted else self.weight
