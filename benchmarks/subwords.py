"""Subwords: the experiments that tune the constants, and the comparison with fastText."""

import statistics
from pathlib import Path
from unittest import mock

import click
from quality import ANALOGY_VOCABULARY_SIZE, EXISTING_FILE, add_sets_option, print_header, print_row
from trainers import FASTW2V_COMMAND, measure_peer_process, measure_process

import fastw2v

# fastText's defaults, where they differ from fastw2v's.
SETTINGS = {
    "lr": 0.05,
    "sample": 1e-4,
    "noise_exponent": 0.5,
    "ngrams": "3-6",
    "buckets": 2_000_000,
}
TRIALS = {
    "algorithms.word2vec.subwords.composer.JOBS_PER_PERIOD": (16, 128),
    "algorithms.word2vec.subwords.composer.DAMPING_EXPONENT": (0.0, 0.6),
    "algorithms.word2vec.subwords.composer.MAX_MEAN_MULTIPLE": (0.4, 2.0),
    "algorithms.word2vec.subwords.model.INIT_BOUND_FACTOR": (0.2, 8.0),
    "engines.merge.SUBWORD_DAMPING": (0.1, 1.0),
    "model.blend.SubwordBlend._output_weight": (0.0, 0.7),
}
UNSEEN_WORD = "governmnet"


def compare_with_fasttext(bench, program: Path | None, epochs: int, threads: int) -> str:
    """Print the training rows of run.py's table, and return a note on files and queries."""
    directory, peer_output = bench.directory, bench.directory / "fasttext"
    flags = [word for k, v in SETTINGS.items() for word in (f"--{k.replace('_', '-')}", v)]
    flags += ["--subwords", "--epochs", epochs, "--threads", threads, "--no-deterministic"]
    flags += ["--export", "input"]  # as fastText writes
    flags += ["-o", directory / "ours.bin", "--report", directory / "report.json"]
    measure_process([*FASTW2V_COMMAND, "train", directory / "start.txt", *flags])  # compiles
    peers = {}
    if program:
        options = ["-input", bench.corpus, "-output", peer_output]
        options += ["-epoch", epochs, "-thread", threads]
        peers["fastText"] = [program.resolve(), "skipgram", *options], directory / "fasttext.vec"
    bench.compare_trainers("subwords", [*FASTW2V_COMMAND, "train", bench.corpus, *flags], peers)

    def describe_cost(name: str, files: str, query: list) -> str:
        size = sum(path.stat().st_size for path in directory.glob(files))
        seconds = statistics.median(measure_peer_process(query)[0] for _ in range(5))
        return f"{name} takes {size / 1e6:.0f} MB, and {seconds:.2f} s for an unseen word."

    query = [*FASTW2V_COMMAND, "similar", UNSEEN_WORD, "-m", directory / "ours.bin"]
    notes = [describe_cost("Our model", "ours.bin*", query)]
    if program:
        script = f'echo {UNSEEN_WORD} | "$0" nn "$1"'
        peer_query = ["sh", "-c", script, program.resolve(), f"{peer_output}.bin"]
        notes.append(describe_cost("fastText's", "fasttext.bin", peer_query))
    return "\nSubwords: " + " ".join(notes)


def format_scores(vectors: fastw2v.Vectors, sets: list[Path]) -> list[str]:
    """Return a cell per set: all / semantic / syntactic analogies, or known / all pairs."""
    results = []
    for path in sets:
        score = fastw2v.Vectors(vectors.words, vectors.matrix).evaluate(
            path, restrict=ANALOGY_VOCABULARY_SIZE
        )
        if hasattr(score, "spearman"):
            score = vectors.evaluate(path)
            values = [(score.known or score).spearman, score.spearman]
        else:
            values = []
            for syntactic_flags in ((False, True), (False,), (True,)):
                parts = [
                    p for k, p in score.sections.items() if k.startswith("gram") in syntactic_flags
                ]
                values.append(sum(p.correct for p in parts) / max(sum(p.covered for p in parts), 1))
        formatted = " / ".join(f"{100 * (value or 0):.1f}" for value in values)
        results.append(f"{formatted} ({score.coverage:.0%})")
    return results


@click.group()
def main():
    """A cell has all / semantic / syntactic analogies, or known / all pairs, and the coverage."""


@main.command("constants")
@click.argument("corpus", type=EXISTING_FILE)
@add_sets_option
def vary_constants(corpus, sets):
    """Vary each constant in turn, at fastText's settings."""
    print_header("constant", *(path.stem for path in sets))
    print_row(
        "defaults",
        *format_scores(fastw2v.train(corpus, subwords=True, epochs=5, **SETTINGS), sets),
    )
    for name, values in TRIALS.items():
        for value in values:
            with mock.patch(f"fastw2v.{name}", value):
                vectors = fastw2v.train(corpus, subwords=True, epochs=5, **SETTINGS)
            print_row(f"{name} = {value}", *format_scores(vectors, sets))


@main.command("typos")
@click.argument("corpus", type=EXISTING_FILE)
def evaluate_typos(corpus):
    """Measure how often a word with two letters swapped has the original in its top 1 and 10."""
    print_header("export", "top 1", "top 10")
    for export in "input", "blend":
        vectors = fastw2v.train(corpus, subwords=True, export=export)
        corrections = {}
        for number, word in enumerate(
            w for w in vectors.words[:ANALOGY_VOCABULARY_SIZE] if len(w) > 6
        ):
            index = 1 + number % (len(word) - 2)
            corrections[word[:index] + word[index + 1] + word[index] + word[index + 2 :]] = word
        usable = zip(
            corrections, vectors.info.ngrams.compose_vectors(list(corrections))[1], strict=True
        )
        queries = [typo for typo, known in usable if known and typo not in vectors]
        answers = list(zip(queries, vectors.similar_many(queries), strict=True))
        results = (
            [corrections[typo] in dict(best[:top]) for typo, best in answers] for top in (1, 10)
        )
        print_row(export, *(f"{statistics.mean(hits):.0%}" for hits in results))


@main.command("lengths")
@click.argument("corpus", type=EXISTING_FILE)
@click.argument("ngrams", nargs=-1, required=True)
@click.option("--tokenizer")
@click.option("--lowercase", is_flag=True)
@add_sets_option
def compare_ngram_lengths(corpus, ngrams, sets, **options):
    """Train 5 epochs with each of NGRAMS, such as 3-6, or `none`."""
    options |= {"epochs": 5, "export": "input"}
    print_header("n-grams", *(path.stem for path in sets))
    for length_range in ngrams:
        subwords = {} if length_range == "none" else {"subwords": True, "ngrams": length_range}
        print_row(length_range, *format_scores(fastw2v.train(corpus, **subwords, **options), sets))


if __name__ == "__main__":
    main()
