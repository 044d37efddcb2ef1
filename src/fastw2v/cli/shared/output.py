"""Formatting of results as JSON, TSV or aligned tables, and progress bars."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fastw2v.escapes import escape_field
from fastw2v.progress import ProgressCallback, ignore_progress
from fastw2v.system.launcher import has_launcher_terminal
from fastw2v.system.progress_bars import open_progress_bars

_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def is_stdout_terminal() -> bool:
    return sys.stdout.isatty()


def format_json_line(value: Any) -> str:
    """Return `value` as one line of JSON, with terminal control characters escaped."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def format_tsv(rows: Iterable[Sequence[str]]) -> str:
    return "".join(["\t".join(map(escape_field, row)) + "\n" for row in rows])


def format_table(rows: Iterable[Sequence[str]], alignment: str, indent: str = "") -> str:
    """Return `rows` in aligned columns. `alignment` has a `<` or `>` for each column."""
    from wcwidth import ljust, rjust, width

    cells = [list(map(escape_field, row)) for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]

    def pad_cell(cell: str, column_width: int, side: str) -> str:
        return ljust(cell, column_width) if side == "<" else rjust(cell, column_width)

    lines = (
        "  ".join(map(pad_cell, row, widths, alignment, strict=True)).rstrip(" ") for row in cells
    )
    return "".join(f"{indent}{line}\n" for line in lines)


@contextmanager
def show_progress_bars() -> Iterator[ProgressCallback]:
    """Yield a callback that draws bars on stderr, if that is a terminal and --quiet is off."""
    log = logging.getLogger("fastw2v")
    if not (log.isEnabledFor(logging.INFO) and (sys.stderr.isatty() or has_launcher_terminal())):
        yield ignore_progress
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    with open_progress_bars(tqdm) as bars, logging_redirect_tqdm([log]):
        yield bars
