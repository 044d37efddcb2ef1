"""Expressions that gensim and `fastw2v.compat.gensim` must evaluate alike.

Run with gensim's interpreter, this module prints gensim's results as JSON.
"""

import io
import json
import tempfile
from pathlib import Path

import numpy as np

EXPRESSIONS = [
    "kv['w1'], kv[['w1', 'W2']], kv[3], kv.get_vector('w1', norm=True)",
    "len(kv), 'w1' in kv, 'W1' in kv, 5 in kv, 500 in kv, kv.vector_size, str(kv)",
    "kv.index_to_key[:4], kv.key_to_index['w7'], kv.get_index('x', -1)",
    "kv.get_vecattr('w7', 'count'), kv.get_normed_vectors()[4]",
    "kv['x']",
    "kv[-1]",
    "kv.get_mean_vector(['w1', 'x', 'w3'])",
    "kv.get_mean_vector(['w1', vector, 'w3'], [2, -1, 0.5], False, True)",
    "kv.get_mean_vector(['w1', vector], np.array([2, -1]))",
    "kv.get_mean_vector(['x'])",
    "kv.get_mean_vector(['x'], ignore_missing=False)",
    "kv.get_mean_vector([])",
    "kv.get_mean_vector(['w1'], [1, 2])",
    "kv.most_similar('w1'), kv.most_similar(9, topn=2), kv.most_similar('w1', topn=0)",
    "kv.most_similar(['w1', 'w3'], ['w4'], 5), kv.most_similar(negative='w4', topn=3)",
    "kv.most_similar([('w1', 2), (vector, 0.1)], [('w4', 0.5), 'w5'], 5)",
    "kv.most_similar(vector, topn=3), kv.most_similar(kv[['w1', 'w3']], topn=3)",
    "kv.most_similar('w1', topn=None), kv.most_similar('w1', topn=None, restrict_vocab=4)",
    "kv.most_similar('w1', topn=100, restrict_vocab=6), len(kv.most_similar('w1', topn=100))",
    "kv.most_similar('w11', topn=3, clip_start=10, clip_end=20)",
    "kv.most_similar('x')",
    "kv.most_similar()",
    "kv.most_similar_cosmul(['w1', 'w3'], ['w4'], 5), kv.most_similar_cosmul('w1', topn=3)",
    "kv.most_similar_cosmul([vector / 4, 'w3'], topn=None)",
    "kv.most_similar_cosmul()",
    "kv.similar_by_word('w1', 3, 20), kv.similar_by_vector(vector, 3), kv.similar_by_key('w3', 1)",
    "kv.most_similar_to_given('w1', ['w3', 'w4', 'w5'])",
    "kv.similarity('w1', 'w3'), kv.distance('w1', 'w3')",
    "kv.n_similarity(['w1', 'w3', 'x'], ['w4', 'w5'])",
    "kv.n_similarity([], ['w1'])",
    "kv.relative_cosine_similarity('w1', 'w3', 4)",
    "(s := kv.vectors_for_all(['w5', 'x', 'w1', 'w5'], copy_vecattrs=True)).vectors, s.expandos",
    "kv.distances('w1'), kv.distances(vector, ['w3', 'w4'])",
    "kv.distances('w1', ['x'])",
    "kv.doesnt_match(['w1', 'w3', 'x', 'w4', 'w5']), kv.rank_by_centrality(['w1', 'w3', 'w4'])",
    "kv.doesnt_match(['x'])",
    "kv.rank('w1', 'w3'), kv.closer_than('w1', 'w3'), kv.rank('w1', 'w1')",
    "(new := models.KeyedVectors(4)).add_vectors(words, unit), "
    "new.add_vectors(['w1', 'y'], kv[[5, 6]]), new[['w1', 'y']], new.most_similar('y')",
    "kv.__setitem__('w1', 3 * kv['w3']), kv.fill_norms(True), kv.most_similar('w3')",
    "kv.evaluate_word_analogies(analogies)",
    "kv.evaluate_word_analogies(analogies, 30, dummy4unknown=True)[0]",
    "kv.evaluate_word_analogies(analogies, case_insensitive=False)[0]",
    "kv.evaluate_word_pairs(pairs), kv.evaluate_word_pairs(pairs, case_insensitive=False)",
    "kv.evaluate_word_pairs(pairs, restrict_vocab=30, dummy4unknown=True)",
    "kv.evaluate_word_pairs(pairs, delimiter=',')",
    "models.KeyedVectors.load_word2vec_format(pairs + '.missing')",
    "models.KeyedVectors.load(pairs + '.missing')",
    "describe_phrases(Phrases(lines, 2, 0.5))",
    "describe_phrases(Phrases(lines, 2, 0.5, connector_words={'of', 'the'}))",
    "describe_phrases(Phrases(lines, 3, 0.1, scoring='npmi', connector_words={'of'}))",
    "describe_phrases(Phrases(lines, 2, 0.5, delimiter=' ').freeze())",
    "describe_phrases(Phrases(Phrases(lines, 2, 0.5)[lines], 2, 0.5))",
    "(p := Phrases(lines[:99], 2, 0.5)).add_vocab(lines[99:]), describe_phrases(p)",
    "dict(Phrases(lines[:9], connector_words={'of', 'the'}).vocab), Phrases(lines)[[]]",
    "Phrases(min_count=0)",
    "Phrases(scoring='npmi')",
    "Phrases(scoring=lambda count: 0)",
    "sorted(models.phrases.ENGLISH_CONNECTOR_WORDS)",
    "utils.simple_preprocess('Hé_x _ab a1bc ÀB don\\'t x² ' + 'z' * 16, deacc=True)",
    "utils.simple_preprocess(b'Caf\\xc3\\xa9 \\xff I', min_len=1)",
    "list(word2vec.LineSentence(io.BytesIO(b'a b c\\n\\nd\\re\\nf\\n'), 2, 3))",
    "list(word2vec.Text8Corpus(pairs)), list(word2vec.PathLineSentences(pairs, limit=2))",
    "describe_vocabulary(Word2Vec(lines, min_count=30))",
    "describe_vocabulary(Word2Vec(lines, max_final_vocab=7))",
    "describe_vocabulary(Word2Vec(lines, trim_rule=lambda word, count, min_count: len(word) % 3))",
    "describe_vocabulary(Word2Vec(corpus_file=analogies, min_count=9))[0]",
    "describe_vocabulary(Word2Vec([[5, '5', '', (1, 2), 5], [], 'abb'], min_count=1))",
    "Word2Vec(lines, sorted_vocab=0).wv.index_to_key",
    "(m := Word2Vec(lines[:20])).build_vocab(lines[20:60], update=True), describe_vocabulary(m)",
    "Word2Vec(lines, sample=0).train(lines, total_words=1, epochs=2)",
    "Word2Vec(lines).train(lines, epochs=1)",
    "Word2Vec(lines).train(lines, total_examples=1)",
    "Word2Vec().train(lines, total_examples=1, epochs=1)",
    "Word2Vec().build_vocab(lines, update=True)",
    "Word2Vec(lines, min_count=9999)",
    "Word2Vec(lines, hs=0, negative=0)",
    "Word2Vec(line for line in lines)",
    "Word2Vec(lines, corpus_file=pairs)",
    "Word2Vec(lines).predict_output_word(['x'])",
]


