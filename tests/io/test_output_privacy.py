"""Side files disclose no more than the model does."""

import os
import shutil
from pathlib import Path

import pytest
from planted import generate_grouped_lines

import fastw2v
from fastw2v.config.phrases import prune_phrases

OPTIONS = {"dim": 4, "epochs": 1, "threads": 1}
LINES = [*generate_grouped_lines(200), *[["new", "york"]] * 60, *[["secret", "patient"]] * 8]
PHRASES = {"phrases": True, "phrase_threshold": 20}


@pytest.fixture(autouse=True)
def default_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_modes():
    return {name: Path(name).stat().st_mode & 0o777 for name in os.listdir()}


def test_companion_omits_phrases_below_min_count(workdir):
    trained = fastw2v.train(LINES, "v", min_count=10, checkpoint="state", **PHRASES, **OPTIONS)
    assert b"secret" not in Path("v.fastw2v").read_bytes()
    for vectors in (trained, fastw2v.load("v"), fastw2v.load("state")):
        assert vectors.tokenize("new york secret patient") == ["new_york", "secret", "patient"]


def test_companion_omits_phrases_beyond_limit(invoke_cli):
    vectors = fastw2v.train(LINES, "v", **PHRASES, **OPTIONS)
    assert (
        invoke_cli("convert", "v", "top", "--limit", vectors.index("secret_patient")).exit_code == 0
    )
    assert b"secret" in Path("v.fastw2v").read_bytes()
    assert b"secret" not in Path("top.fastw2v").read_bytes()
    assert fastw2v.load("top").tokenize("new york") == ["new_york"]


def test_pruning_keeps_the_parts_of_a_longer_phrase():
    phrases = [[("new", "york"), ("a", "b")], [("a_b", "c")], [("new_york", "city")]]
    assert prune_phrases(phrases, ["new_york_city"]) == [[("new", "york")], [("new_york", "city")]]


def test_companion_omits_directories(workdir):
    (directory := workdir / "client-name").mkdir()
    fastw2v.train(LINES, directory / "old", save_vocab=directory / "vocab", **OPTIONS)
    paths = {"read_vocab": directory / "vocab", "save_vocab": directory / "copy"}
    fastw2v.train(LINES, "v", init=directory / "old", **paths, **OPTIONS)
    assert b"client-name" not in Path("v.fastw2v").read_bytes()
    assert fastw2v.load("v").info.settings["init"] == "old"


@pytest.mark.parametrize("has_attributes", [True, False])
@pytest.mark.parametrize("name", ["vectors.bin", "v.npy"])
def test_side_files_take_the_models_mode(workdir, monkeypatch, name, has_attributes):
    def interrupt(progress):
        if progress.phase == "training" and progress.done:
            raise KeyboardInterrupt

    if not has_attributes:
        monkeypatch.setattr("fastw2v.io.provenance.attach_record", lambda *_: False)
    fastw2v.train(LINES, name, **OPTIONS)
    assert set(get_modes().values()) == {0o644}
    Path(name).chmod(0o640)
    options = {"save_vocab": "vocab", "report": "report", "checkpoint": "state", **OPTIONS}
    with pytest.raises(KeyboardInterrupt):
        fastw2v.train(LINES, name, progress=interrupt, **options)
    assert (get_modes()["state"], get_modes()["state.tokens"]) == (0o640, 0o600)
    fastw2v.train(LINES, name, resume=True, **options)
    assert set(get_modes().values()) == {0o640}


def test_checkpoint_takes_the_models_mode_after_a_rescue(workdir):
    def remove_directory(progress):
        if progress.phase == "training" and progress.done:
            shutil.rmtree("states")
            raise KeyboardInterrupt

    Path("v").touch(0o600)
    Path("states").mkdir()
    options = {"temp_dir": workdir, **OPTIONS}
    with pytest.raises(KeyboardInterrupt) as raised:
        fastw2v.train(LINES, "v", checkpoint="states/kept", progress=remove_directory, **options)
    Path("states").mkdir()
    fastw2v.train(LINES, "v", checkpoint=raised.value.resume_arguments[-1], resume=True, **options)
    assert Path("states/kept").stat().st_mode & 0o777 == 0o600


def test_side_file_keeps_its_own_stricter_mode(workdir):
    fastw2v.train(LINES, "v", **OPTIONS)
    Path("v.fastw2v").chmod(0o600)
    fastw2v.train(LINES, "v", **OPTIONS)
    assert (get_modes()["v"], get_modes()["v.fastw2v"]) == (0o644, 0o600)


def test_side_files_take_the_models_group(workdir):
    groups = {os.getegid() + 1} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("the user belongs to one group only")
    Path("v").touch()
    os.chown("v", -1, group := groups.pop())
    fastw2v.train(LINES, "v", **OPTIONS)
    assert {Path(name).stat().st_gid for name in os.listdir()} == {group}
