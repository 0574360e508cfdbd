import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vecexplore as vx
from tests.passes.support import after, agrees_on_cpu, count, reasons
from tests.passes.vector.computations import chains, function, matmul
from vecexplore.passes.vector.lower_multi_reduction import (
    LowerMultiReduction,
    MlirMultiReductionLowering,
)

STRATEGIES = ["inner", "outer"]


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(chains(["multi_reduction"], most=1, rank=4), st.integers(0, 3))
def test_no_multi_reduction_is_left(strategy, text, sample):
    last = after(text, [LowerMultiReduction(strategy=strategy)])
    assert count(last, "vector.multi_reduction") == count(last, "vector.mask") == 0
    assert strategy == "inner" or count(last, "vector.reduction") == 0
    if sample == 1:
        agrees_on_cpu(last)


@pytest.mark.parametrize(
    "step, reductions, additions",
    [
        (LowerMultiReduction(), 2, 0),
        (MlirMultiReductionLowering(), 2, 0),
        (LowerMultiReduction(strategy="outer"), 0, 3),
        (LowerMultiReduction(use_outer_reductions=True), 0, 3),
        (MlirMultiReductionLowering(use_outer_reductions=True), 0, 3),
    ],
    ids=str,
)
def test_options(step, reductions, additions):
    last = after(LowerMultiReduction.EXAMPLE, [step])
    assert (count(last, "vector.reduction"), count(last, "arith.addf")) == (reductions, additions)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_scalar_result_takes_its_accumulator_once_and_no_masked_term(strategy):
    op = "vector.multi_reduction <mul>, %v, %a [0, 1] : vector<2x3xi32> to i32"
    masked = f"vector.mask %m {{ {op} }} : vector<2x3xi1> -> i32"
    text = function("%v: vector<2x3xi32>, %a: i32, %m: vector<2x3xi1>", masked, "i32")
    v = np.int32([[2, 0, 3], [5, 7, 0]])
    last = after(text, [LowerMultiReduction(strategy=strategy)])
    assert last.run(v, np.int32(10), v != 0, backend="reference").results == [2100]


def test_a_pass_through_is_declined():
    op = "vector.multi_reduction <add>, %v, %a [0] : vector<2x3xi32> to vector<3xi32>"
    masked = f"vector.mask %m, %a {{ {op} }} : vector<2x3xi1> -> vector<3xi32>"
    arguments = "%v: vector<2x3xi32>, %a: vector<3xi32>, %m: vector<2x3xi1>"
    last = vx.trace(function(arguments, masked, "vector<3xi32>"), [LowerMultiReduction()])[-1]
    assert not last.changed and "has a pass-through" in reasons(last)


def test_other_ops_are_left_alone():
    assert not after(matmul(2, 3, 4, mask=True), [LowerMultiReduction()]).changed
