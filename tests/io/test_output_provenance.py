"""Without --force, an output replaces only a file that fastw2v provably wrote."""

import errno
import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from planted import generate_grouped_lines, write_lines

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import CorpusError, FileError, TrainingError
from fastw2v.formats import companion

RELEASE = Path(__file__).parents[1] / "data" / "releases" / "0.2.0"
LINES = generate_grouped_lines(300)
OPTIONS = {"dim": 4, "epochs": 1, "threads": 1, "min_count": 1}
VECTORS = Vectors(["a", "b", "c"], np.random.default_rng(0).standard_normal((3, 4)))
WRITERS = {
    "f.txt": lambda **options: VECTORS.save("f.txt", **options),
    "f.bin.gz": lambda **options: VECTORS.save("f.bin.gz", **options),
    "f.npy": lambda **options: VECTORS.save("f.npy", **options),
    "f.bin": lambda **options: VECTORS.save("f.bin", "fasttext", **options),
    "metadata.tsv": lambda **options: VECTORS.save(".", "projector", **options),
    "report": lambda **options: fastw2v.train(LINES, report="report", **OPTIONS, **options),
    "vocab": lambda **options: fastw2v.train(LINES, save_vocab="vocab", **OPTIONS, **options),
    "joined": lambda **options: fastw2v.phrases(LINES, "joined", **options),
    "list": lambda **options: fastw2v.phrases(LINES, "list", list=True, threshold=0, **options),
    "walks": lambda **options: fastw2v.walk([(1, 2), (2, 3)], "walks", **options),
}


@pytest.fixture(params=["attributes", "unsupported attributes", "no attribute API"])
def file_system(request, workdir, monkeypatch):
    def raise_unsupported(*_, **__):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    for name in ("setxattr", "getxattr"):
        if request.param == "unsupported attributes":
            monkeypatch.setattr(os, name, raise_unsupported, raising=False)
        elif request.param == "no attribute API":
            monkeypatch.delattr(os, name, raising=False)


def assert_write_rejected(write, path):
    content = Path(path).read_bytes()
    with pytest.raises(FileError, match=f"{path} exists .* --force"):
        write()
    assert Path(path).read_bytes() == content


@pytest.mark.parametrize("name", WRITERS)
def test_output_is_replaced_only_while_unmodified(file_system, name):
    write, path = WRITERS[name], Path(name)
    write()
    write()
    content, status = path.read_bytes(), path.stat()
    path.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_write_rejected(write, name)
    write(force=True)
    write()


@pytest.mark.parametrize("name", WRITERS)
def test_valid_file_from_another_program_is_not_replaced(file_system, monkeypatch, name):
    WRITERS[name]()
    content = Path(name).read_bytes()
    Path("other").mkdir()
    monkeypatch.chdir("other")
    Path(name).write_bytes(content)
    assert_write_rejected(WRITERS[name], name)


def test_embed_does_not_replace_matrix_saved_by_numpy(file_system, invoke_cli):
    VECTORS.save("vectors.bin")
    np.save("experiment.npy", np.ones((2, 4), np.float32))
    command = ["embed", "a", "-o", "experiment.npy"]
    assert "--force" in invoke_cli(*command).stderr and np.load("experiment.npy").shape == (2, 4)
    assert invoke_cli(*command, "--force").exit_code == invoke_cli(*command).exit_code == 0


def test_default_output_needs_force_only_once(file_system):
    Path("vectors.bin").write_text("notes")
    fastw2v.train(LINES, "vectors.bin", force=True, **OPTIONS)
    assert Path("vectors.bin.bak").read_text() == "notes"
    for _ in range(2):
        fastw2v.train(LINES, "vectors.bin", **OPTIONS)


@pytest.mark.parametrize("name", ["vectors.bin", "vectors.npy"])
def test_companion_verifies_unmodified_model_from_previous_release(workdir, name):
    for path in RELEASE.glob("vectors.*"):
        shutil.copyfile(path, path.name)
    content = Path(name).read_bytes()
    value = fastw2v.load(name).matrix[5, 0].tobytes()
    Path(name).write_bytes(content.replace(value, bytes(4)))
    assert_write_rejected(lambda: VECTORS.save(name), name)
    Path(name).write_bytes(content)
    VECTORS.save(name)
    assert fastw2v.load(name).words == VECTORS.words


@pytest.mark.parametrize(
    "names", [("m.bin", "m.bin.fastw2v"), ("m.npy", "m.npy.fastw2v", "m.words.json")]
)
def test_model_restored_from_a_copy_is_replaced(file_system, names):
    fastw2v.train(LINES, names[0], **OPTIONS)
    contents = {name: Path(name).read_bytes() for name in names}
    fastw2v.train(LINES[:100], names[0], **OPTIONS)
    for name, content in contents.items():
        Path(name).write_bytes(content)  # as cp does, which leaves the second run's record
    VECTORS.save(names[0])
    assert fastw2v.load(names[0]).words == VECTORS.words


