"""Example kernels: source, parameters, pipeline, and the answer in plain NumPy."""

from vecexplore.gallery import from_linalg
from vecexplore.gallery.from_vectors import PREFIX_SUM, TRANSPOSE

KERNELS = {kernel.name: kernel for kernel in (*from_linalg.KERNELS, TRANSPOSE, PREFIX_SUM)}
