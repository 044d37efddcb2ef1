"""A model and its companion are replaced together, durably, and under a lock."""

import errno
import fcntl
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import BusyError, FileError
from fastw2v.formats.writing import create_vector_output
from fastw2v.io.outputs import lock_outputs
from fastw2v.model.info import ModelInfo


def create_model(version, has_info=True):
    """`version` is the model's first value, and its info's fingerprint."""
    info = ModelInfo("0", {}, str(version), 2, [], np.ones(2, np.int64)) if has_info else None
    return Vectors([f"a{version}", "b"], np.full((2, 3), version), info)


def snapshot_each_step(monkeypatch, directory, write):
    """Return copies of `directory` as a kill before each rename, link or unlink would leave it."""
    snapshots = []

    def take_snapshot():
        snapshots.append(Path(shutil.copytree(directory, f"{directory}-{len(snapshots)}")))

    def wrap_with_snapshot(function):
        return lambda *arguments, **options: (take_snapshot(), function(*arguments, **options))[1]

    with monkeypatch.context() as patch:
        for name in ("replace", "link", "unlink"):
            patch.setattr(os, name, wrap_with_snapshot(getattr(os, name)))
        write()
    take_snapshot()
    return snapshots


def load_version(path, versions_with_info):
    """Assert that the vectors and their companion agree, and return their version."""
    vectors = fastw2v.load(path)
    version = int(vectors.matrix[0, 0])
    fingerprint = vectors.info and vectors.info.fingerprint
    assert fingerprint == (str(version) if version in versions_with_info else None)
    return version


@pytest.mark.parametrize("has_attributes", [True, False])
@pytest.mark.parametrize("has_info", [True, False])
@pytest.mark.parametrize("format", ["binary", "npy"])
def test_kill_at_any_step_leaves_a_matching_pair(
    workdir, monkeypatch, caplog, format, has_info, has_attributes
):
    def save(model, directory):
        model.save(create_vector_output(directory / "v", format, backup=format == "binary"), format)

    if not has_attributes:
        monkeypatch.setattr("fastw2v.io.provenance.attach_record", lambda *_: False)
    (directory := Path("models")).mkdir()
    for version in (1, 2):
        save(create_model(version), directory)
    expected_names = sorted(os.listdir(directory))
    model, versions_with_info = create_model(3, has_info), (1, 2, 3) if has_info else (1, 2)
    versions = []
    for snapshot in snapshot_each_step(monkeypatch, directory, lambda: save(model, directory)):
        versions.append(load_version(snapshot / "v", versions_with_info))
        if format == "binary":
            assert load_version(snapshot / "v.bak", versions_with_info) in (1, 2)
        with lock_outputs(
            create_vector_output(snapshot / "v", format)
        ):  # recovery keeps the same model
            assert load_version(snapshot / "v", versions_with_info) == versions[-1]
        for version in (4, 5):
            save(create_model(version), snapshot)
        assert sorted(os.listdir(snapshot)) == expected_names
    assert versions == sorted(versions) and set(versions) == {2, 3}
    assert "ignored" not in caplog.text


def test_both_files_are_synced_before_either_is_renamed(workdir, monkeypatch):
    create_model(1).save("v")
    synced, old_inode = set(), Path("v").stat().st_ino

    def record_sync(descriptor):
        if Path("v").stat().st_ino == old_inode:
            synced.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr("fastw2v.io.atomic.sync_descriptor", record_sync)
    create_model(2).save("v")
    assert {Path(name).stat().st_ino for name in ("v", "v.fastw2v", ".")} <= synced


@pytest.mark.parametrize("error_number", [None, errno.ENOTSUP, errno.EIO])
def test_full_sync_is_used_where_it_exists(workdir, monkeypatch, error_number):
    """macOS is simulated."""
    calls = []

    def mock_fcntl(descriptor, command):
        assert command == fcntl.F_FULLFSYNC
        if error_number:
            raise OSError(error_number, os.strerror(error_number))
        calls.append(("full", stat.S_ISDIR(os.fstat(descriptor).st_mode)))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", mock_fcntl)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    if error_number == errno.EIO:
        with pytest.raises(FileError, match="cannot write"):
            create_model(1).save("v")
        assert not os.listdir()
    else:
        create_model(1).save("v")
        assert set(calls) == ({"fsync"} if error_number else {("full", False), ("full", True)})


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_stale_marker_lock_is_named(workdir, monkeypatch):
    def raise_unimplemented(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", raise_unimplemented)
    Path(".v.lock").write_text("4242\nanother-host\n")
    with pytest.raises(BusyError) as raised:
        create_model(1).save("v")
    Path(str(raised.value).rpartition("lock file ")[2]).unlink()
    create_model(1).save("v")
    assert sorted(os.listdir()) == ["v", "v.fastw2v"]
