"""`fastw2v tokenize`."""

import logging
import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from fastw2v.cli.shared.input import read_text_batches, should_read_stdin, texts_argument
from fastw2v.cli.shared.model_options import DEFAULT_MODEL, json_option, load_model, model_option
from fastw2v.cli.shared.options import GroupedCommand, add_settings_options, get_explicit_options
from fastw2v.cli.shared.output import format_json_line, is_stdout_terminal
from fastw2v.config.corpus import TextSettings
from fastw2v.escapes import escape_text
from fastw2v.formats.rows import encode_utf8
from fastw2v.model.info import TOKENIZER_OPTIONS
from fastw2v.queries.tokenization import QueryTokenizer
from fastw2v.tokenizers.registry import warn_overlong_tokens

log = logging.getLogger(__name__)


@click.command(cls=GroupedCommand)
@texts_argument
@model_option
@add_settings_options(TextSettings)
@json_option
def run_command(texts: tuple[str, ...], model: str, as_json: bool, **options: Any) -> None:
    """Print the tokens of each TEXT, or of each line of standard input, with spaces between.

    Text is tokenized, and its phrases joined, as in training. Tokenizer options without -m need no
    model. With --field, each TEXT is a file.

    \b
    Examples:
      fastw2v tokenize "She moved to New York."
      fastw2v tokenize --tokenizer words --lowercase < raw.txt > tokens.txt
    """
    settings = TextSettings.from_options(options)
    explicit_options = get_explicit_options(options)
    tokenizer, words = None, []
    has_tokenizer_options = bool(explicit_options.keys() & TOKENIZER_OPTIONS)
    model_source = click.get_current_context().get_parameter_source("model")
    has_model = model != DEFAULT_MODEL or Path(model).exists()
    if model_source is ParameterSource.COMMANDLINE or (has_model and not has_tokenizer_options):
        vectors = load_model(model, None, needs_stdin=should_read_stdin(texts, settings))
        tokenizer, words = vectors.get_tokenizer(**explicit_options), vectors.words
        if vectors.info is None and not has_tokenizer_options:
            log.warning(
                "%s has no companion file that says how its text was split; splitting at spaces",
                model,
            )
    tokenizer = tokenizer or QueryTokenizer(settings)
    is_terminal = is_stdout_terminal()
    for lines in read_text_batches(texts, settings.inherit_splitting(tokenizer.settings), words):
        if as_json:
            output = [
                format_json_line({"query": line, "tokens": tokenizer(line)}) for line in lines
            ]
        else:
            joined = (" ".join(tokenizer(line)) for line in lines)
            output = [(escape_text(line) if is_terminal else line) + "\n" for line in joined]
        sys.stdout.buffer.write(encode_utf8("".join(output)))
        sys.stdout.buffer.flush()
    warn_overlong_tokens(tokenizer.overlong_count)
