"""One rule for each op. Importing this package fills `translator.RULES`."""

from vecexplore.lowering.rules import (
    allocation,
    control,
    elementwise,
    indices,
    kernels,
    linalg,
    mma,
    output,
    vector_math,
    vector_memory,
    vector_shapes,
    views,
    warp,
)

__all__ = [
    "allocation",
    "control",
    "elementwise",
    "indices",
    "kernels",
    "linalg",
    "mma",
    "output",
    "vector_math",
    "vector_memory",
    "vector_shapes",
    "views",
    "warp",
]
