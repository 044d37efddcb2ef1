"""Converting any source to token bytes: decoding, normalization, segmentation and tokenization."""

from collections.abc import Generator, Iterable
from contextlib import ExitStack, closing
from typing import Any

from fastw2v.config.corpus import TextSettings
from fastw2v.corpus.sources.files import CorpusFile
from fastw2v.corpus.sources.records import RecordReader, iter_text_blocks
from fastw2v.corpus.sources.text_files import TextFileReader
from fastw2v.corpus.sources.texts import Texts
from fastw2v.corpus.sources.token_lists import serialize_token_lists
from fastw2v.errors import CorpusError, SettingError
from fastw2v.system.paths import StrPath
from fastw2v.tokenizers.compiled import tokenize_blocks
from fastw2v.tokenizers.diagnostics import reject_unsegmented_text, warn_if_csv, warn_if_raw_prose
from fastw2v.tokenizers.registry import get_tokenizer, normalize_blocks
from fastw2v.tokenizers.segmentation import segment_blocks


def tokenize_source(
    source: list[CorpusFile] | Iterable[Any],
    settings: TextSettings,
    threads: int,
    temp_dir: StrPath | None,
    marks_phrases: bool,
) -> tuple[Generator[bytes], TextFileReader | RecordReader | None]:
    """Return the token bytes of a resolved `source` and, for files, their reader."""
    settings.check_row_options()
    if isinstance(source, list):
        if (
            settings.field is None
            and settings.delimiter is None
            and settings.tokenizer != "whitespace"
        ):
            warn_if_csv(file.path for file in source)
        reader = (
            TextFileReader(source, settings)
            if settings.field is None
            else RecordReader(source, settings, temp_dir)
        )
        return _tokenize_text(reader, settings, threads, marks_phrases), reader
    if settings.field is not None:
        raise SettingError("field reads files; give a DataFrame's column as fastw2v.texts(column)")
    if hasattr(source, "is_multigraph"):
        raise CorpusError("a networkx graph has no sentences; pass graph=True to train on walks")
    if isinstance(source, Texts):
        return _tokenize_text(iter_text_blocks(source), settings, threads, marks_phrases), None
    return serialize_token_lists(source, settings), None


def _tokenize_text(
    blocks: Iterable[str], settings: TextSettings, threads: int, marks_phrases: bool
) -> Generator[bytes]:
    if (
        settings.tokenizer in (None, "words")
        and settings.delimiter is None
        and settings.group_by is None
    ):
        blocks = reject_unsegmented_text(
            blocks if settings.tokenizer else warn_if_raw_prose(blocks)
        )
    if settings.unicode_form is not None:
        blocks = normalize_blocks(blocks, settings)
    with ExitStack() as stack:
        if analyzer := get_tokenizer(settings).analyzer:
            blocks = stack.enter_context(
                closing(segment_blocks(blocks, analyzer, settings, threads))
            )
        yield from tokenize_blocks(
            blocks, settings, use_thread=threads > 2, marks_phrases=marks_phrases
        )
