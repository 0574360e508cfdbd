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
from vecexplore.passes.vector.drop_unit_dims import DropUnitDims


def shapes(text):
    (read,) = transfers(after(text, [DropUnitDims()]))
    return shape_of(read.base.type), shape_of(read.vector_type)


@given(copies(units=2), st.booleans())
def test_each_unit_dimension_goes_or_is_explained(text, on_cpu):
    last = settled(text, DropUnitDims())
    left = [op for op in transfers(last) if 1 in shape_of(op.base.type)]
    assert not unexplained(last, left) and not any(all(op.inside) for op in left)
    if on_cpu:
        agrees_on_cpu(last)


def test_nothing_but_ones_leaves_rank_zero():
    assert shapes(reading("memref<1x1x1xi32>", "1x1x", "%c0, %c0, %c0")) == ((), ())


def test_an_index_that_may_be_out_of_bounds_keeps_its_dimension():
    text = reading("memref<1x4xi32>", "1x4x", "%one, %c0")
    assert "dimension 0, whose size is 1, may be out of bounds" in refusal(text, DropUnitDims())


def test_the_other_unit_dimensions_still_go():
    assert shapes(reading("memref<1x4x1xi32>", "1x4x1x", "%one, %c0, %c0")) == ((1, 4), (1, 4))


def test_padding_along_a_unit_dimension_keeps_it():
    text = reading("memref<1x4xi32>", "3x4x", "%c0, %c0")
    assert "3 elements along dimension 0" in refusal(text, DropUnitDims())


def test_a_buffer_without_unit_dimensions_is_none_of_its_business():
    assert refusal(reading("memref<3x4xi32>", "1x4x", "%c1, %c0"), DropUnitDims()) == ""
