"""Reading and writing vector files, including those of other programs."""

import gzip
import io
import json
import logging
import os
import pickle
import struct
import tarfile
import tracemalloc
import zipfile
from base64 import b64encode

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from peers import (
    PEER_DIRECTORY,
    get_peer_result,
    make_exchange_vectors,
    make_phrase_vectors,
    serialize_binary,
)

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import FileError, FormatError
from fastw2v.formats.reading import read_vectors
from fastw2v.formats.registry import resolve_format
from fastw2v.formats.writing import estimate_output_bytes

READABLE_FORMATS = ["binary", "text", "glove", "npy"]
WORDS = ["the", "猫", "e-mail"]
MATRIX = np.array([[0.5, -1.25], [1e-05, 2.0], [3.0, 4.5]], np.float32)
TEXT = "3 2\nthe 0.5 -1.25\n猫 0.00001 2.0\ne-mail 3.0 4.5\n"


@pytest.fixture
def load_content(tmp_path):
    def load(content, **options):
        path = tmp_path / "unnamed"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return fastw2v.load(path, **options)

    return load


def create_random_vectors(count, dim):
    matrix = np.random.default_rng(0).standard_normal((count, dim), np.float32)
    return Vectors([f"wörd{row}" for row in range(count)], matrix)


def assert_vectors_equal(vectors, words=WORDS, matrix=MATRIX):
    assert vectors.words == list(words)
    np.testing.assert_array_equal(vectors.matrix, np.float32(matrix))


@pytest.mark.parametrize("format", READABLE_FORMATS)
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_multi_chunk_file_round_trips(tmp_path, format, suffix):
    vectors, path = create_random_vectors(2000, 301), tmp_path / f"vectors{suffix}"
    vectors.save(path, format)
    assert read_vectors(path).format == format
    assert_vectors_equal(fastw2v.load(path), vectors.words, vectors.matrix)
    assert_vectors_equal(
        fastw2v.load(path, limit=1234), vectors.words[:1234], vectors.matrix[:1234]
    )
    if not suffix:
        size = sum(file.stat().st_size for file in tmp_path.iterdir())
        assert estimate_output_bytes(vectors.words, 301, format) == pytest.approx(size, rel=0.15)


@pytest.mark.parametrize("format", READABLE_FORMATS)
@given(
    words=st.lists(
        st.text('ab1.e-"\\ \t\n\r\0\x0c\x85\u3000\ufeff猫\udce3', max_size=5),
        min_size=1,
        max_size=5,
        unique=True,
    ),
    dim=st.integers(1, 5),
    seed=st.integers(0, 99),
)
def test_arbitrary_words_round_trip_or_are_rejected(tmp_path_factory, format, words, dim, seed):
    path = tmp_path_factory.mktemp("any") / "vectors"
    matrix = np.frombuffer(np.random.default_rng(seed).bytes(4 * dim * len(words)), np.float32)
    matrix = matrix.reshape(-1, dim)
    try:
        Vectors(words, matrix).save(path, format)
    except FormatError:
        assert format != "npy" and not path.exists()
    else:
        assert_vectors_equal(fastw2v.load(path), words, matrix)


def test_text_round_trips_extreme_floats(tmp_path):
    matrix = np.float32([[7.038531e-26, 1e-45], [np.nan, -np.inf], [3.4028235e38, -0.0]])
    matrix[0, 0] = np.uint32(0x15AE43FD).view(np.float32)
    Vectors(WORDS, matrix).save(tmp_path / "a.txt")
    assert_vectors_equal(fastw2v.load(tmp_path / "a.txt"), WORDS, matrix)


@pytest.mark.parametrize("format", ["binary", "text", "glove"])
def test_files_are_interchangeable_with_gensim(tmp_path, format):
    vectors = make_exchange_vectors()
    vectors.save(tmp_path / "ours", format)
    result = get_peer_result(f"read {format}", (tmp_path / "ours").read_bytes())
    assert_vectors_equal(vectors, result["words"], result["matrix"])
    assert_vectors_equal(
        fastw2v.load(PEER_DIRECTORY / f"gensim.{format}"), vectors.words, vectors.matrix
    )


def test_gensim_reads_reference_binary_serialization():
    vectors = make_exchange_vectors()
    result = get_peer_result("read binary", serialize_binary(vectors.words, vectors.matrix))
    assert_vectors_equal(vectors, result["words"], result["matrix"])


