"""Real mpiexec jobs, over shared memory and the loopback interface."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

import fastw2v

MPIEXEC = [Path(sys.executable).with_name("mpiexec"), "-hosts", "127.0.0.1", "-iface", "lo"]
if sys.platform == "darwin":
    MPIEXEC[-1] = "lo0"
LOOPBACK_ENVIRONMENT = {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": MPIEXEC[-1]}


@contextmanager
def start_mpi_job(rank_count, *command, **options):
    source_directory = str(Path(fastw2v.__file__).parents[1])
    with subprocess.Popen(
        list(map(str, [*MPIEXEC, "-launcher", "fork", "-n", rank_count, *command])),
        env=os.environ | LOOPBACK_ENVIRONMENT | {"PYTHONPATH": source_directory},
        stdin=subprocess.DEVNULL,
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    ) as launcher:
        try:
            yield launcher
        finally:
            if launcher.poll() is None:
                for process in psutil.Process(launcher.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                launcher.kill()


def run_mpi_job(rank_count, *command, **options):
    with start_mpi_job(rank_count, *command, **options) as launcher:
        _, stderr = launcher.communicate(timeout=300)
    return launcher.returncode, stderr
