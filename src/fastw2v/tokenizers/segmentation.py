"""Word segmentation of Japanese and Chinese text, in one process or several."""

import functools
import re
import threading
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from itertools import chain, islice

from fastw2v.config.corpus import MAX_TOKEN_BYTES, TextSettings
from fastw2v.errors import CorpusError
from fastw2v.system.parallel import map_in_processes
from fastw2v.tokenizers.analyzers import build_analyzer_config, load_segmenter
from fastw2v.tokenizers.backends import Analyzer, AnalyzerConfig, Segmenter
from fastw2v.tokenizers.characters import BYTE_ORDER_MARK

# MeCab's memory grows with its input, and Sudachi accepts at most 48 KB (64 KB after normalization,
# at up to 33 bytes per character), so text is analyzed in pieces. A piece depends only on its first
# _MAX_PIECE_LENGTH + 1 characters, and therefore not on block boundaries.
_MAX_PIECE_LENGTH = MAX_TOKEN_BYTES
_GAP = r"\s\x00\ud800-\udfff"  # whitespace, and characters that a C string cannot contain
_PIECE = re.compile(
    rf"""
      \n
    | [!-~]{{{_MAX_PIECE_LENGTH + 1},}}  # an overlong token, which will be skipped
    | [^{_GAP}。]{{0,{_MAX_PIECE_LENGTH}}}+ (?: 。 | (?<=[^{_GAP}。])(?![^{_GAP}]) )  # a sentence
    | [^{_GAP}]{{1,{_MAX_PIECE_LENGTH}}}  # up to a probable word boundary
      (?: (?<=[ぁ-ん、])(?![ぁ-ん]) | (?<![!-~])(?=[!-~]) )
    | [^{_GAP}]{{1,{_MAX_PIECE_LENGTH}}}
    """,
    re.VERBOSE,
)
_MIN_BATCHES_PER_PROCESS = 8  # starting a process costs as much as several batches

type _SegmenterKey = tuple[Analyzer, AnalyzerConfig]

_thread_state = threading.local()  # segmenters are not thread-safe


def _get_segmenter(key: _SegmenterKey) -> Segmenter:
    """Return the calling thread's segmenter for `key`, loading it on first use."""
    segmenters = vars(_thread_state).setdefault("segmenters", {})
    if key not in segmenters:
        segmenters[key] = load_segmenter(*key)
    return segmenters[key]


def _prepare_segmenter(analyzer: Analyzer, settings: TextSettings) -> _SegmenterKey:
    """Load the segmenter, so that errors are raised early, and return its picklable key."""
    key = analyzer, build_analyzer_config(analyzer, settings)
    _get_segmenter(key)
    return key


def _segment_pieces(key: _SegmenterKey, pieces: list[str]) -> str:
    segment = _get_segmenter(key)
    outputs = (
        piece
        if piece == "\n" or (len(piece) > _MAX_PIECE_LENGTH and piece.isascii())
        else segment(piece)
        for piece in pieces
    )
    return "".join(output if output == "\n" else output + " " for output in outputs)


def build_line_segmenter(analyzer: Analyzer, settings: TextSettings) -> Segmenter:
    """Return a thread-safe function that inserts a space after each word of a line."""
    key = _prepare_segmenter(analyzer, settings)
    return lambda line: _segment_pieces(key, _PIECE.findall(line.replace(BYTE_ORDER_MARK, "")))


def _iter_piece_batches(blocks: Iterable[str], batch_length: int) -> Iterator[list[str]]:
    remainder = ""
    for block in blocks:
        for start in range(0, len(block), batch_length):
            text = remainder + block[start : start + batch_length].replace(BYTE_ORDER_MARK, "")
            pieces, remainder = [], ""
            for match in _PIECE.finditer(text):
                if match.start() + _MAX_PIECE_LENGTH + 1 >= len(text):
                    remainder = text[match.start() :]
                    break
                if match.end() == len(text):  # an overlong token that may continue
                    remainder = match[0][: _MAX_PIECE_LENGTH + 1]
                    break
                pieces.append(match[0])
            yield pieces
    yield _PIECE.findall(remainder)


def segment_blocks(
    blocks: Iterable[str],
    analyzer: Analyzer,
    settings: TextSettings,
    max_processes: int,
    batch_length: int = 1 << 15,
) -> Generator[str]:
    """Yield the text of `blocks`, which may be split anywhere, with a space after each word.

    A task has about `batch_length` characters; the default takes about 50 ms to analyze.
    """
    segment = functools.partial(_segment_pieces, _prepare_segmenter(analyzer, settings))
    batches = _iter_piece_batches(blocks, batch_length)
    first_batches = list(islice(batches, _MIN_BATCHES_PER_PROCESS * max_processes))
    process_count = len(first_batches) // _MIN_BATCHES_PER_PROCESS
    try:
        yield from map_in_processes(segment, chain(first_batches, batches), process_count)
    except BrokenExecutor as error:
        raise CorpusError(
            f"a worker process of --tokenizer {analyzer.extra} died; if memory is low, reduce "
            "--threads"
        ) from error