@pytest.mark.parametrize(
    "name",
    ["cyrillic.vec", "supervised.vec", "toy.vec", "double.txt", "exponent.txt", "fixed.txt"],
)
def test_load_matches_gensim_on_third_party_files(name):
    expected = get_peer_result(name, (PEER_DIRECTORY / name).read_bytes())
    assert_vectors_equal(fastw2v.load(PEER_DIRECTORY / name), expected["words"], expected["matrix"])


def test_binary_matches_word2vec_c_layout(tmp_path):
    Vectors(WORDS, MATRIX).save(tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == serialize_binary(WORDS, MATRIX)


@pytest.mark.parametrize("format", READABLE_FORMATS)
def test_save_does_not_copy_padded_matrix(tmp_path, format):
    padded = np.ones((4000, 1040), np.float32)
    vectors = Vectors(map(str, range(len(padded))), padded[:, :1025])
    tracemalloc.start()
    vectors.save(tmp_path / "a", format)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < padded.nbytes / 2


@pytest.mark.parametrize("end", [b"\n", b""])
@pytest.mark.parametrize(
    "values", [b"        ", b"\n\n\n\n\n\n\n\n", b"\n \n  \n \n", b"1 2\n\0\1\2?"]
)
def test_load_detects_binary_with_whitespace_bytes(load_content, end, values):
    matrix = np.frombuffer(values * 3, "<f4").reshape(3, 2)
    assert_vectors_equal(load_content(serialize_binary(WORDS, matrix, end)), WORDS, matrix)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "transform",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "  \n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "   "),
        lambda text: text + "\n \n",
        lambda text: text.rstrip(),
        lambda text: text.replace("0.00001", "1e-05").replace("0.5", "+.5").replace("3.0", "3."),
    ],
)
def test_load_accepts_text_whitespace_and_number_variants(load_content, header, transform):
    assert_vectors_equal(load_content(transform(TEXT if header else TEXT[4:])))


@pytest.mark.parametrize("content", ["3 0.5\n4 1.5\n", "3 1 2\n4 3 4\n", "3 0.5 1\n4 2 1e3\n"])
def test_load_accepts_glove_with_numeric_first_word(load_content, content):
    rows = [line.split() for line in content.splitlines()]
    assert_vectors_equal(load_content(content), ["3", "4"], [row[1:] for row in rows])


@pytest.mark.parametrize("header", ["11 2\n", ""])
def test_load_preserves_spaces_in_text_words(load_content, header):
    words = ["at home", "\xa0", "a\x85b", "\u2028", "\u3000", "a\u3000", ". . .", "route 66"]
    words += ["a  b", " ", "\x0c"]
    content = header + "".join(f"{word} {row}.5 1.0\n" for row, word in enumerate(words))
    assert_vectors_equal(load_content(content), words, [[row + 0.5, 1] for row in range(11)])


def test_tab_terminates_word_with_numeric_suffix(load_content):
    assert load_content("2 2\nweb 2.0\t0.5 1.5\nb\t1.5 2.5\n").words == ["web 2.0", "b"]


