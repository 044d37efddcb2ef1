"""Selection of the evaluation for a set of options, and its run on one or more models."""

from collections.abc import Sequence
from typing import Any

from fastw2v.config.queries import (
    CandidateSettings,
    ClassSettings,
    EvaluationSettings,
    check_evaluation_options,
)
from fastw2v.errors import SettingError
from fastw2v.io.outputs import StrPath
from fastw2v.queries.arguments import is_word
from fastw2v.queries.evaluation.baskets import BasketScore, evaluate_baskets
from fastw2v.queries.evaluation.classes import ClassScore, evaluate_classes
from fastw2v.queries.evaluation.questions import AnalogyScore, PairScore, evaluate_questions
from fastw2v.queries.items import CandidateSelector, resolve_classes
from fastw2v.queries.resolver import QueryResolver

type AnyScore = AnalogyScore | PairScore | BasketScore | ClassScore


def evaluate_models(
    resolvers: Sequence[QueryResolver], path: StrPath | None, options: dict[str, Any]
) -> Sequence[AnyScore]:
    """Score each model on the same cases of `path`, or of the option `baskets` or `classes`."""
    options = {name: value for name, value in options.items() if value is not None}
    inputs = {"baskets", "classes"} & options.keys() | (set() if path is None else {"path"})
    if len(inputs) != 1:
        raise SettingError("evaluate() needs exactly one of path, baskets and classes")
    check_evaluation_options(options, inputs)
    if path is not None:
        if is_word(column := options.get("score_column")):
            options["score_column"] = str(column)
        return evaluate_questions(resolvers, path, EvaluationSettings.from_options(options))
    if "classes" in options:
        settings = ClassSettings.from_options(options)
        pairs = resolve_classes(resolvers[0], options["classes"], settings)
        return evaluate_classes(resolvers, pairs, settings)
    select_candidates = CandidateSelector(resolvers[0])
    among = select_candidates(options.get("among"), CandidateSettings.from_options(options))
    return evaluate_baskets(resolvers, options["baskets"], options.get("baseline"), among, options)
