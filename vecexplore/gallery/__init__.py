"""Example kernels: source, parameters, pipeline, and the answer in plain NumPy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vecexplore.gallery.kernel import Kernel, Parameter
from vecexplore.lowering.core import MAX_LANES
from vecexplore.passes.gpu.grid import MAX_BLOCK
from vecexplore.passes.pipeline import default_pipeline
from vecexplore.rewrite.passes import Pass

DTYPE = Parameter("dtype", "f32", "The element type", ("f32", "f64", "f16", "i32", "i64"))
WIDTH = Parameter("width", 4, "Elements in a thread's vector", (1, 2, 4, 8, 16), most=MAX_LANES)
BLOCK = Parameter("block", 64, "Threads in a block", (32, 64, 128, 256, 512, 1024), most=MAX_BLOCK)

DEFAULT_PIPELINE_PARAMETERS = (
    replace(WIDTH, default=0, least=0, about=f"{WIDTH.about}; 0 is 128 bits' worth"),
    replace(BLOCK, default=0, least=0, about=f"{BLOCK.about}; 0 fits the work"),
)
"""The knobs of a user's own kernel."""


def _onto_gpu(values: Mapping[str, Any]) -> list[Pass]:
    knobs = {
        name: values[name] for name in ("width", "block", "tile_m", "tile_k") if name in values
    }
    return default_pipeline(tensors=False, **knobs)


def _wide(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def _matmul(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    # NumPy multiplies integer matrices slowly, and f64 is exact for the numbers that we time with.
    return c + a.astype(np.float64) @ b.astype(np.float64)


KERNELS = {
    kernel.name: kernel
    for kernel in (
        Kernel(
            "axpy",
            "y += alpha * x, with `width` adjacent elements for each thread",
            (
                Parameter("n", 1024, "Elements in x and y", timing=1 << 24),
                *(DTYPE, WIDTH, replace(BLOCK, default=128)),
            ),
            _onto_gpu,
            lambda alpha, x, y: y + alpha * x,
        ),
        Kernel(
            "row-sum",
            "out += x summed along its rows, with one block for each row",
            (
                Parameter("rows", 8, "Rows of x", timing=4096),
                Parameter("cols", 512, "Columns of x", timing=4096),
                *(DTYPE, WIDTH, BLOCK),
            ),
            _onto_gpu,
            lambda x, out: out + _wide(x).sum(axis=1),
        ),
        Kernel(
            "matmul",
            "c += a @ b, with a tile of `tile_m` by `width` outputs for each thread",
            (
                Parameter("m", 16, "Rows of a and c", timing=1024),
                Parameter("n", 32, "Columns of b and c", timing=1024),
                Parameter("k", 24, "Columns of a, and rows of b", timing=1024),
                *(DTYPE, WIDTH, replace(BLOCK, default=128)),
                Parameter("tile_m", 4, "Rows of c for each thread", (1, 2, 4, 8), most=64),
                Parameter("tile_k", 4, "Steps along k on one trip", (1, 2, 4, 8), most=64),
            ),
            _onto_gpu,
            _matmul,
        ),
    )
}
