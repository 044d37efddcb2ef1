"""A restricted unpickler: it interprets a pickle's opcodes as data, and imports and calls nothing.

Every class, function and instance becomes a `PickledObject`. NumPy arrays are rebuilt from their
bytes, since NumPy's own `__setstate__` trusts a pickled dtype. `pickle.Unpickler` is not used,
because it allocates by the sizes and memo indices that a file declares, and crashes on hashing a
deeply nested tuple.
"""

import mmap
import pickletools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fastw2v.errors import Error, FormatError
from fastw2v.formats.registry import PICKLE_SIGNATURE
from fastw2v.formats.rows import decode_utf8, encode_utf8
from fastw2v.io.inputs import InputStream, open_input, open_seekable
from fastw2v.io.outputs import StrPath
from fastw2v.system.resources import check_memory

# An opcode allocates up to about 200 bytes, and a run of equal opcodes compresses a thousandfold.
# KeyedVectors with numbered keys and zero vectors have 0.7 per byte with gzip, and 5 with xz.
_MAX_OPCODES_PER_BYTE = 16
_BATCH_OPCODES = 1 << 18  # executed between two checks of the limits
_BATCH_BYTES = 200 * _BATCH_OPCODES

_VALUE_OPCODES = (
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT", "NONE"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
)
_DTYPE_PATTERN = re.compile(r"[<>|=][biufU][1-9]\d{0,8}")


@dataclass(eq=False, slots=True)
class PickledObject:
    """An inert placeholder for a class or function, or for an instance or a call's result."""

    class_name: str  # without the module
    arguments: Any = field(default=(), repr=False)
    state: Any = field(default=None, repr=False)
    array: np.ndarray | list[Any] | None = field(default=None, repr=False)  # replaces an ndarray

    @property
    def attributes(self) -> dict[str, Any]:
        return self.state if isinstance(self.state, dict) else {}


def is_pickle(path: StrPath) -> bool:
    """Return whether the regular file `path`, which may be compressed, starts like a pickle."""
    if not Path(path).is_file():
        return False
    with open_input(path) as stream:
        return bool(re.match(PICKLE_SIGNATURE, stream.read(256)))


def read_pickle(path: StrPath) -> Any:
    """Return the data in the pickle `path`. Sets and tuples of tuples become lists."""
    with open_input(path) as stream:
        return parse_pickle(stream, b"")


