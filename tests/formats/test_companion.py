"""The companion file: what it stores, and how it is matched with its vectors."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from peers import serialize_binary

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import FileError, FormatError
from fastw2v.model.info import ModelInfo

WORDS = ["a_b", *(f"w{row}" for row in range(1, 40))]
MATRIX = np.random.default_rng(0).standard_normal((40, 5)).astype(np.float32)
COUNTS = np.arange(100, 60, -1)


@pytest.fixture
def model(workdir):
    info = ModelInfo("1.2", {"lowercase": True}, "abc", 9000, [2.5, 1.5], COUNTS, [[("a", "b")]])
    vectors = Vectors(WORDS, MATRIX, info)
    vectors.save("m.bin")
    return vectors


@pytest.mark.parametrize("limit", [[], ["--limit", 1], ["--limit", 11], ["--limit", 99]])
@pytest.mark.parametrize("target", ["a.txt.gz", "a --format glove", "a.npy --dtype float16"])
def test_convert_preserves_companion_metadata(invoke_cli, model, target, limit):
    assert invoke_cli("convert", "m.bin", *target.split(), *limit).exit_code == 0
    vectors = fastw2v.load(target.split()[0])
    assert vectors.counts.tolist() == COUNTS[: len(vectors)].tolist()
    assert (vectors.info.version, vectors.info.losses) == ("1.2", [2.5, 1.5])
    assert vectors.tokenize("A B C") == ["a_b", "c"]


def test_save_writes_standard_vectors_and_npz_companion(model):
    Vectors(WORDS, MATRIX).save("bare.bin")
    assert Path("bare.bin").read_bytes() == Path("m.bin").read_bytes()
    assert Path("m.bin").read_bytes() == serialize_binary(WORDS, MATRIX)
    assert np.load("m.bin.fastw2v", allow_pickle=False)["counts"].tolist() == COUNTS.tolist()


@pytest.mark.parametrize("change", ["value", "word", "fewer", "more"])
def test_load_ignores_stale_companion(model, caplog, change):
    words, matrix = list(WORDS), MATRIX.copy()
    if change == "value":
        matrix[25, 3] += 1
    elif change == "word":
        words[38] = "other"
    elif change == "fewer":
        words, matrix = words[:31], matrix[:31]
    else:
        words, matrix = [*words, "other"], matrix[[*range(40), 0]]
    Vectors(words, matrix).save("other.bin")
    shutil.copy("other.bin", "m.bin")
    assert fastw2v.load("m.bin").info is None
    assert "belongs to other vectors" in caplog.text


def test_loaded_vectors_keep_companion_after_files_are_replaced(model):
    loaded = fastw2v.load("m.bin")
    Vectors(WORDS, -MATRIX).save("m.bin")
    assert not Path("m.bin.fastw2v").exists()
    assert pickle.loads(pickle.dumps(loaded)).info.fingerprint == "abc"


def test_load_finds_companion_through_symlink(model):
    Path("latest").symlink_to("m.bin")
    assert fastw2v.load("latest").info.fingerprint == "abc"


def test_backup_includes_companion(workdir):
    for dim in (3, 4):
        fastw2v.train([list("abcab")] * 9, "vectors.bin", dim=dim)
    assert fastw2v.load("vectors.bin.bak").info.settings["dim"] == 3
    assert fastw2v.load("vectors.bin").info.settings["dim"] == 4


def test_corrupt_companion_fails_only_commands_that_read_it(invoke_cli, model):
    intact_content = Path("m.bin.fastw2v").read_bytes()
    for content in (b"", intact_content[:-30], intact_content.replace(b'"abc"', b'"abd"')):
        Path("m.bin.fastw2v").write_bytes(content)
        assert invoke_cli("similar", "-m", "m.bin", "w1").exit_code == 0
        result = invoke_cli("embed", "-m", "m.bin", "w1")
        assert result.exit_code == 1 and "m.bin.fastw2v is truncated or corrupt" in result.stderr


def test_load_rejects_newer_companion_version(model):
    with zipfile.ZipFile("m.bin.fastw2v", "w") as archive:
        archive.writestr("fastw2v-model.json", '{"format": 99}')
    with pytest.raises(FormatError, match="upgrade"):
        fastw2v.load("m.bin").tokenize("a")


def test_save_does_not_overwrite_other_file_at_companion_path(model):
    Path("n.bin.fastw2v").write_text("notes")
    with pytest.raises(FileError, match="--force"):
        model.save("n.bin")
    assert not Path("n.bin").exists()


def test_info_prints_companion_metadata(invoke_cli, model):
    assert "losses\t2.5 1.5\n--lowercase\tyes\n" in invoke_cli("info", "m.bin").stdout
    assert json.loads(invoke_cli("info", "m.bin", "--json").stdout)["settings"] == {
        "lowercase": True
    }


def test_word2vec_command_writes_no_companion(invoke_cli):
    Path("text").write_text("a b c a b\n" * 9)
    assert invoke_cli("word2vec", "-train", "text", "-output", "out", "-sample", 0).exit_code == 0
    assert not Path("out.fastw2v").exists()
