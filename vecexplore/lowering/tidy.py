"""Drops what rules made and nothing used, so that the Code view shows only what runs."""

from xdsl.ir import Block

from vecexplore.dialects import gpu
from vecexplore.lowering.core import ELEMENTWISE_OPS

_REMOVABLE = {
    *ELEMENTWISE_OPS,
    *("vector.broadcast", "vector.from_elements", "vector.extract", "vector.insert"),
    *("memref.cast", "memref.view", "memref.alloc", "memref.get_global"),
} - {"arith.constant"}


def drop_unused(block: Block) -> None:
    """Constants stay for now: the emitter may hand them out again."""
    for op in list(reversed(block.ops)):
        if op.name in _REMOVABLE and op.results[0].first_use is None:
            block.erase_op(op)
        for region in op.regions:
            for inner in region.blocks:
                drop_unused(inner)
        if isinstance(op, gpu.LaunchOp):
            for buffer in op.private_buffers:
                if buffer.first_use is None:
                    op.body.block.erase_arg(buffer)


def gather_constants(entry: Block) -> None:
    """Put the constants that are used at the top, in the order in which they were made."""
    for op in [op for op in entry.ops if op.name == "arith.constant"]:
        op.detach()
        if op.results[0].first_use is not None:
            assert entry.first_op is not None
            entry.insert_op_before(op, entry.first_op)
