"""What text edge lists hold besides rows: format banners and networkx's attribute dicts."""

import ast
import functools
import logging
import re

from fastw2v.config.corpus import TextSettings
from fastw2v.config.graphs import EdgeSettings
from fastw2v.errors import CorpusError
from fastw2v.tokenizers.characters import BYTE_ORDER_MARK
from fastw2v.tokenizers.registry import normalize_text

log = logging.getLogger(__name__)

_KONECT_BANNER = re.compile(rb"\s*% *(sym|asym|bip)[ \t]+\w+[ \t]*\n")
_MATRIX_BANNER = re.compile(rb"(?i)\s*%+ ?MatrixMarket(?P<qualifiers>.*)\n(?:[ \t]*(?:%.*)?\n)*")
_MATRIX_SIZE = re.compile(rb"[ \t]*(\d{1,18})[ \t]+(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?=\n)")
_ATTRIBUTES = re.compile(rb"\{(?:'.*+(?<=\})|\})$", re.MULTILINE)
_SINGLE_ATTRIBUTE = re.compile(r"\{'(\w+)': (?:np\.\w+\()?([-+.\w]+)\)?\}")


class Annotations:
    """Removes the annotations from the blocks of one file, and records what they declare."""

    def __init__(self, source_name: str, text: TextSettings, settings: EdgeSettings) -> None:
        self.format: str | None = None  # "KONECT" or "Matrix Market"
        self.is_bipartite = self.is_symmetric = False
        self._entry_count: int | None = None
        self.has_attributes = self._has_weight_attribute = False
        self._source_name, self._text = source_name, text
        self._weight_column = settings.weight_column
        # Most graphs have few distinct attribute dicts.
        self._get_weight = functools.lru_cache(1 << 12)(self._extract_weight)

    def rewrite_block(self, block: bytes) -> bytes:
        """Return `block` with the same number of lines, and a weight for each attribute dict."""
        if not block.isascii():  # concatenated files have a byte order mark each
            text = block.decode(errors="surrogateescape").replace(BYTE_ORDER_MARK, "")
            block = normalize_text(text, self._text).encode(errors="surrogateescape")
        if banner := _KONECT_BANNER.match(block):
            self.format = "KONECT"
            self.is_bipartite, self.is_symmetric = banner[1] == b"bip", banner[1] == b"sym"
        elif banner := _MATRIX_BANNER.match(block):
            return self._remove_matrix_size(block, banner)
        if b"}" in block:
            return _ATTRIBUTES.sub(lambda match: self._get_weight(match[0]), block)
        return block

    @property
    def has_only_default_weights(self) -> bool:
        """Whether the rows have attribute dicts, but none of those has the weight."""
        return self.has_attributes and not self._has_weight_attribute

    def check_totals(self, row_count: int) -> None:
        """After the last block, report a wrong `row_count` or a --weight that no edge has."""
        if self._entry_count not in (None, row_count) and not self._text.where:
            log.warning(
                "%s declares %s entries, but has %s; it may be cut off",
                *(self._source_name, f"{self._entry_count:,}", f"{row_count:,}"),
            )
        if self._weight_column and self.has_only_default_weights:
            raise CorpusError(
                f"{self._source_name}: no edge has the attribute {self._weight_column!r}; "
                "check --weight"
            )

    def _remove_matrix_size(self, block: bytes, banner: re.Match[bytes]) -> bytes:
        qualifiers = set(banner["qualifiers"].lower().split())
        size = _MATRIX_SIZE.match(block, banner.end())
        if b"array" in qualifiers or not size:
            line_number = block.count(b"\n", 0, banner.end()) + 1
            raise CorpusError(
                f"{self._source_name}, line {line_number}: expected the numbers of rows, columns "
                "and entries; save the matrix in Matrix Market's coordinate format"
            )
        row_count, column_count, self._entry_count = map(int, size.groups())
        self.format, self.is_bipartite = "Matrix Market", row_count != column_count
        self.is_symmetric = not qualifiers.isdisjoint({b"symmetric", b"hermitian"})
        return block[: size.start()] + block[size.end() :]

    def _extract_weight(self, attributes: bytes) -> bytes:
        """Return the weight in a printed dict, or else networkx's default of 1."""
        values = _parse_attributes(attributes.decode(errors="replace"))
        if values is None:
            return attributes
        self.has_attributes = True
        key = self._weight_column or "weight"
        self._has_weight_attribute |= key in values
        return values.get(key, "1").encode()


def _parse_attributes(text: str) -> dict[str, str] | None:
    """Return the values of a printed dict as text, without evaluating it; None if it is invalid."""
    if match := _SINGLE_ATTRIBUTE.fullmatch(text):
        return {match[1]: match[2]}
    try:
        node = ast.parse(text, mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
    if not isinstance(node, ast.Dict):
        return None
    return {
        str(key.value): _format_value(value)
        for key, value in zip(node.keys, node.values, strict=True)
        if isinstance(key, ast.Constant)
    }


def _format_value(node: ast.expr) -> str:
    """Return a value as one cell: `0.5` for `0.5`, `'0.5'` and `np.float64(0.5)`."""
    if isinstance(node, ast.Call) and len(node.args) == 1:
        node = node.args[0]
    return re.sub(r"[^-+.\w]", "?", ast.unparse(node).strip("'")) or "?"