@pytest.mark.parametrize("format", READABLE_FORMATS)
def test_truncated_utf8_words_round_trip(load_content, tmp_path, format):
    words = ["猫\udce3\udc81", "猫\udce3\udc82", "猫"]
    load_content(serialize_binary(words, MATRIX)).save(tmp_path / "between", format)
    fastw2v.load(tmp_path / "between").save(tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == serialize_binary(words, MATRIX)


@pytest.mark.parametrize(
    "content",
    [
        "5 1\na 1.0\nb 2.0\na 3.0\nc 4.0\nb 5.0\n",
        serialize_binary("abacb", [[1], [2], [3], [4], [5]]),
    ],
)
def test_load_keeps_first_row_of_duplicate_word(load_content, caplog, content):
    caplog.set_level(logging.INFO)
    assert_vectors_equal(load_content(content), "abc", [[1], [2], [4]])
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "skipped 2 rows" in caplog.text


@pytest.mark.parametrize("count", [0, 2, 4])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_load_warns_about_wrong_header_count(load_content, caplog, count, compress):
    for content in (f"{count}{TEXT[1:]}".encode(), serialize_binary(WORDS, MATRIX, count=count)):
        caplog.clear()
        assert_vectors_equal(load_content(compress(content)))
        assert f"declares {count:,} words, but the file contains 3" in caplog.text


@pytest.mark.parametrize("count", [5, 10**12])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_file_truncated_at_row_boundary_requires_limit(load_content, count, compress):
    for content in (f"{count}{TEXT[1:]}".encode(), serialize_binary(WORDS, MATRIX, count=count)):
        for limit in (None, 4):
            with pytest.raises(FormatError, match=f"(?s){count:,} words.* contains 3.*--limit 3"):
                load_content(compress(content), limit=limit)
        assert_vectors_equal(load_content(compress(content), limit=3))


@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize("dim", [5, 50])
def test_load_accepts_spaces_in_binary_words(load_content, end, dim):
    phrases = ["new york", "vitamin c", "big cat", "a b c d e", "東京 都", "route 66", "x  y"]
    for seed in range(100):
        rng = np.random.default_rng(seed)
        words = ["the", "of", "é", *rng.choice(phrases, seed % 7 + 1, replace=False).tolist()]
        words = rng.permutation(words).tolist()
        matrix = rng.standard_normal((len(words), dim)) / 10 ** (seed % 3)
        assert_vectors_equal(load_content(serialize_binary(words, matrix, end)), words, matrix)


def test_load_reads_multi_chunk_gensim_binary_with_phrases(tmp_path):
    vectors = make_phrase_vectors()
    words, matrix = vectors.words, vectors.matrix
    data = serialize_binary(words, matrix, end=b"")
    get_peer_result("write phrases", data)  # asserts that gensim wrote these bytes
    (tmp_path / "a").write_bytes(data)
    assert_vectors_equal(fastw2v.load(tmp_path / "a"), words, matrix)
    assert_vectors_equal(fastw2v.load(tmp_path / "a", limit=3001), words[:3001], matrix[:3001])


@pytest.mark.parametrize("header", ["4 3\n", ""])
@pytest.mark.parametrize(
    "row",
    [
        "{} {},{},{}\n",
        "{}\t{},{},{},\r\n",
        "{} {}, {}, {}\n",
        "{} [{}, {}, {}]\n",
        "{} {};{};{}\n",
        "{}|{}|{}|{}\n",
        "{},{},{},{}\n",
        "{}, {}, {}, {}\n",
        '"{}","{}","{}","{}"\n',
        "{} ;{};{};{}\n;;;\n",
        '"{}","[{}, {}, {}]"\n',
    ],
)
def test_load_accepts_delimited_values(load_content, header, row):
    words = ["cat", "new york", "1990", "猫"]
    matrix = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [-1, 1e-05, 2], [0.7, 0.8, 0.9]]
    lines = [row.format(word, *values) for word, values in zip(words, matrix, strict=True)]
    assert_vectors_equal(load_content(header + "".join(lines)), words, matrix)
    assert_vectors_equal(load_content(header + "".join(lines), limit=2), words[:2], matrix[:2])


def test_load_detects_text_with_binary_row_length(load_content):
    vectors = load_content("2 3\ncat 0.1,0.2,0.3\ndog 0.4,0.5,0.6\n")
    assert_vectors_equal(vectors, ["cat", "dog"], [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]])


def test_load_detects_binary_with_printable_floats(load_content):
    assert_vectors_equal(
        load_content(serialize_binary("ab", [[0.7, 0.9]] * 2)), "ab", [[0.7, 0.9]] * 2
    )


@pytest.mark.parametrize("header", [True, ["x", "y"], False])
@pytest.mark.parametrize("words", [["a,b", 'say "hi"', "c"], ["item 1", "item 2", "item 3"]])
def test_load_accepts_pandas_csv(load_content, header, words):
    assert_vectors_equal(load_content(pd.DataFrame(MATRIX, words).to_csv(header=header)), words)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(
    "encode_word", [str, lambda word: f"B64:{b64encode(word.encode()).decode()}"]
)
def test_load_accepts_deeplearning4j_header(load_content, caplog, dim, encode_word):
    matrix = create_random_vectors(3, dim).matrix
    rows = (
        " ".join([encode_word(w), *map(str, row)]) for w, row in zip(WORDS, matrix, strict=True)
    )
    assert_vectors_equal(load_content(f"3 {dim} 97\n" + "\n".join(rows)), WORDS, matrix)
    assert not caplog.records