@pytest.mark.parametrize(
    ("name", "renamed", "transform"),
    [("m.bin", "m.bin.gz", gzip.compress), ("m.bin.gz", "m.bin", gzip.decompress)],
)
def test_recompressed_model_keeps_its_companion_after_retraining(workdir, name, renamed, transform):
    first = fastw2v.train(LINES, name, **OPTIONS)
    Path(renamed).write_bytes(transform(Path(name).read_bytes()))
    Path(name).unlink()
    for _ in range(2):
        second = fastw2v.train(LINES[:100], name, **OPTIONS)
    assert fastw2v.load(renamed).info.fingerprint == first.info.fingerprint
    assert fastw2v.load(name).info.fingerprint == second.info.fingerprint


def test_npy_written_through_a_link_loads_under_both_names(workdir):
    fastw2v.train(LINES, "target.npy", **OPTIONS)
    Path("link.npy").symlink_to("target.npy")
    VECTORS.save("link.npy")
    assert fastw2v.load("link.npy").words == fastw2v.load("target.npy").words == VECTORS.words


def test_companion_with_sampled_digests_does_not_verify_model(workdir, monkeypatch):
    monkeypatch.setattr(companion, "_MAX_DIGEST_VALUES", 64)
    fastw2v.train(LINES, "model", **OPTIONS)
    for suffix in ("", ".fastw2v"):
        shutil.copyfile(f"model{suffix}", f"copy{suffix}")
    assert_write_rejected(lambda: VECTORS.save("copy"), "copy")


def test_resume_replaces_vocabulary_written_by_previous_release(workdir):
    def interrupt(progress):
        if progress.phase == "training" and progress.done:
            raise KeyboardInterrupt

    def train(**options):
        fastw2v.train(LINES, "model", save_vocab="vocab", **OPTIONS, **options)

    fastw2v.train(LINES, save_vocab="expected", **OPTIONS)
    with pytest.raises(KeyboardInterrupt):
        train(progress=interrupt)
    Path("vocab").write_text(Path("expected").read_text() + "added 1\n")
    assert_write_rejected(lambda: train(resume=True), "vocab")
    shutil.copyfile("expected", "vocab")
    train(resume=True)


def test_diverged_run_replaces_no_output(workdir):
    outputs = {"output": "model", "save_vocab": "vocab", "report": "report", "checkpoint": "state"}
    fastw2v.train(LINES[:100], **outputs, **OPTIONS)
    expected = {path: path.read_bytes() for path in workdir.iterdir()}
    with pytest.raises(TrainingError, match="diverged"):
        fastw2v.train(LINES, lr=50, threads=1, **outputs)
    assert {path: path.read_bytes() for path in workdir.iterdir()} == expected


@pytest.fixture
def corpus_directory(file_system):
    Path("corpus").mkdir()
    return write_lines(Path("corpus/text"), LINES).parent


def test_outputs_in_a_corpus_directory_are_skipped_and_counted(corpus_directory, caplog):
    outputs = {name: f"corpus/{name}" for name in ("save_vocab", "report", "checkpoint")}
    expected = fastw2v.train("corpus/text", **OPTIONS).info.fingerprint
    for _ in range(2):
        fastw2v.phrases("corpus", "corpus/joined")
        fastw2v.train("corpus", "corpus/v.txt", **outputs, **OPTIONS)
    with caplog.at_level("INFO", "fastw2v"):
        assert fastw2v.train("corpus", **OPTIONS).info.fingerprint == expected
    assert "skipped 6 files that fastw2v wrote" in caplog.text
    Path("corpus/v.txt").write_text("the user's text\n")
    assert "user's" in fastw2v.train("corpus", **OPTIONS)


def test_model_from_previous_release_is_skipped(corpus_directory):
    for name in ("vectors.bin", "vectors.bin.fastw2v", "text.checkpoint"):
        shutil.copyfile(RELEASE / name, corpus_directory / name)
    assert fastw2v.train("corpus", **OPTIONS).info.corpus_tokens == sum(map(len, LINES))


def test_joined_text_and_walks_in_their_own_directory_are_a_corpus(corpus_directory):
    Path("derived").mkdir()
    fastw2v.phrases("corpus", "derived/joined")
    fastw2v.walk([("x", "y")], "derived/walks")
    assert {"x", "g0w0"} <= set(fastw2v.train("derived", **OPTIONS).words)


def test_directory_of_only_outputs_is_an_error(file_system):
    VECTORS.save("v.txt")
    with pytest.raises(CorpusError, match="only files that fastw2v wrote"):
        fastw2v.train(".", **OPTIONS)
