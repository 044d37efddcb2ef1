"""Write the fixtures of one release, using that release's own code.

    git worktree add ../release COMMIT
    PYTHONPATH=../release/src python tests/data/releases/generate.py VERSION

0.1.0 is commit 596269f and 0.2.0 is 146189c. Existing fixtures are never regenerated.

VERSION/runs.json lists the interrupted runs, each stored as NAME.checkpoint. VERSION/expected.npz
has the input matrix of each run when it is not interrupted, and what the release itself loads from
its vector files.
"""

import contextlib
import importlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import fastw2v

DIRECTORY = Path(__file__).resolve().parent
INPUTS = ["text.txt", "more.txt", "baskets.csv", "edges.txt"]
COMMON_OPTIONS = {"dim": 8, "threads": 1}
WORDS = {"tokenizer": "words", "lowercase": True}
BASKETS = {"delimiter": ",", "window_mode": "line"}
POLLING_MODULES = {"0.1.0": "fastw2v.training.threads", "0.2.0": "fastw2v.engines.threads"}

# name: (function, corpus, options). A corpus named "lists" is text.txt as token lists.
RUNS = {
    "0.1.0": {
        "text": ("train", "text.txt", WORDS | {"epochs": 20}),
        "baskets": ("train", "baskets.csv", BASKETS | {"epochs": 20}),
        "init": ("train", "more.txt", WORDS | {"init": "vectors.npy", "epochs": 20}),
        "glove": ("glove", "text.txt", WORDS | {"epochs": 40}),
    }
}
RUNS["0.2.0"] = RUNS["0.1.0"] | {
    "text": ("train", "text.txt", WORDS | {"phrases": True, "phrase_threshold": 1}),
    "piped": ("train", "lists", {}),
    "cbow": ("train", "text.txt", {"arch": "cbow", "loss": "hierarchical", "seed": 3}),
    "subwords": ("train", "text.txt", WORDS | {"subwords": True, "ngrams": "3-3"}),
    "graph": ("train", "edges.txt", {"graph": True, "walk_length": 20, "q": 2.0, "epochs": 10}),
    "init": ("train", "more.txt", {"init": "finished.checkpoint"}),
    "freeze": ("train", "more.txt", {"init": "finished.checkpoint", "freeze": True}),
}


def write_inputs():
    random = np.random.default_rng(0)

    def draw_lines(line_count, max_length, group_size):
        for group in random.integers(4, size=line_count):
            members = random.integers(group_size, size=random.integers(2, max_length))
            yield [f"{'abcd'[group]}{member}" for member in members]

    lines = {
        "text.txt": [f"{' '.join(line).capitalize()}." for line in draw_lines(250, 14, 8)],
        "more.txt": [f"{' '.join(line).capitalize()}." for line in draw_lines(250, 14, 10)],
        "baskets.csv": [",".join(line) for line in draw_lines(120, 30, 10)],
        "edges.txt": [" ".join(line) for line in draw_lines(120, 3, 8)],
    }
    for name, content in lines.items():
        (DIRECTORY / name).write_text("".join(f"{line}\n" for line in content))


def interrupt_training(progress):
    if progress.phase == "training" and progress.done > progress.total / 4:
        raise KeyboardInterrupt


def write_interrupted_run(train, corpus, checkpoint, options):
    """Retry until the interrupt arrives before 60% of the epochs."""
    for _ in range(1000):
        checkpoint.unlink(missing_ok=True)
        with contextlib.suppress(KeyboardInterrupt):
            train(corpus, checkpoint=checkpoint, progress=interrupt_training, **options)
        header = json.loads(np.load(checkpoint)["fastw2v-checkpoint.json"])
        if len(header["epochs"]) <= header["schedule"]["epochs"] * 0.6:
            return
    raise TimeoutError(f"{checkpoint}: the run always finished before the interrupt")


def write_models(version):
    """Write the finished models, and return the arrays that the release loads from them."""
    options = COMMON_OPTIONS | WORDS | {"window": 3, "checkpoint": "finished.checkpoint"}
    fastw2v.train("text.txt", "vectors.npy", **options)
    models = {"vectors.npy": fastw2v.load("vectors.npy")}
    if version != "0.1.0":
        options = {"phrases": True, "phrase_threshold": 1, "subwords": True, "ngrams": "3-3"}
        fastw2v.train("text.txt", "vectors.bin", **COMMON_OPTIONS | WORDS | options)
        models["vectors.bin"] = fastw2v.load("vectors.bin")
    arrays = {}
    for name, model in models.items():
        arrays |= {f"{name} words": model.words, f"{name} matrix": model.matrix}
        if version != "0.1.0":
            arrays[f"{name} counts"] = model.info.counts
    if subwords := models.get("vectors.bin"):
        arrays["unseen word"] = subwords["a1x"]
        arrays["tokens"] = subwords.tokenize(Path("text.txt").read_text().replace("\n", " ")[:200])
    return arrays


def main(version):
    if not (DIRECTORY / INPUTS[0]).exists():
        write_inputs()
    # These runs last milliseconds, so the progress callback must be polled more often than usual.
    importlib.import_module(POLLING_MODULES[version])._POLL_SECONDS = 1e-4
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in INPUTS:
            shutil.copy(DIRECTORY / name, name)
        expected, runs = write_models(version), {}
        for name, (function, corpus, options) in RUNS[version].items():
            options = COMMON_OPTIONS | options
            runs[name] = {"function": function, "corpus": corpus, "options": options}
            if corpus == "lists":
                corpus = [line.split() for line in Path("text.txt").read_text().splitlines()]
            train = getattr(fastw2v, function)
            train(corpus, checkpoint="unbroken", **options)
            expected[name] = np.load("unbroken")["input"]
            Path("unbroken").unlink()
            write_interrupted_run(train, corpus, Path(f"{name}.checkpoint"), options)
        np.savez("expected.npz", **expected)
        Path("runs.json").write_text(json.dumps(runs, indent=1) + "\n")
        shutil.copytree(".", DIRECTORY / version, ignore=shutil.ignore_patterns(*INPUTS))


if __name__ == "__main__":
    main(sys.argv[1])
