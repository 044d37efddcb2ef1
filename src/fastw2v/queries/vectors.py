"""`Vectors`, the public facade over this package. Every query command calls it."""

# inspect.signature evaluates deferred annotations, and would fail on the TYPE_CHECKING imports.
from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from fastw2v.config.base import validate_keywords
from fastw2v.config.corpus import TextSettings
from fastw2v.config.queries import (
    AnalogySettings,
    BasketFileSettings,
    BasketSettings,
    CandidateSettings,
    ClassSettings,
    EmbedSettings,
    EncodeSettings,
    EvaluationSettings,
    KMeansSettings,
    LabelSettings,
    LoadSettings,
    MapSettings,
    NeighborSettings,
    PlotSettings,
    SearchSettings,
)
from fastw2v.errors import FormatError, SettingError, WordError
from fastw2v.escapes import quote_text
from fastw2v.formats.reading import VectorFile, find_duplicate_rows, read_vectors
from fastw2v.formats.word_lists import to_word_list
from fastw2v.formats.writing import write_vectors
from fastw2v.io.outputs import StrPath
from fastw2v.model.info import ModelInfo, record_tokenizer
from fastw2v.progress import ProgressCallback
from fastw2v.queries.arguments import (
    Word,
    is_dataframe,
    is_scalar,
    is_word,
    to_list,
    to_text,
    to_words,
)
from fastw2v.queries.items import Among, Candidates, CandidateSelector, Labels, resolve_labels
from fastw2v.queries.normalized_matrix import NormalizedMatrix
from fastw2v.queries.resolver import (
    LazyInfo,
    QueryResolver,
    build_unknown_word_error,
)
from fastw2v.queries.result_tables import (
    Columns,
    Neighbors,
    concatenate_columns,
    iter_neighbor_columns,
)
from fastw2v.queries.search import compute_pair_cosines, find_nearest_neighbors
from fastw2v.queries.spaces import check_same_space, detach_query, find_all_neighbors_in
from fastw2v.queries.terms import Query, SkippedTerms, gather_vectors
from fastw2v.system.progress_bars import open_progress_callback

if TYPE_CHECKING:
    from fastw2v.queries.embedding import Embedder
    from fastw2v.queries.evaluation.runner import AnyScore
    from fastw2v.queries.tokenization import QueryTokenizer


# Each attribute's names in gensim's KeyedVectors.
_GENSIM_NAMES = {
    "analogy": "most_similar_cosmul",
    "counts": "get_vecattr",
    "dim": "vector_size",
    "evaluate": "evaluate_word_analogies evaluate_word_pairs",
    "index": "key_to_index get_index vocab",
    "matrix": "vectors syn0",
    "mean": "get_mean_vector",
    "save": "save_word2vec_format",
    "similar": "most_similar similar_by_word similar_by_key similar_by_vector",
    "similarity": "n_similarity distance distances",
    "words": "index_to_key index2word",
    "[word]": "wv get_vector word_vec",
}

type Texts = Word | Iterable[Word | Iterable[Word] | None]


