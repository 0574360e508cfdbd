import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.passes.support import after, agrees_on_cpu, count
from tests.passes.vector.transfer_programs import (
    copies,
    reading,
    refusal,
    settled,
    transfers,
    unexplained,
)
from vecexplore.dialects.types import layout_of
from vecexplore.passes.vector.lower_transfers import LowerTransfers
from vecexplore.passes.vector.unroll_transfers import UnrollTransfers

STRIDED = reading("memref<8xi32, strided<[2]>>", "4x", "%one")


def vector_ops(stage):
    names = (op.name for op in stage.module.walk())
    return " ".join(name.removeprefix("vector.") for name in names if name.startswith("vector."))


@given(copies(), st.booleans())
def test_only_tensors_and_strided_rows_are_left(text, on_cpu):
    last = settled(text, LowerTransfers())
    assert count(last, "vector.mask") == 0 and not unexplained(last, transfers(last))
    for op in transfers(last):
        assert op.base.type.name == "tensor" or layout_of(op.base.type)[0][-1] != 1
        assert op.dims == list(range(len(op.indices) - len(op.dims), len(op.indices)))
    if on_cpu:
        agrees_on_cpu(last)


@pytest.mark.parametrize(
    ("vector", "map", "inside", "wanted"),
    [
        ("2x3x", "i, j", "true, true", "load"),
        ("", "", "", "load"),
        ("3x2x", "j, i", "true, true", "load transpose"),
        ("5x3x", "0, j", "true, true", "load broadcast"),
        ("5x3x", "0, 0", "true, true", "load broadcast"),
        ("3x", "i", "true", "load shape_cast"),
        ("8x", "j", "false", "create_mask maskedload"),
    ],
)
def test_what_each_map_becomes(vector, map, inside, wanted):
    rest = f"{{in_bounds = [{inside}], permutation_map = affine_map<(i, j) -> ({map})>}}"
    last = after(reading("memref<4x6xi32>", vector, "%one, %one", rest), [LowerTransfers()])
    found = vector_ops(last).replace("broadcast maskedload", "maskedload")
    assert found == wanted


def test_rows_past_the_edge_are_padding():
    last = after(reading("memref<2x3xi32>", "3x4x", "%one, %c0"), [LowerTransfers()])
    assert count(last, "vector.maskedload") == 3
    assert (last.run(backend="cpu").results[0][1:] == 9).all()


def test_an_element_of_a_memref_of_vectors_is_loaded_whole():
    text = """func.func @f(%m: memref<8xvector<2xf32>>, %i: index, %pad: vector<2xf32>) {
      %c0 = arith.constant 0 : index
      %v = vector.transfer_read %m[%i], %pad : memref<8xvector<2xf32>>, vector<2xf32>
      vector.transfer_write %v, %m[%c0] : vector<2xf32>, memref<8xvector<2xf32>>
      return
    }"""
    assert vector_ops(after(text, [LowerTransfers()])) == "load store"


def test_a_tensor_is_declined():
    assert "bufferize" in refusal(reading("tensor<8xi32>", "4x", "%one"), LowerTransfers())


def test_a_strided_row_is_declined_with_a_remedy_that_works():
    assert "last stride is 2" in refusal(STRIDED, LowerTransfers())
    last = after(STRIDED, [UnrollTransfers((1,)), LowerTransfers()])
    assert not transfers(last)
    agrees_on_cpu(last)
