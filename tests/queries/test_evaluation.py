import logging

import numpy as np
import pytest
from peers import get_peer_result, make_analogies, make_pairs

from fastw2v import Vectors
from fastw2v.errors import FormatError
from fastw2v.formats.questions import read_questions

PAIRS = "cat\tdog\t7.5\ncup\tmug\t9\ncat\tcup\t0.25\n"
EXPECTED_PAIRS = [("cat", "dog", 7.5), ("cup", "mug", 9), ("cat", "cup", 0.25)]
ANALOGIES = ": one\na b c d\nb a d c\n: two\nA B e f\n"


@pytest.fixture
def write_questions(tmp_path):
    def file(content):
        (tmp_path / "questions").write_bytes(content.encode())
        return tmp_path / "questions"

    return file


@pytest.mark.parametrize("restrict", [2000, 300_000])
def test_analogy_scores_match_gensim(write_questions, restrict):
    vectors, text = make_analogies()
    expected = get_peer_result(f"analogies {restrict}", text.encode())
    score = vectors.evaluate(write_questions(text), restrict=restrict)
    assert 0.1 < score.accuracy == expected["accuracy"] < 0.9
    assert score.covered < score.total
    counts = {name: [s.correct, s.covered - s.correct] for name, s in score.sections.items()}
    assert counts == expected["sections"]


@pytest.mark.parametrize("method", ["add", "mul"])
def test_evaluate_matches_individual_analogy_queries(write_questions, method):
    vectors, text = make_analogies()
    lines = [line for line in text.lower().splitlines() if "unknown" not in line]
    questions = [line.split() for line in lines if line[0] != ":"][:200]
    correct_count = sum(
        vectors.analogy(a, b, c, 1, method=method)[0][0] == d for a, b, c, d in questions
    )
    path = write_questions("\n".join(map(" ".join, questions)))
    assert vectors.evaluate(path, method=method, case_sensitive=True).correct == correct_count


@pytest.mark.parametrize("restrict", [350, 300_000])
def test_pair_scores_match_gensim(write_questions, restrict):
    vectors, text = make_pairs()
    expected = get_peer_result(f"pairs {restrict}", text.encode())
    score = vectors.evaluate(write_questions(text), restrict=restrict)
    assert score.pearson == pytest.approx(expected["pearson"], abs=1e-6)
    assert score.spearman == pytest.approx(expected["spearman"], abs=1e-6)
    assert score.coverage == pytest.approx(1 - expected["unknown_percent"] / 100)


