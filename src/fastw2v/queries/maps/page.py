"""A map as one HTML page that loads nothing else. Bokeh draws it, and page.js adds the search."""

import base64
import html
import io
import json
from importlib.resources import files
from string import Template

from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, DataRange1d, HoverTool, Plot, WheelZoomTool
from bokeh.plotting import figure
from bokeh.resources import Resources
from fontTools import subset
from fontTools.ttLib import TTFont, TTLibError

from fastw2v.errors import FileError
from fastw2v.escapes import escape_text
from fastw2v.io.outputs import Output, open_output
from fastw2v.queries.maps.points import MapPoints
from fastw2v.queries.plotting import get_font_ttf_path

_FONT_FAMILIES = "CustomFont, Helvetica, Arial, JapaneseFont, sans-serif"
_MAX_TOOLTIPS = 3
# Without WebGL, a drag draws a sample of the points. Bokeh would draw all of them every 300 ms.
_POINTS_DURING_DRAG, _LOD_INTERVAL_MS = 1000, 10_000


def write_page(points: MapPoints, font_path: str | None, output: Output) -> Plot:
    """Write the page to `output`, and return its Bokeh plot."""
    plot = _build_plot(points)
    characters = {*"".join([*points.words, *points.names, *points.values]), "…"}
    font_faces = [
        _format_font_face(
            "JapaneseFont", get_font_ttf_path(), {c for c in characters if c > "\u2e7f"}
        ),
        _format_font_face("CustomFont", font_path, characters) if font_path else "",
    ]
    resources = files(__package__)
    page = Template(resources.joinpath("page.html").read_text("utf-8")).substitute(
        font_faces="\n".join(font_faces),
        font_families=_FONT_FAMILIES,
        legend="".join(
            f'<li><i style="background: {color}"></i>{html.escape(text)}</li>'
            for text, color in points.legend
        ),
        library=Resources("inline", components=["bokeh", "bokeh-gl"], log_level="warn").render_js(),
        # Without a "<", no word can end the script element or start a comment in it.
        plot=json.dumps(json_item(plot), ensure_ascii=False).replace("<", "\\u003c"),
        script=resources.joinpath("page.js").read_text("utf-8"),
    )
    with open_output(output) as stream:
        stream.write(page.encode())
    return plot


def _build_plot(points: MapPoints) -> Plot:
    """Return the plot. page.js finds its data sources by name, and fills the empty ones."""
    x, y = points.coordinates.T.astype("float32", order="C")
    texts = {"word": points.words, "name": points.names, "value": points.values}
    columns = {name: list(map(escape_text, column)) for name, column in texts.items()}
    columns |= {"label": points.format_labels(), "color": points.colors}
    zoom = WheelZoomTool(zoom_on_axis=False)
    plot = figure(
        tools=["pan", zoom, "box_zoom", "reset", "save"],
        active_scroll=zoom,
        x_axis_type=None,
        y_axis_type=None,
        match_aspect=True,
        outline_line_color=None,
        sizing_mode="stretch_both",
        lod_factor=1 + len(points.words) // _POINTS_DURING_DRAG,
        lod_interval=_LOD_INTERVAL_MS,
    )
    plot.toolbar.logo = None
    source = ColumnDataSource({"x": x, "y": y, **columns}, name="points")
    size = points.compute_marker_size()
    markers = plot.scatter(source=source, size=size, color="color", alpha=0.65, line_color=None)
    markers.glyph.hit_dilation = 10 / size  # a pointer within 5 pixels hits the point
    plot.x_range, plot.y_range = (DataRange1d(renderers=[markers]) for _ in range(2))
    matches = ColumnDataSource({"x": [], "y": []}, name="matches")
    plot.scatter(source=matches, size=size + 8, fill_color=None, line_color="#d00000", line_width=2)
    labels = plot.text(
        source=ColumnDataSource({"x": [], "y": [], "text": []}, name="labels"),
        text_font={"value": _FONT_FAMILIES},
        text_font_size="13px",
        text_color="#111111",
        text_align="center",
        y_offset=-size / 2,
    )
    labels.glyph.update(background_fill_color="#ffffff", background_fill_alpha=0.6)
    tooltips = [(name, f"@{name}") for name, column in texts.items() if any(column)]
    plot.add_tools(HoverTool(renderers=[markers], tooltips=tooltips, limit=_MAX_TOOLTIPS))
    return plot


def _format_font_face(family: str, path: str, characters: set[str]) -> str:
    """Return a CSS rule that embeds the glyphs of `characters` from the font file `path`."""
    if not characters:
        return ""
    buffer = io.BytesIO()
    try:
        with TTFont(path, fontNumber=0) as font:
            subsetter = subset.Subsetter(subset.Options(hinting=False, name_IDs=["*"]))
            subsetter.populate(unicodes=list(map(ord, characters)))
            subsetter.subset(font)
            font.flavor = "woff"
            font.save(buffer)
    except (OSError, TTLibError) as error:
        raise FileError(f"cannot read the font {path}: {error}") from error
    data = base64.b64encode(buffer.getvalue()).decode()
    return f"@font-face {{ font-family: {family}; src: url(data:font/woff;base64,{data}); }}"
