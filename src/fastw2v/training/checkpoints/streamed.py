"""Checkpoint names for runs that write to a stream, and so have no output path to derive one."""

import itertools
import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import xxhash

from fastw2v.config.training import DEFAULT_WINDOW
from fastw2v.corpus.sources.files import Source
from fastw2v.errors import BusyError, Error, TrainingError
from fastw2v.formats.checkpoint import Checkpoint, create_checkpoint_output
from fastw2v.io.outputs import Output, is_stream, lock_outputs

_CHECKPOINT_NAME_PATTERN = re.compile(r"fastw2v(\.\d+)?\.checkpoint")
# What 0.2.0 hashed for its options that can be unset. Other unset options are not hashed, so that
# its runs keep their hashes when an option is added.
_HASHED_DEFAULTS = {"window": DEFAULT_WINDOW} | dict.fromkeys(
    "epochs lr sample subwords ngrams buckets field group_by order_by tokenizer delimiter "  # noqa: SIM905
    "normalize user_dictionary phrase_threshold max_vocab".split()
)


def describe_command(corpus: Source, settings: dict[str, Any]) -> dict[str, Any]:
    """Return hashes of the corpus paths and `settings`, which identify a run."""
    items = corpus if isinstance(corpus, list | tuple) else [corpus]
    paths: list[Any] = list(
        itertools.takewhile(lambda item: isinstance(item, str | os.PathLike), items)
    )
    settings = {
        name: _HASHED_DEFAULTS[name] if value is None else value
        for name, value in settings.items()
        if value is not None or name in _HASHED_DEFAULTS
    }
    return {
        "corpus": xxhash.xxh64_hexdigest(b"\0".join(map(os.fsencode, paths))),
        "settings": xxhash.xxh64_hexdigest(repr(sorted(settings.items())).encode()),
        "piped": not paths or any(map(is_stream, paths)),
    }


def reserve_checkpoint(
    directory: Path, command: dict[str, Any], resume: bool, stack: ExitStack
) -> Output:
    """Lock, until `stack` exits, the existing checkpoint of `command` or else an unused name."""
    commands = _find_unlocked_checkpoints(directory, command["corpus"])
    matches = [path for path, stored_command in commands.items() if stored_command == command]
    if resume:
        matches = matches or list(commands)[:1]  # `check_settings` then names the differences
        if len(matches) > 1:
            names = ", ".join(path.name for path in matches)
            raise TrainingError(
                f"several runs could be resumed ({names}); select one with --checkpoint"
            )
    elif command["piped"]:  # the same command may receive different text
        matches = []
    numbered_paths = (directory / f"fastw2v.{number}.checkpoint" for number in itertools.count(2))
    for path in itertools.chain(matches, [directory / "fastw2v.checkpoint"], numbered_paths):
        with suppress(BusyError), ExitStack() as attempt:
            attempt.enter_context(lock_outputs(output := create_checkpoint_output(path)))
            if path in matches or not os.path.lexists(path):
                stack.enter_context(attempt.pop_all())
                return output
    raise AssertionError("unreachable: numbered_paths is infinite")


def _find_unlocked_checkpoints(directory: Path, corpus_hash: str) -> dict[Path, Any]:
    """Return the stored command of each checkpoint for `corpus_hash` that no run has locked."""
    commands = {}
    for path in sorted(directory.glob("fastw2v.*checkpoint")):
        if _CHECKPOINT_NAME_PATTERN.fullmatch(path.name):
            with (
                suppress(Error, OSError),
                lock_outputs(create_checkpoint_output(path)),
                Checkpoint(path) as checkpoint,
            ):
                command = checkpoint.header.get("command")  # absent in version 1
                if command is None or command["corpus"] == corpus_hash:
                    commands[path] = command
    return commands
