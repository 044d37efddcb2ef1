"""Benchmark token counting, table reading and phrase detection."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
from quality import EXISTING_FILE, create_gensim_option
from trainers import FASTW2V_COMMAND, time_gensim

from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.corpus.reader import read_corpus

THREADS = 2
MIN_COUNT = 5


def measure_rows(
    corpus: Path, gensim_python: Path, word2phrase: Path | None
) -> list[tuple[str, float, float]]:
    """Return (name, fastw2v's seconds, the baseline's seconds) rows, with a warm compile cache."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        # word2phrase limits paths to 60 bytes, so both programs get short ones.
        (directory / "corpus").symlink_to(corpus.resolve())
        (directory / "warm-up").write_text("a b c d e\n" * 10)
        rows = [
            (
                "read, count and encode, against gensim's count",
                *_time_counting(directory, gensim_python),
            )
        ]
        rows += _time_tables(directory)
        if word2phrase is not None:
            rows.append(("phrases, against word2phrase", *_time_phrases(directory, word2phrase)))
    return rows


def _time_call(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def _time_counting(directory: Path, gensim_python: Path) -> tuple[float, float]:
    """Time `read_corpus` and gensim's `scan_vocab`, which counts but does not encode."""

    def read_file(name: str) -> None:
        settings = TextSettings(), VocabularySettings(min_count=MIN_COUNT)
        read_corpus(directory / name, *settings, temp_dir=directory, threads=THREADS).close()

    read_file("warm-up")
    setup = f"model = Word2Vec(min_count={MIN_COUNT}, workers={THREADS})"
    statement = "model.scan_vocab(corpus_file=arguments[0])"
    our_seconds = _time_call(lambda: read_file("corpus"))
    return our_seconds, time_gensim(gensim_python, setup, statement, directory / "corpus")


def _time_tables(directory: Path) -> list[tuple[str, float, float]]:
    """Time reading the corpus from a column of each table format, and as plain text."""
    import pandas as pd

    def time_read(name: str, field: str | None) -> float:
        settings = TextSettings(field=field), VocabularySettings(min_count=MIN_COUNT)
        return _time_call(
            lambda: read_corpus(
                directory / name, *settings, temp_dir=directory, threads=THREADS
            ).close()
        )

    table = pd.DataFrame(
        {"text": (directory / "corpus").read_text("utf-8").split("\n")}
    ).reset_index()
    table.to_json(directory / "JSONL", orient="records", lines=True)
    table.to_parquet(directory / "Parquet")
    table.to_csv(directory / "CSV", index=False)
    return [
        (
            f"read a {name} column, against plain text",
            time_read(name, "text"),
            time_read("corpus", None),
        )
        for name in ("JSONL", "Parquet", "CSV")
    ]


def _time_phrases(directory: Path, word2phrase: Path) -> tuple[float, float]:
    """Time both programs as whole processes, at the defaults that they share."""

    def time_command(*command: str | Path | int) -> float:
        arguments = list(map(str, command))
        return _time_call(
            lambda: subprocess.run(arguments, cwd=directory, check=True, capture_output=True)
        )

    our_command = [*FASTW2V_COMMAND, "phrases", "--threads", THREADS, "-o", "ours"]
    time_command(*our_command, "warm-up")
    peer_command = [word2phrase.resolve(), "-train", "corpus", "-output", "theirs"]
    return (
        time_command(*our_command, "corpus", "--threshold", 100, "--min-count", MIN_COUNT),
        time_command(*peer_command, "-threshold", 100, "-min-count", MIN_COUNT),
    )


@click.command()
@click.argument("corpus", type=EXISTING_FILE)
@click.argument("word2phrase", type=EXISTING_FILE, required=False)
@create_gensim_option(required=True)
def main(**arguments):
    for row, our_seconds, peer_seconds in measure_rows(**arguments):
        print(
            f"{row}: {our_seconds:.2f} s, {peer_seconds:.2f} s, {peer_seconds / our_seconds:.1f}x"
        )


if __name__ == "__main__":
    main()
