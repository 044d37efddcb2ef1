"""Caller-supplied item lists, matched to the vocabulary: search candidates and display labels."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastw2v.config.queries import CandidateSettings, LabelSettings
from fastw2v.errors import SettingError
from fastw2v.io.outputs import StrPath
from fastw2v.queries.arguments import Word, is_dataframe, is_missing, to_list, to_words
from fastw2v.queries.resolver import QueryResolver


class Candidates(NamedTuple):
    """The rows that a search may return."""

    rows: np.ndarray | None  # ascending and never empty; None for all rows


type Among = StrPath | Iterable[Word] | Candidates | None
type Labels = StrPath | Mapping[Any, Any] | None


class CandidateSelector:
    """Converts `among` and `min_count` to `Candidates`, caching the last result for query loops."""

    def __init__(self, resolver: QueryResolver) -> None:
        self._resolver = resolver
        self._cache: tuple[object, Candidates] = (None, None), Candidates(None)

    def __call__(self, among: Among, settings: CandidateSettings) -> Candidates:
        find_rows, min_count = self._resolver.word_index.find_rows, settings.min_count
        if isinstance(among, Candidates):
            return self._filter_by_count(among.rows, min_count)
        if isinstance(among, str | os.PathLike):
            from fastw2v.formats.item_tables import read_ids

            rows = read_ids(among, find_rows, settings.table_encoding)
            return self._filter_by_count(np.unique(rows), min_count)
        if among is not None:
            among = among.tolist() if hasattr(among, "tolist") else list(among)
        cache_key, candidates = self._cache
        if cache_key != (among, min_count):
            known_rows = None
            if among is not None:
                rows = find_rows(to_words(among, skip_missing=True))
                if not len(known_rows := np.unique(rows[rows >= 0])):
                    raise SettingError("none of the words of `among` is in the vocabulary")
            candidates = self._filter_by_count(known_rows, min_count)
            self._cache = (among, min_count), candidates
        return candidates

    def _filter_by_count(self, rows: np.ndarray | None, min_count: int | None) -> Candidates:
        if min_count is None:
            return Candidates(rows)
        if (counts := self._resolver.counts) is None:
            raise SettingError(
                "--min-count needs the words' counts, which training stores in the .fastw2v "
                "companion file.\nThis model has none; list the candidates with --among instead"
            )
        counts = counts if rows is None else counts[rows]
        if not len(indices := np.flatnonzero(counts >= min_count)):
            raise SettingError(
                f"--min-count {min_count} excludes all words; the highest count is {counts.max():,}"
            )
        return Candidates(indices if rows is None else rows[indices])


def resolve_labels(
    resolver: QueryResolver, labels: Labels, settings: LabelSettings
) -> dict[str, str]:
    """Return the label of each vocabulary entry that has one in `labels`, a path or a mapping."""
    find_rows = resolver.word_index.find_rows
    if isinstance(labels, str | os.PathLike):
        from fastw2v.formats.item_tables import read_labels

        by_row = read_labels(labels, find_rows, settings)
    elif settings.label_field is not None:
        raise SettingError("--label-field needs a --labels file")
    elif labels is None:
        by_row = {}
    elif hasattr(labels, "items") and not is_dataframe(labels):  # a Series is not a Mapping
        by_word = {word: str(label) for word, label in labels.items() if not is_missing(label)}
        by_row = dict(zip(find_rows(to_words(by_word)).tolist(), by_word.values(), strict=True))
    else:
        raise SettingError("labels must be a path or a mapping from ids to names")
    return {resolver.words[row]: label for row, label in by_row.items() if row >= 0}


def resolve_classes(
    resolver: QueryResolver, classes: Labels, settings: LabelSettings
) -> list[tuple[str, str]]:
    """Return (id, class) pairs from a path, or from a mapping to a class or a list of classes."""
    if isinstance(classes, str | os.PathLike):
        from fastw2v.formats.item_tables import read_classes

        pairs = read_classes(classes, resolver.word_index.find_rows, settings)
        return [(i if isinstance(i, str) else resolver.words[i], name) for i, name in pairs]
    if settings.label_field is not None:
        raise SettingError("--label-field needs a --classes file")
    if classes is None or not hasattr(classes, "items") or is_dataframe(classes):
        raise SettingError("classes must be a path or a mapping from ids to classes")
    return [
        (to_words(item)[0], str(name))
        for item, names in classes.items()
        for name in to_list(names)
        if not is_missing(name)
    ]
