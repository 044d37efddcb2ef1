"""A map as a PNG or SVG image, with as many labels as fit."""

from typing import Any

from fastw2v.io.outputs import Output
from fastw2v.queries.maps.points import MapPoints
from fastw2v.queries.plotting import (
    Axes,
    Figure,
    create_figure,
    load_fonts,
    outline_label,
    save_figure,
    use_default_style,
)

_WIDTH, _HEIGHT = 14, 10  # inches
_MAX_LABELS, _MAX_LABEL_CANDIDATES = 300, 2000
_LABEL_PADDING = 3  # points
_MAX_VECTOR_POINTS = 5000  # with more, an SVG holds the markers as one bitmap


def draw_image(points: MapPoints, font_path: str | None, output: Output | None) -> Figure:
    fonts = load_fonts(font_path)
    with use_default_style():
        figure = create_figure(_WIDTH, _HEIGHT)
        axes = figure.add_axes((0.01, 0.01, 0.82 if points.legend else 0.98, 0.98))
        axes.set_axis_off()
        axes.set_aspect("equal", "datalim")
        axes.scatter(
            points.coordinates[:, 0],
            points.coordinates[:, 1],
            s=points.compute_marker_size() ** 2,
            c=points.colors,
            alpha=0.6,
            linewidths=0,
            rasterized=len(points.words) > _MAX_VECTOR_POINTS,
        )
        if points.legend:
            handles = [axes.scatter([], [], color=color) for _, color in points.legend]
            legend = figure.legend(
                handles, [""] * len(handles), loc="upper right", prop={"family": fonts}
            )
            # The constructor would parse $ as math.
            for text, (value, _) in zip(legend.texts, points.legend, strict=True):
                text.set(text=value, parse_math=False)
        axes.autoscale_view()
        axes.apply_aspect()
        _draw_labels(axes, points, fonts)
        if output:
            save_figure(figure, output)
    return figure


def _draw_labels(axes: Axes, points: MapPoints, fonts: list[str]) -> None:
    """Label the points in order, omitting labels that would overlap or leave the axes."""
    boxes: list[Any] = []
    candidates = points.format_labels()[:_MAX_LABEL_CANDIDATES]
    for (x, y), label in zip(points.coordinates, candidates, strict=False):
        text = axes.text(
            x, y, label, size=9, family=fonts, parse_math=False, ha="center", va="bottom"
        )
        box = text.get_window_extent().padded(_LABEL_PADDING)
        if box.count_overlaps(boxes) or axes.bbox.count_contains(box.corners()) < 4:
            text.remove()
            continue
        outline_label(axes, text)
        boxes.append(box)
        if len(boxes) == _MAX_LABELS:
            break
