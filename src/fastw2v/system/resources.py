"""The cores, memory, disk space and directories that are available to this process."""

import math
import os
import resource
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fastw2v.errors import FileError, TrainingError
from fastw2v.system.paths import StrPath, is_stream

_PROCESS_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def count_usable_cores() -> int:
    """Return the number of cores that the CPU affinity and cgroup quotas allow."""
    cores = os.process_cpu_count()
    quotas = _iter_cgroup_limits("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def _iter_cgroup_limits(
    controller: str, v1_files: list[str], v2_files: list[str]
) -> Iterator[list[int]]:
    """Yield the integers in the limit files of the process's cgroup and each of its ancestors.

    Slurm and systemd set limits on intermediate cgroups. In a container, the root has the limit.
    """
    paths: dict[str, str] = {}
    with suppress(OSError):
        for line in os.fsdecode(_PROCESS_CGROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            paths |= dict.fromkeys(controllers.split(","), path)
    for hierarchy, names in ((controller, v1_files), ("", v2_files)):
        leaf = Path(paths.get(hierarchy, "").lstrip("/"))
        for group in (leaf, *leaf.parents):
            files = [_CGROUP_ROOT / hierarchy / group / name for name in names]
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield [int(field) for file in files for field in file.read_text().split()]


def get_work_directory(output: StrPath | None) -> Path:
    """Return the directory for large temporary files: that of `output`, as /tmp is often tmpfs."""
    import tempfile

    if output is not None and not is_stream(output):
        return Path(output).resolve().parent
    return Path.cwd() if os.access(".", os.W_OK) else Path(tempfile.gettempdir())


def check_memory(size: int, description: str, hint: str) -> None:
    """Raise TrainingError if allocating `size` bytes for `description` would exhaust memory."""
    import psutil  # lazy, since queries import this module only to count cores

    usage = psutil.Process().memory_info()
    free = [psutil.virtual_memory().available + psutil.swap_memory().free]
    for limits in _iter_cgroup_limits("memory", ["memory.limit_in_bytes"], ["memory.max"]):
        free += [limit - usage.rss for limit in limits]
    address_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_limit != resource.RLIM_INFINITY:
        free.append(address_limit - usage.vms)
    if size > min(free):
        raise TrainingError(
            f"{description} needs {_format_size(size)} of memory, "
            f"and {_format_size(min(free))} is free; {hint}"
        )


def release_freed_memory() -> None:
    """Return freed memory to the OS. glibc keeps it in per-thread arenas, even of ended threads."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def check_disk_space(path: Path, size: int) -> None:
    """Raise FileError if there is no space for a file of `size` bytes at `path`."""
    if size > (free := _get_free_bytes(path.resolve().parent)):
        raise FileError(
            f"{path} needs {_format_size(size)} of disk, and {_format_size(free)} is free"
        )


def check_directory_space(directory: StrPath, size: int, description: str, hint: str) -> None:
    """Raise FileError if `directory` cannot hold `size` more bytes."""
    if size > (free := _get_free_bytes(directory)):
        raise FileError(
            f"{description} needs {_format_size(size)} of disk in {directory}, "
            f"and {_format_size(free)} is free; {hint}"
        )


def _get_free_bytes(directory: StrPath) -> float:
    disk = shutil.disk_usage(directory)
    return disk.free if disk.free or disk.total else math.inf  # ramfs and some FUSE mounts give 0


def _format_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size, 0) / 1e6:,.1f} MB"


def get_cache_directory() -> Path:
    """Return the directory that caches compiled kernels and dictionaries between runs."""
    import platformdirs

    if directory := os.environ.get("FASTW2V_CACHE"):
        return Path(directory)
    # Without a home directory, platformdirs raises or returns `~`, depending on its version.
    with suppress(RuntimeError):
        if (path := platformdirs.user_cache_path("fastw2v")).is_absolute():
            return path
    raise FileNotFoundError("there is no home directory")
