"""Compare the CPU time of the `words` tokenizer with that of an earlier release."""

import subprocess
import sys
import time
from pathlib import Path

import click


def measure_reading(corpus: str) -> None:
    """Print the lowest CPU time of reading `corpus` with the `fastw2v` on the module path."""
    from fastw2v.config.corpus import TextSettings, VocabularySettings
    from fastw2v.corpus.reader import read_corpus

    settings = TextSettings(tokenizer="words", lowercase=True), VocabularySettings()
    seconds = []
    for _ in range(4):  # the first run also loads the kernels
        start = time.process_time()
        read_corpus(corpus, *settings, threads=1).close()
        seconds.append(time.process_time() - start)
    print(min(seconds))


@click.command()
@click.argument("corpus", type=click.Path(exists=True))
@click.option("--baseline", required=True, help="The src directory of an earlier release.")
def run_benchmark(corpus: str, baseline: str) -> None:
    """Time reading CORPUS with --tokenizer words --lowercase, here and in an earlier release."""
    directory = Path(__file__).parent
    code = (
        "import sys; sys.path[:0] = sys.argv[1:3]; "
        "from word_boundaries import measure_reading; measure_reading(sys.argv[3])"
    )
    current, earlier = (
        float(subprocess.check_output([sys.executable, "-c", code, source, directory, corpus]))
        for source in (directory.parent / "src", baseline)
    )
    click.echo(f"{current:.3f} s against {earlier:.3f} s of CPU: {current / earlier:.2f}x the time")


if __name__ == "__main__":
    run_benchmark()
