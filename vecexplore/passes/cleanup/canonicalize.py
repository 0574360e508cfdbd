"""`canonicalize`: many small folds."""

from collections.abc import Sequence
from dataclasses import dataclass

from vecexplore.passes.cleanup import scalar_folds, vector_folds
from vecexplore.passes.vector.forward_transfers import ON_TENSORS
from vecexplore.rewrite.passes import Pass
from vecexplore.rewrite.patterns import Pattern


@dataclass(frozen=True)
class Canonicalize(Pass):
    """Tidies up: works out constants, removes unused ops, and takes short cuts through ops that
    only move elements about."""

    NAME = "canonicalize"

    def patterns(self) -> Sequence[Pattern]:
        return [*scalar_folds.PATTERNS, *vector_folds.PATTERNS, *ON_TENSORS]
