"""A directory for TensorBoard's embedding projector: values, labels and a configuration file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fastw2v.escapes import escape_text
from fastw2v.formats.rows import iter_row_blocks
from fastw2v.io.outputs import FileType, Output, StrPath, defer_commit, open_output
from fastw2v.tables.outputs import format_rows

_CONFIG = b'embeddings { tensor_path: "vectors.tsv" metadata_path: "metadata.tsv" }\n'


def create_projector_output(directory: StrPath, force: bool) -> Output:
    file_type = FileType("projector")
    companions = (
        Output(Path(directory, "metadata.tsv"), file_type, force, unlinks_first=True),
        Output(Path(directory, "projector_config.pbtxt"), file_type, force),
    )
    path = Path(directory, "vectors.tsv")
    return Output(path, file_type, force, companions=companions, creates_directory=True)


def write_projector(output: Output, words: Sequence[str], matrix: np.ndarray) -> None:
    label_output, config_output = output.companions
    with defer_commit(output):
        with open_output(output) as values, open_output(label_output) as labels:
            for block_words, block in iter_row_blocks(words, matrix):
                values.write(b"\n".join(format_rows(block, b"\t")) + b"\n")
                labels.write("".join([_escape_label(word) + "\n" for word in block_words]).encode())
        with open_output(config_output) as config:
            config.write(_CONFIG)


def _escape_label(word: str) -> str:
    """Escape `word`. The projector skips a blank label, which would misalign all later ones."""
    if word.replace("\ufeff", "").strip():
        return escape_text(word)
    return "".join(f"\\u{ord(character):04x}" for character in word) or '""'
