"""What holds for every pass over transfers."""

from pathlib import Path

import pytest

from tests.passes.support import after
from tests.passes.vector.transfer_programs import refusal
from vecexplore.passes.vector import (
    collapse_inner_dims,
    drop_unit_dims,
    flatten_transfers,
    forward_transfers,
    lower_transfers,
    reduction_to_contract,
    split_transfers,
    unroll_transfers,
)

FILES = [
    *(unroll_transfers, split_transfers, lower_transfers, collapse_inner_dims, drop_unit_dims),
    *(flatten_transfers, forward_transfers, reduction_to_contract),
]
each_pass = pytest.mark.parametrize(
    ("ours", "mlirs"), [file.PASSES for file in FILES], ids=[f.PASSES[0].NAME for f in FILES]
)

CASES = Path(__file__).parents[2] / "reference" / "cases"
PRINTED = {"nested-masks": "( 5, 5, 0, 0, 0, 0 )", "padded-copy": "( 1, 2, 9, 9 )"}
NO_TRANSFERS = """
func.func @f(%v: vector<4x1xi32>) -> vector<4x1xi32> {
  %unused = arith.muli %v, %v : vector<4x1xi32>
  %r = arith.addi %v, %v : vector<4x1xi32>
  return %r : vector<4x1xi32>
}"""


@each_pass
def test_both_names_make_the_same_of_the_example(ours, mlirs):
    last = after(ours.EXAMPLE, [ours()])
    assert last.changed and not last.declined
    assert (
        mlirs.NAME.startswith("test-vector-") and after(ours.EXAMPLE, [mlirs()]).text == last.text
    )


@each_pass
def test_every_pattern_shows_a_before_and_an_after(ours, mlirs):
    assert all("=>" in pattern.doc for pattern in ours().patterns())


@each_pass
def test_other_ops_are_left_alone(ours, mlirs):
    assert refusal(NO_TRANSFERS, ours()) == ""


@each_pass
def test_both_masks_apply_and_a_copy_keeps_its_padding(ours, mlirs):
    for name, wanted in PRINTED.items():
        last = after((CASES / f"{name}.mlir").read_text(), [ours()])
        assert last.run(backend="reference").printed.strip() == wanted
