"""Each output replaces only its own file type, and has one writer at a time."""

import os
from pathlib import Path

import numpy as np
import pytest
from planted import generate_grouped_lines, write_lines

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import CorpusError, FileError

LINES = generate_grouped_lines(300)
OPTIONS = {"dim": 4, "epochs": 1, "threads": 1, "min_count": 1}
VECTORS = Vectors(["a", "b", "c"], np.random.default_rng(0).standard_normal((3, 4)))
USER_CONTENT = "Dear diary\n"

# The path of each output, and the call that writes it.
WRITERS = {
    "save": ("f.txt", lambda **options: VECTORS.save("f.txt", **options)),
    "npy": ("f.npy", lambda **options: VECTORS.save("f.npy", **options)),
    "words": ("f.words.json", lambda **options: VECTORS.save("f.npy", **options)),
    "projector": ("metadata.tsv", lambda **options: VECTORS.save(".", "projector", **options)),
    "train": ("f", lambda **options: fastw2v.train(LINES, "f", **OPTIONS, **options)),
    "report": ("f.gz", lambda **options: fastw2v.train(LINES, report="f.gz", **OPTIONS, **options)),
    "vocabulary": (
        "f",
        lambda **options: fastw2v.train(LINES, save_vocab="f", **OPTIONS, **options),
    ),
    "checkpoint": (
        "f",
        lambda **options: fastw2v.train(LINES, checkpoint="f", **OPTIONS, **options),
    ),
    "phrases": ("f", lambda **options: fastw2v.phrases(LINES, "f", **options)),
}


@pytest.mark.parametrize("name, write", WRITERS.values(), ids=WRITERS)
def test_force_is_required_only_for_foreign_file(workdir, name, write):
    Path(name).write_text(USER_CONTENT)
    with pytest.raises(FileError, match="--force"):
        write()
    assert os.listdir() == [name] and Path(name).read_text() == USER_CONTENT
    write(force=True)
    assert Path(name).read_bytes() != USER_CONTENT.encode()
    write()
    assert not list(workdir.glob(".*"))


def test_output_of_another_file_type_requires_force(workdir):
    file_types = ["train", "vocabulary", "checkpoint", "phrases"]
    for first in file_types:
        WRITERS[first][1](force=True)
        for second in set(file_types) - {first}:
            with pytest.raises(FileError, match="--force"):
                WRITERS[second][1]()


@pytest.mark.parametrize("option", ["output", "report", "save_vocab", "checkpoint"])
def test_file_created_during_run_is_not_replaced(workdir, option):
    with pytest.raises(FileError, match="--force"):
        fastw2v.train(
            LINES,
            progress=lambda _: Path("f").write_text(USER_CONTENT),
            temp_dir=workdir,
            **{option: "f"},
            **OPTIONS,
        )
    assert Path("f").read_text() == USER_CONTENT


@pytest.mark.parametrize("command", [["train", "--report"], ["phrases", "-o"]])
def test_glob_after_output_option_does_not_overwrite_corpus(invoke_cli, command):
    first = write_lines(Path("part1.txt"), LINES[:150]).read_bytes()
    write_lines(Path("part2.txt"), LINES[150:])
    assert "--force" in invoke_cli(*command, "part1.txt", "part2.txt").stderr
    assert Path("part1.txt").read_bytes() == first


@pytest.mark.parametrize("format", ["binary", "text", "glove", "npy"])
@pytest.mark.parametrize("dim", [1, 3])
def test_integer_valued_vectors_are_replaceable(workdir, format, dim):
    for value in (0, 1, 2):
        Vectors([f"w{i}" for i in range(150)], np.full((150, dim), value)).save("f", format)
    assert (fastw2v.load("f").matrix == 2).all()


def test_foreign_backup_of_default_output_is_not_replaced(workdir):
    VECTORS.save("vectors.bin")
    Path("vectors.bin.bak").write_text(USER_CONTENT)
    with pytest.raises(FileError, match=r"bak exists"):
        fastw2v.train(LINES, "vectors.bin", **OPTIONS)


@pytest.mark.parametrize("name", ["p.png", "p.svg"])
def test_plot_requires_force_and_works_with_jupyter_backend(run_cli, invoke_cli, name):
    VECTORS.save("vectors.bin")
    Path(name).write_text(USER_CONTENT)
    command = ["plot", "a", "b", "c", "-o", name]
    assert "--force" in invoke_cli(*command).stderr
    with pytest.raises(FileError, match="--force"):
        VECTORS.plot(["a", "b"], name)
    VECTORS.plot(["a", "b"], name, force=True)
    Path(name).write_text(USER_CONTENT)
    result = run_cli(
        *command, "--force", env={"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    )
    assert result.returncode == 0, result.stderr
    assert run_cli(*command, env={"MPLBACKEND": "inline"}).returncode == 0


def test_second_writer_is_rejected_during_run(workdir):
    phases = set()

    def attempt_concurrent_writes(progress):
        phases.add(progress.phase)
        for write in (WRITERS["train"][1], lambda: VECTORS.save("f")):
            with pytest.raises(FileError, match="another run is writing f;"):
                write()

    vectors = fastw2v.train(LINES, "f", progress=attempt_concurrent_writes, **OPTIONS)
    assert phases >= {"reading", "training"} and sorted(os.listdir()) == ["f", "f.fastw2v"]
    assert np.array_equal(fastw2v.load("f").matrix, vectors.matrix)


@pytest.mark.parametrize("format, warns", [("text", True), ("glove", True), ("npy", False)])
def test_save_warns_about_word_with_space(workdir, caplog, format, warns):
    Vectors(["a", "new york"], [[0.5, 1], [2, 3]]).save("f", format)
    assert ("'new york'" in caplog.text) == warns
    assert fastw2v.load("f").words == ["a", "new york"]


def test_read_vocab_rejects_unbounded_line(workdir):
    with pytest.raises(CorpusError, match=r"/dev/zero, line 1: .* over 10,000 characters"):
        fastw2v.train(LINES, read_vocab="/dev/zero")


@pytest.mark.parametrize("flags", [["-output"], ["-classes", 2, "-output"], ["-save-vocab"]])
def test_word2vec_command_requires_force_for_foreign_file(invoke_cli, flags):
    command = ["word2vec", "-train", write_lines(Path("text"), LINES), *flags, "f"]
    Path("f").write_text(USER_CONTENT)
    assert "--force" in invoke_cli(*command).stderr
    assert invoke_cli(*command, "--force").exit_code == invoke_cli(*command).exit_code == 0
