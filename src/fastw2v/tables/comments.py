"""Blanking the comments of delimited text, which keeps its line numbers."""

import re

from fastw2v.tables.base import Header
from fastw2v.tables.dialects import WHITESPACE, split_cells
from fastw2v.tables.values import find_numeric_columns, is_number

_MARKED_LINE = re.compile(rb"\n[ \t]*([#%].*)")
_MARKED_NAME = re.compile(r"[#%][^\s#%=*-]")  # `#python` or `%C3%85land`; not `# x` or `#---`
_TRAILING_COMMENT = re.compile(rb" # .*")
# Where a cell may contain spaces, as in `Apt # 4`, a comment follows only a tab or a numeric cell.
_COMMENT_AFTER_NUMBER = re.compile(rb"(?m)(^[\d.]+(?: +[\d.]+)++|[\t,;] *+[\d.]++) ++# .*")
_COMMENT_AFTER_TAB = re.compile(rb"\t *+# .*")


class CommentFilter:
    """Removes the comments, which start with `#` or `%`, from blocks of whole lines.

    Until `set_header` is called, every line with such a start is a comment. Afterwards, one that
    has the form of the header's sample rows is a row.
    """

    def __init__(self) -> None:
        self.comment_count = 0
        self.has_markers = False  # whether any block had a `#` or `%`
        self.allows_marked_rows = True  # if False, every such line remains a comment
        self._header: Header | None = None
        self._numeric_columns: set[int] = set()

    def set_header(self, header: Header) -> None:
        self._header, self._numeric_columns = header, find_numeric_columns(header.sample)

    def filter_block(self, block: bytes) -> bytes:
        if b"#" not in block and b"%" not in block:
            return block
        self.has_markers = True
        block = _MARKED_LINE.sub(self._replace_marked_line, b"\n" + block)[1:]
        if b"# " in block:
            block = _COMMENT_AFTER_TAB.sub(b"", block)
            if self._header and self._header.delimiter == WHITESPACE:
                return _TRAILING_COMMENT.sub(b"", block)
            block = _COMMENT_AFTER_NUMBER.sub(rb"\1", block)
        return block

    def _replace_marked_line(self, match: re.Match[bytes]) -> bytes:
        if self._is_row(match[1].decode(errors="replace")):
            return match[0]
        self.comment_count += 1
        return b"\n"

    def _is_row(self, line: str) -> bool:
        if self._header is None or not self.allows_marked_rows or not _MARKED_NAME.match(line):
            return False
        if not self._header.sample:
            return True
        cells = split_cells(line, self._header.delimiter)
        numeric_cells = (cell for index, cell in enumerate(cells) if index in self._numeric_columns)
        return len(cells) == len(self._header.names) and all(map(is_number, numeric_cells))