@pytest.mark.parametrize(
    ("word", "values"),
    [("Web 2.0", "3.0 4.0"), ("web 2.0", "0.1 0.2"), ("version 0.9", "-1.234567 0.765432")],
)
def test_load_accepts_text_word_with_decimal_suffix(load_content, word, values):
    matrix = [values.split(), [0.5, 1.5]]
    assert_vectors_equal(load_content(f"2 2\n{word} {values}\nb 0.5 1.5\n"), [word, "b"], matrix)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gbk", ["中国", "北京", "the"]),
        ("cp932", ["東京", "表示", "the"]),
        ("latin-1", ["über", "größe", "café"]),
    ],
)
def test_load_requires_encoding_for_non_utf8_words(load_content, encoding, words):
    raw = [word.encode(encoding).decode(errors="surrogateescape") for word in words]
    rows = "".join(f"{word} {a} {b}\n" for word, (a, b) in zip(words, MATRIX, strict=True))
    for content in (
        serialize_binary(raw, MATRIX),
        serialize_binary(raw, MATRIX, b""),
        rows.encode(encoding),
    ):
        with pytest.raises(FormatError, match=r"(?s)other than UTF-8.*convert.*--encoding"):
            load_content(content)
        assert_vectors_equal(load_content(content, encoding=encoding), words)
        assert_vectors_equal(load_content(content, encoding="utf-8"), raw)
        with pytest.raises(FormatError, match="are not ascii"):
            load_content(content, encoding="ascii")


def test_load_warns_about_few_non_utf8_words(load_content, caplog):
    words = ["\udcfcber", *map(str, range(20))]
    assert load_content(serialize_binary(words, np.ones((21, 2)))).words == words
    assert "--encoding" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "utf-8-sig"])
def test_load_accepts_utf16_utf32_and_bom(load_content, encoding):
    assert_vectors_equal(load_content(TEXT.encode(encoding), encoding=encoding))


@pytest.mark.parametrize("train", [fastw2v.train, fastw2v.glove])
def test_load_exports_vectors_from_checkpoint(load_content, tmp_path, train):
    lines = np.random.default_rng(0).zipf(1.5, (300, 10)).clip(max=40).astype(str).tolist()
    path, options = tmp_path / "a.checkpoint", {"dim": 5, "epochs": 1, "threads": 1}
    vectors = train(lines, checkpoint=path, **options)
    assert_vectors_equal(fastw2v.load(path), vectors.words, vectors.matrix)
    assert_vectors_equal(
        load_content(gzip.compress(path.read_bytes()), limit=3),
        vectors.words[:3],
        vectors.matrix[:3],
    )
    with pytest.raises(FormatError, match="unnamed is truncated"):
        load_content(gzip.compress(path.read_bytes()[:-99]))
    with pytest.raises(FileError):
        Vectors(WORDS, MATRIX).save(path)
    if train is fastw2v.train:
        extended = train([["new", "40"] * 5] * 30, init=path, checkpoint=tmp_path / "b", **options)
        assert_vectors_equal(fastw2v.load(tmp_path / "b"), extended.words, extended.matrix)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2 2\ncat 0:0.52\ndog 1:0.25\n", "sparse rows"),
        ("cat 0:0.52 7:1\ndog 1:0.25\n", "sparse rows"),
        ("2 1\ncat dogs\nrat hogs\n", "is text, but 'cat dogs' is not a word and 1"),
        ("10 2\n" + "größere Wörter in a line\n" * 20, "is text, but"),
        ('{\n "cat": [0.1, 0.2],\n "dog": [0.3, 0.4]\n}', "JSON"),
        ("cat;0,5;0,25\ndog;1,5;-2,5\n", "decimal commas"),
        ("cat 0,5 0,25\ndog 1,5 -2,5\n", "decimal commas"),
        ("0.1,0.2,0.3\n0.4,0.5,0.6\n", "not a vector file"),
        ("a 0.1,0.2\nb 0.1,0.2,0.3\nc 0.1,0.2\n", "line 2 .*3 values, not 2"),
        ("word,x,y\na,0.1,0.2\nb,0.1,\nc,0.1,0.2\n", r"line 3 \(row 2\)"),
        ("2 2\na 1.5 2.5\nb 1.0 2.0 3.0\n", "3 values, not 2"),
        (serialize_binary(WORDS, MATRIX)[:-5], "truncated in row 3"),
        (serialize_binary(WORDS, MATRIX, b"")[:-11], "truncated in row 3"),
        (serialize_binary("abcd", [[1, 2], [1, 2], [1, 2, 3], [1, 2]]), "row 3"),
        (serialize_binary("abcd", [[1, 2], [1, 2, 3], [1, 2], [1, 2]], b""), "row 2"),
        (TEXT[:-5], r"line 4 \(row 3\).*1 values, not 2"),
        (TEXT[: TEXT.index(".0\ne")], "truncated in row 2 of 3"),
        (TEXT.replace(" 2.0", " 2.0 7.5"), r"row 2\).*3 values, not 2"),
        (TEXT.replace(" -1.25", ""), r"row 1\).*1 values, not 2"),
        ("a 1 2\nb 1 2 3\nc 1 2\n", r"line 2 .*3 values, not 2"),
        ("a 0.5 1.5\nb 0.5\n", r"line 2 .*1 values, not 2"),
        (TEXT.replace("2.0", "two"), r"row 2\): 'two' is not a number"),
        (TEXT.replace("2.0", "null"), "'null' is not a number"),
        (TEXT.replace("2.0", "[2.0]"), "is not a number"),
        (TEXT.replace("2.0", "2_0"), "is not a number"),
        (TEXT.replace(".", ","), r"row 1\): '0,5' is not a number"),
        ("1 2\na 0.1 abc\n", "'abc' is not a number"),
        ("5 1000000000000\na 1\n", "dimension"),
        ("1000000000000 300\n", "contains no vectors"),
        ("", "is empty"),
    ],
)
def test_load_reports_location_of_malformed_content(load_content, content, message):
    with pytest.raises(FormatError, match=message):
        load_content(content)


