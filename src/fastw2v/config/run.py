"""Settings that do not affect the model: resources, checkpoints, the device and the output."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastw2v.config.base import Settings, define_option, format_flag
from fastw2v.errors import SettingError

DEFAULT_OUTPUT = "vectors.bin"
MAX_CUDA_DIM = 1024  # a row must fit in a warp's registers several times over


@dataclass(frozen=True)
class ResourceSettings(Settings):
    """Threads and temporary storage."""

    threads: int | None = define_option(
        None, int, "Number of threads.", limits=(1, 1024), default_help="all usable cores"
    )
    temp_dir: str | None = define_option(
        None, os.PathLike, "Directory for the encoded corpus.", default_help="beside the output"
    )


@dataclass(frozen=True)
class RunSettings(ResourceSettings):
    """Checkpoints, determinism and the report. These may change when a run is resumed."""

    checkpoint: str | None = define_option(
        None,
        os.PathLike,
        "Keep checkpoints in this file, and leave the last one there.",
        default_help="OUTPUT.checkpoint, removed at the end",
    )
    checkpoint_every: float | None = define_option(
        None,
        float,
        "Seconds between checkpoints.",
        limits=(0, 10**7),
        default_help="60, or more to keep them under 3% of the run time",
    )
    deterministic: bool | None = define_option(
        None,
        bool,
        "Write identical bytes for the same seed and threads; slower.",
        default_help="on with --seed",
    )
    resume: bool = define_option(False, bool, "Resume from the checkpoint.")
    report: str | None = define_option(
        None, os.PathLike, "Write the settings, times and each epoch's loss here, as JSON."
    )


@dataclass(frozen=True)
class DistributedSettings(Settings):
    """Training on several machines."""

    distributed: bool = define_option(
        False, bool, "Distribute training over the ranks of an MPI job."
    )


@dataclass(frozen=True)
class OverwriteSettings(Settings):
    """Overwriting of existing files."""

    force: bool = define_option(False, bool, "Replace a file even if fastw2v did not write it.")


@dataclass(frozen=True)
class OutputSettings(OverwriteSettings):
    """The format and overwriting of the vector file."""

    format: str | None = define_option(
        None,
        str,
        "The vector file's format.",
        choices=(
            "binary",
            "fastw2v",
            "text",
            "glove",
            "npy",
            "fasttext",
            "csv",
            "tsv",
            "jsonl",
            "parquet",
        ),
        default_help="by extension",
    )


@dataclass(frozen=True)
class DeviceSettings(Settings):
    """The training device. It may change when a run is resumed."""

    device: str = define_option(
        "cpu",
        str,
        "Train on the CPU, or on an NVIDIA GPU (experimental; needs the cuda extra).",
        choices=("cpu", "cuda"),
    )


def check_cuda_options(options: Mapping[str, Any]) -> None:
    """Raise SettingError if the CUDA engine does not support one of the validated `options`."""
    unsupported = [
        format_flag(name)
        for name in ("subwords", "distributed", "deterministic")
        if options.get(name)
    ]
    if (loss := options.get("loss", "negative")) != "negative":
        unsupported.append(f"--loss {loss}")
    if (dim := options.get("dim", 0)) > MAX_CUDA_DIM:
        unsupported.append(f"--dim {dim} (the maximum is {MAX_CUDA_DIM:,})")
    if unsupported:
        raise SettingError(
            f"--device cuda does not support {' or '.join(unsupported)}; use --device cpu for that"
        )
