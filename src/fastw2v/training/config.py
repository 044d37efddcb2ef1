"""A run's options, validated and grouped into settings objects."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.config.phrases import PhraseJoinSettings
from fastw2v.config.run import OutputSettings, RunSettings
from fastw2v.config.training import (
    BASKET_DIM,
    MIN_BASKET_DIM_ITEMS,
    SUBWORD_DEFAULTS,
    ModelSettings,
    WarmStartSettings,
)
from fastw2v.config.walks import GraphSettings, apply_graph_defaults
from fastw2v.errors import SettingError
from fastw2v.system.communicator import Communicator


class TrainingConfig:
    def __init__(
        self,
        settings_class: type[ModelSettings],
        options: Mapping[str, Any],
        communicator: Communicator,
    ) -> None:
        options, self.graph = apply_graph_defaults(options), GraphSettings.from_options(options)
        if options.get("subwords"):
            options = SUBWORD_DEFAULTS | options
        self.model: Any = settings_class.from_options(options)
        self.text = TextSettings.from_options(options)
        self.vocabulary = VocabularySettings.from_options(options)
        self.warm_start = WarmStartSettings.from_options(options)
        self.run = RunSettings.from_options(options)
        self.output = OutputSettings.from_options(options)
        self.phrases = PhraseJoinSettings.from_options(options)
        self._check_compatibility(communicator)
        deterministic = self.run.deterministic
        self.is_deterministic = "seed" in options if deterministic is None else deterministic

        # The settings that affect the vectors, as checkpoints and reports store them.
        groups = [self.model, self.text, self.phrases, self.vocabulary, self.warm_start]
        if self.graph.graph:
            groups.append(self.graph)
        self.settings = {
            name: list(value) if isinstance(value, tuple) else value  # as JSON reads it back
            for group in groups
            for name, value in asdict(group).items()
        }
        self.defaults = {field.name: field.default for group in groups for field in fields(group)}
        if communicator.is_distributed:
            self.settings |= {"distributed": True, "ranks": communicator.size}

    def _check_compatibility(self, communicator: Communicator) -> None:
        if self.phrases.phrases and self.graph.graph:
            raise SettingError("--phrases cannot be used with --graph")
        if self.phrases.phrases and communicator.is_distributed:
            raise SettingError(
                "--phrases cannot be used with --distributed; run `fastw2v phrases` first"
            )
        if self.warm_start.freeze and self.model.export not in (None, "input"):
            raise SettingError(
                f"--freeze keeps the pretrained input vectors, but --export {self.model.export} "
                "would change them; omit one of the two options"
            )


def select_basket_dim(
    config: TrainingConfig, options: Mapping[str, Any], item_count: int
) -> int | None:
    """Return `BASKET_DIM` if it replaces the default --dim of a new run, else None."""
    settings = config.settings
    is_recommender = (
        settings.get("window_mode") == "line"
        and settings["export"] in (None, "recommend")
        and not (settings["subwords"] or config.graph.graph or settings["loss"] == "hierarchical")
    )
    is_large = item_count >= MIN_BASKET_DIM_ITEMS
    return BASKET_DIM if is_recommender and is_large and "dim" not in options else None
