"""Train word2vec vectors and query them."""

import importlib
from typing import TYPE_CHECKING, Any

from fastw2v.errors import Error
from fastw2v.progress import Progress
from fastw2v.version import __version__ as __version__

if TYPE_CHECKING:
    from fastw2v.api.comparison import compare
    from fastw2v.api.phrases import phrases
    from fastw2v.api.training import glove, train
    from fastw2v.api.walks import walk
    from fastw2v.corpus.sources.texts import texts
    from fastw2v.queries.syntax import literal
    from fastw2v.queries.vectors import Vectors, evaluate, load

__all__ = [
    "Error",
    "Progress",
    "Vectors",
    "compare",
    "evaluate",
    "glove",
    "literal",
    "load",
    "phrases",
    "texts",
    "train",
    "walk",
]

# Imported on first use, so that `--help` does not import NumPy, nor a query Numba.
_LAZY_EXPORTS = {
    "Vectors": "fastw2v.queries.vectors",
    "compare": "fastw2v.api.comparison",
    "evaluate": "fastw2v.queries.vectors",
    "glove": "fastw2v.api.training",
    "literal": "fastw2v.queries.syntax",
    "load": "fastw2v.queries.vectors",
    "phrases": "fastw2v.api.phrases",
    "texts": "fastw2v.corpus.sources.texts",
    "train": "fastw2v.api.training",
    "walk": "fastw2v.api.walks",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_EXPORTS})
