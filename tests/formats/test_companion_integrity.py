"""Companions and tokens files that are corrupt, renamed by a compressor, or omitted."""

import gzip
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from planted import generate_grouped_lines, write_lines

import fastw2v
from fastw2v.errors import FormatError
from fastw2v.model.ngrams import hash_ngrams

RELEASE_DIRECTORY = Path(__file__).parents[1] / "data" / "releases" / "0.2.0"
LINES = generate_grouped_lines(300)
OPTIONS = {"dim": 16, "epochs": 1, "threads": 1}


@pytest.fixture(scope="module")
def subword_model():
    return fastw2v.train(LINES, subwords=True, lowercase=True, **OPTIONS)


def corrupt_ngram_value(word, path):
    """Overwrite one value of one of the n-grams of `word` with a large finite number."""
    ngrams = fastw2v.load(path).info.ngrams
    rows = ngrams.get_bucket_vectors(
        hash_ngrams([word], ngrams.lengths).values % ngrams.bucket_count
    )
    row = rows[rows.any(axis=1)][0].tobytes()
    companion = Path(f"{path}.fastw2v")
    content = companion.read_bytes()
    companion.unlink()
    companion.write_bytes(content.replace(row, np.float32(4.8e19).tobytes() + row[4:]))


@pytest.mark.parametrize("is_from_earlier_release", [False, True])
def test_commands_reject_corrupt_ngram_values(invoke_cli, subword_model, is_from_earlier_release):
    word = "a1x" if is_from_earlier_release else "g1w1x"
    if is_from_earlier_release:
        for path in RELEASE_DIRECTORY.glob("vectors.bin*"):
            shutil.copy(path, ".")
    else:
        subword_model.save("vectors.bin")
    intact = fastw2v.load("vectors.bin")
    assert np.array_equal(pickle.loads(pickle.dumps(intact))[word], intact[word])
    corrupt_ngram_value(word, "vectors.bin")
    write_lines(Path("text"), LINES)
    for command in (
        "info",
        "convert vectors.bin copy.bin",
        "train text --init vectors.bin --no-subwords -o new.bin",
        f"embed {word}",
        f"similar {word}",
    ):
        result = invoke_cli(*command.split())
        assert result.exit_code == 1 and not result.stdout
        assert "vectors.bin.fastw2v is truncated or corrupt" in result.stderr
    assert not Path("copy.bin").exists()
    assert invoke_cli("similar", intact.words[0]).exit_code == 0


def compress_file(name):
    Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes()))
    Path(name).unlink()


@pytest.mark.parametrize("names", [["v.bin"], ["v.bin", "v.bin.fastw2v"]])
def test_load_finds_companion_after_gzip(workdir, subword_model, names):
    fastw2v.train(LINES, "v.bin.gz", **OPTIONS)  # leaves a stale companion under the new name
    subword_model.save("v.bin")
    for name in names:
        compress_file(name)
    assert np.array_equal(fastw2v.load("v.bin.gz")["G1W1X"], subword_model["g1w1x"])


def test_load_finds_companion_after_gunzip(workdir, subword_model):
    subword_model.save("v.bin.gz")
    Path("v.bin").write_bytes(gzip.decompress(Path("v.bin.gz").read_bytes()))
    assert fastw2v.load("v.bin").tokenize("G1W1") == ["g1w1"]


def test_convert_to_stream_reports_omitted_metadata(invoke_cli, subword_model):
    subword_model.save("v.bin")
    stderr = invoke_cli("convert", "v.bin", "-", "-q").stderr
    assert "warning:" in stderr and "tokenizer options, n-grams, counts and settings" in stderr
    fastw2v.train(LINES, "plain.bin", **OPTIONS)
    assert invoke_cli("convert", "plain.bin", "-", "-q").stderr == ""
    assert "model's counts and settings" in invoke_cli("convert", "plain.bin", "-").stderr


def test_summary_names_vector_file_and_companion(invoke_cli):
    write_lines(Path("text"), LINES)
    assert "v and v.fastw2v:" in invoke_cli("train", "text", "-o", "v", "--epochs", 1).stderr
    assert "to w and w.fastw2v" in invoke_cli("convert", "v", "w").stderr


@pytest.mark.parametrize("state", ["missing", "truncated"])
def test_resume_requires_corpus_when_tokens_file_is_unreadable(workdir, state):
    def interrupt(progress):
        if progress.phase == "training" and progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fastw2v.train(LINES, "v", progress=interrupt, **OPTIONS)
    tokens = Path("v.checkpoint.tokens")
    if state == "missing":
        tokens.unlink()
    else:
        tokens.write_bytes(tokens.read_bytes()[:1000])
    with pytest.raises(FormatError, match=f"^{tokens}, .* is {state}.* pipe the same text again"):
        fastw2v.train([], "v", resume=True, **OPTIONS)
    resumed = fastw2v.train(LINES, "v", resume=True, **OPTIONS)
    assert np.array_equal(resumed.matrix, fastw2v.train(LINES, **OPTIONS).matrix)
