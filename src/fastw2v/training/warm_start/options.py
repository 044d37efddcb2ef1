"""The options that a run with --init inherits from the pretrained model, unless they are set."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from fastw2v.config.corpus import TextSettings
from fastw2v.config.graphs import EDGE_COLUMN_OPTIONS
from fastw2v.config.training import (
    DEFAULT_EPOCHS,
    NEGATIVE_SAMPLING_OPTIONS,
    SUBWORD_EXPORTS,
    format_ngram_lengths,
)
from fastw2v.config.walks import WalkSettings
from fastw2v.corpus.reader import is_raw_text
from fastw2v.corpus.sources.files import Source
from fastw2v.corpus.sources.records import select_recorded_columns
from fastw2v.errors import SettingError
from fastw2v.model.info import TOKENIZER_OPTIONS, ModelInfo

_NOISE_OPTIONS = ("negative", "noise_exponent", *NEGATIVE_SAMPLING_OPTIONS)
_MODEL_OPTIONS = ("arch", "loss", *_NOISE_OPTIONS, "window", "window_mode")
_WALK_OPTIONS = tuple(
    item.name for item in fields(WalkSettings) if item.name not in EDGE_COLUMN_OPTIONS
)
_COLUMN_OPTIONS = ("field", "group_by", "order_by", "header")
# A resumed run takes these from its checkpoint, since the --init file may no longer exist.
INHERITED_OPTIONS = (
    *("dim", "subwords", "ngrams", "init_weight", "lr_exponent"),
    *(*_MODEL_OPTIONS, *_WALK_OPTIONS, *_COLUMN_OPTIONS, *TOKENIZER_OPTIONS),
)


def inherit_options(
    options: dict[str, Any], dim: int, info: ModelInfo | None, source: Source | None
) -> dict[str, Any]:
    """Return `options` completed from a pretrained model, for training on the resolved `source`.

    A `dim` or tokenizer option that contradicts the model raises `SettingError`.
    """
    if options.get("dim") not in (None, dim):
        raise SettingError(
            f"--dim is {options['dim']}, but the vectors of --init have {dim} values"
        )
    # A small corpus defaults to more epochs, which would increase the pretrained words' drift.
    options = options | {"dim": dim, "epochs": options.get("epochs") or DEFAULT_EPOCHS}
    # The new text's counts do not tell which pretrained rows are rare.
    options["lr_exponent"] = options.get("lr_exponent") or 0.0
    if info is None:
        return options
    options |= _inherit_model_options(options, info.settings)
    options |= _inherit_columns(options, info.settings, source)
    return options | _inherit_tokenizer(options, info, source) | _inherit_ngrams(options, info)


def _select_unset(
    names: Iterable[str], options: dict[str, Any], recorded: dict[str, Any]
) -> dict[str, Any]:
    return {
        name: recorded[name] for name in names if name in recorded and options.get(name) is None
    }


def _inherit_model_options(options: dict[str, Any], recorded: dict[str, Any]) -> dict[str, Any]:
    if "window_mode" not in recorded:  # GloVe's and fastText's settings have other meanings
        return {}
    names = {*_MODEL_OPTIONS, *(_WALK_OPTIONS if options.get("graph") else ())}
    if options.get("loss") not in (None, recorded["loss"]):  # it may have used no noise words
        names -= {*_NOISE_OPTIONS}
    if "window" in options and recorded["window_mode"] == "line":  # which would ignore --window
        names.remove("window_mode")
    return _select_unset(names, options, recorded)


def _inherit_columns(
    options: dict[str, Any], recorded: dict[str, Any], source: Source | None
) -> dict[str, Any]:
    """Return the recorded column options, if `source` is a table that has those columns."""
    overriding_options = [
        "field",
        "graph",
        *(("delimiter", "tokenizer") * bool(recorded.get("group_by"))),
    ]
    if any(map(options.get, overriding_options)) or not (isinstance(source, list) and source):
        return {}
    columns = select_recorded_columns(source, recorded, TextSettings.from_options(options))
    return columns and _select_unset([*columns, "order_by"], options, recorded)


def _inherit_tokenizer(
    options: dict[str, Any], info: ModelInfo, source: Source | None
) -> dict[str, Any]:
    recorded = info.resolve_tokenizer_options(options)
    is_tokenized = is_raw_text(source, TextSettings.from_options(options)) and not options.get(
        "graph"
    )
    names = TOKENIZER_OPTIONS if is_tokenized else ("lowercase", "normalize", "stop_words")
    return {name: recorded[name] for name in names if name in recorded and not options.get(name)}


def _inherit_ngrams(options: dict[str, Any], info: ModelInfo) -> dict[str, Any]:
    subwords = options.get("subwords")
    if subwords is None:
        subwords = options.get("export") in SUBWORD_EXPORTS
    if not (info.ngrams and subwords):
        return {}
    return {
        "subwords": True,
        "ngrams": options.get("ngrams") or format_ngram_lengths(info.ngrams.lengths),
    }
