"""Reading queries and texts from arguments, an interactive prompt, a pipe or a table."""

import logging
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import click

from fastw2v.config.corpus import SourceSettings
from fastw2v.errors import Interrupted
from fastw2v.escapes import escape_text, quote_text
from fastw2v.formats.rows import decode_utf8, encode_utf8
from fastw2v.io.decoding import decode_chunks, iter_line_batches

log = logging.getLogger(__name__)

_READ_BYTES = 1 << 20
_MAX_COMPLETIONS = 5000
_WORD_PATTERN = re.compile(r'"([^"]+)"(?= |$)|([^ ]+)')
# Japanese input methods produce U+3000, which the shell does not treat as a separator.
_UNICODE_WORD_PATTERN = re.compile(r'"([^"]+)"(?=\s|$)|(\S+)')
_OTHER_WHITESPACE_PATTERN = re.compile(r"[^\S ]+")

texts_argument = click.argument("texts", metavar="[TEXT]...", nargs=-1)


def decode_argument(argument: str) -> str:
    """Decode `argument` as UTF-8. In an ASCII locale its non-ASCII bytes arrive as surrogates."""
    return decode_utf8(encode_utf8(argument))


def split_words(line: str, word_count: int) -> list[str]:
    """Split `line` into `word_count` words if possible. Tabs or double quotes delimit phrases."""
    fields = [stripped for field in line.split("\t") if (stripped := field.strip(" "))]
    if len(fields) == word_count:
        return fields
    if '"' not in line and line.isprintable():
        return line.split()
    candidates = [
        [phrase or word for phrase, word in _WORD_PATTERN.findall(line.replace("\t", " "))],
        [phrase or word for phrase, word in _UNICODE_WORD_PATTERN.findall(line)],
        line.split(),
    ]
    return next((words for words in candidates if len(words) == word_count), candidates[0])


def split_arguments(arguments: tuple[str, ...], word_count: int) -> tuple[str, ...]:
    """Split `arguments` further if that gives `word_count` words; otherwise return them as is."""
    texts = [decode_argument(argument) for argument in arguments]
    if len(texts) == 1:
        words = split_words(texts[0], word_count)
    else:
        words = [word for text in texts for word in _OTHER_WHITESPACE_PATTERN.split(text) if word]
    return tuple(words) if len(arguments) != word_count == len(words) else arguments


def read_prompt_lines(prompt_hint: str, words: Sequence[str]) -> Iterator[list[str]]:
    """Yield one-line batches from a prompt with editing, history and completion of `words`."""
    _enable_completion(words)
    log.info("Type %s. Tab completes a word, and Ctrl-D ends.", prompt_hint)
    was_cleared = False
    while True:
        try:
            # input() prints its prompt on stdout, which must stay clean if it is redirected.
            if not sys.stdout.isatty():
                print("> ", end="", file=sys.stderr, flush=True)
            line = input("> " if sys.stdout.isatty() else "")
        except (EOFError, KeyboardInterrupt) as error:
            print(file=sys.stderr)
            if isinstance(error, EOFError):
                return
            if isinstance(error, Interrupted) or not _has_pending_input(was_cleared):
                raise
            was_cleared = True
            continue
        was_cleared = False
        if line.strip():
            yield [line]


def _has_pending_input(was_cleared: bool) -> bool:
    """Return whether the prompt may hold text, which Ctrl-C clears instead of exiting."""
    if sys.stdout.isatty() and (readline := sys.modules.get("readline")):
        return bool(readline.get_line_buffer())
    return not was_cleared  # without readline, the terminal's line buffer is not readable


def read_piped_lines(encoding: str, errors: str) -> Iterator[list[str]]:
    """Yield batches of the complete lines available on stdin, without waiting for more."""
    chunks = iter(lambda: sys.stdin.buffer.read1(_READ_BYTES), b"")  # type: ignore[union-attr]
    return iter_line_batches(decode_chunks(chunks, "standard input", encoding, errors))


def _enable_completion(words: Sequence[str]) -> None:
    matches: list[str] = []

    def get_completion(prefix: str, index: int) -> str | None:
        if index == 0:
            prefixed = (word for word in words if word.startswith(prefix))
            matches[:] = islice((w for w in prefixed if w == escape_text(w)), _MAX_COMPLETIONS)
        return matches[index] if index < len(matches) else None

    with suppress(ImportError):  # some builds of Python have no readline
        import readline

        readline.set_completer(get_completion)
        readline.set_completer_delims(' \t"')
        is_libedit = "libedit" in (readline.__doc__ or "")
        readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")


def should_read_stdin(arguments: Sequence[str], source: SourceSettings) -> bool:
    return list(arguments) in ([], ["-"]) or (source.field is not None and "-" in arguments)


def _reject_paths(arguments: Sequence[str]) -> None:
    """Raise for a TEXT that names a file. A directory counts only if it contains a `/`."""
    for argument in arguments:
        path = Path(argument)
        if path.exists() and ("/" in argument[1:] or not path.is_dir()):
            raise click.UsageError(
                f"{quote_text(argument)} is both a text and a file; give --field NAME to read a "
                f"column of it, or < {shlex.quote(argument)} to read its lines, or pipe the "
                "text in"
            )


def read_text_batches(
    arguments: Sequence[str], source: SourceSettings, words: Sequence[str]
) -> Iterable[list[str]]:
    """Return batches of texts from `arguments`, a table or stdin. The prompt completes `words`."""
    source.check_row_options()
    if source.field is not None:
        from fastw2v.corpus.sources.records import read_records

        return read_records(arguments or ["-"], source)
    if not should_read_stdin(arguments, source):
        _reject_paths(arguments)
        return [[decode_argument(text) for text in arguments]]
    if sys.stdin.isatty():
        return read_prompt_lines("a line of text", words)
    return read_piped_lines(source.encoding, source.encoding_errors)
