"""List the entries of a --lemma model whose lemma is more frequent, to choose `_MIN_LEMMA_RATIO`.

    fastw2v train kyoto.txt --tokenizer japanese --lemma --dim 2 --epochs 1 -o kyoto.bin
    python benchmarks/lemmas.py kyoto.bin

Each line has the ratio of the counts, then the entry and its lemma, each with its count.
"""

import sys

import fastw2v


def print_lemma_ratios(path: str) -> None:
    vectors, rows = fastw2v.load(path), []
    counts = dict(zip(vectors.words, vectors.counts.tolist(), strict=True))
    for entry, count in counts.items():
        match vectors.tokenize(entry):
            case [lemma] if not entry.isascii() and counts.get(lemma, 0) > count:
                rows.append((counts[lemma] / count, entry, count, lemma, counts[lemma]))
    for ratio, *fields in sorted(rows, reverse=True):
        print(f"{ratio:.1f}", *fields, sep="\t")


if __name__ == "__main__":
    print_lemma_ratios(sys.argv[1])
