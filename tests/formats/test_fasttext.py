"""fastText's .bin format, compared with gensim's recorded results in both directions."""

import gzip
import pickle
import shutil
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from peers import (
    PEER_DIRECTORY,
    SUBWORD_OPTIONS,
    SUBWORD_QUERIES,
    get_peer_result,
    make_plain_vectors,
    replace_trained_values,
    serialize_binary,
    train_subwords,
)

import fastw2v
from fastw2v.errors import FormatError, WordError
from fastw2v.formats.fasttext import ComposedMatrix

SKIPGRAM_PATH = PEER_DIRECTORY / "skipgram.bin"
TOY_MODEL = (PEER_DIRECTORY / "toy.bin").read_bytes()
DIM_OFFSET, BUCKETS_OFFSET, MAXN_OFFSET, SIZES_OFFSET = 8, 40, 48, 64
INPUTS_OFFSET = len(TOY_MODEL) - (122 + 22) * 20 - 34


def patch_toy_model(offset, layout, *values):
    data = bytearray(TOY_MODEL)
    struct.pack_into(layout, data, offset, *values)
    return bytes(data)


@pytest.mark.parametrize(
    "name", ["skipgram", "toy", "pretrained", "cyrillic", "czech", "version-11", "2016"]
)
def test_load_matches_gensim_for_known_and_oov_words(name):
    path = PEER_DIRECTORY / f"{name}.bin"
    vectors, expected = fastw2v.load(path), get_peer_result(path.name, path.read_bytes())
    assert (vectors.words, vectors.counts.tolist()) == (expected["words"], expected["counts"])
    queries, matrix = expected["queries"], np.array(expected["matrix"])
    np.testing.assert_allclose(vectors[queries], matrix, atol=1e-6)
    assert queries[0] not in vectors.words
    unit = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    word, cosine = next(pair for pair in vectors.similar(queries[0]) if pair[0] != "</s>")
    assert cosine == pytest.approx(unit[0] @ unit[queries.index(word)], abs=1e-5)


@pytest.mark.parametrize("name", ["cyrillic", "supervised", "toy", "negative-minn"])
def test_load_matches_fasttext_vec_file(name):
    vectors = fastw2v.load(PEER_DIRECTORY / f"{name}.bin")
    printed = fastw2v.load(PEER_DIRECTORY / f"{name}.vec")
    assert vectors.words == printed.words
    np.testing.assert_allclose(vectors.matrix, printed.matrix, rtol=1e-4, atol=1e-6)


def test_load_hashes_ngrams_in_original_encoding():
    path = PEER_DIRECTORY / "cp852.bin"
    expected = get_peer_result(path.name, path.read_bytes())["vector"]
    np.testing.assert_allclose(fastw2v.load(path, encoding="cp852")["který"], expected, atol=1e-6)


def test_lookup_rejects_word_with_only_untrained_buckets():
    with pytest.raises(WordError):
        fastw2v.load(PEER_DIRECTORY / "czech.bin")["東"]
    with pytest.raises(WordError):  # this model has no n-grams
        fastw2v.load(PEER_DIRECTORY / "supervised.bin")["filmish"]


