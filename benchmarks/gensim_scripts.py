"""Times the same scripts under gensim and `fastw2v.compat.gensim`; only the import differs."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click
from quality import EXISTING_FILE, add_sets_option, compute_scores, print_header, print_row
from trainers import copy_prefix, measure_process

import fastw2v

TRAINING_SCRIPT = """
from {package}.models import Word2Vec
sentences = [line.split() for line in open({corpus!r}, encoding="utf-8")]
model = Word2Vec(sentences, sg={sg}, epochs={epochs}, workers=2, seed={seed})
model.wv.save_word2vec_format({output!r}, binary=True)
"""
QUERY_SCRIPT = """
import time
from {package}.models import KeyedVectors
vectors = KeyedVectors.load_word2vec_format({path!r}, binary=True, limit={limit})
start = time.perf_counter()
for word in vectors.index_to_key[:1000]:
    vectors.most_similar(word)
print(time.perf_counter() - start)
"""
COMPAT_PACKAGE = "fastw2v.compat.gensim"
WARM_UP_BYTES = 3_000_000


@click.command(help=__doc__)
@click.argument("corpus", type=EXISTING_FILE)
@click.option("--epochs", default=5, show_default=True)
@click.option("--seeds", default=3, show_default=True, help="Runs of fastw2v; gensim runs once.")
@click.option("--arch", type=click.Choice(["skipgram", "cbow"]), multiple=True)
@add_sets_option
@click.pass_context
def main(
    context: click.Context, corpus: Path, epochs: int, seeds: int, arch: tuple, sets: list[Path]
) -> None:
    if not context.meta["gensim_python"]:
        raise click.UsageError("give --gensim-python")
    pythons = {"gensim": context.meta["gensim_python"].absolute(), COMPAT_PACKAGE: sys.executable}
    directory = Path(context.with_resource(tempfile.TemporaryDirectory()))
    output, prefix = str(directory / "v.bin"), copy_prefix(corpus, WARM_UP_BYTES, directory / "p")

    def run_training(package: str, path: Path, sg: int, epochs: int, seed: int) -> float:
        options = {"corpus": str(path), "sg": sg, "epochs": epochs, "seed": seed, "output": output}
        script = TRAINING_SCRIPT.format(package=package, **options)
        return measure_process([pythons[package], "-c", script])[0]

    print_header("script", "package", "seconds", "ratio", *(path.stem for path in sets), "mean")
    for name in arch or ("skipgram", "cbow"):
        sg, rows = int(name == "skipgram"), []
        run_training(COMPAT_PACKAGE, prefix, sg, 1, 1)  # fills the compilation cache
        for package, run_count in ((COMPAT_PACKAGE, seeds), ("gensim", 1)):
            times, scores = [], []
            for seed in range(1, run_count + 1):
                times.append(run_training(package, corpus, sg, epochs, seed))
                scores.append(compute_scores(fastw2v.load(output), sets))
            means = list(map(statistics.mean, zip(*scores, strict=True)))
            rows.append((package, statistics.median(times), [*means, statistics.mean(means)]))
        for package, seconds, means in rows:
            cells = (f"{value:.1f}" for value in (seconds, seconds / rows[0][1], *means))
            print_row(name, package, *cells)

    print_header("1,000 most_similar calls", "fastw2v seconds", "gensim seconds", "ratio")
    for limit in (None, 2000):
        seconds_by_package = {}
        for package, python in pythons.items():
            script = QUERY_SCRIPT.format(package=package, path=output, limit=limit)
            runs = (subprocess.check_output([python, "-c", script]) for _ in range(3))
            seconds_by_package[package] = statistics.median(map(float, runs))
        theirs, ours = seconds_by_package.values()
        print_row(f"{limit or 'all'} words", *(f"{x:.2f}" for x in (ours, theirs, theirs / ours)))


if __name__ == "__main__":
    main()
