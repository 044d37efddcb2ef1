"""Resuming from a checkpoint: verifying the settings and the corpus, and restoring the state."""

import dataclasses
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from fastw2v.config.base import format_flag, to_tuple
from fastw2v.config.graphs import EDGE_COLUMN_OPTIONS
from fastw2v.config.training import DEFAULT_EPOCHS, DEFAULT_WINDOW
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.sources.files import CorpusFile, Source, resolve_source
from fastw2v.errors import CorpusError, EmptyCorpusError, TrainingError
from fastw2v.formats.checkpoint import Checkpoint, create_checkpoint_output
from fastw2v.io.outputs import Output
from fastw2v.model.schedule import Schedule
from fastw2v.model.state import EpochMetrics, TrainingState
from fastw2v.system.communicator import Communicator
from fastw2v.training.warm_start.options import INHERITED_OPTIONS

log = logging.getLogger(__name__)

# These do not affect the weights, or are covered by the corpus fingerprint.
_MUTABLE_SETTINGS = (
    *("export", "read_vocab", "save_vocab", "init", "tokenizer_version"),
    *(*EDGE_COLUMN_OPTIONS, "bipartite", "header", "reader_version"),
)
# Earlier releases stored these values for options that now default to None.
_FORMER_DEFAULTS = {"epochs": DEFAULT_EPOCHS, "window": DEFAULT_WINDOW}
# (--tokenizer value, the tokenizer that it selected in checkpoint version 1)
_RENAMED_TOKENIZERS = {("word2vec", "whitespace"), ("japanese", "mecab")}


def resolve_corpus_source(
    corpus: Source, checkpoint: Checkpoint | None
) -> list[CorpusFile] | Iterable[Any] | None:
    """Return the resolved `corpus`, or None if `checkpoint`'s token file replaces a pipe."""
    if not (checkpoint and checkpoint.has_array("tokens")):
        return resolve_source(corpus)
    paths = [corpus] if isinstance(corpus, str | Path) else corpus
    if isinstance(paths, list | tuple) and any(map(_is_closed_descriptor, paths)):
        return None
    source = resolve_source(corpus)
    if isinstance(source, list) and (not source or any(map(_is_interactive_stdin, source))):
        return None
    return source


def _is_closed_descriptor(path: Any) -> bool:
    return isinstance(path, str) and path.startswith("/dev/fd/") and not Path(path).exists()


def _is_interactive_stdin(file: CorpusFile) -> bool:
    return file.path in ("-", "/dev/stdin") and (sys.stdin is None or sys.stdin.isatty())


def exclude_run_outputs(files: list[CorpusFile], outputs: Sequence[Output]) -> list[CorpusFile]:
    """Return `files` without `outputs` and checkpoints, which a corpus directory may contain."""
    output_files = [file for output in outputs for file in (output, *output.companions)]
    outputs_by_name = {Path(file).name: file for file in output_files if file.is_verified()}

    def is_output(path: str) -> bool:
        if (file := outputs_by_name.get(path.rpartition("/")[2])) and Path(file).samefile(path):
            return True
        path = path.removesuffix(".tokens")
        return path.endswith(".checkpoint") and create_checkpoint_output(path).is_verified()

    return [file for file in files if not is_output(file.path)]


def reread_corpus(
    read: Callable[..., EncodedCorpus], checkpoint: Checkpoint, has_word_list: bool
) -> EncodedCorpus | None:
    """Return the corpus from `read`, or None if it is empty and `checkpoint` has a token file."""
    # After --init the vocabulary depends on a file that may no longer exist. Version 1 did not
    # normalize the words of --read-vocab (`has_word_list`).
    is_version_1 = checkpoint.header["version"] == 1
    is_fixed = checkpoint.has_array("earlier_counts") or (has_word_list and is_version_1)
    vocabulary = checkpoint.read_vocabulary(with_dropped=True) if is_fixed else None
    try:
        return read(fixed_vocabulary=vocabulary)
    except CorpusError as error:
        if isinstance(error, EmptyCorpusError) and checkpoint.has_array("tokens"):
            return None
        if hint := _describe_reader_change(checkpoint):
            raise type(error)(f"cannot resume {checkpoint.path}: {error}{hint}") from error
        raise


def _get_reader_version(checkpoint: Checkpoint) -> int | None:
    """Return the run's `reader_version`. Version 1 was not recorded."""
    return checkpoint.header["settings"].get("reader_version", 1)


def _describe_reader_change(checkpoint: Checkpoint) -> str:
    """Return a line for a refusal if 0.2.0 began the run on a table or a graph, or else ""."""
    stored = checkpoint.header["settings"]
    if "reader_version" in stored or not (stored.get("field") or stored.get("graph")):
        return ""
    kind = "an edge list" if stored.get("graph") else "a table"
    return (
        f"\nfastw2v 0.2.0 began this run, and may detect the header, delimiter or values of {kind} "
        "differently. If the input is unchanged, finish the run with 0.2.0"
    )


