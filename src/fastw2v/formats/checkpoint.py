"""The checkpoint: an archive of a run's settings, vocabulary and matrices.

The token ids of a piped corpus, which cannot be read twice, are in a second archive,
`NAME.tokens`. docs/formats.md describes the members.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO, Any, BinaryIO, Self

import numpy as np

from fastw2v.config.phrases import prune_phrases
from fastw2v.config.training import parse_ngram_lengths
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.corpus.vocabulary import PackedWords, Vocabulary, iter_word_batches
from fastw2v.errors import Error, FileError, FormatError
from fastw2v.formats.archive import ArchiveReader, ArchiveWriter
from fastw2v.io.inputs import InputStream, open_seekable
from fastw2v.io.outputs import FileType, Output, StrPath, translate_write_errors
from fastw2v.io.provenance import CHECKPOINT_MEMBER, TOKENS_MEMBER, read_first_member
from fastw2v.model.export import compute_export, compute_export_order
from fastw2v.model.info import ModelInfo
from fastw2v.model.ngrams import SparseNgrams
from fastw2v.model.state import EpochMetrics, InputSpace, TrainingState
from fastw2v.version import __version__

log = logging.getLogger(__name__)

CHECKPOINT_VERSION = 3

_NGRAM_ARRAYS = ("ngram_buckets", "ngram_rows", "ngram_hashes")
# Keys of the header's "corpus" object, and the fields of `EncodedCorpus` that they store.
_CORPUS_FIELDS = {
    "corpus_tokens": "corpus_tokens",
    "lines": "line_count",
    "longest_line": "max_line_length",
}


def is_checkpoint(path: StrPath) -> bool:
    return read_first_member(path) == CHECKPOINT_MEMBER


def create_checkpoint_output(path: StrPath, force: bool = False, private: bool = False) -> Output:
    """Return the checkpoint's output, whose only companion is the tokens file."""
    tokens = Output(_get_tokens_path(path), FileType("token", TOKENS_MEMBER), force, True)
    return Output(path, FileType("checkpoint", CHECKPOINT_MEMBER), force, private, (tokens,))


def _get_tokens_path(path: StrPath) -> Path:
    return Path(f"{os.fspath(path)}.tokens")


def remove_checkpoint(output: Output) -> None:
    """Remove an unfinished checkpoint and its tokens file, but never a file of another type."""
    with translate_write_errors(output):
        if output.is_verified():
            with Checkpoint(output.path) as checkpoint:
                is_finished = checkpoint.header["finished"]
            if not is_finished:
                Path(output).unlink()
        if (tokens := output.companions[0]).is_verified():
            Path(tokens).unlink()


def write_checkpoint(
    stream: BinaryIO,
    state: TrainingState,
    corpus: EncodedCorpus,
    extra_header: dict[str, Any],
    *,
    has_tokens_file: bool,
) -> None:
    """Write `state` and the vocabulary of `corpus`; `extra_header` overrides header entries."""
    header = {
        "version": CHECKPOINT_VERSION,
        "fastw2v": __version__,
        "finished": False,
        "tokens": has_tokens_file,
        "settings": state.settings,
        "chosen": state.resolved_settings,
        "schedule": asdict(state.schedule),
        "done": state.completed_jobs,
        "epochs": list(map(asdict, state.epochs)),
        "matrices": list(state.matrices),
        "has_earlier_outputs": state.has_pretrained_outputs,
        "input_space": state.input_space.export,
        "weighs_long_lines_less": state.downweights_long_lines,
        "fingerprint": corpus.get_fingerprint(),
        "corpus": {key: getattr(corpus, field) for key, field in _CORPUS_FIELDS.items()},
        "from_text": corpus.is_from_text,
    }
    arrays = {
        "counts": corpus.vocabulary.counts,
        "earlier_counts": state.pretrained_counts,
        "scales": state.input_scales,
        "popularity_axis": state.input_space.popularity_axis,
        "neighbor_means": state.neighbor_means,
    }
    if ngrams := state.ngrams:
        ngram_arrays = ngrams.used_buckets, ngrams.row_indices, ngrams.hashes
        arrays.update(zip(_NGRAM_ARRAYS, ngram_arrays, strict=True))
    with ArchiveWriter(stream) as archive:
        archive.write_json(CHECKPOINT_MEMBER, header | extra_header, indent=1)
        archive.write_json_batches("words.json", iter_word_batches(corpus.vocabulary.words))
        if dropped := corpus.vocabulary.dropped:
            archive.write_json_batches("dropped_words.json", iter_word_batches(dropped.words))
            arrays["dropped_counts"] = dropped.counts
        if corpus.phrases:
            archive.write_json("phrases.json", corpus.phrases)
        for name, array in arrays.items():
            if array is not None:
                archive.write_array(name, array)
        for name, matrix in state.matrices.items():
            archive.write_array(name, matrix, "<f4")


