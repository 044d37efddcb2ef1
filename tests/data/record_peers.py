"""Regenerate tests/data/peers: the results of gensim and fastText on the tests' inputs.

    python tests/data/record_peers.py --gensim-python ENV/bin/python --fasttext /usr/bin/fasttext

The committed files are from gensim 4.4.0 and fastText 0.9.2. Both run as subprocesses in a
temporary directory, so gensim may have another Python version than fastw2v.
"""

import argparse
import contextlib
import inspect
import json
import pickle
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import gensim_cases
import peers
from planted import compute_purity

GENSIM_PROGRAM = """
import pickle, sys
from gensim.models import KeyedVectors, Word2Vec, fasttext
source, name, arguments, words, matrix = pickle.load(sys.stdin.buffer)
if words:
    vectors = KeyedVectors(matrix.shape[1])
    vectors.add_vectors(words, matrix)
    arguments = (vectors, *arguments)
exec(source)
pickle.dump(globals()[name](*arguments), sys.stdout.buffer)
"""
TIMEOUT_SECONDS = 600


class Recorder:
    def __init__(self, gensim_python, fasttext):
        self.gensim_python, self.fasttext, self.results = gensim_python, fasttext, {}

    def call_gensim(self, function, *arguments, vectors=None):
        """Run `function` in gensim's interpreter, with `vectors`, if given, as first argument."""
        words, matrix = (vectors.words, vectors.matrix) if vectors else (None, None)
        request = inspect.getsource(function), function.__name__, arguments, words, matrix
        command = [self.gensim_python, "-I", "-c", GENSIM_PROGRAM]
        return pickle.loads(run_command(command, pickle.dumps(request)))

    def train_fasttext(self, mode, corpus, name, options):
        Path("corpus").write_bytes(corpus)
        options = f"-input corpus -output {name} -thread 1 -verbose 0 -minCount 1 {options}"
        run_command([self.fasttext, mode, *options.split()])

    def add_result(self, key, result, data=None):
        self.results[key] = result | (
            {} if data is None else {"sha256": peers.compute_digest(data)}
        )

    def add_file(self, name, result):
        self.add_result(name, result, Path(name).read_bytes())
        shutil.copy(name, peers.PEER_DIRECTORY)


def run_command(command, input=b""):
    options = {"stdout": subprocess.PIPE, "check": True, "timeout": TIMEOUT_SECONDS}
    return subprocess.run(command, input=input, **options).stdout


# These functions run in gensim's interpreter, with the imports of GENSIM_PROGRAM.
# ruff: disable[F821]


def read_vectors(path, format):
    options = {"binary": format == "binary", "no_header": format == "glove"}
    vectors = KeyedVectors.load_word2vec_format(path, unicode_errors="surrogateescape", **options)
    return {"words": vectors.index_to_key, "matrix": vectors.vectors}


def write_vectors(vectors, path, format):
    vectors.save_word2vec_format(path, binary=format == "binary", write_header=format != "glove")


def write_pickle(vectors, path):
    vectors.lifecycle_events = None  # they contain the time and the platform
    vectors.save(path, pickle_protocol=2)  # the protocol of most published models


def read_fasttext(path, queries=None):
    model = fasttext.load_facebook_model(path)
    words = model.wv.index_to_key
    if queries is None:
        known = [word for word in words if word != "</s>"]
        stems = [word for word in known if len(word) > 3][:20]
        queries = [stem + ending for stem in stems for ending in ("ish", "é東")] + known
    return {
        "sg": model.sg,
        "hs": model.hs,
        "words": words,
        "counts": [model.wv.get_vecattr(word, "count") for word in words],
        "queries": queries,
        "matrix": model.wv[queries],
    }


def compose_encoded_word(path, word, encoding):
    """Compose `word` from gensim's rows and byte hash, since gensim always hashes UTF-8."""
    vectors, data = fasttext.load_facebook_vectors(path, encoding), f"<{word}>".encode(encoding)
    lengths = range(vectors.min_n, vectors.max_n + 1)
    ngrams = [data[i : i + n] for n in lengths for i in range(len(data) - n + 1)]
    rows = [vectors.vectors_ngrams[fasttext.ft_hash_bytes(n) % vectors.bucket] for n in ngrams]
    return {"vector": sum(rows, vectors.vectors_vocab[vectors.get_index(word)]) / (len(rows) + 1)}


def hash_ngrams(cases):
    return {"cases": [[*case, fasttext.ft_ngram_hashes(*case)] for case in cases]}


