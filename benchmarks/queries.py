"""Benchmarks of vector files and queries against gensim."""

import compileall
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import click
import numpy as np
from quality import EXISTING_FILE, create_gensim_option
from trainers import FASTW2V_COMMAND, measure_peer_process, time_gensim

import fastw2v

TimingRow = tuple[str, float, float]  # job name, fastw2v's seconds, gensim's seconds

GENSIM_SIMILAR = """
import sys
from gensim.models import KeyedVectors
print(KeyedVectors.load_word2vec_format(sys.argv[1], binary=True).most_similar(sys.argv[2]))
"""
GENSIM_LOAD = "vectors = KeyedVectors.load_word2vec_format(arguments[0], binary=True, limit={})"
TOP = 10
RESTRICT = 30_000


def benchmark_queries(
    model: Path, questions: Path, gensim_python: Path, quick: bool
) -> list[TimingRow]:
    """Time each job on the binary file `model`. With `quick`, jobs are smaller and run once."""
    compileall.compile_dir(Path(fastw2v.__file__).parent, quiet=2)  # as pip did for gensim
    vectors = fastw2v.load(model)
    load = GENSIM_LOAD.format(None)
    repeats = 1 if quick else 3
    word = "king" if "king" in vectors else vectors.words[len(vectors) // 100]
    count = 2_000 if quick else 10_000
    words = [
        vectors.words[row] for row in np.random.default_rng(1).integers(len(vectors), size=count)
    ]
    results = _benchmark_text_format(model, gensim_python, 20_000 if quick else None, repeats)
    results += _time_alternately(
        3 * repeats,
        lambda: measure_peer_process([gensim_python, "-c", GENSIM_SIMILAR, model, word])[0],
        {
            f"similar {word}, whole process": lambda: _run_command(
                *FASTW2V_COMMAND, "similar", "-m", model, word
            )
        },
    )
    with subprocess.Popen(
        [*FASTW2V_COMMAND, "similar", "-m", model], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        result_count = min(TOP, len(vectors) - 1)
        _send_queries(process, [word], result_count)  # the model is loaded once this is answered
        setup = f"{load}; vectors.most_similar({word!r})"
        statement = f"[vectors.most_similar(word, topn={TOP}) for word in arguments[1:]]"
        results += _time_alternately(
            repeats,
            lambda: time_gensim(gensim_python, setup, statement, model, *words),
            {
                f"{count:,} similar queries, Python": lambda: vectors.similar_many(words, TOP),
                f"{count:,} similar queries, loop": lambda: [
                    vectors.similar(w, TOP) for w in words
                ],
                f"{count:,} similar queries, pipe": lambda: _send_queries(
                    process, words, result_count
                ),
            },
        )
    statement = f"vectors.evaluate_word_analogies(arguments[1], restrict_vocab={RESTRICT})"
    return results + _time_alternately(
        repeats,
        lambda: time_gensim(gensim_python, load, statement, model, questions),
        {f"evaluate, top {RESTRICT:,}": lambda: vectors.evaluate(questions, restrict=RESTRICT)},
    )


def _benchmark_text_format(
    model: Path, gensim_python: Path, limit: int | None, repeats: int
) -> list[TimingRow]:
    vectors = fastw2v.load(model, limit=limit)
    load, write = GENSIM_LOAD.format(limit), "vectors.save_word2vec_format(arguments[1])"
    read = "KeyedVectors.load_word2vec_format(arguments[0])"
    shape = f"{len(vectors):,} x {vectors.dim}"
    with tempfile.TemporaryDirectory() as directory:
        fastw2v_file, gensim_file = Path(directory, "fastw2v.txt"), Path(directory, "gensim.txt")
        return _time_alternately(
            repeats,
            lambda: time_gensim(gensim_python, load, write, model, gensim_file),
            {f"write {shape} as text": lambda: vectors.save(fastw2v_file)},
        ) + _time_alternately(
            repeats,
            lambda: time_gensim(gensim_python, "", read, gensim_file),
            {f"read {shape} as text": lambda: fastw2v.load(gensim_file)},
        )


def benchmark_bulk_commands(model: Path, corpus: Path, quick: bool) -> list[tuple[str, float]]:
    """Return the median seconds of each job that has no gensim equivalent."""
    vectors, rng = fastw2v.load(model), np.random.default_rng(1)
    count, k = (20_000, 1_000) if quick else (200_000, 10_000)
    k = min(k, len(vectors) // 2)
    with tempfile.TemporaryDirectory() as directory, corpus.open("rb") as text:
        lines, pairs, features = (Path(directory, name) for name in ("lines", "pairs", "f.npy"))
        lines.write_bytes(b"".join(islice(text, count)))
        row_pairs = rng.integers(len(vectors), size=(count, 2)).tolist()
        pairs.write_text("".join(f"{vectors.words[a]}\t{vectors.words[b]}\n" for a, b in row_pairs))

        def run_piped(source: Path, *arguments: str | Path) -> None:
            with source.open("rb") as stdin:
                command = [*FASTW2V_COMMAND, *arguments, "-q", "-m", model]
                process = subprocess.run(command, stdin=stdin, stdout=subprocess.DEVNULL)
            assert process.returncode in (0, 1)  # 1 if a line has no known word

        jobs = {
            f"embed {count:,} lines, npy": lambda: run_piped(lines, "embed", "-o", features),
            f"embed {count:,} lines, text": lambda: run_piped(lines, "embed"),
            f"similarity, {count:,} pairs, pipe": lambda: run_piped(pairs, "similarity"),
        }
        results = [
            (name, statistics.median(map(_measure_seconds, [job] * 3)))
            for name, job in jobs.items()
        ]
    times = [time.perf_counter()]
    vectors.cluster(k, iterations=3, progress=lambda _: times.append(time.perf_counter()))
    first, *_, last = np.diff(times)
    return [*results, (f"cluster -k {k:,}, start", first - last), ("and one iteration", last)]


def _time_alternately(
    repeats: int, time_peer: Callable[[], float], jobs: dict[str, Callable[[], object]]
) -> list[TimingRow]:
    """Alternate `time_peer` and `jobs`; return, for each job, the round with the median ratio."""
    rounds: dict[str, list[tuple[float, float, float]]] = {name: [] for name in jobs}
    for _ in range(repeats):
        peer_seconds = time_peer()
        for name, job in jobs.items():
            seconds = _measure_seconds(job)
            rounds[name].append((peer_seconds / seconds, seconds, peer_seconds))
    return [(name, *statistics.median_low(timings)[1:]) for name, timings in rounds.items()]


def _measure_seconds(job: Callable[[], object]) -> float:
    time.sleep(0.2)  # BLAS threads busy-wait briefly after the previous job
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _run_command(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _send_queries(process: subprocess.Popen, words: list[str], result_count: int) -> None:
    """Write `words` to `process`, and read `result_count` output lines for each."""

    def write_queries() -> None:
        process.stdin.write("".join(f"{word}\n" for word in words).encode())
        process.stdin.flush()

    threading.Thread(target=write_queries).start()
    pending_line_count = result_count * len(words)
    while pending_line_count > 0:
        if not (output := process.stdout.read1(1 << 20)):
            raise RuntimeError("fastw2v similar exited before answering every query")
        pending_line_count -= output.count(b"\n")


@click.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("questions", type=EXISTING_FILE)
@create_gensim_option(required=True)
@click.option("--quick", is_flag=True, help="Smaller jobs, each timed once.")
@click.option(
    "--corpus", type=EXISTING_FILE, help="Also time `embed`, `similarity` and `cluster` alone."
)
def main(model, questions, gensim_python, quick, corpus):
    """MODEL is a binary vector file, and QUESTIONS a file of analogies."""
    for name, seconds, peer_seconds in benchmark_queries(model, questions, gensim_python, quick):
        speedup = peer_seconds / seconds
        print(f"{name:36} {seconds:7.3f} s   gensim {peer_seconds:7.3f} s   {speedup:5.1f}x")
    for name, seconds in benchmark_bulk_commands(model, corpus, quick) if corpus else ():
        print(f"{name:36} {seconds:7.3f} s")


if __name__ == "__main__":
    main()
