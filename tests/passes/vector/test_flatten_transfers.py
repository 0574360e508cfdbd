import numpy as np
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
from vecexplore.ir.values import constant_int
from vecexplore.passes.vector.flatten_transfers import FlattenTransfers

ROWS = reading("memref<4x3xi32>", "2x3x", "%c1, %c0")


def of_several_rows(stage):
    return [op for op in transfers(stage) if len(op.mask_dims) > 1]


@given(copies(packed=True, units=0), st.booleans())
def test_whole_rows_become_one(text, on_cpu):
    last = settled(text, FlattenTransfers())
    assert not of_several_rows(last)
    if on_cpu:
        agrees_on_cpu(last)


@given(st.one_of(copies(packed=True, units=2), copies(units=2)))
def test_any_other_window_is_flattened_or_explained(text):
    last = settled(text, FlattenTransfers())
    assert not unexplained(last, of_several_rows(last))


def test_the_offset_counts_the_dimensions_inside():
    last = after(
        reading("memref<2x7x3x5xi32>", "2x3x5x", "%c1, %c2, %c0, %c0"), [FlattenTransfers()]
    )
    assert [constant_int(at) for at in transfers(last)[0].indices] == [1, 30]
    data = np.arange(210).reshape(2, 7, 3, 5)
    assert (last.run(data, backend="cpu").results[0] == data[1, 2:4]).all()


def test_part_of_one_row_needs_no_view():
    text = reading("memref<4x9xi32>", "1x3x", "%one, %one", "{in_bounds = [true, false]}")
    last = after(text, [FlattenTransfers()])
    assert not of_several_rows(last) and "collapse_shape" not in last.text


def test_target_vector_bitwidth_leaves_rows_that_are_long_enough():
    assert "already has 96 bits" in refusal(ROWS, FlattenTransfers(target_vector_bitwidth=96))
    assert after(ROWS, [FlattenTransfers(target_vector_bitwidth=128)]).changed


@pytest.mark.parametrize(
    ("base", "vector", "at", "reason"),
    [
        ("memref<4x5xi32>", "2x3x", "%c0, %c0", "spans 3 of dimension 1, of size 5"),
        ("memref<4x?xi32>", "2x3x", "%c0, %c0", "of size unknown"),
        ("memref<4x3xi32>", "2x3x", "%c0, %one", "out of bounds in dimension 1"),
        ("memref<1x4x3xi32>", "1x2x3x", "%one, %c0, %c0", "out of bounds in dimension 0"),
        ("memref<4x3xi32, strided<[4, 1]>>", "2x3x", "%c0, %c0", "stride of dimension 0 is 4"),
        ("memref<4x3xi32, strided<[6, 2]>>", "2x3x", "%c0, %c0", "leaves no gaps"),
    ],
)
def test_refusals(base, vector, at, reason):
    assert reason in refusal(reading(base, vector, at), FlattenTransfers())


def test_one_row_is_none_of_its_business():
    assert refusal(reading("memref<4x3xi32>", "3x", "%c1, %c0"), FlattenTransfers()) == ""
