"""The types of a kernel's arguments, and the flat list of fields in which they are passed.

A type is a `np.dtype` for a scalar, an `ArrayType`, a `TupleType`, or None. Each scalar is one
field, and so is each array: the address of its Python object, which the compiled code reads.
"""

from typing import Any, NamedTuple

import numpy as np


class ArrayType(NamedTuple):
    dtype: np.dtype
    ndim: int
    layout: str  # "C", "F", or "A" for any strides
    is_writable: bool


class TupleType(NamedTuple):
    tuple_class: type
    members: tuple[Any, ...]


_BOOL, _INT64, _UINT64, _FLOAT64 = map(np.dtype, (bool, np.int64, np.uint64, np.float64))


def flatten_argument(value: Any, fields: list[Any]) -> Any:
    """Append the fields of `value` to `fields`, and return its type."""
    if isinstance(value, np.ndarray):
        fields.append(id(value))
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return ArrayType(value.dtype, value.ndim, layout, flags.writeable)
    if isinstance(value, tuple):
        return TupleType(type(value), tuple([flatten_argument(item, fields) for item in value]))
    if value is None:
        return None
    fields.append(value)
    if isinstance(value, int):
        return _BOOL if isinstance(value, bool) else _INT64 if value < 2**63 else _UINT64
    if isinstance(value, float):
        return _FLOAT64
    if isinstance(value, np.integer | np.float32 | np.bool):
        return value.dtype
    raise TypeError(f"a kernel cannot take an argument of type {type(value).__name__}")


def get_field_format(argument_type: Any) -> str:
    """Return the `struct` format of the fields of an argument of `argument_type`."""
    match argument_type:
        case None:
            return ""
        case ArrayType():
            return "P"
        case TupleType(members=members):
            return "".join(map(get_field_format, members))
    return argument_type.char
