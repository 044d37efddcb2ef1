"""Times fastw2v alone over a range of settings and corpus shapes, to reveal performance cliffs.

usage: python benchmarks/sweep.py CORPUS [OTHER_CORPUS...]
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from quality import print_header, print_row
from trainers import Workload, copy_prefix, measure_matmul_flops, measure_process

SETTINGS = {"dim": (50, 128, 300, 512), "window": (2, 15), "negative": (2, 10, 20)}
LARGE_VOCABULARY = 2_000_000


def reshape_corpus(corpus: Path, path: Path, shape: str) -> Path:
    serial = 0
    with corpus.open("rb") as lines, path.open("wb") as out:
        for words in map(bytes.split, lines):
            if shape == "two-word lines":
                out.writelines(b" ".join(words[i : i + 2]) + b"\n" for i in range(0, len(words), 2))
            elif shape == "one line":
                out.write(b" ".join(words) + b" ")
            else:  # every other word is replaced by a synthetic one
                count = len(words[::2])
                words[::2] = [
                    b"w%d" % (n * 7919 % LARGE_VOCABULARY) for n in range(serial, serial + count)
                ]
                serial += count
                out.write(b" ".join(words) + b"\n")
    return path


def iter_cases(
    corpus: Path, others: list[Path], directory: Path
) -> Iterator[tuple[str, Path, dict, list]]:
    yield "default settings", corpus, {}, []
    for name, values in SETTINGS.items():
        for value in values:
            yield f"--{name} {value}", corpus, {name: value}, []
    yield "1,000 words", corpus, {}, ["--max-vocab", 1000]
    for shape in ("2 million words", "two-word lines", "one line"):
        changes = {"min_count": 1} if shape == "2 million words" else {}
        yield shape, reshape_corpus(corpus, directory / "shaped.txt", shape), changes, []
    yield "1 MB, 5 epochs", directory / "start.txt", {"epochs": 5}, []
    for other in others:
        yield other.name, other, {}, []


def main(corpus: Path, *others: Path) -> None:
    limit = measure_matmul_flops(Workload.threads)
    print_header("one epoch of skip-gram", "seconds", "words/s", "GFLOP/s", "of NumPy's", "MB")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        files = directory / "ours.bin", directory / "report.json"
        measure_process(
            Workload().build_fastw2v_command(
                copy_prefix(corpus, 1_000_000, directory / "start.txt"), *files
            )
        )
        for name, path, changes, options in iter_cases(corpus, list(others), directory):
            work = Workload(**{"epochs": 1} | changes)
            command = work.build_fastw2v_command(path, *files)
            seconds, peak = measure_process([*command, *options])
            report = json.loads(files[1].read_text())
            training = report["seconds"]["train"]
            words = report["corpus_tokens"] * work.epochs / training
            flop_rate = work.count_flops(report) / training
            speeds = f"{words / 1e6:.1f}M", f"{flop_rate / 1e9:.0f}", f"{flop_rate / limit:.0%}"
            print_row(name, f"{seconds:.1f}", *speeds, f"{peak / 1e6:.0f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
