"""Scatter plots of words, by PCA of their unit vectors."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np

from fastw2v.config.base import format_flag
from fastw2v.config.queries import MAX_PLOTTED_WORDS, PlotSettings
from fastw2v.errors import Error, FileError, SettingError
from fastw2v.escapes import escape_text
from fastw2v.io.outputs import FileType, Output, StrPath, open_output
from fastw2v.queries.normalized_matrix import NormalizedMatrix
from fastw2v.queries.resolver import QueryResolver
from fastw2v.queries.search import find_nearest_neighbors
from fastw2v.queries.terms import ComposedTerm, Query, Term, get_term_rows


def build_missing_extra_error(requirement: str) -> Error:
    return Error(f'{requirement}; in fastw2v\'s directory, run: pip install ".[plot]"')


# Matplotlib fails to import if MPLBACKEND names an unavailable backend, as in a command run from
# Jupyter. This module needs none, so it is applied after the import, for the caller's figures.
_backend = None if "matplotlib" in sys.modules else os.environ.pop("MPLBACKEND", None)
try:
    import matplotlib
    import textalloc
    from matplotlib import font_manager, patheffects
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from matplotlib.text import Text

    with matplotlib.rc_context():  # importing it changes every figure's font
        from matplotlib_fontja import get_font_ttf_path
except ImportError as error:
    requirement = "plotting requires matplotlib, textalloc and a Japanese font"
    raise build_missing_extra_error(requirement) from error
finally:
    if _backend is not None:
        os.environ["MPLBACKEND"] = _backend
if _backend:
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend

log = logging.getLogger(__name__)

_COLORS = ["#1f5fa8", "#c2410c", "#15803d", "#7e22ce", "#a16207", "#be185d", "#0e7490", "#4b5563"]
_MAX_LABEL_LENGTH = 40
_POINTS_PER_INCH = 72  # at this resolution, one layout pixel is one point
_PNG_DPI = 150


def check_plot_options(options: Mapping[str, Any], *, has_words: bool, is_map: bool) -> None:
    """Raise SettingError if one of `options` is for a map and this is not one, or the reverse."""
    if has_words == is_map:
        raise SettingError("give either the words to plot or --all")
    for name in ("neighbors", "pairs") if is_map else ():
        if options.get(name):
            raise SettingError(f"--{name} is for a list of words, not for --all")
    for name in () if is_map else ("color_by", "color_field", "seed"):
        if options.get(name) is not None:
            raise SettingError(f"{format_flag(name)} needs --all")


def get_plot_format(path: StrPath) -> str:
    return Path(path).suffix.lower().removeprefix(".") or "png"


def create_plot_output(path: StrPath, force: bool, *, is_map: bool = False) -> Output:
    """Return the `Output` for `path`, after validating its extension."""
    if get_plot_format(path) not in ("png", "svg", "html" if is_map else "png"):
        raise SettingError(f"the plot file {path} must end in .png or .svg, or with --all in .html")
    return path if isinstance(path, Output) else Output(path, FileType("plot"), force)


def plot_terms(
    resolver: QueryResolver,
    terms: list[Term],
    path: StrPath | None,
    names: Mapping[str, str],
    settings: PlotSettings,
) -> Figure:
    """Return a figure of `terms`, each followed by its label in `names`; save it to any `path`."""
    words, matrix = resolver.words, resolver.matrix
    if settings.pairs and len(terms) % 2:
        raise SettingError("--pairs needs an even number of words")
    output = None if path is None else create_plot_output(path, settings.force)
    if output:
        output.check_writable()
    colors = _assign_colors(matrix, terms, settings)
    if not 2 <= len(colors) <= MAX_PLOTTED_WORDS:
        raise SettingError(
            f"a plot needs 2 to {MAX_PLOTTED_WORDS} words, including --neighbors; got {len(colors)}"
        )
    points, variance_ratios = project_pca(matrix.compute_unit_vectors(list(colors)))
    point_indices = {term: index for index, term in enumerate(colors)}
    arrows = np.array([point_indices[term] for term in terms if settings.pairs], np.intp).reshape(
        -1, 2
    )
    texts = [term.text if isinstance(term, ComposedTerm) else words[term] for term in colors]
    labels = [" ".join(map(format_label, filter(None, [word, names.get(word)]))) for word in texts]
    fonts = load_fonts(settings.font)
    with use_default_style():
        width, max_distance = max(8.0, 0.9 * len(labels) ** 0.5), 0.3
        while True:
            axes = _create_axes(width, points, variance_ratios, list(colors.values()), arrows)
            if _draw_labels(axes, labels, points, colors, set(terms), arrows, fonts, max_distance):
                break
            width, max_distance = 1.25 * width, min(1, 1.5 * max_distance)
        figure = axes.get_figure(root=True)
        assert figure is not None
        if output:
            save_figure(figure, output)
    return figure


@contextmanager
def use_default_style() -> Iterator[None]:
    """Ignore the user's matplotlib settings, and report missing glyphs once."""
    with _report_missing_glyphs(), matplotlib.rc_context():
        matplotlib.rcdefaults()
        # A fixed salt and no date make the output bytes reproducible.
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fastw2v"})
        yield


def create_figure(width: float, height: float) -> Figure:
    """Return a figure of this size in inches, on a canvas that can measure text."""
    figure = Figure(figsize=(width, height), dpi=_POINTS_PER_INCH)
    FigureCanvasAgg(figure)
    return figure


def save_figure(figure: Figure, output: Output) -> None:
    format = get_plot_format(output)
    with open_output(output) as stream:
        figure.savefig(stream, format=format, dpi=_PNG_DPI, metadata={"Date": None})


