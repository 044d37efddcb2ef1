"""`fastw2v word2vec`: word2vec.c's command line, translated to fastw2v's settings."""

import logging
from typing import Any

import click

from fastw2v.cli.shared.training import monitor_training


def _add_flag(name: str, value_type: Any, default: Any, help: str) -> Any:
    return click.option(
        f"-{name}",
        type=value_type,
        multiple=True,
        # word2vec.c uses the first occurrence of a repeated flag.
        callback=lambda context, option, values: values[0] if values else default,
        help=help if default is None else f"{help}  [default: {default}]",
    )


@click.command(no_args_is_help=True)
@_add_flag("train", click.Path(readable=False), None, "The corpus.")
@_add_flag("output", click.Path(readable=False), None, "The vector or class file.")
@_add_flag("size", int, 100, "As --dim of `fastw2v train`.")
@_add_flag("window", int, 5, "As --window.")
@_add_flag("sample", float, 1e-3, "As --sample.")
@_add_flag("hs", int, 0, "1 trains hierarchical softmax, beside any negative sampling.")
@_add_flag("negative", int, 5, "As --negative; 0 turns negative sampling off.")
@_add_flag("threads", int, 12, "As --threads.")
@_add_flag("iter", int, 5, "As --epochs.")
@_add_flag("min-count", int, 5, "As --min-count.")
@_add_flag("alpha", float, None, "As --lr.  [default: 0.05 for CBOW, 0.025 for skip-gram]")
@_add_flag("cbow", int, 1, "1 for CBOW, 0 for skip-gram.")
@_add_flag("binary", int, 0, "1 writes the binary format, 0 text.")
@_add_flag("classes", click.IntRange(min=0), 0, "Write this many k-means classes, not vectors.")
@_add_flag("debug", int, 2, "0 prints only warnings and errors.")
@_add_flag("save-vocab", click.Path(readable=False), None, "Write the vocabulary here.")
@_add_flag("read-vocab", click.Path(readable=False), None, "Read the vocabulary from here.")
@click.option("--resume", is_flag=True, help="Resume from the checkpoint of an interrupted run.")
@click.option("--checkpoint", type=click.Path(readable=False), help="As for `fastw2v train`.")
@click.option("--force", is_flag=True, help="As for `fastw2v train`.")
def run_command(**flags: Any) -> None:
    """Run a word2vec.c command line: that tool's flags, defaults and files.

    \b
    Example:
      fastw2v word2vec -train text8 -output vectors.bin -cbow 1 -size 200 -window 8 -binary 1
    """
    from fastw2v.compat.word2vec_c import run_word2vec_c

    if flags["train"] is None or (flags["output"] is None and flags["save_vocab"] is None):
        raise click.UsageError("give -train, and -output or -save-vocab")
    if flags["debug"] <= 0:
        logging.getLogger("fastw2v").setLevel(logging.WARNING)
    with monitor_training() as progress:
        options = _translate_flags(flags)
        run_word2vec_c(flags["train"], flags["output"], flags["classes"], options, progress)


def _translate_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the options of `fastw2v train` that are equivalent to word2vec.c's `flags`."""
    losses = ["hierarchical"] * bool(flags["hs"]) + ["negative"] * (flags["negative"] > 0)
    if not losses:
        raise click.UsageError("with -hs 0 and -negative 0 there is nothing to train")
    default_lr = 0.05 if flags["cbow"] else 0.025
    identical_names = ("window", "threads", "save_vocab", "read_vocab", "resume", "checkpoint")
    return {name: flags[name] for name in identical_names} | {
        "arch": "cbow" if flags["cbow"] else "skipgram",
        "loss": "+".join(losses),
        "negative": max(flags["negative"], 0),
        "dim": flags["size"],
        "epochs": flags["iter"],
        "min_count": max(flags["min_count"], 1),
        "sample": min(max(flags["sample"], 0), 1),  # outside 0 to 1, word2vec.c keeps every token
        "lr": default_lr if flags["alpha"] is None else flags["alpha"],
        "export": "input",
        "format": "binary" if flags["binary"] else "text",
        # word2vec.c accepts any bytes as words.
        "tokenizer": "word2vec",
        "encoding_errors": "surrogateescape",
        "force": flags["force"],
    }
