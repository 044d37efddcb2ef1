"""Files that earlier releases stored still load, and their interrupted runs still resume.

tests/data/releases/generate.py wrote the fixtures with each release's own code.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from interruption import interrupt_training

import fastw2v
from fastw2v.errors import FileError, FormatError, Interrupted

RELEASES = Path(__file__).parents[1] / "data" / "releases"
VERSIONS = sorted(path.parent.name for path in RELEASES.glob("*/runs.json"))
RUNS = {
    (version, name): run
    for version in VERSIONS
    for name, run in json.loads((RELEASES / version / "runs.json").read_text()).items()
}
# 0.1.0 drew other random numbers and ordered its jobs differently, so only the geometry can match.
MIN_COSINE = {"0.1.0": 0.98, "0.2.0": 0.9999}


@pytest.fixture
def expected(workdir, version):
    """Copy the release's files and their inputs to the working directory; return expected.npz."""
    for path in [*RELEASES.glob("*.txt"), *RELEASES.glob("*.csv"), *(RELEASES / version).iterdir()]:
        shutil.copy(path, workdir)
    with np.load("expected.npz") as arrays:
        return dict(arrays)


def resume_run(version, name, corpus=None):
    """Repeat the interrupted call with `resume=True`; return the vectors and the input matrix."""
    run, checkpoint, updates = RUNS[version, name], f"{name}.checkpoint", []
    if corpus is None:
        corpus = run["corpus"]
    if corpus == "lists":
        corpus = [line.split() for line in Path("text.txt").read_text().splitlines()]
    vectors = getattr(fastw2v, run["function"])(
        corpus, checkpoint=checkpoint, resume=True, progress=updates.append, **run["options"]
    )
    first = next(update for update in updates if update.phase == "training")
    assert 0 < first.done < first.total
    with np.load(checkpoint) as arrays:
        return vectors, arrays["input"]


def compute_mean_cosine(first, second):
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return ((first * second).sum(axis=1) / norms).mean()


@pytest.mark.parametrize(("version", "name"), RUNS)
def test_interrupted_run_resumes_to_the_uninterrupted_result(expected, version, name):
    with np.load(f"{name}.checkpoint") as arrays:
        words, interrupted = json.loads(arrays["words.json"]), arrays["input"]
    assert sorted(fastw2v.load(f"{name}.checkpoint").words) == sorted(words)
    vectors, inputs = resume_run(version, name)
    assert sorted(vectors.words) == sorted(words)
    assert compute_mean_cosine(inputs, expected[name]) > MIN_COSINE[version]
    assert np.linalg.norm(inputs - expected[name]) < np.linalg.norm(interrupted - expected[name])


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("output", "names"),
    [
        ("vectors.bin", ["vectors.bin", "vectors.bin.fastw2v", "vectors.bin.bak"]),
        ("model.npy", ["model.npy", "model.words.json"]),
    ],
)
def test_resumed_run_keeps_the_unverified_files_that_it_replaces(
    expected, caplog, version, output, names
):
    def train(**options):
        options |= RUNS[version, "text"]["options"]
        fastw2v.train("text.txt", output, report="report.json", resume=True, **options)

    Path("text.checkpoint").rename(f"{output}.checkpoint")
    contents = {name: f"earlier {name}" for name in [*names, "report.json"]}
    for name, content in contents.items():
        Path(name).write_text(content)
    Path("fastw2v-backup-1").mkdir()
    Path("fastw2v-backup-1", "report.json").write_text("another report")
    with pytest.raises(Interrupted):  # the checkpoint is now of the current version
        train(progress=interrupt_training)
    assert {name: Path(name).read_text() for name in contents} == contents

    train()
    assert fastw2v.load(output).info and json.loads(Path("report.json").read_text())
    assert Path("fastw2v-backup-2", "report.json").read_text() == contents["report.json"]
    assert Path("fastw2v-backup-1", "report.json").read_text() == "another report"
    assert all(Path("fastw2v-backup-1", name).read_text() == contents[name] for name in names)
    assert "fastw2v-backup-1" in caplog.text and "fastw2v-backup-2" in caplog.text

    with pytest.raises(Interrupted):  # a run that this release started gets no exemption
        train(progress=interrupt_training)
    Path("report.json").write_text("notes")
    with pytest.raises(FileError, match="--force"):
        train()


