import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vecexplore as vx
from tests.passes.support import after, agrees_on_cpu, count
from tests.passes.vector.transfer_programs import copies, reading, refusal, settled, transfers
from vecexplore.dialects.types import shape_of
from vecexplore.errors import InputError
from vecexplore.ir.values import constant_int
from vecexplore.passes.vector.unroll_transfers import MlirUnrollTransfers, UnrollTransfers

BLOCK = reading("memref<8x9xi32>", "3x4x", "%c1, %c2")


def shapes(stage):
    return [shape_of(op.vector_type) for op in transfers(stage)]


def starts(stage):
    return [tuple(map(constant_int, op.indices)) for op in transfers(stage)]


@given(copies(), st.sampled_from([(2, 2), (3,), (1, 4), (2, 1, 3)]), st.booleans())
def test_pieces_keep_the_results_and_fit_the_shape(text, shape, reverse):
    last = settled(text, UnrollTransfers(shape, reverse))
    for piece in shapes(last):
        assert all(n <= most for n, most in zip(piece[::-1], (*shape[::-1], 1, 1)))
    if reverse:
        agrees_on_cpu(last)


def test_a_size_that_does_not_divide_leaves_a_smaller_piece():
    last = after(BLOCK, [UnrollTransfers()])
    assert shapes(last) == [(2, 2), (2, 2), (1, 2), (1, 2)]
    assert starts(last) == [(1, 2), (1, 4), (3, 2), (3, 4)]


@pytest.mark.parametrize("kind", [UnrollTransfers, MlirUnrollTransfers])
def test_reverse_order_goes_down_the_columns(kind):
    last = after(BLOCK, [kind(reverse_unroll_order=True)])
    assert starts(last) == [(1, 2), (3, 2), (1, 4), (3, 4)]


def test_shape_lines_up_with_the_last_dimensions():
    assert shapes(after(BLOCK, [UnrollTransfers((4,))])) == [(1, 4)] * 3
    assert shapes(after(BLOCK, [UnrollTransfers((7, 3, 2))])) == [(3, 2)] * 2


def test_a_piece_cannot_be_empty():
    with pytest.raises(InputError, match="at least 1"):
        UnrollTransfers((0, 2))


def test_a_small_transfer_is_none_of_its_business():
    assert refusal(reading("memref<8x9xi32>", "2x1x", "%c1, %c2"), UnrollTransfers()) == ""


def test_a_memref_of_vectors_is_declined():
    text = """func.func @f(%m: memref<8xvector<2xf32>>, %i: index, %pad: vector<2xf32>) -> vector<4x2xf32> {
      %v = vector.transfer_read %m[%i], %pad : memref<8xvector<2xf32>>, vector<4x2xf32>
      return %v : vector<4x2xf32>
    }"""
    assert "holds vectors" in refusal(text, UnrollTransfers())


def test_pieces_go_straight_from_a_read_to_a_write_or_a_slice():
    text = """func.func @f(%a: memref<6x8xi32>, %b: memref<6x8xi32>, %pad: i32) -> vector<2x2xi32> {
      %c0 = arith.constant 0 : index
      %v = vector.transfer_read %a[%c0, %c0], %pad : memref<6x8xi32>, vector<6x8xi32>
      vector.transfer_write %v, %b[%c0, %c0] : vector<6x8xi32>, memref<6x8xi32>
      %s = vector.extract_strided_slice %v {offsets = [2, 4], sizes = [2, 2], strides = [1, 1]} : vector<6x8xi32> to vector<2x2xi32>
      return %s : vector<2x2xi32>
    }"""
    last = after(text, [UnrollTransfers()])
    assert len(transfers(last)) == 24 and "strided_slice" not in last.text


def test_a_piece_that_was_partly_overwritten_is_not_reused():
    text = """func.func @f(%m: memref<4xi32>, %v: vector<4xi32>, %a: vector<2xi32>, %b: vector<2xi32>) {
      %c0 = arith.constant 0 : index
      %x = vector.insert_strided_slice %a, %v {offsets = [0], strides = [1]} : vector<2xi32> into vector<4xi32>
      %y = vector.insert_strided_slice %b, %x {offsets = [1], strides = [1]} : vector<2xi32> into vector<4xi32>
      vector.transfer_write %y, %m[%c0] : vector<4xi32>, memref<4xi32>
      return
    }"""
    assert count(after(text, [UnrollTransfers()]), "vector.extract_strided_slice") == 2


def test_a_pass_through_fills_what_the_outer_mask_leaves_out():
    text = """func.func @f(%m: memref<4x3xi32>, %mask: vector<4x3xi1>, %rest: vector<3x4xi32>, %pad: i32) -> vector<3x4xi32> {
      %c0 = arith.constant 0 : index
      %v = vector.mask %mask, %rest { vector.transfer_read %m[%c0, %c0], %pad {permutation_map = affine_map<(i, j) -> (j, i)>} : memref<4x3xi32>, vector<3x4xi32> } : vector<4x3xi1> -> vector<3x4xi32>
      return %v : vector<3x4xi32>
    }"""
    trace = vx.trace(text, [UnrollTransfers()])
    assert trace.check().ok and re.search(r"arith.select .*%rest", trace[-1].text)


def test_a_load_stays_whole_with_a_reason():
    text = """func.func @f(%m: memref<8xf32>, %i: index) -> vector<4xf32> {
      %v = vector.load %m[%i] : memref<8xf32>, vector<4xf32>
      return %v : vector<4xf32>
    }"""
    last = vx.trace(text, [UnrollTransfers()])[-1]
    assert not last.changed and "this is a vector.load" in last.declined[0].reason
