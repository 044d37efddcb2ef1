"""Loading a morphological analyzer with its user dictionary and its part-of-speech filter."""

import atexit
import functools
import importlib
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import xxhash

from fastw2v.config.corpus import TextSettings, is_inline_dictionary
from fastw2v.errors import CorpusError, SettingError
from fastw2v.system.resources import get_cache_directory
from fastw2v.tokenizers.backends import Analyzer, AnalyzerConfig, Backend, Segmenter
from fastw2v.tokenizers.characters import PHRASE_BREAK


class UserWords:
    """The words of a user dictionary, which must never be split.

    A dictionary entry only lowers a word's cost: Sudachi still prefers 100 + 円 to a listed 100円.
    """

    def __init__(self, words: Iterable[str], replacement: str | None = None) -> None:
        self._replacement = replacement  # the token for any user word; by default, the word
        self._words = set(words)
        self._prefixes = {word[:end] for word in self._words for end in range(1, len(word) + 1)}

    def merge_tokens(self, surfaces: list[str], tokens: list[str]) -> list[str]:
        """Replace each run of `tokens` whose `surfaces` concatenate to a user word with that word.

        The leftmost longest match wins. A match consists of whole morphemes, so 100円 does not
        match in 1100円, nor 京都 in 東京 + 都.
        """
        if self._prefixes.isdisjoint(surfaces):
            return tokens
        merged, start = [], 0
        while start < len(tokens):
            token, token_end = tokens[start], start + 1
            prefix, end = "", start
            while end < len(tokens) and (prefix := prefix + surfaces[end]) in self._prefixes:
                end += 1
                if prefix in self._words:
                    token, token_end = self._replacement or prefix, end
            merged.append(token)
            start = token_end
        return merged


def _import_analyzer(analyzer: Analyzer) -> tuple[Any, Path]:
    """Return the module of `analyzer` and the directory of its system dictionary."""
    try:
        module, dictionary = map(importlib.import_module, analyzer.modules)
    except ImportError as error:
        raise CorpusError(
            f"--tokenizer {analyzer.extra} needs an analyzer and its dictionary; in fastw2v's "
            f'directory, run: pip install ".[{analyzer.extra}]"'
        ) from error
    return module, Path(dictionary.__path__[0])


def build_analyzer_config(analyzer: Analyzer, settings: TextSettings) -> AnalyzerConfig:
    """Return the config for `settings`, compiling its user dictionary unless it is cached."""
    for tag in settings.pos.split(",") if settings.pos else ():
        if tag not in analyzer.tags:
            raise SettingError(
                f"--pos {tag!r:.40} is not a part of speech of --tokenizer {analyzer.extra}; "
                f"choose from {', '.join(analyzer.tags)}"
            )
    entries, version = settings.user_dictionary, settings.tokenizer_version
    has_only_word_lists = analyzer.compile_dictionary is None
    if has_only_word_lists and entries and ("," in entries or not is_inline_dictionary(entries)):
        raise SettingError(
            f"--user-dictionary for --tokenizer {analyzer.extra} must have one word on each line; "
            "CSV and .dic files are not supported"
        )
    user_words = ""
    if entries and is_inline_dictionary(entries) and (version != 1 or has_only_word_lists):
        # A word must be in the Unicode form of the text. A CSV entry has its own key and cost.
        form: Any = (settings.unicode_form or "nfc").upper()
        lines = [line.strip() for line in entries.split("\n")]
        lines = [line if "," in line else unicodedata.normalize(form, line) for line in lines]
        entries = "\n".join(lines)
        user_words = "\n".join(line for line in lines if "," not in line)
    path = compile_user_dictionary(analyzer, entries, version)
    return AnalyzerConfig(settings.lemma, path, user_words, version, settings.pos)


