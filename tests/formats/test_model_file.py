"""`MODEL.fastw2v`: the whole model in one file, and how it is distinguished from a companion."""

import gzip
import io
import json
import pickle
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import FileError, FormatError
from fastw2v.formats.extras import ModelExtras
from fastw2v.formats.reading import read_vectors
from fastw2v.formats.writing import write_vectors
from fastw2v.model.info import ModelInfo

WORDS = ["a_b", "new york", "日本", "", "x\r", "\udcff"]
MATRIX = np.random.default_rng(0).standard_normal((6, 5)).astype(np.float32)
COUNTS = [60, 50, 40, 30, 20, 10]
INFO = ModelInfo("1.2", {"lowercase": True}, "abc", 900, [2.5], np.array(COUNTS), [[("a", "b")]])
MODEL = Vectors(WORDS, MATRIX, INFO)
CORPUS = "The Quick brown fox jumps over the lazy dog\n" * 50


def assert_equals_model(vectors, row_count=6):
    assert vectors.words == WORDS[:row_count]
    assert vectors.matrix.tolist() == MATRIX[:row_count].tolist()
    assert vectors.counts.tolist() == COUNTS[:row_count]
    assert (vectors.info.fingerprint, vectors.info.losses) == ("abc", [2.5])
    assert vectors.tokenize("A B C") == ["a_b", "c"]


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz", ".zst"])
def test_copy_of_single_file_keeps_whole_model(workdir, suffix):
    MODEL.save(f"m.fastw2v{suffix}")
    assert [path.name for path in workdir.glob("[!.]*")] == [f"m.fastw2v{suffix}"]
    shutil.copyfile(f"m.fastw2v{suffix}", "attachment")
    assert_equals_model(fastw2v.load("attachment"))
    assert_equals_model(fastw2v.load("attachment", limit=2), 2)
    assert_equals_model(pickle.loads(pickle.dumps(fastw2v.load("attachment", limit=99))))
    MODEL.save("attachment", "fastw2v")  # a copy has no provenance record, but needs no force


def test_numpy_reads_file_and_matrix_is_aligned_view(workdir):
    MODEL.save("m.fastw2v")
    with np.load("m.fastw2v", allow_pickle=False) as archive:
        assert archive["vectors"].tolist() == MATRIX.tolist()
        assert archive["words.txt"].decode(errors="surrogatepass").split("\n") == [*WORDS, ""]
    matrix = fastw2v.load("m.fastw2v").matrix
    assert matrix.ctypes.data % 64 == 0
    with Path("m.fastw2v").open("r+b") as file:
        file.seek(file.read().index(MATRIX.tobytes()))
        file.write(bytes(4))
    assert matrix[0, 0] == 0


def test_words_with_newlines_round_trip_without_metadata(workdir):
    words = ["a\nb", "\n", "\0", "\1"]
    Vectors(words, np.eye(4)).save("m.fastw2v", dtype="float16")
    vectors = fastw2v.load("m.fastw2v")
    assert (vectors.words, vectors.info, vectors.matrix.dtype) == (words, None, np.float16)
    assert vectors.matrix.tolist() == np.eye(4).tolist()


@pytest.mark.parametrize("prefix", ["", "\n"])
def test_search_without_decoding_all_words_matches_search_in_memory(workdir, prefix):
    words = ["é", "", f"{prefix}a", *(f"w{row}" for row in range(3, 500))]
    matrix = np.random.default_rng(1).standard_normal((500, 4))
    matrix[7], matrix[8] = 0, np.nan
    expected = Vectors(words, matrix)
    expected.save("m.fastw2v")
    for word in [*words[:4], "w49", "w499"]:
        assert fastw2v.load("m.fastw2v").similar(word, 9) == expected.similar(word, 9)
    assert fastw2v.load("m.fastw2v").similar("é", 500) == expected.similar("é", 500)
    for word in ["w", "3", "w3\nw4", "w499"]:
        assert word not in fastw2v.load("m.fastw2v", limit=499)


def test_pipe_keeps_metadata(invoke_cli):
    MODEL.save("m.fastw2v")
    result = invoke_cli("convert", "m.fastw2v", "-", "--format", "fastw2v")
    assert result.stdout_bytes == Path("m.fastw2v").read_bytes()
    assert "omitted" not in result.stderr
    fields = json.loads(invoke_cli("info", "-", "--json", input=result.stdout_bytes).stdout)
    assert (fields["format"], fields["corpus_tokens"]) == ("fastw2v", 900)


