"""Declaration and validation of settings. The CLI generates its options from them."""

import functools
import inspect
import numbers
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from fastw2v.errors import SettingError

# Each option's names in gensim, word2vec.c, fastText, GloVe and scikit-learn.
_FOREIGN_OPTION_NAMES = {
    "arch": "sg cbow model",
    "buckets": "bucket",
    "case_sensitive": "case_insensitive",
    "corpus": "sentences corpus_file corpus_iterable train input",
    "dim": "vector_size size",
    "encoding_errors": "unicode_errors",
    "epochs": "iter epoch",
    "format": "binary write_header",
    "init": "pretrainedVectors",
    "iterations": "max_iter",
    "k": "classes n_clusters",
    "loss": "hs",
    "lr": "alpha eta learning_rate",
    "max_vocab": "max_final_vocab max_vocab_size",
    "min_count": "minCount",
    "negative": "neg",
    "ngrams": "minn maxn min_n max_n",
    "noise_exponent": "ns_exponent",
    "path": "fname",
    "progress": "callbacks",
    "query": "positive",
    "restrict": "restrict_vocab",
    "sample": "t",
    "save_vocab": "fvocab",
    "seed": "random_state",
    "threads": "workers thread n_jobs",
    "top": "topn k",
    "window": "ws window_size",
    "window_mode": "shrink_windows",
}


@dataclass(frozen=True)
class OptionSpec:
    """The type, help text and valid values of one settings field."""

    value_type: type  # int, float, bool, str or os.PathLike
    help: str
    limits: tuple[float, float] | None = None  # inclusive
    choices: tuple[str, ...] | None = None
    default_help: str | None = None  # describes a default of None in --help
    is_repeatable: bool = False  # if so, several values are a tuple and one value is not

    def validate_value(self, name: str, value: Any) -> Any:
        """Return `value` converted to `value_type`, or raise SettingError for option `name`."""
        if self.is_repeatable and isinstance(value, list | tuple):
            values = tuple(self._validate_single_value(name, item) for item in value)
            return values if len(values) > 1 else next(iter(values), None)
        return self._validate_single_value(name, value)

    def _validate_single_value(self, name: str, value: Any) -> Any:
        accepted_types: Any = {
            int: numbers.Integral,
            float: numbers.Real,
            os.PathLike: (str, os.PathLike),
        }.get(self.value_type, self.value_type)
        if self.choices:
            expected, is_valid = f"one of {', '.join(self.choices)}", value in self.choices
        elif self.limits:
            low, high = self.limits
            noun = "a whole number" if self.value_type is int else "a number"
            expected = f"{noun} from {low:,} to {high:,}"
            is_valid = isinstance(value, accepted_types) and low <= value <= high
        else:
            expected, is_valid = f"a {self.value_type.__name__}", isinstance(value, accepted_types)
        if not is_valid:
            raise SettingError(f"{format_flag(name)} must be {expected}, not {value!r}")
        return os.fspath(value) if self.value_type is os.PathLike else self.value_type(value)


def to_tuple(value: str | tuple[str, ...] | None) -> tuple[str, ...]:
    """Return the values of a repeatable option."""
    return (value,) if isinstance(value, str) else tuple(value or ())


def format_flag(name: str) -> str:
    """Return the command-line flag for the option `name`: `--min-count` for `min_count`."""
    return "--" + name.replace("_", "-")


def define_option(default: Any, value_type: type, help: str, **spec: Any) -> Any:
    """Return a dataclass field whose `spec` metadata is an `OptionSpec` of the arguments."""
    return field(default=default, metadata={"spec": OptionSpec(value_type, help, **spec)})


@dataclass(frozen=True)
class Settings:
    """Base class that validates each field against its `OptionSpec`."""

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            if value is not None or item.default is not None:
                self._set_field(item.name, item.metadata["spec"].validate_value(item.name, value))

    def _set_field(self, name: str, value: Any) -> None:
        """Assign to a frozen field. Only `__post_init__` may call this."""
        object.__setattr__(self, name, value)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Create an instance from the entries of `options` that are fields of this class."""
        return cls(**{f.name: options[f.name] for f in fields(cls) if f.name in options})


def translate_option_name(name: str) -> str | None:
    """Return fastw2v's name for another tool's keyword or flag: `dim` for `--size`."""
    name = name.lstrip("-").replace("-", "_")
    matches = (option for option, names in _FOREIGN_OPTION_NAMES.items() if name in names.split())
    return next(matches, None)


def validate_keywords[**P, R](
    *classes: type[Settings],
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Return a decorator that rejects keywords other than parameters and fields of `classes`."""

    def wrap_function(function: Callable[P, R]) -> Callable[P, R]:
        parameters = inspect.signature(function).parameters.values()
        valid_names = {p.name for p in parameters if p.kind is not p.VAR_KEYWORD} - {"self"}
        valid_names |= {item.name for cls in classes for item in fields(cls)}

        @functools.wraps(function)
        def call_validated(*args: P.args, **keywords: P.kwargs) -> R:
            for name in keywords:
                if name not in valid_names:
                    raise SettingError(_describe_unknown_keyword(name, valid_names))
            return function(*args, **keywords)

        return call_validated

    return wrap_function


def _describe_unknown_keyword(name: str, valid_names: set[str]) -> str:
    from difflib import get_close_matches

    if (equivalent := translate_option_name(name)) in valid_names:
        hint = f"here it is called {equivalent!r}"
    elif matches := get_close_matches(name, valid_names, 1, 0.8):
        hint = f"did you mean {matches[0]!r}?"
    else:
        hint = f"the options are {', '.join(sorted(valid_names))}"
    return f"there is no option {name!r}; {hint}"
