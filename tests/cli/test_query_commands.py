"""The query commands: in process, and as subprocesses to test pipes, terminals and signals."""

import fcntl
import gzip
import json
import os
import pty
import re
import select
import signal
import termios
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import fastw2v
from fastw2v.cli import COMMANDS

VECTORS = {
    "man": [1, 0, 0, 0],
    "woman": [0, 1, 0, 0],
    "king": [1, 0, 1, 0],
    "queen": [0, 1, 1, 0],
    "new_york": [0, 0, 0, 1],
    "東京": [0, 0, 0.1, 1],
    "-": [-1, 0, 0, 0],
    "+": [-1, -0.1, 0, 0],
    "c++": [0, -1, 0, 0],
    "\x1b]0;x\x07\t\x9b": [0, -1, -0.1, 0],
}
ESCAPED_CONTROL_WORD = r"\x1b]0;x\x07\t\u009b"
QUERY_COMMANDS = [
    "similar",
    "analogy",
    "similarity",
    "embed",
    "evaluate",
    "cluster",
    "plot",
    "convert",
    "info",
]


@pytest.fixture(autouse=True)
def model(workdir):
    vectors = fastw2v.Vectors(VECTORS, list(VECTORS.values()))
    vectors.save("vectors.bin")
    return vectors


def parse_tsv(result):
    return [line.split("\t") for line in result.stdout.splitlines()]


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def wait_until(predicate, timeout=60):
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.005)


def read_until(descriptor, suffix):
    output = b""
    while not output.endswith(suffix):
        assert select.select([descriptor], [], [], 60)[0], output
        output += (chunk := os.read(descriptor, 4096))
        assert chunk, output
    return output.decode()


def test_similar_prints_query_word_and_score(invoke_cli):
    assert (
        invoke_cli("similar", "King", "-n", 2).stdout
        == "King\tman\t0.707107\nKing\tqueen\t0.500000\n"
    )
    assert len(parse_tsv(invoke_cli("similar", "king", "-n", 99))) == len(VECTORS) - 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["king", "-", "man", "+", "woman"], [["king - man + woman", "queen"]]),
        (["king - man + woman", "man"], [["king - man + woman", "queen"], ["man", "king"]]),
        (["new york", "new_york"], [["new york", "東京"], ["new_york", "東京"]]),
        (["-"], [["-", "+"]]),
        (["+", "c++"], [["+", "-"], ["c++", ESCAPED_CONTROL_WORD]]),
        (["--literal", "man", "-", "woman"], [["man", "king"], ["-", "+"], ["woman", "queen"]]),
    ],
)
def test_similar_accepts_words_phrases_and_sums(invoke_cli, arguments, expected):
    assert [row[:2] for row in parse_tsv(invoke_cli("similar", "-n", 1, *arguments))] == expected


def test_similar_suggests_words_and_continues_after_unknown_word(invoke_cli):
    result = invoke_cli("similar", "-n", 1, input='\ufeffman\r\nqeen\n\n "new york" \nwoman')
    assert [row[1] for row in parse_tsv(result)] == ["king", "東京", "queen"]
    assert result.stderr == "error: unknown word 'qeen'; did you mean 'queen'?\n"
    assert result.exit_code == 1


def test_similar_prints_one_json_object_per_input_line(invoke_cli):
    result = invoke_cli("similar", "--json", "-n", 1, input=b"man\nqeen\n\nc++\n\xff\n")
    man, unknown, blank, control, undecodable = parse_json_lines(result)
    assert man == {"query": "man", "results": [{"word": "king", "score": 0.707107}]}
    assert unknown["suggestions"] == ["queen"]
    assert "error" in unknown and "error" in blank and "error" in undecodable
    assert control["results"][0]["word"] == list(VECTORS)[-1]
    assert result.stdout.replace("\n", "").isprintable()


@pytest.mark.parametrize("method", ["add", "mul"])
def test_analogy_accepts_three_words_or_sum(invoke_cli, method):
    options = ["analogy", "-n", 1, "--method", method, "--limit", 6]
    for arguments in (
        ["man", "king", "woman"],
        ["king", "-", "man", "+", "woman"],
        ["king - man + woman"],
    ):
        assert parse_tsv(invoke_cli(*options, *arguments))[0][1] == "queen"
    lines = "man king woman\nman\u3000king\u3000woman\nman king\n"
    lines += 'man "new york" king\nman\tnew york\tking'
    result = invoke_cli(*options, input=lines)
    assert [row[1] for row in parse_tsv(result)] == ["queen", "queen", "東京", "東京"]
    assert result.exit_code == 1 and "three words" in result.stderr


