"""Transfers, masked and indexed accesses, and `vector.mask`."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from vecexplore.dialects import vector_memory as ops
from vecexplore.dialects.attributes import Index
from vecexplore.dialects.types import index, shape_of, size_of
from vecexplore.ir.values import constant_int
from vecexplore.lowering.access import Guard, Tile, address, load, read, store, trailing_tile, write
from vecexplore.lowering.emitter import Point, Truth
from vecexplore.lowering.translator import Masking, Translator, lowers
from vecexplore.lowering.values import Short, Value, Vec, View, is_short

_MASKED = "a mask decides about each element, so they move one at a time"


@lowers("vector.mask")
def mask(t: Translator, op: ops.MaskOp) -> Sequence[Value]:
    on, other = t.vec(op.mask), t.vec(op.pass_thru) if op.pass_thru is not None else None
    t.masking = Masking(on, other)
    results = t.run(op.body)
    t.masking = None
    if other is None or isinstance(op.inner, ops.TransferOp) or other.shape != on.shape:
        return results
    (value,) = results
    assert isinstance(value, Vec)
    return [t.build(op.results[0].type, lambda at: t.b.pick(on[at], value[at], other[at]))]


def _transfer_tile(t: Translator, op: ops.TransferReadOp | ops.TransferWriteOp) -> Tile:
    view = t.view(op.base)
    strides = [0 if d is None else view.strides[d] for d in op.dims]
    strides += view.all_strides[len(view.strides) :]
    start = address(t.b, view, t.point(op.indices))
    return Tile(view, start, shape_of(op.vector_type), tuple(strides))


def _transfer_guard(t: Translator, op: ops.TransferReadOp | ops.TransferWriteOp) -> Guard | None:
    b, view, starts = t.b, t.view(op.base), t.point(op.indices)
    shape, order = shape_of(op.vector_type), op.mask_dims
    masks = [t.vec(op.mask)] if op.mask is not None else []
    masks += [t.masking.mask] if t.masking else []
    risky = [
        (n, d)
        for n, (d, inside) in enumerate(zip(op.dims, op.inside))
        if d is not None and not inside and not _fits(starts[d], shape[n], view.sizes[d])
    ]
    if not masks and not risky:
        return None
    if size_of(op.vector_type) > 1:
        t.note(
            _MASKED
            if masks
            else "it may run past the end of the memref, so each element is tested and moves"
            " alone; in_bounds would promise that it fits"
        )

    def guard(point: Point) -> Truth:
        tests = [b.test("ult", b.add(starts[d], point[n]), view.sizes[d]) for n, d in risky]
        return b.both(*(m[[point[n] for n in order]] for m in masks), *tests)

    return guard


def _fits(start: Index, length: int, size: Index) -> bool:
    first, limit = constant_int(start), constant_int(size)
    return first is not None and limit is not None and 0 <= first <= limit - length


@lowers("vector.transfer_read")
def transfer_read(t: Translator, op: ops.TransferReadOp) -> Vec:
    padding, masking, rank, order = t.vec(op.padding), t.masking, len(op.dims), op.mask_dims

    def fallback(point: Point) -> SSAValue:
        pad = padding[point[rank:]]
        if masking is None or masking.pass_thru is None:
            return pad
        return t.b.pick(masking.mask[[point[n] for n in order]], pad, masking.pass_thru[point])

    return read(t, _transfer_tile(t, op), _transfer_guard(t, op), fallback)


@lowers("vector.transfer_write")
def transfer_write(t: Translator, op: ops.TransferWriteOp) -> None:
    write(t, t.vec(op.value), _transfer_tile(t, op), _transfer_guard(t, op))


def _masked_tile(t: Translator, op: ops.MaskedLoadOp | ops.MaskedStoreOp) -> Tile:
    if size_of(op.mask.type) > 1:
        t.note(_MASKED)
    return trailing_tile(t.b, t.view(op.base), t.point(op.indices), shape_of(op.mask.type))


@lowers("vector.maskedload")
def masked_load(t: Translator, op: ops.MaskedLoadOp) -> Vec:
    on, other = t.vec(op.mask), t.vec(op.pass_thru)
    return read(t, _masked_tile(t, op), on.__getitem__, other.__getitem__)


@lowers("vector.maskedstore")
def masked_store(t: Translator, op: ops.MaskedStoreOp) -> None:
    write(t, t.vec(op.value), _masked_tile(t, op), t.vec(op.mask).__getitem__)


def _along_row(t: Translator, base: SSAValue, indices: Point) -> tuple[View, Callable[..., Index]]:
    """The view, and the address of the element that is a given count past `base[indices]`."""
    b, view = t.b, t.view(base)
    start, stride = address(b, view, t.point(indices)), (1, *view.strides)[-1]
    t.note("each element has an address of its own, so they move one at a time")
    return view, lambda count: b.add(start, b.mul(count, stride))


@lowers("vector.gather")
def gather(t: Translator, op: ops.GatherOp) -> Vec:
    b, offsets, other = t.b, t.vec(op.offsets), t.vec(op.pass_thru)
    view, past = _along_row(t, op.base, op.indices)
    masks = [t.vec(op.mask), *([t.masking.mask] if t.masking else [])]

    def element(at: Point) -> SSAValue:
        return b.choose(
            b.both(*(m[at] for m in masks)),
            lambda: load(b, view, past(b.resize(offsets[at], index))),
            lambda: other[at],
            view.element,
        )

    return t.build(op.result.type, element)


@lowers("vector.scatter")
def scatter(t: Translator, op: ops.ScatterOp) -> None:
    b, offsets, on, value = t.b, t.vec(op.offsets), t.vec(op.mask), t.vec(op.value)
    view, past = _along_row(t, op.base, op.indices)

    def element(at: Point) -> None:
        b.when(on[at], lambda: store(b, value[at], view, past(b.resize(offsets[at], index))))

    b.sweep(value.shape, element, unrolled=is_short(value.shape))


def _for_each_packed(t: Translator, on: Vec, visit: Callable[[Point, SSAValue], None]) -> None:
    """Call `visit` at each point, with the number of set mask bits before it."""
    b = t.b

    def step(at: Point, count: SSAValue) -> list[SSAValue]:
        visit(at, count)
        return [b.index(b.add(count, b.pick(on[at], 1, 0)))]

    b.sweep(on.shape, step, [b.index(0)], unrolled=is_short(on.shape))


@lowers("vector.expandload")
def expand_load(t: Translator, op: ops.ExpandLoadOp) -> Vec:
    b, on, other = t.b, t.vec(op.mask), t.vec(op.pass_thru)
    view, past = _along_row(t, op.base, op.indices)
    stored = None if is_short(on.shape) else t.fresh(on.shape, view.element)
    elements: list[SSAValue] = []

    def visit(at: Point, count: SSAValue) -> None:
        value = b.choose(
            on[at], lambda: load(b, view, past(count)), lambda: other[at], view.element
        )
        if stored is None:
            elements.append(value)
        else:
            b.store(value, stored.buffer, [stored.position(at)])

    _for_each_packed(t, on, visit)
    return stored or Short(b, on.shape, view.element, b.pack(elements))


@lowers("vector.compressstore")
def compress_store(t: Translator, op: ops.CompressStoreOp) -> None:
    b, on, value = t.b, t.vec(op.mask), t.vec(op.value)
    view, past = _along_row(t, op.base, op.indices)

    def visit(at: Point, count: SSAValue) -> None:
        b.when(on[at], lambda: store(b, value[at], view, past(count)))

    _for_each_packed(t, on, visit)