def test_load_supports_limit_gzip_stdin_and_pickling(workdir, run_cli):
    full_model = fastw2v.load(PEER_DIRECTORY / "toy.bin")
    Path("toy").write_bytes(gzip.compress(TOY_MODEL))
    first = pickle.loads(pickle.dumps(fastw2v.load("toy", limit=3)))
    assert np.array_equal(first.matrix, full_model.matrix[:3])
    assert np.array_equal(first["thee"], full_model["thee"])
    result = run_cli(
        "similar", "thee", "-m", "-", input=TOY_MODEL, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert full_model.similar("thee")[0][0] in result.stdout and "numba" not in result.stderr


def test_similar_among_matches_materialized_matrix():
    lazy, full_model = (fastw2v.load(SKIPGRAM_PATH) for _ in range(2))
    full_model = fastw2v.Vectors(full_model.words, full_model.matrix)
    among = lazy.words[5::7]
    assert lazy.similar("night", among=among) == full_model.similar("night", among=among)


def test_rows_are_composed_lazily_and_at_most_twice(monkeypatch):
    composed, compose = [], ComposedMatrix._compose_rows
    monkeypatch.setattr(
        ComposedMatrix,
        "_compose_rows",
        lambda self, rows: composed.extend(rows) or compose(self, rows),
    )
    vectors = fastw2v.load(SKIPGRAM_PATH)
    vectors.similarity("night", "nightish")
    assert len(set(composed)) <= 2
    composed.clear()
    assert len({tuple(vectors.similar("nightish")) for _ in range(4)}) == 1
    assert np.bincount(composed).max() == 2


@pytest.mark.parametrize(
    "data, message",
    [
        (patch_toy_model(INPUTS_OFFSET, "?", True), "quantized"),
        (TOY_MODEL[:52] + struct.pack("<2i", 2, 4) + TOY_MODEL[52:], "floret"),
        (TOY_MODEL[:52] + struct.pack("<2i", 1, 1) + TOY_MODEL[52:], "floret"),
        (patch_toy_model(4, "<i", 13), "version 13"),
        (patch_toy_model(DIM_OFFSET, "<i", 2**31 - 1), "dimension"),
        (patch_toy_model(DIM_OFFSET, "<i", 6), "inconsistent with its settings"),
        (patch_toy_model(BUCKETS_OFFSET, "<i", 2**31 - 1), "inconsistent with its settings"),
        (patch_toy_model(BUCKETS_OFFSET, "<i", -1), "corrupt"),
        (patch_toy_model(MAXN_OFFSET, "<i", 2**31 - 1), "at most 50"),
        (patch_toy_model(MAXN_OFFSET, "<i", -1), "any number of characters"),
        (patch_toy_model(SIZES_OFFSET, "<2i", 2**31 - 1, 2**31 - 1), "overstates"),
        (patch_toy_model(SIZES_OFFSET, "<2i", 40, 40), "entry 23 of 40"),
        (patch_toy_model(SIZES_OFFSET, "<2i", 22, 21), "corrupt"),
        (patch_toy_model(SIZES_OFFSET + 20, "<q", 2**60), "overstates"),
        (patch_toy_model(INPUTS_OFFSET + 1, "<q", 2**40), "inconsistent with its settings"),
        *(
            (TOY_MODEL[:size], "truncated")
            for size in (6, 70, 95, 200, INPUTS_OFFSET, INPUTS_OFFSET + 9, 1000, -1)
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_rejects_unsupported_and_corrupt_models(tmp_path, data, message):
    (tmp_path / "model").write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(FormatError, match=message):
            fastw2v.load(tmp_path / "model")
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("format", ["fasttext", "binary"])
def test_save_preserves_oov_vectors(tmp_path, format):
    expected = get_peer_result(SKIPGRAM_PATH.name, SKIPGRAM_PATH.read_bytes())
    for _ in range(2):  # the second save overwrites the first
        fastw2v.load(SKIPGRAM_PATH).save(tmp_path / "new", format)
    # The binary format's companion keeps only the buckets that the vocabulary uses: here, all.
    matrix = fastw2v.load(tmp_path / "new")[expected["queries"]]
    np.testing.assert_allclose(matrix, expected["matrix"], atol=1e-6)


def test_save_writes_plain_vectors_without_ngrams(tmp_path):
    vectors, path = make_plain_vectors(), tmp_path / "model"
    vectors.save(path, "fasttext")
    result = get_peer_result("read fasttext plain", path.read_bytes())
    assert np.array_equal(np.float32(result["matrix"]), vectors.matrix)
    assert np.array_equal(fastw2v.load(path).matrix, vectors.matrix)
    with pytest.raises(FormatError, match="cannot store"):
        fastw2v.Vectors(["a\0b"], vectors.matrix[:1]).save(path, "fasttext")


@pytest.mark.parametrize("arch", SUBWORD_OPTIONS)
def test_gensim_reads_saved_subword_model(tmp_path, arch):
    vectors = replace_trained_values(train_subwords(None, arch))
    vectors.save(tmp_path / "model", "fasttext")
    result = get_peer_result(f"read fasttext {arch}", (tmp_path / "model").read_bytes())
    assert (result["sg"], result["hs"]) == ((0, 1) if arch == "cbow" else (1, 0))
    assert (result["words"], result["counts"]) == (vectors.words, vectors.counts.tolist())
    np.testing.assert_allclose(result["matrix"], vectors[SUBWORD_QUERIES], atol=1e-5)


@pytest.mark.parametrize("arch", SUBWORD_OPTIONS)
def test_trained_model_round_trips_with_or_without_companion(workdir, arch, caplog):
    vectors = train_subwords("ft.bin", arch)
    vectors.save("plain.bin")
    shutil.copy("ft.bin", "alone.bin")
    for other in map(fastw2v.load, ["ft.bin", "alone.bin", "plain.bin"]):
        np.testing.assert_allclose(other[SUBWORD_QUERIES], vectors[SUBWORD_QUERIES], atol=1e-5)
        assert other.counts.tolist() == vectors.counts.tolist()
    assert Path("plain.bin").read_bytes() == serialize_binary(vectors.words, vectors.matrix)
    assert (
        fastw2v.load("ft.bin").info.losses == vectors.info.losses and "ignored" not in caplog.text
    )
    assert Path("ft.bin.fastw2v").stat().st_size < Path("plain.bin.fastw2v").stat().st_size
