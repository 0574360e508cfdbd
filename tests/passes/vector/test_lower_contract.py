import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vecexplore as vx
from tests.passes.support import after, agrees_on_cpu, count, reasons
from tests.passes.vector.computations import (
    ELEMENTS,
    chains,
    contract_head,
    contractions,
    corpus_functions,
    follows,
    function,
    matmul,
    ops,
)
from tests.support import mlir_runner
from vecexplore.dialects.types import shape_of
from vecexplore.errors import InputError
from vecexplore.passes.vector.lower_contract import (
    STRATEGIES,
    LowerContract,
    MlirContractionLowering,
)
from vecexplore.passes.vector.lower_scan import LowerScan

SUITED = {
    "dot": contractions(),
    "outerproduct": contractions(free=True),
    "parallel-arith": contractions(unit=True),
    "matrix-intrinsics": contractions(
        [e for e in ELEMENTS if e != "index"], kind="add", masks=False
    ),
}
DOT = function(
    "%a: vector<3xf32>, %c: f32",
    f"{contract_head([0], [0], [])} %a, %a, %c : vector<3xf32>, vector<3xf32> into f32",
    "f32",
)


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(st.data(), st.integers(0, 3))
def test_no_contraction_is_left(strategy, data, sample):
    last = after(data.draw(SUITED[strategy]), [LowerContract(strategy=strategy)])
    assert count(last, "vector.contract") == 0
    if sample == 1:
        agrees_on_cpu(last)


@given(chains(["broadcast", "shape_cast", "select", "outerproduct"]))
def test_dot_also_builds_other_ops_from_rows(text):
    last = after(text, [LowerContract()])
    for name in ("shape_cast", "constant_mask", "outerproduct", "mask"):
        assert count(last, f"vector.{name}") == 0
    assert all(op.source.type.name != "vector" for op in ops(last, "vector.broadcast"))
    assert all(len(shape_of(op.result.type)) == 1 for op in ops(last, "vector.create_mask"))


def test_dot_lowers_0d_vectors():
    body = """%one = vector.shape_cast %v : vector<i1> to vector<1x1xi1>
      %back = vector.shape_cast %one : vector<1x1xi1> to vector<i1>
      %on = vector.constant_mask [1] : vector<i1>
      %both = arith.xori %back, %on : vector<i1>
      vector.broadcast %both : vector<i1> to vector<2x3xi1>"""
    last = after(function("%v: vector<i1>", body, "vector<2x3xi1>"), [LowerContract()])
    assert count(last, "vector.shape_cast") == count(last, "vector.constant_mask") == 0


@pytest.mark.parametrize(
    "strategy, flag, k, op, times",
    [
        ("dot", None, 3, "vector.reduction", 10),
        ("outerproduct", "vector_outerproduct", 4, "vector.outerproduct", 4),
        ("outerproduct", "vector_filter_outerproduct", 3, "vector.outerproduct", 3),
        ("parallel-arith", "vector_parallel_arith", 1, "vector.fma", 1),
        ("matrix-intrinsics", "vector_lower_matrix_intrinsics", 3, "llvm.intr.matrix.multiply", 1),
    ],
)
def test_each_strategy_by_each_of_its_names(strategy, flag, k, op, times):
    flags = {flag: True} if flag else {}
    steps = (
        LowerContract(strategy=strategy),
        LowerContract(**flags),
        MlirContractionLowering(**flags),
    )
    for step in steps:
        assert count(after(matmul(2, k, 5), [step]), op) == times


def test_example_is_two_dot_products():
    assert count(after(LowerContract.EXAMPLE, [LowerContract()]), "vector.reduction") == 2


@pytest.mark.parametrize("strategy, k", [("dot", 3), ("outerproduct", 3), ("parallel-arith", 1)])
def test_a_masked_minimum_of_narrow_products_is_no_sum(strategy, k):
    text = matmul(2, k, 4, "i8", "i32", kind="minsi", mask=True)
    last = after(text, [LowerContract(strategy=strategy)])
    random = np.random.default_rng(0)
    a, b = (random.integers(-100, 100, shape, np.int8) for shape in ((2, k), (k, 4)))
    c, on = np.full((2, 4), 500, np.int32), random.random((2, 4, k)) < 0.6
    wanted = (a[:, None].astype(int) * b.T).min(axis=2, where=on, initial=500)
    assert last.changed and (last.run(a, b, c, on, backend="reference").results[0] == wanted).all()


def test_matrix_multiply_is_column_major_as_llvm_runs_it():
    text = f"""func.func @main() {{
      %a = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : vector<2x3xi32>
      %b = arith.constant dense<[[1, 0, 0, 2], [0, 1, 0, 0], [0, 10, 1, 0]]> : vector<3x4xi32>
      %c = arith.constant dense<100> : vector<2x4xi32>
      %r = {contract_head([0, 2], [2, 1], [0, 1])} %a, %b, %c : vector<2x3xi32>, vector<3x4xi32> into vector<2x4xi32>
      vector.print %r : vector<2x4xi32>
      return
    }}"""
    last = after(text, [LowerContract(strategy="matrix-intrinsics")])
    assert count(last, "llvm.intr.matrix.multiply") == 1 and count(last, "vector.transpose") == 0
    assert mlir_runner(last.text) == "( ( 101, 132, 103, 102 ), ( 104, 165, 106, 108 ) )\n"


def test_llvms_file_lowers_as_its_check_lines_say():
    functions = list(corpus_functions("vector-contract-to-parallel-arith-transforms"))
    assert len(functions) == 4
    for text, entry, checks in functions:
        follows(after(text, [LowerContract(strategy="parallel-arith")], entry=entry), checks)


@pytest.mark.parametrize(
    "options, text, reason",
    [
        ({"vector_filter_outerproduct": True}, matmul(2, 4, 3), "first dimension is 4"),
        ({"strategy": "outerproduct"}, DOT, "no outer product"),
        ({"strategy": "parallel-arith"}, matmul(2, 3, 4, "f16", "f32"), "reduces 3 terms"),
        ({"strategy": "matrix-intrinsics"}, matmul(2, 3, 4, kind="minimumf"), "with <minimumf>"),
        ({"strategy": "matrix-intrinsics"}, matmul(2, 3, 4, mask=True), "masked products"),
        ({"strategy": "matrix-intrinsics"}, matmul(2, 3, 4, "index"), "no index type"),
    ],
)
def test_refusals(options, text, reason):
    last = vx.trace(text, [LowerContract(**options)])[-1]
    assert not last.changed and last.text == last.previous.text and reason in reasons(last)


def test_an_accumulator_narrower_than_the_operands_is_an_error():
    with pytest.raises(InputError, match="f16 accumulator"):
        vx.trace(matmul(2, 3, 4, "f32", "f16"), [LowerContract()])


def test_two_strategies_are_an_error():
    with pytest.raises(InputError, match="ask for outerproduct and parallel-arith"):
        MlirContractionLowering(vector_outerproduct=True, vector_parallel_arith=True)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_other_ops_are_left_alone(strategy):
    assert not after(LowerScan.EXAMPLE, [LowerContract(strategy=strategy)]).changed