def test_similarity_prints_cosine_for_arguments_and_stdin(invoke_cli):
    assert invoke_cli("similarity", "man", "king").stdout == "0.707107\n"
    result = invoke_cli("similarity", input="man -\nman x\nnew york\tman\n")
    assert parse_tsv(result) == [["man", "-", "-1.000000"], ["new york", "man", "0.000000"]]
    assert result.exit_code == 1
    assert parse_json_lines(invoke_cli("similarity", "man", "man", "--json"))[0]["score"] == 1


@pytest.mark.parametrize(
    ("canonical_arguments", "alternative_arguments"),
    [
        (["analogy", "man", "king", "woman"], ["man king woman"]),
        (["analogy", "man", "king", "woman"], ["man\u3000king\u3000woman"]),
        (["analogy", "man", "king", "woman"], ["man\u3000king", "woman"]),
        (["analogy", "man", "new york", "king"], ['man\u3000"new york"\u3000king']),
        (["analogy", "king - man + woman"], ["king\u3000-\u3000man\u3000+\u3000woman"]),
        (["similar", "king - man + woman"], ["king\u3000-\u3000man +\u3000woman"]),
        (["similar", "king"], ["king\u3000"]),
        (["similarity", "man", "king"], ["man king"]),
        (["similarity", "東京", "king"], ["東京\u3000king"]),
    ],
)
def test_query_arguments_are_split_like_stdin_lines(
    invoke_cli, canonical_arguments, alternative_arguments
):
    expected, result = (
        invoke_cli(*canonical_arguments),
        invoke_cli(canonical_arguments[0], *alternative_arguments),
    )
    assert result.exit_code == 0
    assert [row[-2:] for row in parse_tsv(result)] == [row[-2:] for row in parse_tsv(expected)]


def test_query_commands_decode_vector_file_with_encoding_option(invoke_cli):
    Path("gbk").write_bytes("4 2\n中国 1 0\n北京 1 0.1\n日本 0 1\n东京 0.1 1\n".encode("gbk"))
    for command in (
        "info",
        "similar 中国",
        "analogy 中国 北京 日本",
        "similarity 中国 北京",
        "cluster -k 2",
    ):
        assert "--encoding" in invoke_cli(*command.split(), "-m", "gbk").stderr
        assert invoke_cli(*command.split(), "-m", "gbk", "--encoding", "gbk").exit_code == 0
    assert "fastw2v convert" in invoke_cli("embed", "中国", "-m", "gbk", "--encoding", "gbk").stderr
    invoke_cli("convert", "gbk", "vectors.bin", "--encoding", "gbk")
    assert parse_tsv(invoke_cli("similar", "中国"))[0][1] == "北京"


@pytest.mark.parametrize(
    ("arguments", "expected_flag"),
    [
        ("train a --vector_size 5", "--dim"),
        ("train a --vector-size=5", "--dim"),
        ("glove a --size 5", "--dim"),
        ("train a -size 5", "--dim"),
        ("train a --min_count 5", "--min-count"),
        ("train a -min-count 5", "--min-count"),
    ],
)
def test_foreign_option_error_names_equivalent_flag(invoke_cli, arguments, expected_flag):
    result = invoke_cli(*arguments.split())
    assert result.exit_code == 2 and f"here it is called {expected_flag}\n" in result.stderr


def test_foreign_option_error_omits_flags_of_other_commands(invoke_cli):
    assert "--dim" not in invoke_cli("similar", "man", "--size", 5).stderr


@pytest.mark.parametrize(
    ("closed_fds", "arguments", "error"),
    [
        ([0], "similar", "standard input is closed"),
        ([0], "info -", "standard input is closed"),
        ([0], "similar man", None),
        ([1], "similar man", "standard output is closed"),
        ([1], "convert vectors.bin -", "standard output is closed"),
        ([2], "cluster -k 2", None),
        ([0, 1, 2], "convert vectors.bin a.txt", None),
    ],
)
def test_closed_standard_stream_fails_only_when_used(run_cli, closed_fds, arguments, error):
    result = run_cli(*arguments.split(), preexec_fn=lambda: list(map(os.close, closed_fds)))
    assert result.returncode == bool(error)
    assert len(result.stderr.splitlines()) == bool(error) and (error or "") in result.stderr


def test_info_prints_warning_once(run_cli):
    Path("a.txt").write_text("3 1\na 0.5\nb 1.5\n")
    assert run_cli("info", "a.txt").stderr.count("declares 3 words") == 1


