"""Runs that 0.2.0 interrupted on tables and edge lists resume with that release's reading.

tests/data/releases/generate_readers.py wrote the fixtures. A run resumes only if its corpus has
the fingerprint that the release stored.
"""

import json
from pathlib import Path
from zipfile import ZipFile

import pytest
from interruption import interrupt_training

import fastw2v
from fastw2v.errors import CorpusError, Interrupted, TrainingError

ARCHIVE = Path(__file__).parents[1] / "data" / "releases" / "0.2.0" / "readers.zip"
with ZipFile(ARCHIVE) as archive:
    NAMES = sorted(name for name in archive.namelist() if "." not in name)


@pytest.fixture(autouse=True)
def extract_runs(workdir):
    with ZipFile(ARCHIVE) as archive:
        archive.extractall(workdir)


def resume_run(name, **options):
    options = json.loads(Path(f"{name}.json").read_text()) | options
    return fastw2v.train(name, checkpoint=f"{name}.checkpoint", resume=True, **options)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "missing_nodes"])
def test_run_resumes_across_a_second_interruption(name):
    released = Path(f"{name}.checkpoint").read_bytes()
    words = fastw2v.load(f"{name}.checkpoint").words
    with pytest.raises(Interrupted):
        resume_run(name, progress=interrupt_training)
    assert Path(f"{name}.checkpoint").read_bytes() != released
    assert sorted(resume_run(name).words) == sorted(words)


def test_last_of_repeated_columns_applies():
    assert "1.0" in resume_run("float_ids", field=("g", "x"), group_by=("x", "g")).words


def test_new_run_from_a_resumed_model_has_the_current_reading():
    resume_run("float_ids")
    Path("new.csv").write_text("g,x\n" + "1,77.0\n1,2\n" * 20)
    vectors = fastw2v.train("new.csv", init="float_ids.checkpoint", threads=1)
    assert "77" in vectors.words and "77.0" not in vectors.words


@pytest.mark.parametrize(
    ("name", "options", "error_type", "cause"),
    [
        ("missing_nodes", {}, CorpusError, "a node is missing"),
        ("null_groups", {"reader_version": 2}, TrainingError, "another corpus"),
    ],
)
def test_refusal_names_the_release_and_keeps_the_checkpoint(name, options, error_type, cause):
    released = Path(f"{name}.checkpoint").read_bytes()
    with pytest.raises(error_type, match=f"(?s){cause}.*finish the run with 0.2.0"):
        resume_run(name, **options)
    assert Path(f"{name}.checkpoint").read_bytes() == released
