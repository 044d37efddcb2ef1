"""Detection of the MPI launcher and its CPU binding, without importing MPI."""

import logging
import os
import socket
import stat
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from fastw2v.errors import SettingError

log = logging.getLogger(__name__)

# Set by MPICH and its derivatives, Open MPI, MVAPICH and srun. (SLURM_NTASKS is set outside srun.)
_SIZE_VARIABLES = (
    "PMI_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
# prterun and `mpiexec -pmi-port` set only the process's own rank.
_RANK_VARIABLES = ("PMIX_RANK", "PMI_ID")
_LAUNCHER_NAMES = ("mpiexec", "mpirun", "prterun", "orterun", "srun")


class LaunchInfo(NamedTuple):
    min_rank_count: int = 1
    variable: str = ""  # the environment variable that gave the count

    @property
    def rank_count_text(self) -> str:
        suffix = " or more" if self.variable in _RANK_VARIABLES else ""
        return f"{self.min_rank_count}{suffix}"


def detect_mpi_launch() -> LaunchInfo:
    for name in (*_SIZE_VARIABLES, *_RANK_VARIABLES):
        if os.environ.get(name, "").isdecimal() and not _is_interactive_shell_variable(name):
            return LaunchInfo(int(os.environ[name]) + (name in _RANK_VARIABLES), name)
    return LaunchInfo()


def _is_interactive_shell_variable(variable: str) -> bool:
    """Return whether `variable` comes from `srun --pty bash`, whose commands run on one task."""
    is_from_srun = variable.startswith("SLURM") or (
        variable == "PMI_SIZE" and "PMI_JOBID" in os.environ
    )
    return (
        is_from_srun
        and "SLURM_PTY_PORT" in os.environ
        and os.environ.get("SLURM_PROCID", "0") == "0"
    )


def reject_uncoordinated_ranks() -> None:
    """Raise if a launcher started several ranks, which would all train and write the output."""
    launch = detect_mpi_launch()
    if launch.min_rank_count > 1:
        raise SettingError(
            f"started as one of {launch.rank_count_text} ranks, which train together only with "
            "`fastw2v train --distributed`.\nFor separate runs, each with its own output, set "
            f"{launch.variable}={0 if launch.variable in _RANK_VARIABLES else 1}"
        )


def has_launcher_terminal() -> bool:
    """Return whether stderr is a pipe to a local launcher whose own stderr is a terminal."""
    if detect_mpi_launch().variable:
        import psutil

        with suppress(OSError, psutil.Error):
            for parent in psutil.Process().parents() if stat.S_ISFIFO(os.fstat(2).st_mode) else ():
                if parent.name().startswith(_LAUNCHER_NAMES):
                    target = Path(f"/proc/{parent.pid}/fd/2").readlink()
                    return str(target).startswith(("/dev/pts/", "/dev/tty"))
    return False


class CpuAffinity(NamedTuple):
    host: str
    host_core_count: int
    cores: frozenset[int]  # the affinity mask

    @classmethod
    def from_current_process(cls) -> Self:
        count = os.cpu_count() or 1
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(count)
        return cls(socket.gethostname(), count, frozenset(cores))


def warn_about_cpu_binding(affinities: list[CpuAffinity], thread_count: int | None) -> None:
    """Warn if a host's ranks leave half its cores idle, unless `thread_count` needs no more."""
    used_cores: dict[str, set[int]] = {}
    for affinity in affinities:
        used_cores.setdefault(affinity.host, set()).update(affinity.cores)
    for rank, (host, host_core_count, cores) in enumerate(affinities):
        needs_more_cores = thread_count is None or thread_count > len(cores)
        if needs_more_cores and 2 * len(used_cores[host]) <= host_core_count:
            log.warning(
                "rank %d may use only %d of its host's %d cores; for more, give mpiexec "
                "--bind-to none, or srun --cpus-per-task",
                rank,
                len(cores),
                host_core_count,
            )
            return
