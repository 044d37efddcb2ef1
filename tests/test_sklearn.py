import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fastw2v
from fastw2v.sklearn import TextVectorizer

MODEL = fastw2v.Vectors(["cat", "dog"], [[1, 0], [0, 3]])
CLASSES = np.arange(200) % 2
TEXTS = [
    " ".join(
        f"{'AB'[label]}{letter}," for letter in np.random.default_rng(i).choice([*"abcdef"], 6)
    )
    for i, label in enumerate(CLASSES)
]
# check_estimator skips an estimator that takes no numeric matrix. These checks pass it no data.
CHECKS_WITHOUT_DATA = """
check_estimator_cloneable check_estimator_tags_renamed check_valid_tag_types check_estimator_repr
check_no_attributes_set_in_init check_do_not_raise_errors_in_init_or_set_params check_mixin_order
check_parameters_default_constructible check_get_params_invariance check_set_params
check_transformers_unfitted
""".split()  # noqa: SIM905
# These pass it rows of random numbers, which `NumberTextVectorizer` converts to texts.
CHECKS_WITH_DATA = """
check_fit_score_takes_y check_estimators_overwrite_params check_dont_overwrite_parameters
check_estimators_fit_returns_self check_readonly_memmap_input check_pipeline_consistency
check_estimators_pickle check_methods_sample_order_invariance
check_methods_subset_invariance check_dict_unchanged check_fit_idempotent check_fit_check_is_fitted
check_transformer_get_feature_names_out check_set_output_transform
""".split()  # noqa: SIM905


def format_texts(rows):
    return [" ".join(f"w{round(10 * value)}" for value in row) for row in np.asarray(rows)]


class NumberTextVectorizer(TextVectorizer):
    def fit(self, X, y=None):
        return super().fit(format_texts(X))

    def transform(self, X):
        return super().transform(format_texts(X))

    def fit_transform(self, X, y=None):
        return self.fit(X).transform(X)


@pytest.mark.parametrize("name", CHECKS_WITHOUT_DATA)
def test_estimator_check_without_data(name):
    getattr(estimator_checks, name)("TextVectorizer", TextVectorizer())


@pytest.mark.parametrize("name", CHECKS_WITH_DATA)
def test_estimator_check_with_texts(name):
    estimator = NumberTextVectorizer(dim=4, min_count=1, epochs=1, threads=1, random_state=0)
    getattr(estimator_checks, name)("TextVectorizer", estimator)


def test_grid_search_selects_the_parameters_that_separate_classes():
    vectorizer = TextVectorizer(dim=8, threads=1, unit=True, random_state=0)
    grid = {"textvectorizer__options": [{"max_vocab": 2}, {}], "textvectorizer__window": [3]}
    search = GridSearchCV(
        make_pipeline(vectorizer, LogisticRegression()), grid, cv=2, error_score="raise"
    )
    search.fit(TEXTS, CLASSES)
    assert search.best_score_ == 1 and search.best_params_["textvectorizer__options"] == {}
    assert pickle.loads(pickle.dumps(search)).predict(["AB aa!", "bc"]).tolist() == [0, 1]


def test_fit_accepts_iterators_token_lists_and_missing_values():
    vectorizer = TextVectorizer(dim=4, min_count=1, threads=1)
    features = vectorizer.fit_transform(iter(["The cat.", None, "the dog"]))
    assert set(vectorizer.vectors_) == {"the", "cat", "dog"}
    np.testing.assert_allclose(features[0], vectorizer.vectors_[["the", "cat"]].mean(0), atol=1e-6)
    assert not features[1].any()
    assert set(vectorizer.fit([["New York", 7], None]).vectors_) == {"New York", "7"}


def test_given_model_is_shared_by_clones_and_not_trained(tmp_path):
    assert clone(TextVectorizer(MODEL)).model is MODEL
    MODEL.save(tmp_path / "model.bin")
    vectorizer = TextVectorizer(tmp_path / "model.bin", tokenizer="words")
    transformer = make_column_transformer((vectorizer, "text")).set_output(transform="pandas")
    features = transformer.fit_transform(pd.DataFrame({"text": ["cat, dog", "dog"]}))
    assert features.to_numpy().tolist() == [[0.5, 1.5], [0, 3]]
    assert features.columns[1] == "textvectorizer__textvectorizer1"


@pytest.mark.parametrize(
    ("vectorizer", "texts", "message"),
    [
        (TextVectorizer(), "corpus.txt", "sequence of texts"),
        (TextVectorizer(), pd.DataFrame({"text": TEXTS}), "one column"),
        (TextVectorizer(), np.array(TEXTS)[:, None], "one column"),
        (TextVectorizer(MODEL, dim=5), TEXTS, "dim is a training parameter"),
        (TextVectorizer(dim=5, options={"dim": 6}), TEXTS, "dim is given both"),
        (TextVectorizer(weighting="idf"), TEXTS, "weighting must be one of"),
    ],
)
def test_fit_rejects_invalid_arguments(vectorizer, texts, message):
    with pytest.raises(ValueError, match=message):
        vectorizer.fit(texts)
    with pytest.raises(NotFittedError):
        vectorizer.transform(TEXTS)


def test_import_error_names_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "fastw2v.sklearn")
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(fastw2v.Error, match=r'pip install "\.\[sklearn\]"'):
        __import__("fastw2v.sklearn")
