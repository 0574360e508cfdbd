import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.passes.support import after, agrees_on_cpu
from tests.passes.vector.transfer_programs import (
    copies,
    reading,
    refusal,
    settled,
    transfers,
    unexplained,
)
from vecexplore.dialects.types import shape_of
from vecexplore.passes.vector.collapse_inner_dims import CollapseInnerDims


def has_rows_of_one(op):
    order = op.mask_dims
    return len(order) > 1 and shape_of(op.vector_type)[order[-1]] == 1


@given(st.one_of(copies(units=2, packed=True), copies(units=3)), st.booleans())
def test_rows_of_one_element_go_or_are_explained(text, on_cpu):
    last = settled(text, CollapseInnerDims())
    assert not unexplained(last, filter(has_rows_of_one, transfers(last)))
    if on_cpu:
        agrees_on_cpu(last)


@pytest.mark.parametrize(
    ("base", "vector", "wanted"),
    [
        ("memref<1x8x1x1xi32>", "1x4x1x1x", ((1, 8), (1, 4))),
        ("tensor<3x8x1x1xi32>", "4x1x1x", ((3, 8), (4,))),
        ("memref<1x1x1x1xi32>", "1x1x1x", ((1, 1), (1,))),
    ],
)
def test_only_trailing_dimensions_go(base, vector, wanted):
    (read,) = transfers(after(reading(base, vector, "%c0, %c0, %c0, %c0"), [CollapseInnerDims()]))
    assert (shape_of(read.base.type), shape_of(read.vector_type)) == wanted


@pytest.mark.parametrize(
    ("base", "at", "reason"),
    [
        ("memref<8x1xi32>", "%c0, %one", "may be out of bounds"),
        ("memref<8x3xi32>", "%c0, %c0", "last size is 3"),
        ("memref<8x?xi32>", "%c0, %c0", "last size is unknown"),
        ("memref<8x1xi32, strided<[4, 2]>>", "%c0, %c0", "last stride is 2"),
    ],
)
def test_refusals(base, at, reason):
    assert reason in refusal(reading(base, "4x1x", at), CollapseInnerDims())


def test_longer_rows_are_none_of_its_business():
    assert refusal(reading("memref<1x8xi32>", "1x4x", "%c0, %c0"), CollapseInnerDims()) == ""
