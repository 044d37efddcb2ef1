"""Adapters for the morphological analyzers: Sudachi and MeCab for Japanese, jieba for Chinese."""

import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import Any, NamedTuple

type Segmenter = Callable[[str], str]  # inserts spaces between the words of a sentence

# A user word is a proper noun (context id 4786 in both dictionaries), cheaper than its parts.
_PROPER_NOUN = "4786,4786,2000"
_PARTS_OF_SPEECH = "名詞,固有名詞,一般,*,*,*"
_DICTIONARY_FORM = 10  # index in UniDic's feature list
_PROLONGED_SOUND_MARKS = "-ー⁓〜〰"
# UniDic's parts of speech, which Sudachi shares, and the subcategories that select content words.
_JAPANESE_TAGS = (
    *("名詞", "代名詞", "形状詞", "連体詞", "副詞", "接続詞", "感動詞", "動詞", "形容詞"),
    *("助動詞", "助詞", "接頭辞", "接尾辞", "記号", "補助記号"),
    *("名詞-普通名詞", "名詞-固有名詞", "名詞-数詞", "動詞-一般", "形容詞-一般"),
)
# jieba's categories, which have one letter except `eng`, and their main subcategories.
_CHINESE_TAGS = (*"abcdefghijklmnopqrstuvxyz", "eng", "nr", "ns", "nt", "nz", "vn", "an", "ad")
# jieba would split these at each character outside ASCII.
_FOREIGN_WORD = r"""(
    (?<![A-Za-z]) [A-Za-z]*+ [\p{L}--[\p{Han}A-Za-z]] [[\p{L}\p{M}]--\p{Han}]*+
  | (?=[\p{Extended_Pictographic}\p{Regional_Indicator}]) \X
)"""


class Backend(NamedTuple):
    """A loaded analyzer. The surfaces of a sentence's morphemes concatenate to the sentence."""

    parse: Callable[[str], Sequence[Any]]
    get_surface: Callable[[Any], str]
    get_lemma: Callable[[Any], str]
    get_tags: Callable[[Any], tuple[str, str]]  # the part of speech, and its subcategory
    segment: Segmenter | None = None  # a fast path that returns the space-separated surfaces


class AnalyzerConfig(NamedTuple):
    """The picklable arguments with which a worker process loads an analyzer."""

    lemma: bool
    dictionary_path: str | None  # of the compiled user dictionary
    user_words: str  # one per line; a string, unlike a tuple, caches its hash
    tokenizer_version: int | None
    pos: str | None


class Analyzer(NamedTuple):
    """The package names and adapter functions of one analyzer."""

    extra: str  # the name of both the pip extra and the tokenizer
    modules: tuple[str, str]  # the analyzer and its system dictionary
    load_backend: Callable[[Any, Path, AnalyzerConfig], Backend]
    tags: tuple[str, ...]  # the valid values of --pos
    user_word_tags: tuple[str, str]
    # These are None if `load_backend` adds the user words itself.
    format_entry: Callable[[Any, str, int | None], str] | None = None  # a word as a CSV line
    compile_dictionary: Callable[[Any, Path, Path, Path], None] | None = None


def _format_japanese_tags(features: Sequence[str]) -> tuple[str, str]:
    return features[0], f"{features[0]}-{features[1]}"


def _load_sudachi(sudachi: Any, directory: Path, config: AnalyzerConfig) -> Backend:
    # The default plugins also merge a bracketed reading into its word, as in 京都（きょう）.
    plugins = [
        {"class": "com.worksap.nlp.sudachi.DefaultInputTextPlugin"},
        {
            "class": "com.worksap.nlp.sudachi.ProlongedSoundMarkPlugin",
            "prolongedSoundMarks": list(_PROLONGED_SOUND_MARKS),
            "replacementSymbol": "ー",
        },
    ]
    sudachi_config = sudachi.Config(
        system=str(directory / "resources/system.dic"),
        user=[config.dictionary_path] if config.dictionary_path else [],
        inputTextPlugin=plugins,
    )
    tokenize = sudachi.Dictionary(config=sudachi_config).tokenizer("C").tokenize
    return Backend(
        tokenize,
        sudachi.Morpheme.surface,
        sudachi.Morpheme.normalized_form,
        lambda morpheme: _format_japanese_tags(morpheme.part_of_speech()),
    )