def write_tokens(stream: BinaryIO, corpus: EncodedCorpus) -> None:
    with ArchiveWriter(stream) as archive:
        archive.write_blocks("tokens", "<i4", (corpus.length,), corpus.id_file.iter_blocks())


class Checkpoint:
    """An open checkpoint. If `file` is given, it is read instead and `path` only names it."""

    def __init__(self, path: StrPath, file: IO[bytes] | None = None) -> None:
        self.path = path
        if file is None and not is_checkpoint(path):
            raise FileError(f"{path} is not a fastw2v checkpoint; give --checkpoint another file")
        with self._translate_errors(), ExitStack() as on_failure:
            self._archive = on_failure.enter_context(ArchiveReader(file or path))
            self.header: dict[str, Any] = self._archive.read_json(CHECKPOINT_MEMBER)
            if (version := self.header["version"]) > CHECKPOINT_VERSION:
                raise FormatError(f"{path} is a checkpoint of version {version}; upgrade fastw2v")
            self._archive.check_directory()
            self._upgrade_header(version)
            on_failure.pop_all()

    def _upgrade_header(self, version: int) -> None:
        """Add the header entries that were implicit in format `version`."""
        header, settings = self.header, self.header["settings"]
        header.setdefault("has_earlier_outputs", False)
        if version < 2:
            header["chosen"]["export"] = "sum" if "x_max" in settings else "input"
            if settings["tokenizer"] == "japanese":
                settings["tokenizer"] = "mecab"
        if version < 3:
            header |= {"input_space": "input", "weighs_long_lines_less": version == 2}
            header["predates_records"] = True
            if self.has_array("earlier_counts") and not settings["freeze"]:
                settings["init_weight"] = 1.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._archive.close()

    def _is_in_tokens_file(self, name: str) -> bool:
        return name == "tokens" and bool(self.header.get("tokens"))  # version 1 has no such file

    def has_array(self, name: str) -> bool:
        """Return whether the array was saved. A missing tokens file is reported only on reading."""
        return self._is_in_tokens_file(name) or self._archive.has_array(name)

    def iter_blocks(self, name: str) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield `(row_range, block)`, so that a caller can load an array without a full copy."""
        in_tokens_file = self._is_in_tokens_file(name)
        with self._translate_errors(in_tokens_file):
            if in_tokens_file:
                with ArchiveReader(_get_tokens_path(self.path)) as archive:
                    yield from archive.iter_blocks(name)
            else:
                yield from self._archive.iter_blocks(name)

    def read_array(self, name: str) -> np.ndarray:
        return np.concatenate([block for _, block in self.iter_blocks(name)])

    def read_optional_array(self, name: str) -> np.ndarray | None:
        return self.read_array(name) if self.has_array(name) else None

    def read_vocabulary(self, with_dropped: bool = False) -> Vocabulary:
        with self._translate_errors():
            dropped = None
            if with_dropped and self.has_array("dropped_counts"):
                dropped_words = PackedWords(self._archive.read_json("dropped_words.json"))
                dropped = Vocabulary(dropped_words, self.read_array("dropped_counts"))
            words = self._archive.read_json("words.json")
            return Vocabulary(words, self.read_array("counts"), dropped)

    def read_input_space(self) -> InputSpace:
        axis = self.read_optional_array("popularity_axis")
        has_frozen_rows = self.header["settings"].get("freeze")
        frozen_mask = self.read_array("earlier_counts") > 0 if has_frozen_rows else None
        return InputSpace(self.header["input_space"], axis, frozen_mask)

    def read_corpus(self, temp_dir: StrPath) -> EncodedCorpus:
        """Copy the saved token ids to `temp_dir`. Requires `has_array("tokens")`."""
        id_file = TokenIdFile.create_temporary(temp_dir)
        for row_range, block in self.iter_blocks("tokens"):
            id_file.write_entries(row_range.start, block)
        info = self.read_info()
        corpus = EncodedCorpus(
            id_file,
            self.read_vocabulary(with_dropped=True),
            phrases=info.phrases,
            is_from_text=info.from_text,
            **{_CORPUS_FIELDS[key]: value for key, value in self.header["corpus"].items()},
        )
        if self.header.get("tokens") and corpus.get_fingerprint() != self.header["fingerprint"]:
            corpus.close()
            raise self._create_tokens_error("from another run")
        return corpus

    def read_info(self) -> ModelInfo:
        """Return the metadata. Counts are in vocabulary order and include pretrained counts."""
        header, counts, phrases = self.header, self.read_array("counts"), []
        if self.has_array("earlier_counts"):
            counts += self.read_array("earlier_counts")
        with self._translate_errors():
            if "phrases.json" in self._archive.namelist():
                phrases = self._archive.read_json("phrases.json")
            settings = header["settings"] | header["chosen"]
            return ModelInfo(
                header.get("fastw2v", "0.1.0"),
                settings,
                header["fingerprint"],
                header["corpus"]["corpus_tokens"],
                [EpochMetrics(**epoch).reported_loss for epoch in header["epochs"]],
                counts,
                [[(left, right) for left, right in pairs] for pairs in phrases],
                # In version 1, only a tokenizer's name shows that the corpus was not token lists.
                header.get("from_text", bool(settings["tokenizer"] or settings["delimiter"])),
            )

    def read_ngrams(self) -> SparseNgrams | None:
        if not self.has_array("ngrams"):
            return None
        settings, arrays = self.header["chosen"], map(self.read_array, ("ngrams", *_NGRAM_ARRAYS))
        return SparseNgrams(parse_ngram_lengths(settings["ngrams"]), settings["buckets"], *arrays)

    def _create_tokens_error(self, problem: str) -> FormatError:
        return FormatError(
            f"{_get_tokens_path(self.path)}, the checkpoint's copy of the corpus, is {problem}; "
            "pipe the same text again with --resume"
        )

    @contextmanager
    def _translate_errors(self, in_tokens_file: bool = False) -> Iterator[None]:
        try:
            yield
        except Error, MemoryError:
            raise
        except Exception as error:  # one flipped bit can make zipfile raise almost any exception
            problem = "truncated or corrupt"
            if in_tokens_file:
                is_missing = isinstance(error, FileNotFoundError)
                raise self._create_tokens_error("missing" if is_missing else problem) from error
            raise FormatError(f"the checkpoint {self.path} is {problem}") from error


def read_checkpoint_vectors(
    stream: InputStream, head: bytes, limit: int | None
) -> tuple[list[str], np.ndarray, ModelInfo]:
    """Return the words, vectors and metadata that the checkpoint's run would export now."""
    with open_seekable(stream, head) as file, Checkpoint(stream.source_name, file) as checkpoint:
        vocabulary, info = checkpoint.read_vocabulary(), checkpoint.read_info()
        matrix, ngrams = compute_export(
            checkpoint.read_array,
            info.settings["export"],
            vocabulary.words,
            info.counts,
            checkpoint.read_ngrams(),
            checkpoint.read_input_space(),
            checkpoint.read_optional_array("neighbor_means"),
        )
        order = np.arange(len(vocabulary))
        if checkpoint.has_array("earlier_counts"):
            order = compute_export_order(vocabulary.counts, checkpoint.read_array("earlier_counts"))
        if not checkpoint.header["finished"]:
            log.info("%s is the checkpoint of a run that has not finished", stream.source_name)
    order = order[:limit]
    words = [vocabulary.words[row] for row in order.tolist()]
    phrases = prune_phrases(info.phrases, vocabulary.words)
    info = replace(info, counts=info.counts[order], phrases=phrases, ngrams=ngrams)
    return words, matrix[order], info