class Vectors:
    """A vocabulary `words`, a `matrix` with one row per word, and optional training `info`.

    A word is looked up exactly, then in its other Unicode form, with `_` for its spaces, and in
    lower case if the whole vocabulary is. An integer means its decimal digits, never a row.
    `king - man + woman` is a sum of unit vectors. Any other text is tokenized as in training and
    resolves to the mean of its tokens; with subwords, out-of-vocabulary tokens are composed from
    n-grams. An unknown word raises `WordError`, which is a `KeyError`. In a `lemma` model, searches
    replace an entry by its lemma if that is far more frequent (see `fastw2v.literal`).

    `matrix` is not copied. After modifying it, create a new `Vectors`.
    """

    @validate_keywords()
    def __init__(
        self, words: Iterable[Word], matrix: ArrayLike, info: ModelInfo | None = None
    ) -> None:
        try:
            words, matrix = to_words(list(words)), np.asarray(matrix)
        except WordError as error:
            raise FormatError(str(error)) from None
        if matrix.ndim != 2 or len(matrix) != len(words) or not matrix.size:
            raise FormatError(
                f"matrix must have one row per word; got {len(words):,} words and a matrix of "
                f"shape {matrix.shape}"
            )
        if duplicates := find_duplicate_rows(words):
            raise FormatError(f"words contains {quote_text(words[duplicates[0]])} twice")
        if info is not None and len(info.counts) != len(words):
            raise FormatError(f"info has counts for {len(info.counts):,} words, not {len(words):,}")
        if info and info.ngrams and (dim := info.ngrams.values.shape[1]) != matrix.shape[1]:
            raise FormatError(f"info.ngrams has dimension {dim}, not {matrix.shape[1]}")
        self._initialize(words, matrix, info)

    def _initialize(
        self,
        words: Sequence[str],
        matrix: np.ndarray,
        info: LazyInfo,
        verify_checksums: Callable[[], None] | None = None,
    ) -> Self:
        if isinstance(matrix, np.ndarray):  # else a lazy matrix, such as a fastText file's
            matrix = np.asarray(matrix, np.float16 if matrix.dtype == np.float16 else np.float32)
            matrix = matrix.view()
            matrix.flags.writeable = False
        self._values, self._verify_checksums = matrix, verify_checksums
        self._resolver = QueryResolver(words, matrix, info)  # type: ignore[arg-type]
        self._select_candidates = CandidateSelector(self._resolver)
        return self

    @cached_property
    def words(self) -> list[str]:
        """The vocabulary, in the order of the rows of `matrix`."""
        return to_word_list(self._resolver.words)

    @property
    def matrix(self) -> np.ndarray:
        """The read-only matrix: float16 if it was given as float16, else float32."""
        return np.asarray(self._values)

    @property
    def dim(self) -> int:
        return self._values.shape[1]

    @property
    def info(self) -> ModelInfo | None:
        """The training metadata; None for a file without a companion file."""
        return self._resolver.info

    @property
    def counts(self) -> np.ndarray | None:
        """Each word's count in the training corpus; None if the counts are not recorded."""
        return self._resolver.counts

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_verify_checksums": None}  # it refers to an open file

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return is_word(word) and self._resolver.word_index.find_row(str(word)) is not None

    def __getitem__(self, words: Word | Iterable[Word]) -> np.ndarray:
        """Return a float32 copy of the vector of one word, or a matrix for several `words`.

        A vocabulary entry is never replaced by its lemma.
        """
        find_row = self._resolver.word_index.find_row
        if isinstance(words, str) and (row := find_row(words)) is not None:
            return self._values[row].astype(np.float32)
        terms = self._resolver.get_terms(to_words(words), lemmatize=False)
        vectors = gather_vectors(self._values, terms)
        return vectors[0] if is_scalar(words) else vectors

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.matrix, dtype, copy=copy)

    if not TYPE_CHECKING:  # a type checker would accept every attribute

        def __getattr__(self, name: str) -> Any:
            for equivalent, gensim_names in _GENSIM_NAMES.items():
                if name in gensim_names.split():
                    raise AttributeError(
                        f"{name} is gensim's name; use vectors{'.' * equivalent.isidentifier()}"
                        f"{equivalent}, or the classes of fastw2v.compat.gensim"
                    )
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return f"<Vectors: {len(self):,} words, dimension {self.dim}>"

    def index(self, word: Word) -> int:
        """Return the row of `word`, or raise `WordError`."""
        [text] = to_words([word])
        if (row := self._resolver.word_index.find_row(text)) is None:
            raise build_unknown_word_error([text])
        return row

    @validate_keywords()
    def suggest(self, word: Word, top: int = 3) -> list[str]:
        """Return up to `top` vocabulary entries within two edits of `word`."""
        [text] = to_words([word])
        return self._resolver.word_index.suggest_spellings(text, SearchSettings(top).top)

    def reset_suggestion_limit(self) -> None:
        """Start a new batch of queries. Only its first composed words log spelling suggestions."""
        self._resolver.suggested_query_count = 0

    @validate_keywords()
    def query(
        self,
        plus: Word | Iterable[Word],
        minus: Word | Iterable[Word] = (),
        *,
        skip_unknown: bool = False,
    ) -> Query:
        """Return a query for `similar` that adds the words `plus` and subtracts `minus`."""
        return self._resolver.build_query(to_words(plus), to_words(minus), skip_unknown)

    @validate_keywords(CandidateSettings)
    def candidates(self, among: Among = None, **settings: Any) -> Candidates:
        """Resolve `among`, a list of words or a path, once, to pass as `among` to many searches.

        `settings` are `min_count` and `table_encoding`.
        """
        return self._select_candidates(among, CandidateSettings(**settings))

    @validate_keywords(LabelSettings)
    def labels(self, labels: Labels, **settings: Any) -> dict[str, str]:
        """Return the name of each word that `labels`, a file of `id, name` rows or a mapping, has.

        `settings` are `label_field` and `table_encoding`.
        """
        return resolve_labels(self._resolver, labels, LabelSettings(**settings))

    @validate_keywords()
    def similar(
        self,
        query: Word | ArrayLike | Query,
        top: int = SearchSettings.top,
        *,
        min_count: int | None = None,
        among: Among = None,
        min_score: float | None = None,
        skip_unknown: bool = False,
        in_model: Vectors | None = None,
    ) -> Neighbors:
        """Return the nearest neighbors of `query` as (word, cosine), in descending order.

        Args:
            query: A word, a sum of words, a list of words to add, or a vector; its own words are
                never results. A list of numbers is a vector, not several ids.
            top: The maximum number of results.
            min_count: The minimum training count of a result.
            among: The allowed results: a list of words, a path, or the value of `candidates`.
            min_score: The minimum cosine of a result.
            skip_unknown: Drop the query's unknown terms with a warning, if a known one remains.
            in_model: Another model in the same space, such as the result of `embed` with `id`. It
                supplies the results, and `min_count` and `among` refer to it.
        """
        return self.similar_many(
            [query],
            top,
            min_count=min_count,
            among=among,
            min_score=min_score,
            skip_unknown=skip_unknown,
            in_model=in_model,
        )[0]

    @validate_keywords()
    def similar_many(
        self,
        queries: Iterable[Word | ArrayLike | Query],
        top: int = SearchSettings.top,
        *,
        method: str = AnalogySettings.method,
        min_count: int | None = None,
        among: Among = None,
        min_score: float | None = None,
        skip_unknown: bool = False,
        in_model: Vectors | None = None,
    ) -> list[Neighbors]:
        """Return `similar` for each of `queries`, a list or a matrix; far faster than a loop.

        `method` is as in `analogy`; the other options are as in `similar`.
        """
        settings, method = NeighborSettings(top, min_score), AnalogySettings(method).method
        queries = np.asarray(queries) if is_dataframe(queries) else queries
        batch = [self._resolver.resolve_query(query, skip_unknown) for query in to_list(queries)]
        if skip_unknown:
            SkippedTerms(batch).log_summary()
        if method == "mul" and any(query.vector is not None for query in batch):
            raise SettingError("method='mul' needs queries that are words, not vectors")
        target, candidate_rows = self._select_target(in_model), None
        if in_model is not None:
            batch = [detach_query(self._resolver, query) for query in batch]
        if among is not None or min_count is not None:
            candidate_rows = target.candidates(among, min_count=min_count).rows
        results = find_nearest_neighbors(
            target._resolver.matrix, batch, settings.top, method, candidate_rows, settings.min_score
        )
        get_word = target._resolver.words.__getitem__
        return [list(zip(map(get_word, rows), scores, strict=True)) for rows, scores in results]

    def _select_target(self, in_model: Vectors | None) -> Vectors:
        """Return the model that supplies the results of a search."""
        if in_model is None:
            return self
        if not isinstance(in_model, Vectors):
            raise SettingError("in_model must be a Vectors; read a file with fastw2v.load")
        check_same_space(self._resolver, in_model._resolver)
        return in_model

    @validate_keywords(NeighborSettings, CandidateSettings, LabelSettings)
    def similar_all(
        self,
        top: int = SearchSettings.top,
        *,
        labels: Labels = None,
        among: Among = None,
        in_model: Vectors | None = None,
        progress: ProgressCallback | bool = False,
        **settings: Any,
    ) -> Columns:
        """Return the exact `top` neighbors of every word as columns, for `pandas.DataFrame`.

        The columns are `query`, `rank`, `word` and `score`, then any `labels` and counts.
        `settings` are `min_score`, `min_count`, and those of the method `labels`.
        """
        target = self._select_target(in_model)
        names = resolve_labels(target._resolver, labels, LabelSettings.from_options(settings))
        among = target._select_candidates(among, CandidateSettings.from_options(settings))
        results = self.iter_similar_all(
            top,
            among=among,
            min_score=settings.get("min_score"),
            in_model=in_model,
            progress=progress,
        )
        return concatenate_columns(self.iter_neighbor_columns(results, names, in_model))

    @validate_keywords()
    def iter_similar_all(
        self,
        top: int = SearchSettings.top,
        *,
        min_count: int | None = None,
        among: Among = None,
        min_score: float | None = None,
        in_model: Vectors | None = None,
        progress: ProgressCallback | bool = False,
    ) -> Iterator[tuple[str, Neighbors]]:
        """Yield each word that has a nonzero, finite vector, and its result of `similar`."""
        from fastw2v.queries.all_pairs import find_all_neighbors

        settings, target = NeighborSettings(top, min_score), self._select_target(in_model)
        candidate_rows, get_word = (
            target.candidates(among, min_count=min_count).rows,
            target.words.__getitem__,
        )
        search = partial(find_all_neighbors, self._resolver.matrix)
        if in_model is not None:
            search = partial(find_all_neighbors_in, self._resolver, target._resolver)
        with open_progress_callback(progress) as callback:
            for row, rows, scores in search(
                settings.top, candidate_rows, settings.min_score, callback
            ):
                yield self.words[row], list(zip(map(get_word, rows), scores, strict=True))

    def iter_neighbor_columns(
        self,
        results: Iterable[tuple[str, Neighbors]],
        labels: Mapping[str, str],
        in_model: Vectors | None = None,
    ) -> Iterator[Columns]:
        """Yield (query, neighbors) `results` in batches, with the columns of `similar_all`."""
        return iter_neighbor_columns(
            results, labels, self._resolver, self._select_target(in_model)._resolver
        )

    @validate_keywords()
    def analogy(
        self,
        a: Word,
        b: Word,
        c: Word,
        top: int = SearchSettings.top,
        *,
        method: str = AnalogySettings.method,
        min_count: int | None = None,
        among: Among = None,
    ) -> Neighbors:
        """Return the best (word, score) answers to "`a` is to `b` as `c` is to what?".

        `method` is "add", the cosine to b − a + c on unit vectors, or "mul", for 3CosMul. `top`,
        `min_count` and `among` are as in `similar`.
        """
        query = self.query([b, c], [a])
        return self.similar_many([query], top, method=method, min_count=min_count, among=among)[0]

    @validate_keywords()
    def similarity(self, a: Word, b: Word) -> float:
        """Return the cosine of the words `a` and `b`."""
        terms = self._resolver.get_valid_terms(to_words([a, b]))
        left, right = self._resolver.matrix.compute_unit_vectors(terms)
        return min(1.0, max(-1.0, float(left @ right)))

    def similarity_many(self, pairs: Iterable[Iterable[Word]]) -> np.ndarray:
        """Return `similarity` for each of `pairs`, with NaN in place of a `WordError`."""
        return compute_pair_cosines(self._resolver, list(map(to_words, to_list(pairs))))

    @overload
    def tokenize(self, text: Word | None, **options: Any) -> list[str]: ...

    @overload
    def tokenize(
        self, text: Iterable[Word | Iterable[Word] | None], **options: Any
    ) -> list[list[str]]: ...

    @validate_keywords(TextSettings)
    def tokenize(self, text: Any, **options: Any) -> list[str] | list[list[str]]:
        """Return the tokens of `text` as in training, known or not, with phrases joined.

        For several texts or token lists, return a list for each. `options` are the tokenizer
        options of `embed`.
        """
        token_lists = self.get_tokenizer(**options).tokenize_texts(map(to_text, to_list(text)))
        return token_lists[0] if is_scalar(text) else token_lists

    def get_tokenizer(self, **options: Any) -> QueryTokenizer:
        """Return a callable that tokenizes one text with `options`; faster in a loop."""
        return self._resolver.get_tokenizer(options)

    @validate_keywords(TextSettings)
    def with_tokenizer(self, **options: Any) -> Vectors:
        """Return the same vectors with the tokenizer `options` recorded, for queries and `save`.

        Use it for vectors that another program trained: `with_tokenizer(lemma=True)` for chiVe.
        """
        info = record_tokenizer(self.info, len(self), options)
        vectors = Vectors.__new__(Vectors)._initialize(
            self.words, self._values, info, self._verify_checksums
        )
        vectors.get_tokenizer()  # raises now for a missing analyser or an invalid user dictionary
        return vectors

    def align_to(self, target: Vectors | StrPath) -> Vectors:
        """Return these vectors rotated into the space of `target`, a model or its path.

        The rotation fits the shared words best. Cosines within this model do not change.
        """
        from fastw2v.queries.alignment import align_model

        models = self, target if isinstance(target, Vectors) else load(target)
        if self._verify_checksums:
            self._verify_checksums()
        matrices = [NormalizedMatrix(model.matrix) for model in models]
        matrix, info = align_model([model.words for model in models], matrices, self.info)
        return Vectors.__new__(Vectors)._initialize(self.words, matrix, info)

    @validate_keywords(TextSettings, EncodeSettings)
    def encode_batch(
        self, texts: Word | Iterable[Word | Iterable[Word] | None], **options: Any
    ) -> np.ndarray:
        """Return the rows of each text's tokens, as an int64 matrix padded to the longest text.

        Args:
            texts: Texts or token lists, which are tokenized as in `tokenize`.
            **options: `max_length`; `padding_id`, by default `len(self)`; `unknown_id`, without
                which out-of-vocabulary tokens are dropped; and the tokenizer options of `embed`.
        """
        from fastw2v.queries.token_ids import encode_token_lists

        token_lists = self.get_tokenizer(**options).tokenize_texts(map(to_text, to_list(texts)))
        return encode_token_lists(self._resolver, token_lists, EncodeSettings.from_options(options))

    @validate_keywords()
    def mean(self, tokens: Iterable[Word]) -> np.ndarray:
        """Return the mean vector of the known `tokens`, or raise `WordError` if none is known."""
        words = to_words(tokens, skip_missing=True)
        values, is_known, _ = self._resolver.get_token_vectors(words)
        if not is_known.any():
            raise WordError(f"no known word in {quote_text(' '.join(words[:60]))}")
        return (values.sum(axis=0, dtype=np.float64) / is_known.sum()).astype(np.float32)

    @overload
    def embed(self, texts: Texts, *, id: None = None, **options: Any) -> np.ndarray: ...

    @overload
    def embed(self, texts: Texts, *, id: Word | Iterable[Word], **options: Any) -> Vectors: ...

    @validate_keywords(TextSettings, EmbedSettings)
    def embed(self, texts: Texts, *, id: Any = None, **options: Any) -> np.ndarray | Vectors:
        """Return the mean vector of a text's known tokens, or a matrix for several texts.

        Args:
            texts: A text, or a collection of texts or token lists; with `field`, paths of record
                files. A text that is missing or has no known token gives zeros and a warning.
            id: A distinct id for each text or, with `field`, the column of the ids. The result is
                then a `Vectors` whose words are the ids, for `similar(in_model=)`.
            **options: `weighting` ("mean" or "sif"), `unit`, `field`, and, if the model records
                no tokenizer, the tokenizer options of `train`, such as `lowercase`.
        """
        from fastw2v.queries.documents import embed_documents, read_documents
        from fastw2v.queries.embedding import read_texts

        embedder = self.create_embedder(**options)
        settings = embedder.configure_source(TextSettings.from_options(options))
        if id is None:
            return embedder.embed_texts(read_texts(texts, settings))
        return Vectors(*embed_documents(embedder, read_documents(texts, id, settings)))

    def create_embedder(self, **options: Any) -> Embedder:
        """Return an `Embedder` with the `options` of `embed`, to embed a stream in batches."""
        from fastw2v.queries.embedding import Embedder

        return Embedder(self._resolver, options)

    def evaluate(self, path: StrPath | None = None, **settings: Any) -> AnyScore:
        """Return this model's score; the arguments are those of `fastw2v.evaluate`."""
        return evaluate([self], path, **settings)[0]

    @validate_keywords(KMeansSettings)
    def cluster(
        self, k: int, *, progress: ProgressCallback | bool = False, **settings: Any
    ) -> np.ndarray:
        """Return each word's cluster, from 0 to `k` − 1, by k-means on unit vectors.

        `progress` is a callback, or True for a bar. `settings` are `iterations` and `seed`.
        """
        from fastw2v.queries.clustering import run_kmeans

        with open_progress_callback(progress) as callback:
            return run_kmeans(self._resolver.matrix, k, KMeansSettings(**settings), callback)

    @validate_keywords()
    def describe_clusters(
        self,
        clusters: ArrayLike,
        top: int = SearchSettings.top,
        *,
        in_model: Vectors | None = None,
        min_count: int | None = None,
    ) -> list[Neighbors]:
        """Return the `top` words nearest to the center of each of `clusters`, from `cluster`.

        The words of another `in_model` are ranked by the center's offset from the mean of all
        rows, so that they tell the clusters apart. `min_count` is as in `similar`.
        """
        from fastw2v.queries.clustering import compute_cluster_directions

        model = self._select_target(in_model)
        directions = compute_cluster_directions(self._resolver.matrix, clusters, model is not self)
        is_valid = directions.any(axis=1)
        results = iter(model.similar_many(directions[is_valid], top, min_count=min_count))
        return [next(results) if has_direction else [] for has_direction in is_valid]

    @validate_keywords(PlotSettings, MapSettings, LabelSettings)
    def plot(
        self,
        words: Iterable[Word] | None = None,
        path: StrPath | None = None,
        *,
        all: bool = False,
        labels: Labels = None,
        color_by: Labels | ArrayLike = None,
        progress: ProgressCallback | bool = False,
        **settings: Any,
    ) -> Any:
        """Return a matplotlib figure in two dimensions, and save it to `path` if given.

        Args:
            words: The words to draw, by PCA.
            path: A .png or .svg file. With `all` also .html, for which a Bokeh plot is returned.
            all: Draw every word instead, by t-SNE.
            labels: A mapping or a file of names.
            color_by: With `all`: a mapping, a file, or a value for each word, as from `cluster`.
            progress: A callback, or True for a progress bar.
            **settings: `font`, `force` and those of the method `labels`; with `words`, `neighbors`
                and `pairs`; with `all`, `color_field` and `seed`.
        """
        from fastw2v.queries.plotting import check_plot_options, plot_terms

        options = settings | {"color_by": color_by}
        check_plot_options(options, has_words=words is not None, is_map=all)
        names = resolve_labels(self._resolver, labels, LabelSettings.from_options(settings))
        if words is None:
            from fastw2v.queries.maps.plot import plot_map

            with open_progress_callback(progress) as callback:
                return plot_map(self._resolver, path, names, color_by, settings, callback)
        terms = self._resolver.get_valid_terms(to_words(words))
        return plot_terms(self._resolver, terms, path, names, PlotSettings.from_options(settings))

    @validate_keywords()
    def save(
        self,
        path: StrPath,
        format: str | None = None,
        *,
        dtype: str = "float32",
        force: bool = False,
    ) -> None:
        """Write the vectors to `path` atomically, with values of type `dtype`.

        By default, the name of `path` implies `format`; `NAME.fastw2v` holds the whole model.
        `force` permits replacing a file that fastw2v did not write.
        """
        if self._verify_checksums:  # a corrupt source would otherwise get valid checksums
            self._verify_checksums()
        write_vectors(path, self.words, self._values, format, dtype, force, self.info)


