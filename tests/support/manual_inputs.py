"""The input files that the manual's examples name, with planted structure to check answers by."""

import json

import numpy as np
import pandas as pd

TOPICS = [
    ["king", "queen", "man", "woman", "government", "crown", "throne", "palace"],
    ["cat", "dog", "the", "horse", "sheep", "goat", "mouse", "rabbit"],
    *([f"{a}{b}{a}" for b in "abcdefgh"] for a in "ijklmnopqrstuvwxyz"),
]
STORY = "吾輩は猫である。"
AOZORA = f"""{"-" * 55}
{"【テキスト中に現れる記号について】" * 9}
{"-" * 55}
{"［＃８字下げ］｜吾輩《わがはい》は※［＃「言＋墟のつくり」、第4水準2-88-74］猫である。" * 9}
底本：{"「夏目漱石全集」" * 9}
"""
# PyTorch is not a dependency. This records what the manual's example passes to it.
TORCH_MOCK = """
from types import SimpleNamespace
import numpy as np
def from_pretrained(weights, freeze, padding_idx):
    return lambda ids: np.savez("layer.npz", weights=weights, ids=ids, padding_idx=padding_idx)
tensor, nn = np.array, SimpleNamespace(Embedding=SimpleNamespace(from_pretrained=from_pretrained))
"""
BASKETS = [["whole milk", "rolls", "tea", "butter"], *(topic[:4] for topic in TOPICS[:6])]


def write_manual_inputs(directory):
    def write_file(name, lines, **options):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("".join(line + "\n" for line in lines), **options)

    random = np.random.default_rng(0)
    sentences = [random.choice(topic, 8).tolist() for _ in range(300) for topic in TOPICS]
    lines = [*map(" ".join, sentences), *(f"{TOPICS[2][i % 8]} new york" for i in range(30))]
    write_file("corpus.txt", lines)
    write_file("more.txt", [line.replace("crown", "prince") for line in lines])
    write_file("shards/0.txt", lines[:3000])
    write_file("shards/1.txt", lines[3000:])
    records = [json.dumps({"title": "A", "text": line.title()}) for line in lines]
    write_file("reviews.jsonl", records)
    start_tag = '<doc id="1" url="?curid=1" title="A">'
    write_file("extracted/AA/wiki_00", [start_tag, "A", "", *map(str.title, lines), "", "</doc>"])
    rows = [(n, t, item) for n, items in enumerate(sentences) for t, item in enumerate(items)]
    orders = pd.DataFrame(rows, columns=["basket_id", "time", "product_id"])
    orders.to_parquet(directory / "orders.parquet")

    # From 1914, "mouse" and "palace" have each other's meaning.
    swaps = {"mouse": "palace", "palace": "mouse"}
    speeches = [
        {
            "year": year,
            "party": "ab"[index % 2],
            "text": " ".join(swaps.get(word, word) if year == 1914 else word for word in words),
        }
        for year, part in [(1913, sentences[:3000]), (1914, sentences[3000:])]
        for index, words in enumerate(part)
    ]
    write_file("speeches.jsonl", map(json.dumps, speeches))
    write_file("torch.py", [TORCH_MOCK])

    japanese = ["父は東京で猫を飼っている。", "日本人が清水寺と図書館でパンを食べた。"] * 20
    write_file("japanese.txt", japanese)
    write_file("reviews.csv", ["text", *japanese])
    write_file("aozora/neko.txt", [AOZORA], encoding="cp932", newline="\r\n")

    # Article n is on topic n % 4.
    texts = (np.random.default_rng(n).choice(TOPICS[n % 4], 8) for n in range(800))
    articles = [f"a{n},s{n % 4},{' '.join(words)}" for n, words in enumerate(texts)]
    write_file("news.csv", ["article,section,text", *articles])
    write_file("baskets.csv", [",".join(basket) for basket in BASKETS] * 200)
    write_file("later.csv", [",".join(basket) for basket in BASKETS])
    write_file("products.tsv", ["id\tname", "tea\tEarl Grey", "rolls\tRolls", "butter\tButter"])
    # Two components: nodes 0 to 19, and 20 to 39.
    edges = random.integers(20, size=(400, 2)) + 20 * (np.arange(400) % 2)[:, None]
    np.savetxt(directory / "edges.tsv", edges, "%d", "\t")
    write_file("analogies.txt", [": royalty", "man king woman queen"])
    write_file("pairs.tsv", ["king\tqueen\t9", "cat\tdog\t9", "king\tcat\t1", "dog\tqueen\t1"])