def test_phrases_match_with_underscores_or_spaces(write_questions):
    words = ["new_york", "new_york_times", "boston", "boston_globe", "other"]
    vectors = Vectors(words, [[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [-1, 0, 0]])
    lines = "New_York New_York_Times Boston Boston_Globe\nBoston\tBoston Globe\tNew York\tother\n"
    score = vectors.evaluate(write_questions(": papers\n" + lines))
    assert (score.correct, score.covered, score.total) == (1, 2, 2)


@pytest.mark.filterwarnings("error")
def test_undefined_scores_are_none(write_questions):
    vectors = Vectors(["cat", "dog", "cup"], [[1, 0], [1, 1], [0, 0]])
    score = vectors.evaluate(write_questions(PAIRS))
    assert (score.covered, score.spearman, score.pearson) == (1, None, None)
    assert vectors.evaluate(write_questions(ANALOGIES)).accuracy is None


@pytest.mark.parametrize(
    "content",
    [
        PAIRS.replace("\t", ","),
        PAIRS.replace("\t", ", "),
        PAIRS.replace("\t", "  "),
        PAIRS.replace("\t", ";").replace(".", ","),
        PAIRS.replace("\n", "\r"),
        "\ufeff" + PAIRS.replace("\n", "\r\n"),
        "# from a survey\nWord 1\tWord 2\tHuman (mean)\n\n" + PAIRS + "\t\t\n",
        "My pairs\nWord 1 Word 2 Score\n" + PAIRS.replace("\t", " "),
        PAIRS.replace("\n", "\t3\tnote\n"),
        '"cat","dog","7.5"\n"cup","mug","9"\n"cat","cup","0.25"',
        "word1\tword2\tPOS\tSimLex999\tSD\ncat\tdog\tN\t7.5\t1\ncup\tmug\tN\t9\t2\ncat\tcup\tN\t.25\t1",
        ",word1,word2,similarity\n0,cat,dog,7.5\n1,cup,mug,9\n2,cat,cup,0.25\n",
        "score,a,b\n７．５,cat,dog\n9,cup,mug\n0.25,cat,cup\n",
        "a,b,raters,mean\ncat,dog,13,7.5\ncup,mug,13,9\ncat,cup,16,0.25\n",
    ],
)
def test_read_questions_parses_common_pair_formats(write_questions, caplog, content):
    assert read_questions(write_questions(content), "utf-8").pairs == EXPECTED_PAIRS
    assert "WARNING" not in caplog.text


def test_read_questions_accepts_numeric_words(write_questions):
    assert read_questions(write_questions("1 2 0.5\n3 4 1\n"), "utf-8").pairs == [
        ("1", "2", 0.5),
        ("3", "4", 1),
    ]


@pytest.mark.parametrize("separator", [" ", "\t", ",", "   "])
def test_read_questions_parses_common_analogy_formats(write_questions, separator):
    lines = [n if n[0] == ":" else n.replace(" ", separator) for n in ANALOGIES.splitlines()]
    sections = read_questions(write_questions("\ufeff" + "\r\n\r\n".join(lines)), "utf-8").sections
    assert sections == {"one": [list("abcd"), list("badc")], "two": [list("ABef")]}


@pytest.mark.parametrize("content", [PAIRS + "cat\tmug\tn/a\n", ANALOGIES[:-14] + "a b c\n"])
def test_read_questions_skips_malformed_line_with_warning(write_questions, caplog, content):
    read_questions(write_questions(content), "utf-8")
    assert "skipped line 4" in caplog.text


def test_read_questions_rejects_unknown_format_and_wrong_encoding(write_questions):
    for content in ("", "just some prose\nand more\n"):
        with pytest.raises(FormatError, match="neither analogies"):
            read_questions(write_questions(content), "utf-8")
    path = write_questions("")
    path.write_bytes("a b 1\n猫 犬 2\n".encode("cp932"))
    with pytest.raises(FormatError, match=r"(?s)line 2.*--encoding"):
        read_questions(path, "utf-8")
    assert read_questions(path, "cp932").pairs[1] == ("猫", "犬", 2)


ROWS = ["city,a,b,c,d", "city,b,a,d,c", "city,e,f,g,h", "verb,i,j,k,l"]
QUESTIONS = [row.split(",")[1:] for row in ROWS]


def add_row_numbers(rows, numbers=range(4)):
    return [f"{number},{row}" for number, row in zip(numbers, rows, strict=True)]


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize(
    ("lines", "has_sections"),
    [
        ([",type,word1,word2,word3,target", *add_row_numbers(ROWS)], True),
        (["id,relation,a,b,c,d", *add_row_numbers(ROWS, [7, 2, 90, 4])], True),
        (["type,word1,word2,word3,target", *add_row_numbers(ROWS)], True),  # as R writes it
        (["category,a,b,c,d", *ROWS], True),
        (["w1,w2,w3,w4,section", *(f"{row[5:]},{row[:4]}" for row in ROWS)], True),
        (add_row_numbers(ROWS), True),
        (ROWS, True),
        ([",a,b,c,d", *add_row_numbers(map(",".join, QUESTIONS))], False),
        (add_row_numbers(map(",".join, QUESTIONS)), False),
        (["word1,word2,word3,word4", *map(",".join, QUESTIONS)], False),
    ],
)
def test_read_questions_parses_analogy_table(
    write_questions, caplog, separator, lines, has_sections
):
    sections = read_questions(
        write_questions("\n".join(lines).replace(",", separator)), "utf-8"
    ).sections
    by_section = {"city": QUESTIONS[:3], "verb": QUESTIONS[3:]}
    assert sections == (by_section if has_sections else {"questions": QUESTIONS})
    assert "WARNING" not in caplog.text


def test_read_questions_orders_analogy_columns_by_name(write_questions):
    path = write_questions(",target,word2,word1,word3\n0,14,12,11,13\n1,24,22,21,23\n")
    assert read_questions(path, "utf-8").sections["questions"][1] == ["21", "22", "23", "24"]


def test_read_questions_ignores_row_number_column(write_questions):
    rows = "0,cat,dog\n1,cup,mug\n2,cat,cup\n"
    for content in (rows, ",word1,word2\n" + rows):
        with pytest.raises(FormatError, match="no column of scores"):
            read_questions(write_questions(content), "utf-8")
    path = write_questions(",a,b,score\n0,11,12,0.5\n1,13,14,0.25\n")
    assert read_questions(path, "utf-8").pairs == [("11", "12", 0.5), ("13", "14", 0.25)]
    path = write_questions("0,cat,dog,noun,kin,7\n1,cup,mug,noun,same,9\n2,cat,cup,noun,none,1\n")
    assert read_questions(path, "utf-8").pairs[1] == ("cup", "mug", 9)


RATER_ROWS = "cat,dog,7,8,7.5\ncup,mug,10,8,9\ncat,cup,0,0.5,0.25\n"


@pytest.mark.parametrize(
    ("header", "expected_message"),
    [
        ("Word1,Word2,1,2,Average Score", "'Average Score'"),
        ("first,second,1,2,avg", "'avg'"),
        ("a,b,score1,score2,mean", "'mean'"),
        ("a,b,Rating Ann,Rating Bo,Average", "'Average'"),
        ("a,b,SD(score),freq,similarity", "'similarity'"),
        ("# Word 1,Word 2,1,2,Human (mean)", "'Human (mean)'"),
        ("Word1,Word2,1,2,3", "mean of 3 raters"),
        ("a,b,rater 1,rater 2,rater 3", "mean of 3 raters"),
    ],
)
def test_read_questions_selects_and_logs_mean_of_raters(
    write_questions, caplog, header, expected_message
):
    caplog.set_level(logging.INFO)
    assert (
        read_questions(write_questions(f"{header}\n{RATER_ROWS}"), "utf-8").pairs == EXPECTED_PAIRS
    )
    assert expected_message in caplog.text and "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("column", "scores"), [("2", [8, 8, 0.5]), (3, [7, 10, 0]), ("average", [7.5, 9, 0.25])]
)
def test_score_column_accepts_name_or_number(write_questions, column, scores):
    vectors = Vectors(["cat", "dog", "cup", "mug"], [[1, 0], [1, 1], [0, 1], [1, 3]])
    path = write_questions("Word1,Word2,1,2,Average\n" + RATER_ROWS)
    pearson = np.corrcoef(scores, [0.5**0.5, 0.9**0.5, 0])[0, 1]
    assert vectors.evaluate(path, score_column=column).pearson == pytest.approx(pearson)
    with pytest.raises(FormatError, match="can be '1', '2', 'Average'"):
        vectors.evaluate(path, score_column="Word1")


