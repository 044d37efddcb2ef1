"""The options common to the query commands, and loading of the model that they select."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fastw2v.cli.shared.options import add_settings_options
from fastw2v.config.queries import LoadSettings
from fastw2v.config.run import DEFAULT_OUTPUT
from fastw2v.errors import FileError
from fastw2v.queries.vectors import Vectors, load

DEFAULT_MODEL = DEFAULT_OUTPUT

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print a line of JSON for each answer."
)
# Not in add_model_options, since some commands have an --encoding for their own text.
encoding_option = add_settings_options(LoadSettings, only=["encoding"])


class _ModelPath(click.Path):
    """A path type that does not split $FASTW2V_MODEL, although the option is `multiple`."""

    def split_envvar_value(self, rv: str) -> list[str]:
        return [rv]


def _require_single_model(
    context: click.Context, option: click.Parameter, paths: tuple[str, ...]
) -> str:
    if len(set(paths)) > 1:
        raise click.UsageError("-m is given more than once; run the command for each model in turn")
    return paths[0]


def _create_model_option(name: str, help: str, **keywords: Any) -> Callable[[Any], Any]:
    return click.option(
        "-m",
        "--model",
        name,
        type=_ModelPath(readable=False, allow_dash=True),
        multiple=True,
        default=[DEFAULT_MODEL],
        envvar="FASTW2V_MODEL",
        show_default=True,
        show_envvar=True,
        help=f"The vectors, in any format, or a checkpoint.{help}",
        **keywords,
    )


model_option = _create_model_option("model", "", callback=_require_single_model)
_limit_option = add_settings_options(LoadSettings, only=["limit"])


def add_model_options[F: Callable[..., Any]](command: F) -> F:
    """Add --model and --limit to `command`."""
    return model_option(_limit_option(command))


def add_several_models_options[F: Callable[..., Any]](command: F) -> F:
    """Add a repeatable --model, as the parameter `models`, and --limit to `command`."""
    return _create_model_option("models", " May be repeated.")(_limit_option(command))


def check_model_path(model: str) -> str:
    """Return `model`, or raise FileError if it is the default path and does not exist."""
    if model == DEFAULT_MODEL and not Path(model).exists():
        raise FileError(
            f"there is no {model} here; make it with 'fastw2v train CORPUS', or name your vectors "
            "with -m FILE or $FASTW2V_MODEL"
        )
    return model


def load_model(
    model: str, limit: int | None, encoding: str | None = None, *, needs_stdin: bool = False
) -> Vectors:
    """Load the vectors at `model`. With `needs_stdin`, the queries use standard input."""
    if model == "-" and needs_stdin:
        raise click.UsageError("the vectors and the queries cannot both come from standard input")
    return load(check_model_path(model), limit=limit, encoding=encoding)
