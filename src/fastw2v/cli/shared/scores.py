"""The scores of `evaluate` as rows, and their formats: aligned, tab-separated, JSON and columns."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from fastw2v.cli.shared.output import format_table, format_tsv
from fastw2v.queries.evaluation.baskets import BasketScore
from fastw2v.queries.evaluation.classes import ClassScore
from fastw2v.queries.evaluation.estimates import Estimate, Score
from fastw2v.queries.evaluation.questions import Accuracy, AnalogyScore, PairScore

SCORE_TYPE_NAMES = {
    AnalogyScore: "analogies",
    PairScore: "pairs",
    BasketScore: "baskets",
    ClassScore: "classes",
}
# For each baseline's attribute: its section name, and the models' metric that it is compared with.
_BASELINES = {
    "popular_hit_rate": ("most popular", "hit_rate"),
    "cooccurrence_hit_rate": ("co-occurrence counts", "hit_rate"),
    "majority_f1": ("most frequent class", "micro_f1"),
}
_SUBSETS = ("known", "composed")  # their cases differ between models
_ESTIMATE_FIELDS = ("value", "low", "high")


class ScoreRow(NamedTuple):
    model: str | None  # None for a baseline
    section: str
    metric: str
    estimate: Estimate | None
    difference: Estimate | None  # from the first model, on the same cases
    score: Score


def list_score_rows(models: Sequence[str], scores: Sequence[Score]) -> list[ScoreRow]:
    """Return the rows of the `scores` of `models`, section by section, and then the baselines."""
    rows, first = [], scores[0]
    sections = list(map(_get_sections, scores))
    for section in max(sections, key=len):
        for name in _list_metric_names(first):
            reference = None if section in _SUBSETS else sections[0][section].estimates.get(name)
            for index, (model, parts) in enumerate(zip(models, sections, strict=True)):
                if part := parts.get(section):
                    estimate, metric = part.estimates.get(name), _format_metric(name, part)
                    difference = estimate - reference if index and estimate and reference else None
                    rows.append(ScoreRow(model, section, metric, estimate, difference, part))
    for name, (section, compared) in _BASELINES.items():
        if estimate := first.estimates.get(name):
            difference, metric = (
                estimate - first.estimates[compared],
                _format_metric(compared, first),
            )
            rows.append(ScoreRow(None, section, metric, estimate, difference, first))
    return rows


def serialize_score(score: Score, reference: Score | None = None) -> dict[str, Any]:
    """Return the JSON fields of `score`, with its differences from `reference`, if given."""
    hidden = ("estimates", "sections", *_SUBSETS)
    result = {f.name: getattr(score, f.name) for f in fields(score) if f.name not in hidden}
    result["coverage"] = score.coverage
    names = [*_list_metric_names(score), *(name for name in _BASELINES if hasattr(score, name))]
    result |= {name: getattr(score, name) for name in names}
    result["intervals"] = {name: [item.low, item.high] for name, item in score.estimates.items()}
    if reference:
        shared = (n for n in names if n in score.estimates and n in reference.estimates)
        result["differences"] = {
            name: _serialize_estimate(score.estimates[name] - reference.estimates[name])
            for name in shared
            if name not in _BASELINES
        }
    if isinstance(score, AnalogyScore):
        result["sections"] = {name: serialize_score(part) for name, part in score.sections.items()}
    return result | {name: serialize_score(part) for name, part in _get_subsets(score).items()}


def build_score_columns(file: str, rows: Sequence[ScoreRow]) -> dict[str, list[Any]]:
    """Return the columns of the table of -o."""
    columns: dict[str, list[Any]] = {"file": [file] * len(rows)}
    columns |= {name: [getattr(row, name) for row in rows] for name in ScoreRow._fields[:3]}
    for name in _ESTIMATE_FIELDS:
        columns[name] = [getattr(row.estimate, name, None) for row in rows]
    for title, name in zip(("", "_low", "_high"), _ESTIMATE_FIELDS, strict=True):
        columns[f"difference{title}"] = [getattr(row.difference, name, None) for row in rows]
    return columns | {n: [getattr(row.score, n) for row in rows] for n in ("covered", "total")}


def format_score_tsv(file: str, rows: Sequence[ScoreRow], has_several_models: bool) -> str:
    def format_numbers(estimate: Estimate | None) -> list[str]:
        return [f"{getattr(estimate, name):.6f}" if estimate else "-" for name in _ESTIMATE_FIELDS]

    lines = []
    for row in rows:
        value, *interval = format_numbers(row.estimate)
        line = [file, row.section, row.metric, value, str(row.score.covered), str(row.score.total)]
        extra = [row.model or "-", *interval, *format_numbers(row.difference)]
        lines.append(line + extra * has_several_models)
    return format_tsv(lines)


def format_score_table(rows: Sequence[ScoreRow], has_several_models: bool) -> str:
    is_pairs = isinstance(rows[0].score, PairScore)
    spec = ".4f" if is_pairs else ".2%"

    def format_estimate(estimate: Estimate | None, sign: str) -> list[str]:
        if not estimate:
            return ["" if sign else "-", ""]
        value, low, high = (format(getattr(estimate, n), sign + spec) for n in _ESTIMATE_FIELDS)
        return [value, f"{low} to {high}"]

    metrics = {row.metric for row in rows}
    title = rows[0].metric.replace("_", " ").replace("@", " at ")
    title = "correlation" if is_pairs else "F1" if len(metrics) > 1 else title
    has_differences = any(row.difference for row in rows)
    difference_titles = ["difference", "95% interval"] * has_differences
    table = [["", title, "95% interval", *difference_titles, "covered", "of", "coverage"]]
    for row in rows:
        name = row.section
        if is_pairs:
            name = row.metric.title() + f", {name} words" * (name != "total")
        elif len(metrics) > 1:
            name += ", " + row.metric.removesuffix("_f1")
        if has_several_models and row.model:
            name = (
                name.replace("vectors", row.model, 1)
                if row.section == "vectors"
                else f"{name}: {row.model}"
            )
        cells = (
            format_estimate(row.estimate, "")
            + format_estimate(row.difference, "+") * has_differences
        )
        score = row.score
        table.append(
            [name, *cells, f"{score.covered:,}", f"{score.total:,}", f"{score.coverage:.1%}"]
        )
    return format_table(table, "<".ljust(len(table[0]), ">"), indent="  ")


def _serialize_estimate(estimate: Estimate) -> dict[str, float]:
    return {name: getattr(estimate, name) for name in _ESTIMATE_FIELDS}


def _get_subsets(score: Score) -> dict[str, Score]:
    """Return the scores on in-vocabulary and on composed words, where `score` has them."""
    return {name: part for name in _SUBSETS if (part := getattr(score, name, None))}


def _get_sections(score: Score) -> dict[str, Score]:
    if isinstance(score, BasketScore | ClassScore):
        return {"vectors": score}
    return {**getattr(score, "sections", {}), **_get_subsets(score), "total": score}


def _list_metric_names(score: Score) -> list[str]:
    if isinstance(score, Accuracy):
        return ["accuracy"]
    if isinstance(score, PairScore):
        return ["spearman", "pearson"]
    return ["hit_rate"] if isinstance(score, BasketScore) else ["micro_f1", "macro_f1"]


def _format_metric(name: str, score: Score) -> str:
    return f"{name}@{score.top}" if isinstance(score, BasketScore) else name