def project_pca(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return coordinates on the first two principal components, and their variance ratios."""
    centered = np.pad(vectors - vectors.mean(axis=0), ((0, 0), (0, 1)))  # allows dimension 1
    left_vectors, singular_values, _ = np.linalg.svd(centered, full_matrices=False)
    points = left_vectors[:, :2] * singular_values[:2]
    points *= np.where(points[0] > 0, -1, 1)  # signs are arbitrary; put the first word left
    return points, singular_values[:2] ** 2 / max((singular_values**2).sum(), 1e-30)


def _assign_colors(
    matrix: NormalizedMatrix, terms: list[Term], settings: PlotSettings
) -> dict[Term, str]:
    """Return the color of each term to draw. A neighbor gets the color of its query term."""
    colors: dict[Term, str] = {}
    for index, term in enumerate(terms):
        group = index % 2 if settings.pairs else len(colors) if settings.neighbors else 0
        colors.setdefault(term, _COLORS[group % len(_COLORS)])
    if settings.neighbors and len(colors) <= MAX_PLOTTED_WORDS:
        queries = [Query([term], excluded_rows=get_term_rows([term])) for term in colors]
        results = find_nearest_neighbors(matrix, queries, settings.neighbors, "add")
        for color, (neighbors, _) in zip(list(colors.values()), results, strict=True):
            for row in neighbors:
                colors.setdefault(row, color)
    return colors


def format_label(word: str) -> str:
    return escape_text(word[:_MAX_LABEL_LENGTH]) + "…" * (len(word) > _MAX_LABEL_LENGTH)


def load_fonts(font_path: str | None) -> list[str]:
    """Register the font at `font_path`, if any, and return the font families in fallback order."""
    families = []
    for path in [*filter(None, [font_path]), get_font_ttf_path()]:
        try:
            font_manager.fontManager.addfont(path)
            families.append(font_manager.FontProperties(fname=path).get_name())
        except (OSError, RuntimeError) as error:
            raise FileError(f"cannot read the font {path}: {error}") from error
    return [*families[:-1], "DejaVu Sans", families[-1]]


def _create_axes(
    width: float,
    points: np.ndarray,
    variance_ratios: np.ndarray,
    colors: list[str],
    arrows: np.ndarray,
) -> Axes:
    height = 0.7 * width
    figure = create_figure(width, height)
    axes = figure.add_axes((0.4 / width, 0.4 / height, 1 - 0.55 / width, 1 - 0.55 / height))
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.maximum(high - low, 1e-3) * (0.16, 0.08)
    axes.set(xlim=(low[0] - margin[0], high[0] + margin[0]), xticks=[])
    axes.set(ylim=(low[1] - margin[1], high[1] + margin[1]), yticks=[])
    axes.set_xlabel(
        f"first principal component ({variance_ratios[0]:.0%} of the variance)", color="0.4"
    )
    axes.set_ylabel(f"second ({variance_ratios[1]:.0%})", color="0.4")
    axes.spines[:].set_color("0.8")
    axes.scatter(points[:, 0], points[:, 1], s=18, c=colors, zorder=3)
    style = {"arrowstyle": "-|>", "color": "0.6", "linewidth": 0.9, "shrinkA": 4, "shrinkB": 4}
    for tail, head in points[arrows]:
        axes.annotate("", head, tail, arrowprops=style, zorder=1)
    return axes


def _draw_labels(
    axes: Axes,
    labels: list[str],
    points: np.ndarray,
    colors: dict[Term, str],
    query_terms: set[Term],
    arrows: np.ndarray,
    fonts: list[str],
    max_distance: float,
) -> bool:
    """Draw each label within `max_distance` axes widths of its point; return whether all fit."""
    style: dict[str, Any] = {"family": fonts, "parse_math": False, "va": "center"}
    x, y = points.T
    point_size = 1 / axes.bbox.width  # textalloc measures in axes widths
    # textalloc prints to standard output when a label does not fit.
    with redirect_stdout(None):
        _, _, texts, _ = textalloc.allocate(
            axes,
            x,
            y,
            labels,
            x_scatter=x,
            y_scatter=y,
            x_lines=x[arrows].tolist() or None,
            y_lines=y[arrows].tolist() or None,
            textsize=[12 if term in query_terms else 9.5 for term in colors],
            textcolor=list(colors.values()),
            linecolor=list(colors.values()),
            linewidth=0.5,
            plot_kwargs={"alpha": 0.5},
            margin=2 * point_size,
            min_distance=4 * point_size,
            max_distance=max_distance,
            nbr_candidates=round(16_000 * max_distance**2),
            draw_all=False,
            **style,
        )
    if None in texts:
        return False
    for text in texts:
        outline_label(axes, text)
    return True


def outline_label(axes: Axes, text: Text) -> None:
    """Give `text` a white outline. It is then drawn as paths, which render without the font."""
    # A transparent copy keeps the text searchable in an SVG.
    hidden_text = axes.text(*text.get_position(), text.get_text())
    hidden_text.update_from(text)
    hidden_text.set(alpha=0, parse_math=False)
    text.set(zorder=4, path_effects=[patheffects.withStroke(linewidth=2.5, foreground="white")])


@contextmanager
def _report_missing_glyphs() -> Iterator[None]:
    """Log one warning instead of matplotlib's warning for each missing glyph."""
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        yield
    code_points = re.findall(r"Glyph (\d+)", " ".join(str(warning.message) for warning in records))
    if code_points:
        characters = "".join(dict.fromkeys(chr(int(code)) for code in code_points))[:10]
        log.warning("no loaded font has glyphs for %s; set --font to one that does", characters)
