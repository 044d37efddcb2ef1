"""--export blend and recommend, and the default export."""

import json
import string
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from planted import compute_purity, generate_grouped_lines, write_lines
from threadpoolctl import threadpool_limits

import fastw2v
from fastw2v.model.blend import Blend
from fastw2v.system.parallel import limit_threads

ID_LINES = generate_grouped_lines(6000, groups=20, size=60)
DIGITS_TO_LETTERS = str.maketrans(string.digits, "ABCDEFGHIJ")
LETTERS_TO_DIGITS = str.maketrans("ABCDEFGHIJ", string.digits)
OPTIONS = {"dim": 24, "epochs": 1, "threads": 1}


def replace_digits(lines):
    return [[word.translate(DIGITS_TO_LETTERS) for word in line] for line in lines]


TEXT_LINES = replace_digits(ID_LINES)


def compute_vector_purity(vectors, words=None):
    words = words or vectors.words
    return compute_purity([word.translate(LETTERS_TO_DIGITS) for word in words], vectors[words])


def generate_matrices(rows, dim):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(rows, dim)) * np.linspace(1, 2, dim) ** 2
    inputs = signal + rng.normal(np.linspace(0, 2, rows)[:, None], 1, signal.shape)
    outputs = signal @ rng.normal(size=(dim, dim)) + rng.normal(-1, 3, signal.shape)
    return inputs.astype("f4"), outputs.astype("f4"), 10**6 // np.arange(1, rows + 1)


def test_blend_matches_documented_formula():
    inputs, outputs, counts = generate_matrices(9000, 50)
    weights = counts**0.75 / (counts**0.75).sum()
    sqrt_weights = np.sqrt(weights)[:, None]
    w, c = (m - weights @ m for m in (inputs, outputs))
    blended = w + 0.7 * c @ np.linalg.lstsq(sqrt_weights * c, sqrt_weights * w)[0]
    _, lengths, axes = np.linalg.svd(sqrt_weights * blended, full_matrices=False)
    scales, gaps = np.minimum(lengths[3] / lengths, 1), (lengths[:3] / lengths[1:4]) ** 2
    assert 1.25 < gaps[0] < 1.5 and gaps[1:].max() < 1.25
    separation, projected = (gaps[0] - 1.25) / 0.25, blended @ axes.T
    scales[0] **= 1 - separation
    first = projected[:, 0]
    first -= separation * (weights @ first**3) / (2 * weights @ first**2)  # the sphere's center
    expected = projected * scales @ axes - 0.6 * weights @ inputs
    assert np.abs(Blend(inputs, outputs, counts)[:] - expected).mean() < 0.005


@pytest.mark.parametrize("topic_weights", [(1, 1), (4, 1), (8, 4, 2, 1)])
@pytest.mark.parametrize(
    "options, export",
    [({}, "blend"), ({"window_mode": "line"}, "recommend")],
    ids=["text", "baskets"],
)
def test_default_export_preserves_few_topics(workdir, topic_weights, options, export):
    lines = generate_topic_lines(topic_weights)
    vectors = fastw2v.train(
        replace_digits(lines), checkpoint="kept", threads=1, epochs=15, **options
    )
    assert vectors.info.settings["export"] == export
    input_purity = compute_vector_purity(fastw2v.Vectors(vectors.words, np.load("kept")["input"]))
    assert input_purity > 0.9 and compute_vector_purity(vectors) > input_purity - 0.02


def test_blend_keeps_minority_language_in_separate_cluster():
    minority = [
        ["x" + word for word in line] for line in generate_grouped_lines(600, groups=4, size=50)
    ]
    vectors = fastw2v.train(
        replace_digits(generate_grouped_lines(8000, 30, 50) + minority), threads=1, epochs=10
    )
    assert vectors.info.settings["export"] == "blend"
    is_minority = [word.startswith("x") for word in vectors.words]
    assert np.mean(np.equal(vectors.cluster(2), is_minority)) > 0.99


