"""Index arithmetic: affine maps, and indices to and from one number."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import Operation
from xdsl.ir.affine import (
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineMap,
    AffineSymExpr,
)

from vecexplore.reference.elementwise import require_divisor
from vecexplore.reference.machine import Action, Frame, meaning
from vecexplore.reference.numbers import Array
from vecexplore.reference.values import ZERO, number
from vecexplore.reference.vectors import mixed

_ARITHMETIC = {AffineBinaryOpKind.Add: np.add, AffineBinaryOpKind.Mul: np.multiply}
_DIVISIONS: dict[AffineBinaryOpKind, Callable[[Array, Array], Array]] = {
    AffineBinaryOpKind.Mod: np.remainder,
    AffineBinaryOpKind.FloorDiv: np.floor_divide,
    AffineBinaryOpKind.CeilDiv: lambda a, b: -(-a // b),
}


def _expression(op: Operation, expr: Any, dims: int) -> Callable[[Frame, Sequence[Array]], Array]:
    if isinstance(expr, AffineConstantExpr):
        constant = number(expr.value)
        return lambda frame, inputs: constant
    if isinstance(expr, AffineDimExpr | AffineSymExpr):
        at = expr.position + (dims if isinstance(expr, AffineSymExpr) else 0)
        return lambda frame, inputs: inputs[at]
    left, right = _expression(op, expr.lhs, dims), _expression(op, expr.rhs, dims)
    if function := _ARITHMETIC.get(expr.kind):
        return lambda frame, inputs: function(left(frame, inputs), right(frame, inputs))

    def divide(frame: Frame, inputs: Sequence[Array]) -> Array:
        require_divisor(frame, op, divisor := right(frame, inputs))
        return _DIVISIONS[expr.kind](left(frame, inputs), divisor)

    return divide


def evaluator(op: Operation, map: AffineMap) -> Callable[[Frame, Sequence[Array]], list[Array]]:
    """From a map's dimensions and then its symbols, to its results."""
    results = [_expression(op, expr, map.num_dims) for expr in map.results]
    return lambda frame, inputs: [result(frame, inputs) for result in results]


@meaning("affine.apply", "affine.min", "affine.max")
def _apply(op: Any) -> Action:
    evaluate = evaluator(op, op.map.data)
    pick = np.minimum if op.name == "affine.min" else np.maximum
    return lambda frame, *inputs: reduce(pick, evaluate(frame, inputs))


@meaning("affine.delinearize_index")
def _delinearize(op: Any) -> Action:
    basis, count = mixed(op.basis), len(op.results)

    def run(frame: Frame, rest: Array, *dynamic: Array) -> list[Array]:
        indices = []
        for size in basis(dynamic)[::-1][: count - 1]:
            require_divisor(frame, op, size)
            rest, index = np.divmod(rest, size)
            indices.append(index)
        return [rest, *indices[::-1]]

    return run


@meaning("affine.linearize_index")
def _linearize(op: Any) -> Action:
    basis, count = mixed(op.basis), len(op.indices)

    def run(frame: Frame, *operands: Array) -> Array:
        total = ZERO
        for index, size in zip(operands[:count], [ZERO, *basis(operands[count:])][-count:]):
            total = total * size + index
        return total

    return run
