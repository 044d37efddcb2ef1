"""Embedded texts as a model of their own, whose words are the texts' ids."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastw2v.config.corpus import TextSettings
from fastw2v.errors import CorpusError, SettingError
from fastw2v.escapes import quote_text
from fastw2v.model.info import ModelInfo
from fastw2v.queries.arguments import Text, is_missing, is_word, to_list, to_text
from fastw2v.queries.embedding import Embedder, read_texts
from fastw2v.version import __version__

log = logging.getLogger(__name__)


class DocumentBatch(NamedTuple):
    ids: list[str]  # "" for a missing id
    texts: Sequence[Text]
    locate_row: Callable[[int], str]  # returns the position of an index, for error messages


def read_documents(texts: Any, ids: Any, settings: TextSettings) -> Iterator[DocumentBatch]:
    """Pair `texts` with `ids`. With `settings.field`, they are files and the name of a column."""
    if settings.field is not None:
        from fastw2v.corpus.sources.records import read_identified_records

        if not is_word(ids):
            raise SettingError("with field=, id must be the name or number of a column")
        if settings.group_by is not None:
            raise SettingError("--id identifies rows, and cannot be used with --group-by")
        return map(DocumentBatch._make, read_identified_records(to_list(texts), str(ids), settings))
    if is_word(ids):
        raise SettingError("id names a column only with field=; for a list of texts, pass a list")
    texts, ids = to_list(read_texts(texts, settings)), to_list(ids)
    if len(ids) != len(texts):
        raise SettingError(f"id has {len(ids):,} items for {len(texts):,} texts")
    batch = DocumentBatch(list(map(_format_id, ids)), list(map(to_text, texts)), "text {}".format)
    return iter([batch])


def _format_id(value: Any) -> str:
    if is_missing(value):
        return ""
    is_integral = isinstance(value, float) and value.is_integer()  # as pandas stores some ids
    return str(int(value) if is_integral else value)


def number_documents(text_batches: Iterable[list[str]]) -> Iterator[DocumentBatch]:
    """Identify the texts by their numbers, from 1."""
    start = 1
    for texts in text_batches:
        numbers = range(start, start := start + len(texts))
        yield DocumentBatch(list(map(str, numbers)), texts, str)


def embed_documents(
    embedder: Embedder, batches: Iterable[DocumentBatch]
) -> tuple[list[str], np.ndarray, ModelInfo]:
    """Return the ids, vectors and metadata of `batches`; raise for a missing or repeated id."""
    ids: list[str] = []
    seen_ids: set[str] = set()
    values, empty_count, first_warning = bytearray(), 0, ""  # a bytearray grows without a copy
    for batch in batches:
        _check_ids(batch, seen_ids)
        offset = len(ids)
        ids += batch.ids
        for texts, vectors, empty_indices in embedder.iter_batches(batch.texts):
            values += vectors.data
            if empty_indices and not empty_count:
                cause = embedder.describe_empty_text(texts[empty_indices[0]])
                first_warning = f"id {quote_text(ids[offset + empty_indices[0]])}: {cause}"
            offset, empty_count = offset + len(texts), empty_count + len(empty_indices)
    if not ids:
        raise CorpusError("there are no texts to embed")
    if empty_count:
        suffix = f", as for {empty_count - 1:,} more" if empty_count > 1 else ""
        log.warning("%s; its vector is zeros and is never a result%s", first_warning, suffix)
    embedder.report_coverage()
    counts = np.zeros(len(ids), np.int64)
    info = ModelInfo(__version__, embedder.describe_settings(), "", 0, [], counts, from_text=False)
    return ids, np.frombuffer(values, np.float32).reshape(len(ids), -1), info


def _check_ids(batch: DocumentBatch, seen_ids: set[str]) -> None:
    """Add the ids of `batch` to `seen_ids`, or raise `CorpusError` for the first invalid one."""
    for index, document_id in enumerate(batch.ids):
        if not document_id:
            raise CorpusError(
                f"{batch.locate_row(index)}: the id is missing (empty, NA or NULL); "
                "every text needs its own id"
            )
        if document_id in seen_ids:
            raise CorpusError(
                f"{batch.locate_row(index)}: the id {quote_text(document_id)} is repeated; "
                "every text needs its own id"
            )
        seen_ids.add(document_id)
