"""Whole-process times of one search in a large model, and among a million embedded texts.

The vectors are random, since the time of an exact search does not depend on their values.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import fastw2v

SOURCE_DIRECTORY = Path(fastw2v.__file__).parents[1]
DIM = 100
LARGE_WORD_COUNT = 858_000
SMALL_WORD_COUNT = 98_273
TEXT_COUNT = 1_000_000
TEXT_LENGTH = 12


def create_model(word_count: int) -> fastw2v.Vectors:
    words = [f"word{row}" for row in range(word_count)]
    words[500:504] = "king", "oil", "prices", "rise"
    matrix = np.random.default_rng(word_count).random((word_count, DIM), np.float32) - 0.5
    return fastw2v.Vectors(words, matrix).with_tokenizer(tokenizer="words", lowercase=True)


def write_inputs(directory: Path) -> None:
    for name, word_count in [("large", LARGE_WORD_COUNT), ("million", TEXT_COUNT)]:
        vectors = create_model(word_count)
        vectors.save(directory / f"{name}.fastw2v")
        vectors.save(directory / f"{name}.bin")
    vectors = create_model(SMALL_WORD_COUNT)
    vectors.save(directory / "words.fastw2v")
    rows = np.random.default_rng(0).integers(20_000, size=(TEXT_COUNT, TEXT_LENGTH))
    with (directory / "texts.csv").open("w") as file:
        file.write("id,text\n")
        for index, row in enumerate(rows):
            file.write(f"t{index},{' '.join(map(vectors.words.__getitem__, row.tolist()))}\n")


def time_command(arguments: str, directory: Path, source: Path = SOURCE_DIRECTORY) -> np.ndarray:
    """Return the wall and CPU seconds of `fastw2v ARGUMENTS`, imported from `source`."""
    environment = os.environ | {
        "PYTHONPATH": str(source.resolve()),
        "PYTHONPYCACHEPREFIX": str(directory / "bytecode"),  # an installed package has bytecode
        "PYTHONDONTWRITEBYTECODE": "",
    }
    command = [sys.executable, "-m", "fastw2v", *arguments.split(), "-q"]
    start, start_cpu = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(command, cwd=directory, env=environment, stdout=subprocess.DEVNULL, check=True)
    return np.array([time.perf_counter() - start, sum(os.times()[2:4]) - start_cpu])


@click.command()
@click.option(
    "--baseline",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=SOURCE_DIRECTORY,
    help="The src directory of the release that reads the .bin file; by default this one.",
)
@click.option("--repeats", default=9, show_default=True)
def main(baseline: Path, repeats: int) -> None:
    """Print the median times, and the median of the ratios in alternating runs."""
    text_search = "similar oil,prices,rise -m words.fastw2v --in texts.fastw2v"
    comparisons = [
        ("similar king -m large.fastw2v", "similar king -m large.bin", baseline),
        (text_search, "similar king -m million.bin", SOURCE_DIRECTORY),
        (text_search, "similar king -m million.fastw2v", SOURCE_DIRECTORY),
        (text_search, "similar oil,prices,rise -m million.fastw2v", SOURCE_DIRECTORY),
    ]
    with tempfile.TemporaryDirectory() as name:
        write_inputs(directory := Path(name))
        embed = "embed texts.csv -m words.fastw2v --field text --id id -o texts.fastw2v"
        print("{}\n  {:.1f} s, {:.1f} s of CPU".format(embed, *time_command(embed, directory)))
        for arguments, other_arguments, source in comparisons:
            pairs = [
                (
                    time_command(arguments, directory),
                    time_command(other_arguments, directory, source),
                )
                for _ in range(repeats + 1)
            ][1:]  # the first run writes the bytecode
            print(f"{arguments}\nagainst {other_arguments}, from {source}")
            for column, clock in enumerate(["wall", "CPU"]):
                seconds, other_seconds = np.median(pairs, axis=0)[:, column]
                ratio = statistics.median(left[column] / right[column] for left, right in pairs)
                print(f"  {clock:4} {seconds:.3f} s / {other_seconds:.3f} s, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
