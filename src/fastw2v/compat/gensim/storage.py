"""`save` and `load`, and the exception types that gensim's file operations raise."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastw2v.errors import CorpusError, FileError, FormatError
from fastw2v.formats.extras import ModelExtras
from fastw2v.formats.reading import read_vectors
from fastw2v.formats.writing import write_vectors
from fastw2v.io.outputs import StrPath
from fastw2v.model.info import ModelInfo


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert fastw2v's errors to `OSError`, `EOFError` or `ValueError`."""
    try:
        yield
    except FileError as error:
        cause = error.__cause__
        raise (cause if isinstance(cause, OSError) else OSError(str(error))) from None
    except (CorpusError, FormatError) as error:
        raise (EOFError if " is truncated" in str(error) else ValueError)(str(error)) from error


def reject_parameters(**is_unsupported: Any) -> None:
    """Raise `NotImplementedError` for the first keyword whose value is true."""
    for name in filter(is_unsupported.get, is_unsupported):
        raise NotImplementedError(f"fastw2v supports only the default value of {name}")


def to_json_value(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


class ModelData(NamedTuple):
    """The content of a model file."""

    keys: list[Any]
    matrix: np.ndarray
    info: ModelInfo | None
    attributes: Mapping[str, Any]  # JSON values, under gensim's names
    arrays: Mapping[str, np.ndarray]


class SaveLoad:
    """Stores a model in one `.fastw2v` file, under any name. No file is ever unpickled."""

    _classes: ClassVar[dict[str, type[SaveLoad]]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(f"{__package__}."):
            SaveLoad._classes[cls.__name__] = cls

    def _export_data(self) -> ModelData:
        raise NotImplementedError

    def _import_data(self, data: ModelData) -> None:
        raise NotImplementedError

    def save(
        self,
        fname_or_handle: StrPath,
        separately: Any = None,
        sep_limit: Any = None,
        ignore: Any = (),
        pickle_protocol: Any = None,
    ) -> None:
        """Write the model. The other parameters are pickle options, and have no effect."""
        keys, matrix, info, attributes, arrays = self._export_data()
        # A key that is not a string is stored as a Python literal.
        is_literal = np.array([not isinstance(key, str) for key in keys], bool)
        words = [key if isinstance(key, str) else repr(to_json_value(key)) for key in keys]
        if len(set(words)) < len(words):
            raise ValueError("cannot save two keys that have the same text, such as 1 and '1'")
        name = next(cls.__name__ for cls in type(self).__mro__ if cls in self._classes.values())
        extras = ModelExtras(
            {"class": name, "attributes": attributes}, {**arrays, "is_literal": is_literal}
        )
        with translate_errors():
            write_vectors(
                fname_or_handle, words, matrix, "fastw2v", force=True, info=info, extras=extras
            )

    @classmethod
    def load(cls, fname: StrPath, mmap: str | None = None) -> Any:
        """Read a file from this `save` or from gensim's, as the class that wrote it.

        With `mmap="r"`, the word vectors stay read-only, and memory-mapped where possible.
        """
        reject_parameters(mmap=mmap not in (None, "r", "c"))
        with translate_errors():
            file = read_vectors(fname, allow_empty=True)
            if file.verify_checksums and not mmap:
                file.verify_checksums()
            info, (header, arrays) = file.read_info(), file.read_extras()
        keys: list[Any] = list(file.words)
        for row in np.flatnonzero(arrays.get("is_literal", [])).tolist():
            keys[row] = ast.literal_eval(keys[row])
        default_name = "FastTextKeyedVectors" if info and info.ngrams else "KeyedVectors"
        stored_class = cls._classes.get(header.get("class", ""), cls._classes[default_name])
        if file.format == "gensim":  # its Huffman tree numbers the nodes differently
            arrays = {name: array for name, array in arrays.items() if name != "nodes"}
        matrix = (
            np.asarray(file.matrix) if mmap == "r" else np.require(file.matrix, None, ["W", "A"])
        )
        model = object.__new__(cls if issubclass(cls, stored_class) else stored_class)
        model._import_data(ModelData(keys, matrix, info, header.get("attributes", {}), arrays))
        return model