@pytest.mark.parametrize("version", ["0.2.0"])
def test_piped_run_resumes_from_its_tokens_file(expected, version):
    _, inputs = resume_run(version, "piped", corpus=[])
    assert compute_mean_cosine(inputs, expected["piped"]) > MIN_COSINE[version]
    assert not Path("piped.checkpoint.tokens").exists()


@pytest.mark.parametrize("version", ["0.2.0"])
@pytest.mark.parametrize(
    ("corrupt", "state"),
    [
        (Path.unlink, "missing"),
        (lambda path: os.truncate(path, 4000), "truncated"),
        (lambda path: os.truncate(path, 0), "truncated"),
        (lambda path: write_other_tokens(path), "from another run"),
    ],
)
def test_unusable_tokens_file_is_named_and_the_piped_text_replaces_it(
    expected, version, corrupt, state
):
    corrupt(Path("piped.checkpoint.tokens"))
    with pytest.raises(
        FormatError, match=rf"piped\.checkpoint\.tokens.* is {state}.*pipe the same"
    ):
        resume_run(version, "piped", corpus=[])
    _, inputs = resume_run(version, "piped")
    assert compute_mean_cosine(inputs, expected["piped"]) > MIN_COSINE[version]


def write_other_tokens(path):
    tokens = np.load(path)["tokens"]
    with path.open("wb") as file:
        np.savez(file, tokens=tokens[::-1])


@pytest.mark.parametrize("version", ["0.1.0"])
def test_first_release_keeps_equal_line_weights_across_interruptions(expected, version):
    options = RUNS[version, "baskets"]["options"] | {"checkpoint": "baskets.checkpoint"}
    with pytest.raises(Interrupted):
        fastw2v.train("baskets.csv", resume=True, progress=interrupt_training, **options)
    results = []
    for line_weight in (1, 1000):
        shutil.copy("baskets.checkpoint", "copy.checkpoint")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("fastw2v.algorithms.word2vec.model.MAX_LINE_WEIGHT", line_weight)
            options["checkpoint"] = "copy.checkpoint"
            results.append(fastw2v.train("baskets.csv", resume=True, **options).matrix)
    assert np.array_equal(*results)


@pytest.mark.parametrize("version", ["0.2.0"])
@pytest.mark.parametrize(
    ("function", "released_hash"), [("train", "b1cd753a223b8400"), ("glove", "c7c24612c2a7eeb3")]
)
def test_streamed_run_has_the_released_settings_hash(
    expected, capfdbinary, function, released_hash
):
    """`--resume` finds its own among several streamed runs' checkpoints by this hash."""
    options = {"dim": 8, "threads": 1, "epochs": 3000, "progress": interrupt_training}
    with pytest.raises(Interrupted):
        getattr(fastw2v, function)("text.txt", "-", **options)
    header = json.loads(np.load("fastw2v.checkpoint")["fastw2v-checkpoint.json"])
    assert header["command"]["settings"] == released_hash


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("path", ["vectors.npy", "finished.checkpoint"])
def test_finished_model_loads_and_initializes_a_run(expected, version, path):
    vectors = fastw2v.load(path)
    assert vectors.words == expected["vectors.npy words"].tolist()
    assert np.array_equal(vectors.matrix, expected["vectors.npy matrix"])
    options = {"tokenizer": "words", "lowercase": True, "threads": 1}
    extended = fastw2v.train("more.txt", init=path, freeze=True, **options)
    assert len(extended) > len(vectors) and np.array_equal(extended[vectors.words], vectors.matrix)


@pytest.mark.parametrize("version", ["0.2.0"])
def test_companion_keeps_counts_tokenizer_phrases_and_ngrams(expected, version):
    assert np.array_equal(fastw2v.load("vectors.npy").info.counts, expected["vectors.npy counts"])
    vectors = fastw2v.load("vectors.bin")
    assert vectors.words == expected["vectors.bin words"].tolist()
    assert np.array_equal(vectors.matrix, expected["vectors.bin matrix"])
    assert np.array_equal(vectors.info.counts, expected["vectors.bin counts"])
    tokens = vectors.tokenize(Path("text.txt").read_text().replace("\n", " ")[:200])
    assert tokens == expected["tokens"].tolist() and any("_" in token for token in tokens)
    assert np.allclose(vectors["a1x"], expected["unseen word"], atol=1e-6)
