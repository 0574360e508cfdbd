"""The `vector` ops that combine elements. `outer` is the mask of a `vector.mask` around them."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from vecexplore.dialects.attributes import ints
from vecexplore.dialects.types import is_float, scalar_of, shape_of
from vecexplore.reference.machine import Action, Frame, meaning
from vecexplore.reference.numbers import Array, combiner, converter, fma, fold, neutral
from vecexplore.reference.values import alike, padded

CHUNK = 1 << 20
"""The most products that a contraction holds at once."""


def _reduce(
    kind: str, type: Attribute, x: Array, dims: Sequence[int], acc: Array | None, on: Array | None
) -> Array:
    if on is not None:
        x = np.where(on, x, neutral(kind, type))
    items = np.moveaxis(x, [d + 1 for d in dims], range(len(dims)))
    return fold(kind, type, items.reshape(-1, *items.shape[len(dims) :]), acc)


@meaning("vector.reduction", "vector.multi_reduction")
def _reduction(op: Any) -> Action:
    kind, type = op.kind.data, scalar_of(op.result.type)
    dims: Sequence[int] = range(len(shape_of(op.source.type)))
    if op.name == "vector.multi_reduction":
        dims = sorted(ints(op.reduction_dims))
    return lambda frame, x, acc=None, outer=None: _reduce(kind, type, x, dims, acc, outer)


@meaning("vector.outerproduct")
def _outer_product(op: Any) -> Action:
    kind, type = op.kind.data, scalar_of(op.result.type)
    multiply, combine = combiner("mul", type), combiner(kind, type)
    fused = kind == "add" and is_float(type)

    def run(frame: Frame, a: Array, b: Array, acc: Any = None, outer: Any = None) -> Array:
        a, b = padded(a, b.ndim + 1), b[:, None]
        if acc is None:
            return multiply(a, b)
        result = fma(a, b, acc) if fused else combine(acc, multiply(a, b))
        return result if outer is None else np.where(outer, result, acc)

    return run


def _over_loops(x: Array, dims: Sequence[int], order: Sequence[int]) -> Array:
    """`x`, whose axes run along the loops `dims`, with an axis for each loop in `order`."""
    moved = x.transpose(0, *(1 + dims.index(d) for d in order if d in dims))
    return np.expand_dims(moved, [1 + at for at, d in enumerate(order) if d not in dims])


@meaning("vector.contract")
def _contract(op: Any) -> Action:
    kind, type = op.kind.data, scalar_of(op.result.type)
    (left, right, kept), sizes = op.dims, op.loop_sizes
    reduced = [d for d, is_reduced in enumerate(op.reduced) if is_reduced]
    order, multiply = reduced + kept, combiner("mul", type)
    widen = converter(op.lhs.type, type)

    def run(frame: Frame, a: Array, b: Array, acc: Array, outer: Any = None) -> Array:
        work = prod(sizes) * max(len(a), len(b))
        frame.machine.spend(work, op)
        a, b = _over_loops(widen(a), left, order), _over_loops(widen(b), right, order)
        on = None if outer is None else _over_loops(outer, range(len(sizes)), order)
        length = sizes[order[0]]
        step = max(1, CHUNK * length // work)
        for start in range(0, length, step):
            x, y, mask = (
                v if v is None or v.shape[1] == 1 else v[:, start : start + step]
                for v in (a, b, on)
            )
            acc = _reduce(kind, type, multiply(x, y), range(len(reduced)), acc, mask)  # type: ignore[arg-type]
        return acc

    return run


@meaning("vector.scan")
def _scan(op: Any) -> Action:
    combine = combiner(op.kind.data, scalar_of(op.result.type))
    axis, inclusive = 1 + op.reduction_dim.value.data, bool(op.inclusive.value.data)

    def run(frame: Frame, x: Array, initial: Array) -> list[Array]:
        items = list(np.moveaxis(x, axis, 0))
        first, *rest = items if inclusive else [initial, *items[:-1]]
        totals = [first]
        for item in rest:
            totals.append(combine(totals[-1], item))
        return [np.stack(alike(*totals), axis), totals[-1]]

    return run


@meaning("llvm.intr.matrix.multiply")
def _matrix_multiply(op: Any) -> Action:
    m, k, n = (size.value.data for size in (op.lhs_rows, op.lhs_columns, op.rhs_columns))
    type = scalar_of(op.result.type)
    multiply = combiner("mul", type)

    def run(frame: Frame, a: Array, b: Array) -> Array:
        frame.machine.spend(m * n * k * max(len(a), len(b)), op)
        products = multiply(a.reshape(-1, 1, k, m), b.reshape(-1, n, k, 1))
        return _reduce("add", type, products, [1], None, None).reshape(-1, m * n)

    return run