def test_model_without_words_is_read_only_on_request(workdir):
    write_vectors("m", [], MATRIX[:0], "fastw2v", extras=ModelExtras({"epochs": 3}))
    file = read_vectors("m", allow_empty=True)
    file.verify_checksums()
    assert (list(file.words), file.matrix.shape) == ([], (0, 5))
    assert file.read_extras().header == {"epochs": 3}
    with pytest.raises(FormatError, match="m contains no vectors"):
        fastw2v.load("m")


def test_extras_round_trip(workdir):
    extras = ModelExtras({"epochs": 3}, {"output": MATRIX[::-1], "locks": np.arange(3)})
    write_vectors("m", WORDS, MATRIX, "fastw2v", extras=extras)
    header, arrays = read_vectors("m").read_extras()
    assert header == {"epochs": 3}
    assert {name: array.tolist() for name, array in arrays.items()} == {
        "output": MATRIX[::-1].tolist(),
        "locks": [0, 1, 2],
    }


@pytest.mark.parametrize("command", ["train --subwords", "glove"])
def test_training_writes_same_model_as_with_companion(invoke_cli, command):
    Path("corpus.txt").write_text(CORPUS)
    for output in ("m.fastw2v", "m.bin"):
        options = f"corpus.txt -o {output} --lowercase --dim 8 --epochs 1 --seed 1 --threads 1"
        assert invoke_cli(*command.split(), *options.split()).exit_code == 0
    assert not Path("m.fastw2v.fastw2v").exists()
    actual, expected = fastw2v.load("m.fastw2v"), fastw2v.load("m.bin")
    assert actual.words == expected.words
    assert np.array_equal(actual.matrix, expected.matrix)
    query = "QUICKLY" if "subwords" in command else "QUICK FOX"
    assert np.array_equal(actual[query], expected[query])


@pytest.mark.parametrize("force", [False, True])
def test_model_file_and_companion_never_replace_each_other(workdir, force):
    MODEL.save("a.npy")
    MODEL.save("b.fastw2v")
    contents = {path: path.read_bytes() for path in workdir.iterdir()}
    with pytest.raises(FileError, match=r"a\.npy\.fastw2v is another model's companion"):
        MODEL.save("a.npy.fastw2v", force=force)
    with pytest.raises(FileError, match=r"b\.fastw2v is a whole model"):
        MODEL.save("b", "npy", force=force)
    assert {path: path.read_bytes() for path in workdir.iterdir()} == contents


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_model_file_and_companion_are_never_read_as_each_other(workdir, caplog, suffix):
    MODEL.save("a.npy")
    with pytest.raises(FormatError, match="a model's companion; give the vector file"):
        fastw2v.load("a.npy.fastw2v")
    content = Path("a.npy").read_bytes()
    Path(f"b{suffix}").write_bytes(gzip.compress(content) if suffix else content)
    MODEL.save(f"b.fastw2v{suffix}")
    assert fastw2v.load(f"b{suffix}").info is None
    assert "ignored" not in caplog.text


def test_model_file_removes_companion_of_replaced_vectors(workdir):
    Vectors(list("abcdef"), MATRIX, INFO).save("m")
    MODEL.save("m", "fastw2v")
    assert not Path("m.fastw2v").exists()
    assert_equals_model(fastw2v.load("m"))


def test_truncated_or_modified_file_is_rejected_or_unchanged(workdir):
    MODEL.save("m.fastw2v")
    content, path = Path("m.fastw2v").read_bytes(), Path("damaged")
    for offset in range(0, len(content), 7):
        path.write_bytes(content[:offset])
        with pytest.raises(FormatError):
            fastw2v.load(path)
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        with suppress(FormatError):
            read_vectors(path).verify_checksums()
            assert_equals_model(fastw2v.load(path))


@pytest.mark.parametrize("command", ["info m", "convert m copy.npy", "train corpus.txt --init m"])
def test_commands_that_read_every_row_detect_modified_value(invoke_cli, command):
    MODEL.save("m", "fastw2v")
    Path("m").write_bytes(Path("m").read_bytes().replace(MATRIX[5].tobytes(), bytes(20)))
    Path("corpus.txt").write_text(CORPUS)
    result = invoke_cli(*command.split())
    assert result.exit_code == 1
    assert "m is truncated or corrupt" in result.stderr


def test_newer_version_is_rejected(workdir):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("fastw2v-vectors.json", '{"format": 2}')
    Path("m").write_bytes(content.getvalue())
    with pytest.raises(FormatError, match="newer fastw2v"):
        fastw2v.load("m")