def answer_queries(vectors):
    terms = {"positive": ["w2", "w3"], "negative": ["w1"]}
    neighbors = [vectors.most_similar(word) for word in vectors.index_to_key[::10]]
    return {
        "neighbours": [[(word, round(score, 6)) for word, score in row] for row in neighbors],
        "add": vectors.most_similar(**terms),
        "mul": vectors.most_similar_cosmul(**terms),
        "by_vector": vectors.similar_by_vector(vectors["w5"]),
        "similarity": vectors.similarity("w1", "w2"),
        "mean": vectors.get_mean_vector(["w1", "w2", "w1"], pre_normalize=False),
    }


def evaluate_analogies(vectors, path, restrict):
    accuracy, sections = vectors.evaluate_word_analogies(path, restrict_vocab=restrict)
    counts = {s["section"]: (len(s["correct"]), len(s["incorrect"])) for s in sections[:-1]}
    return {"accuracy": accuracy, "sections": counts}


def evaluate_pairs(vectors, path, restrict):
    pearson, spearman, unknown = vectors.evaluate_word_pairs(path, restrict_vocab=restrict)
    return {"pearson": pearson[0], "spearman": spearman[0], "unknown_percent": unknown}


def train_skipgram(lines, options):
    vectors = Word2Vec(lines, sg=1, workers=1, **options).wv
    return vectors.index_to_key, vectors.vectors


# ruff: enable[F821]


def record_vector_files(recorder):
    vectors = peers.make_exchange_vectors()
    for format in ("binary", "text", "glove"):
        vectors.save(format, format)
        result = recorder.call_gensim(read_vectors, format, format)
        recorder.add_result(f"read {format}", result, Path(format).read_bytes())
        name = f"gensim.{format}"
        recorder.call_gensim(write_vectors, name, format, vectors=vectors)
        recorder.add_file(name, recorder.call_gensim(read_vectors, name, format))
    recorder.call_gensim(write_pickle, str(peers.PEER_DIRECTORY / "gensim.pickle"), vectors=vectors)

    # Other programs' number formats, and words cut inside a UTF-8 character.
    words = [b"first.n.01", "ありがとう".encode()[:-1], "どうも".encode()[:-2]]
    matrix = np.random.default_rng(0).standard_normal((3, 4)) / 100
    for name, field in {
        "exponent.txt": b"%.18e ",
        "fixed.txt": b"%f ",
        "double.txt": b"%r ",
    }.items():
        rows = [b"".join(field % value for value in row) for row in matrix.tolist()]
        lines = [b"%b %b\n" % pair for pair in zip(words, rows, strict=True)]
        Path(name).write_bytes(b"3 4\n" + b"".join(lines))
        recorder.add_file(name, recorder.call_gensim(read_vectors, name, "text"))

    recorder.call_gensim(write_vectors, "phrases", "binary", vectors=peers.make_phrase_vectors())
    recorder.add_result("write phrases", {}, Path("phrases").read_bytes())


def make_corpus(syllables, word_count, extra_words):
    random, words = np.random.default_rng(0), dict.fromkeys(extra_words)
    while len(words) < word_count:
        words["".join(random.choice(syllables.split(), random.integers(1, 4)))] = None
    return peers.serialize_lines(random.choice(list(words), (word_count, 10)).tolist())


def convert_to_2016_layout(data):
    """Remove the magic number, the version, the pruned row count and both quantization flags."""
    dim, bucket_count, word_count = struct.unpack_from("<8xi28xi24xi", data)
    output_start = len(data) - 17 - 4 * dim * word_count
    input_start = output_start - 17 - 4 * dim * (word_count + bucket_count)
    matrices = data[input_start + 1 : output_start] + data[output_start + 1 :]
    return data[8:84] + data[92:input_start] + matrices


