"""The `affine` dialect's index arithmetic."""

from functools import reduce

from xdsl.ir import SSAValue

from vecexplore.dialects import affine
from vecexplore.lowering.translator import Translator, lowers


@lowers("affine.apply", "affine.min", "affine.max")
def apply(t: Translator, op: affine.MapOp) -> SSAValue:
    results = t.b.affine(op.map.data, t.point(op.inputs))
    return t.b.index(reduce(t.b.max if op.name == "affine.max" else t.b.min, results))


@lowers("affine.delinearize_index")
def delinearize(t: Translator, op: affine.DelinearizeIndexOp) -> list[SSAValue]:
    b, rest, point = t.b, t.index(op.linear), []
    for size in t.point(op.basis)[::-1][: len(op.outputs) - 1]:
        quotient = b.floor_div(rest, size)
        unsigned = b.bounds.of(rest)[0] >= 0
        point.append(b.rem(rest, size) if unsigned else b.sub(rest, b.mul(quotient, size)))
        rest = quotient
    return b.indices([rest, *point[::-1]])


@lowers("affine.linearize_index")
def linearize(t: Translator, op: affine.LinearizeIndexOp) -> SSAValue:
    sizes = (1, *t.point(op.basis))[-len(op.indices) :]
    return t.b.index(t.b.dot(t.point(op.indices), t.b.row_major(sizes)))