def create_archive(archive_type):
    buffer = io.BytesIO()
    if archive_type == "zip":
        with zipfile.ZipFile(buffer, "w") as file:
            file.writestr("a.txt", TEXT)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as file:
            entry = tarfile.TarInfo("a.txt")
            entry.size = len(TEXT.encode())
            file.addfile(entry, io.BytesIO(TEXT.encode()))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: pickle.dumps({"a": [1.0]}), "pickle"),
        (lambda: create_archive("zip"), "zip archive"),
        (lambda: create_archive("tar"), "tar archive"),
        (lambda: "\n<!DOCTYPE html>\n<title>Error 404\n</title>", "HTML page"),
        (lambda: "<html>Error 404", "HTML page"),
        (lambda: "version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 12\n", "LFS"),
        (lambda: TEXT.encode("utf-16"), "UTF-16"),
        (lambda: "the quick brown fox\njumps\n", "not a vector file"),
    ],
)
def test_load_identifies_unsupported_file_types(load_content, content, message):
    with pytest.raises(FormatError, match=message):
        load_content(content())


@pytest.mark.parametrize(
    ("word", "format", "hint"),
    [
        ("new york", "binary", "'new york'; use --format text or npy"),
        ("a\nb", "text", r"'a\\nb'; use --format npy"),
        ("web 2.0", "glove", "use --format npy"),
    ],
)
def test_save_rejects_word_that_cannot_round_trip(tmp_path, word, format, hint):
    with pytest.raises(FormatError, match=hint):
        Vectors([word], [[1.0]]).save(tmp_path / "a", format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_npy_is_readable_with_numpy_and_json_alone(tmp_path, dtype):
    Vectors(WORDS, MATRIX).save(tmp_path / "a.npy", dtype=dtype)
    matrix = np.load(tmp_path / "a.npy", mmap_mode="r")
    assert matrix.dtype == dtype == fastw2v.load(tmp_path / "a.npy").matrix.dtype
    np.testing.assert_array_equal(matrix, MATRIX.astype(dtype))
    assert json.loads((tmp_path / "a.words.json").read_bytes()) == WORDS


def test_load_memory_maps_npy(tmp_path):
    Vectors(WORDS, MATRIX).save(tmp_path / "a.npy")
    vectors = fastw2v.load(tmp_path / "a.npy")
    np.load(tmp_path / "a.npy", mmap_mode="r+")[0, 0] = 9
    assert vectors["the"][0] == 9


def test_third_party_npy_requires_word_list(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(MATRIX, ">f8"))
    with pytest.raises(FormatError, match=r"a\.words\.txt"):
        fastw2v.load(tmp_path / "a.npy")
    (tmp_path / "a.words.txt").write_bytes("\r\n".join(WORDS).encode("utf-8-sig"))
    assert_vectors_equal(fastw2v.load(tmp_path / "a.npy"))
    (tmp_path / "a.words.json").write_text('["one"]')
    with pytest.raises(FormatError, match=r"1 words for .* 3 rows"):
        fastw2v.load(tmp_path / "a.npy")


def test_npy_rejects_overflow_and_corrupt_files(tmp_path):
    path = tmp_path / "a.npy"
    with pytest.raises(FormatError, match="too large for float16"):
        Vectors(["a"], [[1e6]]).save(path, dtype="float16")
    assert not list(tmp_path.iterdir())
    Vectors(WORDS, MATRIX).save(path)
    (tmp_path / "a.words.json").write_text('["x", "y", "z"]')
    with pytest.raises(FormatError, match="does not match"):
        fastw2v.load(path)
    os.truncate(path, 128 + 12)
    with pytest.raises(FormatError, match="truncated in row 2"):
        fastw2v.load(path)
    np.save(path, np.array([[{}]]), allow_pickle=True)
    with pytest.raises(FormatError, match="array of object"):
        fastw2v.load(path)


def test_projector_labels_align_with_rows(tmp_path):
    words = ["a\tb", "\u3000", " ", "", "a\nb", "\ufeff", "猫"]
    Vectors(words, np.arange(14).reshape(7, 2)).save(tmp_path / "board", "projector")
    labels = (tmp_path / "board" / "metadata.tsv").read_text(encoding="utf-8").splitlines()
    assert labels == [r"a\tb", r"\u3000", r"\u0020", '""', r"a\nb", r"\ufeff", "猫"]
    values = np.loadtxt(tmp_path / "board" / "vectors.tsv", delimiter="\t")
    np.testing.assert_array_equal(values, np.arange(14).reshape(7, 2))


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("a.TXT", "text"),
        ("a.vec.gz", "text"),
        ("a.npy", "npy"),
        ("a.gz", "binary"),
        ("-", "binary"),
    ],
)
def test_resolve_format_uses_filename_suffix(name, format):
    assert resolve_format(name) == format


