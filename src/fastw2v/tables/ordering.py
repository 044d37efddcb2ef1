"""Converting the `--order-by` column of numbers, dates or times to sort keys."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastw2v.errors import TableError
from fastw2v.tables.values import is_missing, to_strings

_NUMBER = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
_DATE_TIME = (
    r"^(?:(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"
    r"|(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<last_year>\d{4}))?[ T,]*"
    r"(?:(?P<hours>\d{1,4}):(?P<minutes>[0-5]?\d)(?::(?P<seconds>\d\d?)(?:\.(?P<fraction>\d+))?)?"
    r" *(?P<meridiem>[AaPp][Mm])? *(?P<zone>[A-Z][A-Za-z/_]*)?"
    r" *(?:(?P<sign>[-+])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?)?)?$"
)
# Abbreviations do not identify a zone: BST is also Bangladesh's. A column can still be ordered if
# it has one zone, in standard and in daylight saving time. This maps the latter to the former.
_DAYLIGHT_ZONES = {"BST": "GMT", "WEST": "WET", "CEST": "CET", "EEST": "EET"}
_UTC_NAMES = ("", "Z", "UTC", "GMT")
_FORMAT_HINT = "give numbers such as 1.5, or dates and times such as 2024-01-31 09:30:00+09:00"


class OrderParser:
    """Parses batches of one column, and tracks which interpretations fit all of them."""

    def __init__(self) -> None:
        self._first_names: dict[str, str] = {}  # the type and the time zone of the first value
        self._failures: dict[str, str] = {}  # by rank column, the first value that it cannot hold
        self._ambiguous_value = ""

    def parse(self, column: pa.Array, locate_row: Callable[[int], str]) -> dict[str, Any]:
        """Return the sort keys of the text `column`, which are null for a missing value.

        `rank` takes `01-02-2024` as 1 February, and `month_first_rank` as 2 January. `exact`
        orders the values whose ranks are equal.
        """
        column = pc.ascii_trim_whitespace(column)
        column = pc.if_else(is_missing(column), None, column)

        def describe_first(mask: Any) -> str:
            row = int(np.argmax(np.asarray(mask)))
            return f"{locate_row(row)}: cannot order by {to_strings(column)[row]!r:.60}"

        is_number = pc.match_substring_regex(column, _NUMBER).fill_null(False)
        if is_number.true_count:
            self._check_uniform("types", "a number", lambda: describe_first(is_number))
        if is_number.true_count + column.null_count == len(column):
            rank = column.cast(pa.float64())
            is_integer = pc.match_substring_regex(column, r"^-?\d{1,38}$")
            exact = pc.if_else(is_integer, column, None)
            return {"rank": rank, "month_first_rank": rank, "exact": exact}
        parts = pc.extract_regex(column, _DATE_TIME)
        has_value = np.asarray(column.is_valid()) & ~np.asarray(is_number)
        if (is_unparsed := has_value & np.asarray(parts.is_null())).any():
            raise TableError(f"{describe_first(is_unparsed)}; {_FORMAT_HINT}")
        return self._compute_time_keys(parts, has_value, describe_first)

    def select_rank_column(self) -> str:
        """Return the name of the rank that fits every value, once all have been parsed."""
        if self._ambiguous_value and not self._failures:
            raise TableError(
                f"{self._ambiguous_value}; every date in the column is valid both day first and "
                "month first, so write dates as 2024-01-31"
            )
        return "month_first_rank" if "rank" in self._failures else "rank"

    def _compute_time_keys(
        self, parts: pa.StructArray, has_value: np.ndarray, describe_first: Callable[[Any], str]
    ) -> dict[str, Any]:
        def get_text(name: str) -> pa.Array:
            return pc.struct_field(parts, name).fill_null("")

        def get_number(name: str) -> np.ndarray:
            return pc.ascii_lpad(get_text(name), 1, "0").cast(pa.int64()).to_numpy()

        year = get_number("year") + get_number("last_year")
        for name, mask in ("a date", year > 0), ("a time of day", has_value & (year == 0)):
            if mask.any():
                self._check_uniform("types", name, partial(describe_first, mask))
        hours, meridiem = get_number("hours"), np.asarray(pc.ascii_upper(get_text("meridiem")))
        hours = np.where(meridiem == "", hours, hours % 12 + 12 * (meridiem == "PM"))
        offsets = 60 * get_number("offset_hours") + get_number("offset_minutes")
        offsets = np.where(pc.equal(get_text("sign"), "-"), -offsets, offsets)
        zones = pc.if_else(pc.equal(get_text("sign"), ""), get_text("zone"), "")
        for zone in pc.unique(zones.filter(has_value)).to_pylist():
            mask = has_value & np.asarray(pc.equal(zones, zone))
            standard_zone = _DAYLIGHT_ZONES.get(zone) or re.sub("DT$", "ST", zone)
            offsets[mask] += 60 * (standard_zone != zone)
            name = "UTC" if standard_zone in _UTC_NAMES else standard_zone
            self._check_uniform("time zones", name, partial(describe_first, mask))
        seconds = 60 * (60 * hours + get_number("minutes") - offsets) + get_number("seconds")
        nanoseconds = pc.utf8_slice_codeunits(pc.ascii_rpad(get_text("fraction"), 9, "0"), 0, 9)
        keys, first, second = {"exact": nanoseconds}, get_number("first"), get_number("second")
        for name, day, month in ("rank", first, second), ("month_first_rank", second, first):
            day, month = day + get_number("day"), month + get_number("month")
            if (is_invalid := (year > 0) & ((month < 1) | (month > 12) | (day > 31))).any():
                self._failures[name] = self._failures.get(name) or describe_first(is_invalid)
            if len(self._failures) == 2:
                raise TableError(
                    f"{self._failures[name]}; the column's dates are valid neither all day first "
                    "nor all month first"
                )
            months = np.datetime64("0000-01") + (12 * year + month - 1).astype("m8[M]")
            days = months.astype("M8[D]").astype(np.int64) + day
            keys[name] = pa.array(86400.0 * days + seconds, mask=~has_value)
        if (first != second).any() and not self._ambiguous_value:
            self._ambiguous_value = describe_first(first != second)
        return {name: keys[name] for name in ("rank", "month_first_rank", "exact")}

    def _check_uniform(self, aspect: str, name: str, describe_value: Callable[[], str]) -> None:
        """Raise TableError if the column has had another `name` for `aspect`."""
        if (first_name := self._first_names.setdefault(aspect, name)) != name:
            raise TableError(
                f"{describe_value()}; the column mixes {aspect} ({first_name} and {name}).\n"
                + _FORMAT_HINT.capitalize()
            )