def test_embed_prints_one_vector_per_input_line(invoke_cli):
    result = invoke_cli("embed", "--tokenizer", "words", input="Man, woman!\nnothing known\n\nking")
    expected = [[0.5, 0.5, 0, 0], [0] * 4, [0] * 4, [1, 0, 1, 0]]
    assert np.loadtxt(result.stdout.splitlines()).tolist() == expected
    assert result.exit_code == 1 and "warning: line 2: no known word" in result.stderr
    known, unknown = parse_json_lines(
        invoke_cli("embed", "--json", "--delimiter", ",", "new york,x", "x")
    )
    assert (known["vector"], unknown["vector"]) == ([0, 0, 0, 1], [0] * 4) and unknown["error"]


def test_embed_decodes_stdin_with_encoding_option(invoke_cli):
    for encoding in ("utf-16", "cp932"):
        text = "man\n東京\n".encode(encoding)
        assert invoke_cli("embed", "--encoding", encoding, input=text).stdout.endswith(
            "0.0 0.1 1.0\n"
        )
    assert "line 2: this is not utf-8" in invoke_cli("embed", input=text).stderr


def test_evaluate_reports_each_file(invoke_cli):
    Path("a").write_text(": royal\nman king woman queen\nman king x y\nman woman king c++\n")
    Path("p").write_text("man king 9\nman woman 5\nman - 1\n")
    result = invoke_cli("evaluate", "a", "absent", "p")
    assert parse_tsv(result)[:3] == [
        ["a", "royal", "accuracy", "0.500000", "2", "3"],
        ["a", "total", "accuracy", "0.500000", "2", "3"],
        ["p", "total", "spearman", "1.000000", "3", "3"],
    ]
    assert result.exit_code == 1 and "absent" in result.stderr
    analogies, pairs = parse_json_lines(invoke_cli("evaluate", "a", "p", "--json", "--restrict", 3))
    assert analogies["accuracy"] is None and analogies["error"]
    assert pairs["coverage"] == pytest.approx(2 / 3)


def test_cluster_prints_label_for_each_word(invoke_cli):
    labels = dict(parse_tsv(invoke_cli("cluster", "-k", 5)))
    assert len(labels) == len(VECTORS) and set(labels.values()) == set("01234")
    assert labels["new_york"] == labels["東京"] != labels["man"]
    assert parse_json_lines(invoke_cli("cluster", "-k", 1, "--limit", 1, "--json")) == [
        {"word": "man", "cluster": 0}
    ]


def test_documented_tsv_reader_parses_escaped_words(invoke_cli):
    plain = ['"open', "nan", "NA", 'close"', "007", "#tag"]
    words = [*plain, "a\tb", "a\\tb", "\x9b", "\udc9b", "\\x9b"]
    fastw2v.Vectors(words, np.eye(len(words))).save("words.npy")
    Path("clusters.tsv").write_text(invoke_cli("cluster", "-k", 2, "-m", "words.npy").stdout)
    manual = (Path(__file__).parents[2] / "docs/queries.md").read_text()
    exec(re.search(r"```python\n(import csv.*?)```", manual, re.S)[1], names := {})
    escaped = [*plain, r"a\tb", r"a\\tb", r"\u009b", r"\x9b", r"\\x9b"]
    assert names["clusters"][0].tolist() == escaped
    neighbors = parse_tsv(invoke_cli("similar", "nan", "-m", "words.npy"))
    assert {word for _, word, _ in neighbors} == set(escaped) - {"nan"}


def test_plot_skips_pairs_with_unknown_word(invoke_cli):
    result = invoke_cli(
        "plot", "--pairs", "man", "king", "x", "東京", "woman", "queen", "-o", "a.svg"
    )
    assert result.exit_code == 1 and "unknown word 'x'" in result.stderr
    assert ">queen<" in Path("a.svg").read_text() and "東京" not in Path("a.svg").read_text()


def test_info_reports_format_written_by_convert(invoke_cli, model):
    assert (
        invoke_cli("convert", "vectors.bin", "a.npy", "--dtype", "float16", "--limit", 4).exit_code
        == 0
    )
    expected_fields = {"format": "npy", "words": 4, "dimension": 4, "dtype": "float16"}
    assert parse_json_lines(invoke_cli("info", "-m", "a.npy", "--json")) == [expected_fields]
    assert invoke_cli("convert", "a.npy", "a.vec.xz", "-q").stderr == ""
    assert parse_tsv(invoke_cli("info", "a.vec.xz"))[:2] == [["format", "text"], ["words", "4"]]
    assert invoke_cli("convert", "a.npy", "-", "--format", "glove").stdout.startswith(
        "man 1.0 0.0 0.0"
    )
    for _ in range(2):
        assert invoke_cli("convert", "a.npy", "board", "--format", "projector").exit_code == 0
    assert Path("board/metadata.tsv").read_text().split() == model.words[:4]