def select_immutable_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the `settings` that must not change when a run is resumed."""
    return {name: value for name, value in settings.items() if name not in _MUTABLE_SETTINGS}


def restore_options(options: dict[str, Any], checkpoint: Checkpoint) -> dict[str, Any]:
    """Return `options` with the inherited values and defaults that applied when the run began."""
    stored, options = checkpoint.header["settings"], dict(options)
    if options.get("init") is not None:
        inherited = stored.keys() & INHERITED_OPTIONS
        options |= {name: stored[name] for name in inherited if options.get(name) is None}
    if stored.get("window_mode") == "line":  # the default depends on the vocabulary
        options.setdefault("dim", stored["dim"])
    for name, value in _FORMER_DEFAULTS.items():
        if "arch" in stored and stored.get(name) == value and options.get(name) is None:
            options[name] = value
    is_version_1 = checkpoint.header["version"] == 1
    if is_version_1 and (options.get("tokenizer"), stored["tokenizer"]) in _RENAMED_TOKENIZERS:
        options["tokenizer"] = stored["tokenizer"]
    if options.get("tokenizer_version") is None and not options.get("graph"):
        # Version 1 was not recorded. It also affects how any tokenizer reads a file.
        options["tokenizer_version"] = stored.get("tokenizer_version", 1)
    if options.get("reader_version") is None:
        options["reader_version"] = _get_reader_version(checkpoint)
    if options["reader_version"] == 1:
        if options.get("graph") and options.get("bipartite") is None:
            options["bipartite"] = False
        for name in "field", "group_by":  # the last value of a repeated option applied
            values = options.get(name)
            if isinstance(values, list | tuple) and tuple(values[-1:]) == to_tuple(
                stored.get(name)
            ):
                options[name] = stored.get(name)
    return options


def restore_resolved_settings(settings: Any, checkpoint: Checkpoint) -> Any:
    """Return `settings` with each unset field set to the value that the run resolved it to."""
    resolved = checkpoint.header["chosen"]
    unset = {name: value for name, value in resolved.items() if getattr(settings, name) is None}
    return dataclasses.replace(settings, **unset)


def check_ranks(
    communicator: Communicator, checkpoint: Checkpoint | None, settings: dict[str, Any]
) -> None:
    """Raise `TrainingError` unless all ranks agree, and their number is the checkpoint's."""
    if communicator.is_distributed and checkpoint:
        size = checkpoint.header["settings"].get("ranks")
        if size != communicator.size:
            mode = f"on {size} ranks, not {communicator.size}" if size else "without --distributed"
            raise TrainingError(
                f"cannot resume {checkpoint.path}: it was trained {mode}; launch it the same way"
            )
    local_state = select_immutable_settings(settings), checkpoint and checkpoint.header["done"]
    rank_states = communicator.all_gather(local_state)
    root_settings, root_completed_jobs = rank_states[0]
    for rank, (rank_settings, completed_jobs) in enumerate(rank_states):
        if rank_settings != root_settings:
            raise TrainingError(
                f"ranks 0 and {rank} differ in their settings; pass the same options to all ranks"
            )
        if completed_jobs != root_completed_jobs:
            raise TrainingError(
                f"ranks 0 and {rank} do not see the same checkpoint; "
                "to resume, put it where all ranks can read it"
            )


def check_settings(
    checkpoint: Checkpoint, settings: dict[str, Any], defaults: dict[str, Any]
) -> None:
    """Raise `TrainingError` if `settings` changed. `defaults` supplies any not stored."""
    stored = {name: defaults.get(name) for name in settings} | checkpoint.header["settings"]
    changes = [
        f"{format_flag(name)} was {_format_setting(value)}, not {_format_setting(current)}"
        for name, value in select_immutable_settings(stored).items()
        if value != (current := settings.get(name))
    ]
    if changes:
        raise TrainingError(f"cannot resume {checkpoint.path}: {'; '.join(changes)}")


def _format_setting(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "unset" if value is None else str(value)


def check_corpus(checkpoint: Checkpoint, corpus: EncodedCorpus) -> None:
    """Raise `TrainingError` unless `checkpoint` was trained on `corpus`."""
    token_count = checkpoint.header["corpus"]["corpus_tokens"]
    # With a fixed vocabulary, added out-of-vocabulary tokens do not change the fingerprint.
    has_other_tokens = (
        checkpoint.has_array("earlier_counts") and corpus.corpus_tokens != token_count
    )
    if has_other_tokens or corpus.get_fingerprint() != checkpoint.header["fingerprint"]:
        raise TrainingError(
            f"cannot resume {checkpoint.path}: it was trained on another corpus ({token_count:,} "
            f"tokens; this one has {corpus.corpus_tokens:,}).\nTo train on new text, use --init"
            + _describe_reader_change(checkpoint)
        )


def restore_state(state: TrainingState, checkpoint: Checkpoint) -> None:
    """Overwrite the progress and the matrices of `state` with those of `checkpoint`."""
    header = checkpoint.header
    state.schedule, state.completed_jobs = Schedule(**header["schedule"]), header["done"]
    state.epochs = [EpochMetrics(**epoch) for epoch in header["epochs"]]
    state.pretrained_counts, state.input_scales = (
        checkpoint.read_array(name) if checkpoint.has_array(name) else None
        for name in ("earlier_counts", "scales")
    )
    state.has_pretrained_outputs = header["has_earlier_outputs"]
    state.input_space = checkpoint.read_input_space()
    state.downweights_long_lines = header["weighs_long_lines_less"]
    for name, matrix in state.matrices.items():
        for rows, block in checkpoint.iter_blocks(name):
            matrix[rows] = block
    log.info("resuming at %.0f%%", 100 * state.completed_jobs / state.schedule.job_count)
