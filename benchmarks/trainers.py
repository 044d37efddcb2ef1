"""Each trainer's command line for a workload, and measurement of whole processes."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

FASTW2V_COMMAND = [sys.executable, "-m", "fastw2v"]
GENSIM_TRAIN_SCRIPT = """
import sys
from ast import literal_eval
from gensim.models import Word2Vec
model = Word2Vec(corpus_file=sys.argv[1], **literal_eval(sys.argv[3]))
model.wv.save_word2vec_format(sys.argv[2], binary=True)
"""
GENSIM_TIMER_SCRIPT = """
import sys, time
from gensim.models import KeyedVectors, Word2Vec
setup, statement, *arguments = sys.argv[1:]
exec(setup)
time.sleep(0.2)  # BLAS threads spin for a while after the setup
start = time.perf_counter()
exec(statement)
print(time.perf_counter() - start)
"""
MATMUL_SCRIPT = """
import timeit, numpy
a = numpy.ones((3000, 3000), numpy.float32)
print(2 * 3000**3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=4)))
"""
SAMPLE = 1e-3
WARM_UP_BYTES = 4_000_000  # enough tokens for the defaults to use per-row learning rates
RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Workload:
    arch: str = "skipgram"
    loss: str = "negative"
    dim: int = 100
    window: int = 5
    negative: int = 5
    epochs: int = 5
    threads: int = 2
    min_count: int = 5

    @property
    def learning_rate(self) -> float:
        return 0.05 if self.arch == "cbow" else 0.025

    @property
    def hierarchical(self) -> int:
        return int(self.loss == "hierarchical")

    def build_fastw2v_command(self, corpus: Path, output: Path, report: Path) -> list:
        options = vars(self) | {"lr": self.learning_rate, "sample": SAMPLE}
        options["min-count"] = options.pop("min_count")
        options["export"] = "input"  # the matrix that the other trainers export
        return [
            *FASTW2V_COMMAND,
            "train",
            corpus,
            "-o",
            output,
            "--report",
            report,
            *_format_flags("--", options),
        ]

    def build_gensim_command(self, python: Path, corpus: Path, output: Path) -> list:
        options = {
            "sg": int(self.arch == "skipgram"),
            "hs": self.hierarchical,
            "negative": 0 if self.hierarchical else self.negative,
            "vector_size": self.dim,
            "window": self.window,
            "epochs": self.epochs,
            "workers": self.threads,
            "alpha": self.learning_rate,
            "sample": SAMPLE,
            "min_count": self.min_count,
        }
        return [python, "-c", GENSIM_TRAIN_SCRIPT, corpus, output, options]

    def build_word2vec_c_command(self, program: Path, corpus: Path, output: Path) -> list:
        options = {
            "train": corpus,
            "output": output,
            "binary": 1,
            "cbow": int(self.arch == "cbow"),
            "hs": self.hierarchical,
            "negative": 0 if self.hierarchical else self.negative,
            "size": self.dim,
            "window": self.window,
            "iter": self.epochs,
            "threads": self.threads,
            "alpha": self.learning_rate,
            "sample": SAMPLE,
            "min-count": self.min_count,
            "debug": 0,
        }
        return [program, *_format_flags("-", options)]

    def count_flops(self, report: dict) -> float:
        """Return the FLOP count of skip-gram with negative sampling: three products per pair."""
        pairs = sum(epoch["predictions"] for epoch in report["epochs"]) * (1 + self.negative)
        return 3 * 2 * self.dim * pairs


def _format_flags(dashes: str, options: dict) -> list:
    return [word for name, value in options.items() for word in (dashes + name, value)]


def build_mpi_command(rank_count: int, command: list) -> list:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    return [mpiexec, "-n", rank_count, *command, "--distributed"]


def measure_process(command: list, directory: str | None = None) -> tuple[float, int]:
    """Return seconds and peak RSS in bytes. The child inherits this process's peak RSS."""
    # An installed package has cached bytecode, so a checkout must be allowed to cache its own.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, cwd=directory, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command[0]} failed:\n{log.read()[-2000:].decode(errors='replace')}")
    return seconds, usage.ru_maxrss * RSS_UNIT_BYTES


class PausableProcess:
    """Runs `command` only during `run_for`, so that other measurements can be spread through it."""

    def __init__(self, command: list) -> None:
        self._process = subprocess.Popen(_make_paths_absolute(command))
        self._process.send_signal(signal.SIGSTOP)
        self.seconds, self.peak_bytes, self.is_finished = 0.0, 0, False

    def run_for(self, seconds: float) -> None:
        if self.is_finished:
            return
        process, start = self._process, time.perf_counter()
        os.kill(process.pid, signal.SIGCONT)
        while not self.is_finished and time.perf_counter() - start < seconds:
            time.sleep(0.005)
            self.is_finished, status, usage = os.wait4(process.pid, os.WNOHANG)
        self.seconds += time.perf_counter() - start
        if not self.is_finished:
            os.kill(process.pid, signal.SIGSTOP)
            return
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{process.args} failed")
        self.peak_bytes = usage.ru_maxrss * RSS_UNIT_BYTES

    def close(self) -> None:
        self._process.kill()


def measure_peer_process(command: list) -> tuple[float, int]:
    """Call `measure_process` in a temporary directory, since some trainers create files."""
    with tempfile.TemporaryDirectory() as directory:
        return measure_process(_make_paths_absolute(command), directory)


def time_gensim(python: Path, setup: str, statement: str, *arguments: object) -> float:
    """Time `statement` after `setup` in gensim's interpreter. Both can read `arguments`."""
    command = _make_paths_absolute(
        [python, "-c", GENSIM_TIMER_SCRIPT, setup, statement, *arguments]
    )
    with tempfile.TemporaryDirectory() as directory:
        return float(subprocess.check_output(command, cwd=directory))


def _make_paths_absolute(command: list) -> list[str]:
    # Not `resolve`: a virtual environment's interpreter is a symbolic link.
    return [str(word.absolute() if isinstance(word, Path) else word) for word in command]


def measure_matmul_flops(threads: int) -> float:
    """Return the FLOPS of a large float32 matrix product, this machine's practical peak."""
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    command = [sys.executable, "-c", MATMUL_SCRIPT]
    return float(subprocess.check_output(command, env=os.environ | limits))


def copy_prefix(corpus: Path, size: int, path: Path) -> Path:
    """Copy about the first `size` bytes of `corpus` to `path`, ending at a token boundary."""
    with corpus.open("rb") as file:
        path.write_bytes(file.read(size).rsplit(None, 1)[0] + b"\n")
    return path
