import pytest
from hypothesis import given
from hypothesis import strategies as st

import vecexplore as vx
from tests.passes import programs
from tests.passes.support import after, agrees_on_cpu, count, reasons, vector_shapes
from tests.passes.vector.computations import Computation, contractions, function, matmul, ops
from vecexplore.dialects.types import shape_of
from vecexplore.passes.vector.lower_scan import LowerScan
from vecexplore.passes.vector.simplify_vectors import PASSES, SimplifyVectors

STEPS = ["elementwise", "select", "contract", "extract_slice", "insert_slice", "extract", "insert"]


def has_leading_one(value):
    return shape_of(value.type)[:-1][:1] == (1,)


@st.composite
def chains_with_ones(draw):
    p = programs.Program(draw)
    value = p.read([1] * p.number(1, 2) + p.shape(0, 2))
    for _ in range(p.number(0, 3)):
        value = getattr(p, p.pick(STEPS))(value) if p.shape_of(value) else value
    p.write(value)
    return p.text()


@st.composite
def bitcasts(draw):
    p = Computation(draw, ["i16", "i32", "i8", "i64"])
    value = p.operand([*p.shape(0, 1), 8])
    for _ in range(p.number(0, 2)):
        value = p.pick([p.insert_slice, p.insert])(value)
    bits = p.pick([8, 16, 32, 64])
    shape = [*p.shape_of(value)[:-1], 8 * int(p.element[1:]) // bits]
    p.element = f"i{bits}"
    value = p.converted("bitcast", value, shape)
    return p.returning(p.extract_slice(value), p.extract(value))


@given(chains_with_ones(), st.integers(0, 3))
def test_leading_ones_go(text, sample):
    last = after(text, [SimplifyVectors(), SimplifyVectors()])
    assert not last.changed
    computed = [
        op for op in last.module.walk() if op.name.startswith(("arith.", "vector.contract"))
    ]
    assert not any(op.operands and has_leading_one(op.results[0]) for op in computed)
    transfers = ops(last, "vector.transfer_read") + ops(last, "vector.transfer_write")
    kept = [op for op in transfers if shape_of(op.vector_type)[:-1][:1] == (1,)]
    assert len(kept) == len(last.declined)
    if sample == 1:
        agrees_on_cpu(last)


@given(programs.vector_chains([*STEPS, "broadcast", "shape_cast"], least=1, most=3, element="f32"))
def test_unroll_leaves_small_ops(text):
    last = after(text, [SimplifyVectors(unroll=True)])
    for op in ops(last, "arith.addf") + ops(last, "arith.select") + ops(last, "arith.cmpf"):
        shape = shape_of(op.results[0].type)
        assert len(shape) < 2 or max(shape) <= 2


@given(contractions(), st.booleans())
def test_contractions_keep_their_masks_and_kinds(text, unroll):
    last = after(text, [SimplifyVectors(unroll=unroll)])
    assert not any(has_leading_one(op.result) for op in ops(last, "vector.contract"))


@given(bitcasts())
def test_bitcasts_move_unless_they_say_why(text):
    last = after(text, [SimplifyVectors()])
    sources = [op.source.owner for op in ops(last, "vector.extract_strided_slice")]
    assert last.declined or all(getattr(op, "name", "") != "vector.bitcast" for op in sources)


@pytest.mark.parametrize("kind", PASSES)
def test_example_unwraps_and_wraps_once(kind):
    last = after(SimplifyVectors.EXAMPLE, [kind()])
    assert (count(last, "vector.extract"), count(last, "vector.broadcast")) == (2, 1)


@pytest.mark.parametrize("kind", PASSES)
def test_unroll_takes_transfers_to_the_shape_of_their_slices(kind):
    text = """func.func @f(%m: memref<4x5xf32>, %pad: f32) {
      %c0 = arith.constant 0 : index
      %v = vector.transfer_read %m[%c0, %c0], %pad : memref<4x5xf32>, vector<4x5xf32>
      %sum = arith.addf %v, %v : vector<4x5xf32>
      %less = arith.cmpf olt, %v, %sum : vector<4x5xf32>
      %r = arith.select %less, %v, %sum : vector<4x5xi1>, vector<4x5xf32>
      vector.transfer_write %r, %m[%c0, %c0] : vector<4x5xf32>, memref<4x5xf32>
      return
    }"""
    assert not after(text, [kind()]).changed
    last = after(text, [kind(unroll=True)])
    assert vector_shapes(last) == {(2, 2), (2, 1)} and "strided_slice" not in last.text
    assert count(last, "vector.transfer_read") == count(last, "vector.transfer_write") == 6


def test_unroll_takes_contractions_to_twos():
    last = after(matmul(4, 6, 2), [SimplifyVectors(unroll=True)])
    assert [op.loop_sizes for op in ops(last, "vector.contract")] == [[2, 2, 2]] * 6


def window(offset, size):
    return f"{{offsets = [{offset}], sizes = [{size}], strides = [1]}}"


def from_halves(op, result):
    cast = "%h = vector.bitcast %v : vector<4xi32> to vector<8xi16>"
    return function("%v: vector<4xi32>, %i: index", f"{cast}\n{op}", result)


def slice_of_halves(offset):
    op = f"vector.extract_strided_slice %h {window(offset, 4)} : vector<8xi16> to vector<4xi16>"
    return from_halves(op, "vector<4xi16>")


def into_halves(offset):
    body = f"""%w = vector.insert_strided_slice %x, %v {{offsets = [{offset}], strides = [1]}} : vector<4xi16> into vector<8xi16>
      vector.bitcast %w : vector<8xi16> to vector<4xi32>"""
    return function("%x: vector<4xi16>, %v: vector<8xi16>", body, "vector<4xi32>")


def row_read(attributes="", at="%i"):
    op = f"vector.transfer_read %m[{at}, %c0], %pad {attributes} : memref<3x4xf32>, vector<1x4xf32>"
    body = f"%c0 = arith.constant 0 : index\n{op}"
    return function("%m: memref<3x4xf32>, %i: index, %pad: f32", body, "vector<1x4xf32>")


@pytest.mark.parametrize(
    "text, wanted",
    [
        (from_halves("vector.extract %h[5] : i16 from vector<8xi16>", "i16"), [(2,)]),
        (slice_of_halves(2), [(4,)]),
        (into_halves(2), [(2,), (4,)]),
    ],
)
def test_bitcasts_move(text, wanted):
    last = after(text, [SimplifyVectors()])
    assert [shape_of(op.result.type) for op in ops(last, "vector.bitcast")] == wanted


@pytest.mark.parametrize("offset, bound", [(0, 4), (3, 2), (6, 0)])
def test_a_slice_of_a_mask_is_a_mask(offset, bound):
    body = f"""%m = vector.constant_mask [5] : vector<10xi1>
      vector.extract_strided_slice %m {window(offset, 4)} : vector<10xi1> to vector<4xi1>"""
    last = after(function("", body, "vector<4xi1>"), [SimplifyVectors()])
    assert f"constant_mask [{bound}] : vector<4xi1>" in last.text and "slice" not in last.text


@pytest.mark.parametrize("text", [row_read("{in_bounds = [true, false]}"), row_read(at="%c0")])
def test_a_row_that_is_in_bounds_is_read_as_one(text):
    [read] = ops(after(text, [SimplifyVectors()]), "vector.transfer_read")
    assert shape_of(read.result.type) == (4,)


def test_transfers_stay_under_their_masks():
    text = """func.func @f(%m: memref<4x3xf32>, %on: vector<4x1xi1>, %off: vector<1x4xf32>, %pad: f32) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %v = vector.mask %on, %off { vector.transfer_read %m[%c0, %c0], %pad {permutation_map = affine_map<(a, b) -> (b, a)>} : memref<4x3xf32>, vector<1x4xf32> } : vector<4x1xi1> -> vector<1x4xf32>
      vector.mask %on { vector.transfer_write %v, %m[%c0, %c1] {permutation_map = affine_map<(a, b) -> (b, a)>} : vector<1x4xf32>, memref<4x3xf32> } : vector<4x1xi1>
      return
    }"""
    last = vx.trace(text, [SimplifyVectors()])[-1]
    assert last.trace.check().ok
    assert [shape_of(op.inner.vector_type) for op in ops(last, "vector.mask")] == [(4,), (4,)]


@pytest.mark.parametrize(
    "text, reason",
    [
        (row_read(), "may be out of bounds"),
        (slice_of_halves(1), "middle of an i32"),
        (into_halves(1), "multiples of 2"),
        (from_halves("vector.extract %h[%i] : i16 from vector<8xi16>", "i16"), "not a constant"),
    ],
)
def test_refusals(text, reason):
    last = after(text, [SimplifyVectors()])
    assert not last.changed and reason in reasons(last)


def test_other_ops_are_left_alone():
    assert not after(LowerScan.EXAMPLE, [SimplifyVectors(unroll=True)]).changed
