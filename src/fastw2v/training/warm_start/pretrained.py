"""Loading pretrained vectors (--init) into a model, so that they keep their nearest neighbors.

Training on a small corpus moves the words that occur in it away from those that do not. So each
update to a pretrained word is scaled by the new corpus's fraction of its weighted total count.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fastw2v.config.corpus import TextSettings
from fastw2v.config.training import WarmStartSettings
from fastw2v.corpus.encoded import LINE_END, EncodedCorpus
from fastw2v.corpus.vocabulary import Vocabulary
from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text
from fastw2v.formats.checkpoint import Checkpoint, is_checkpoint
from fastw2v.formats.reading import VectorFile, read_vectors
from fastw2v.io.outputs import StrPath
from fastw2v.model.base import Model
from fastw2v.model.blend import fit_popularity_axis
from fastw2v.model.info import ModelInfo, estimate_zipf_counts
from fastw2v.model.state import InputSpace, weigh_pretrained_counts
from fastw2v.queries.vectors import Vectors
from fastw2v.tokenizers.diagnostics import describe_coverage, warn_if_mismatched

log = logging.getLogger(__name__)

IN_MEMORY_NAME = "<Vectors>"  # the recorded value of an `init` that is not a file

_TRAINED_NORM = 3.0  # typical of fastw2v's skip-gram vectors
_MAX_NORM_RATIO = 2.5  # to the typical norm; no fastw2v model exceeds it
_SAMPLE_ENTRY_COUNT = 5000  # of the new corpus, for testing other tokenizers


@dataclass
class PretrainedModel:
    words: list[str]
    counts: np.ndarray
    dim: int
    info: ModelInfo | None
    matrix_names: list[str]
    iter_blocks: Callable[[str], Iterator[tuple[slice, np.ndarray]]]
    input_export: str  # the --export that produced the input rows
    is_scaled: bool = False  # whether the output rows were trained against scaled inputs
    dropped: Vocabulary | None = None  # the words below --min-count

    @property
    def export(self) -> str:
        return _get_export(self.info)


def _get_export(info: ModelInfo | None) -> str:
    return info.settings.get("export", "input") if info else "input"


def open_pretrained(path: StrPath | Vectors, freeze: bool, export: str | None) -> PretrainedModel:
    """Open the checkpoint or vector file at `path`, which may also be vectors in memory.

    With `freeze` and no `export`, a checkpoint's exported vectors replace its input rows.
    """
    if isinstance(path, Vectors):
        file = VectorFile("", path.words, path.matrix, lambda: path.info)
        return _convert_vector_file(file, "init")
    if not (Path(path).is_file() and is_checkpoint(path)):
        return _read_exported_vectors(path)

    def iter_blocks(name: str) -> Iterator[tuple[slice, np.ndarray]]:
        with Checkpoint(path) as checkpoint:
            yield from checkpoint.iter_blocks(name)

    with Checkpoint(path) as checkpoint:
        vocabulary, info = checkpoint.read_vocabulary(with_dropped=True), checkpoint.read_info()
        is_scaled, dropped = checkpoint.has_array("scales"), vocabulary.dropped
        # The output rows of scaled inputs are not copied, so the export could not be recomputed.
        # Nor could it from new baskets alone, if it includes the neighbor means of the old ones.
        keeps_means = checkpoint.has_array("neighbor_means") and export in (None, "recommend")
        is_final = (freeze and export is None) or is_scaled or keeps_means
        if is_final and _get_export(info) != "input":
            return replace(_read_exported_vectors(path), dropped=dropped)
        info, header = replace(info, ngrams=checkpoint.read_ngrams()), checkpoint.header
    words, dim, input_export = list(vocabulary.words), info.settings["dim"], header["input_space"]
    return PretrainedModel(
        words,
        info.counts,
        dim,
        info,
        header["matrices"],
        iter_blocks,
        input_export,
        is_scaled,
        dropped,
    )


def _read_exported_vectors(path: StrPath) -> PretrainedModel:
    return _convert_vector_file(read_vectors(path), path)


def _convert_vector_file(file: VectorFile, path: StrPath) -> PretrainedModel:
    words, info, matrix = list(file.words), file.read_info(), np.asarray(file.matrix)
    matrices, outputs = {"input": matrix}, file.read_extras().arrays.get("output")
    # Output rows match the input rows that they were trained with, not another export.
    if outputs is not None and outputs.shape == matrix.shape and _get_export(info) == "input":
        matrices["output"] = outputs
    for name, values in matrices.items():
        for row in np.flatnonzero(~np.isfinite(values.sum(axis=1, dtype=np.float64))):
            noun = "vector" if name == "input" else "output vector"
            raise FormatError(f"{path}: the {noun} of {quote_text(words[row])} is not finite")
    if file.verify_checksums:
        file.verify_checksums()
    if info and info.ngrams:
        info.ngrams.verify_checksums()
    zipf_counts = estimate_zipf_counts(len(words)).astype(np.int64)
    counts = info.counts if info and info.has_counts else zipf_counts
    return PretrainedModel(
        words,
        counts,
        matrix.shape[1],
        info,
        list(matrices),
        lambda name: iter([(slice(None), matrices[name])]),
        _get_export(info),
    )


def check_tokenizer(
    pretrained: PretrainedModel, corpus: EncodedCorpus, settings: TextSettings
) -> None:
    """Warn if the model records no tokenizer, and the new text seems to need one."""
    has_options = (
        settings.tokenizer or settings.delimiter or settings.lowercase or settings.normalize
    )
    if has_options or not corpus.is_from_text:
        return
    words, known_words = corpus.vocabulary.words, set(pretrained.words)
    is_known = np.fromiter((word in known_words for word in words), np.bool_, len(words))
    known_count = int(corpus.vocabulary.counts[is_known].sum())
    entries = np.empty(_SAMPLE_ENTRY_COUNT, np.int32)
    entries = entries[: corpus.id_file.read_entries(0, entries)]
    warn_if_mismatched(
        known_count / corpus.corpus_tokens,
        describe_coverage(known_count, corpus.corpus_tokens),
        [words[entry] for entry in entries[entries != LINE_END].tolist()],
        lambda tokens: sum(token in known_words for token in tokens),
    )


def copy_pretrained_rows(model: Model, pretrained: PretrainedModel, freeze: bool) -> None:
    """Copy the rows of `pretrained` to the same words' rows in `model`, and set its input space."""
    state, words, info = model.state, model.corpus.vocabulary.words, pretrained.info
    word_to_row = {word: row for row, word in enumerate(words)}
    pretrained_rows = np.fromiter(
        map(word_to_row.get, pretrained.words), np.int64, len(pretrained.words)
    )
    state.pretrained_counts = np.zeros(len(words), np.int64)
    state.pretrained_counts[pretrained_rows] = np.maximum(pretrained.counts, 1)

    def copy_matrix(name: str) -> None:
        for rows, block in pretrained.iter_blocks(name):
            state.matrices[name][rows if name == "nodes" else pretrained_rows[rows]] = block

    copy_matrix("input")
    axis = None
    if pretrained.input_export == "recommend" and not model.composer:
        axis = fit_popularity_axis(state.matrices["input"][pretrained_rows], pretrained.counts)
        # Steps move unit vectors too far, which would lower the hit rate with each run.
        state.input_scales = np.full(len(words), model.typical_norm, np.float32)
    else:
        state.input_scales = _compute_input_scales(model, pretrained_rows)
    is_frozen = state.pretrained_counts > 0 if freeze else None
    state.input_space = InputSpace(pretrained.input_export, axis, is_frozen)
    if state.input_scales is not None:
        is_new = state.pretrained_counts == 0
        state.matrices["input"][is_new] /= state.input_scales[is_new, None]
    elif not pretrained.is_scaled:  # output rows are valid only at their training scale
        for name in (state.matrices.keys() & pretrained.matrix_names) - {"input", "ngrams"}:
            # Different counts give a different Huffman tree, whose nodes must be retrained.
            if name != "nodes" or (info and info.fingerprint == model.corpus.get_fingerprint()):
                copy_matrix(name)
                state.has_pretrained_outputs |= name == "output"
    if model.composer:
        model.composer.fit_pretrained(info.ngrams if info else None)
    new_word_count = len(words) - len(pretrained_rows)
    log.info(
        "starting from %s words, with %s new ones",
        f"{len(pretrained_rows):,}",
        f"{new_word_count:,}",
    )


