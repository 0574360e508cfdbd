"""The `vector` ops that combine elements. They work in order, starting from the accumulator."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from vecexplore.dialects import vector_math
from vecexplore.dialects.attributes import ints
from vecexplore.dialects.types import element_of, shape_of
from vecexplore.ir.kinds import combining_op, neutral
from vecexplore.lowering.emitter import Emitter, Point
from vecexplore.lowering.translator import Translator, lowers
from vecexplore.lowering.values import Short, Vec, is_short


def _combine(b: Emitter, kind: str, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.op(combining_op(kind, x.type), x, y)


def _all_short(t: Translator, operands: Sequence[SSAValue]) -> bool:
    return all(is_short(shape_of(operand.type)) for operand in operands)


def _reduction(
    t: Translator,
    result: SSAValue,
    kind: str,
    sizes: Sequence[int],
    kept: Sequence[int],
    term: Callable[[Point], SSAValue],
    acc: SSAValue | None,
) -> Vec:
    """Combine `term` over the loops of `sizes`; the result's dimensions are the loops in `kept`."""
    assert t.op is not None
    b, element, masking = t.b, element_of(result.type), t.masking
    reduced = [d for d in range(len(sizes)) if d not in kept]
    unrolled = _all_short(t, t.op.operands)
    start = t.vec(acc) if acc is not None else None

    def rule(outer: Point) -> SSAValue:
        def step(inner: Point, total: SSAValue) -> list[SSAValue]:
            loops = dict(zip([*kept, *reduced], [*outer, *inner]))
            point = [loops[d] for d in range(len(sizes))]
            combined = _combine(b, kind, total, term(point))
            return [b.pick(masking.mask[point], combined, total) if masking else combined]

        first = start[outer] if start else b.constant(neutral(kind, element), element)
        return b.sweep([sizes[d] for d in reduced], step, [first], unrolled)[0]

    return t.build(result.type, rule, [acc] if acc is not None else [], looped=not unrolled)


@lowers("vector.reduction")
def reduction(t: Translator, op: vector_math.ReductionOp) -> Vec:
    source, kind = t.vec(op.source), op.kind.data
    if op.acc is None and t.masking is None and isinstance(source, Short):
        total = source.flat(0)
        for n in range(1, source.size):
            total = _combine(t.b, kind, total, source.flat(n))
        return Short(t.b, (), source.element, total)
    return _reduction(t, op.result, kind, source.shape, [], source.__getitem__, op.acc)


@lowers("vector.multi_reduction")
def multi_reduction(t: Translator, op: vector_math.MultiReductionOp) -> Vec:
    source, reduced = t.vec(op.source), ints(op.reduction_dims)
    kept = [d for d in range(len(source.shape)) if d not in reduced]
    return _reduction(t, op.result, op.kind.data, source.shape, kept, source.__getitem__, op.acc)


@lowers("vector.contract")
def contract(t: Translator, op: vector_math.ContractOp) -> Vec:
    b, element, dims = t.b, element_of(op.result.type), op.dims
    factors = [t.vec(op.lhs), t.vec(op.rhs)]

    def term(point: Point) -> SSAValue:
        x, y = (b.resize(v[[point[d] for d in along]], element) for v, along in zip(factors, dims))
        return _combine(b, "mul", x, y)

    return _reduction(t, op.result, op.kind.data, op.loop_sizes, dims[2], term, op.acc)


@lowers("llvm.intr.matrix.multiply")
def matrix_multiply(t: Translator, op: vector_math.MatrixMultiplyOp) -> Vec:
    b, lhs, rhs = t.b, t.vec(op.lhs), t.vec(op.rhs)
    rows, depth, columns = (n.value.data for n in (op.lhs_rows, op.lhs_columns, op.rhs_columns))

    def term(point: Point) -> SSAValue:
        (column, row), k = b.unravel(point[0], [columns, rows]), point[1]
        x, y = lhs.flat(b.add(row, b.mul(k, rows))), rhs.flat(b.add(k, b.mul(column, depth)))
        return _combine(b, "mul", x, y)

    return _reduction(t, op.result, "add", [rows * columns, depth], [0], term, None)


@lowers("vector.outerproduct")
def outer_product(t: Translator, op: vector_math.OuterProductOp) -> Vec:
    b, type, masking = t.b, op.result.type, t.masking
    lhs, rhs = t.vec(op.lhs), t.vec(op.rhs)
    acc = t.vec(op.acc) if op.acc is not None else None

    def finish(x: SSAValue, y: SSAValue, old: SSAValue | None, on: SSAValue | None) -> SSAValue:
        product = _combine(b, "mul", x, y)
        if old is None:
            return product
        new = _combine(b, op.kind.data, old, product)
        return new if on is None else b.pick(on, new, old)

    def element(at: Point) -> SSAValue:
        on = masking.mask[at] if masking else None
        return finish(lhs[at[:1]], rhs[at[1:]], acc[at] if acc else None, on)

    if not is_short(shape_of(type)):
        return t.build(type, element, op.operands[2:])
    x, y = t.build(type, lambda at: lhs[at[:1]]), t.build(type, lambda at: rhs[at[1:]])
    old, on = (_packed(v) if v else None for v in (acc, masking.mask if masking else None))
    return Short(b, x.shape, x.element, finish(_packed(x), _packed(y), old, on))


def _packed(value: Vec) -> SSAValue:
    assert isinstance(value, Short)
    return value.value


@lowers("vector.scan")
def scan(t: Translator, op: vector_math.ScanOp) -> list[Vec]:
    b, source, initial = t.b, t.vec(op.source), t.vec(op.initial)
    dim, inclusive = op.reduction_dim.value.data, bool(op.inclusive.value.data)
    length, short = source.shape[dim], is_short(source.shape)
    elements: dict[object, SSAValue] = {}
    stored = None if short else t.fresh(source.shape, source.element)

    def scan_line(rest: Point) -> SSAValue:
        """Fills in one line of the result, and gives its last element."""

        def at(n: int | SSAValue) -> Point:
            return [*rest[:dim], n, *rest[dim:]]

        def put(n: int | SSAValue, value: SSAValue) -> list[SSAValue]:
            if stored is None:
                elements[source.position(at(n))] = value
            else:
                b.store(value, stored.buffer, [source.position(at(n))])
            return [value]

        def step(point: Point, total: SSAValue) -> list[SSAValue]:
            n = b.add(point[0], 1)
            return put(
                n, _combine(b, op.kind.data, total, source[at(n if inclusive else point[0])])
            )

        first = put(0, source[at(0)] if inclusive else initial[rest])
        return b.sweep([length - 1], step, first, unrolled=short)[0]

    total = t.build(op.total.type, scan_line, looped=not short)
    return [stored or t.build(op.result.type, lambda at: elements[source.position(at)]), total]