def test_convert_requires_force_to_overwrite_foreign_files(invoke_cli):
    Path("notes.txt").write_text("mine")
    Path("vectors.tsv").write_text("mine")
    Path("a.words.json").write_text("mine")
    for output in (["notes.txt"], [".", "--format", "projector"], ["a.npy"]):
        assert "--force" in invoke_cli("convert", "vectors.bin", *output).stderr
    assert Path("notes.txt").read_text() == Path("vectors.tsv").read_text() == "mine"
    assert "also an input" in invoke_cli("convert", "vectors.bin", "vectors.bin", "--force").stderr
    assert invoke_cli("convert", "vectors.bin", "notes.txt", "--force").exit_code == 0


def test_model_option_overrides_environment_variable_and_default(invoke_cli):
    invoke_cli("convert", "vectors.bin", "two", "--limit", 2)
    invoke_cli("convert", "vectors.bin", "three", "--limit", 3)
    environment = {"FASTW2V_MODEL": "two"}
    assert parse_json_lines(invoke_cli("info", "--json", env=environment))[0]["words"] == 2
    assert (
        parse_json_lines(invoke_cli("info", "--json", "-m", "three", env=environment))[0]["words"]
        == 3
    )
    assert invoke_cli("similar", "queen", "--limit", 3).exit_code == 1
    Path("vectors.bin").unlink()
    assert "fastw2v train" in invoke_cli("similar", "man").stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "similar man -n 0",
        "similar man --limit 0",
        "similar -m -",
        "similar man -m other.bin -m vectors.bin",
        "info vectors.bin -m other.bin",
        "info --encoding none-such",
        "analogy man king",
        "similarity man",
        "evaluate a --restrict 0",
        "cluster -k 99",
        "convert vectors.bin a.txt --dtype float16",
        "plot man woman -o a.doc",
        "plot man woman king --pairs",
        "no-such-command",
    ],
)
def test_usage_error_exits_2_with_at_most_two_lines(invoke_cli, arguments):
    result = invoke_cli(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("error: ") and len(result.stderr.splitlines()) <= 2


@pytest.mark.parametrize("name", QUERY_COMMANDS)
def test_help_includes_example_and_quiet_option(invoke_cli, name):
    text = invoke_cli(name, "--help").stdout
    assert f"fastw2v {name} " in text.partition("Example")[2] and "--quiet" in text


def test_train_help_groups_options_by_settings_class(invoke_cli):
    sections = invoke_cli("train", "--help").stdout.split("\n\n")
    by_title = dict(section.split(":\n", 1) for section in sections if ":\n" in section)
    assert "--phrase-passes" in by_title["Phrases"]
    assert "--freeze" in by_title["Pretrained vectors"]


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        ("train a --phrases --phrase-threshold -1", "--phrase-threshold"),
        ("phrases a --scoring npmi --threshold 1", "--threshold"),
        ("similar man --table-encoding no-codec", "--table-encoding"),
        ("similar man --encoding no-codec", "--encoding"),
    ],
)
def test_shared_validation_names_the_invalid_flag(invoke_cli, arguments, flag):
    assert invoke_cli(*arguments.split()).stderr.startswith(f"error: {flag} must ")


def test_main_prints_version_commands_and_completions(invoke_cli):
    assert invoke_cli("--version").stdout == f"fastw2v {fastw2v.__version__}\n"
    assert all(name in invoke_cli("--help").stdout for name in COMMANDS)
    shell = {"_FASTW2V_COMPLETE": "bash_complete", "COMP_WORDS": "fastw2v simil", "COMP_CWORD": "1"}
    assert invoke_cli(env=shell).stdout.split() == ["plain,similar", "plain,similarity"]


@pytest.mark.parametrize("arguments", [["--help"], ["similar", "king"], ["embed", "king"]])
def test_help_and_queries_do_not_import_slow_modules(run_cli, arguments):
    result = run_cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0 and "click" in result.stderr
    assert not any(name in result.stderr for name in ("numba", "matplotlib", "tqdm", "xopen"))