def generate_topic_lines(topic_weights, word_count=1200, shape=(8000, 8), stray_probability=0.15):
    """Return lines of one topic each. A topic's words are equally frequent."""
    rng, topic_count = np.random.default_rng(0), len(topic_weights)
    topics = rng.choice(topic_count, shape, p=np.divide(topic_weights, sum(topic_weights)))
    topics = np.where(rng.random(shape) < stray_probability, topics, topics[:, :1])
    indices = rng.integers(word_count // topic_count, size=shape)
    return np.char.mod("g%dw", topics) + indices.astype(str)


def test_blend_rows_are_independent_of_indexing_and_thread_count():
    inputs, outputs, counts = generate_matrices(9000, 50)
    with threadpool_limits(1):
        expected = Blend(inputs, outputs, counts)[:]
    with threadpool_limits(4):
        blend = Blend(inputs, outputs, counts)
        for index in slice(7, 8), slice(3, 8000, 11), np.array([8999, 0, 4000, 1]):
            assert np.array_equal(blend[index], expected[index])
        assert np.array_equal(blend.overwrite_inputs(), expected)


def test_blend_allocates_no_third_matrix():
    inputs, outputs, counts = generate_matrices(100_000, 50)
    tracemalloc.start()
    with limit_threads(1):  # each thread allocates one block
        Blend(inputs, outputs, counts).overwrite_inputs()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < inputs.nbytes / 4


@pytest.mark.parametrize(
    "lines, options, export",
    [
        (TEXT_LINES, {}, "blend"),
        (TEXT_LINES[:100], {}, "input"),
        (ID_LINES, {}, "input"),
        (TEXT_LINES, {"delimiter": " "}, "input"),
        (TEXT_LINES, {"loss": "hierarchical"}, "input"),
        (ID_LINES, {"window_mode": "line"}, "recommend"),
        (TEXT_LINES, {"window_mode": "line", "subwords": True}, "input"),
    ],
)
def test_default_export_applies_to_result_file_and_checkpoint(workdir, lines, options, export):
    corpus = write_lines(workdir / "corpus.txt", lines)
    vectors = fastw2v.train(corpus, "v.bin", checkpoint="kept", **OPTIONS, **options)
    assert (
        vectors.info.settings["export"] == fastw2v.load("v.bin").info.settings["export"] == export
    )
    assert np.array_equal(vectors.matrix, np.load("kept")["input"]) == (export == "input")
    for path in "v.bin", "kept":
        assert np.array_equal(fastw2v.load(path).matrix, vectors.matrix)


def test_word2vec_command_exports_input_vectors(workdir, invoke_cli):
    write_lines(workdir / "c.txt", TEXT_LINES)
    flags = "-train c.txt -output v.bin -binary 1 -size 24 -iter 1 -cbow 0 --checkpoint kept"
    assert invoke_cli("word2vec", *flags.split()).exit_code == 0
    assert np.array_equal(fastw2v.load("v.bin").matrix[1:], np.load("kept")["input"])


@pytest.mark.parametrize(
    "source, freeze, export",
    [("old.bin", False, "blend"), ("old.bin", True, "blend"), ("kept", False, "blend")],
)
def test_warm_start_preserves_blend_space(workdir, source, freeze, export):
    pretrained = fastw2v.train(
        TEXT_LINES, "old.bin", checkpoint="kept", dim=24, epochs=10, threads=1
    )
    new_lines = replace_digits(generate_grouped_lines(3000, groups=10, size=70, seed=1))
    extended = fastw2v.train(new_lines, init=source, freeze=freeze, threads=1)
    assert (extended.info.settings["export"], extended.info.settings["epochs"]) == (export, 5)
    assert np.array_equal(extended[pretrained.words], pretrained.matrix) == freeze
    assert (
        np.mean(
            [extended.similar(pretrained[word], top=1)[0][1] for word in pretrained.words[:200]]
        )
        > 0.9
    )
    added = sorted(set(extended.words) - set(pretrained.words))
    nearest = [pretrained.similar(extended[word], top=1)[0][0] for word in added]
    is_same_group = [
        a.split("w")[0] == b.split("w")[0] for a, b in zip(added, nearest, strict=True)
    ]
    assert (
        len(added) > 20 and np.mean(is_same_group) > 0.9 and compute_vector_purity(extended) > 0.95
    )


def test_recommend_export_preserves_purity_and_improves_hit_rate():
    def compute_hit_rate(vectors):
        test_baskets = (
            list(dict.fromkeys(line)) for line in generate_grouped_lines(500, 20, 60, seed=1)
        )
        known = ([item for item in line if item in vectors] for line in test_baskets)
        return np.mean([line[0] in dict(vectors.similar(" + ".join(line[1:]))) for line in known])

    options = {"window_mode": "line", "dim": 32, "epochs": 10, "threads": 1}
    recommended, input_vectors = (
        fastw2v.train(ID_LINES, export=export, **options) for export in (None, "input")
    )
    assert (
        compute_vector_purity(recommended) > 0.95
        and compute_hit_rate(recommended) > compute_hit_rate(input_vectors) + 0.03
    )
    assert np.allclose(np.linalg.norm(recommended.matrix, axis=1), 1, atol=1e-4)


def interrupt_run(after=0, **options):
    def interrupt(progress):
        if progress.phase == "training" and progress.done > after * progress.total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fastw2v.train(TEXT_LINES, checkpoint="interrupted", progress=interrupt, **options)


@pytest.mark.parametrize("export", [None, "input"])
def test_resume_keeps_epochs_and_accepts_different_export(workdir, export):
    options = {"dim": 16, "window": 1, "threads": 1}
    interrupt_run(**options)
    resumed = fastw2v.train(
        TEXT_LINES, checkpoint="interrupted", resume=True, export=export, **options
    )
    assert np.array_equal(
        resumed.matrix, fastw2v.train(TEXT_LINES, export=export, **options).matrix
    )


def test_version_1_checkpoint_resumes_with_version_1_defaults(workdir):
    interrupt_run(dim=16, threads=1, epochs=5)
    with (
        zipfile.ZipFile(Path("interrupted").rename("new")) as extended,
        zipfile.ZipFile("interrupted", "w") as pretrained,
    ):
        header = json.loads(extended.read(first := extended.namelist()[0]))
        del header["settings"]["export"], header["chosen"]["export"], header["chosen"]["epochs"]
        pretrained.writestr(first, json.dumps(header | {"version": 1}))
        for name in extended.namelist()[1:]:
            pretrained.writestr(name, extended.read(name))
    interrupt_run(dim=16, threads=1, resume=True, after=0.5)  # rewrites it in the current version
    resumed = fastw2v.train(TEXT_LINES, checkpoint="interrupted", resume=True, dim=16, threads=1)
    input_vectors = fastw2v.train(TEXT_LINES, dim=16, threads=1, epochs=5, export="input")
    assert np.array_equal(resumed.matrix, input_vectors.matrix)


@pytest.mark.parametrize("format", ["text", "glove", "npy", "fasttext"])
def test_blend_round_trips_in_every_format(workdir, format):
    vectors = fastw2v.train(TEXT_LINES, "out", format=format, **OPTIONS)
    assert np.array_equal(fastw2v.load("out").matrix, vectors.matrix)


def test_subword_blend_applies_least_squares_affine_map_to_ngrams():
    options = OPTIONS | {"subwords": True, "epochs": 5}
    input_vectors, blend = (
        fastw2v.train(TEXT_LINES, export=name, **options) for name in ("input", "blend")
    )
    before, after = (
        model.info.ngrams.compose_vectors(input_vectors.words)[0]
        for model in (input_vectors, blend)
    )
    with_ones, sqrt_weights = (
        np.column_stack([before, np.ones(len(before))]),
        input_vectors.counts[:, None] ** 0.375,
    )
    expected = with_ones @ np.linalg.lstsq(sqrt_weights * with_ones, sqrt_weights * blend.matrix)[0]
    assert np.linalg.norm(after - expected) < 0.1 * np.linalg.norm(before - expected)


@pytest.mark.parametrize("format", ["binary", "fasttext"])
def test_unseen_words_are_composed_in_blend_space(workdir, format):
    options = OPTIONS | {"subwords": True, "epochs": 5, "format": format}
    vectors = fastw2v.train(TEXT_LINES, "v.bin", checkpoint="kept", **options)
    assert vectors.info.settings["export"] == "blend"
    known = vectors.words[::20]
    unseen = [word + "x" for word in known]
    for other in map(fastw2v.load, ["v.bin", "kept"]):
        assert np.allclose(other[unseen], vectors[unseen], atol=1e-5)
    assert np.mean(vectors.similarity_many(zip(known, unseen, strict=True))) > 0.9
