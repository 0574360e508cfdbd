"""Example kernels: source, parameters, pipeline, and the answer in plain NumPy."""

from vecexplore.gallery import from_linalg, matmul_wmma, softmax
from vecexplore.gallery.from_vectors import PREFIX_SUM, TRANSPOSE

KERNELS = {
    kernel.name: kernel
    for kernel in (
        *from_linalg.KERNELS,
        TRANSPOSE,
        PREFIX_SUM,
        *softmax.KERNELS,
        *matmul_wmma.KERNELS,
    )
}