def parse_pickle(stream: InputStream, head: bytes) -> Any:
    """Like `read_pickle`, for `stream`, from which `head` was read."""
    source_name = stream.source_name
    try:
        with (
            open_seekable(stream, head) as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            interpreter, opcodes = _Interpreter(len(content)), pickletools.genops(content)  # type: ignore[arg-type]
            max_opcodes = _MAX_OPCODES_PER_BYTE * (stream.size or stream.bytes_read)
            for _ in range(0, max_opcodes, _BATCH_OPCODES):
                for opcode, argument, _ in islice(opcodes, _BATCH_OPCODES):
                    interpreter.handlers[opcode.name](argument)
                if interpreter.is_stopped:
                    return interpreter.stack.pop()
                check_memory(_BATCH_BYTES, f"reading {source_name}", "use a smaller model")
    except Error, MemoryError:
        raise
    except Exception as error:  # any operation can receive an operand of the wrong type
        raise FormatError(
            f"{source_name} is a truncated or corrupt pickle; copy or download it again"
        ) from error
    raise FormatError(
        f"{source_name} has more than {_MAX_OPCODES_PER_BYTE} pickle opcodes for each compressed "
        "byte; if it is a model, decompress it first"
    )


class _Interpreter:
    """The pickle machine. `handlers` maps the name of an opcode to a function of its argument."""

    def __init__(self, content_size: int) -> None:
        self.stack: list[Any] = []
        self.is_stopped = False
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        # A memoized string can be converted repeatedly; a valid pickle converts each at most twice.
        self._conversion_budget = 2 * content_size
        stack, memo, pop_items, pop_mark = self.stack, self._memo, self._pop_items, self._pop_mark
        push = stack.append
        self.handlers: dict[str, Callable[[Any], object]] = {
            **dict.fromkeys(_VALUE_OPCODES, push),
            **dict.fromkeys(("STRING", "BINSTRING", "SHORT_BINSTRING"), self._push_python2_string),
            **dict.fromkeys(("PUT", "BINPUT", "LONG_BINPUT"), self._store_memoized),
            **dict.fromkeys(("GET", "BINGET", "LONG_BINGET"), self._push_memoized),
            **dict.fromkeys(("PROTO", "FRAME", "READONLY_BUFFER"), lambda _: None),
            **dict.fromkeys(("EMPTY_LIST", "EMPTY_SET"), lambda _: push([])),
            **dict.fromkeys(("LIST", "FROZENSET"), lambda _: push(pop_mark())),
            **dict.fromkeys(("APPENDS", "ADDITEMS"), lambda _: self._append_items(pop_mark())),
            **dict.fromkeys(("REDUCE", "NEWOBJ"), lambda _: self._push_call(*pop_items(2))),
            **{f"TUPLE{size}": partial(self._push_tuple, size) for size in (1, 2, 3)},
            "TUPLE": lambda _: self._push_tuple(len(stack) - self._marks.pop()),
            "EMPTY_TUPLE": lambda _: push(()),
            "EMPTY_DICT": lambda _: push({}),
            "DICT": lambda _: push(dict(_pair_items(pop_mark()))),
            "NEWTRUE": lambda _: push(True),
            "NEWFALSE": lambda _: push(False),
            "MEMOIZE": lambda _: memo.setdefault(len(memo), stack[-1]),
            "MARK": lambda _: self._marks.append(len(stack)),
            "POP": lambda _: stack.pop(),
            "POP_MARK": lambda _: pop_mark(),
            "APPEND": lambda _: self._append_items(pop_items(1)),
            "SETITEM": lambda _: self._set_items(pop_items(2)),
            "SETITEMS": lambda _: self._set_items(pop_mark()),
            "GLOBAL": lambda name: push(PickledObject(name.rpartition(" ")[2])),
            "STACK_GLOBAL": lambda _: push(PickledObject(str.__str__(pop_items(2)[1]))),
            "NEWOBJ_EX": lambda _: self._push_call(*pop_items(3)[:2]),
            "BUILD": lambda _: self._set_state(stack.pop()),
            "STOP": lambda _: setattr(self, "is_stopped", True),
        }

    def _pop_items(self, count: int) -> list[Any]:
        if not 0 <= count <= len(self.stack):
            raise ValueError("stack underflow")
        items = self.stack[(start := len(self.stack) - count) :]
        del self.stack[start:]
        return items

    def _pop_mark(self) -> list[Any]:
        return self._pop_items(len(self.stack) - self._marks.pop())

    def _store_memoized(self, index: int) -> None:
        self._memo[index] = self.stack[-1]

    def _push_memoized(self, index: int) -> None:
        value = self._memo[index]
        is_array = type(value) is PickledObject and value.array is not None
        self.stack.append(value.array if is_array else value)

    def _push_python2_string(self, text: str) -> None:
        self.stack.append(decode_utf8(text.encode("latin-1")))

    def _push_tuple(self, size: int, _: object = None) -> None:
        """Push a tuple, or a list if it would be nested, so that hashing never recurses."""
        items = self._pop_items(size)
        self.stack.append(items if tuple in map(type, items) else tuple(items))

    def _append_items(self, items: list[Any]) -> None:
        if not isinstance(target := self.stack[-1], PickledObject):
            list.extend(target, items)

    def _set_items(self, items: list[Any]) -> None:
        if not isinstance(target := self.stack[-1], PickledObject):
            dict.update(target, _pair_items(items))

    def _push_call(self, function: PickledObject, arguments: Any) -> None:
        result: Any = None
        match function.class_name, arguments:
            case "defaultdict" | "OrderedDict", [] | [PickledObject()]:
                result = {}
            case "set" | "frozenset", [list(items)]:
                result = items
            case "encode", [str(text), "latin1"]:  # bytes, in protocol 2
                result = self._charge_conversion(text).encode("latin-1")
            case "bytes", []:
                result = b""
            case "scalar", [dtype, data]:
                if (array := self._build_array(data, dtype, ())) is not None:
                    self._charge_conversion(data)
                    result = array.item()
            case "_frombuffer", [data, dtype, shape, "C" | "F" as order, *_]:  # protocol 5
                result = self._build_array(data, dtype, shape, order == "F")
            case "_reconstructor", [PickledObject(class_name), *_]:  # protocols 0 and 1
                result = PickledObject(class_name)
        is_placeholder = result is None
        self.stack.append(
            PickledObject(function.class_name, arguments) if is_placeholder else result
        )

    def _set_state(self, state: Any) -> None:
        if not isinstance(target := self.stack[-1], PickledObject):
            return
        target.state = state
        match target.class_name, state:
            case "_reconstruct", [_, [_], _, _, list(objects)]:
                self.stack[-1] = target.array = objects
            case "_reconstruct", [_, shape, dtype, is_fortran, data]:
                if (array := self._build_array(data, dtype, shape, bool(is_fortran))) is not None:
                    self.stack[-1] = target.array = array

    def _build_array(
        self, data: Any, dtype: PickledObject, shape: Any, is_fortran: bool = False
    ) -> np.ndarray | None:
        """Return a view of the bytes `data`; None unless `dtype` is a number or a string."""
        match dtype.arguments, dtype.state:
            case [str(code), *_], [_, str(order), *_] if len(order) == 1 and len(code) < 12:
                if not _DTYPE_PATTERN.fullmatch(order + code):
                    return None
            case _:
                return None
        if isinstance(data, str):  # from Python 2
            data = encode_utf8(self._charge_conversion(data))
        values = np.frombuffer(memoryview(data), order + code)
        return values.reshape(shape, order="F" if is_fortran else "C")

    def _charge_conversion[T: (str, bytes)](self, data: T) -> T:
        self._conversion_budget -= len(data)
        if self._conversion_budget < 0:
            raise ValueError("the converted strings are larger than the pickle")
        return data


def _pair_items(items: list[Any]) -> zip[tuple[Any, Any]]:
    return zip(items[::2], items[1::2], strict=True)
