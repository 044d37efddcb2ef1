"""Selecting the source, target and weight columns of an edge table."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from fastw2v.config.graphs import EdgeSettings
from fastw2v.corpus.graphs.subgraph import DEFAULT_SIDE_NAMES
from fastw2v.errors import CorpusError
from fastw2v.tables.base import Header
from fastw2v.tables.values import find_numeric_columns, is_number

log = logging.getLogger(__name__)

# Each pattern matches a whole column name, as `_normalize_name` returns it.
_SOURCE = re.compile(r"(.*_)?(source|src|from|origin)(_?(node|vertex|id|name))*|start_?(node|id)+")
_TARGET = re.compile(
    r"(.*_)?(target|tgt|dst|dest|destination|to)(_?(node|vertex|id|name))*|end_?(node|id)+"
)
_NODE = re.compile(
    r"((source|src|from|start|head|target|tgt|dst|dest|destination|to|end|tail|node|vertex|id|user"
    r"|item|name)_?)+[012ab]?"
)
_NUMBERED = re.compile(r"(?P<stem>[^\W\d]{3,}?|id)(_?[12]|_[ab])")
_WEIGHT = re.compile(r"(.*_)?weights?|w|wt")
# Beside other attributes, one of these may describe a node instead of the edge.
_QUANTITY = re.compile(
    r"(.*_)?(counts?|freq|frequency|strength|score|rating|similarity|value|quantity)|n|cnt"
)
_ATTRIBUTE = re.compile(r"(.*_)?(time|timestamp|ts|date|datetime|year|type|relation|predicate)")
_ROW_INDEX = re.compile(r"|unnamed_0|index|index_level_0|edge_id")
# Columns of two different types are numbered independently. `user,friend` has only one type.
_ENTITY_TYPE = re.compile(
    r"(?:(?P<person>user|u|customer|member|person|author|actor|student|visitor|reviewer|patient)"
    r"|(?P<item>item|i|product|sku|movie|film|book|song|track|game|video|article|paper|post|anime)"
    r"|(?P<group>group|order|basket|session|playlist|tag|category|course|business|artist|venue)"
    r"|(?P<drug>drug)|(?P<gene>gene|protein)|(?P<disease>disease))_?(?:id|idx|no|number)?"
)


class EdgeColumns(NamedTuple):
    nodes: list[int]  # ascending, so that node order does not depend on the direction
    weight: int | None
    is_reversed: bool  # the target column precedes the source column
    side_names: tuple[str, str]  # of `nodes`; the prefixes in a bipartite graph

    @property
    def indices(self) -> list[int]:
        return self.nodes if self.weight is None else [*self.nodes, self.weight]


def _normalize_name(name: str) -> str:
    """Return the words of a column name, such as `user_id` for `userId` or `User ID`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def has_different_entity_types(side_names: tuple[str, str]) -> bool:
    """Return whether two column names, such as `user_id` and `item_id`, imply separate ids."""
    first, second = (_ENTITY_TYPE.fullmatch(_normalize_name(name)) for name in side_names)
    return bool(first and second and first.lastgroup != second.lastgroup)


def has_column_names(header: Header) -> bool:
    """Return whether the first row holds column names, given that the other rows are edges."""
    first_row, *rows = [header.names] * header.has_names + header.sample
    rows = [row for row in rows if row != first_row]
    nodes = {node for row in rows for node in row[:2]}
    if first_row[:2] == ["0", "1"] and first_row[2:] in ([], ["2"]):  # pandas' default names
        return bool(nodes) and not any(map(is_number, nodes))
    if len(first_row) < 2 or not first_row[0]:
        return header.has_names
    if any(map(is_number, first_row)) or not nodes.isdisjoint(first_row[:2]):
        return False
    names = list(map(_normalize_name, first_row))
    if header.has_names or any(map(_WEIGHT.fullmatch, names[2:])):
        return True
    if (pair := _find_node_pair(names)) is None:
        is_recognized = all(map(_NODE.fullmatch, names[:2]))
        return is_recognized or has_different_entity_types((first_row[0], first_row[1]))
    # `node1 node2` is an edge if `node3` follows, and `u v` if other letters do.
    if match := _NUMBERED.fullmatch(names[pair[0]]):
        stems = {_normalize_name(node)[: len(match["stem"])] for node in nodes}
        return bool(stems) and match["stem"] not in stems
    return len(names[pair[0]]) > 1 or all(len(node) > 1 for node in nodes)


def _find_matches(pattern: re.Pattern[str], names: list[str]) -> list[int]:
    return [index for index, name in enumerate(names) if pattern.fullmatch(name)]


def _find_node_pair(names: list[str]) -> list[int] | None:
    """Return the indices of the source and the target, if exactly one pair of `names` says so."""
    sources, targets = _find_matches(_SOURCE, names), _find_matches(_TARGET, names)
    if len(sources) == len(targets) == 1:
        return sources + targets
    if "source" in names and "target" in names:
        return [names.index("source"), names.index("target")]
    for pair in ("u", "v"), ("head", "tail"):  # conventions differ on which is the source
        if all(name in names for name in pair):
            return sorted(map(names.index, pair))
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(numbered) == 2 and numbered[0]["stem"] == numbered[1]["stem"]:
        return _find_matches(_NUMBERED, names)
    return None


