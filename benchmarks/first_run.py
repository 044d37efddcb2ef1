"""The first run of each mode, which compiles, and then the serial time of a cached run.

Run: python benchmarks/first_run.py SMALL_CORPUS [--serial LARGE_CORPUS] [--against OTHER_CHECKOUT]

The modes run in order on one cache that starts empty, as a new user's would. `--serial` adds the
table of serial.py. CPU time includes both training threads, so it exceeds an idle machine's wall
time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trainers import RSS_UNIT_BYTES

MODES = {
    "first run": "",
    "the same, cached": "",
    "subwords, deterministic": "--subwords --seed 1",
    "CBOW, hierarchical": "--arch cbow --loss hierarchical",
}
COLUMNS = ("wall, s", "CPU, s", "peak MB")


def measure_command(checkout: Path, cache: Path, *arguments: str) -> tuple[float, float, float]:
    """Return the COLUMNS of one Python process."""
    environment = os.environ | {"PYTHONPATH": str(checkout / "src"), "FASTW2V_CACHE": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{' '.join(arguments)} failed in {checkout}")
    peak_megabytes = usage.ru_maxrss * RSS_UNIT_BYTES / 1e6
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_megabytes


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus")
    parser.add_argument("--serial", metavar="LARGE_CORPUS")
    parser.add_argument("--against", type=Path)
    arguments = parser.parse_args()
    checkouts = {"": Path(__file__).resolve().parents[1]}
    if arguments.against:
        checkouts[f"{arguments.against.name}: "] = arguments.against.resolve()

    columns = [name + column for name in checkouts for column in COLUMNS]
    columns += ["wall ratio"] * bool(arguments.against)
    print("| run, on 2 threads |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    with tempfile.TemporaryDirectory() as directory:
        caches = {path: Path(directory, str(i)) for i, path in enumerate(checkouts.values())}
        for checkout, cache in caches.items():  # as pip does when it installs
            measure_command(checkout, cache, "-m", "compileall", "-q", str(checkout / "src"))
        for mode, options in MODES.items():
            command = ["-m", "fastw2v", "train", arguments.corpus, *options.split()]
            command += ["--tokenizer", "words", "--lowercase", "--threads", "2", "-q"]
            results = [
                measure_command(checkout, cache, *command, "-o", f"{cache}-{mode}.bin")
                for checkout, cache in caches.items()
            ]
            cells = [f"{wall:.2f} | {cpu:.2f} | {memory:.0f}" for wall, cpu, memory in results]
            cells += [f"{wall / results[0][0]:.1f}x" for wall, *_ in results[1:]]
            print(f"| {mode} |", " | ".join(cells), "|", flush=True)

        if arguments.serial:
            print(flush=True)
            script = str(Path(__file__).with_name("serial.py"))
            against = [f"--against={arguments.against}"] if arguments.against else []
            checkout = checkouts[""]
            measure_command(
                checkout, caches[checkout], script, arguments.serial, "--runs=3", *against
            )


if __name__ == "__main__":
    main()