def test_output_is_utf8_in_ascii_locale(run_cli):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run_cli("similar", "東京", "new_york", "-n", 1, env=ascii_only)
    assert [row[:2] for row in parse_tsv(result)] == [["東京", "new_york"], ["new_york", "東京"]]


@pytest.mark.parametrize("format", ["binary", "npy"])
def test_similar_reads_compressed_vectors_from_stdin(run_cli, format):
    content = run_cli("convert", "vectors.bin", "-", "--format", format, text=False).stdout
    assert (
        parse_tsv(run_cli("similar", "man", "-m", "-", input=gzip.compress(content)))[0][1]
        == "king"
    )


@pytest.mark.parametrize(
    ("command", "line"),
    [("similar", "man"), ("analogy", "man king woman"), ("similarity", "man -"), ("embed", "man")],
)
def test_query_commands_flush_output_after_each_line(start_cli, command, line):
    process = start_cli(command, "--json", bufsize=0, env=os.environ | {"PYTHONUNBUFFERED": ""})
    for query in (line, "unknown", line):
        process.stdin.write(query.encode() + b"\n")
        answer = json.loads(read_until(process.stdout.fileno(), b"\n"))
        assert (answer["query"], "error" in answer) == (query, query == "unknown")
    process.stdin.close()
    assert process.wait(60) == 1


def test_similar_prints_prompt_and_escaped_table_on_terminal(start_cli):
    master_fd, slave_fd = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave_fd)
    process = start_cli("similar", "-n", 9, env=os.environ | {"TERM": "dumb"}, **streams)
    read_until(master_fd, b"> ")
    os.write(master_fd, b"new_york\n")
    lines = read_until(master_fd, b"> ").splitlines()
    assert f"  東京{' ' * (len(ESCAPED_CONTROL_WORD) - 4)}  0.9950" in lines
    assert f"  {ESCAPED_CONTROL_WORD}  0.0000" in lines
    os.write(master_fd, b"\x04")
    assert process.wait(60) == 0
    os.close(master_fd), os.close(slave_fd)


def test_ctrl_c_clears_pending_input_and_exits_at_empty_prompt(start_cli):
    def acquire_controlling_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def press_ctrl_c():
        # Python's prompt sees a signal only while it waits for a key.
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
        os.write(master_fd, b"\x03")

    master_fd, slave_fd = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave_fd)
    session = {"start_new_session": True, "preexec_fn": acquire_controlling_terminal}
    process = start_cli("similar", "-n", 1, env=os.environ | {"TERM": "dumb"}, **streams, **session)
    read_until(master_fd, b"> ")
    os.write(master_fd, b"wo")
    read_until(master_fd, b"wo")
    press_ctrl_c()
    read_until(master_fd, b"> ")
    os.write(master_fd, b"man\n")
    assert "king" in read_until(master_fd, b"> ")
    press_ctrl_c()
    assert process.wait(60) == 128 + signal.SIGINT
    os.close(master_fd), os.close(slave_fd)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_broken_pipe_exits_without_message(start_cli, unbuffered):
    process = start_cli("similar", env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    process.stdout.close()
    assert process.communicate(b"man\n")[1] == b""
    assert process.returncode == 128 + signal.SIGPIPE


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_prints_one_line_error(start_cli):
    with Path("/dev/full").open("wb") as full:
        process = start_cli(
            "similar", "man", stdout=full, env=os.environ | {"PYTHONUNBUFFERED": ""}
        )
        assert process.communicate()[1] == b"error: No space left on device\n"
    assert process.returncode == 1


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_convert_removes_temporary_file_on_signal(start_cli, workdir, signal_number):
    matrix = np.random.default_rng(0).random((5000, 300))
    fastw2v.Vectors(map(str, range(5000)), matrix).save("vectors.bin")
    # A shell's background job inherits an ignored SIGINT.
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = start_cli("convert", "vectors.bin", "slow.txt.xz", **restore)

    def has_partial_output():
        assert process.poll() is None
        # Where O_TMPFILE exists, the output is unlinked while it is written.
        paths = [*workdir.glob(".slow*"), *list_unlinked_files(process, workdir)]
        return any(map(get_file_size, paths))

    wait_until(has_partial_output)
    process.send_signal(signal_number)
    assert process.communicate()[1] == b""
    assert process.returncode == 128 + signal_number
    assert [path.name for path in workdir.iterdir()] == ["vectors.bin"]


def list_unlinked_files(process, directory):
    with suppress(OSError):
        links = Path(f"/proc/{process.pid}/fd").iterdir()
        return [link for link in links if link.readlink().match(f"{directory}/#*")]
    return []


def get_file_size(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
