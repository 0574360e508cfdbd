"""Patterns that move a `vector.bitcast` to where the vector is small: after an extraction, and
before an insertion."""

from math import gcd

from xdsl.ir import Attribute, SSAValue

from vecexplore.dialects import vector
from vecexplore.dialects.attributes import ints
from vecexplore.dialects.types import bit_width, element_of, shape_of, vector_of
from vecexplore.rewrite.driver import Rewriter
from vecexplore.rewrite.patterns import Declined, pattern


def _recount(count: int, old: Attribute, new: Attribute) -> int:
    """How many elements of `new` take the room of `count` elements of `old`."""
    whole, rest = divmod(count * bit_width(old), bit_width(new))
    if rest:
        per = bit_width(new) // gcd(bit_width(old), bit_width(new))
        raise Declined(
            f"the slice starts or ends in the middle of an {element_of(new)}: "
            f"make its last offset and size multiples of {per}"
        )
    return whole


def _cast(value: SSAValue, like: Attribute, rewriter: Rewriter) -> SSAValue:
    """The bits of `value`, as elements of the type that `like` has."""
    *leading, last = shape_of(value.type)
    type = vector_of([*leading, _recount(last, value.type, like)], element_of(like))
    return rewriter.op("vector.bitcast", value, type=type)


@pattern
def extract_before_bitcast(op: vector.ExtractOp, rewriter: Rewriter) -> None:
    """Cast only the row, or the one wide element, that holds what is wanted.

    %h = vector.bitcast %v to vector<8xf16>         %w = vector.broadcast %v[2] to vector<1xf32>
    vector.extract %h[5]                       =>   %h = vector.bitcast %w to vector<2xf16>
                                                    vector.extract %h[1]
    """
    if not isinstance(cast := op.source.owner, vector.BitCastOp):
        return
    wide, narrow, position = cast.source.type, cast.result.type, op.position
    if len(position) < len(shape_of(wide)):
        rewriter.replace(op, _cast(rewriter.extract(cast.source, position), narrow, rewriter))
        return
    per, rest = divmod(bit_width(wide), bit_width(narrow))
    if rest or per == 1 or shape_of(wide) == (1,) or position[-1] == -1:
        return
    *row, at = position
    if not isinstance(at, int):
        raise Declined(f"its position is not a constant, so any {element_of(wide)} may hold it")
    holder = rewriter.broadcast(rewriter.extract(cast.source, [*row, at // per]), [1])
    rewriter.replace(op, rewriter.extract(_cast(holder, narrow, rewriter), [at % per]))


@pattern
def slice_before_bitcast(op: vector.ExtractStridedSliceOp, rewriter: Rewriter) -> None:
    """Cast only the slice that is wanted.

    %h = vector.bitcast %v to vector<8xf16>         %s = vector.extract_strided_slice %v[2:4]
    vector.extract_strided_slice %h[4:8]       =>   vector.bitcast %s to vector<4xf16>
    """
    if not isinstance(cast := op.source.owner, vector.BitCastOp):
        return
    offsets, sizes = list(ints(op.offsets)), list(ints(op.sizes))
    if len(sizes) == len(shape_of(op.source.type)):
        for numbers in (offsets, sizes):
            numbers[-1] = _recount(numbers[-1], cast.result.type, cast.source.type)
    part = rewriter.extract_slice(cast.source, offsets, sizes)
    rewriter.replace(op, _cast(part, op.result.type, rewriter))


@pattern
def bitcast_before_insert(op: vector.BitCastOp, rewriter: Rewriter) -> None:
    """Cast the parts, and put them together afterwards.

    %w = vector.insert_strided_slice %x, %v[4:8]         %y = vector.bitcast %x to vector<2xf32>
    vector.bitcast %w to vector<4xf32>              =>   %u = vector.bitcast %v to vector<4xf32>
                                                         vector.insert_strided_slice %y, %u[2:4]
    """
    insert, type = op.source.owner, op.result.type
    if not isinstance(insert, vector.InsertOp | vector.InsertStridedSliceOp):
        return
    if not shape_of(insert.value.type):
        return
    value, dest = _cast(insert.value, type, rewriter), _cast(insert.dest, type, rewriter)
    if isinstance(insert, vector.InsertOp):
        rewriter.replace(op, rewriter.insert_at(value, dest, insert.position))
    else:
        *leading, last = ints(insert.offsets)
        offsets = [*leading, _recount(last, op.source.type, type)]
        rewriter.replace(op, rewriter.insert_slice(value, dest, offsets))


PATTERNS = [extract_before_bitcast, slice_before_bitcast, bitcast_before_insert]
