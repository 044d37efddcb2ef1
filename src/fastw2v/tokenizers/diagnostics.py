"""Heuristics that detect text tokenized with the wrong options.

The command line repeats the warnings of this module's logger at the end of a run.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from fastw2v.config.corpus import TextSettings
from fastw2v.errors import CorpusError
from fastw2v.tokenizers.registry import build_line_tokenizer

log = logging.getLogger(__name__)

_SAMPLE_LENGTH = 1 << 12  # characters sampled from a block
_MIN_EDGE_COUNT = 20  # fewer short lines are no evidence of an edge list
_KANA_AND_HAN = "\u3041-\u30ff\u3400-\u9fff\uff66-\uff9f"
KANA_OR_HAN_PATTERN = re.compile(f"[{_KANA_AND_HAN}]")
_KANA_PATTERN = re.compile("[\u3041-\u30fa\uff66-\uff9f]")
# The minimum fraction of kana among kana and ideographs in Japanese; Chinese has almost none.
_MIN_KANA_FRACTION = 0.05
# A run of non-spaces with more kana and ideographs than nearly any word. Slow to compile.
_UNSEGMENTED_RUN = rf"(?<!\S)(?:[^\s{_KANA_AND_HAN}]*+[{_KANA_AND_HAN}]){{8}}\S*"
# Requiring two letters excludes the abbreviations of tokenized text, such as "u.s."
_WORD_WITH_PUNCTUATION = re.compile(r"[^\W\d_]{2}[,.;:!?][\"'”’)]*(?!\S)")
_MIN_COVERAGE = 0.9
_CANDIDATE_OPTIONS: dict[str, dict[str, Any]] = {
    "": {},
    "--tokenizer words --lowercase": {"tokenizer": "words", "lowercase": True},
    "--tokenizer words": {"tokenizer": "words"},
    "--delimiter ,": {"delimiter": ","},
}


def reject_unsegmented_text(blocks: Iterable[str], min_length: int = 1 << 26) -> Iterator[str]:
    """Yield `blocks`, and raise CorpusError if they are mostly unsegmented Japanese or Chinese.

    The check also runs after each block beyond `min_length` characters, so that a large corpus
    does not fill memory with whole sentences as tokens.
    """
    total_length = unsegmented_length = 0.0
    unsegmented_sample = ""
    for block in blocks:
        total_length += len(block)
        if not block.isascii():
            sample = _sample_block(block)
            if not sample.isascii() and KANA_OR_HAN_PATTERN.search(sample):
                runs = re.findall(_UNSEGMENTED_RUN, sample)
                unsegmented_length += len(block) * sum(map(len, runs)) / len(sample)
                unsegmented_sample += "".join(runs) * (len(unsegmented_sample) < 1 << 16)
        if total_length > min_length and 2 * unsegmented_length > total_length:
            break
        yield block
    if 2 * unsegmented_length > total_length:
        language = _detect_language(unsegmented_sample)
        raise CorpusError(
            f"the corpus is mostly {language.title()} with no spaces between its words.\nPass "
            f"--tokenizer {language}, segment it first, or pass --tokenizer whitespace to read it "
            "as is"
        )


def _detect_language(text: str) -> str:
    """Return "japanese" or "chinese" for `text`, which consists mostly of kana and ideographs."""
    kana_count, total = len(_KANA_PATTERN.findall(text)), len(KANA_OR_HAN_PATTERN.findall(text))
    return "japanese" if kana_count >= _MIN_KANA_FRACTION * total else "chinese"


def warn_if_csv(paths: Iterable[str]) -> None:
    """Warn if a file that is read as plain text has a name such as `x.csv` or `x.csv.gz`."""
    if path := next((path for path in paths if re.search(r"(?i)\.csv(\.\w{2,3})?$", path)), None):
        log.warning(
            "%s is read as plain text; --field NAME reads one column, --delimiter , reads each "
            "row as a basket of items, and --tokenizer whitespace confirms plain text",
            path,
        )


def warn_if_edge_list(line_lengths: np.ndarray, token_count: int, delimiter: str | None) -> None:
    """Warn if nearly all lines of a sample of `token_count` tokens could be edges.

    `line_lengths` omits an unfinished last line. A few lines may be comments.
    """
    edge_count = np.count_nonzero((line_lengths == 2) | (line_lengths == 3))
    line_count = np.count_nonzero(line_lengths)
    covers_sample = 3 * len(line_lengths) > 0.9 * token_count
    if edge_count > max(0.99 * line_count, _MIN_EDGE_COUNT) and covers_sample:
        log.warning(
            "lines have two or three tokens; if they are edges, use train --graph%s",
            "" if delimiter else ", and if they are sentences, give --tokenizer whitespace",
        )


def warn_if_raw_prose(blocks: Iterable[str]) -> Iterator[str]:
    """Yield `blocks`, and warn if many words of the first block have trailing punctuation."""
    blocks = iter(blocks)
    for block in islice(blocks, 1):
        sample = _sample_block(block)
        if len(_WORD_WITH_PUNCTUATION.findall(sample)) > max(5, len(sample.split()) / 25):
            log.warning(
                "this looks like raw prose, in which `The`, `the` and `the,` are three words; "
                "--tokenizer words --lowercase merges them, and --tokenizer whitespace keeps them"
            )
        yield block
    yield from blocks


def _sample_block(block: str) -> str:
    """Return evenly spaced slices of `block`, so that a heading or preface does not dominate."""
    step = max(_SAMPLE_LENGTH // 8, len(block) // 8)
    return " ".join(block[i : i + _SAMPLE_LENGTH // 8] for i in range(0, len(block), step))


def describe_coverage(known_count: int, token_count: int) -> str:
    coverage = known_count / token_count
    return f"coverage {coverage:.1%}: {known_count:,} of {token_count:,} tokens are known"


def warn_if_mismatched(
    coverage: float,
    description: str,
    sample: Sequence[str],
    count_known: Callable[[list[str]], int],
) -> bool:
    """Warn and return True if `coverage` is low and other options improve it on `sample`.

    This applies to text split at whitespace for a model that does not record its tokenizer.
    `count_known` returns how many of the given tokens are in the model's vocabulary.
    """
    if coverage >= _MIN_COVERAGE or not (options := _suggest_options(sample, count_known)):
        return False
    log.warning(
        "%s, and nothing says how the model's text was split.\nGive the options that it was "
        "trained with, such as %s",
        description,
        options,
    )
    return True


def _suggest_options(sample: Sequence[str], count_known: Callable[[list[str]], int]) -> str:
    """Return the tokenizer options with the best coverage of `sample`; empty for the defaults."""

    def measure_coverage(name: str) -> float:
        tokenize = build_line_tokenizer(TextSettings(**_CANDIDATE_OPTIONS[name]))
        tokens = [token for line in sample for token in tokenize(" ".join(line.splitlines()))]
        return count_known(tokens) / max(len(tokens), 1)

    text = "".join(sample)
    if 2 * len(KANA_OR_HAN_PATTERN.findall(text)) > len(text):
        if _detect_language(text) == "chinese":
            return "--tokenizer chinese"
        return "--tokenizer japanese or --tokenizer mecab"
    return max(_CANDIDATE_OPTIONS, key=measure_coverage)
