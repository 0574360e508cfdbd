"""Where the elements of a new memref, or of an argument, lie in its flat buffer."""

from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import AffineMapAttr, MemRefType, StridedLayoutAttr
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineMap

from vecexplore.dialects.attributes import Index
from vecexplore.dialects.types import DYNAMIC, element_of, layout_of, shape_of
from vecexplore.errors import Unsupported
from vecexplore.lowering.emitter import Emitter, Point


@dataclass(frozen=True)
class Layout:
    """As on `View`. `length` is the number of scalars that the buffer needs."""

    offset: int
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]
    lanes: tuple[int, ...]
    length: Index

    @property
    def static_length(self) -> int:
        assert isinstance(self.length, int)
        return self.length


def lay_out(b: Emitter, type: Attribute, sizes: Point) -> Layout:
    """Follows what the type states. A dynamic offset is 0, and dynamic strides are row-major."""
    lanes = shape_of(element_of(type))
    unit, layout = prod(lanes), getattr(type, "layout", None)
    if isinstance(layout, AffineMapAttr) and layout.data != AffineMap.identity(len(sizes)):
        raise Unsupported(f"the layout of {type} cannot be compiled; write it as strided<...>")
    if not isinstance(type, MemRefType) or not isinstance(layout, StridedLayoutAttr):
        return Layout(0, tuple(sizes), b.row_major(sizes, unit), lanes, b.product([*sizes, unit]))
    stated, offset = layout_of(type)
    offset = 0 if offset == DYNAMIC else offset * unit
    strides = _open_strides(b, stated, sizes, unit)
    forward = [(n, s) for n, s in zip(sizes, strides) if not isinstance(s, int) or s > 0]
    reach = (b.mul(b.max(b.sub(size, 1), 0), stride) for size, stride in forward)
    return Layout(offset, tuple(sizes), strides, lanes, b.add(offset + unit, *reach))


def _open_strides(b: Emitter, stated: list[int], sizes: Point, unit: int) -> tuple[Index, ...]:
    """Each dynamic stride steps over the stated ones and those inside it, so nothing overlaps."""
    span: Index = unit
    for size, stride in zip(sizes, stated):
        if stride != DYNAMIC:
            span = b.max(span, b.mul(size, abs(stride) * unit))
    strides: list[Index] = []
    for size, stride in zip(sizes[::-1], stated[::-1]):
        strides.append(span if stride == DYNAMIC else stride * unit)
        if stride == DYNAMIC:
            span = b.mul(span, size)
    return tuple(strides[::-1])