def select_columns_by_position(settings: EdgeSettings, column_count: int) -> EdgeSettings:
    """Return `settings` with the columns of `reader_version` 1: two nodes, then any weight."""
    return replace(
        settings,
        source=settings.source or "1",
        target=settings.target or "2",
        weight=settings.weight or ("3" if column_count == 3 else "none"),
    )


def select_edge_columns(
    header: Header, source_name: str, settings: EdgeSettings, find_column: Callable[[str], int]
) -> EdgeColumns:
    """Return the columns that `settings` names or else `header` implies, or raise CorpusError."""
    source, target, weight = (
        None if name is None else find_column(name)
        for name in (settings.source, settings.target, settings.weight_column)
    )
    names = list(map(_normalize_name, header.names))
    is_named = header.has_names
    excluded = {source, target, weight, *_find_padding_columns(header, names)}
    unused = [index for index in range(len(names)) if index not in excluded]
    if source is None or target is None:
        if is_named:
            inferred = _infer_named_nodes(names, unused, source, target)
        else:
            missing_count = (source, target).count(None)
            is_unique = len(unused) <= missing_count + (missing_count == 2)
            inferred = unused[:missing_count] if is_unique or settings.weight else []
        if len(inferred) != (source, target).count(None):
            raise CorpusError(
                f"{source_name}: cannot tell which two columns hold the nodes; give --source and "
                f"--target, and --weight if there is one.\n{header.describe_columns()}"
            )
        source = inferred.pop(0) if source is None else source
        target = inferred.pop(0) if target is None else target
    if len({source, target, weight}) < 3:
        raise CorpusError(f"{source_name}: --source, --target and --weight name the same column")
    unused = [index for index in unused if index not in (source, target)]
    if settings.weight is None and is_named:
        weight = _infer_named_weight(header, source_name, names, unused)
    elif settings.weight is None and len(unused) == 1 and unused[0] > max(source, target):
        weight = unused[0]
    nodes = sorted([source, target])
    labels = dict(enumerate(header.names)) if is_named else {}
    left, right = DEFAULT_SIDE_NAMES
    side_names = labels.get(nodes[0]) or left, labels.get(nodes[1]) or right
    if is_named:
        roles = {"source": source, "target": target, "weight": weight}
        selection = (f"--{role} {labels[i]!r:.40}" for role, i in roles.items() if i in labels)
        log.info("%s: reading the columns %s", source_name, " ".join(selection))
    return EdgeColumns(nodes, weight, source > target, side_names)


def _find_padding_columns(header: Header, names: list[str]) -> list[int]:
    """Return the columns that hold a row index, or come from trailing or aligning delimiters."""
    if len(names) <= 2:
        return []
    if header.has_names:
        return _find_matches(_ROW_INDEX, names)
    is_aligned = (header.delimiter or "").isspace() and len(header.sample) > 1
    indices = range(0 if is_aligned else 2, len(names))
    return [index for index in indices if not any(header.get_sample_column(index))]


def _infer_named_nodes(
    names: list[str], unused: list[int], source: int | None, target: int | None
) -> list[int]:
    """Return candidates for whichever of `source` and `target` are None."""
    if source is not None or target is not None:
        matches = _find_matches(_SOURCE if source is None else _TARGET, names)
        if candidates := [index for index in matches if index in unused]:
            return candidates
    elif pair := _find_node_pair(names):
        return pair
    unused = [index for index in unused if names[index] != "weight"]
    if len(unused) == (source, target).count(None):
        return unused
    patterns = _WEIGHT, _QUANTITY, _ATTRIBUTE
    return [i for i in unused if not any(pattern.fullmatch(names[i]) for pattern in patterns)]


def _infer_named_weight(
    header: Header, source_name: str, names: list[str], unused: list[int]
) -> int | None:
    """Return the one column of `unused` whose name says that it is a weight, or None."""
    numeric = sorted(find_numeric_columns(header.sample).intersection(unused))
    candidates = [index for index in unused if names[index] == "weight"] or [
        index for index in unused if _WEIGHT.fullmatch(names[index])
    ]
    if len(candidates) > 1:
        raise CorpusError(
            f"{source_name}: several columns may hold the weights; give --weight COLUMN or "
            f"--weight none.\n{header.describe_columns()}"
        )
    if candidates:
        return candidates[0]
    if unused == numeric and len(unused) == 1 and _QUANTITY.fullmatch(names[unused[0]]):
        return unused[0]
    for index in [index for index in numeric if not _ATTRIBUTE.fullmatch(names[index])][:1]:
        log.warning(
            "%s: the column %.40r is not read as weights; give --weight with its name, or "
            "--weight none",
            source_name,
            header.names[index],
        )
    return None
