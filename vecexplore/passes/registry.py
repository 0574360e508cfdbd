"""Every pass, by name."""

from vecexplore.passes.cleanup.canonicalize import Canonicalize
from vecexplore.passes.cleanup.cse import Cse
from vecexplore.passes.cleanup.licm import Licm
from vecexplore.passes.gpu.bufferize import Bufferize
from vecexplore.passes.gpu.forall_to_launch import ForallToLaunch
from vecexplore.passes.gpu.gpu_vectorize import GpuVectorize
from vecexplore.passes.gpu.tile_to_gpu import TileToGpu
from vecexplore.passes.gpu.unroll_to_native import UnrollToNative
from vecexplore.passes.vector.forward_transfers import ForwardTransfers
from vecexplore.passes.vector.reduction_to_contract import ReductionToContract
from vecexplore.rewrite.passes import Pass

PASSES: dict[str, type[Pass]] = {
    each.NAME: each
    for each in (
        *(Bufferize, ForallToLaunch, TileToGpu, GpuVectorize, UnrollToNative),
        *(Canonicalize, Cse, Licm),
        *(ForwardTransfers, ReductionToContract),
    )
}
