"""The part of `fastw2v train` that more cores would not shorten, by phase.

Run: python benchmarks/serial.py CORPUS [--threads 16] [--runs 5] [--against OTHER_CHECKOUT]

It reads CPU clocks, so it does not need many cores. A phase's serial time is that of its busiest
thread, which is a lower bound: threads also wait for the GIL and for the
disk. The wall time shows those waits, on an idle machine that has a core for each thread.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

PHASES = (
    "imports and setup",
    "reading and counting",
    "vocabulary and encoding",
    "initialising",
    "training",
    "fingerprint and writing",
)

# Runs in a new interpreter, so that its import time is measured.
PROBE = """
import atexit, sys, threading, time

threads, timestamps = [], {}

def record_timestamp(name):
    timestamps[name] = time.perf_counter(), time.thread_time(), time.process_time()

def run_thread(thread, run=threading.Thread.run):
    start = time.perf_counter()
    run(thread)
    threads.append((start, time.thread_time(), thread.daemon))

def print_report():
    record_timestamp("end")
    import json
    print(json.dumps([list(timestamps.values()), threads]))

atexit.register(print_report)
threading.Thread.run = run_thread
record_timestamp("start")
timestamps["start"] = timestamps["start"][0], 0, 0
import fastw2v.cli

def record_progress(self, phase, *arguments, init=fastw2v.Progress.__init__, **keywords):
    init(self, phase, *arguments, **keywords)
    if phase == "training" and phase not in timestamps:
        record_timestamp("prepared")
    record_timestamp(phase)

def record_first_read(event, arguments):
    if event == "open" and "imported" not in timestamps and str(arguments[0]) == sys.argv[2]:
        record_timestamp("imported")

sys.addaudithook(record_first_read)
fastw2v.Progress.__init__ = record_progress
fastw2v.cli.main(sys.argv[1:])
"""


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_phases(
    checkout: Path, corpus: Path, threads: int
) -> dict[str, tuple[float, float, float]]:
    """Return each phase's serial, CPU and wall seconds. Subsampling skips most of the training."""
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    options = f"--epochs 1 --sample 1e-6 --threads {threads} -q".split()
    with tempfile.TemporaryDirectory() as directory:
        command = [
            sys.executable,
            "-c",
            PROBE,
            "train",
            corpus.resolve(),
            "-o",
            f"{directory}/v.bin",
            *options,
        ]
        start_seconds = get_child_cpu_seconds()
        timestamps, worker_times = json.loads(subprocess.check_output(command, env=environment))
        end, total_seconds = time.perf_counter(), get_child_cpu_seconds() - start_seconds
    rows = {}
    for phase, before, after in zip(PHASES, timestamps, timestamps[1:], strict=False):
        wall, main, total = (b - a for a, b in zip(before, after, strict=True))
        started = [thread[1:] for thread in worker_times if before[0] < thread[0] < after[0]]
        # The main thread waits for a daemon thread, in which 0.1.0 loads compiled code.
        waiting = sum(seconds for seconds, is_daemon in started if is_daemon)
        busiest = max([main, *(seconds for seconds, is_daemon in started if not is_daemon)])
        rows[phase] = busiest + waiting, total, wall
    del rows["training"]
    rows["exit"] = (total_seconds - timestamps[-1][2],) * 2 + (end - timestamps[-1][0],)
    return rows | {"all": tuple(map(sum, zip(*rows.values(), strict=True)))}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--against", type=Path)
    arguments = parser.parse_args()
    checkouts = {"": Path(__file__).resolve().parents[1]}
    if arguments.against:
        checkouts[f"{arguments.against.name}: "] = arguments.against.resolve()
    _, *runs = (  # the first fills the caches
        [
            measure_phases(checkout, arguments.corpus, arguments.threads)
            for checkout in checkouts.values()
        ]
        for _ in range(arguments.runs + 1)
    )
    columns = [f"{name}{clock}, s" for name in checkouts for clock in ("serial", "CPU", "wall")]
    print(f"| phase, on {arguments.threads} threads |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for phase in runs[0][0]:
        samples = [[value for rows in run for value in rows[phase]] for run in runs]
        cells = (f"{median(column):.3f}" for column in zip(*samples, strict=True))
        print(f"| {phase} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
