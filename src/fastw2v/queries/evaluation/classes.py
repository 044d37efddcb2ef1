"""Cross-validated classification of words, nodes or documents from their vectors."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastw2v.config.queries import ClassSettings
from fastw2v.errors import SettingError
from fastw2v.queries.evaluation.estimates import Estimate, Score, estimate_normal, estimate_rates
from fastw2v.queries.resolver import QueryResolver
from fastw2v.system.blas import limit_blas_threads

log = logging.getLogger(__name__)

_MAX_CLASS_COUNT = 1000  # a column with more values holds names or texts
_MAX_ITERATIONS = 200
# The L2 penalty for features of variance 1: scikit-learn's default at a typical variance of 0.1.
_REGULARIZATION = 10.0


@dataclass(frozen=True)
class ClassScore(Score):
    """F1 of the held-out predictions. With one class per item, `micro_f1` is the accuracy."""

    class_count: int
    micro_f1: float | None
    macro_f1: float | None
    majority_f1: float | None  # the micro F1 of the baseline: the most frequent classes


def evaluate_classes(
    resolvers: Sequence[QueryResolver], pairs: list[tuple[str, str]], settings: ClassSettings
) -> list[ClassScore]:
    """Score each model on the items of the (item, class) `pairs` that all have, in equal folds."""
    classes_by_item: dict[str, set[str]] = {}
    for item, name in pairs:
        classes_by_item.setdefault(item, set()).add(name)
    rows = np.array([resolver.find_valid_rows(list(classes_by_item)) for resolver in resolvers])
    is_covered = (rows >= 0).all(axis=0)
    class_sets = [
        names for names, ok in zip(classes_by_item.values(), is_covered, strict=True) if ok
    ]
    if not class_sets:
        return [ClassScore(len(is_covered), 0, 0, None, None, None) for _ in resolvers]
    expected = _build_indicator_matrix(class_sets, settings.folds)
    folds = _assign_folds(expected, settings)
    majority = _select_top_classes(np.broadcast_to(expected.sum(axis=0), expected.shape), expected)
    scores = []
    for resolver, model_rows in zip(resolvers, rows[:, is_covered], strict=True):
        features = resolver.matrix.compute_unit_vectors(model_rows)
        predicted = _select_top_classes(_predict_held_out(features, expected, folds), expected)
        estimates = {
            "micro_f1": _estimate_micro_f1(predicted, expected),
            "macro_f1": _estimate_macro_f1(predicted, expected),
            "majority_f1": _estimate_micro_f1(majority, expected),
        }
        values = (estimate.value for estimate in estimates.values())
        scores.append(ClassScore(len(is_covered), *expected.shape, *values, estimates=estimates))
    return scores


def _build_indicator_matrix(class_sets: list[set[str]], fold_count: int) -> np.ndarray:
    """Return the boolean item-by-class matrix, or raise SettingError if it cannot be scored."""
    columns = {name: index for index, name in enumerate(sorted(set().union(*class_sets)))}
    if not 2 <= len(columns) <= _MAX_CLASS_COUNT:
        raise SettingError(
            f"--classes must have from 2 to {_MAX_CLASS_COUNT:,} distinct classes, not "
            f"{len(columns):,}; select the column of the classes with --label-field"
        )
    if len(class_sets) < fold_count:
        raise SettingError(
            f"--folds is {fold_count}, but only {len(class_sets)} items have vectors"
        )
    expected = np.zeros((len(class_sets), len(columns)), bool)
    for index, names in enumerate(class_sets):
        expected[index, [columns[name] for name in names]] = True
    if single_count := np.count_nonzero(expected.sum(axis=0) == 1):
        log.warning("%d classes have only one item, which cannot be predicted", single_count)
    return expected


def _assign_folds(expected: np.ndarray, settings: ClassSettings) -> np.ndarray:
    """Return each item's fold, at random but stratified by its first class."""
    order = np.random.default_rng(settings.seed).permutation(len(expected))
    order = order[np.argsort(expected.argmax(axis=1)[order], kind="stable")]
    return np.argsort(order) % settings.folds


def _predict_held_out(features: np.ndarray, expected: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return each item's log odds of each class, by logistic regressions on the other folds."""
    try:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression
    except ImportError:
        raise SettingError(
            '--classes needs scikit-learn; in fastw2v\'s directory, run: pip install ".[sklearn]"'
        ) from None
    log_odds = np.empty(expected.shape)
    with (
        limit_blas_threads(),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        for is_test in folds == np.unique(folds)[:, None]:
            # One scale for all dimensions, so that a rotation of the model does not change scores.
            centered = features - features[~is_test].mean(axis=0)
            centered /= max(centered[~is_test].std(), 1e-12)
            training, test = centered[~is_test], centered[is_test]
            for column, labels in enumerate(expected[~is_test].T):
                if labels.all() or not labels.any():
                    log_odds[is_test, column] = np.inf if labels[0] else -np.inf
                    continue
                classifier = LogisticRegression(alpha=_REGULARIZATION, max_iter=_MAX_ITERATIONS)
                log_odds[is_test, column] = classifier.fit(training, labels).decision_function(test)
    return log_odds


def _select_top_classes(scores: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Predict as many classes as each item has, as in Perozzi et al. 2014."""
    ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
    return ranks < expected.sum(axis=1, keepdims=True)


def _estimate_micro_f1(predicted: np.ndarray, expected: np.ndarray) -> Estimate:
    correct, totals = (predicted & expected).sum(axis=1), expected.sum(axis=1)
    if totals.max() == 1:
        return estimate_rates(accuracy=correct > 0)["accuracy"]
    value = float(correct.sum() / totals.sum())
    return estimate_normal(value, (correct - value * totals) / totals.mean(), (0, 1))


def _estimate_macro_f1(predicted: np.ndarray, expected: np.ndarray) -> Estimate:
    numerators, denominators = 2.0 * (predicted & expected), predicted + expected.astype(float)
    values = numerators.sum(axis=0) / denominators.sum(axis=0)
    influences = (numerators - values * denominators) / denominators.mean(axis=0)
    return estimate_normal(float(values.mean()), influences.mean(axis=1), (0, 1))