@pytest.mark.parametrize("format", READABLE_FORMATS)
def test_save_overwrites_only_vector_files_without_force(tmp_path, format):
    create_random_vectors(200, 3).save(tmp_path / "a", format)
    Vectors(WORDS, MATRIX).save(tmp_path / "a")
    (tmp_path / "a").write_text("my thesis")
    with pytest.raises(FileError, match="--force"):
        Vectors(WORDS, MATRIX).save(tmp_path / "a")
    Vectors(WORDS, MATRIX).save(tmp_path / "a", force=True)


@pytest.mark.parametrize(
    "content",
    [
        b"4 17 2 9\n17 4 8 1\n",  # graph walks
        b"1 2\n1 3 4\n2 5 6\n",
        b"1 2 0.5\n2 3 0.25\n",  # weighted edges
        b"the 120\nof 80\n",
        b"2 3 7\n1 2 3 4\n5 6 7 8\n",
        b"city,latitude,longitude\nrome,41.9,12.5\noslo,59.9,10.8\n",
        b"cat dog 7.5\ncup mug 9.1\n",
        b"10 2\n" + b"some words in a line of a corpus\n" * 200,
        struct.pack("<100i", *range(100)),
    ],
)
def test_save_does_not_overwrite_data_resembling_vectors(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(FileError, match="--force"):
        Vectors(WORDS, MATRIX).save(tmp_path / "a")


def test_float16_underflow_is_counted_in_a_warning(tmp_path, caplog):
    vectors = fastw2v.Vectors(["tiny", "zero", "mixed"], [[1e-9, 1e-9], [0, 0], [1, 1e-9]])
    vectors.save(tmp_path / "single.npy")
    assert not caplog.records
    vectors.save(tmp_path / "half.npy", dtype="float16")
    assert "1 of 3 vectors underflow float16" in caplog.text