def _format_sudachi_entry(sudachi: Any, word: str, tokenizer_version: int | None) -> str:
    key = sudachi.TextNormalizer().normalize(word)
    if tokenizer_version != 1:  # the key must match the output of ProlongedSoundMarkPlugin
        key = re.sub(f"[{_PROLONGED_SOUND_MARKS}]{{2,}}", "ー", key)
    key, word = _quote_csv_field(key), _quote_csv_field(word)
    return f"{key},{_PROPER_NOUN},{word},{_PARTS_OF_SPEECH},*,{word},*,*,*,*,*"


def _compile_sudachi_dictionary(sudachi: Any, directory: Path, source: Path, output: Path) -> None:
    sudachi.sudachipy.build_user_dic(directory / "resources/system.dic", [source], output)


def _load_mecab(fugashi: Any, directory: Path, config: AnalyzerConfig) -> Backend:
    options = ["-Owakati", "-r", str(directory / "dicdir/mecabrc"), "-d", str(directory / "dicdir")]
    tagger = fugashi.GenericTagger(
        shlex.join(options + (["-u", config.dictionary_path] if config.dictionary_path else []))
    )

    def get_lemma(word: Any) -> str:
        form = word.feature[_DICTIONARY_FORM : _DICTIONARY_FORM + 1]
        return word.surface if form in ((), ("*",), ("",)) else form[0]

    return Backend(
        tagger,
        attrgetter("surface"),
        get_lemma,
        lambda word: _format_japanese_tags(word.feature),
        tagger.parse,
    )


def _format_mecab_entry(fugashi: Any, word: str, tokenizer_version: int | None) -> str:
    return f"{_quote_csv_field(word)},{_PROPER_NOUN},{_PARTS_OF_SPEECH}"


def _compile_mecab_dictionary(fugashi: Any, directory: Path, source: Path, output: Path) -> None:
    """Compile `source` in a subprocess, since MeCab prints progress and exits on invalid input."""
    options = [
        "mecab",
        "-f",
        "utf8",
        "-t",
        "utf8",
        "-d",
        directory / "dicdir",
        "-u",
        output,
        source,
    ]
    code = "import fugashi, sys; fugashi.build_dictionary(sys.argv[1])"
    command = [sys.executable, "-P", "-c", code, shlex.join(map(str, options))]
    result = subprocess.run(command, capture_output=True, errors="replace")
    if result.returncode or not output.exists():
        raise ValueError(result.stderr)


def _quote_csv_field(word: str) -> str:
    return '"' + word.replace('"', '""') + '"'


def _load_jieba(rjieba: Any, directory: Path, config: AnalyzerConfig) -> Backend:
    import regex

    jieba, foreign_word = rjieba.Jieba(), regex.compile(_FOREIGN_WORD, regex.V1 | regex.VERBOSE)
    for word in config.user_words.split():
        jieba.add_word(word, None, None)

    def parse(sentence: str) -> list[tuple[str, str]]:
        first, *parts = foreign_word.split(sentence)
        tagged_words = jieba.tag(first)
        for word, text in zip(parts[::2], parts[1::2], strict=True):
            tagged_words += [(word, "eng" if word[0].isalpha() else "x"), *jieba.tag(text)]
        return tagged_words

    def get_tags(tagged_word: tuple[str, str]) -> tuple[str, str]:
        tag = tagged_word[1]
        return (tag, tag) if tag == "eng" else (tag[:1], tag[:2])

    get_word = itemgetter(0)
    return Backend(parse, get_word, get_word, get_tags)


_PROPER_NOUN_TAGS = _format_japanese_tags(_PARTS_OF_SPEECH.split(","))
SUDACHI = Analyzer(
    "japanese",
    ("sudachipy", "sudachidict_core"),
    _load_sudachi,
    _JAPANESE_TAGS,
    _PROPER_NOUN_TAGS,
    _format_sudachi_entry,
    _compile_sudachi_dictionary,
)
MECAB = Analyzer(
    "mecab",
    ("fugashi", "unidic_lite"),
    _load_mecab,
    _JAPANESE_TAGS,
    _PROPER_NOUN_TAGS,
    _format_mecab_entry,
    _compile_mecab_dictionary,
)
JIEBA = Analyzer("chinese", ("rjieba", "rjieba"), _load_jieba, _CHINESE_TAGS, ("n", "nz"))
