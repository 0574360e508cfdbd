"""`lower-scan`: running totals, one slice at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import SSAValue

from vecexplore.dialects.types import shape_of
from vecexplore.dialects.vector_math import ScanOp
from vecexplore.passes.vector.assembly import combine
from vecexplore.rewrite.driver import Rewriter
from vecexplore.rewrite.passes import Pass
from vecexplore.rewrite.patterns import Pattern, pattern


@dataclass(frozen=True)
class LowerScan(Pass):
    """Spells out a running total: each slice of the result is the one before it, combined with
    one more slice of the input."""

    NAME = "lower-scan"
    EXAMPLE: ClassVar[str] = """\
func.func @prefix_sum(%v: vector<3xi32>, %start: vector<i32>) -> vector<3xi32> {
  %sums, %total = vector.scan <add>, %v, %start {inclusive = true, reduction_dim = 0}
    : vector<3xi32>, vector<i32>
  return %sums : vector<3xi32>
}
"""

    def patterns(self) -> Sequence[Pattern]:
        return [scan_slice_by_slice]


@dataclass(frozen=True)
class MlirScanLowering(LowerScan):
    """Spells out a running total slice by slice: `lower-scan` under MLIR's name."""

    NAME = "test-vector-scan-lowering"


@pattern
def scan_slice_by_slice(op: ScanOp, rewriter: Rewriter) -> None:
    """Carry a total along the scanned dimension. An exclusive scan starts from its initial value,
    and so runs one slice behind its input.

                                           inclusive           exclusive
    vector.scan <add>, %v, %init    =>     %r0 = %v[0]         %r0 = %init
                                           %r1 = %r0 + %v[1]   %r1 = %r0 + %v[0]
                                           %r2 = %r1 + %v[2]   %r2 = %r1 + %v[1]
    """
    shape, dim = shape_of(op.source.type), op.reduction_dim.value.data
    inclusive = bool(op.inclusive.value.data)
    sizes = [1 if d == dim else size for d, size in enumerate(shape)]
    result = rewriter.constant(0, op.result.type)
    total = previous = op.initial
    for step in range(shape[dim]):
        offsets = [step if d == dim else 0 for d in range(len(shape))]
        current = rewriter.extract_slice(op.source, offsets, sizes)
        if step == 0:
            total = current if inclusive else _as_slice(op.initial, sizes, rewriter)
        else:
            total = combine(rewriter, op.kind, total, current if inclusive else previous)
        result, previous = rewriter.insert_slice(total, result, offsets), current
    rewriter.replace(op, result, _as_total(total, shape_of(op.total.type), rewriter))


def _as_slice(initial: SSAValue, sizes: Sequence[int], rewriter: Rewriter) -> SSAValue:
    reshape = rewriter.shape_cast if shape_of(initial.type) else rewriter.broadcast
    return reshape(initial, sizes)


def _as_total(last: SSAValue, shape: Sequence[int], rewriter: Rewriter) -> SSAValue:
    if shape:
        return rewriter.shape_cast(last, shape)
    return rewriter.broadcast(rewriter.extract(last, [0]), ())


PASSES = [LowerScan, MlirScanLowering]
