"""Rotation of one model into the space of another, by orthogonal Procrustes on shared words."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text
from fastw2v.model.info import ModelInfo
from fastw2v.model.ngrams import Ngrams, SparseNgrams, take_rows
from fastw2v.queries.normalized_matrix import NormalizedMatrix, normalize_rows

log = logging.getLogger(__name__)

_BLOCK_ROWS = 1 << 13


def find_shared_rows(
    vocabularies: Sequence[list[str]], matrices: Sequence[NormalizedMatrix], names: Sequence[str]
) -> np.ndarray:
    """Return each model's rows for the words that have a valid vector in every model.

    The result has shape (models, words), in the first model's order. Raise `FormatError`, which
    refers to the models by `names`, if their dimensions differ or they share no word.
    """
    rows = np.flatnonzero(matrices[0].get_inverse_norms())[None]
    for words, matrix, name in zip(vocabularies[1:], matrices[1:], names[1:], strict=True):
        if matrix.dim != matrices[0].dim:
            raise FormatError(
                f"{names[0]} has dimension {matrices[0].dim} and {name} has {matrix.dim}; "
                "train both with the same --dim"
            )
        word_rows = {words[row]: row for row in np.flatnonzero(matrix.get_inverse_norms()).tolist()}
        matches = np.array([word_rows.get(vocabularies[0][row], -1) for row in rows[0].tolist()])
        if not (matches >= 0).any():
            raise FormatError(
                f"{names[0]} and {name} share no word with a nonzero vector; they start with "
                f"{quote_text(vocabularies[0][0])} and {quote_text(words[0])}.\n"
                "Both models need the same language or ids, and the same tokenizer options"
            )
        rows = np.vstack([rows, matches])[:, matches >= 0]
    return rows


def fit_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the orthogonal matrix R that minimizes the norm of `source @ R - target`."""
    left_vectors, _, right_vectors = np.linalg.svd(source.T @ target)
    return left_vectors @ right_vectors


def align_model(
    vocabularies: Sequence[list[str]], matrices: Sequence[NormalizedMatrix], info: ModelInfo | None
) -> tuple[np.ndarray, ModelInfo | None]:
    """Return the first model's matrix and its `info`, rotated into the second model's space."""
    rows = find_shared_rows(vocabularies, matrices, ["the model", "the --align-to model"])
    source, target = (
        normalize_rows(matrix.values[model_rows].astype(np.float32))
        for matrix, model_rows in zip(matrices, rows, strict=True)
    )
    rotation, (word_count, dim) = fit_rotation(source, target), source.shape
    if word_count < dim:
        log.warning(
            "the models share only %d words, too few to determine a rotation in %d dimensions; "
            "other words may be misaligned",
            word_count,
            dim,
        )
    cosine = np.vecdot(source @ rotation, target).mean()
    log.info("aligned on %s shared words, whose mean cosine is %.3f", f"{word_count:,}", cosine)
    if info and info.ngrams:
        info = replace(info, ngrams=_rotate_ngrams(info.ngrams, rotation))
    return _rotate_rows(matrices[0].values, rotation), info


def _rotate_rows(values: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    rotated = np.empty(values.shape, np.float32)
    for start in range(0, len(rotated), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        with np.errstate(invalid="ignore"):
            rotated[block] = values[block] @ rotation
    return rotated


def _rotate_ngrams(ngrams: Ngrams, rotation: np.ndarray) -> SparseNgrams:
    ngrams.verify_checksums()
    table = ngrams.to_sparse()
    used_rows, row_indices = np.unique(table.row_indices, return_inverse=True)
    values = _rotate_rows(take_rows(table.values, used_rows), rotation)
    return SparseNgrams(
        table.lengths, table.bucket_count, values, table.used_buckets, row_indices, table.hashes
    )