def record_fasttext_files(recorder):
    latin, czech = "ka lo mi ne su tor ing ed", "ře ží ná čo vý ků"
    corpus = make_corpus(latin, 150, ["night", "government"])
    recorder.train_fasttext("skipgram", corpus, "skipgram", "-dim 6 -bucket 100")
    corpus = make_corpus(latin, 21, ["the", "them"])
    recorder.train_fasttext("cbow", corpus, "toy", "-dim 5 -bucket 100")
    recorder.train_fasttext("skipgram", corpus, "negative-minn", "-dim 5 -bucket 100 -minn -1")
    options = "-dim 5 -bucket 100 -pretrainedVectors toy.vec"
    recorder.train_fasttext("skipgram", corpus + b"newer words\n", "pretrained", options)
    corpus = make_corpus("да ни ко ст же ры", 30, [])
    recorder.train_fasttext("skipgram", corpus, "cyrillic", "-dim 5 -bucket 100")
    # fastText initializes a tenth of its rows for each thread, and leaves the rest zero. These
    # models need nonzero unused buckets; at -lr 0, several threads still give the same bytes.
    corpus = make_corpus(czech, 12, ["který"])
    options = "-dim 2 -minn 2 -maxn 4 -bucket 2000 -thread 11 -lr 0"
    recorder.train_fasttext("skipgram", corpus, "czech", options)
    recorder.train_fasttext("skipgram", corpus.decode().encode("cp852"), "cp852", options)
    corpus = b"__label__good a fine film\n__label__bad a dull film , clich\xe9\n" * 5
    recorder.train_fasttext("supervised", corpus, "supervised", "-dim 10")

    # fastText 0.9 writes only version 12, so the older layouts are derived, and gensim reads them.
    toy = Path("toy.bin").read_bytes()
    Path("version-11.bin").write_bytes(toy[:4] + struct.pack("<i", 11) + toy[8:])
    Path("2016.bin").write_bytes(convert_to_2016_layout(toy))
    for path in map(Path, ["czech.bin", "cp852.bin"]):
        path.write_bytes(convert_to_2016_layout(path.read_bytes()))

    for name in ("skipgram", "toy", "pretrained", "cyrillic", "czech", "version-11", "2016"):
        recorder.add_file(f"{name}.bin", recorder.call_gensim(read_fasttext, f"{name}.bin"))
    for name in ("toy.vec", "cyrillic.vec", "supervised.vec", "negative-minn.vec"):
        recorder.add_file(name, recorder.call_gensim(read_vectors, name, "text"))
    for name in ("supervised.bin", "negative-minn.bin"):
        recorder.add_file(name, {})
    result = recorder.call_gensim(compose_encoded_word, "cp852.bin", "který", "cp852")
    recorder.add_file("cp852.bin", result)


def record_fasttext_exports(recorder):
    exports = {"plain": (plain := peers.make_plain_vectors(), plain.words)}
    for arch in peers.SUBWORD_OPTIONS:
        vectors = peers.replace_trained_values(peers.train_subwords(None, arch))
        exports[arch] = vectors, peers.SUBWORD_QUERIES
    for name, (vectors, queries) in exports.items():
        vectors.save(name, "fasttext")
        result = recorder.call_gensim(read_fasttext, name, queries)
        recorder.add_result(f"read fasttext {name}", result, Path(name).read_bytes())


def record_hashes(recorder):
    words = ["", "a", "<>", "where", "aaaaaaa", "über", "東京", "a😀é東>", "\0\x7f\x80"]
    settings = [(1, 1, 2**32), (1, 12, 2**32), (3, 6, 2**32), (2, 4, 7), (5, 5, 10**9)]
    cases = [(word, *setting) for word in words for setting in settings]
    recorder.add_result("ngram hashes", recorder.call_gensim(hash_ngrams, cases))


def record_queries(recorder):
    result = recorder.call_gensim(answer_queries, vectors=peers.make_query_vectors())
    recorder.add_result("queries", result)
    for name, function, (vectors, text), restricts in [
        ("analogies", evaluate_analogies, peers.make_analogies(), [2000, 300_000]),
        ("pairs", evaluate_pairs, peers.make_pairs(), [350, 300_000]),
    ]:
        Path(name).write_bytes(text.encode())
        for restrict in restricts:
            result = recorder.call_gensim(function, name, restrict, vectors=vectors)
            recorder.add_result(f"{name} {restrict}", result, text.encode())


def record_training(recorder):
    runs = {"repeated ids": (peers.make_repeated_ids(), {"vector_size": 50})}
    options = {"window": 200, "shrink_windows": False, "vector_size": 16}
    options |= {"epochs": 2, "sample": 0, "min_count": 3}
    for exponent in (0.75, 0, -0.5):
        runs[f"baskets {exponent}"] = peers.make_baskets(), options | {"ns_exponent": exponent}
    for key, (lines, options) in runs.items():
        score = compute_purity(*recorder.call_gensim(train_skipgram, lines, options))
        recorder.add_result(key, {"purity": score}, peers.serialize_lines(lines))


def convert_array(array):
    """Return the shortest decimals that parse to the same float32 values."""
    return np.asarray(array).astype(str).astype(float).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gensim-python", type=Path, required=True, help="has gensim installed")
    parser.add_argument("--fasttext", type=Path, required=True, help="the fastText executable")
    arguments = parser.parse_args()
    recorder = Recorder(arguments.gensim_python.absolute(), arguments.fasttext.absolute())
    peers.PEER_DIRECTORY.mkdir(exist_ok=True)
    interface_results = run_command([recorder.gensim_python, "-I", gensim_cases.__file__])
    (peers.PEER_DIRECTORY / "interface.json").write_bytes(interface_results)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        record_vector_files(recorder)
        record_fasttext_files(recorder)
        record_fasttext_exports(recorder)
        record_hashes(recorder)
        record_queries(recorder)
        record_training(recorder)
    lines = [
        f"{json.dumps(key)}: {json.dumps(result, separators=(',', ':'), default=convert_array)}"
        for key, result in recorder.results.items()
    ]
    peers.RESULTS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    main()
