"""The functions that kernels can call. Registering one does not import Numba."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Intrinsic:
    """A function that kernels call, defined by the LLVM IR that it emits.

    `definition(typing_context, *argument_types)` returns the signature and an
    `emit_code(context, builder, signature, arguments)`, or None if it rejects the types.
    """

    def __init__(self, definition: Callable[..., Any], prefer_literal: bool) -> None:
        self.definition, self.prefer_literal = definition, prefer_literal

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self.definition.__name__} can only be called from a kernel")


class FunctionSpec(NamedTuple):
    function: Callable[..., Any]
    is_inlined: bool


FUNCTIONS: dict[Callable[..., Any], FunctionSpec] = {}  # by the object that a kernel calls
PENDING_EXTENSIONS: list[Callable[[], None]] = []  # to call before the next compilation
