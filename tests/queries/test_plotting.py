import sys
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Annotation

import fastw2v
from fastw2v import Vectors
from fastw2v.queries.plotting import project_pca


def build_vectors(words):
    return Vectors(words, np.random.default_rng(0).standard_normal((len(words), 6)))


def get_visible_labels(figure):
    return [text for text in figure.axes[0].texts if text.get_text() and text.get_alpha() != 0]


def test_projection_matches_pca():
    vectors = np.random.default_rng(0).standard_normal((30, 5)) * [1, 5, 1, 3, 1] + 7
    variances, directions = np.linalg.eigh(np.cov(vectors.T))
    expected = (vectors - vectors.mean(axis=0)) @ directions[:, [-1, -2]]
    points, variance_ratios = project_pca(vectors)
    np.testing.assert_allclose(np.abs(points), np.abs(expected), atol=1e-9)
    np.testing.assert_allclose(variance_ratios, variances[[-1, -2]] / variances.sum())


def test_plot_separates_labels_of_coincident_points():
    words = [f"a_long_word_{row}" for row in range(60)]
    vectors = Vectors(words, np.eye(3)[np.arange(60) % 3])
    figure = vectors.plot(words[:3], neighbors=19)
    boxes = [text.get_window_extent() for text in get_visible_labels(figure)]
    assert sorted(text.get_text() for text in get_visible_labels(figure)) == sorted(words)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_plot_draws_arrow_from_first_to_second_word_of_pair():
    axes = build_vectors(list("abcd")).plot(list("abcdad"), pairs=True).axes[0]
    points = axes.collections[0].get_offsets()
    arrows = [[text.xyann, text.xy] for text in axes.texts if isinstance(text, Annotation)]
    np.testing.assert_allclose(arrows, points[[[0, 1], [2, 3], [0, 3]],])


def test_svg_contains_labels_as_text(tmp_path):
    words = ["$a$", r"$\bad{$", "<script>", "a&b", "_x", "-->", "東京", "\x1b[0m", "cut\udce3"]
    build_vectors(words).plot(words, tmp_path / "a.svg")
    texts = {node.text for node in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")}
    assert texts >= {*words[:-2], r"\x1b[0m", r"cut\xe3"}


def test_plot_renders_japanese_and_warns_about_missing_glyphs(tmp_path, caplog):
    original_fonts = dict(matplotlib.rcParams.find_all("font"))
    build_vectors(["東京", "ねこ", "кот"]).plot(["東京", "ねこ", "кот"], tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert not caplog.text
    build_vectors(["고양이", "a"]).plot(["고양이", "a"], tmp_path / "a.png")
    assert "고양이; set --font to one that does" in caplog.text
    assert dict(matplotlib.rcParams.find_all("font")) == original_fonts


def test_plot_error_names_extra_when_matplotlib_is_missing(monkeypatch):
    monkeypatch.delitem(sys.modules, "fastw2v.queries.plotting")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(fastw2v.Error, match=r'pip install "\.\[plot\]"'):
        build_vectors(["a", "b"]).plot(["a", "b"])
