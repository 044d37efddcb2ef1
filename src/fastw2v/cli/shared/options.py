"""Command-line options generated from the settings classes."""

import os
from collections.abc import Callable, Container
from dataclasses import fields
from typing import Any

import click
from click.core import ParameterSource

from fastw2v.config.base import OptionSpec, Settings, format_flag

FILE_OR_DASH = click.Path(allow_dash=True, readable=False)  # click's error is less specific

_GROUP_TITLES = {
    "Word2VecSettings": "Model",
    "GloveSettings": "Model",
    "NgramSettings": "Subwords",
    "VocabularySettings": "Vocabulary",
    "SourceSettings": "Reading files",
    "TextSettings": "Tokenization",
    "PhraseJoinSettings": "Phrases",
    "PhraseSettings": "Phrases",
    "GraphSettings": "Graphs",
    "WarmStartSettings": "Pretrained vectors",
    "RunSettings": "Running and resuming",
    "DistributedSettings": "Running and resuming",
    "DeviceSettings": "Running and resuming",
}
_DEFAULT_GROUP_TITLE = "Options"


class _GroupedOption(click.Option):
    def __init__(self, *args: Any, title: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.title = title


class GroupedCommand(click.Command):
    """A command whose --help lists the options in titled groups."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {_DEFAULT_GROUP_TITLE: []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                groups.setdefault(getattr(option, "title", _DEFAULT_GROUP_TITLE), []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _get_group_title(cls: type[Settings], name: str) -> str:
    """Return the title of the most basic titled class in `cls.__mro__` that has field `name`."""
    titles = (_GROUP_TITLES.get(c.__name__) for c in reversed(cls.__mro__) if hasattr(c, name))
    return next(filter(None, titles), _DEFAULT_GROUP_TITLE)


def add_settings_options[F: Callable[..., Any]](
    *classes: type[Settings], only: Container[str] | None = None
) -> Callable[[F], F]:
    """Return a decorator that adds an option for each field of `classes`, or those in `only`.

    Ranges are checked by the settings classes, not by click.
    ."""

    def add_options(command: F) -> F:
        for cls, item in reversed([(c, item) for c in classes for item in fields(c)]):
            if only is not None and item.name not in only:
                continue
            spec = item.metadata["spec"]
            is_negatable = spec.value_type is bool and item.default is None
            command = click.option(
                format_flag(item.name) + f"/{format_flag('no_' + item.name)}" * is_negatable,
                cls=_GroupedOption,
                title=_get_group_title(cls, item.name),
                type=_get_click_type(spec),
                is_flag=spec.value_type is bool,
                multiple=spec.is_repeatable,
                callback=(lambda _, __, values: values or None) if spec.is_repeatable else None,
                default=item.default,
                show_default=spec.default_help or True,
                help=spec.help,
            )(command)
        return command

    return add_options


def add_output_option[F: Callable[..., Any]](default: str, help: str) -> Callable[[F], F]:
    return click.option(
        "-o", "--output", default=default, show_default=True, type=FILE_OR_DASH, help=help
    )


def get_explicit_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of `options` that the user set, omitting defaults."""
    get_source: Callable[[str], Any] = click.get_current_context().get_parameter_source
    return {k: v for k, v in options.items() if get_source(k) is not ParameterSource.DEFAULT}


def _get_click_type(spec: OptionSpec) -> Any:
    if spec.choices:
        return click.Choice(spec.choices)
    return click.Path() if spec.value_type is os.PathLike else spec.value_type
