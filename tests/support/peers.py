"""Recorded results of gensim and fastText, and the test inputs that they were computed from.

`tests/data/record_peers.py` records the results. Any input whose digest is recorded must have the
same bytes on every processor, so none contains trained values.
"""

import hashlib
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from planted import generate_grouped_lines

import fastw2v
from fastw2v import Vectors

PEER_DIRECTORY = Path(__file__).parents[1] / "data" / "peers"
RESULTS_PATH = PEER_DIRECTORY / "results.json"

SUBWORD_OPTIONS = {
    "skipgram": {},
    "cbow": {"arch": "cbow", "loss": "hierarchical", "ngrams": "1-2"},
}
SUBWORD_VOCABULARY = ["walk", "walked", "talking", "über", "東京都", "a"]
SUBWORD_QUERIES = [*SUBWORD_VOCABULARY, "walking", "überall", "東京"]


@cache
def _load_results():
    return json.loads(RESULTS_PATH.read_text("utf-8"))


def get_peer_result(key, data=None):
    """Return the recorded result, asserting that the peer read or wrote exactly `data`."""
    result = _load_results()[key]
    assert result.get("sha256") == (None if data is None else compute_digest(data)), (
        f"{key!r} was recorded for other bytes; if the change is intended, "
        "run tests/data/record_peers.py"
    )
    return result


def compute_digest(data):
    return hashlib.sha256(data).hexdigest()


def serialize_lines(lines):
    return "".join(" ".join(line) + "\n" for line in lines).encode()


def serialize_binary(words, matrix, end=b"\n", count=None):
    """Serialize as word2vec binary. `end` follows each row; `count` overrides the header's."""
    header = b"%d %d\n" % (len(words) if count is None else count, len(matrix[-1]))
    rows = zip(words, matrix, strict=True)
    return header + b"".join(
        word.encode(errors="surrogateescape") + b" " + np.float32(row).tobytes() + end
        for word, row in rows
    )


def hash_reference_ngrams(word, min_length, max_length, bucket_count=2**32):
    """Return fastText's bucket for each n-gram of `word`: FNV-1a over sign-extended UTF-8 bytes."""
    padded, buckets = f"<{word}>", []
    for start in range(len(padded)):
        for end in range(start + min_length, min(start + max_length, len(padded)) + 1):
            if end == 1 or start == len(padded) - 1:
                continue  # a boundary character alone
            value = 2166136261
            for byte in np.frombuffer(padded[start:end].encode(), np.int8).tolist():
                value = (value ^ byte) * 16777619 % 2**32
            buckets.append(value % bucket_count)
    return buckets


def make_matrix(row_count, dim):
    """Return multiples of 1/4096 in [-1, 1), so that short sums are exact in float32."""
    return np.float32(np.random.default_rng(0).integers(-4096, 4096, (row_count, dim)) / 4096)


def make_exchange_vectors():
    matrix = make_matrix(20, 7) / np.float32(3) ** 2  # all 24 significant bits
    matrix[1] *= np.float32(1e-12)  # exponent notation in text
    return Vectors(["</s>", *(f"wörd{row}" for row in range(19))], matrix)


def make_phrase_vectors():
    words = [f"word {row}" if row % 3 else f"word{row}" for row in range(6000)]
    return Vectors(words, make_matrix(6000, 100) / np.float32(0.3))


def make_query_vectors():
    matrix = np.random.default_rng(0).standard_normal((3001, 20), np.float32)
    return Vectors([f"w{row}" for row in range(3001)], matrix)


def make_plain_vectors():
    return Vectors(["a b", "über", "</s>"], make_matrix(3, 7))


def train_subwords(path, arch):
    """Train with every option of fastText's header set, so that no default changes its bytes."""
    lines = np.random.default_rng(0).choice(SUBWORD_VOCABULARY, (200, 8)).tolist()
    options = {"dim": 9, "window": 5, "epochs": 5, "min_count": 5, "negative": 5, "sample": 0.01}
    options |= SUBWORD_OPTIONS[arch]
    return fastw2v.train(lines, path, subwords=True, format="fasttext", **options)


def replace_trained_values(vectors):
    """Return the same subword model, with values that do not depend on the processor."""
    ngrams, word_count = vectors.info.ngrams, len(vectors)
    values = make_matrix(word_count + len(ngrams.used_buckets), vectors.dim)
    ngrams = replace(
        ngrams, values=values[word_count:], row_indices=np.arange(len(ngrams.used_buckets))
    )
    return Vectors(vectors.words, values[:word_count], replace(vectors.info, ngrams=ngrams))


def make_analogies():
    """Return word pairs with a common vector offset, some case variants, and questions on them.

    The questions' spellings are in neither case, since gensim gives an exact match no preference.
    """
    rng = np.random.default_rng(0)
    left = rng.standard_normal((1500, 12))
    right = left + 2 * rng.standard_normal(12) + 0.5 * rng.standard_normal(left.shape)
    words = [f"{side}x{row}" for side in "lr" for row in range(1500)]
    words += [f"{side}X{row}" for side in "LR" for row in range(20)]
    variants = np.vstack([left[:20], right[:20]]) + 0.3 * rng.standard_normal((40, 12))
    order = rng.permutation(len(words))
    matrix = np.vstack([left, right, variants]).astype(np.float32)[order]
    lines = []
    for section in ("first", "second"):
        lines += [f": {section}", "Lx1 Rx1 Lx2 unknown", "Lx1 Rx1 Lx2 Rx1"]
        draws = rng.integers(60, size=(400, 2))
        lines += [f"Lx{i} Rx{i} lX{j} rX{j}" for i, j in draws if i != j]
    return Vectors([words[row] for row in order], matrix), "\n".join(lines)


def make_pairs():
    """Return vectors, and scored pairs with comments, tied scores, capitals and unknown words."""
    rng = np.random.default_rng(0)
    lines = ["# Word pairs (generated)", "# Word 1\tWord 2\tHuman (mean)"]
    for first, offset, score in rng.integers(1, [420, 20, 100], (500, 3)):
        lines.append(
            f"word{first}\t{'Word' if score % 7 else 'word'}{first + offset}\t{score / 10}"
        )
    return Vectors([f"word{row}" for row in range(400)], make_matrix(400, 10)), "\n".join(lines)


def make_baskets():
    return generate_grouped_lines(150, groups=10, size=100, lengths=(2, 200), stray=0.5)


def make_repeated_ids():
    rng = np.random.default_rng(0)
    lines = generate_grouped_lines(300, 15, 20, (100, 100))
    return [np.repeat(line, rng.integers(6, size=len(line)) + 1).tolist() for line in lines]
