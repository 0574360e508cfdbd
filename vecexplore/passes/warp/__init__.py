"""Passes that bring code into warp regions, and share it among the lanes."""

from vecexplore.passes.warp.distribute_warp import DistributeWarp, MlirWarpDistribute
from vecexplore.passes.warp.rows_to_blocks import RowsToBlocks
from vecexplore.passes.warp.vector_to_warp import VectorToWarp
from vecexplore.rewrite.passes import Pass

FAMILIES: list[list[type[Pass]]] = [
    [DistributeWarp, MlirWarpDistribute],
    [RowsToBlocks],
    [VectorToWarp],
]
