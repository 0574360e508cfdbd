"""`lower-contract`: the options that pick one of `contract_strategies`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from vecexplore.passes.vector import row_by_row
from vecexplore.passes.vector.contract_strategies import (
    contract_by_dots,
    contract_by_matrix_multiply,
    contract_by_outer_products,
    contract_elementwise,
)
from vecexplore.passes.vector.strategy_flags import one_strategy
from vecexplore.rewrite.passes import Pass, option
from vecexplore.rewrite.patterns import Pattern

STRATEGIES = ("dot", "outerproduct", "parallel-arith", "matrix-intrinsics")


@dataclass(frozen=True)
class MlirContractionLowering(Pass):
    """Spells out a contraction in simpler ops: `lower-contract` under MLIR's name."""

    NAME = "test-vector-contraction-lowering"
    vector_outerproduct: bool = option(False, "lower to outer products")
    vector_filter_outerproduct: bool = option(
        False, "lower to outer products, except where the right operand's first dim is 4"
    )
    vector_parallel_arith: bool = option(
        False, "lower to elementwise ops, where every reduced dim is 1"
    )
    vector_lower_matrix_intrinsics: bool = option(False, "lower to llvm.intr.matrix.multiply")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.chosen()

    def chosen(self, given: str = "dot") -> str:
        flags = {
            "outerproduct": self.vector_outerproduct or self.vector_filter_outerproduct,
            "parallel-arith": self.vector_parallel_arith,
            "matrix-intrinsics": self.vector_lower_matrix_intrinsics,
        }
        return one_strategy(self.NAME, "dot", given, flags)

    def patterns(self) -> Sequence[Pattern]:
        return {
            "dot": [contract_by_dots, *row_by_row.PATTERNS],
            "outerproduct": [contract_by_outer_products.given(self.vector_filter_outerproduct)],
            "parallel-arith": [contract_elementwise],
            "matrix-intrinsics": [contract_by_matrix_multiply],
        }[self.chosen()]


@dataclass(frozen=True)
class LowerContract(MlirContractionLowering):
    """Spells out a contraction, such as a matrix product, in simpler ops: dot products, outer
    products, elementwise arithmetic, or a call to LLVM.

    With `dot`, outer products, broadcasts, masks and shape casts are also built row by row.
    """

    NAME = "lower-contract"
    EXAMPLE: ClassVar[str] = """\
func.func @matvec(%a: vector<2x3xf32>, %x: vector<3xf32>, %y: vector<2xf32>) -> vector<2xf32> {
  %r = vector.contract {
    indexing_maps = [affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (k)>,
                     affine_map<(m, k) -> (m)>],
    iterator_types = ["parallel", "reduction"]
  } %a, %x, %y : vector<2x3xf32>, vector<3xf32> into vector<2xf32>
  return %r : vector<2xf32>
}
"""
    strategy: str = option("dot", "the ops that a contraction becomes", STRATEGIES)

    def chosen(self, given: str = "dot") -> str:
        return super().chosen(self.strategy)


PASSES = [LowerContract, MlirContractionLowering]
