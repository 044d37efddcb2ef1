"""The whole model in one memory-mapped archive: a companion's members, the words and the vectors.

The name of the first member distinguishes it from a companion, which has the same file suffix.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastw2v.corpus.vocabulary import iter_word_batches
from fastw2v.errors import FormatError
from fastw2v.formats.archive import ArchiveWriter, MappedArchive, MappedArray
from fastw2v.formats.companion import describe_info, read_info_members, write_info_members
from fastw2v.formats.extras import ModelExtras
from fastw2v.formats.npy import iter_converted_blocks
from fastw2v.formats.word_lists import EncodedWords, encode_words, select_terminator
from fastw2v.io.inputs import InputStream, open_seekable
from fastw2v.io.outputs import StrPath, open_output
from fastw2v.io.provenance import MODEL_MEMBER
from fastw2v.model.info import ModelInfo

MODEL_FILE_VERSION = 1  # incremented when an older reader would give wrong answers

_WORDS_MEMBER = "words.txt"
_EXTRAS_MEMBER = "extras.json"
_EXTRAS_PREFIX = "extras/"


def write_model_file(
    path: StrPath,
    words: Sequence[str],
    matrix: np.ndarray,
    dtype: str = "float32",
    info: ModelInfo | None = None,
    extras: ModelExtras | None = None,
) -> None:
    """Write `words`, `matrix` as `dtype`, `info` and `extras` to the single file `path`."""
    terminator, stored_dtype = select_terminator(words), np.dtype(dtype).newbyteorder("<")
    header = {"format": MODEL_FILE_VERSION, "info": info and describe_info(info)}
    squared_norms = []

    def iter_vector_blocks() -> Iterator[np.ndarray]:
        for block in iter_converted_blocks(words, matrix, stored_dtype):
            values = block.astype(np.float32, copy=False)
            with np.errstate(all="ignore"):
                squared_norms.append(np.vecdot(values, values))
            yield block

    with open_output(path) as stream, ArchiveWriter(stream, can_seek=False) as archive:
        archive.write_json(MODEL_MEMBER, header, indent=1)
        with archive.open_member(_WORDS_MEMBER) as member:
            for batch in iter_word_batches(words):
                member.write(encode_words(batch, terminator))
        archive.write_blocks("vectors", stored_dtype.str, matrix.shape, iter_vector_blocks())
        archive.write_blocks("squared_norms", "<f4", (len(words),), squared_norms)
        if info:
            write_info_members(archive, info, words)
        if extras:
            archive.write_json(_EXTRAS_MEMBER, dict(extras.header), indent=1)
            for name, array in extras.arrays.items():
                archive.write_array(_EXTRAS_PREFIX + name, array)


class ModelFile:
    """The first `limit` rows of the model file in `stream`, from which `head` was read.

    Every member is verified when it is read, except for the vectors, since their CRC-32 takes
    longer than a search. `verify_checksums` verifies those too.
    """

    def __init__(self, stream: InputStream, head: bytes, limit: int | None) -> None:
        self._source_name = stream.source_name
        self._error_message = f"{stream.source_name} is truncated or corrupt; copy it again"
        with open_seekable(stream, head) as file, self._translate_errors():
            self._archive = MappedArchive(file.fileno())
            self._header: dict[str, Any] = self._archive.read_json(MODEL_MEMBER)
            if self._header["format"] > MODEL_FILE_VERSION:
                raise FormatError(
                    f"{self._source_name} was written by a newer fastw2v; upgrade to read it"
                )
            self._archive.check_directory()
            self.words = EncodedWords(self._archive.read(_WORDS_MEMBER), limit)
            squared_norms = self._verify_array(self._archive.map_array("squared_norms"))
            self.squared_norms = squared_norms.reshape(-1)[:limit]
            self._vectors = self._archive.map_array("vectors")
            self.matrix = self._vectors.values[:limit]
            is_float_matrix = self.matrix.ndim == 2 and self.matrix.dtype.kind == "f"
            has_equal_lengths = len(self.matrix) == len(self.words) == len(self.squared_norms)
            if not (is_float_matrix and has_equal_lengths):
                raise ValueError("the words and the vectors are inconsistent")

    def read_info(self) -> ModelInfo | None:
        with self._translate_errors():
            if (description := self._header["info"]) is None:
                return None
            total_rows, shape = len(self._vectors.values), self.matrix.shape
            return read_info_members(
                self._archive, description, total_rows, shape, self._error_message
            )

    def read_extras(self) -> ModelExtras:
        with self._translate_errors():
            members = self._archive.namelist()
            if _EXTRAS_MEMBER not in members:
                return ModelExtras()
            names = [name[:-4] for name in members if name.startswith(_EXTRAS_PREFIX)]
            arrays = {
                name.removeprefix(_EXTRAS_PREFIX): self._verify_array(self._archive.map_array(name))
                for name in names
            }
            return ModelExtras(self._archive.read_json(_EXTRAS_MEMBER), arrays)

    def verify_checksums(self) -> None:
        """Raise `FormatError` if the vectors differ from those that were written."""
        self._verify_array(self._vectors)

    def _verify_array(self, array: MappedArray) -> np.ndarray:
        if not array.has_valid_checksum():
            raise FormatError(self._error_message)
        return array.values

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except FormatError, MemoryError:
            raise
        except Exception as error:  # zipfile, json and NumPy have no common exception class
            raise FormatError(self._error_message) from error
