"""Times fastw2v and its peers alternately, as whole processes, and prints Markdown tables."""

import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import click
import graphs
import subwords
from quality import EXISTING_FILE, create_gensim_option, find_gensim_sets, print_header, print_row
from trainers import (
    FASTW2V_COMMAND,
    Workload,
    copy_prefix,
    measure_matmul_flops,
    measure_peer_process,
    measure_process,
)

WORKLOADS = {
    "skipgram": Workload(),
    "cbow": Workload(arch="cbow"),
    "skipgram-hierarchical": Workload(loss="hierarchical"),
    "cbow-hierarchical": Workload(arch="cbow", loss="hierarchical"),
    "skipgram-300": Workload(dim=300),
    "skipgram-nce": Workload(loss="nce"),
    "cbow-nce": Workload(arch="cbow", loss="nce"),
    "skipgram-softmax": Workload(loss="softmax", epochs=1),
    "cbow-softmax": Workload(arch="cbow", loss="softmax", epochs=1),
}
OTHER_ROWS = ["glove", "subwords", "reading", "queries", "graph"]
SOFTMAX_BYTES, SOFTMAX_WORDS = 2_000_000, 1000
QUICK_BYTES = 30_000_000


@dataclass
class BenchmarkRunner:
    corpus: Path
    directory: Path
    evaluation_sets: list[Path]
    repeats: int
    gensim_python: Path

    def evaluate_model(self, model: Path) -> list[float]:
        """Return, per evaluation set, analogy accuracy on 30,000 words or Spearman's rho, in %."""
        scores_by_set = []
        for index, path in enumerate(self.evaluation_sets):
            options = ["--restrict", "30000"] if index == 0 else []
            command = [*FASTW2V_COMMAND, "evaluate", "--json", "-m", model, path, *options]
            result = json.loads(subprocess.run(command, capture_output=True).stdout)
            result = result.get("known", result)  # peers' files have no composed words
            score = result.get("accuracy", result.get("spearman"))
            scores_by_set.append(float("nan") if score is None else 100 * score)
        return scores_by_set

    def compare_trainers(
        self, name: str, fastw2v_command: list, peers: dict[str, tuple[list, Path]]
    ) -> dict:
        """Run `fastw2v_command` before and after each of `peers`, with a new seed each time.

        Print a row for each trainer, and return the report of the median fastw2v run.
        """
        runs, scores, rows = [], [], []

        def run_fastw2v() -> None:
            seconds, peak_bytes = measure_process(
                [*fastw2v_command, "--seed", len(runs) + 1, "--no-deterministic"]
            )
            runs.append(
                (seconds, peak_bytes, json.loads((self.directory / "report.json").read_text()))
            )
            scores.append(self.evaluate_model(self.directory / "ours.bin"))

        run_fastw2v()
        for peer, (command, output) in peers.items():
            rows.append((peer, *measure_peer_process(command), self.evaluate_model(output)))
            run_fastw2v()
        while len(runs) < self.repeats:
            run_fastw2v()
        seconds, peak_bytes, report = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
        word_count = report["corpus_tokens"] * len(report["epochs"])
        means = list(map(statistics.mean, zip(*scores, strict=True)))
        for trainer, time, memory, scores_by_set in [
            ("fastw2v", seconds, peak_bytes, means),
            *rows,
        ]:
            costs = f"{time:.1f}", f"{time / seconds:.1f}", f"{word_count / time / 1e6:.2f}M"
            scores_by_set = [
                f"{score:.1f}" for score in (*scores_by_set, statistics.mean(scores_by_set))
            ]
            print_row(name, trainer, *costs, f"{memory / 1e6:.0f}", *scores_by_set)
        return report

    def benchmark_word2vec(self, name: str, workload: Workload, programs: list[Path]) -> dict:
        corpus, options = self.corpus, []
        if workload.loss == "softmax":
            corpus = copy_prefix(corpus, SOFTMAX_BYTES, self.directory / "softmax.txt")
            options = ["--max-vocab", SOFTMAX_WORDS]
        fastw2v_command = (
            workload.build_fastw2v_command(
                corpus, self.directory / "ours.bin", self.directory / "report.json"
            )
            + options
        )
        # A warm-up run fills the compilation cache.
        measure_process([*fastw2v_command[:4], self.directory / "start.txt", *fastw2v_command[5:]])
        output, peers = self.directory / "peer.bin", {}
        if workload.loss in ("negative", "hierarchical"):
            peers["gensim"] = (
                workload.build_gensim_command(self.gensim_python, self.corpus, output),
                output,
            )
        for program in programs:
            peers[program.name] = (
                workload.build_word2vec_c_command(program, self.corpus, output),
                output,
            )
        return self.compare_trainers(name, fastw2v_command, peers)

    def benchmark_glove(self, tools: Path | None, epochs: int, threads: int) -> None:
        import glove

        report = ["--report", self.directory / "report.json"]
        warmup_command, _ = glove.build_commands(
            Path(), self.directory / "start.txt", self.directory, 1, threads
        )
        measure_process(warmup_command)
        fastw2v_command, peer_command = glove.build_commands(
            tools or Path(), self.corpus, self.directory, epochs, threads
        )
        peers = {"Stanford": (peer_command, self.directory / "peer.txt")} if tools else {}
        self.compare_trainers("glove", [*fastw2v_command, *report], peers)


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=EXISTING_FILE)
@create_gensim_option(required=True)
@click.option(
    "--peer",
    "programs",
    type=EXISTING_FILE,
    multiple=True,
    help="A trainer with word2vec.c's flags; timed on skip-gram.",
)
@click.option("--word2phrase", type=EXISTING_FILE, help="Its executable, for the phrases row.")
@click.option(
    "--glove",
    type=click.Path(exists=True, path_type=Path),
    help="The directory of Stanford's four programs.",
)
@click.option("--fasttext", type=EXISTING_FILE, help="Its executable, for the subwords row.")
@click.option(
    "--graph", type=(EXISTING_FILE, EXISTING_FILE), help="An edge list and its `node label` lines."
)
@click.option("--pecanpy", type=EXISTING_FILE, help="Its executable, for the graph rows.")
@click.option("--analogies", type=EXISTING_FILE, help="By default, those that gensim ships.")
@click.option("--pairs", type=EXISTING_FILE, multiple=True, help="Word pairs; by default gensim's.")
@click.option("--only", type=click.Choice([*WORKLOADS, *OTHER_ROWS]), multiple=True)
@click.option("--epochs", type=int, help="Overrides the defaults: 5, or 15 for GloVe.")
@click.option("--threads", default=2)
@click.option(
    "--repeats", default=3, help="fastw2v runs per row; the median time and mean scores are shown."
)
@click.option("--quick", is_flag=True, help="One epoch on the first 30 MB, and fewer rows.")
def main(
    corpus,
    gensim_python,
    programs,
    word2phrase,
    glove,
    fasttext,
    graph,
    pecanpy,
    analogies,
    pairs,
    only,
    epochs,
    threads,
    repeats,
    quick,
):
    """CORPUS is plain UTF-8 text with spaces between its words."""
    if not graph and (pecanpy or "graph" in only):
        raise click.UsageError("the graph rows need --graph EDGES LABELS")
    default_analogies, *default_pairs = find_gensim_sets(gensim_python)
    evaluation_sets = [analogies or default_analogies, *(pairs or default_pairs)]
    only = only or [
        *(list(WORKLOADS)[:4] if quick else [*WORKLOADS, *OTHER_ROWS[:2]]),
        *OTHER_ROWS[2:],
    ]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        # word2vec.c limits file names to 100 bytes, which an absolute path may exceed.
        (directory / "corpus.txt").symlink_to(corpus.resolve())
        corpus = directory / "corpus.txt"
        copy_prefix(corpus, 1_000_000, directory / "start.txt")
        if quick:
            corpus = copy_prefix(corpus, QUICK_BYTES, directory / "quick.txt")
            epochs, repeats = epochs or 1, 1
        runner = BenchmarkRunner(corpus, directory, evaluation_sets, repeats, gensim_python)
        column_names = "work", "trainer", "seconds", "ratio", "words/s", "MB"
        print_header(*column_names, *(path.stem for path in evaluation_sets), "mean")
        summary = ""
        for name in filter(WORKLOADS.__contains__, only):
            workload = replace(
                WORKLOADS[name], threads=threads, epochs=epochs or WORKLOADS[name].epochs
            )
            report = runner.benchmark_word2vec(
                name, workload, programs if name == "skipgram" else []
            )
            if name == "skipgram":
                flops = workload.count_flops(report) / report["seconds"]["train"]
                matmul_flops = measure_matmul_flops(threads)
                summary = (
                    f"\nSkip-gram trains at {flops / 1e9:.0f} GFLOP/s, {flops / matmul_flops:.0%} "
                    f"of a large matrix product's {matmul_flops / 1e9:.0f}."
                )
        if "glove" in only:
            runner.benchmark_glove(glove, epochs or 15, threads)
        if "subwords" in only:
            summary += subwords.compare_with_fasttext(runner, fasttext, epochs or 5, threads)
        print(summary)
        if graph and "graph" in only:
            graphs.compare_with_pecanpy(*graph, pecanpy, threads, repeats)
        print_in_process_rows(only, runner, word2phrase, quick)


def print_in_process_rows(
    only: list[str], runner: BenchmarkRunner, word2phrase: Path | None, quick: bool
) -> None:
    # Imported last, because they increase this process's memory.
    import queries
    import reading

    rows = (
        reading.measure_rows(runner.corpus, runner.gensim_python, word2phrase)
        if "reading" in only
        else []
    )
    if "queries" in only:
        model = runner.directory / "queries.bin"
        measure_process([*FASTW2V_COMMAND, "train", runner.corpus, "-o", model, "--epochs", 1])
        rows += queries.benchmark_queries(
            model, runner.evaluation_sets[0], runner.gensim_python, quick
        )
    if rows:
        print_header("work", "fastw2v, s", "peer, s", "ratio")
    for name, seconds, peer_seconds in rows:
        print_row(name, f"{seconds:.3f}", f"{peer_seconds:.2f}", f"{peer_seconds / seconds:.1f}")


if __name__ == "__main__":
    sys.exit(main())
