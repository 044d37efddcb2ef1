"""Evaluating `--where` conditions on columns of text."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal

import pyarrow as pa

from fastw2v.config.corpus import Condition
from fastw2v.errors import TableError
from fastw2v.tables.values import NULL_MARKERS, to_strings

_OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?")
_ISO_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d(?:[ T]\d\d:.*)?)?")


def evaluate_condition(
    condition: Condition, column: pa.Array, locate_row: Callable[[int], str]
) -> pa.Array:
    """Return the mask of the rows that pass. Each distinct value is compared once."""
    encoded = column.dictionary_encode()
    results = [_compare_cell(cell.strip(), condition) for cell in to_strings(encoded.dictionary)]
    if None in results:
        row = encoded.indices.index(results.index(None)).as_py()
        raise TableError(
            f"{locate_row(row)}: --where cannot compare {to_strings(column)[row]!r:.60} with "
            f"{condition.value!r}; write numbers as 1.5, and dates as 2024-01 or 2024-01-31"
        )
    return pa.array(results, pa.bool_()).take(encoded.indices)


def _compare_cell(cell: str, condition: Condition) -> bool | None:
    """Compare as numbers, dates or text. Return None if the types of the operands differ."""
    compare, value = _OPERATORS[condition.operator], condition.value
    if _NUMBER.fullmatch(value) and _NUMBER.fullmatch(cell):
        return compare(Decimal(cell), Decimal(value))
    if _ISO_DATE.fullmatch(value) and _ISO_DATE.fullmatch(cell):
        # The value sets the precision, so `<=2024-01` includes all of January.
        return compare(cell[: len(value)].replace("T", " "), value.replace("T", " "))
    if condition.operator in ("=", "!="):
        is_boolean = value.lower() in ("true", "false")  # formats differ in their letter case
        return compare(cell.lower(), value.lower()) if is_boolean else compare(cell, value)
    if not cell or cell in NULL_MARKERS:
        return False
    return None if re.match(r"[-+.]?\d", value) else compare(cell, value)
