"""The restricted unpickler returns data, runs no code, and bounds its memory."""

import gzip
import pickle
import random
import struct
import sys
import tracemalloc
from collections import OrderedDict, defaultdict
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from peers import PEER_DIRECTORY

import fastw2v
from fastw2v.errors import FormatError
from fastw2v.formats.pickles import read_pickle

MEMORY_LIMIT = 20 << 20


class Call:
    """Pickles as `function(*arguments)`, followed by `__setstate__` if a state is given."""

    def __init__(self, function, arguments, state=None):
        self.reduction = function, arguments, state

    def __reduce__(self):
        return self.reduction


def read_content(content):
    Path("m").write_bytes(content)
    return read_pickle("m")


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol_gives_original_data(workdir, protocol):
    matrix = np.arange(6, dtype=">f4").reshape(2, 3)
    data = {
        "values": [None, True, -1, 2**70, 0.5, "日本", b"\xff", b"", np.int64(3), np.str_("é")],
        "counts": defaultdict(int, {("a", "b"): 2}),
        "ordered": OrderedDict(a=1),
    }
    arrays = [matrix, matrix, matrix.T, np.array(["a", "bc"]), np.array(["a", 1], object)]
    source = SimpleNamespace(data=data, arrays=arrays, sets=[{"of"}, frozenset({"the"})])
    result = read_content(pickle.dumps(source, protocol))
    assert result.class_name == "SimpleNamespace"
    assert result.attributes["data"] == data
    assert result.attributes["sets"] == [["of"], ["the"]]
    for actual, expected in zip(result.attributes["arrays"], arrays, strict=True):
        assert np.array_equal(actual, np.array(expected.tolist()))


@pytest.mark.parametrize("protocol", [2, 5])
def test_load_calls_no_pickled_function(workdir, protocol):
    payload = Call(exec, ("open('marker', 'w').close()",))
    model = SimpleNamespace(index_to_key=["a"], vectors=np.ones((1, 2)), callback=payload)
    Path("m").write_bytes(pickle.dumps(model, protocol))
    assert fastw2v.load("m")["a"].tolist() == [1, 1]
    assert not Path("marker").exists()
    pickle.loads(Path("m").read_bytes())  # the payload is effective
    assert Path("marker").exists()


@pytest.mark.parametrize("opcodes", [b"cmodule\nname\n", b"(imodule\nname\n", b"\x82\x01", b"Px\n"])
def test_load_imports_no_pickled_module(workdir, monkeypatch, opcodes):
    Path("module.py").write_text("name = dict")
    monkeypatch.syspath_prepend(workdir)
    Path("m").write_bytes(b"\x80\x02" + opcodes + b".")
    with pytest.raises(FormatError):
        fastw2v.load("m")
    assert "module" not in sys.modules


def test_object_array_is_not_built_from_bytes(workdir):
    function, arguments, state = np.zeros(1).__reduce__()
    array = Call(function, arguments, (1, (1,), np.dtype(object), False, state[-1]))
    assert read_content(pickle.dumps(array, 4)).array is None


LONG_TEXT = b"X" + struct.pack("<I", 1 << 20) + b"a" * (1 << 20)
MALFORMED_PICKLES = {
    "memo index": b"\x80\x02Nr\xff\xff\xff\x7f.",
    "bytes length": b"\x80\x04\x8e" + struct.pack("<Q", 1 << 36) + b"a.",
    "bytearray length": b"\x80\x05\x96" + struct.pack("<Q", 1 << 36) + b"a.",
    "array shape": pickle.dumps(Call(np.ndarray, ((1 << 36,), "O"))),
    "nested key": b"\x80\x02})" + b"\x85" * 100_000 + b"Ns.",
    "repeated conversion": b"\x80\x02c_codecs\nencode\nq\0%bX\6\0\0\0latin1\x86q\1%b."
    % (LONG_TEXT, b"h\0h\1R" * 10_000),
    "compressed opcodes": gzip.compress(b"\x80\x02" + b"]" * 5_000_000 + b"."),
}


@pytest.mark.parametrize("name", MALFORMED_PICKLES)
def test_malformed_pickle_is_rejected_in_bounded_memory(workdir, name):
    Path("m").write_bytes(MALFORMED_PICKLES[name])
    tracemalloc.start()
    try:
        with pytest.raises(FormatError):
            fastw2v.load("m")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < MEMORY_LIMIT


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
@pytest.mark.parametrize("name", ["3/word2vec.model", "4/fasttext.model"])
def test_damaged_model_raises_only_format_error(workdir, name):
    content, rng = (PEER_DIRECTORY.parent / "gensim" / name).read_bytes(), random.Random(0)
    for _ in range(60):
        offset = rng.randrange(len(content))
        Path("m").write_bytes(content[:offset] + rng.randbytes(1) + content[offset + 1 :])
        with suppress(FormatError):
            fastw2v.load("m").save("copy.fastw2v")
        Path("m").write_bytes(content[:offset])
        with pytest.raises(FormatError):
            fastw2v.load("m")
