"""The least and greatest values that an index in core code can take."""

from collections.abc import Callable
from math import inf

from xdsl.dialects import scf
from xdsl.ir import BlockArgument, Operation, SSAValue

from vecexplore.dialects import gpu
from vecexplore.dialects.attributes import Index
from vecexplore.dialects.types import index
from vecexplore.ir.values import constant_int

Range = tuple[float, float]
_ANY: Range = (-inf, inf)
_DEPTH = 40
"""How far back to look, so that a long chain of ops cannot exhaust Python's stack."""


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _quotient(a: Range, b: Range) -> Range:
    if a[0] < 0 or b[0] < 1:
        return _ANY
    return 0, a[1] if a[1] == inf else -(-a[1] // b[0])


def _remainder(a: Range, b: Range) -> Range:
    if b[0] < 1:
        return _ANY
    return (0, min(a[1], b[1] - 1)) if a[0] >= 0 else (1 - b[1], b[1] - 1)


def _unsigned_minimum(a: Range, b: Range) -> Range:
    tops = [high for low, high in (a, b) if low >= 0]
    return (0, min(tops)) if tops else _ANY


_RULES: dict[str, Callable[[Range, Range], Range]] = {
    "arith.addi": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "arith.subi": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "arith.muli": _product,
    "arith.minsi": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "arith.maxsi": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "arith.minui": _unsigned_minimum,
    "arith.select": lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
    **{f"arith.{name}": _quotient for name in ("divui", "divsi", "floordivsi", "ceildivsi")},
    **{f"arith.{name}": _remainder for name in ("remui", "remsi")},
}


class Bounds:
    """Interval arithmetic, worked out on demand."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, Range] = {}

    def of(self, value: Index, depth: int = _DEPTH) -> Range:
        if (number := constant_int(value)) is not None:
            return number, number
        assert isinstance(value, SSAValue)
        if not depth or value.type != index:
            return _ANY
        if value not in self._known:
            self._known[value] = self._derive(value, depth - 1)
        return self._known[value]

    def _derive(self, value: SSAValue, depth: int) -> Range:
        if isinstance(value, BlockArgument):
            return self._of_argument(value, depth)
        op = value.owner
        if isinstance(op, Operation) and op.name in _RULES:
            a, b = (self.of(operand, depth) for operand in op.operands[-2:])
            return _RULES[op.name](a, b)
        return _ANY

    def _of_argument(self, value: BlockArgument, depth: int) -> Range:
        op = value.block.parent_op()
        if isinstance(op, scf.ForOp) and value.index == 0:
            return self.of(op.lb, depth)[0], self.of(op.ub, depth)[1] - 1
        if isinstance(op, gpu.LaunchOp) and value.index < 6:
            return 0, self.of([*op.grid, *op.block][value.index], depth)[1] - 1
        return _ANY
