"""The inner loops of small matrix products, on one column of vectors.

Each emits its operations in an order that keeps all operands in 16 registers.
"""

import functools
from collections.abc import Iterator
from typing import Any

from fastw2v.jit.compile import intrinsic
from fastw2v.jit.lazy import cgutils, types
from fastw2v.jit.simd.floats import LANES, emit_fma, emit_vector_pointers
from fastw2v.jit.simd.memory import emit_broadcast


@intrinsic
def accumulate_outer_product(_: Any, left: Any, right: Any, totals: Any) -> Any:
    """Return totals[i][j] + left[i] * right[j], in an order that needs one register for `right`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lefts, rights, rows = (cgutils.unpack_tuple(builder, value) for value in arguments)
        cells = [cgutils.unpack_tuple(builder, row) for row in rows]
        for j, b in enumerate(rights):
            for row, a in zip(cells, lefts, strict=True):
                row[j] = emit_fma(builder, a, b, row[j])
        rows = [context.make_tuple(builder, right, row) for row in cells]
        return context.make_tuple(builder, totals, rows)

    return totals(left, right, totals), emit_code


def _emit_weighted_sum(builder: Any, total: Any, terms: Iterator[tuple[Any, Any]]) -> Any:
    """Return `total` plus the product of each pair in `terms`, which may emit code between them."""
    totals = [total]
    for index, (weight, vector) in enumerate(terms):
        # Two accumulators, since a single dependency chain would be bound by latency.
        if index == 1:
            totals.append(builder.fmul(weight, vector))
        else:
            totals[index % 2] = emit_fma(builder, weight, vector, totals[index % 2])
    return functools.reduce(builder.fadd, totals)


@intrinsic
def apply_mutual_update(
    _: Any, weights: Any, source: Any, targets: Any, total: Any, sums: Any
) -> Any:
    """Return total + Σ weights[j] * targets[j], and each sums[j] + weights[j] * source."""
    result = types.Tuple([total, sums])

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        columns, new_sums = [cgutils.unpack_tuple(builder, arguments[i]) for i in (0, 2, 4)], []

        def iter_terms() -> Iterator[tuple[Any, Any]]:
            for scalar, target, old_sum in zip(*columns, strict=True):
                yield (weight := emit_broadcast(builder, scalar, LANES)), target
                new_sums.append(emit_fma(builder, weight, arguments[1], old_sum))

        new_total = _emit_weighted_sum(builder, arguments[3], iter_terms())
        packed_sums = context.make_tuple(builder, sums, new_sums)
        return context.make_tuple(builder, result, [new_total, packed_sums])

    return result(weights, source, targets, total, sums), emit_code


@intrinsic
def update_rows(_: Any, weights: Any, row_weights: Any, source: Any, rows: Any, offset: Any) -> Any:
    """Return source + Σ weights[j] * v[j], and add row_weights[j] * source to each v[j] in memory.

    v[j] is the vector at `rows[j] + offset`. They are updated in order, so `rows` may repeat.
    """

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        columns = [cgutils.unpack_tuple(builder, value) for value in arguments[:2]]
        pointers = emit_vector_pointers(builder, rows, *arguments[3:])

        def iter_terms() -> Iterator[tuple[Any, Any]]:
            for weight, row_weight, pointer in zip(*columns, pointers, strict=True):
                yield weight, (vector := builder.load(pointer, align=4))
                builder.store(emit_fma(builder, row_weight, arguments[2], vector), pointer, align=4)

        return _emit_weighted_sum(builder, arguments[2], iter_terms())

    return source(weights, row_weights, source, rows, types.int64), emit_code
