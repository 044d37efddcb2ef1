"""`plot --all`: the layout, the colors, the images, and the page in a real browser."""

import shutil
import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from playwright.sync_api import expect, sync_playwright
from scipy.spatial import KDTree

import fastw2v
from fastw2v import Vectors
from fastw2v.queries.maps.points import assign_colors

MARKUP = [
    "</script><script>window.injected=1</script>",
    "<img/src=x/onerror=window.injected=1>",
    "<!--<script>",
    "$$x^2$$",
    "@name",
    "&amp;",
    "${plot}",
]
WORDS = [*MARKUP, "東京", "東京都", "cut\udce3", *(f"w{row}" for row in range(10, 90))]
GROUPS = np.arange(len(WORDS)) % 3
RANDOM_VALUES = np.random.default_rng(0).normal(size=(len(WORDS), 12))
VECTORS = Vectors(WORDS, 8 * np.eye(12)[GROUPS] + RANDOM_VALUES)


def get_coordinates(figure):
    return np.asarray(figure.axes[0].collections[0].get_offsets())


def test_image_separates_groups_and_labels(tmp_path, caplog):
    reports = []
    values = np.array(["$a$", "_b", "猫"])[GROUPS]
    figure = VECTORS.plot(
        path=tmp_path / "a.svg", all=True, color_by=values, progress=reports.append
    )
    coordinates = get_coordinates(figure)
    _, neighbors = KDTree(coordinates).query(coordinates, 5)
    assert (GROUPS[neighbors] == GROUPS[:, None]).all()
    colors = figure.axes[0].collections[0].get_facecolors()
    assert (colors == colors[GROUPS]).all() and len(np.unique(colors, axis=0)) == 3
    boxes = [text.get_window_extent() for text in figure.axes[0].texts if text.get_alpha() != 0]
    assert len(boxes) > 10 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    texts = {node.text for node in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")}
    assert {"$a$", "_b", "猫"} <= texts and texts & set(MARKUP)
    steps = [report for report in reports if report.phase == "layout"]
    assert steps[0].done == 0 and steps[-1].done == steps[-1].total and len(steps) > 10
    assert not caplog.text


def test_layout_omits_invalid_rows_and_accepts_equal_vectors(caplog):
    vectors = Vectors(list("abcdef"), [[0], [1], [1], [np.nan], [1], [1]])
    coordinates = get_coordinates(vectors.plot(all=True))
    assert coordinates.shape == (4, 2) and np.isfinite(coordinates).all()
    assert "omitted 2 words" in caplog.text


def test_quantities_get_ordered_colors_and_cluster_ids_distinct_ones():
    colors, legend = assign_colors([*map(str, range(1900, 2001)), ""])
    green_levels = [to_rgb(color)[1] for color in colors[:-1]]
    assert green_levels == sorted(green_levels)
    assert [text for text, _ in legend] == ["1900", "1925", "1950", "1975", "2000", "(no value)"]
    colors, legend = assign_colors([*map(str, range(50)), "7"])
    assert len(set(colors)) == 50 and legend[0] == ("7", colors[7])
    assert legend[-1][0] == "and 30 more"


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ([], 2, "either the words to plot or --all"),
        (["--all", "w10"], 2, "either the words to plot or --all"),
        (["--all", "--neighbors", 3], 2, "--neighbors is for a list of words"),
        (["w10", "w11", "--color-by", "table.csv"], 2, "--color-by needs --all"),
        (["w10", "w11", "-o", "a.html"], 2, "with --all in .html"),
        (["--all", "--color-field", "size"], 2, "needs a --color-by file"),
        (["--all", "--color-by", "table.csv"], 1, "--color-field"),
        (["--all", "--limit", 3], 1, "needs 4 nonzero vectors"),
        (["--all", "--font", "table.csv"], 1, "cannot read the font"),
    ],
)
def test_plot_rejects_invalid_arguments(invoke_cli, workdir, arguments, exit_code, message):
    VECTORS.save("vectors.bin")
    (workdir / "table.csv").write_text("word,group,size\nw10,a,1\nw11,b,2\n")
    result = invoke_cli("plot", *arguments)
    assert result.exit_code == exit_code and message in result.stderr


def test_map_rejects_model_over_the_size_limit():
    with pytest.raises(fastw2v.Error, match="--limit"):
        Vectors(range(200_001), np.ones((200_001, 1))).plot(all=True)


def test_map_error_names_extra_when_bokeh_is_missing(monkeypatch):
    for name in ("plot", "page"):
        monkeypatch.delitem(sys.modules, f"fastw2v.queries.maps.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "bokeh.embed", None)
    with pytest.raises(fastw2v.Error, match=r'pip install "\.\[plot\]"'):
        VECTORS.plot(all=True)


@pytest.fixture
def browser_page():
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        yield browser.new_page(offline=True)
        browser.close()


def test_page_supports_search_hover_and_zoom_offline(browser_page, invoke_cli, workdir):
    VECTORS.save("vectors.bin")
    rows = [
        f"{word}\t{MARKUP[1 + group]}\n"
        for word, group in zip(WORDS[10:], GROUPS[10:], strict=True)
    ]
    (workdir / "groups.tsv").write_text("".join(["word\tgroup\n", *rows]))
    (workdir / "names.tsv").write_text("id\tname\nw20\tEarl Grey\n")
    result = invoke_cli("plot", "--all", "--color-by", "groups.tsv", "--labels", "names.tsv")
    assert result.exit_code == 0, result.stderr

    page, requests, errors = browser_page, [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(url := (workdir / "map.html").as_uri())
    expect.set_options(timeout=60_000)
    search, results = page.get_by_role("searchbox"), page.locator("#results button")
    expect(page.get_by_role("status")).to_have_text("90 points")
    assert set(page.locator("#legend li").all_text_contents()) == {*MARKUP[1:4], "(no value)"}
    assert page.evaluate("[...document.fonts].map(font => font.status)") == ["loaded"]

    search.fill("東京")
    expect(results).to_have_text(["東京", "東京都"])
    search.fill("earl g")
    expect(results).to_have_text(["w20 Earl Grey"])
    plot = "Bokeh.index.roots[0]"
    get_labels = "Bokeh.documents[0].get_model_by_name('labels').data.text"
    for word in [*MARKUP, "東京"]:
        search.fill(word)
        search.press("Enter")
        expect(results.first).to_have_text(word)
        page.wait_for_function(f"word => {get_labels}[0]?.startsWith(word.slice(0, 40))", arg=word)
        center = page.evaluate(
            f"""() => {{
                const box = {plot}.el.getBoundingClientRect(), frame = {plot}.frame.bbox;
                return [box.x + frame.hcenter, box.y + frame.vcenter];
            }}"""
        )
        page.mouse.move(center[0] + 1, center[1])
        page.mouse.move(*center)
        expect(page.locator(".bk-tooltip-row-value").get_by_text(word, exact=True)).to_be_visible()

    get_width = f"{plot}.model.x_range.end - {plot}.model.x_range.start"
    width = page.evaluate(get_width)
    page.mouse.wheel(0, -500)
    page.wait_for_function(f"width => {get_width} < 0.9 * width", arg=width)
    assert page.evaluate("window.injected") is None and not errors
    assert [request for request in requests if not request.startswith("data:")] == [url]
