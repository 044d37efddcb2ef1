"""`TextVectorizer`, a scikit-learn transformer from texts to their mean word vectors."""

import copy
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fastw2v.config.queries import EmbedSettings
from fastw2v.errors import Error, SettingError
from fastw2v.io.outputs import StrPath
from fastw2v.queries.arguments import is_scalar, to_list, to_text
from fastw2v.queries.vectors import Vectors, load

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import Tags, check_random_state
    from sklearn.utils.validation import check_is_fitted
except ImportError as error:
    raise Error(
        "TextVectorizer requires scikit-learn; in fastw2v's directory, run: "
        'pip install ".[sklearn]"'
    ) from error

__all__ = ["TextVectorizer"]

_TRAINING_PARAMETERS = ("dim", "window", "min_count", "epochs", "arch", "subwords", "threads")
_TOKENIZER_PARAMETERS = ("tokenizer", "lowercase")


class TextVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Embeds each text as `Vectors.embed` does, with vectors that `fit` trains or with `model`.

    `X` is a sequence of strings or of token lists. A missing text, or one with no known token,
    becomes zeros. A parameter that is None has the default of `fastw2v.train`, except that strings
    are trained on with `tokenizer="words"` and `lowercase=True`, as in scikit-learn's vectorizers.

    Args:
        model: A `Vectors` or its path. `fit` then trains nothing and rejects training parameters.
        dim, window, min_count, epochs, arch, subwords, threads: As in `fastw2v.train`.
        tokenizer, lowercase: As in `fastw2v.train`; with `model`, as in `Vectors.with_tokenizer`.
        weighting, unit: As in `Vectors.embed`.
        options: Any other keywords of `fastw2v.train`; with `model`, of `Vectors.with_tokenizer`.
        random_state: A seed or a `RandomState`, which makes training deterministic.

    Attributes:
        vectors_: The fitted `Vectors`.
    """

    def __init__(
        self,
        model: Vectors | StrPath | None = None,
        *,
        dim: int | None = None,
        window: int | None = None,
        min_count: int | None = None,
        epochs: int | None = None,
        arch: str | None = None,
        subwords: bool | None = None,
        threads: int | None = None,
        tokenizer: str | None = None,
        lowercase: bool | None = None,
        weighting: str = EmbedSettings.weighting,
        unit: bool = EmbedSettings.unit,
        options: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.model = model
        self.dim = dim
        self.window = window
        self.min_count = min_count
        self.epochs = epochs
        self.arch = arch
        self.subwords = subwords
        self.threads = threads
        self.tokenizer = tokenizer
        self.lowercase = lowercase
        self.weighting = weighting
        self.unit = unit
        self.options = options
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the texts `X`, or load `model`. `y` is ignored."""
        EmbedSettings(self.weighting, self.unit)  # validate before training
        options = self._get_set_parameters(_TRAINING_PARAMETERS + _TOKENIZER_PARAMETERS)
        if duplicates := options.keys() & (self.options or {}):
            raise SettingError(f"{min(duplicates)} is given both as a parameter and in options")
        options |= self.options or {}
        if self.model is None:
            self.vectors_ = self._train_vectors(_to_text_list(X), options)
            return self
        if names := list(self._get_set_parameters(_TRAINING_PARAMETERS)):
            raise SettingError(f"{names[0]} is a training parameter, and model is already trained")
        if not isinstance(self.model, Vectors | str | os.PathLike):
            raise SettingError(f"model must be a Vectors or a path, not {self.model!r:.60}")
        vectors = self.model if isinstance(self.model, Vectors) else load(self.model)
        self.vectors_ = vectors.with_tokenizer(**options) if options else vectors
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return a float32 matrix with one row for each of the texts `X`."""
        check_is_fitted(self)
        return self.vectors_.embed(_to_text_list(X), weighting=self.weighting, unit=self.unit)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit on `X` and transform it. `X` may be an iterator."""
        texts = _to_text_list(X)
        return self.fit(texts).transform(texts)

    def _get_set_parameters(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _train_vectors(self, items: list[Any], options: dict[str, Any]) -> Vectors:
        from fastw2v.api.training import train
        from fastw2v.corpus.sources.texts import texts

        if self.random_state is not None:
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
            options = {"seed": seed, "deterministic": True} | options
        sentences = list(filter(None, map(to_text, items)))
        if any(isinstance(sentence, list) for sentence in sentences):
            return train(sentences, **options)
        if "delimiter" not in options:
            options = {"tokenizer": "words", "lowercase": True} | options
        return train(texts(map(str, sentences)), **options)

    @property
    def _n_features_out(self) -> int:
        return self.vectors_.dim

    def __sklearn_clone__(self) -> Self:
        """Share the read-only `model`, which a grid search would otherwise copy for each fit."""
        estimator = BaseEstimator.__sklearn_clone__(copy.copy(self).set_params(model=None))
        return estimator.set_params(model=self.model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        tags.non_deterministic = self.model is None and self.random_state is None
        return tags


def _to_text_list(texts: Any) -> list[Any]:
    if is_scalar(texts):
        raise SettingError(f"X must be a sequence of texts, not {texts!r:.60}")
    if isinstance(texts, np.ndarray) and texts.ndim == 2 and texts.shape[1] == 1:
        raise SettingError("X has shape (n, 1); pass one column of texts, as in X[:, 0]")
    return to_list(texts)
