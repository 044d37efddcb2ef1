"""The `fastw2v` command. Each subcommand is a module of `commands`."""

import copy
import importlib
import logging
from typing import Any

import click

from fastw2v.cli.shared.process import configure_process, handle_errors
from fastw2v.version import __version__

# A module is imported only when its command runs, so the summaries for --help are kept here.
COMMANDS = {
    "train": "Train word2vec vectors on a corpus.",
    "similar": "List the words nearest to a word, or to a sum of words.",
    "analogy": "Complete 'A is to B as C is to ...'.",
    "similarity": "Print the cosine of two words.",
    "embed": "Print a vector for each line of text.",
    "tokenize": "Tokenize text with a model's tokenizer.",
    "evaluate": "Score vectors on analogies and word pairs.",
    "cluster": "Group the words by k-means.",
    "compare": "List the words whose meaning differs between two models.",
    "plot": "Draw words, or a map of the whole model, in two dimensions.",
    "convert": "Write vectors in another format.",
    "info": "Show a model's format and size, and how it was trained.",
    "glove": "Train GloVe vectors on a corpus.",
    "phrases": "Join collocations, such as new_york, in a corpus.",
    "walk": "Write random walks on a graph.",
    "word2vec": "Train with the flags and defaults of word2vec.c.",
}


def _apply_quiet_option(context: click.Context, option: click.Parameter, quiet: bool) -> None:
    if quiet:
        logging.getLogger("fastw2v").setLevel(logging.WARNING)


_QUIET_OPTION = click.Option(
    ["-q", "--quiet"],
    is_flag=True,
    expose_value=False,
    callback=_apply_quiet_option,
    help="Print only warnings and errors.",
)


class _LazyGroup(click.Group):
    """A command group that imports each subcommand on first use."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command = importlib.import_module(f"{__name__}.commands.{cmd_name}").run_command
        command.name, command.short_help = cmd_name, COMMANDS[cmd_name]
        if _QUIET_OPTION not in command.params:
            command.params.append(_QUIET_OPTION)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *args: Any, **kwargs: Any) -> Any:
        with configure_process():
            return super().main(*args, **kwargs)

    # make_context and invoke catch errors before click's own handlers do.
    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with handle_errors():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with handle_errors():
            try:
                return super().invoke(ctx)
            except click.NoSuchOption as error:
                raise _suggest_option_name(error, ctx.meta.get("arguments", [])) from None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.meta["arguments"] = list(args)
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _reject_repeated_options(click.Context(command, ctx, name), arguments)
        return name, command, arguments


def _reject_repeated_options(context: click.Context, arguments: list[str]) -> None:
    """Raise UsageError if an option has two different values, of which click would use the last."""
    options = [copy.copy(option) for option in context.command.params]
    single_valued = [o for o in options if isinstance(o, click.Option) and not o.multiple]
    for option in single_valued:
        option.multiple = True
    try:
        parser = click.Command(None, params=options).make_parser(context)
        values = parser.parse_args(list(arguments))[0]
    except click.UsageError:  # the command reports it
        return
    for option in single_valued:
        distinct_values = list(dict.fromkeys(values.get(str(option.name), ())))
        # The resume command that an interrupted run prints may override --checkpoint.
        if distinct_values[1:] and not (option.name == "checkpoint" and "resume" in values):
            flags = "/".join(option.opts + option.secondary_opts)
            first, second = distinct_values[:2]
            raise click.UsageError(
                f"{flags} was given twice, as {first!r} and {second!r}; give it once", context
            )


def _suggest_option_name(error: click.NoSuchOption, arguments: list[str]) -> click.UsageError:
    """Return `error`, or one that names the equivalent if the option is another tool's."""
    from fastw2v.config.base import format_flag, translate_option_name

    flag = error.option_name
    if not flag.startswith("--"):  # click parses -size as the short option -s
        flag = next((word for word in arguments if word.startswith(flag)), flag)
    flag = flag.partition("=")[0]
    equivalent = format_flag(translate_option_name(flag) or flag.lstrip("-"))
    if error.ctx and any(equivalent in option.opts for option in error.ctx.command.params):
        message = f"there is no option {flag}; here it is called {equivalent}"
        return click.UsageError(message, error.ctx)
    return error


@click.group(
    "fastw2v",
    cls=_LazyGroup,
    params=[_QUIET_OPTION],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="fastw2v", message="%(prog)s %(version)s")
def main() -> None:
    """Train word vectors, and query them.

    \b
    Example:
      fastw2v train corpus.txt
      fastw2v similar king
      fastw2v analogy man king woman
    """
