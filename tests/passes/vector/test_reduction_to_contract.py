import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.passes.programs import Program
from tests.passes.support import after, agrees_on_cpu, count
from tests.passes.vector.transfer_programs import refusal, settled
from vecexplore.passes.vector.reduction_to_contract import ReductionToContract


@st.composite
def sums_of_products(draw):
    """Each factor may be a broadcast, and then transposed."""
    p = Program(draw)
    shape = p.shape()

    def factor():
        order = p.order(range(len(shape)))
        before = [shape[order.index(d)] for d in range(len(shape))]
        value = p.operand(before[p.pick([0, 0, 1]) :])
        if p.types[value] != p.vec(before):
            value = p.converted("broadcast", value, before)
        return (
            value
            if order == sorted(order)
            else p.converted("transpose", value, shape, f", {order}")
        )

    product = p.emit(f"arith.mul{p.f} {factor()}, {factor()} : {p.vec(shape)}", p.vec(shape))
    p.kinds = ["add"]
    p.write(p.multi_reduction(product))
    return p.text()


def reduction(kind="add", op="muli", around="{}"):
    reduce = f"vector.multi_reduction <{kind}>, %p, %c [1] : vector<2x3xi32> to vector<2xi32>"
    return f"""func.func @f(%a: vector<2x3xi32>, %b: vector<2x3xi32>, %c: vector<2xi32>, %mask: vector<2x3xi1>) -> vector<2xi32> {{
      %p = arith.{op} %a, %b : vector<2x3xi32>
      %r = {around.replace("{}", reduce)}
      return %r : vector<2xi32>
    }}"""


@given(sums_of_products(), st.booleans())
def test_a_sum_of_products_becomes_a_contraction(text, on_cpu):
    last = settled(text, ReductionToContract())
    assert (count(last, "vector.contract"), count(last, "vector.multi_reduction")) == (1, 0)
    if on_cpu:
        agrees_on_cpu(last)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (reduction(kind="minsi"), "only sums"),
        (reduction(op="addi"), "not a product"),
        (reduction(around="vector.mask %mask { {} } : vector<2x3xi1> -> vector<2xi32>"), "mask"),
    ],
    ids=["minimum", "sum of sums", "masked"],
)
def test_refusals(text, reason):
    assert reason in refusal(text, ReductionToContract())


def transposed_result(back="[2, 0, 1]", shape="2x3x4", returned="%t"):
    return f"""func.func @f(%a: vector<3x4x5xi32>, %b: vector<5x2xi32>, %c: vector<2x3x4xi32>) -> (vector<{shape}xi32>, vector<3x4x2xi32>) {{
      %t = vector.transpose %c, [1, 2, 0] : vector<2x3x4xi32> to vector<3x4x2xi32>
      %r = vector.contract {{indexing_maps = [affine_map<(i, j, n, k) -> (i, j, k)>, affine_map<(i, j, n, k) -> (k, n)>, affine_map<(i, j, n, k) -> (i, j, n)>], iterator_types = ["parallel", "parallel", "parallel", "reduction"]}} %a, %b, %t : vector<3x4x5xi32>, vector<5x2xi32> into vector<3x4x2xi32>
      %back = vector.transpose %r, {back} : vector<3x4x2xi32> to vector<{shape}xi32>
      return %back, {returned} : vector<{shape}xi32>, vector<3x4x2xi32>
    }}"""


def test_a_transpose_of_the_accumulator_and_back_is_absorbed():
    last = after(transposed_result(), [ReductionToContract()])
    assert "%a, %b, %c" in last.text and count(last, "vector.transpose") == 1


def test_any_other_transpose_of_the_result_stays():
    step = ReductionToContract()
    assert "does not undo" in refusal(transposed_result("[1, 2, 0]", "4x2x3"), step)
    assert "another user" in refusal(transposed_result(returned="%r"), step)
