"""The passes that take a matrix product onto tensor cores."""

from vecexplore.passes.mma.lower_mma import LowerMma
from vecexplore.passes.mma.tile_to_warps import TileToWarps
from vecexplore.passes.mma.vector_to_mma import VectorToMma
from vecexplore.rewrite.passes import Pass

FAMILIES: list[list[type[Pass]]] = [[TileToWarps], [VectorToMma], [LowerMma]]
