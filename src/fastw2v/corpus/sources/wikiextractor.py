"""WikiExtractor's output, of which only the articles' text belongs to the corpus.

Both of its forms give the same lines: a paragraph each, without titles or HTML escapes.
"""

import html
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

import orjson

from fastw2v.config.corpus import SourceSettings, TextSettings
from fastw2v.errors import CorpusError
from fastw2v.io.decoding import iter_line_batches

HEAD_BYTES = 1 << 12  # enough for the metadata of an article

_START_TAG = re.compile(r'<doc id="[^"]*"(?: revid="[^"]*")? url="[^"]*" title="(.*)">')
_JSON_METADATA = re.compile(r'\{(?:"(?:id|revid|url|title)": ?"(?:[^"\\]|\\.)*", ?){4}"text": ?"')


class ArticleFormat(Enum):
    PLAIN = auto()
    JSON = auto()


def _is_enabled(settings: SourceSettings) -> bool:
    """Return False where the markup is text: for word2vec.c, and for tokenizer version 1."""
    return not isinstance(settings, TextSettings) or not (
        settings.tokenizer == "word2vec" or settings.tokenizer_version == 1
    )


def has_escaped_text(column_names: list[str], settings: SourceSettings) -> bool:
    """Return whether a table with `column_names` is the JSON form, which --field also reads."""
    return set(column_names) == {"id", "revid", "url", "title", "text"} and _is_enabled(settings)


def detect_article_format(head: bytes, settings: TextSettings) -> ArticleFormat | None:
    """Return the form of a file that starts with `head`, or None if it is other text."""
    if not _is_enabled(settings):
        return None
    text = head[:HEAD_BYTES].decode(settings.encoding, "replace").removeprefix("\ufeff").lstrip()
    if _START_TAG.match(text):
        return ArticleFormat.PLAIN
    return ArticleFormat.JSON if _JSON_METADATA.match(text) else None


def extract_articles(
    texts: Iterable[str], article_format: ArticleFormat, source_name: str
) -> Iterator[str]:
    """Yield blocks of the paragraphs in `texts`, which start at the beginning of a line."""
    batches = iter_line_batches(texts)
    is_json = article_format is ArticleFormat.JSON
    for lines in _parse_json_lines(batches, source_name) if is_json else _drop_metadata(batches):
        yield html.unescape("".join(line + "\n" for line in lines if line))


def _drop_metadata(batches: Iterable[list[str]]) -> Iterator[list[str]]:
    """Drop each start tag, the title on the line after it, and each end tag."""
    title = None
    for lines in batches:
        paragraphs = []
        for line in lines:
            start_tag = _START_TAG.match(line)
            if not start_tag and line.rstrip() not in (title, "</doc>"):
                paragraphs.append(line)
            title = start_tag[1] if start_tag else None
        yield paragraphs


def _parse_json_lines(batches: Iterable[list[str]], source_name: str) -> Iterator[list[str]]:
    line_number = 0
    for lines in batches:
        articles = []
        for line in lines:
            line_number += 1
            try:
                articles.append(line.strip() and orjson.loads(line)["text"].strip())
            except ValueError, KeyError, TypeError, AttributeError:
                raise CorpusError(
                    f"{source_name}, line {line_number}: expected a JSON record with a string "
                    '"text", as in the WikiExtractor output before it'
                ) from None
        yield articles