def _compute_input_scales(model: Model, pretrained_rows: np.ndarray) -> np.ndarray | None:
    """Return per-word factors that shrink long input vectors for the loss; None if none is long.

    A step's effect grows with the squared norm, so long vectors would overshoot. New words get
    the common factor too, and so end with about the same norm as those in `pretrained_rows`.
    """
    inputs, typical_norm = model.state.matrices["input"], model.typical_norm
    norms = np.sqrt(np.einsum("ij,ij->i", inputs, inputs, dtype=np.float64))
    weights = (model.corpus.vocabulary.counts[pretrained_rows] + 0.01) ** 0.75 * (
        norms[pretrained_rows] > 0
    )
    mean_norm = np.exp(weights @ np.log(norms[pretrained_rows] + 1e-30) / max(weights.sum(), 1e-30))
    common_divisor = (
        mean_norm / _TRAINED_NORM if mean_norm > _MAX_NORM_RATIO * typical_norm else 1.0
    )
    divisors = np.maximum(common_divisor, norms / (_MAX_NORM_RATIO**2 * typical_norm))
    return (1 / divisors).astype(np.float32) if divisors.max() > 1 else None


def compute_update_scale(
    counts: np.ndarray, pretrained_counts: np.ndarray, settings: WarmStartSettings
) -> np.ndarray:
    """Return per-word update multipliers, `counts / (counts + weighted pretrained_counts)`.

    With `freeze`, 0 for pretrained words and 1 for the rest.
    """
    if settings.freeze:
        return (pretrained_counts == 0).astype(np.float32)
    weighted = weigh_pretrained_counts(counts, pretrained_counts, settings.init_weight)
    return (counts / np.maximum(counts + weighted, 1)).astype(np.float32)
