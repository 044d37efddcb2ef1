"""Core, memory and disk limits, and multithreaded BLAS jobs."""

import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from fastw2v.errors import FileError, TrainingError
from fastw2v.system import blas, resources

FORK_DURING_SEARCH_SCRIPT = """
import os, signal, sys, threading, numpy as np, fastw2v
from fastw2v.system import blas

signal.alarm(100)
blas.count_usable_cores = lambda: 2
vectors = fastw2v.Vectors(range(4000), np.random.default_rng(0).random((4000, 100)))
done = threading.Event()

def search():
    while not done.is_set():
        vectors.similar_many(range(int(sys.argv[1])))

threading.Thread(target=search).start()
statuses = []
while len(statuses) < 10 and not any(statuses):
    done.wait(0.005)
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(len(vectors.similar_many(range(200))) != 200)
    statuses.append(os.waitpid(child, 0)[1])
done.set()
sys.exit(any(statuses))
"""


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    def write_files(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "_PROCESS_CGROUPS", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return write_files


@pytest.mark.parametrize("limited_group", ["", "job/", "job/step/"])
@pytest.mark.parametrize(
    ("membership", "name", "unlimited"),
    [
        ("0::/job/step", "{}memory.max", "max"),
        ("4:memory:/job/step\n0::/", "memory/{}memory.limit_in_bytes", 2**63 - 4096),
    ],
)
def test_check_memory_uses_lowest_ancestor_cgroup_limit(
    write_cgroups, membership, name, unlimited, limited_group
):
    files = {name.format(group): unlimited for group in ("", "job/", "job/step/")}
    write_cgroups(membership, files | {name.format("other/"): 1000})
    resources.check_memory(10**6, "the model", "")
    write_cgroups(membership, {name.format(limited_group): 10**6})
    with pytest.raises(TrainingError, match=r"needs 1\.0 MB"):
        resources.check_memory(10**6, "the model", "")


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100", "a/cpu.max": "250 100"}, 3),
        ("0::/a", {"a/cpu.max": "9900 100"}, 8),
        ("1:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": 50, "cpu/cpu.cfs_period_us": 100}, 1),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 8),
    ],
)
def test_core_count_respects_affinity_and_quota(
    write_cgroups, monkeypatch, membership, files, cores
):
    write_cgroups(membership, files)
    assert resources.count_usable_cores() == blas.get_blas_thread_count() == cores
    for value, max_threads in (("2", 2), ("2,4", 2), ("64", 64), ("", 64)):
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        assert blas.get_blas_thread_count() == min(cores, max_threads)


def test_disk_check_accepts_file_system_reporting_zero_size(tmp_path, monkeypatch):
    disk = SimpleNamespace(total=0, free=0)
    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)
    resources.check_disk_space(tmp_path / "out", 100)
    disk.total = 10**9
    with pytest.raises(FileError, match="of disk"):
        resources.check_disk_space(tmp_path / "out", 100)


def test_each_worker_sets_thread_local_blas_limit(monkeypatch):
    state = threading.local()

    def limit(limits):
        state.threads = limits
        return SimpleNamespace(restore_original_limits=vars(state).clear)

    monkeypatch.setattr(blas, "_get_blas_controller", lambda: SimpleNamespace(limit=limit))
    monkeypatch.setattr(blas, "get_blas_thread_count", lambda: 2)
    assert blas.map_blas_jobs(lambda _: getattr(state, "threads", 8), range(4)) == [1] * 4
    assert not vars(state)


@pytest.mark.parametrize("batch_size", [50, 400])  # uses BLAS threads, or the thread pool
def test_fork_during_search_does_not_deadlock(batch_size):
    subprocess.run([sys.executable, "-c", FORK_DURING_SEARCH_SCRIPT, str(batch_size)], check=True)