@validate_keywords(
    EvaluationSettings, BasketSettings, CandidateSettings, BasketFileSettings, ClassSettings
)
def evaluate(
    models: Iterable[Vectors | StrPath],
    path: StrPath | None = None,
    *,
    baskets: StrPath | Iterable[Iterable[Word]] | None = None,
    baseline: StrPath | Iterable[Iterable[Word]] | None = None,
    classes: Labels = None,
    among: Among = None,
    **settings: Any,
) -> list[AnyScore]:
    """Return each model's score on the same cases of one of `path`, `baskets` and `classes`.

    A score's `estimates` maps each metric to its `value` and 95% interval, `low` to `high`.
    Subtracting two estimates gives their paired difference.

    Args:
        models: `Vectors`, or their paths.
        path: A file of analogies or of word pairs.
        baskets: A file of baskets, or lists of items.
        baseline: With `baskets`, training baskets whose co-occurrence counts are also scored.
        classes: A file of `id, class` rows, or a mapping from ids to one or more classes.
        among: With `baskets`, the allowed results, as in `similar`.
        **settings: With `path`: `restrict`, `method`, `case_sensitive`, `encoding` and
            `score_column`. With `baskets`: `top`, `seed`, `keep_unknown`, `min_count`,
            `delimiter`, `field` and `group_by`. With `classes`: `label_field`, `folds` and `seed`.
    """
    from fastw2v.queries.evaluation.runner import evaluate_models

    if isinstance(models, Vectors) or is_scalar(models) or not (models := list(models)):
        raise SettingError("models must be a list of one or more Vectors or paths")
    loaded = (model if isinstance(model, Vectors) else load(model) for model in models)
    settings |= {"baskets": baskets, "baseline": baseline, "classes": classes, "among": among}
    return list(evaluate_models([vectors._resolver for vectors in loaded], path, settings))


@validate_keywords(LoadSettings)
def load(path: StrPath, **settings: Any) -> Vectors:
    """Read the vector file `path`, whose format is detected from its content.

    `settings` are `limit`, the maximum number of words, and `encoding`.
    """
    return create_vectors(read_vectors(path, LoadSettings(**settings)))


def create_vectors(file: VectorFile) -> Vectors:
    """Return the vectors of `file`, whose reader has already made the constructor's checks."""
    vectors = Vectors.__new__(Vectors)
    vectors._initialize(file.words, file.matrix, file.read_info, file.verify_checksums)
    if file.squared_norms is not None:
        vectors._resolver.matrix.set_squared_norms(file.squared_norms)
    return vectors
