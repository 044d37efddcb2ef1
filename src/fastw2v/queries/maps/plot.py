"""The steps of `plot --all`: validate, lay out, color and draw."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastw2v.config.queries import (
    MAX_MAP_WORDS,
    ColorTableSettings,
    LabelSettings,
    MapSettings,
    PlotSettings,
)
from fastw2v.errors import FormatError, SettingError
from fastw2v.io.outputs import StrPath
from fastw2v.progress import ProgressCallback
from fastw2v.queries.items import resolve_labels
from fastw2v.queries.maps.image import draw_image
from fastw2v.queries.maps.points import MapPoints, assign_colors
from fastw2v.queries.plotting import (
    build_missing_extra_error,
    create_plot_output,
    get_plot_format,
    load_fonts,
)
from fastw2v.queries.resolver import QueryResolver

try:
    from fastw2v.queries.maps.layout import compute_layout
    from fastw2v.queries.maps.page import write_page
except ImportError as error:
    raise build_missing_extra_error("a map requires openTSNE and Bokeh") from error

log = logging.getLogger(__name__)

_MIN_MAP_WORDS = 4  # for a perplexity of 1


def plot_map(
    resolver: QueryResolver,
    path: StrPath | None,
    names: Mapping[str, str],
    color_by: Any,
    options: Mapping[str, Any],
    progress_callback: ProgressCallback,
) -> Any:
    """Return a map of every word, and save it to any `path`; see `Vectors.plot`."""
    settings, map_settings = PlotSettings.from_options(options), MapSettings.from_options(options)
    if (row_count := resolver.matrix.row_count) > MAX_MAP_WORDS:
        raise FormatError(
            f"a map holds at most {MAX_MAP_WORDS:,} words, and the model has {row_count:,}; "
            "select the most frequent with --limit 20000"
        )
    output = None if path is None else create_plot_output(path, settings.force, is_map=True)
    if output:
        output.check_writable()
    load_fonts(settings.font)  # an unreadable font fails before the layout
    table_encoding = LabelSettings.from_options(options).table_encoding
    word_values = _resolve_color_values(
        resolver, color_by, map_settings.color_field, table_encoding
    )
    rows = np.flatnonzero(resolver.matrix.get_inverse_norms())
    if len(rows) < _MIN_MAP_WORDS:
        raise FormatError(
            f"a map needs {_MIN_MAP_WORDS} nonzero vectors; the model has {len(rows)}"
        )
    if len(rows) < row_count:
        log.warning(
            "omitted %s words with a zero or non-finite vector", f"{row_count - len(rows):,}"
        )
    coordinates = compute_layout(resolver.matrix, rows, map_settings.seed, progress_callback)
    words = [resolver.words[row] for row in rows.tolist()]
    values = [word_values.get(word, "") for word in words]
    word_names = [names.get(word, "") for word in words]
    points = MapPoints(coordinates, words, word_names, values, *assign_colors(values))
    if output and get_plot_format(output) == "html":
        return write_page(points, settings.font, output)
    return draw_image(points, settings.font, output)


def _resolve_color_values(
    resolver: QueryResolver, color_by: Any, color_field: str | None, table_encoding: str
) -> dict[str, str]:
    is_path = isinstance(color_by, str | os.PathLike)
    if color_field is not None and not is_path:
        raise SettingError("--color-field needs a --color-by file")
    if not (color_by is None or is_path or hasattr(color_by, "items")):
        if np.shape(color_by) != (len(resolver.words),):
            raise SettingError(
                "color_by must be a path, a mapping from words to values, or a sequence with one "
                f"value for each of the {len(resolver.words):,} words"
            )
        color_by = dict(zip(resolver.words, color_by, strict=True))
    settings = ColorTableSettings(table_encoding=table_encoding, label_field=color_field)
    return resolve_labels(resolver, color_by, settings)
