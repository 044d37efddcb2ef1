"""WikiExtractor's plain and JSON output give the articles' own text."""

import bz2
import html
import json
from dataclasses import replace
from pathlib import Path

import pytest
from corpora import read_unvalidated_corpus

from fastw2v.config.corpus import TextSettings
from fastw2v.corpus.sources.files import resolve_source, select_shard
from fastw2v.errors import CorpusError

ARTICLES = {"River": "A river flows.\nRiver", "Stub": "", 'The "R&D" lab': "R&D costs < 5 €."}
EXPECTED_LINES = [["A", "river", "flows."], ["River"], ["R&D", "costs", "<", "5", "€."]]


def format_articles(is_json):
    records = []
    for number, (title, text) in enumerate(ARTICLES.items(), 1):
        url, text = f"https://example.org/wiki?curid={number}", html.escape(text, quote=False)
        fields = {"id": str(number), "revid": "7", "url": url, "title": title, "text": text}
        plain = f'<doc id="{number}" url="{url}" title="{title}">\n{title}\n\n{text}\n\n</doc>'
        records.append((json.dumps(fields) if is_json else plain) + "\n")
    return "".join(records)


@pytest.mark.parametrize("is_json", [False, True])
@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: bz2.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
)
def test_only_article_text_is_read(workdir, is_json, encode):
    Path("extracted/AA").mkdir(parents=True)
    for name in "wiki_00", "wiki_01":
        Path("extracted/AA", name).write_bytes(encode(format_articles(is_json)))
    assert read_unvalidated_corpus("extracted")[1] == EXPECTED_LINES * 2
    small_chunks = [replace(file, chunk_size=130) for file in resolve_source("extracted")]
    assert read_unvalidated_corpus(small_chunks)[1] == EXPECTED_LINES * 2


@pytest.mark.parametrize("is_json", [False, True])
def test_shards_of_one_file_have_only_article_text(workdir, is_json):
    Path("wiki").write_text(format_articles(is_json) * 100, encoding="utf-8")
    shards = [select_shard(resolve_source("wiki"), rank, 2, TextSettings()) for rank in range(2)]
    lines = [line for shard in shards for line in read_unvalidated_corpus(shard)[1]]
    assert lines == EXPECTED_LINES * 100


def test_text_field_is_unescaped(workdir):
    Path("wiki").write_text(format_articles(is_json=True))
    assert read_unvalidated_corpus("wiki", field="text")[1][-1] == EXPECTED_LINES[-1]


def test_version_1_reads_the_tags_as_text(workdir):
    Path("wiki").write_text(format_articles(is_json=False), encoding="utf-8")
    assert read_unvalidated_corpus("wiki", tokenizer_version=1)[1][0][:2] == ["<doc", 'id="1"']


def test_truncated_json_error_names_the_line(workdir):
    Path("wiki").write_text(format_articles(is_json=True)[:-9])
    with pytest.raises(CorpusError, match="wiki, line 3: expected a JSON record"):
        read_unvalidated_corpus("wiki")