def create_namespace(gensim, directory):
    """Return the variables of `EXPRESSIONS`, with the classes of the package `gensim`."""
    rng, models = np.random.default_rng(0), gensim.models
    words = [f"w{i}" for i in range(39)] + ["W2"]
    kv = models.KeyedVectors(4)
    kv.add_vectors(words, rng.normal(size=(40, 4)).astype(np.float32))
    for row, word in enumerate(words):
        kv.set_vecattr(word, "count", 100 - row)

    unit, questions = kv.get_normed_vectors(), ["w1 w3 x w4", "w1 w3", "", ": second"]
    for a, b, c in (rng.permutation(40)[:3] for _ in range(40)):
        answer = np.argsort(unit @ (unit[a] - unit[b] - unit[c]))[rng.integers(2)]
        questions.append(" ".join(words[row] for row in (a, b, c, answer)))
    analogies, pairs = Path(directory, "analogies.txt"), Path(directory, "pairs.tsv")
    analogies.write_text("\n".join([": first", "W1 w3 w2 w4", *questions]))
    rows = [
        f"{words[a]}\t{words[b]}\t{unit[a] @ unit[b] + rng.normal():.1f}"
        for a, b in (rng.permutation(40)[:2] for _ in range(40))
    ]
    pairs.write_text("\n".join(["# w1\tw3\t1", "a\tb\tscore", "w1\tx\t2", "W1\tW2\t1", *rows]))

    fragments = ["new york", "new york times", "bank of the west", "of", "the", *"abcdefgh"]
    lines = [" ".join(rng.choice(fragments, rng.integers(8))).split() for _ in range(200)]

    def describe_phrases(model):
        scores = model.phrasegrams if hasattr(model, "phrasegrams") else model.export_phrases()
        return list(model[lines[:30]]), scores, model.find_phrases(lines), str(model)

    def describe_vocabulary(model):
        counts = {repr(key): model.wv.get_vecattr(key, "count") for key in model.wv.index_to_key}
        return counts, model.corpus_count, model.corpus_total_words, str(model)

    return locals() | {
        "analogies": str(analogies),
        "pairs": str(pairs),
        "vector": np.float32([3, -1, 0.5, 2]),
        "Phrases": models.Phrases,
        "Word2Vec": models.Word2Vec,
        "word2vec": models.word2vec,
        "utils": gensim.utils,
        "io": io,
        "np": np,
    }


def evaluate_expression(expression, gensim, directory):
    """Return the value of `expression` as JSON data, or the name of its exception."""
    namespace = create_namespace(gensim, directory)
    try:
        value = eval(expression, namespace)
    except Exception as error:
        return {"raises": type(error).__name__}
    text = json.dumps(value, default=lambda array: array.tolist())
    return json.loads(text, parse_float=lambda digits: round(float(digits), 7))


if __name__ == "__main__":
    import gensim

    with tempfile.TemporaryDirectory() as directory:
        results = [evaluate_expression(text, gensim, directory) for text in EXPRESSIONS]
    rows = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in zip(EXPRESSIONS, results, strict=True)]
    print("{\n" + ",\n".join(rows) + "\n}")
