"""Finding the pieces that a vector was put together from.

An unrolled op leaves a chain of insertions, one for each piece. To walk that chain for every slice
that the next op takes would cost time in the square of its length, so it is read once, into a grid.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from xdsl.ir import SSAValue

from vecexplore.dialects.attributes import ints
from vecexplore.dialects.types import shape_of, size_of
from vecexplore.dialects.vector import ExtractStridedSliceOp, InsertStridedSliceOp, reshaped
from vecexplore.ir.builder import Builder
from vecexplore.passes.vector.assembly import Position
from vecexplore.rewrite.driver import Rewriter
from vecexplore.rewrite.patterns import pattern

Window = tuple[range, ...]
"""For each dimension of a vector, the indices that a piece covers."""


def cuts(size: int, step: int) -> list[range]:
    """A dimension cut into runs of `step`, of which the last may be shorter."""
    return [range(start, min(start + step, size)) for start in range(0, size, step)]


def window_at(offsets: Sequence[int], sizes: Sequence[int]) -> Window:
    return tuple(range(start, start + size) for start, size in zip(offsets, sizes))


def starts(window: Window) -> Position:
    return tuple(run.start for run in window)


def lengths(window: Window) -> Position:
    return tuple(map(len, window))


@dataclass(frozen=True)
class Grid:
    """The insertions that fill a vector, if they cut it evenly into pieces of the shape `tile`."""

    tile: Position
    insertions: dict[Position, InsertStridedSliceOp]

    @staticmethod
    def of(value: SSAValue) -> "Grid | None":
        shape, missing = shape_of(value.type), size_of(value.type)
        found: dict[Position, InsertStridedSliceOp] = {}
        while missing > 0 and isinstance(op := value.owner, InsertStridedSliceOp):
            found[tuple(ints(op.offsets))] = op
            value, missing = op.dest, missing - size_of(op.value.type)
        if missing or (first := found.get((0,) * len(shape))) is None:
            return None
        if len(tile := shape_of(first.value.type)) != len(shape):
            return None
        wanted = {starts(cell): lengths(cell) for cell in product(*map(cuts, shape, tile))}
        is_even = wanted == {at: shape_of(op.value.type) for at, op in found.items()}
        return Grid(tile, found) if is_even else None

    def overlaps(self, window: Window) -> Iterator[tuple[SSAValue, Position, Window]]:
        """Each piece that `window` meets, where that piece starts, and the part that they share."""
        corners = (range(r.start - r.start % n, r.stop, n) for r, n in zip(window, self.tile))
        for corner in product(*corners):
            shared = tuple(
                range(max(run.start, at), min(run.stop, at + size))
                for run, at, size in zip(window, corner, self.tile)
            )
            yield self.insertions[corner].value, corner, shared


def _from(origin: Position, window: Window) -> list[int]:
    return [run.start - at for run, at in zip(window, origin)]


class Slicer:
    """Takes slices of vectors, straight from their pieces where it can."""

    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self._grids: dict[SSAValue, Grid | None] = {}

    def grid(self, value: SSAValue) -> Grid | None:
        if value not in self._grids:
            self._grids[value] = Grid.of(value)
        return self._grids[value]

    def take(self, value: SSAValue, window: Window) -> SSAValue:
        sizes = lengths(window)
        if sizes == shape_of(value.type):
            return value
        if (grid := self.grid(value)) is None:
            return self.b.extract_slice(value, starts(window), sizes)
        parts = [
            (self.b.extract_slice(piece, _from(corner, shared), lengths(shared)), shared)
            for piece, corner, shared in grid.overlaps(window)
        ]
        if len(parts) == 1:
            return parts[0][0]
        result = self.b.constant(0, reshaped(value.type, sizes))
        for part, shared in parts:
            result = self.b.insert_slice(part, result, _from(starts(window), shared))
        return result


@pattern
def take_from_pieces(op: ExtractStridedSliceOp, rewriter: Rewriter, slicer: Slicer) -> None:
    """Take a slice from the pieces that its source was put together from.

    %w[0:2] = %x
    %w[2:4] = %y                                 =>   (uses of %s become %y)
    %s = vector.extract_strided_slice %w[2:4]
    """
    if slicer.grid(op.source) is not None:
        shape, offsets = shape_of(op.result.type), ints(op.offsets)
        offsets = offsets + [0] * (len(shape) - len(offsets))
        rewriter.replace(op, slicer.take(op.source, window_at(offsets, shape)))