def _build_segmenter(analyzer: Analyzer, backend: Backend, config: AnalyzerConfig) -> Segmenter:
    parse, get_surface = backend.parse, backend.get_surface
    get_token = backend.get_lemma if config.lemma else get_surface
    selected_tags = set(config.pos.split(",") if config.pos else ())
    drops_user_words = selected_tags and selected_tags.isdisjoint(analyzer.user_word_tags)
    user_words = None
    if words := config.user_words.split():
        user_words = UserWords(words, PHRASE_BREAK if drops_user_words else None)
    if backend.segment and not (config.lemma or user_words or selected_tags):
        return backend.segment

    def segment(sentence: str) -> str:
        morphemes = parse(sentence)
        tokens = list(map(get_token, morphemes))
        if selected_tags:
            is_dropped = map(selected_tags.isdisjoint, map(backend.get_tags, morphemes))
            tokens = [PHRASE_BREAK if d else t for t, d in zip(tokens, is_dropped, strict=True)]
        if user_words:
            tokens = user_words.merge_tokens(list(map(get_surface, morphemes)), tokens)
        text = " ".join(tokens)
        # A sentence has no spaces, but a lemma may: マシンラーニング is "machine learning".
        if text.count(" ") >= len(tokens) and config.tokenizer_version != 1:
            return " ".join("_".join(token.split()) for token in tokens)
        return text

    return segment


def load_segmenter(analyzer: Analyzer, config: AnalyzerConfig) -> Segmenter:
    """Load `analyzer` and return a segmenter, which is not thread-safe."""
    module, directory = _import_analyzer(analyzer)
    dictionary_path = config.dictionary_path
    if dictionary_path and not Path(dictionary_path).is_file():
        raise CorpusError(
            f"the user dictionary {dictionary_path} does not exist; tokenization requires it at "
            "that path"
        )
    try:
        return _build_segmenter(analyzer, analyzer.load_backend(module, directory, config), config)
    except Exception as error:  # each analyzer defines its own exception classes
        raise CorpusError(
            f"--tokenizer {analyzer.extra} cannot load {dictionary_path or directory}: "
            f"{_summarize_error(error)}\n"
            "A compiled dictionary works only with the analyzer and version that built it"
        ) from error


@functools.cache
def compile_user_dictionary(
    analyzer: Analyzer, entries: str | None, tokenizer_version: int | None
) -> str | None:
    """Return the path of the dictionary compiled from `entries`, or `entries` if it is a path.

    Compilation takes seconds, so the result is cached on disk.
    """
    if entries is None or not is_inline_dictionary(entries):
        return entries
    module, directory = _import_analyzer(analyzer)
    # A line with a comma is already in the analyzer's CSV format.
    lines = [line.strip() for line in entries.split("\n")]
    for line_number, line in enumerate(lines, 1):
        if "," not in line and len(line.split()) > 1:
            raise CorpusError(
                f"the user dictionary, line {line_number}: {line!r:.60} has a space, which always "
                "ends a word; give one word on each line"
            )
        if "," not in line and "。" in line[:-1] and tokenizer_version != 1:
            raise CorpusError(
                f"the user dictionary, line {line_number}: {line!r:.60} continues after 。, which "
                "always ends a word; remove the line"
            )
    if not (analyzer.format_entry and analyzer.compile_dictionary):
        return None
    source = "".join(
        (line if "," in line else analyzer.format_entry(module, line, tokenizer_version)) + "\n"
        for line in lines
        if line
    )
    mtimes = [(path, Path(path).stat().st_mtime_ns) for path in (directory, module.__file__)]
    file_name = xxhash.xxh3_128_hexdigest(repr((source, mtimes)).encode()) + ".dic"
    path = _create_dictionary_directory() / file_name
    if path.exists():
        return str(path)
    with tempfile.TemporaryDirectory(dir=path.parent) as build_directory:
        source_path, output = Path(build_directory, "entries"), Path(build_directory, file_name)
        source_path.write_text(source, encoding="utf-8")
        try:
            analyzer.compile_dictionary(module, directory, source_path, output)
        except Exception as error:
            cause = _summarize_error(error).replace(f"{build_directory}/", "")
            raise CorpusError(
                f"cannot compile the user dictionary: {cause}\nGive one word on each line, or "
                f"the CSV of {analyzer.modules[0]}'s dictionaries"
            ) from error
        output.replace(path)
    return str(path)


def _create_dictionary_directory() -> Path:
    """Return a writable directory in the cache, or else a temporary one that is removed at exit."""
    try:
        directory = get_cache_directory().absolute() / "dictionaries"
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        directory = Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def _summarize_error(error: Exception) -> str:
    """Return the last non-blank line of the message of `error`, truncated."""
    lines = [line for line in str(error).splitlines() if line.strip(" -")]
    return " ".join(lines[-1].split())[:300] if lines else type(error).__name__
