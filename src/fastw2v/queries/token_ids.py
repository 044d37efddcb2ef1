"""Conversion of texts to a padded matrix of token ids, for an embedding layer."""

import logging
from collections.abc import Sequence
from itertools import chain

import numpy as np

from fastw2v.config.queries import EncodeSettings
from fastw2v.queries.resolver import QueryResolver
from fastw2v.tokenizers.diagnostics import describe_coverage

log = logging.getLogger(__name__)


def encode_token_lists(
    resolver: QueryResolver, token_lists: Sequence[list[str]], settings: EncodeSettings
) -> np.ndarray:
    """Return an int64 matrix with a row for each of `token_lists`, padded to the longest."""
    ids = resolver.word_index.find_rows(list(chain.from_iterable(token_lists))).astype(np.int64)
    text_indices = np.repeat(np.arange(len(token_lists)), list(map(len, token_lists)))
    if not (is_known := ids >= 0).all():
        level = logging.INFO if is_known.any() else logging.WARNING
        log.log(level, "%s", describe_coverage(int(is_known.sum()), len(ids)))
    if settings.unknown_id is None:
        ids, text_indices = ids[is_known], text_indices[is_known]
    else:
        ids[~is_known] = settings.unknown_id
    positions = np.arange(len(ids)) - text_indices.searchsorted(text_indices)
    width = int(positions.max(initial=-1)) + 1
    width = min(width, settings.max_length or width)
    padding_id = len(resolver.words) if settings.padding_id is None else settings.padding_id
    batch, mask = np.full((len(token_lists), width), padding_id, np.int64), positions < width
    batch[text_indices[mask], positions[mask]] = ids[mask]
    return batch