@pytest.mark.parametrize("method", ["add", "mul"])
@pytest.mark.parametrize("distinct_count", [1, 4])
def test_evaluate_breaks_ties_like_analogy(write_questions, method, distinct_count):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((distinct_count, 50))[np.arange(13) % distinct_count]
    vectors = Vectors(list("abcdefghijklm"), matrix)
    questions = [rng.permutation(vectors.words)[:4].tolist() for _ in range(300)]
    correct_count = sum(
        vectors.analogy(a, b, c, method=method)[0][0] == d for a, b, c, d in questions
    )
    score = vectors.evaluate(write_questions("\n".join(map(" ".join, questions))), method=method)
    assert 0 < score.correct == correct_count < 60


@pytest.mark.parametrize(
    ("common", "rare"), [("Masse", "Maße"), ("sik", "sık"), ("polish", "Polish")]
)
def test_evaluate_prefers_exact_match_to_case_folded_match(write_questions, common, rare):
    vectors = Vectors([common, rare, "x"], [[1, 0], [0, 1], [1, 0.1]])
    path = write_questions(f"{common} x 9\n{rare} x 1\n")
    assert vectors.evaluate(path).pearson == pytest.approx(1)
    assert vectors.evaluate(write_questions(f"{common.upper()} x 9\n{rare} x 1\n")).covered == 2


def test_evaluate_rejects_distinct_word_with_same_case_folding(write_questions):
    vectors = Vectors([*"abc", "Masse", "Maße"], [[1, 0], [1, 0], [0, 1], [0, 1], [1, 1]])
    score = vectors.evaluate(
        write_questions(": wrong\na b c Maße\n: right\na b c masse\na b Masse c\n")
    )
    assert [part.correct for part in score.sections.values()] == [0, 2]


@pytest.mark.parametrize("separator", ["\t", ",", " "])
def test_read_questions_accepts_word_starting_with_hash(write_questions, caplog, separator):
    content = "# version 2\n#tags\n#cat dog 1\n# cup mug 2\ncup #mug 3\n#a #b 4\n"
    lines = [n if n[:2] == "# " else n.replace(" ", separator) for n in content.splitlines()]
    pairs = read_questions(write_questions("\n".join(lines)), "utf-8").pairs
    assert pairs == [("#cat", "dog", 1), ("cup", "#mug", 3), ("#a", "#b", 4)]
    vectors = Vectors(["#a", "#b", "c", "d"], np.eye(4))
    score = vectors.evaluate(
        write_questions("#this is a comment\n" + separator.join(vectors.words))
    )
    assert (score.correct, score.total) == (1, 1)
    assert "WARNING" not in caplog.text
