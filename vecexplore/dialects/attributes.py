"""Python lists and numbers to xDSL attributes, and back."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, DenseArrayBase, IntegerAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from vecexplore.dialects.types import DYNAMIC

Index = int | SSAValue
"""An index that is known now, or only when the kernel runs."""


@lru_cache(maxsize=4096)
def _dense(values: tuple[int, ...], type: Attribute) -> DenseArrayBase:
    return DenseArrayBase.from_list(type, values)  # type: ignore[call-overload]


def dense_ints(values: Iterable[int], type: Attribute = i64) -> DenseArrayBase:
    """`array<i64: 1, 2>`"""
    return _dense(tuple(values), type)


def int_array(values: Iterable[int]) -> ArrayAttr:
    """`[1, 2]`"""
    return ArrayAttr([_integer(value) for value in values])


@lru_cache(maxsize=4096)
def _integer(value: int) -> IntegerAttr:
    return IntegerAttr(value, i64)


def bool_array(values: Iterable[bool]) -> ArrayAttr:
    """`[true, false]`"""
    return ArrayAttr([_BOOLS[value] for value in values])


_BOOLS = BoolAttr.from_bool(False), BoolAttr.from_bool(True)


def ints(attribute: Attribute) -> list[int]:
    """The numbers in either kind of integer array."""
    if isinstance(attribute, DenseArrayBase):
        return list(attribute.get_values())
    assert isinstance(attribute, ArrayAttr)
    return [item.value.data for item in attribute.data]


def join_mixed(static: Attribute, dynamic: Iterable[SSAValue]) -> list[Index]:
    """One list from MLIR's two: the numbers, with an operand at each gap."""
    values = iter(dynamic)
    return [next(values) if n == DYNAMIC else n for n in ints(static)]


def split_mixed(mixed: Sequence[Index]) -> tuple[DenseArrayBase, list[SSAValue]]:
    return dense_ints(static_part(mixed)), [n for n in mixed if not isinstance(n, int)]


def static_part(mixed: Iterable[Index]) -> list[int]:
    return [n if isinstance(n, int) else DYNAMIC for n in mixed]


def map_dims(map: AffineMap) -> list[int | None]:
    """The dimension that each result of `map` is, or None where it is anything else."""
    return [e.position if isinstance(e, AffineDimExpr) else None for e in map.results]


def dims_map(rank: int, dims: Iterable[int | None]) -> AffineMap:
    """The map from `rank` dimensions to the listed ones, with the constant 0 for None."""
    results = (AffineExpr.constant(0) if d is None else AffineExpr.dimension(d) for d in dims)
    return AffineMap(rank, 0, tuple(results))
