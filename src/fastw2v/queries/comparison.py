"""Comparison of two models: the words that changed most, and whether any change exceeds noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import batched
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastw2v.config.base import format_flag
from fastw2v.config.queries import DEFAULT_COMPARE_MIN_COUNT, CompareSettings
from fastw2v.errors import FormatError, SettingError
from fastw2v.model.info import estimate_zipf_counts
from fastw2v.progress import Progress, ProgressCallback
from fastw2v.queries.alignment import find_shared_rows
from fastw2v.queries.change_scores import (
    ChangeScores,
    average_runs,
    compute_change_scores,
    compute_count_deviation,
)
from fastw2v.queries.normalized_matrix import NormalizedMatrix
from fastw2v.queries.terms import Query
from fastw2v.queries.vectors import Vectors

_MIN_WORD_COUNT = 20  # the noise model has four parameters
_FALSE_POSITIVE_RATE = 0.01  # the probability that noise puts any word above the threshold
# Random halves of a corpus give 1.0, alternate years 1.2, and different centuries 5.9
# (benchmarks/comparison.py).
_MAX_COUNT_DEVIATION = 1.5
_MAX_MEDIAN_DISTANCE = 0.5  # 0.2 for random halves, and over 0.8 for unrelated vectors
_IDENTICAL_DISTANCE = 1e-4
# The settings that change which words are similar, and not only how well that is estimated.
_MODEL_SETTINGS = ("arch", "loss", "window_mode", "export", "subwords")
_MAX_WINDOW_RATIO = 1.5  # the default window varies slightly with the size of the corpus
_SEARCH_BATCH_SIZE = 8192


class WordChange(NamedTuple):
    """One row of a comparison. The counts are None for a model that does not record them."""

    word: str
    change: float  # in standard deviations above the typical change of comparable words
    old_count: int | None
    new_count: int | None
    old_neighbors: list[str]
    new_neighbors: list[str]


@dataclass(frozen=True)
class Comparison:
    """The result of `fastw2v.compare`."""

    rows: list[WordChange] = field(repr=False)  # most changed first
    threshold: float  # noise rarely gives any word a higher `change`
    is_noise: bool | None  # whether noise explains the difference; None if that is undecidable
    summary: str


class Side(NamedTuple):
    """One or more runs on the same corpus. Counts and neighbors come from the first."""

    runs: list[Vectors]
    names: list[str]  # for messages


def compare_sides(
    old: Side, new: Side, settings: CompareSettings, progress_callback: ProgressCallback
) -> Comparison:
    runs, names, split = [*old.runs, *new.runs], [*old.names, *new.names], len(old.runs)
    matrices = [NormalizedMatrix(run.matrix) for run in runs]
    rows = find_shared_rows([run.words for run in runs], matrices, names)
    min_count = DEFAULT_COMPARE_MIN_COUNT if settings.min_count is None else settings.min_count
    shared_count = rows.shape[1]
    for index in (0, split):
        if (run_counts := runs[index].counts) is not None:
            rows = rows[:, run_counts[rows[index]] >= min_count]
        elif settings.min_count is not None:
            raise SettingError(
                f"--min-count needs the words' counts, which {names[index]} does not record; "
                "select the frequent words with --limit instead"
            )
    if (word_count := rows.shape[1]) < _MIN_WORD_COUNT:
        raise FormatError(
            f"a comparison needs {_MIN_WORD_COUNT} shared words, but the models share "
            f"{shared_count:,}"
            + f", of which {word_count} have a count of {min_count} in both; lower --min-count"
            * (shared_count >= _MIN_WORD_COUNT)
        )
    models, model_rows = (runs[0], runs[split]), rows[[0, split]]
    counts = np.stack(list(map(_get_or_estimate_counts, models, model_rows, strict=True)))
    old_vectors, new_vectors = (
        average_runs(runs[index].matrix[rows[index]].astype(np.float32) for index in indices)
        for indices in (range(split), range(split, len(runs)))
    )
    changes = compute_change_scores(old_vectors, new_vectors, counts)
    threshold = -NormalDist().inv_cdf(_FALSE_POSITIVE_RATE / word_count)
    is_noise, summary = _summarize_changes(models, counts, changes, threshold)

    order = np.argsort(-changes.scores, kind="stable")[: settings.top]
    listed = list(zip(models, model_rows[:, order], strict=True))
    count_columns = [
        [None] * len(order) if model.counts is None else model.counts[listed_rows].tolist()
        for model, listed_rows in listed
    ]
    neighbor_columns = [
        _find_neighbors(model, listed_rows, settings.neighbors, min_count, progress_callback, phase)
        for (model, listed_rows), phase in zip(listed, ("old model", "new model"), strict=True)
    ]
    words = [runs[0].words[row] for row in rows[0, order].tolist()]
    columns = words, changes.scores[order].tolist(), *count_columns, *neighbor_columns
    return Comparison(list(map(WordChange, *columns, strict=True)), threshold, is_noise, summary)


def _get_or_estimate_counts(model: Vectors, rows: np.ndarray) -> np.ndarray:
    if model.counts is None:
        return estimate_zipf_counts(len(model), rows)
    return np.maximum(model.counts[rows], 1).astype(np.float64)


def _find_neighbors(
    model: Vectors,
    rows: np.ndarray,
    top: int,
    min_count: int,
    progress_callback: ProgressCallback,
    phase: str,
) -> list[list[str]]:
    """Return the `top` neighbors of each of `rows`, among the words with `min_count`."""
    if not top:
        return [[] for _ in rows]
    candidates = model.candidates(min_count=None if model.counts is None else min_count)
    word_lists: list[list[str]] = []
    for batch in batched(rows.tolist(), _SEARCH_BATCH_SIZE, strict=False):
        queries = [Query([row], excluded_rows=[row]) for row in batch]
        for neighbors in model.similar_many(queries, top, among=candidates):
            word_lists.append([word for word, _ in neighbors])
        progress_callback(Progress(phase, len(word_lists), len(rows), "words"))
    return word_lists


def _summarize_changes(
    models: Sequence[Vectors], counts: np.ndarray, changes: ChangeScores, threshold: float
) -> tuple[bool | None, str]:
    """Return whether noise explains the difference between `models`, and a statement of that."""
    word_count = f"{len(changes.scores):,}"
    if changes.distances.max() < _IDENTICAL_DISTANCE:
        return True, f"the {word_count} compared words have the same vectors, up to a rotation"
    if cause := _describe_global_difference(models, counts, changes):
        return False, (
            f"the models differ throughout: {cause}.\nThe change of each of the {word_count} "
            "words is relative to that overall difference"
        )
    outlier_count = int(np.count_nonzero(changes.scores > threshold))
    outliers = (
        f"{f'{outlier_count:,}' if outlier_count else 'none'} of {word_count} words "
        f"{'has' if outlier_count <= 1 else 'have'} a change above the noise threshold of "
        f"{threshold:.1f}"
    )
    if outlier_count:
        return False, outliers
    if any(model.counts is None for model in models):
        return None, f"{outliers}; without counts, a change common to all words is undetectable"
    return True, f"the models differ by no more than noise: {outliers}"


def _describe_global_difference(
    models: Sequence[Vectors], counts: np.ndarray, changes: ChangeScores
) -> str | None:
    """Return evidence of a change in most words, which the relative scores cannot show."""
    if (distance := np.median(changes.distances)) > _MAX_MEDIAN_DISTANCE:
        return (
            f"the median cosine distance is {distance:.2f}, so they are unrelated or undertrained"
        )
    old, new = (model.info for model in models)
    if not (old and new and old.has_counts and new.has_counts):
        return None
    if (deviation := compute_count_deviation(counts)) > _MAX_COUNT_DEVIATION:
        return f"word counts differ {deviation:.1f} times as much as in random halves of one corpus"
    narrow, wide = sorted(info.settings.get("window") or 0 for info in (old, new))
    if wide > _MAX_WINDOW_RATIO * narrow:
        return "they were trained with different --window settings"
    for name in _MODEL_SETTINGS:
        if old.settings.get(name) != new.settings.get(name):
            return f"they were trained with different {format_flag(name)} settings"
    return None
